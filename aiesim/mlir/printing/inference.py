"""The MLIR types of a core's variables, which the Program leaves implicit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from aiesim.mlir.printing.scope import SymbolTable
from aiesim.mlir.spelling import MemRef, Type
from aiesim.program.code import (
    BufferRef,
    For,
    GetCascade,
    Let,
    Load,
    Statement,
    Store,
    Switch,
    Value,
    Var,
    walk,
)


def variables(body: Sequence[Statement]) -> Iterator[Var]:
    for statement in walk(body):
        match statement:
            case Let() | Load():
                yield statement.result
            case For():
                yield statement.var
                for carried in statement.carried:
                    yield from (carried.var, carried.result)
            case Switch() | GetCascade():
                yield from statement.results


def value_types(body: Sequence[Statement], scope: SymbolTable) -> dict[Var, Type]:
    """Each variable takes the type of what defines it or, if that is only numbers, of a use."""
    types: dict[Var, Type] = {}
    statements = list(walk(body))

    def type_of(value: Value) -> Type | None:
        if isinstance(value, BufferRef):
            return scope.buffer(value.name)[1]
        if isinstance(value, Var):
            return types.get(value)
        return None

    def settle(values: Sequence[Value], *candidates: Type | None) -> None:
        type = next(filter(None, candidates), None)
        for value in values:
            if type and isinstance(value, Var):
                types.setdefault(value, type)

    def element(buffer: Value) -> Type | None:
        type = type_of(buffer)
        return type.element if isinstance(type, MemRef) else None

    def from_definition(statement: Statement) -> None:
        match statement:
            case Let(op="select", type="index"):  # or of buffers, for which a Let has no type
                settle([statement.result], *map(type_of, statement.args[1:]))
            case Let():
                settle([statement.result], statement.type)
            case Load():
                settle([statement.result], element(statement.buffer))
            case GetCascade():
                settle(statement.results, statement.type)
            case For():
                bounds = (statement.start, statement.stop, statement.step)
                settle([statement.var], *map(type_of, bounds))
                for c in statement.carried:
                    group = (c.var, c.result, c.initial, c.next)
                    settle(group[:2], *map(type_of, group))
            case Switch():
                branches = (*(case for _, case in statement.cases), statement.default)
                for index, result in enumerate(statement.results):
                    settle([result], *(type_of(branch.yields[index]) for branch in branches))

    def from_use(statement: Statement) -> None:
        if isinstance(statement, Let):
            operands = statement.args[1:] if statement.op == "select" else statement.args
            settle(operands, statement.arg_type or statement.type)
        elif isinstance(statement, Store):
            settle([statement.value], element(statement.buffer))

    for rules in ([from_definition], [from_use, from_definition]):
        known = -1
        while known < len(types):
            known = len(types)
            for rule in rules:
                for statement in statements:
                    rule(statement)
    return types
