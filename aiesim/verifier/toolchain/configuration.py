"""The compiler's rules for buffers, stacks, packet flows and tokens."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from aiesim.program.arbiters import arbiter_faults
from aiesim.program.code import Call, walk
from aiesim.program.kernels import Kernel
from aiesim.program.model import Await, SetLock, Stage
from aiesim.program.nibbles import has_nibbles
from aiesim.program.ports import describe
from aiesim.verifier.scope import Scope
from aiesim.verifier.toolchain.findings import Finding


def configuration_findings(scope: Scope) -> Iterator[Finding]:
    yield from _buffer_findings(scope)
    yield from _stack_findings(scope)
    yield from _crowded_token_findings(scope)
    for flow, fault in arbiter_faults(scope.stage.flows):
        yield Finding(
            flow,
            f"{describe(flow)} {fault}",
            "AMD's router deals selects out in the order of the ids; give the lowest id to the "
            "flow that goes furthest and the next to the multicast",
        )


def _buffer_findings(scope: Scope) -> Iterator[Finding]:
    for buffer in scope.stage.buffers:
        if has_nibbles(buffer.dtype):
            yield Finding(
                buffer,
                f"buffer {buffer.name} holds {buffer.dtype}",
                "AMD's compiler counts a byte for each such element, so buffers overlap and "
                "transfers double; declare it as half as many i8",
            )
        memory = scope.device.spec(buffer.tile).memory
        if memory and (buffer.address or 0) % memory.alignment_bytes:
            yield Finding(
                buffer,
                f"buffer {buffer.name} starts at address {buffer.address:,}",
                f"AMD's allocator takes only multiples of {memory.alignment_bytes} there",
            )


def _stack_findings(scope: Scope) -> Iterator[Finding]:
    needs = {k.name: k.stack_bytes if isinstance(k, Kernel) else 0 for k in scope.stage.kernels}
    for core in scope.stage.cores if any(needs.values()) else ():
        called = {each.kernel for each in walk(core.body) if isinstance(each, Call)}
        for name in sorted(name for name in called if needs[name] > core.stack_bytes):
            yield Finding(
                core,
                f"kernel {name} puts {needs[name]:,} B on the {core.stack_bytes:,} B stack of "
                f"core {core.tile}",
                "AMD's compiler lets a stack run into the buffers unnoticed; raise `stack_size`",
            )


def _crowded_token_findings(scope: Scope) -> Iterator[Finding]:
    """The last column's routes do share ports, and a few of any column find one each."""
    routes = scope.stage.token_routes
    counts = Counter(route.shim for route in routes if route.is_alone)
    for shim, count in counts.items():
        if count >= scope.device.core_tile.ports.south and shim != routes[-1].shim:
            yield Finding(
                next(route for route in routes if route.shim == shim),
                f"{count} routes for tokens end at shim {shim}, whose own is not declared",
                "AMD's router then seeks a port for each; declare the packet flow from the shim's "
                "`TileControl` port next to them",
            )


def token_findings(scope: Scope) -> Iterator[Finding]:
    routed = {route.tile for route in scope.stage.token_routes}
    awaits = {op.channel.tile: op for op in scope.stage.sequence[::-1] if isinstance(op, Await)}
    for tile, op in sorted(awaits.items()):
        if tile.row > 0 and tile not in routed:
            yield Finding(
                op,
                f"the host awaits a token of {op.channel}, which has no route to the shim",
                "AMD's compiler routes only the tokens of shims, so a chip would hang; add a "
                "packet flow from the tile's `TileControl` port to its shim's `South` port",
            )


def driver_findings(stages: Sequence[Stage]) -> Iterator[tuple[str, Finding]]:
    """Finds the locks that the host sets under one symbol in several stages."""
    seen: set[str] = set()
    for stage in stages:
        symbols = {lock.name: lock for lock in stage.locks if lock.is_symbol}
        ops = stage.sequence if symbols and len(stages) > 1 else ()
        written = {op.lock for op in ops if isinstance(op, SetLock)} & symbols.keys()
        for name in sorted(written & seen):
            finding = Finding(
                symbols[name],
                f"lock {name} has a `sym_name`, and more than one `aiex.run` sets it",
                "AMD's compiler copies it into the calling device for each, and then finds the "
                "name taken; leave the name out",
            )
            yield stage.name, finding
        seen |= written
