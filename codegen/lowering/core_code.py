"""The loop program of a core."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import lcm
from typing import cast

from aiesim.device.model import Tile
from aiesim.program.code import (
    Branch,
    BufferRef,
    Call,
    Carried,
    For,
    Let,
    Statement,
    Switch,
    Value,
    Var,
    forever,
)
from aiesim.program.fabric import UseLock
from aiesim.program.model import Core
from codegen.lowering.channels import Channels
from codegen.lowering.positions import Counters, Positions
from codegen.lowering.rings import Ring, Side, Storage, local_buffer
from codegen.mapping.body import Body
from codegen.mapping.kernels import Invocation
from codegen.mapping.plan import OUTPUTS, Fifo, Plan

_Code = Iterator[Statement]


def core_program(plan: Plan, storage: Storage, body: Body, channels: Channels, core: Tile) -> Core:
    """Writes a core's loops, which serve one run after another.

    for each block of each run:
        take what is held, and start the sums
        for each k tile: take the operands, add to the sums, give the operands back
        take the other inputs, run the epilogue, give them back
        give the outputs

    Where the other inputs come every `period` k tiles, all but their last copy go back unread.
    """
    writer = _CoreWriter(plan, storage, body, channels.period, core)
    run, block, count = Var("run"), Var("block"), plan.tiling.block_count
    if channels.resumes(core):
        # The DMA's chains go on from where they stopped, so the count of blocks does too.
        first, end, resumed = Var("first_block"), Var("end_block"), Var("next_first_block")
        cycle = lcm(*(local.depth for local in plan.locals))
        code = (
            Let(end, "addi", (first, count)),
            *writer.run(block, first, end),
            Let(resumed, "remui", (end, cycle)),
        )
        loop = forever(run, code, [Carried(first, 0, resumed, Var("last_first_block"))])
    else:
        # The next run may start on the copy of the outputs that this one filled last.
        sent = writer.wait_until_sent() if channels.restarts(core) and writer.outputs else ()
        loop = forever(run, (*writer.run(block, 0, count), *sent))
    return Core(core, (loop,), plan.device.core.stack_bytes)


def _side(fifo: Fifo) -> Side:
    return "fill" if fifo == OUTPUTS else "drain"


class _CoreWriter:
    def __init__(self, plan: Plan, storage: Storage, body: Body, period: int, core: Tile):
        self.plan = plan
        self.storage = storage
        self.body = body
        self.period = period
        self.core = core
        self.positions = Positions(plan, core, self._fresh)
        self.now = Counters(0)
        self.once, self.held, self.operands = (
            [fifo for fifo in plan.fifos if fifo.arrival == arrival]
            for arrival in ("once", "held", "step")
        )
        self.followers = [fifo for fifo in plan.fifos if plan.follows_operands(fifo)]
        early = (*self.once, *self.held, *self.operands, *self.followers, OUTPUTS)
        self.late = [fifo for fifo in plan.fifos if fifo not in early]
        self.outputs = [] if core in plan.tiling.cascades else [OUTPUTS]
        self.buffers: dict[str, Value] = {
            local.name: BufferRef(local_buffer(local, core)) for local in plan.locals
        }
        self.names = 0
        self.needs_positions = bool(plan.limit) or any(e.scalars or e.strip for e in body.all)

    def run(self, block: Var, first: Value, end: Value) -> _Code:
        yield from self._take(self.once, block)
        self.now, counting = Counters(block), []
        if self.needs_positions and isinstance(first, Var):
            self.now = Counters(in_run := Var("block_in_run"))
            counting = [Let(in_run, "subi", (block, first))]
        yield For(block, first, end, 1, (*counting, *self._block(block)))
        yield from self._give(self.once, block)

    def _block(self, block: Var) -> _Code:
        sums_in_place = any(local.sums for local in self.plan.fifos[OUTPUTS])
        yield from self._take(self.outputs if sums_in_place else (), block)
        yield from self._take(self.held, block)
        yield from self._calls(self.body.before)

        def finish() -> _Code:
            yield from self._give(self.held, block)
            yield from self._take(self.late, block)
            yield from self._calls(self.body.receives if self._receives else ())
            yield from self._take(() if sums_in_place else self.outputs, block)
            yield from self._calls(self.body.after if self.outputs else self.body.sends)
            yield from self._give(self.late, block)

        groups = self.plan.tiling.steps // self.period
        if groups == 1:
            yield from self._group(block, None, finish)
        else:
            group, turn = Var("group"), Var("group_turn")

            def if_last() -> _Code:
                yield Switch(group, ((groups - 1, Branch((*finish(),))),))

            code = (*self._count(turn, block, groups, group), *self._group(turn, group, if_last))
            yield For(group, 0, groups, 1, code)
        if self.outputs:
            yield from self._send_in_turn(block)

    @property
    def _receives(self) -> bool:
        return self.core in self.plan.tiling.cascades.values()

    def _group(self, turn: Var, group: Var | None, finish: Callable[[], _Code]) -> _Code:
        if self.plan.tiling.k_steps:
            k, step, steps = Var("k"), Var("step"), cast(Value, self.period)
            if self.plan.limit:
                steps = yield from self.positions.steps(self.plan.limit, self.now)
            counting = [*self._count(step, turn, self.period, k)]
            self.now = self.now._replace(step=k)
            if group and self.needs_positions:
                self.now = self.now._replace(step=(in_block := Var("step_in_block")))
                counting += self._count(in_block, group, self.period, k)
            code = (
                *counting,
                *self._take(self.operands, step),
                *self._calls(self.body.each_step),
                *self._give(self.operands, step),
            )
            yield For(k, 0, steps, 1, code)
            self.now = self.now._replace(step=0)
        yield from self._take(self.followers, turn)
        yield from finish()
        yield from self._give(self.followers, turn)

    def _count(self, result: Var, outer: Var, rounds: int, inner: Var) -> _Code:
        first = Var(f"first_{result.name}")
        yield Let(first, "muli", (outer, rounds))
        yield Let(result, "addi", (first, inner))

    def _calls(self, invocations: Iterable[Invocation]) -> _Code:
        for each in invocations:
            call, strip = self._call(each), each.strip
            yield from self.positions.past_edge(strip.overrun, call, self.now) if strip else call

    def _call(self, invocation: Invocation) -> _Code:
        args = [self.buffers[local.name] for local in invocation.args]
        for subscript in invocation.scalars:
            args.append((yield from self.positions.argument(subscript, self.now)))
        yield Call(invocation.kernel.name, tuple(args))

    def _take(self, fifos: Iterable[Fifo], turn: Var) -> _Code:
        for fifo in fifos:
            ring = self.storage.l1[self.core, fifo]
            yield from self._lock(ring, partial(ring.acquire, _side(fifo)), turn)
            for local, copies in ring.copies.items():
                if len(copies) > 1:
                    self.buffers[local] = chosen = self._fresh(local)
                    branches = [Branch(yields=(BufferRef(copy),)) for copy in copies]
                    yield from self._by_turn(turn, branches, (chosen,))

    def _give(self, fifos: Iterable[Fifo], turn: Var) -> _Code:
        for fifo in fifos:
            ring = self.storage.l1[self.core, fifo]
            yield from self._lock(ring, partial(ring.release, _side(fifo)), turn)

    def _lock(self, ring: Ring, operation: Callable[[int], UseLock], turn: Var) -> _Code:
        if ring.binary and len(ring.locks) > 1:
            branches = [Branch((operation(copy),)) for copy in range(len(ring.locks))]
            yield from self._by_turn(turn, branches)
        else:
            yield operation(0)

    def _by_turn(self, turn: Var, branches: list[Branch], results: tuple[Var, ...] = ()) -> _Code:
        copy = self._fresh("copy")
        yield Let(copy, "remui", (turn, len(branches)))
        yield Switch(copy, tuple(enumerate(branches[:-1])), branches[-1], results)

    def _send_in_turn(self, block: Var) -> _Code:
        """Cores that share a stream send in order, as its receiver cannot tell them apart.

        Word that the last round is over passes back to the first core; then the turn passes on.
        """
        handovers = self.storage.handovers.items()
        before = [each for (_, successor), each in handovers if successor == self.core]
        after = [each for (core, _), each in handovers if core == self.core]
        for handover in after:
            yield from self._wait(handover.done)
        for handover in before:
            yield from self._signal(handover.done)
            yield from self._wait(handover.go)
        yield from self._give([OUTPUTS], block)
        if before or after:
            yield from self.wait_until_sent()
        for handover in after:
            yield from self._signal(handover.go)

    def wait_until_sent(self) -> _Code:
        ring = self.storage.l1[self.core, OUTPUTS]
        if ring.binary:
            for copy in range(len(ring.locks)):
                yield from (ring.acquire("fill", copy), ring.release("drain", copy))
        else:
            depth = min(map(len, ring.copies.values()))
            yield UseLock(ring.locks[0], "acquire_ge", depth)
            yield UseLock(ring.locks[0], "release", depth)

    def _signal(self, lock: str) -> _Code:
        if self.plan.device.binary_locks:
            yield UseLock(lock, "acquire", 0)
        yield UseLock(lock, "release")

    def _wait(self, lock: str) -> _Code:
        if self.plan.device.binary_locks:
            yield from (UseLock(lock, "acquire", 1), UseLock(lock, "release", 0))
        else:
            yield UseLock(lock, "acquire_ge")

    def _fresh(self, stem: str) -> Var:
        self.names += 1
        return Var(f"{stem}_{self.names}")
