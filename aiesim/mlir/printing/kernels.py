"""Kernels as functions whose bodies are linalg ops on the packed buffers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import NamedTuple

from aiesim.dtypes import DType
from aiesim.mlir.printing.scope import braced
from aiesim.mlir.printing.steps import ScalarBlock
from aiesim.mlir.scalars import cascade_helper, finishing_steps
from aiesim.mlir.spelling import (
    MemRef,
    Type,
    attributes,
    block_type,
    constant,
    element_type,
    strided,
    symbol,
)
from aiesim.ops import OPS
from aiesim.program.kernels import AnyKernel, Kernel, Output, Parameter, Step

# Half of the stack that mlir-aie gives a core by default.
_MOST_STACK_BYTES = 512


class _Operand(NamedTuple):
    name: str
    type: Type
    dtype: DType
    loops: list[int]  # the loop that indexes each dim


def parameter_types(kernel: AnyKernel, arguments: Sequence[Type] | None) -> list[Type]:
    """Gives the types of the kernel's first call where they suit it, and flat ones elsewhere."""
    if not isinstance(kernel, Kernel):
        return list(arguments or ())
    needed = [
        MemRef.of([access.offset + access.view.span], access.view.dtype)
        for access in kernel.accesses()
        if access.view and not access.cascade
    ]
    types: list[Type] = [*needed, *["i32"] * kernel.scalars]
    for index, (flat, given) in enumerate(zip(types, arguments or (), strict=False)):
        if isinstance(flat, MemRef) and isinstance(given, MemRef):
            suits = given.element == flat.element and given.elements >= flat.elements
        else:
            suits = (flat, given) == ("i32", "index")
        types[index] = given if suits else flat
    return types


def reinterpret_cast(value: str, source: Type, target: MemRef, offset: int = 0) -> str:
    layout = f"offset: [{offset}], sizes: {list(target.shape)}, strides: {list(target.strides)}"
    type = strided(target.shape, target.element, target.strides, offset)
    return f"memref.reinterpret_cast {value} to {layout} : {source} to {type}"


def kernel_lines(
    kernel: AnyKernel, types: Sequence[Type], helpers: dict[str, tuple[str, ...]]
) -> list[str]:
    """Writes a kernel's function, and adds the functions that it calls to `helpers`."""
    head = f"func.func private {symbol(kernel.name)}"
    if not isinstance(kernel, Kernel):
        return [f"{head}({', '.join(map(str, types))})"]
    writer = _KernelWriter(kernel, types, helpers)
    writer.write()
    roles = [loop.role or "batch" for loop in kernel.loops]
    settings = attributes(
        {
            "aiesim.rounding": "floor" if kernel.narrowing.rounding == "floor" else None,
            "aiesim.saturate": kernel.narrowing.saturate or None,
            "aiesim.fast": kernel.fast or None,
            "aiesim.instruction": kernel.instruction,
            "aiesim.roles": roles if kernel.instruction else None,
        }
    )
    keyword = settings and " attributes" + settings
    return braced(f"{head}({', '.join(writer.parameters)}){keyword}", [*writer.lines, "return"])


def _sums_apart(kernel: Kernel, output: Output) -> bool:
    """Tells whether a reduction cannot be done in its output's buffer."""
    is_narrowed = kernel.types[output.value] is not output.parameter.dtype
    return bool(output.combiner) and (is_narrowed or output.parameter in kernel.inputs)


def _outer_loops(kernel: Kernel) -> int:
    """Counts the loops to write as `scf.for`, so that a block's arrays fit on the stack."""
    arrays = [(each, each.dtype) for each in kernel.parameters if each.cascade]
    arrays += [
        (e.parameter, kernel.types[e.value]) for e in kernel.outputs if _sums_apart(kernel, e)
    ]

    def stack_bytes(outer: int) -> int:
        inner = set(range(outer, len(kernel.loops)))
        return sum(dtype.bytes_of(kernel.extent(kernel.moving(e) & inner)) for e, dtype in arrays)

    most = kernel.independent_loops
    return next((outer for outer in range(most) if stack_bytes(outer) <= _MOST_STACK_BYTES), most)


class _KernelWriter:
    """One generic does the loops. A reduction that cannot be done in place ends in another."""

    def __init__(
        self, kernel: Kernel, types: Sequence[Type], helpers: dict[str, tuple[str, ...]]
    ) -> None:
        self.kernel = kernel
        self.types = types
        self.helpers = helpers
        self._scalar_block = partial(ScalarBlock, kernel, types, helpers)
        self.parameters: list[str] = []
        self.lines: list[str] = []
        self.views: list[str] = []  # of whole buffers, ahead of any loop
        self.outer = _outer_loops(kernel)
        self.sizes = [1] * self.outer + [loop.size for loop in kernel.loops[self.outer :]]

    def write(self) -> None:
        self._block()
        body, counts = self.lines, {0, 1}
        for at in reversed(range(self.outer)):
            counts.add(size := self.kernel.loops[at].size)
            body = braced(f"scf.for %{self._loop_name(at)}_at = %c0 to %c{size} step %c1", body)
        bounds = [f"%c{n} = {constant(n, 'index')}" for n in sorted(counts) if self.outer]
        self.lines = [*bounds, *self.views, *body]

    def _block(self) -> None:
        kernel, everything = self.kernel, list(range(len(self.kernel.loops)))
        # Linalg takes a loop's size from an operand, so the first has those that no other has.
        unused = {at for at in everything if not any(p.strides[at] for p in kernel.parameters)}
        # Every generic counts the loops of the `scf.for` alike, so every output has them all.
        also = [set[int]() for _ in kernel.inputs] + [{*range(self.outer)} for _ in kernel.outputs]
        also[0] |= unused
        operands = [
            self._parameter(name, parameter, also[number])
            for number, (name, parameter) in enumerate(
                zip(self._names(), kernel.parameters, strict=True)
            )
        ]
        self.parameters += [
            f"%n{number}: {type}" for number, type in enumerate(self.types[len(self.parameters) :])
        ]
        ins, outs = operands[: len(kernel.inputs)], operands[len(kernel.inputs) :]
        totals = list(map(self._total, kernel.outputs, outs))
        reducing = [output.parameter for output in kernel.outputs if output.combiner]
        reduced = {at for at in everything if any(not each.strides[at] for each in reducing)}
        self._generic(everything, reduced, ins, totals, self._main_body(ins, totals))
        for output, total, out in zip(kernel.outputs, totals, outs, strict=True):
            if total is not out:
                body = self._scalar_block([total.dtype, out.dtype], inputs=2)
                steps, result = finishing_steps(output, total.dtype)
                body.add(steps)
                self._generic(total.loops, set(), [total], [out], body.yielding([result]))
            if output.parameter.cascade:
                self._cascade("put", out.name.removesuffix("_view"), output.parameter)

    def _names(self) -> list[str]:
        kernel = self.kernel
        if kernel.instruction and len(kernel.inputs) == 2:
            return ["%a", "%b", "%c"]
        inputs = [f"%in{number}" for number in range(len(kernel.inputs))]
        return inputs + [f"%out{number}" for number in range(len(kernel.outputs))]

    def _parameter(self, name: str, parameter: Parameter, also: set[int]) -> _Operand:
        """Declares the next parameter, and views it with a dim for each loop, in memory order."""
        sizes, strides = [loop.size for loop in self.kernel.loops], parameter.strides
        if parameter.cascade:
            declared: Type = self._stream_type(parameter)
            self.views.append(f"{name} = memref.alloca() : {declared}")
            sizes = self.sizes
            if name.startswith(("%in", "%a", "%b")):
                self._cascade("get", name, parameter)
        else:
            declared = self.types[len(self.parameters)]
            self.parameters.append(f"{name}: {declared}")
        loops = [at for at, stride in enumerate(strides) if stride or at in also]
        loops.sort(key=lambda at: (-abs(strides[at]), sizes[at] == 1))
        shape, steps = (tuple(each[at] for at in loops) for each in (sizes, strides))
        element = element_type(parameter.dtype)
        type = strided(shape, element, steps, parameter.offset)
        whole = name if type == str(declared) else f"{name}_view"
        if whole != name:
            cast = reinterpret_cast(name, declared, MemRef(shape, element, steps), parameter.offset)
            self.views.append(f"{whole} = {cast}")
        if parameter.cascade or min(loops, default=self.outer) >= self.outer:
            return _Operand(whole, type, parameter.dtype, loops)
        starts = ", ".join(f"%{self._loop_name(at)}_at" if at < self.outer else "0" for at in loops)
        block = [self.sizes[at] for at in loops]
        window, part = f"[{starts}] {block} {[1] * len(loops)}", block_type(block, element, steps)
        self.lines.append(f"{name}_block = memref.subview {whole}{window} : {type} to {part}")
        return _Operand(f"{name}_block", part, parameter.dtype, loops)

    def _stream_type(self, parameter: Parameter) -> MemRef:
        elements = prod(self.sizes[at] for at in self.kernel.moving(parameter))
        return MemRef.of([elements], parameter.dtype)

    def _cascade(self, direction: str, name: str, parameter: Parameter) -> None:
        type = self._stream_type(parameter)
        helper = cascade_helper(direction, type)
        self.helpers[helper.name] = helper.definition
        self.lines.append(f"func.call @{helper.name}({name}) : ({type}) -> ()")

    def _total(self, output: Output, out: _Operand) -> _Operand:
        """Finds where the loops put an output's value: in its buffer, or on the stack."""
        if output.combiner is None:
            return out
        dtype, total = self.kernel.types[output.value], out
        if _sums_apart(self.kernel, output):
            loops = sorted(out.loops)
            type = MemRef.of([self.sizes[at] for at in loops], dtype)
            total = _Operand(f"{out.name.partition('_')[0]}_total", type, dtype, loops)
            self.views.append(f"{total.name} = memref.alloca() : {type}")
        if total is not out or not output.accumulates:
            start = f"{total.name}_start"
            self.lines += [
                f"{start} = {constant(OPS[output.combiner].identity(dtype), dtype)}",
                f"linalg.fill ins({start} : {dtype}) outs({total.name} : {total.type})",
            ]
        return total

    def _main_body(self, ins: list[_Operand], totals: list[_Operand]) -> list[str]:
        kernel = self.kernel
        body = self._scalar_block([operand.dtype for operand in ins + totals], len(ins))
        results = [output.value for output in kernel.outputs]
        if kernel.instruction:
            *steps, product = kernel.steps
            body.add(steps)
            factors = tuple(body.factor(arg, product.dtype) for arg in product.args)
            results = [body.add([Step("mul", product.dtype, factors)])]
        else:
            body.add(kernel.steps)
        for number, (output, total) in enumerate(zip(kernel.outputs, totals, strict=True)):
            if output.combiner:
                body.values.append((f"%x{len(ins) + number}", total.dtype, ""))
                operands = len(body.values) - 1, results[number]
                results[number] = body.add([Step(output.combiner, total.dtype, operands)])
        return body.yielding(results)

    def _generic(
        self,
        loops: list[int],
        reduced: set[int],
        ins: list[_Operand],
        outs: list[_Operand],
        body: list[str],
    ) -> None:
        def operands(keyword: str, group: list[_Operand]) -> str:
            values, types = (", ".join(str(operand[part]) for operand in group) for part in (0, 1))
            return f"{keyword}({values} : {types})"

        def listed(loops: list[int]) -> str:
            return ", ".join(map(self._loop_name, loops))

        maps = [f"affine_map<({listed(loops)}) -> ({listed(each.loops)})>" for each in ins + outs]
        iterators = ['"reduction"' if at in reduced else '"parallel"' for at in loops]
        self.lines += [
            "linalg.generic {",
            "  indexing_maps = [",
            *(f"    {text}," for text in maps[:-1]),
            f"    {maps[-1]}],",
            f"  iterator_types = [{', '.join(iterators)}]}}",
            *([f"  {operands('ins', ins)}"] if ins else []),
        ]
        head, *rest = braced(operands("outs", outs), body)
        self.lines += [f"  {head}", *rest]

    def _loop_name(self, number: int) -> str:
        role = self.kernel.loops[number].role
        letter = role.lower() if role else "b" if self.kernel.instruction else "i"
        return f"{letter}{self.kernel.loops_of(role).index(number)}"
