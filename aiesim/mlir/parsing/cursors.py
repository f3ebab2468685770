"""A core's acquires and releases of object FIFOs, as locks and a choice of buffer.

For each end of a FIFO the core has two counters: `head`, the ring position of the oldest object
that it holds, and `held`, how many it holds. A counter is a plain number while the text settles
it, and becomes a variable in the loops and branches that change it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from aiesim.device.model import Tile
from aiesim.mlir.parsing.code import CodeBuilder
from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.spelling import MemRef
from aiesim.program.code import Branch, BufferRef, Let, Switch, Value, Var
from aiesim.program.fabric import UseLock

ACQUIRE, RELEASE = "aie.objectfifo.acquire", "aie.objectfifo.release"


class Port(NamedTuple):
    fifo: str
    side: str  # Produce or Consume
    tile: Tile


@dataclass(frozen=True, slots=True)
class End:
    """What a core needs to use one end of a FIFO. The locks are None without synchronization."""

    buffers: tuple[str, ...]
    type: MemRef
    acquires: str | None
    releases: str | None
    credits: int = 1  # of the locks, for one object


Ends = dict[Port, End]


class RingCounter(NamedTuple):
    port: Port
    name: Literal["head", "held"]


@dataclass(frozen=True, slots=True)
class Subview:
    KIND: ClassVar[str] = "the result of an acquire"
    end: End
    head: Value
    size: int


def _check_release(op: OpNode, port: Port, size: int, held: int) -> None:
    if size > held:
        raise op.error(f"gives back {size} objects of @{port.fifo}, and the core holds {held}")


class Cursors:
    def __init__(self, tile: Tile, ends: Ends, code: CodeBuilder) -> None:
        self.tile = tile
        self.ends = ends
        self.code = code
        self.state: dict[RingCounter, Value] = {}
        for port in (port for port in ends if port.tile == tile):
            self.state |= {RingCounter(port, "head"): 0, RingCounter(port, "held"): 0}

    def acquire(self, op: OpNode) -> None:
        """Waits until `size` objects are held, counting those that already are."""
        port, size = self._request(op)
        end, held = self.ends[port], self.state[RingCounter(port, "held")]

        def wait(missing: int) -> tuple[UseLock, ...]:
            if missing <= 0 or end.acquires is None:
                return ()
            return (UseLock(end.acquires, "acquire_ge", missing * end.credits, line=op.line),)

        if isinstance(held, int):
            self.code.statements += wait(size - held)
        else:
            cases = tuple((count, Branch(wait(size - count))) for count in range(size))
            self.code.add(Switch(held, cases, line=op.line))
        self._update(op, RingCounter(port, "held"), "maxsi", size)

        subview = Subview(end, self.state[RingCounter(port, "head")], size)
        if [isinstance(result.type, MemRef) for result in op.results] == [False]:
            op.results[0].meaning = subview
        else:  # after 1.4.1, an acquire gives the objects themselves
            op.bind(op.results, [self._object(op, subview, index) for index in range(size)])

    def access(self, op: OpNode) -> None:
        subview, index = op.get("subview", Subview), op.get("index", int)
        if index not in range(subview.size):
            raise op.error(f"takes object {index} of the {subview.size} that were acquired")
        op.results[0].meaning = self._object(op, subview, index)

    def release(self, op: OpNode) -> None:
        port, size = self._request(op)
        end, held = self.ends[port], self.state[RingCounter(port, "held")]
        if isinstance(held, int):
            _check_release(op, port, size, held)
        if end.releases is not None:
            self.code.add(UseLock(end.releases, "release", size * end.credits, line=op.line))
        self._update(op, RingCounter(port, "held"), "subi", size)
        if size != len(end.buffers):
            self._update(op, RingCounter(port, "head"), "addi", size)
            self._update(op, RingCounter(port, "head"), "remui", len(end.buffers))

    def changed_by(self, op: OpNode) -> list[RingCounter]:
        """Gives the counters that must be variables in a loop, or after a branch."""
        counters: dict[RingCounter, None] = {}
        for use in (each for each in op.walk() if each.name in (ACQUIRE, RELEASE)):
            port, size = self._request(use)
            if use.name == RELEASE and size != len(self.ends[port].buffers):
                counters[RingCounter(port, "head")] = None
            counters[RingCounter(port, "held")] = None
        return [c for c in counters if c.name == "head" or not self._is_settled(op, c)]

    def renew(self, counters: Sequence[RingCounter]) -> list[Var]:
        variables = [self.code.variable(f"{c.port.fifo}_{c.name}") for c in counters]
        self.state.update(zip(counters, variables, strict=True))
        return variables

    def _is_settled(self, op: OpNode, counter: RingCounter) -> bool:
        held = self.state[counter]
        return (
            isinstance(held, int) and self._held_after([op], counter.port, held, True) is not None
        )

    def _held_after(self, ops: list[OpNode], port: Port, held: int, always: bool) -> int | None:
        """None if it depends on the way taken, or on how often a loop runs."""
        for op in ops:
            if op.name in (ACQUIRE, RELEASE) and self._request(op)[0] == port:
                size = op.get("size", int)
                if op.name == RELEASE and always:
                    _check_release(op, port, size, held)
                held = max(held, size) if op.name == ACQUIRE else held - size
            elif op.regions:
                is_loop = op.name == "scf.for"
                bodies = [op.body(index).ops for index in range(len(op.regions))]
                ways = {self._held_after(body, port, held, always and is_loop) for body in bodies}
                after, *others = ways | ({held} if is_loop else set())
                if after is None or others:
                    return None
                held = after
        return held

    def _request(self, op: OpNode) -> tuple[Port, int]:
        port = Port(op.get("fifo", str), op.choice("port", ("Produce", "Consume")), self.tile)
        if port not in self.ends:
            raise op.error(
                f"runs on tile {self.tile}, where no object FIFO @{port.fifo} has a "
                f"{port.side} end for a core to use"
            )
        size, depth = op.get("size", int), len(self.ends[port].buffers)
        if not 1 <= size <= depth:
            raise op.error(f"is for {size} objects, and @{port.fifo} has {depth} on this tile")
        return port, size

    def _update(self, op: OpNode, counter: RingCounter, name: str, operand: int) -> None:
        old = self.state[counter]
        if isinstance(old, int):
            results = {"maxsi": max(old, operand), "subi": old - operand, "addi": old + operand}
            self.state[counter] = results.get(name, old % operand)
        else:
            self.code.add(Let(self.renew([counter])[0], name, (old, operand), line=op.line))

    def _object(self, op: OpNode, subview: Subview, index: int) -> Value:
        names, head = subview.end.buffers, subview.head
        if any(result.type != subview.end.type for result in op.results):
            raise op.error(f"needs the type of its FIFO's objects, {subview.end.type}")
        ring = [BufferRef(names[(start + index) % len(names)]) for start in range(len(names))]
        if isinstance(head, int):
            return ring[head]
        result = self.code.variable(op.results[0].name)
        cases = tuple((start, Branch((), (buffer,))) for start, buffer in enumerate(ring[:-1]))
        self.code.add(Switch(head, cases, Branch((), (ring[-1],)), (result,), line=op.line))
        return result
