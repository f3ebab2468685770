"""Kernels as functions whose bodies are linalg ops on the packed buffers."""

from __future__ import annotations

from collections.abc import Sequence

from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from aiesim.mlir.printing.scope import braced, label
from aiesim.mlir.scalars import CASTS, narrowing_steps, product_steps, spell
from aiesim.mlir.spelling import (
    MemRef,
    Type,
    attributes,
    constant,
    element_type,
    row_major,
    symbol,
)
from aiesim.program.fabric import Stride
from aiesim.program.kernels import Elementwise, External, Kernel, Matmul, Step, View

Digits = dict[str, Stride]  # by the name of the loop that runs over each
Operand = tuple[str, MemRef, list[str]]  # a value, its type, and the loop that indexes each dim


def parameter_types(kernel: Kernel, arguments: Sequence[Type] | None) -> list[Type]:
    """The types of the kernel's first call where they suit its views, and flat ones elsewhere."""
    if isinstance(kernel, External):
        return list(arguments or ())
    types: list[Type] = [MemRef.of([view.span], view.dtype) for view in kernel.views]
    for index, (view, given) in enumerate(zip(kernel.views, arguments or (), strict=False)):
        element = element_type(view.dtype)
        if isinstance(given, MemRef) and given.element == element and given.elements >= view.span:
            types[index] = given
    return types


def reinterpret_cast(value: str, source: Type, target: MemRef) -> str:
    layout = f"offset: [0], sizes: {list(target.shape)}, strides: {list(target.strides)}"
    return f"memref.reinterpret_cast {value} to {layout} : {source} to {target}"


def kernel_lines(
    kernel: Kernel, types: Sequence[Type], helpers: dict[str, tuple[str, ...]]
) -> list[str]:
    """The kernel's function. Adds the functions that it calls to `helpers`."""
    head = f"func.func private {symbol(kernel.name)}"
    if isinstance(kernel, External):
        return [f"{head}({', '.join(map(str, types))})"]
    writer = _KernelWriter(kernel, types, helpers)
    settings: dict[str, object] = {
        "aiesim.rounding": "floor" if kernel.narrowing.rounding == "floor" else None,
        "aiesim.saturate": kernel.narrowing.saturate or None,
    }
    if isinstance(kernel, Matmul):
        settings["aiesim.instruction"] = kernel.instruction
        writer.matmul(kernel)
    else:
        writer.elementwise(kernel)
    keyword = attributes(settings) and " attributes" + attributes(settings)
    return braced(f"{head}({', '.join(writer.parameters)}){keyword}", [*writer.lines, "return"])


def _digits(view: View, axes: str) -> Digits:
    return {
        f"{name}{index}": digit
        for name, axis in zip(axes, view.axes, strict=True)
        for index, digit in enumerate(axis)
    }


class _KernelWriter:
    def __init__(
        self,
        kernel: Matmul | Elementwise,
        types: Sequence[Type],
        helpers: dict[str, tuple[str, ...]],
    ) -> None:
        self.kernel = kernel
        self.types = types
        self.helpers = helpers
        self.parameters: list[str] = []
        self.lines: list[str] = []

    def matmul(self, kernel: Matmul) -> None:
        a_digits, c_digits = _digits(kernel.a, "bmk"), _digits(kernel.c, "bmn")
        a = self._parameter("%a", kernel.a.dtype, a_digits)
        b = self._parameter("%b", kernel.b.dtype, _digits(kernel.b, "bkn"))
        c = self._parameter("%c", kernel.c.dtype, c_digits)
        kept, summed = list(c_digits), [loop for loop in a_digits if loop[0] == "k"]
        wide = kernel.instruction.accumulator
        products = product_steps(kernel)
        dtypes = [kernel.a.dtype, kernel.b.dtype, wide]
        if kernel.c.dtype is wide:
            self._generic(kept, summed, [a, b], [c], self._body(dtypes, 3, products, [-1]))
            return
        total = ("%sum", MemRef.of([digit.size for digit in c_digits.values()], wide), kept)
        self.lines += [
            f"%sum = memref.alloca() : {total[1]}",
            f"%zero = {constant(0, wide)}",
            f"linalg.fill ins(%zero : {wide}) outs(%sum : {total[1]})",
        ]
        self._generic(kept, summed, [a, b], [total], self._body(dtypes, 3, products, [-1]))
        narrowing = self._body([wide, kernel.c.dtype], 2, narrowing_steps(kernel), [-1])
        self._generic(kept, [], [total], [c], narrowing)

    def elementwise(self, kernel: Elementwise) -> None:
        loops = [f"i{axis}" for axis in range(len(kernel.outputs[0].axes))]

        def parameter(name: str, view: View, broadcasts: bool) -> Operand:
            digits = {loop: digit for loop, (digit,) in zip(loops, view.axes, strict=True)}
            kept = {loop: digit for loop, digit in digits.items() if digit.stride or not broadcasts}
            return self._parameter(name, view.dtype, kept)

        ins = [parameter(f"%in{i}", view, True) for i, view in enumerate(kernel.inputs)]
        outs = [parameter(f"%out{i}", view, False) for i, view in enumerate(kernel.outputs)]
        dtypes = [view.dtype for view in kernel.views]
        body = self._body(dtypes, len(ins), kernel.steps, kernel.results)
        self._generic(loops, [], ins, outs, body)

    def _parameter(self, name: str, dtype: DType, digits: Digits) -> Operand:
        """Declares the next parameter, and views it with a dim for each digit, in memory order."""
        declared = self.types[len(self.parameters)]
        self.parameters.append(f"{name}: {declared}")
        loops = sorted(digits, key=lambda loop: (-digits[loop].stride, digits[loop].size == 1))
        shape = tuple(digits[loop].size for loop in loops)
        strides = tuple(digits[loop].stride for loop in loops)
        type = MemRef(shape, element_type(dtype), None if strides == row_major(shape) else strides)
        if type == declared:
            return name, type, loops
        self.lines.append(f"{name}_view = {reinterpret_cast(name, declared, type)}")
        return f"{name}_view", type, loops

    def _generic(
        self,
        parallel: list[str],
        summed: list[str],
        ins: list[Operand],
        outs: list[Operand],
        body: list[str],
    ) -> None:
        def operands(keyword: str, group: list[Operand]) -> str:
            values, types = (", ".join(str(operand[part]) for operand in group) for part in (0, 1))
            return f"{keyword}({values} : {types})"

        domain = ", ".join(parallel + summed)
        maps = [f"affine_map<({domain}) -> ({', '.join(loops)})>" for _, _, loops in ins + outs]
        iterators = ['"parallel"'] * len(parallel) + ['"reduction"'] * len(summed)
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

    def _body(
        self, arguments: list[DType], inputs: int, steps: Sequence[Step], results: Sequence[int]
    ) -> list[str]:
        """The scalar block. Steps can use the first `inputs` of its arguments."""
        signature = ", ".join(f"%x{i}: {element_type(dtype)}" for i, dtype in enumerate(arguments))
        values = [(f"%x{i}", dtype) for i, dtype in enumerate(arguments[:inputs])]
        lines = [label(f"^bb0({signature}):")]
        for index, step in enumerate(steps):
            lines.append(f"%{index} = {self._step(step, [values[arg] for arg in step.args])}")
            values.append((f"%{index}", step.dtype))
        names = ", ".join(values[result][0] for result in results)
        types = ", ".join(element_type(values[result][1]) for result in results)
        return [*lines, f"linalg.yield {names} : {types}"]

    def _step(self, step: Step, args: list[tuple[str, DType]]) -> str:
        type = element_type(step.dtype)
        if step.op == "constant":
            return constant(step.constant, type)
        spelling = spell(step, args[0][1], self.kernel.narrowing)
        if spelling is None:
            raise RefusedError(f"kernel {self.kernel.name} has no meaning: {step.op} in {type}")
        names = ", ".join(name for name, _ in args)
        types = ", ".join(element_type(dtype) for _, dtype in args)
        if spelling.definition:
            self.helpers[spelling.name] = spelling.definition
            return f"func.call @{spelling.name}({names}) : ({types}) -> {type}"
        signature = f"{types} to {type}" if spelling.name in CASTS else type
        return f"{spelling.name} {names} : {signature}"
