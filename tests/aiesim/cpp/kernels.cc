// Kernels for the tests of calls: some right, and one for each way to go wrong.
#include <aie_api/aie.hpp>

namespace {

int first_number() {
  volatile int hundred = 100;
  return hundred;
}

int next_number = first_number();

int recurse(volatile int *depth) {
  volatile int deeper = *depth + 1;
  return recurse(&deeper) + deeper;
}

}  // namespace

extern "C" {

void scale(int32 *in, int32 *out) {
  aie::store_v(out, aie::mul(aie::load_v<8>(in), FACTOR).to_vector<int32>());
}

void add_count(int32 *in, int32 *out) {
  aie::store_v(out, aie::add(aie::load_v<8>(in), next_number++));
}

void load_ahead(int32 *in, int32 *out) {
  aie::store_v(out, aie::add(aie::load_v<16>(in).extract<8>(0), next_number++));
}

void halve(int32 *in, int32 *out) { aie::store_v(out, aie::downshift(aie::load_v<8>(in), 1)); }
void round_up() { aie::set_rounding(aie::rounding_mode::ceil); }

void repeat(int32 *in, int32 *out, int32 times) {
  for (int i = 0; i < times; ++i) scale(in, out);
}

void mix(int32 *out, float a, int8 b, bfloat16 c, int d, int e, int f, int g, int h, float i) {
  const int32 all[] = {int32(2 * a), b, int32(4 * c), d, e, f, g + h, int32(i)};
  memcpy(out, all, sizeof all);
}

void accumulate(int32 *in, int32 *out) {
  for (int i = 0; i < 8; ++i) out[i] += in[i];
}

void send(int32 *in, int32 words) {
  for (int i = 0; i < words; ++i) put_mcd(aie::load_v<8>(in).grow<16>());
}

void receive(int32 *out, int32 words) {
  v16int32 sum = broadcast_zero_to_v16int32();
  for (int i = 0; i < words; ++i) sum = add(sum, get_scd_v16int32());
  aie::store_v(out, extract_v8int32(sum, 0));
}

struct Pair {
  int32 first, second;
};
__attribute__((noinline)) Pair pair_of(int32 first) { return {first, first + 1}; }
void store_result(Pair *out, int32 index) { out[index] = pair_of(index); }

void store_lane(bfloat16 *out) { out[1] = aie::broadcast<bfloat16, 32>(3.0f).get(5); }

void misbehave(int32 *in, int32 *out, int32 how) {
  switch (how) {
    case 0: aie::store_v(out, aie::load_v<8>(in + 8)); break;
    case 1: aie::store_v(out + 1, aie::load_v<4>(in)); break;
    case 2: *(v8int32 *)(out - 8) = *(v8int32 *)in; break;
    case 3: out[how + 5] = 1; break;
    case 4: memset(out, 0, 9 * how); break;
    case 5: *(volatile int32 *)(long)(how - 5) = 1; break;
    case 6: out[0] = in[1] / in[0]; break;
    case 7:
      for (volatile int spinning = 1; spinning;) aie::store_v(out, aie::load_v<8>(in));
      break;
    case 8: recurse(&how); break;
    case 9: assert(how < 9); break;
    case 10: exit(3);
    case 11: __builtin_trap();
    case 12: ((void (*)())(long)how)(); break;
    case 13: out[0] = aie::load_v<8>(in).get(how); break;
    case 14: put_mcd(undef_v16int32()); break;
  }
}
}
