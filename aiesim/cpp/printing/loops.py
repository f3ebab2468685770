"""The body of a kernel that has no matrix instruction."""

from __future__ import annotations

from collections import Counter as Tally
from dataclasses import replace
from math import prod

from aiesim.cpp.printing import text
from aiesim.cpp.printing.access import Counter, Site, load, store
from aiesim.cpp.printing.steps import applied, expression, position
from aiesim.dtypes import DType
from aiesim.ops import OPS
from aiesim.program.kernels import Output, Step
from aiesim.vector.loop import VectorLoop
from aiesim.vector.patterns import CASCADE_BITS, MOST_VECTOR_BITS

_LONGEST_INLINED = 60  # characters
_REDUCERS = {"add": "aie::reduce_add", "maximum": "aie::reduce_max", "minimum": "aie::reduce_min"}


def streams(loop: VectorLoop, number: int) -> bool:
    """Whether a parameter on the cascade is whole words in the loops' own order."""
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


def loop_lines(loop: VectorLoop, names: list[str], vector_bits: int) -> list[str]:
    return _LoopWriter(loop, names).level(0, Site(loop.width, vector_bits, (), loop.across))


class _LoopWriter:
    def __init__(self, loop: VectorLoop, parameters: list[str]) -> None:
        self.loop, self.kernel, self.steps = loop, loop.kernel, loop.steps
        self.parameters = parameters
        self.names: dict[int, str] = {}
        self.users = Tally(arg for step in self.steps for arg in step.args)
        self.finishing: set[int] = set()  # the steps that wait for a reduction's loops to end
        for value, step in enumerate(self.steps):
            if step.op == "fold" or self.finishing.intersection(step.args):
                self.finishing.add(value)

    def level(self, depth: int, site: Site) -> list[str]:
        """What stands inside so many of the outer loops."""
        here = [value for value, own in enumerate(self.loop.depths) if own == depth]
        lines = [] if depth else self._lane_positions(site)
        for value in here:
            if self.steps[value].op == "fold":
                lines.append(self._start(self.steps[value].args[0], site))
        for value in here:
            if value not in self.finishing:
                lines += self._step(value, site)
        if depth < len(self.loop.outer):
            lines += self._inner(depth, site)
        return lines + [line for x in here if x in self.finishing for line in self._step(x, site)]

    def _lane_positions(self, site: Site) -> list[str]:
        """An index that moves both across a vector and with a loop is this plus a counter."""
        return [
            f"const auto lanes{value} = {expression(self.kernel, (), step, (), site, False)};"
            for value, step in enumerate(self.steps)
            if self._is_moving_index(value)
        ]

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

    def _identity(self, step: Step, site: Site) -> str:
        identity = OPS[str(self._output(step).combiner)].identity(step.dtype)
        return text.broadcast(text.literal(identity, step.dtype), step.dtype, site.width)

    def _start(self, value: int, site: Site) -> str:
        self.names[value] = f"partial{value}"
        return f"auto partial{value} = {self._identity(self.steps[value], site)};"

    def _step(self, value: int, site: Site) -> list[str]:
        step = self.steps[value]
        args, number = (
            [self.names[arg] for arg in step.args],
            int(step.constant) if step.op in ("load", "store") else 0,
        )
        parameter, buffer = self.kernel.parameters[number], self.parameters[number]
        if step.op in ("load", "store") and number >= len(self.kernel.inputs):
            site = site.moving(parameter)
        if step.op == "store":
            is_stream = streams(self.loop, number)
            return (
                [f"to_cascade({args[0]});"]
                if is_stream
                else store(site, buffer, parameter, args[0])
            )
        if step.op == "reduce":
            return [f"{self.names[value]} = {self._combined(value, args, site)};"]
        if step.op == "fold":
            self.names[value] = args[0]
            return self._fold(step, args[0], site)
        if step.op == "load" and streams(self.loop, number):
            code = f"from_cascade<{text.element(step.dtype)}, {site.width}>()"
        elif step.op == "load":
            code = load(site, buffer, parameter)
        elif self._is_moving_index(value):
            code = f"aie::add(lanes{value}, {text.linear(site.terms(position(self.kernel, step)))})"
        else:
            uniform = self.loop.is_uniform(step.args[-1] if step.args else value)
            code = expression(self.kernel, self.steps, step, args, site, uniform)
        if self._is_inlined(value, code):
            self.names[value] = code
            return []
        self.names[value] = f"{buffer}_v" if step.op == "load" else f"{step.op}{value}"
        return [f"const auto {self.names[value]} = {code};"]

    def _is_inlined(self, value: int, code: str) -> bool:
        """A short conversion stands where it is used, if that is once and in the same loop."""
        if (
            self.steps[value].op != "convert"
            or self.users[value] > 1
            or len(code) > _LONGEST_INLINED
        ):
            return False
        user = next(at for at, step in enumerate(self.steps) if value in step.args)
        return self.steps[user].op != "store" and self.loop.depths[user] == self.loop.depths[value]

    def _combined(self, value: int, args: list[str], site: Site) -> str:
        step, partial = self.steps[value], self.names[value]
        combiner = str(self._output(step).combiner)
        if len(args) == 2:
            sums = f"aie::mac(accumulator({partial}), {', '.join(args)})"
            combined = f"{sums}.to_vector<{text.element(step.dtype)}>()"
        else:
            combined = applied(combiner, step.dtype, step.dtype, partial, *args)
        if site.across == self.loop.across and site.lanes.bit_count() == 1:
            return combined
        used = text.mask(range(site.lanes), site.width)
        return applied("where", step.dtype, step.dtype, used, combined, partial)

    def _fold(self, step: Step, partial: str, site: Site) -> list[str]:
        """Halves the lanes of each reduced loop, which leaves the others side by side."""
        output = self._output(step)
        combiner, strides = str(output.combiner), output.parameter.strides
        is_whole = not any(strides[loop] for loop, _ in self.loop.across)
        fills = site.width < 2 * prod(count for _, count in self.loop.across)
        is_plain = step.dtype.bits <= 32 and site.width * step.dtype.bits <= MOST_VECTOR_BITS
        if is_whole and fills and is_plain:
            total = f"{_REDUCERS[combiner]}({partial})"
            return [f"{partial} = {text.broadcast(total, step.dtype, site.width)};"]
        lines, kept = [], 1
        halves = "wide_halves" if step.dtype is DType.I64 else "halves"
        combined = applied(combiner, step.dtype, step.dtype, "even", "odd")
        for loop, count in self.loop.across:
            if strides[loop]:
                kept *= count
            else:
                body = [
                    f"const auto [even, odd] = {halves}({partial}, {kept});",
                    f"{partial} = {combined};",
                ]
                lines += text.unrolled("halving", (count - 1).bit_length(), body)
        return lines
