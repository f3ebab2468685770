"""From the text of a linalg file to a workload."""

from __future__ import annotations

from collections import Counter

from xdsl.dialects import func

from aiesim.arrays import numpy_dtype
from aiesim.device.model import Device
from aiesim.documents.model import suggestion
from aiesim.errors import RefusedError
from aiesim.mlir.text import TextError
from codegen.frontends.linalg.functions import Interpreter
from codegen.frontends.linalg.syntax import LinalgParser
from codegen.frontends.linalg.tensors import (
    Dim,
    LinalgTensors,
    LinalgValue,
    UnsupportedError,
    renamed,
)
from codegen.frontends.translation import Translation, follows_subscripts
from codegen.workload.builder import Builder
from codegen.workload.model import Ref


def translate(text: str, source: str, device: Device, function: object = None) -> Translation:
    """Gives the design that computes `function`, which may be left out if the choice is plain."""
    parser = LinalgParser(text, source)
    functions = [op for op in parser.read().walk() if isinstance(op, func.FuncOp)]
    by_name = {op.sym_name.data: op for op in functions}
    entry = _entry(by_name, function, source)
    interpreter = Interpreter(parser, by_name, LinalgTensors(follows_subscripts(device)))
    results = interpreter.run(entry)
    try:
        return _Writer(interpreter.tensors, results, source).translation()
    except RefusedError as error:
        raise interpreter.refusal(entry.body.block.last_op or entry, error) from None


def _entry(functions: dict[str, func.FuncOp], asked: object, source: str) -> func.FuncOp:
    defined = {name: op for name, op in functions.items() if op.body.blocks}
    if not defined:
        raise TextError("there is no function to run", source=source)
    if asked is not None:
        name = str(asked).removeprefix("@")
        if name not in defined:
            raise TextError(
                f"there is no function {name}; {suggestion(name, defined)}", None, source
            )
        return defined[name]
    ops = (op for function in defined.values() for op in function.walk())
    called = {op.callee.root_reference.data for op in ops if isinstance(op, func.CallOp)}
    outermost = [name for name in defined if name not in called] or list(defined)
    public = [name for name in outermost if "private" not in str(defined[name].sym_visibility)]
    choices = ["main"] if "main" in public else public or outermost
    if len(choices) > 1:
        reason = f"it has the functions {', '.join(choices)}; choose one with --set function=NAME"
        raise TextError(reason, source=source)
    return defined[choices[0]]


class _Writer:
    def __init__(self, tensors: LinalgTensors, results: list[LinalgValue], source: str) -> None:
        if not results:
            raise UnsupportedError("the function returns nothing; aiesim takes linalg on tensors")
        self.tensors, self.source = tensors, source
        self.names: dict[str, str] = {}  # in the design, where that differs
        subscripted = tensors.subscripted(result.term.expr for result in results)
        for at, result in enumerate(results):
            self.names[self._store(result, subscripted)] = f"result{at}"
        self.outputs = list(self.names)
        self.live = {name: tensors.stored[name] for name in tensors.needed_by(map(Ref, self.names))}
        self.inputs = [name for name, tensor in self.live.items() if tensor.value is None]
        if not self.inputs:
            raise UnsupportedError("no result depends on an argument")
        for name in self.inputs:  # the first copy that is used takes the argument's name
            if self.live[name].origin not in self.names.values():
                self.names[name] = self.live[name].origin

    def translation(self) -> Translation:
        self._size_broadcast_dims()
        dims = self._dim_names()
        builder = Builder({name: dim.size for dim, name in dims.items()})
        places, constants = {}, {}
        for member, tensor in self.live.items():
            name, axes = self.names.get(member, member), [dims[dim.root] for dim in tensor.dims]
            places[name] = f"{self.source}:{tensor.line}"
            if tensor.value is not None:
                value = renamed(tensor.value, self.names, lambda k: dims[self.tensors.dims[k].root])
                builder.temporary(name, axes, tensor.dtype, value)
            elif name != tensor.origin:
                builder.input(name, axes, tensor.dtype, same_as=tensor.origin)
            else:
                builder.input(name, axes, tensor.dtype)
                if tensor.elements is not None:
                    constants[name] = tensor.elements.astype(numpy_dtype(tensor.dtype), copy=False)
        builder.outputs += [self.names[member] for member in self.outputs]
        stored = self.tensors.stored.values()
        arguments = {t.origin for t in stored if t.value is None and t.elements is None}
        unread = tuple(sorted(arguments - set(builder.tensors)))
        return Translation(builder, places, constants, unread, self._warnings())

    def _store(self, result: LinalgValue, subscripted: set[str]) -> str:
        """Gives the tensor that holds a result: the one that it names, if that will do."""
        if any(axis.parts for axis in result.axes):
            raise UnsupportedError("a result has a collapsed axis; return it expanded again")
        expr, roots = result.term.expr, [axis.root for axis in result.axes]
        dtype = result.term.dtype
        if isinstance(expr, Ref) and not expr.subscripts and expr.name not in self.names:
            tensor = self.tensors.stored[expr.name]
            own = [dim.root for dim in tensor.dims]
            # Subscripts go by position, so a tensor that has any must keep the order of its dims.
            fits = own == roots if expr.name in subscripted else {*own} == {*roots}
            if tensor.value and tensor.dtype is dtype and fits:
                tensor.dims = result.axes
                return expr.name
        return self.tensors.define(expr, dtype, result.axes).name

    def _size_broadcast_dims(self) -> None:
        """A dynamic dim that no input has must be one whose size it was made with."""
        for dim in (dim for tensor in self.live.values() for dim in tensor.dims):
            of_inputs = {each.root for name in self.inputs for each in self.live[name].dims}
            like, seen = dim.root, set()
            while like.size is None and like not in of_inputs and like.like and like not in seen:
                seen.add(like)
                like = like.like.root
            if like.size is not None:
                dim.take_size(like)
            elif like in of_inputs and not dim.merge(like):
                raise UnsupportedError("a dynamic size may not give two axes of one tensor")

    def _dim_names(self) -> dict[Dim, str]:
        roots = dict.fromkeys(dim.root for tensor in self.live.values() for dim in tensor.dims)
        for value in filter(None, (tensor.value for tensor in self.live.values())):
            roots |= dict.fromkeys(self.tensors.dims_of(value))
        taken: Counter[str] = Counter()
        names = {}
        for dim in roots:
            taken[dim.role] += 1
            names[dim] = dim.role + (str(taken[dim.role]) if taken[dim.role] > 1 else "")
        return names

    def _warnings(self) -> tuple[str, ...]:
        copies = Counter(tensor.origin for tensor in self.live.values() if tensor.value)
        lines = {self.tensors.stored[origin].line for origin, count in copies.items() if count > 1}
        return tuple(
            f"{self.source}, line {line}: this value is read along different dims in two places, "
            "so it is computed for each, and the predicted time includes both"
            for line in sorted(filter(None, lines))
        )
