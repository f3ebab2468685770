"""One node, as the functions that translate operators see it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import onnx

from aiesim.arrays import Array
from codegen.frontends.onnx.tensors import HostArray, OnnxTensors
from codegen.frontends.onnx.values import NotOnArray, OnnxValue


@dataclass(frozen=True)
class OnnxNode:
    proto: onnx.NodeProto
    opset: int
    tensors: OnnxTensors
    on_host: Mapping[str, Any]
    constants: Collection[str]  # those values on the host that no input of the model affects

    @cached_property
    def options(self) -> dict[str, Any]:
        given = {e.name: onnx.helper.get_attribute_value(e) for e in self.proto.attribute}
        return {
            name: e.decode(errors="replace") if isinstance(e, bytes) else e
            for name, e in given.items()
        }

    def has(self, at: int) -> bool:
        return at < len(self.proto.input) and bool(self.proto.input[at])

    def value(self, at: int) -> OnnxValue:
        name = self.proto.input[at]
        if name in self.tensors.values:
            return self.tensors.values[name]
        if not hasattr(self.on_host[name], "dtype"):  # a sequence
            raise NotOnArray
        return self.tensors.of_array(HostArray(name, self.on_host[name], name in self.constants))

    def values(self) -> list[OnnxValue]:
        return [self.value(at) for at in range(len(self.proto.input))]

    def optional(self, at: int) -> OnnxValue | None:
        return self.value(at) if self.has(at) else None

    def is_constant(self, at: int) -> bool:
        return self.has(at) and self.proto.input[at] in self.constants

    def array(self, at: int) -> Array:
        """Gives an input that steers the node, such as a shape, which the host must have."""
        if not self.has(at) or self.proto.input[at] not in self.on_host:
            raise NotOnArray
        array: Array = self.on_host[self.proto.input[at]]
        return array

    def integers(self, at: int, name: str) -> list[int] | None:
        """Gives a list that older opsets give as an attribute, and newer ones as an input."""
        return self.array(at).ravel().tolist() if self.has(at) else self.options.get(name)

    def only_first_output(self) -> None:
        if any(self.proto.output[1:]):
            raise NotOnArray


Lowering = Callable[[OnnxNode], OnnxValue | Sequence[OnnxValue]]


def axis_number(axis: int, rank: int) -> int:
    """A negative axis counts from the end."""
    if not -rank <= axis < rank:
        raise NotOnArray
    return axis % rank
