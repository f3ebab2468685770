"""The body of a kernel that has a matrix instruction."""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from typing import NamedTuple

from aiesim.cpp.printing import text
from aiesim.cpp.printing.access import Counter, Site, in_words, load, store
from aiesim.cpp.printing.steps import expression
from aiesim.dtypes import DType
from aiesim.program.kernels import Kernel, Parameter, Role
from aiesim.vector.matrix import MatrixLoop, register_blocks
from aiesim.vector.selection import is_mask, select

_ACCUMULATORS = {DType.F32: "accfloat", DType.I32: "acc32", DType.I64: "acc64"}
_SHAPE_ROLES: tuple[Role, ...] = ("M", "K", "N")
_SIDES: tuple[tuple[str, str, Role], ...] = (("left", "i", "M"), ("right", "j", "N"))


class _Axis(NamedTuple):
    """The loops of one role, cut into the points of an instruction and the blocks of those."""

    points: int  # in one instruction
    extent: int
    loops: list[tuple[int, int]]  # with their sizes, innermost first
    inner: list[tuple[int, int]]  # loops and their points in a block, innermost first
    outer: list[tuple[int, int, int]]  # loops, their blocks and their points in one; likewise
    is_regular: bool  # whether `inner` and `outer` say it all

    @property
    def blocks(self) -> int:
        return -(-self.extent // self.points)

    def counters(self, block: str) -> list[Counter]:
        return _digits(block, self.outer)

    def lane_counters(self, block: str, lane: str) -> tuple[list[Counter], str]:
        """For any loops: the counters of one lane, and the condition that it exists."""
        point = text.linear([(self.points, block), (1, lane)])
        return _digits(point, [(*each, 1) for each in self.loops]), f"{point} < {self.extent}"


def _digits(number: str, loops: list[tuple[int, int, int]]) -> list[Counter]:
    counters, inside = [], 1
    for at, (loop, size, scale) in enumerate(loops, 1):
        counters.append(
            Counter(text.digit(number, inside, size if at < len(loops) else None), loop, scale)
        )
        inside *= size
    return counters[::-1]


def _axis(kernel: Kernel, role: Role, points: int) -> _Axis:
    loops = [(at, kernel.loops[at].size) for at in reversed(kernel.loops_of(role))]
    loops = [each for each in loops if each[1] > 1]
    inner, outer, room, divides = [], [], points, True
    for loop, size in loops:
        count = min(size, room)
        divides &= size % count == room % count == 0
        room //= count
        inner += [(loop, count)] * (count > 1)
        outer += [(loop, size // count, count)] * (size > count)
    is_full = room == 1 or role == "M"  # rows that are left over only give sums that nobody reads
    return _Axis(
        points, kernel.extent(kernel.loops_of(role)), loops, inner, outer, divides and is_full
    )


def product_lines(loop: MatrixLoop, names: list[str], vector_bits: int) -> list[str]:
    return _ProductWriter(loop, names, vector_bits).lines()


class _ProductWriter:
    def __init__(self, loop: MatrixLoop, parameters: list[str], vector_bits: int) -> None:
        self.loop, self.kernel, self.instruction = loop, loop.kernel, loop.instruction
        self.parameters, self.vector_bits = parameters, vector_bits
        shape = zip(_SHAPE_ROLES, loop.instruction.shape, strict=True)
        self.axes = {role: _axis(self.kernel, role, points) for role, points in shape}
        self.is_regular = all(axis.is_regular for axis in self.axes.values())
        self.batch = [at for at in self.kernel.loops_of(None) if self.kernel.loops[at].size > 1]
        k = self.axes["K"]
        # The loops along k, outermost first, each with its trips and the kernel's loops it moves.
        self.k_loops = (
            [(f"k{at}", trips, {own}) for at, (own, trips, _) in enumerate(reversed(k.outer))]
            if self.is_regular
            else [("k0", k.blocks, set(self.kernel.loops_of("K")))]
        )

    def lines(self) -> list[str]:
        instruction, (m, n) = self.instruction, (self.axes["M"], self.axes["N"])
        types = [self._operand_type(side) for side in (0, 1)]
        shape = ", ".join(map(str, instruction.shape))
        body: list[str] = []
        for (rows, row_count), (cols, col_count) in product(
            register_blocks(m.blocks, instruction.unroll[0]),
            register_blocks(n.blocks, instruction.unroll[1]),
        ):
            block = self._register_block((rows, cols))
            for name, size, count, axis, unroll in (
                ("n", cols, col_count, n, instruction.unroll[1]),
                ("m", rows, row_count, m, instruction.unroll[0]),
            ):
                start = 0 if size == unroll else axis.blocks - size
                block = text.counted(name, start + size * count, block, start, size)
            body += block
        for at in reversed(self.batch):
            body = text.counted(f"batch{at}", self.kernel.loops[at].size, body)
        tag = _ACCUMULATORS[instruction.accumulator]
        return [f"using Product = aie::mmul<{shape}, {', '.join(types)}, {tag}>;", *body]

    def _width(self, side: int) -> int:
        return self.instruction.shape[side] * self.instruction.shape[side + 1]

    def _operand_type(self, side: int) -> str:
        if self.instruction.bfp16:
            return "bfp16ebs8"
        dtype = self.loop.steps[self.loop.factors[side]].dtype
        return "bfloat16" if dtype.is_float else text.lane(dtype, self._width(side))

    def _site(self, slow: Role, fast: Role, depth: int | None = None) -> Site:
        """Of a block whose lanes run along one role within another."""
        blocks = {"M": "m + i", "N": "n + j", "K": "k0"}
        rows, cols = self.axes[slow], self.axes[fast]
        counters = [Counter(f"batch{at}", at) for at in self.batch]
        site = Site(rows.points * cols.points, self.vector_bits, (), ())
        if not self.is_regular:
            down, has_row = rows.lane_counters(blocks[slow], f"lane / {cols.points}")
            along, has_col = cols.lane_counters(blocks[fast], f"lane % {cols.points}")
            return replace(
                site, counters=(*counters, *down, *along), guard=f"{has_row} && {has_col}"
            )
        for role in (slow, fast):
            outer = enumerate(reversed(self.axes[role].outer))
            own = [Counter(f"k{at}", loop, scale) for at, (loop, _, scale) in outer][:depth]
            counters += own if role == "K" else self.axes[role].counters(blocks[role])
        return replace(site, counters=tuple(counters), across=(*cols.inner, *rows.inner))

    def _register_block(self, sizes: tuple[int, int]) -> list[str]:
        def each_sum(body: list[str]) -> list[str]:
            return text.unrolled("i", sizes[0], text.unrolled("j", sizes[1], body))

        number, site = len(self.kernel.inputs), self._site("M", "N")
        output, name = self.kernel.outputs[0], self.parameters[number]
        lines = [f"Product sums[{sizes[0]}][{sizes[1]}];"]
        if output.accumulates and self._is_direct():
            lines += each_sum([f"sums[i][j] = Product({self._held(site, name)});"])
        pieces = (
            [f"[{piece}]" for piece in range(count)] if count > 1 else [""]
            for count in self.loop.pieces
        )
        macs = [f"sums[i][j].mac(left[i]{p}, right[j]{q});" for p, q in product(*pieces)]
        lines += self._along_k(0, sizes, each_sum(macs))
        return lines + each_sum(self._finish(site, name))

    def _is_direct(self) -> bool:
        """Whether the accumulator itself converts to and from the output's type."""
        stored, wide = self.kernel.parameters[-1].dtype, self.instruction.accumulator
        if wide.is_float or stored.is_float:
            return wide.is_float and stored in (DType.F32, DType.BF16)
        wraps = stored is wide or not self.kernel.narrowing.saturate
        return wraps and 8 <= stored.bits <= (wide.bits if self.is_regular else 32)

    def _held(self, site: Site, name: str) -> str:
        parameter = self.kernel.parameters[-1]
        if parameter.dtype is DType.I64:
            return f"accumulator({load(*in_words(site, name, parameter))}).cast_to<acc64>()"
        return load(site, name, parameter)

    def _finish(self, site: Site, name: str) -> list[str]:
        output, wide = self.kernel.outputs[0], self.instruction.accumulator
        parameter = output.parameter
        words = "sums[i][j].to_accum().cast_to<acc32>().to_vector<int32>()"
        if self._is_direct() and parameter.dtype is DType.I64:
            return [
                f"const auto words = {words};",
                *store(*in_words(site, name, parameter), "words"),
            ]
        if self._is_direct():
            result = f"const auto result = sums[i][j].to_vector<{text.element(parameter.dtype)}>();"
            return [result, *store(site, name, parameter, "result")]
        sums = f"sums[i][j].to_vector<{text.element(wide)}>()"
        if wide is DType.I64:
            sums = f"wide::from_words({words})"
        ending = replace(
            self.kernel,
            inputs=(Parameter(wide, ()),),
            outputs=(replace(output, value=0),),
            steps=(),
        )
        steps, names, lines = select(ending).steps, list[str](), []
        for value, step in enumerate(steps):
            args = [names[arg] for arg in step.args]
            names.append(args[0] if step.op in ("reduce", "fold") else f"{step.op}{value}")
            if step.op == "store":
                lines += store(site, name, parameter, args[0])
            elif step.op == "load":
                code = load(site, name, parameter) if step.constant else sums
                lines.append(f"const auto {names[-1]} = {code};")
            elif step.op not in ("reduce", "fold"):
                code = expression(ending, steps, step, args, site, uniform=False)
                lines.append(f"const auto {names[-1]} = {code};")
        return lines

    def _depth(self, value: int) -> int:
        varies = self.loop.variation[value]
        inside = (at for at, (_, _, loops) in enumerate(self.k_loops, 1) if varies & loops)
        return max(inside, default=0) if self.is_regular else 1

    def _along_k(self, depth: int, sizes: tuple[int, int], macs: list[str]) -> list[str]:
        lines = [line for side in (0, 1) for line in self._prepare(side, depth, sizes[side])]
        if depth == len(self.k_loops):
            return lines + macs
        name, trips, _ = self.k_loops[depth]
        inner = text.counted(name, trips, self._along_k(depth + 1, sizes, macs))
        return lines + (text.pipelined(inner, trips) if depth + 1 == len(self.k_loops) else inner)

    def _prepare(self, side: int, depth: int, count: int) -> list[str]:
        """The steps of a factor that belong inside so many loops along k, for each block."""
        (factor, index, role), steps, width = _SIDES[side], self.loop.steps, self._width(side)
        by_column = side == 1 and not self.instruction.b_transposed
        site = self._site("K", role, depth) if by_column else self._site(role, "K", depth)
        needed, last = self.loop.preparing(side), self.loop.factors[side]
        shared = {arg for x in needed for arg in steps[x].args if self._depth(arg) < self._depth(x)}

        def name(value: int) -> str:
            return f"{factor}{value}[{index}]" if value in shared else f"{steps[value].op}{value}"

        arrays, body = [], []
        for value in (each for each in needed if self._depth(each) == depth):
            step = steps[value]
            if step.op == "load":
                number = int(step.constant)
                code = load(site, self.parameters[number], self.kernel.inputs[number])
            else:
                varies = self.loop.variation[step.args[-1] if step.args else value]
                uniform = not site.guard and varies.isdisjoint(loop for loop, _ in site.across)
                code = expression(self.kernel, steps, step, [*map(name, step.args)], site, uniform)
            if value in shared:
                type = f"aie::mask<{width}>" if is_mask(step) else text.vector(step.dtype, width)
                arrays.append(f"{type} {factor}{value}[{count}];")
            body.append(f"{'const auto ' * (value not in shared)}{name(value)} = {code};")
        if self._depth(last) == depth:
            type, code = self._as_operand(side, name(last), site)
            arrays.append(f"{type} {factor}[{count}];")
            if code == name(last):
                code = body.pop().partition(" = ")[2].removesuffix(";")
            body.append(f"{factor}[{index}] = {code};")
        return arrays + text.unrolled(index, count, body) if body else []

    def _as_operand(self, side: int, value: str, site: Site) -> tuple[str, str]:
        """The type that the instruction takes, and a factor in it."""
        steps, pieces = self.loop.steps, self.loop.pieces[side]
        dtype = steps[self.loop.factors[side]].dtype
        if site.guard and any(
            steps[x].op not in ("load", "convert") for x in self.loop.preparing(side)
        ):
            lanes = f"{value}{'.unpack()' * text.is_packed(dtype, site.width)}"
            value = site.by_lanes(dtype, f"{lanes}.get(lane)")  # points that do not exist are 0
        if self.instruction.bfp16:
            blocks = f"aie::block_vector<bfp16ebs8, {site.width}>"
            return blocks, f"accumulator({value}).to_vector<bfp16ebs8>()"
        if pieces > 1:
            return (
                f"std::array<{text.vector(DType.BF16, site.width)}, {pieces}>",
                f"split<{pieces}>({value})",
            )
        return text.vector(dtype, site.width), value
