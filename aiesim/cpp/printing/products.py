"""The body of a kernel that has a matrix instruction."""

from __future__ import annotations

from dataclasses import replace
from itertools import product

from aiesim.cpp.printing import text
from aiesim.cpp.printing.access import in_words, load, store
from aiesim.cpp.printing.blocks import Blocks
from aiesim.cpp.printing.sites import Site
from aiesim.cpp.printing.steps import Code
from aiesim.cpp.printing.values import Function, Values
from aiesim.dtypes import WORD_BITS, DType
from aiesim.program.kernels import Parameter, Role
from aiesim.vector.matrix import MatrixLoop, register_blocks
from aiesim.vector.selection import select

_SIDES: tuple[tuple[str, str, Role], ...] = (("left", "i", "M"), ("right", "j", "N"))
_HALVES = ("low", "high")


def product_lines(loop: MatrixLoop, function: Function) -> list[str]:
    return _ProductWriter(loop, function).lines()


class _ProductWriter:
    def __init__(self, loop: MatrixLoop, function: Function) -> None:
        self.function, self.blocks = function, Blocks(loop, function.vector_bits)
        self.loop, self.kernel, self.instruction = loop, self.blocks.kernel, loop.instruction
        # In the register blocks being written: a block's number, and its place in the arrays.
        self.numbers: dict[Role, str] = {}
        self.indices: dict[Role, str] = {}
        levels = ({x: self._depth(x) for x in loop.preparing(side)} for side in (0, 1))
        self.sides = [Values(function, self.kernel, loop.steps, each) for each in levels]
        # Integers that are too wide go in halves, and each pair of those has sums of its own.
        counts = (1, 1) if self.instruction.accumulator.is_float else loop.pieces
        self.pairs = {
            "".join(
                f"_{_HALVES[half]}" for half, n in zip(pair, counts, strict=True) if n > 1
            ): pair
            for pair in product(*map(range, counts))
        }

    def lines(self) -> list[str]:
        instruction, axes = self.instruction, self.blocks.axes
        sizes = list(
            product(
                register_blocks(axes["M"].blocks, instruction.unroll[0]),
                register_blocks(axes["N"].blocks, instruction.unroll[1]),
            )
        )
        body: list[str] = []
        for rows, cols in sizes:
            lines = self._register_blocks({"M": rows, "N": cols})
            body += text.braced("", lines) if len(sizes) > 1 and rows[1] == cols[1] == 1 else lines
        for at in reversed(self.blocks.batch):
            body = text.counted(f"batch{at}", self.kernel.loops[at].size, body)
        # In AMD's library the shape decides how wide the sums are, and not all take a tag for it.
        shape = ", ".join(map(str, instruction.shape))
        return [
            f"using MMUL{suffix} = "
            f"aie::mmul<{shape}, {self._operand_type(0, a)}, {self._operand_type(1, b)}>;"
            for suffix, (a, b) in self.pairs.items()
        ] + body

    def _register_blocks(self, counts: dict[Role, tuple[int, int]]) -> list[str]:
        """Writes the loops over register blocks of one size. A loop of one trip is left out."""
        loops = []
        for (_, index, role), unroll in zip(_SIDES, self.instruction.unroll, strict=True):
            (size, count), name = counts[role], role.lower()
            start = 0 if size == unroll else self.blocks.axes[role].blocks - size
            terms = [(int(count > 1), name), (int(size > 1), index)]
            self.numbers[role] = text.linear(terms, start)
            self.indices[role] = index if size > 1 else "0"
            loops += [(name, size * count, size)] * (count > 1)
        lines = self._register_block((counts["M"][0], counts["N"][0]))
        for name, stop, step in reversed(loops):
            lines = text.counted(name, stop, lines, step=step)
        return lines

    def _sums(self, suffix: str = "") -> str:
        return f"sums{suffix}[{self.indices['M']}][{self.indices['N']}]"

    def _width(self, side: int) -> int:
        return self.instruction.shape[side] * self.instruction.shape[side + 1]

    def _operand_type(self, side: int, half: int) -> str:
        dtype = self.loop.steps[self.loop.factors[side]].dtype
        if dtype.is_float:
            return "bfp16ebs8" if self.instruction.bfp16 else "bfloat16"
        if self.loop.pieces[side] == 1:
            return text.lane(dtype, self._width(side))
        return f"{'int' if half else 'uint'}{dtype.bits // 2}"

    def _register_block(self, sizes: tuple[int, int]) -> list[str]:
        def each_sum(body: list[str]) -> list[str]:
            if 1 in sizes:
                return _each("i" if sizes[0] > 1 else "j", max(sizes), body)
            return _each("i", sizes[0], _each("j", sizes[1], body))

        site = self.blocks.site("M", "N", self.numbers)
        output, name = self.kernel.outputs[0], self.function.pointer(len(self.kernel.inputs))
        lines = [f"MMUL{suffix} sums{suffix}[{sizes[0]}][{sizes[1]}];" for suffix in self.pairs]
        if output.accumulates and self._is_direct(site):
            lines += each_sum([f"{self._sums()} = MMUL({self._held(site, name)});"])
        macs, suffixes = [], {pair: suffix for suffix, pair in self.pairs.items()}
        for pair in product(*map(range, self.loop.pieces)):
            left, right = map(self._piece, (0, 1), pair)
            macs.append(f"{self._sums(suffixes.get(pair, ''))}.mac({left}, {right});")
        lines += self._along_k(0, sizes, each_sum(macs))
        return lines + each_sum(self._finish(site, name))

    def _piece(self, side: int, number: int) -> str:
        factor, _, role = _SIDES[side]
        block = f"{factor}[{self.indices[role]}]"
        if self.loop.pieces[side] == 1:
            return block
        return f"{block}[{number}]" if len(self.pairs) == 1 else f"{block}.{_HALVES[number]}"

    def _is_direct(self, site: Site) -> bool:
        """Tells whether the accumulator itself converts to and from the output's type."""
        stored, wide = self.kernel.parameters[-1].dtype, self.instruction.accumulator
        if wide.is_float or stored.is_float:
            return wide.is_float and stored in (DType.F32, DType.BF16)
        wraps = stored is wide or not self.kernel.narrowing.saturate
        fits = 8 <= stored.bits <= (32 if site.guard else wide.bits)
        return wraps and fits and len(self.pairs) == 1

    def _held(self, site: Site, name: str) -> str:
        parameter = self.kernel.parameters[-1]
        if parameter.dtype is DType.I64:
            return f"accumulator({load(*in_words(site, name, parameter))}).cast_to<acc64>()"
        return load(site, name, parameter)

    def _words(self, suffix: str = "") -> str:
        return f"{self._sums(suffix)}.to_accum().cast_to<acc32>().to_vector<int32>()"

    def _total(self) -> str:
        """Gives a block's sums in the accumulator's type, with those of high halves shifted up."""
        wide, total = self.instruction.accumulator, ""
        library = "wide" if wide is DType.I64 else "aie"
        bits = self.instruction.a.bits, self.instruction.b.bits
        for suffix, (a, b) in self.pairs.items():
            term = f"{self._sums(suffix)}.to_vector<{text.element(wide)}>()"
            if wide is DType.I64:
                term = f"wide::from_words({self._words(suffix)})"
            shifted = f"{library}::upshift({term}, {a * bits[0] + b * bits[1]})"
            total = f"{library}::add({total}, {shifted})" if total else term
        return total

    def _finish(self, site: Site, name: str) -> list[str]:
        output, wide = self.kernel.outputs[0], self.instruction.accumulator
        parameter = output.parameter
        if self._is_direct(site) and parameter.dtype is DType.I64:
            words = f"const auto words = {self._words()};"
            return [words, *store(*in_words(site, name, parameter), "words")]
        ending = replace(
            self.kernel,
            inputs=(Parameter(wide, ()),),
            outputs=(replace(output, value=0),),
            steps=(),
        )
        steps, number, lines = select(ending).steps, len(self.kernel.inputs), []
        function = replace(
            self.function, buffers=("sums", self.function.buffers[number]), routines=()
        )
        values = Values(function, ending, steps, dict.fromkeys(range(len(steps))))
        if self._is_direct(site):
            result = f"{self._sums()}.to_vector<{text.element(parameter.dtype)}>()"
            return self._stored(values, site, Code(result, parameter.dtype, site.width))
        for value, step in enumerate(steps):
            if step.op == "store":
                lines += self._stored(values, site, values.codes[step.args[0]])
            elif step.op == "load":
                code = load(site, name, parameter) if step.constant else self._total()
                lines += values.define(value, Code(code, step.dtype, site.width))
            elif step.op in ("reduce", "fold"):  # the instruction has done these
                values.codes[value] = values.codes[step.args[0]]
            else:
                lines += values.lines(value, site, uniform=False)
        return lines

    def _stored(self, values: Values, site: Site, code: Code) -> list[str]:
        """Stores a block of sums, without the columns that only repeat others if that is easy."""
        parameter, columns = self.kernel.parameters[-1], self.blocks.axes["N"]
        if columns.repeats > 1 and parameter.dtype.bits == WORD_BITS and not site.guard:
            for _ in range(columns.repeats.bit_length() - 1):
                code = replace(code, text=f"halves({code}, {columns.extent}).first", form="vector")
            site = site.moving(parameter)
        return values.stored(1, parameter, site, code)

    def _depth(self, value: int) -> int:
        """Tells how many loops along k a step stands in. A guard lets nothing be hoisted."""
        varies, loops = self.loop.variation[value], self.blocks.k_loops
        if not all(axis.is_regular for axis in self.blocks.axes.values()):
            return len(loops)
        return max((at for at, loop in enumerate(loops, 1) if varies & loop.moves), default=0)

    def _along_k(self, depth: int, sizes: tuple[int, int], macs: list[str]) -> list[str]:
        lines = [line for side in (0, 1) for line in self._prepare(side, depth, sizes[side])]
        if depth == len(self.blocks.k_loops):
            return lines + macs
        name, trips, _ = self.blocks.k_loops[depth]
        inner = text.counted(name, trips, self._along_k(depth + 1, sizes, macs))
        return lines + (
            text.pipelined(inner, trips) if depth + 1 == len(self.blocks.k_loops) else inner
        )

    def _prepare(self, side: int, depth: int, count: int) -> list[str]:
        """Writes those steps of a factor that belong inside so many loops along k."""
        (factor, _, role), values = _SIDES[side], self.sides[side]
        index = self.indices[role]
        by_column = side == 1 and not self.instruction.b_transposed
        roles: tuple[Role, Role] = ("K", role) if by_column else (role, "K")
        site = self.blocks.site(*roles, self.numbers, depth)
        arrays, body = [], []
        for value in (each for each, own in values.levels.items() if own == depth):
            step = self.loop.steps[value]
            if step.op == "load":
                number = int(step.constant)
                code = values.loaded(number, self.kernel.inputs[number], site)
            else:
                varies = self.loop.variation[step.args[-1] if step.args else value]
                uniform = not site.guard and varies.isdisjoint(loop for loop, _ in site.across)
                if not (found := values.evaluate(value, site, uniform)):
                    continue
                code = found
            is_hoisted = any(values.levels[user] != depth for user in values.users[value])
            if value == self.loop.factors[side]:
                if self._needs_clearing(side, site):  # its lanes are taken one by one
                    body += values.define(value, code)
                    code = values.codes[value]
                type, operand = self._as_operand(side, f"{code}", site)
                arrays.append(f"{type} {factor}[{count}];")
                body.append(f"{factor}[{index}] = {operand};")
            elif is_hoisted and not (step.op == "constant" and text.has_scalars(step.dtype)):
                name = values.name(value)
                arrays.append(f"{text.register(step, site.width)} {name}[{count}];")
                body.append(f"{name}[{index}] = {code};")
                values.codes[value] = Code(f"{name}[{index}]", step.dtype, site.width)
            else:
                body += values.define(value, code)
        return arrays + _each(index, count, body) if body else []

    def _needs_clearing(self, side: int, site: Site) -> bool:
        """Tells whether a factor's steps may have changed the 0 of a point that does not exist."""
        ops = {self.loop.steps[value].op for value in self.loop.preparing(side)}
        return bool(site.guard and ops - {"load", "convert"})

    def _as_operand(self, side: int, value: str, site: Site) -> tuple[str, str]:
        """Gives the type that the instruction takes, and a factor in it."""
        steps, pieces = self.loop.steps, self.loop.pieces[side]
        dtype = steps[self.loop.factors[side]].dtype
        if self._needs_clearing(side, site):
            lanes = f"{value}{'.unpack()' * text.is_packed(dtype, site.width)}"
            value = site.by_lanes(dtype, f"{lanes}.get(lane)")  # points that do not exist are 0
        k = self.blocks.axes["K"]
        if k.repeats > 1 and not site.guard:
            run = 1 if side == 0 or self.instruction.b_transposed else site.width // k.points
            real = (lane for lane in range(site.width) if lane // run % k.points < k.extent)
            unpack, pack = (".unpack()", ".pack()") if dtype.bits == 4 else ("", "")
            zero, mask = text.literal(0, dtype), text.mask(real, site.width)
            value = f"aie::select({zero}, {value}{unpack}, {mask}){pack}"
        if self.instruction.bfp16:
            blocks = f"aie::block_vector<bfp16ebs8, {site.width}>"
            return blocks, f"accumulator({value}).to_vector<bfp16ebs8>()"
        if pieces > 1 and not dtype.is_float:
            halves = f"Halves<{self._operand_type(side, 1)}, {site.width}>"
            return halves, f"{halves}({value})"
        if pieces > 1:
            return (
                f"std::array<{text.vector(DType.BF16, site.width)}, {pieces}>",
                f"split<{pieces}>({value})",
            )
        return text.vector(dtype, site.width), value


def _each(index: str, count: int, body: list[str]) -> list[str]:
    """Over the blocks along one side of a register block."""
    if count > 1:
        return text.unrolled(index, count, body)
    return text.braced("", body) if any(line.startswith("const ") for line in body) else body
