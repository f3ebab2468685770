"""The one way to make a workload. Every front end calls it, the reader of YAML included."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from codegen.workload.model import Expr, Index, Ref, Tensor, Workload, children, walk
from codegen.workload.printing import show
from codegen.workload.scope import ExprScope
from codegen.workload.spec import DefinitionSpec, InputSpec, WorkloadSpec

MAX_DIMS = 32  # that one tensor and its value may involve


@dataclass
class Builder(ExprScope):
    """Collects tensors, each after those that it uses.

    builder = Builder({"m": 64, "d": 256})
    x = builder.input("X", ["m", "d"], DType.BF16)
    builder.output("Y", ["m", "d"], DType.BF16, builder.softmax(x, ["d"]))
    """

    outputs: list[str] = field(default_factory=list)
    same_as: dict[str, str] = field(default_factory=dict)  # inputs that read another's array

    def input(
        self,
        name: str,
        dims: Sequence[str],
        dtype: DType,
        strides: tuple[int, ...] | None = None,
        same_as: str | None = None,
    ) -> Ref:
        self.tensors[name] = Tensor(name, tuple(dims), dtype, strides)
        if same_as is not None:
            self.same_as[name] = same_as
        return Ref(name)

    def temporary(
        self,
        name: str,
        dims: Sequence[str],
        dtype: DType,
        value: Expr,
        strides: tuple[int, ...] | None = None,
    ) -> Ref:
        involved = {*dims, *self._involved(value)}
        if len(involved) > MAX_DIMS:
            raise RefusedError(f"{name} involves {len(involved)} dims; the limit is {MAX_DIMS}")
        for dim in self.dims_of(value):
            if dim not in dims and self.sizes[dim] != 1:
                raise RefusedError(
                    f"the dim {dim} of {self._source(value, dim)} is neither a dim of {name} nor "
                    f"summed over; add it to the dims of {name}, give it to both sides of an @, "
                    f"or reduce it, as in sum(..., {dim})"
                )
        self.tensors[name] = Tensor(name, tuple(dims), dtype, strides, value)
        return Ref(name)

    def output(
        self,
        name: str,
        dims: Sequence[str],
        dtype: DType,
        value: Expr,
        strides: tuple[int, ...] | None = None,
    ) -> Ref:
        self.outputs.append(name)
        return self.temporary(name, dims, dtype, value, strides)

    def needed(self) -> list[Tensor]:
        """Gives the tensors that the outputs depend on, in the order in which they were made."""
        names = set(self.outputs)
        for tensor in reversed(self.tensors.values()):
            if tensor.name in names and tensor.value is not None:
                names.update(node.name for node in walk(tensor.value) if isinstance(node, Ref))
        names |= {self.same_as[name] for name in names if name in self.same_as}
        return [tensor for tensor in self.tensors.values() if tensor.name in names]

    def used_dims(self) -> list[str]:
        """Gives the dims of the tensors that are needed, and those that only their values name."""
        used: set[str] = set()
        for tensor in self.needed():
            used.update(tensor.dims, self._involved(tensor.value) if tensor.value else ())
        return [dim for dim in self.sizes if dim in used]

    def workload(self) -> Workload:
        """Gives the workload. Every dim that is used must have its size by now."""
        sizes = {dim: size for dim in self.used_dims() if (size := self.sizes[dim])}
        needed = self.needed()
        inputs = tuple(tensor for tensor in needed if tensor.value is None)
        definitions = tuple(tensor for tensor in needed if tensor.value is not None)
        return Workload(sizes, inputs, definitions, tuple(self.outputs))

    def spec(self) -> WorkloadSpec:
        """Gives the workload as a design states it, which reads back to the same workload."""
        inputs, definitions = {}, {}
        for tensor in self.needed():
            layout = tensor.dims, tensor.dtype, tensor.strides
            if tensor.value is None:
                inputs[tensor.name] = InputSpec(*layout, same_as=self.same_as.get(tensor.name))
            else:
                text = show(tensor.value, self, tensor.dims)
                definitions[tensor.name] = DefinitionSpec(*layout, value=text)
        outputs = {name: definitions.pop(name) for name in self.outputs}
        dims = {dim: self.sizes[dim] for dim in self.used_dims()}
        return WorkloadSpec(dims=dims, inputs=inputs, temporaries=definitions, outputs=outputs)

    def _involved(self, value: Expr) -> set[str]:
        return {dim for node in walk(value) for dim in self.dims_of(node)}

    def _source(self, value: Expr, dim: str) -> str:
        """Gives the text of a tensor or an index that gives a value this dim."""
        while not isinstance(value, Ref | Index):
            value = next(child for child in reversed(children(value)) if dim in self.dims_of(child))
        return show(value)
