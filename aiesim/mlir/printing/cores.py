"""A core's code, in the scf, arith and memref dialects."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from aiesim.mlir.printing.inference import value_types
from aiesim.mlir.printing.kernels import parameter_types, reinterpret_cast
from aiesim.mlir.printing.scope import Region, SymbolTable, braced, label
from aiesim.mlir.spelling import MemRef, Type, attributes, i32, ssa_name, symbol
from aiesim.program.code import (
    FOREVER,
    Branch,
    BufferRef,
    Call,
    For,
    GetCascade,
    Let,
    Load,
    PutCascade,
    Statement,
    Store,
    Switch,
    Value,
    Var,
)
from aiesim.program.fabric import UseLock
from aiesim.program.kernels import AnyKernel
from aiesim.program.model import Core

_CASCADE_BITS = 512


def core_lines(
    scope: SymbolTable,
    core: Core,
    kernels: Mapping[str, AnyKernel],
    signatures: dict[str, list[Type]],
) -> list[str]:
    """Writes an `aie.core`. A kernel's first call settles its entry in `signatures`."""
    writer = _CoreWriter(scope, core, kernels, signatures)
    body = writer.block(core.body)
    lines = [*writer.region.constants(), *body, "aie.end"]
    stack = attributes({"stack_size": i32(core.stack_bytes)})
    return braced(f"aie.core({scope.tile(core.tile)})", lines, stack)


class _CoreWriter:
    def __init__(
        self,
        scope: SymbolTable,
        core: Core,
        kernels: Mapping[str, AnyKernel],
        signatures: dict[str, list[Type]],
    ) -> None:
        self.region = Region(scope)
        self.kernels = kernels
        self.signatures = signatures
        self.types = value_types(core.body, scope)
        self.lines: list[str] = []

    def block(
        self, body: Sequence[Statement], yields: Sequence[Value] = (), types: Sequence[Type] = ()
    ) -> list[str]:
        outer, self.lines = self.lines, []
        for statement in body:
            self.lines += list(self._statement(statement))  # after any casts that it adds
        if yields:
            values = self._operands(yields, types)
            self.lines.append(f"scf.yield {values} : {', '.join(map(str, types))}")
        inner, self.lines = self.lines, outer
        return inner

    def _type(self, value: Value, default: Type = "index") -> Type:
        if isinstance(value, BufferRef):
            return self.region.scope.buffer(value.name)[1]
        return self.types.get(value, default) if isinstance(value, Var) else default

    def _operand(self, value: Value, type: Type) -> str:
        """Gives the value's name, cast if its own type is another."""
        if not isinstance(value, Var | BufferRef):
            return self.region.constant(value, type)
        scope, own = self.region.scope, self._type(value)
        name = ssa_name(value.name) if isinstance(value, Var) else scope.buffer(value.name)[0]
        if own == type:
            return name
        cast = f"builtin.unrealized_conversion_cast {name} : {own} to {type}"
        if isinstance(own, MemRef) and isinstance(type, MemRef) and own.element == type.element:
            cast = reinterpret_cast(name, own, type)
        elif isinstance(type, MemRef) and own == MemRef.of([_elements(own)], DType.I8):
            cast = f"memref.view {name}[{self.region.constant(0, 'index')}][] : {own} to {type}"
        name = self.region.fresh("cast")
        self.lines.append(f"{name} = {cast}")
        return name

    def _operands(self, values: Sequence[Value], types: Sequence[Type]) -> str:
        return ", ".join(self._operand(v, type) for v, type in zip(values, types, strict=True))

    def _statement(self, statement: Statement) -> Iterator[str]:
        match statement:
            case UseLock():
                yield self.region.use_lock(statement)
            case Let():
                yield f"{ssa_name(statement.result.name)} = {self._let(statement)}"
            case Load():
                yield f"{ssa_name(statement.result.name)} = memref.load {self._element(statement)}"
            case Store():
                type = self._type(statement.buffer)
                value = self._operand(statement.value, getattr(type, "element", type))
                yield f"memref.store {value}, {self._element(statement)}"
            case Call():
                yield self._call(statement)
            case PutCascade():
                yield from self._put(statement)
            case GetCascade():
                yield from self._get(statement)
            case For() if statement.proceed is not None:
                yield from self._while(statement, statement.proceed)
            case For():
                yield from self._for(statement)
            case Switch():
                yield from self._switch(statement)

    def _let(self, let: Let) -> str:
        source = let.arg_type or self._type(let.result)
        types = ["i1", source, source] if let.op == "select" else [source] * len(let.args)
        operands = self._operands(let.args, types)
        if " " in let.op:
            return f"arith.{let.op}, {operands} : {source}"
        return f"arith.{let.op} {operands} : {source}" + (f" to {let.type}" if let.arg_type else "")

    def _element(self, access: Load | Store) -> str:
        type = self._type(access.buffer)
        indices = self._operands(access.indices, ["index"] * len(access.indices))
        return f"{self._operand(access.buffer, type)}[{indices}] : {type}"

    def _call(self, call: Call) -> str:
        if call.kernel not in self.kernels:
            raise RefusedError(f"the program calls {call.kernel}, which its stage does not have")
        if call.kernel not in self.signatures:
            given = [self._type(a, "f32" if isinstance(a, float) else "i32") for a in call.args]
            self.signatures[call.kernel] = parameter_types(self.kernels[call.kernel], given)
        types = self.signatures[call.kernel]
        if len(types) != len(call.args):
            raise RefusedError(f"{call.kernel} takes {len(types)} arguments, not {len(call.args)}")
        operands = self._operands(call.args, types)
        return f"func.call {symbol(call.kernel)}({operands}) : ({', '.join(map(str, types))}) -> ()"

    def _for(self, loop: For) -> list[str]:
        type = self._type(loop.var)
        start, stop, step = (self._operand(v, type) for v in (loop.start, loop.stop, loop.step))
        head = f"scf.for {ssa_name(loop.var.name)} = {start} to {stop} step {step}"
        types = [self._type(carried.var) for carried in loop.carried]
        if loop.carried:
            initial = ", ".join(
                f"{ssa_name(carried.var.name)} = {self._operand(carried.initial, type)}"
                for carried, type in zip(loop.carried, types, strict=True)
            )
            head += f" iter_args({initial}) -> ({', '.join(map(str, types))})"
        head = _results([carried.result for carried in loop.carried]) + head
        body = self.block(loop.body, [carried.next for carried in loop.carried], types)
        return braced(head if type == "index" else f"{head} : {type}", body)

    def _while(self, loop: For, proceed: Value) -> list[str]:
        """Writes a loop that ends on a value as a do-while loop, which has no counter."""
        if (loop.start, loop.stop, loop.step) != (0, FOREVER, 1):
            raise RefusedError("MLIR has no loop that both counts and ends early")
        types = [self._type(carried.var) for carried in loop.carried]
        initial = ", ".join(
            f"{ssa_name(carried.var.name)} = {self._operand(carried.initial, type)}"
            for carried, type in zip(loop.carried, types, strict=True)
        )
        listed, again = ", ".join(map(str, types)), [self.region.fresh("again") for _ in types]
        head = _results([carried.result for carried in loop.carried]) + "scf.while "
        head += f"({initial}) " * bool(types) + f": ({listed}) -> ({listed})"
        condition = f"scf.condition({self._operand(proceed, 'i1')})"
        body = self.block(loop.body, [carried.next for carried in loop.carried], types)
        body.append(body.pop().replace("scf.yield", condition, 1) if types else condition)
        arguments = ", ".join(f"{name}: {type}" for name, type in zip(again, types, strict=True))
        after = [label(f"^again({arguments}):"), f"scf.yield {', '.join(again)} : {listed}"]
        return braced(head, body)[:-1] + braced("} do", after if types else ["scf.yield"])

    def _put(self, put: PutCascade) -> list[str]:
        count, type = _cascade_word(put.type)
        lanes = self._operands([*put.lanes, *[0] * (count - len(put.lanes))], [put.type] * count)
        word = self.region.fresh("word")
        return [
            f"{word} = vector.from_elements {lanes} : {type}",
            f"aie.put_cascade({word} : {type})",
        ]

    def _get(self, get: GetCascade) -> Iterator[str]:
        word, (_, type) = self.region.fresh("word"), _cascade_word(get.type)
        yield f"{word} = aie.get_cascade() : {type}"
        for lane, result in enumerate(get.results):
            name = ssa_name(result.name)
            yield f"{name} = vector.extract {word}[{lane}] : {get.type} from {type}"

    def _switch(self, switch: Switch) -> list[str]:
        types = [self._type(result) for result in switch.results]
        listed, results = ", ".join(map(str, types)), _results(switch.results)

        def branch(head: str, branch: Branch) -> list[str]:
            body = self.block(branch.body, branch.yields, types)
            return braced(
                head, body if types or head.startswith(("scf.if", "} ")) else [*body, "scf.yield"]
            )

        if self._type(switch.selector) == "i1" and [key for key, _ in switch.cases] == [0]:
            head = f"scf.if {self._operand(switch.selector, 'i1')}" + (listed and f" -> ({listed})")
            lines, otherwise = branch(results + head, switch.default), switch.cases[0][1]
            return lines if otherwise == Branch() else lines[:-1] + branch("} else", otherwise)
        head = f"scf.index_switch {self._operand(switch.selector, 'index')}"
        lines = [results + head + (listed and f" -> {listed}")]
        for key, case in switch.cases:
            lines += branch(f"case {key}", case)
        return lines + branch("default", switch.default)


def _elements(type: Type) -> int:
    return type.elements if isinstance(type, MemRef) else 0


def _cascade_word(lane: str) -> tuple[int, str]:
    """Gives the lanes of a type that fill a word of the cascade, and their vector type."""
    count = _CASCADE_BITS // int(lane.lstrip("bfi"))
    return count, f"vector<{count}x{lane}>"


def _results(variables: Sequence[Var]) -> str:
    return ", ".join(ssa_name(variable.name) for variable in variables) + " = " * bool(variables)
