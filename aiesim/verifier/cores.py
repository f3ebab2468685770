"""Core programs: every name is defined and within reach, and every call suits its kernel."""

from __future__ import annotations

from collections.abc import Iterable

from aiesim.device.model import Tile
from aiesim.program.allocation import memory_of
from aiesim.program.code import (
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
from aiesim.program.fabric import Buffer, UseLock
from aiesim.program.kernels import Kernel
from aiesim.program.model import Core
from aiesim.program.program_size import program_bytes
from aiesim.program.source import Located
from aiesim.verifier.scope import Scope, also_at, check_reach, look_up, refusal

# The names of the buffers that a value may stand for. A number stands for none.
_Choices = frozenset[str]
_Variables = dict[str, _Choices]
_NUMBER: _Choices = frozenset()


def check_cores(scope: Scope) -> None:
    programmed: dict[Tile, Core] = {}
    needs = {name: _needs(k) for name, k in scope.kernels.items() if isinstance(k, Kernel)}
    for core in scope.stage.cores:
        _check_place(scope, core)
        if core.tile in programmed:
            first = also_at(programmed[core.tile])
            raise refusal(core, f"tile {core.tile} already has a core program{first}")
        programmed[core.tile] = core
        _CodeChecker(scope, core, needs).check_block(core.body, {})
        need, capacity = program_bytes(core.body, scope.kernels), scope.device.core.program_bytes
        if need > capacity:
            raise refusal(
                core,
                f"the code of core {core.tile} needs an estimated {need:,} B, and program memory "
                f"has {capacity:,} B; use loops in place of repeated statements",
                "program memory",
            )


def _needs(kernel: Kernel) -> list[int]:
    """Lists the bytes that a kernel uses of each buffer that it is called with."""
    views = ((each.view, each.offset) for each in kernel.accesses() if not each.cascade)
    return [view.dtype.bytes_of(offset + view.span) for view, offset in views if view]


def _check_place(scope: Scope, core: Core) -> None:
    device = scope.device
    scope.check_tile(core, "a core program", core.tile)
    memory = device.spec(core.tile).memory
    if device.kind(core.tile) != "core" or memory is None:
        raise refusal(
            core,
            f"tile {core.tile} is a {device.kind(core.tile)} tile and runs no code; the cores of "
            f"{device.name} are in rows {device.first_core_row} to {device.rows - 1}",
        )
    if not 0 <= core.stack_bytes <= memory.bytes:
        raise refusal(
            core,
            f"core {core.tile} has a stack of {core.stack_bytes:,} B, and its tile has "
            f"{memory.bytes:,} B",
            "L1 memory",
        )


class _CodeChecker:
    def __init__(self, scope: Scope, core: Core, needs: dict[str, list[int]]) -> None:
        self.scope = scope
        self.needs = needs  # by the kernel's name
        self.who = f"core {core.tile}"
        self.reach = scope.device.reach(core.tile)
        self.carried: dict[int, _Variables] = {}  # by loop, or nested ones would start over

    def check_block(self, body: Iterable[Statement], variables: _Variables) -> None:
        """Checks the statements, and adds what they define to `variables`."""
        for statement in body:
            match statement:
                case UseLock():
                    self.scope.check_lock_use(statement, statement, self.who, self.reach)
                case Call():
                    self._check_call(statement, variables)
                case Let():
                    self._check_let(statement, variables)
                case Load() | Store():
                    self._check_access(statement, variables)
                case PutCascade():
                    self._check_numbers(statement, statement.lanes, variables)
                case GetCascade():
                    variables.update({result.name: _NUMBER for result in statement.results})
                case For():
                    self._check_loop(statement, variables)
                case Switch():
                    self._check_switch(statement, variables)

    def _check_let(self, let: Let, variables: _Variables) -> None:
        numbers, choices = (let.args[:1], let.args[1:]) if let.op == "select" else (let.args, ())
        self._check_numbers(let, numbers, variables)
        variables[let.result.name] = self._any_of(let, choices, variables)

    def _check_access(self, access: Load | Store, variables: _Variables) -> None:
        self._check_numbers(access, access.indices, variables)
        for buffer in self._buffers(access, access.buffer, variables):
            if len(access.indices) != len(buffer.shape) or any(
                not isinstance(index, Var) and index not in range(size)
                for index, size in zip(access.indices, buffer.shape, strict=True)
            ):
                indices = ", ".join(
                    i.name if isinstance(i, Var) else str(i) for i in access.indices
                )
                raise refusal(
                    access,
                    f"{self.who} uses element [{indices}] of {buffer.name}, whose shape is "
                    f"{list(buffer.shape)}",
                )
        if isinstance(access, Load):
            variables[access.result.name] = _NUMBER
        else:
            self._check_numbers(access, [access.value], variables)

    def _check_loop(self, loop: For, variables: _Variables) -> None:
        self._check_numbers(loop, (loop.start, loop.stop, loop.step), variables)
        if isinstance(loop.step, int | float) and loop.step < 1:
            raise refusal(loop, f"{self.who} has a loop with step {loop.step}; steps start at 1")
        carried = self.carried.setdefault(id(loop), {})
        for each in loop.carried:
            initial = self._choices(loop, each.initial, variables)
            carried[each.var.name] = carried.get(each.var.name, initial) | initial
        # Carried buffers rotate, so the body is checked until it has seen all that each may be.
        while True:
            inner = {**variables, **carried, loop.var.name: _NUMBER}
            self.check_block(loop.body, inner)
            grown = {c.var.name: self._any_of(loop, (c.var, c.next), inner) for c in loop.carried}
            if grown == carried:
                break
            carried.update(grown)
        self._check_numbers(loop, [] if loop.proceed is None else [loop.proceed], inner)
        variables.update({c.result.name: carried[c.var.name] for c in loop.carried})

    def _check_switch(self, switch: Switch, variables: _Variables) -> None:
        self._check_numbers(switch, [switch.selector], variables)
        results = dict.fromkeys((result.name for result in switch.results), _NUMBER)
        for branch in (*(branch for _, branch in switch.cases), switch.default):
            inner = dict(variables)
            self.check_block(branch.body, inner)
            if len(branch.yields) != len(results):
                raise refusal(
                    switch,
                    f"{self.who} has a switch with {len(results)} results, and a branch that "
                    f"yields {len(branch.yields)}",
                )
            for name, value in zip(results, branch.yields, strict=True):
                results[name] |= self._choices(switch, value, inner)
        variables.update(results)

    def _check_call(self, call: Call, variables: _Variables) -> None:
        kernel = look_up("kernel", self.scope.kernels, call.kernel, call, self.who)
        if not isinstance(kernel, Kernel):
            self._any_of(call, call.args, variables)
            return
        needs = self.needs[kernel.name]
        if len(call.args) != len(needs) + kernel.scalars:
            numbers = f" and {kernel.scalars} integers" if kernel.scalars else ""
            raise refusal(
                call,
                f"{self.who} calls {kernel.name} with {len(call.args)} arguments, and it takes "
                f"{len(needs)} buffers{numbers}",
            )
        for argument, need in zip(call.args, needs, strict=False):
            for buffer in self._buffers(call, argument, variables):
                self._check_argument(call, buffer, need)
        for argument in call.args[len(needs) :]:
            if isinstance(argument, float) or self._choices(call, argument, variables) != _NUMBER:
                raise refusal(
                    call, f"{self.who} must pass {kernel.name} integers after its buffers"
                )

    def _check_argument(self, call: Call, buffer: Buffer, need: int) -> None:
        if need > buffer.nbytes:
            raise refusal(
                call,
                f"{self.who} calls {call.kernel} on {buffer.name}, which has {buffer.nbytes:,} B, "
                f"and the kernel uses {need:,} B of it; pass a larger buffer",
            )
        alignment = memory_of(self.scope.device, buffer).alignment_bytes
        if (buffer.address or 0) % alignment:
            raise refusal(
                call,
                f"{self.who} calls {call.kernel} on {buffer.name} at address {buffer.address:,}, "
                f"and vector loads need a multiple of {alignment}; move the buffer",
            )

    def _choices(self, user: Located, value: Value, variables: _Variables) -> _Choices:
        if isinstance(value, BufferRef):
            buffer = look_up("buffer", self.scope.buffers, value.name, user, self.who)
            check_reach(user, self.who, f"buffer {buffer.name}", buffer.tile, self.reach)
            return frozenset([value.name])
        if not isinstance(value, Var):
            return _NUMBER
        if value.name not in variables:
            raise refusal(user, f"{self.who} uses the value {value.name} before it is defined")
        return variables[value.name]

    def _any_of(self, user: Located, values: Iterable[Value], variables: _Variables) -> _Choices:
        return _NUMBER.union(*(self._choices(user, value, variables) for value in values))

    def _buffers(self, user: Located, value: Value, variables: _Variables) -> list[Buffer]:
        names = self._choices(user, value, variables)
        if not names:
            raise refusal(user, f"{self.who} has a number where it needs a buffer")
        return [self.scope.buffers[name] for name in sorted(names)]

    def _check_numbers(self, user: Located, values: Iterable[Value], variables: _Variables) -> None:
        if names := self._any_of(user, values, variables):
            raise refusal(user, f"{self.who} has the buffer {min(names)} where it needs a number")
