"""What a core's call runs: a kernel of the file, a user's function, or a stock kernel."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from aiesim.cpp.linking import UserKernels
from aiesim.errors import RefusedError
from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.parsing.stage import StageBuilder, look_up
from aiesim.mlir.parsing.stock import StockCall, stock_kernel
from aiesim.mlir.spelling import Names
from aiesim.mlir.stock_options import StockOptions
from aiesim.program.code import Value
from aiesim.program.kernels import AnyKernel, External


@dataclass
class Linker:
    stage: StageBuilder
    externals: UserKernels
    options: StockOptions
    variants: dict[AnyKernel, str] = field(default_factory=dict)

    def link(self, op: OpNode, args: tuple[Value, ...]) -> tuple[str, tuple[Value, ...]]:
        """Gives the kernel's name and arguments. A stock kernel has its sizes built in."""
        stage, name = self.stage, op.name
        if op.name == "func.call":
            name = op.get("callee", str)
            declared, results = look_up(op, name, stage.functions, "function").get(
                "function_type", list
            )
            if declared != [operand.type for operand in op.operands] or results or op.results:
                raise op.error(f"needs the argument types that @{name} declares, and no result")
            if not stage.functions[name].regions[0] and (own := self._users_own(op, name)):
                stage.kernels[name] = replace(own, line=op.line)
            if name in stage.kernels and name not in self.variants.values():
                return name, args

        call = StockCall(op, name, args, stage.device, self.options)
        kernel = stock_kernel(call)
        if kernel not in self.variants:
            taken = {*stage.kernels, *stage.functions.keys() - {name}}
            self.variants[kernel] = unique = Names(taken).fresh(name)
            stage.kernels[unique] = replace(kernel, name=unique, line=op.line)
        for note in call.notes:
            stage.note(note)
        return self.variants[kernel], call.buffers

    def _users_own(self, call: OpNode, name: str) -> External | None:
        """Once the user gives C++, a function that it lacks is a mistake, and no stock kernel."""
        types = [str(operand.type) for operand in call.operands]
        link_with = self.stage.functions[name].get("link_with", str, None)
        self.externals.build(self.stage.device)
        try:
            return self.externals.find(name, types, link_with)
        except RefusedError as refusal:
            raise call.error(f"runs @{name}, but {refusal}") from None
