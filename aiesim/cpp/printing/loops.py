"""The body of a kernel that has no matrix instruction."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby
from math import prod

from aiesim.cpp.printing import text
from aiesim.cpp.printing.sites import Counter, Site
from aiesim.cpp.printing.steps import Code, applied, expression, position
from aiesim.cpp.printing.values import Function, Values
from aiesim.dtypes import DType
from aiesim.ops import OPS
from aiesim.program.kernels import Output, Step
from aiesim.vector.loop import VectorLoop
from aiesim.vector.patterns import CASCADE_BITS, MOST_VECTOR_BITS

_ACCUMULATORS = {DType.F32: "accfloat", DType.I32: "acc32"}
_REDUCERS = {"add": "aie::reduce_add", "maximum": "aie::reduce_max", "minimum": "aie::reduce_min"}


def streams(loop: VectorLoop, number: int) -> bool:
    """Tells whether a parameter on the cascade is whole words in the loops' own order."""
    kernel, parameter = loop.kernel, loop.kernel.parameters[number]
    vectors = kernel.points // loop.width
    return (
        parameter.cascade
        and 8 <= parameter.dtype.bits <= 32
        and loop.width * parameter.dtype.bits % CASCADE_BITS == 0
        and kernel.extent(kernel.moving(parameter)) == kernel.points == vectors * loop.width
        and max(loop.repeats) == vectors
        and list(loop.outer) == sorted(loop.outer)
    )


def loop_lines(loop: VectorLoop, function: Function) -> list[str]:
    site = Site(loop.width, function.vector_bits, (), loop.across)
    return _LoopWriter(loop, function).level(0, site)


class _LoopWriter:
    def __init__(self, loop: VectorLoop, function: Function) -> None:
        self.loop, self.kernel, self.steps, self.function = loop, loop.kernel, loop.steps, function
        self.finishing: set[int] = set()  # the steps that wait for a reduction's loops to end
        for value, step in enumerate(self.steps):
            is_held = step.op == "load" and step.constant >= len(self.kernel.inputs)
            if step.op == "fold" or is_held or self.finishing.intersection(step.args):
                self.finishing.add(value)
        levels = {at: (depth, at in self.finishing) for at, depth in enumerate(loop.depths)}
        self.values = Values(function, self.kernel, self.steps, levels)

    def level(self, depth: int, site: Site) -> list[str]:
        """Writes what stands inside so many of the outer loops."""
        here = [value for value, own in enumerate(self.loop.depths) if own == depth]
        lines = [] if depth else self._lane_positions(site)
        for value in here:
            if self.steps[value].op == "fold":
                lines.append(self._start(self.steps[value].args[0]))
        for value in here:
            if value not in self.finishing:
                lines += self._step(value, site)
        if depth < len(self.loop.outer):
            lines += self._inner(depth, site)
        return lines + [line for x in here if x in self.finishing for line in self._step(x, site)]

    def _lane_positions(self, site: Site) -> list[str]:
        """An index that moves both across a vector and with a loop is this plus a counter."""
        return [
            f"const auto {self._lanes(value)} = {expression(self.kernel, step, (), site, False)};"
            for value, step in enumerate(self.steps)
            if self._is_moving_index(value)
        ]

    def _lanes(self, value: int) -> str:
        return self.function.scope.name((self, value), "lanes")

    def _is_moving_index(self, value: int) -> bool:
        is_index = self.steps[value].op == "index"
        return is_index and self.loop.depths[value] > 0 and not self.loop.is_uniform(value)

    def _inner(self, depth: int, site: Site) -> list[str]:
        loop, name = self.loop.outer[depth], "ijklmnpqrstuvw"[depth % 14] * (1 + depth // 14)
        count = self.loop.per_vector[loop]
        whole, rest = divmod(self.kernel.loops[loop].size, count)
        inside = replace(site, counters=(*site.counters, Counter(name, loop, count)))
        lines = text.counted(name, whole, self.level(depth + 1, inside))
        if depth + 1 == len(self.loop.outer):
            lines = text.pipelined(lines, whole)
        if rest:
            across = tuple((at, rest if at == loop else own) for at, own in site.across)
            body = self.level(depth + 1, replace(inside, across=across))
            lines += text.braced("", [f"const int {name} = {whole};  // a partial vector", *body])
        return lines

    def _output(self, step: Step) -> Output:
        return self.kernel.outputs[int(step.constant) - len(self.kernel.inputs)]

    def _start(self, value: int) -> str:
        """Declares the variable for a reduction's partial results."""
        step, width = self.steps[value], self.loop.width
        combiner = OPS[str(self._output(step).combiner)]
        buffer = self.function.buffers[int(step.constant)]
        name = self.function.scope.name((self, value), f"{buffer}_partial")
        self.values.codes[value] = Code(name, step.dtype, width)
        if self._is_accumulated(step):
            return f"auto {name} = aie::zeros<{_ACCUMULATORS[step.dtype]}, {width}>();"
        identity = text.literal(combiner.identity(step.dtype), step.dtype)
        return f"auto {name} = {text.broadcast(identity, step.dtype, width)};"

    def _is_accumulated(self, step: Step) -> bool:
        """No accumulator can leave out the lanes that a partial vector lacks."""
        is_whole = all(
            self.kernel.loops[loop].size % count == 0 and count.bit_count() == 1
            for loop, count in self.loop.across
        )
        is_float_sum = step.dtype is DType.F32 and self._output(step).combiner == "add"
        return is_whole and (is_float_sum or len(step.args) == 2)

    def _step(self, value: int, site: Site) -> list[str]:
        step, values = self.steps[value], self.values
        if step.op in ("load", "store"):
            return self._access(value, site)
        if step.op == "reduce":
            return [f"{values.codes[value].text} = {self._combined(value, site)};"]
        if step.op == "fold":
            return self._fold(value)
        if self._is_moving_index(value):
            start = text.linear(site.terms(position(self.kernel, step)))
            moved = f"aie::add({self._lanes(value)}, {start})"
            return values.define(value, Code(moved, step.dtype, site.width))
        return values.lines(
            value, site, self.loop.is_uniform(step.args[-1] if step.args else value)
        )

    def _access(self, value: int, site: Site) -> list[str]:
        step, values = self.steps[value], self.values
        number = int(step.constant)
        parameter, is_stream = self.kernel.parameters[number], streams(self.loop, number)
        if number >= len(self.kernel.inputs):
            site = site.moving(parameter)
        if step.op == "store":
            code = values.codes[step.args[0]]
            if is_stream:
                return [f"to_cascade({code});"]
            return values.stored(number, parameter, site, code)
        if is_stream:
            received = f"from_cascade<{text.element(step.dtype)}, {site.width}>()"
            return values.define(value, Code(received, step.dtype, site.width))
        return values.define(value, values.loaded(number, parameter, site))

    def _combined(self, value: int, site: Site) -> str:
        step, partial = self.steps[value], self.values.codes[value]
        args = [self.values.codes[arg] for arg in step.args]
        operands = ", ".join(f"{each}" for each in args)
        if len(args) == 2 and not all(each.is_scalar for each in args):
            operands = "{:any}, {:any}".format(*args)
        if self._is_accumulated(step):
            return f"aie::{'mac' if len(args) == 2 else 'add'}({partial}, {operands})"
        if len(args) == 2:
            sums = f"aie::mac({partial:sums}, {operands})"
            combined = replace(partial, text=f"{sums}.to_vector<{text.element(step.dtype)}>()")
        else:
            combined = applied(str(self._output(step).combiner), step.dtype, partial, *args)
        if site.across == self.loop.across and site.lanes.bit_count() == 1:
            return f"{combined}"
        used = replace(partial, text=text.mask(range(site.lanes), site.width))
        return f"{applied('where', step.dtype, used, combined, partial)}"

    def _fold(self, value: int) -> list[str]:
        """Halves the lanes of each reduced loop, which leaves the others side by side."""
        step, values, across = self.steps[value], self.values, self.loop.across
        output, partial, lines = self._output(step), values.codes[step.args[0]], []
        combiner, strides = str(output.combiner), output.parameter.strides
        if self._is_accumulated(self.steps[step.args[0]]):
            partial = replace(partial, text=f"{partial}.to_vector<{text.element(step.dtype)}>()")
        if all(strides[loop] for loop, _ in across):
            return values.define(value, partial)
        is_whole = not any(strides[loop] for loop, _ in across)
        fills = partial.width < 2 * prod(count for _, count in across)
        is_short = partial.width * step.dtype.bits <= MOST_VECTOR_BITS or combiner == "add"
        if is_whole and fills and is_short and text.has_scalars(step.dtype):
            total = f"{_REDUCERS[combiner]}({partial})"
            return values.define(value, replace(partial, text=total, form="scalar"))
        if not partial.text.isidentifier():
            lines.append(f"auto {values.name(value)} = {partial};")
            partial = replace(partial, text=values.name(value))
        values.codes[value], kept = partial, 1
        halves = "wide_halves" if step.dtype is DType.I64 else "halves"
        even, odd = (replace(partial, text=name) for name in ("even", "odd"))
        for is_kept, digits in groupby(across, lambda digit: bool(strides[digit[0]])):
            count = prod(count for _, count in digits)
            if is_kept:
                kept *= count
                continue
            body = [
                f"const auto [even, odd] = {halves}({partial}, {kept});",
                f"{partial} = {applied(combiner, step.dtype, even, odd)};",
            ]
            lines += text.unrolled("halving", (count - 1).bit_length(), body)
        return lines
