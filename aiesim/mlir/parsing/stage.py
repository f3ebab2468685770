"""A stage while it is being read: its declarations so far, and what names refer to."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import count
from math import prod
from typing import Any, ClassVar, TypeVar, get_args

from aiesim.device.model import Device, Tile
from aiesim.errors import CapacityError
from aiesim.mlir.parsing.nodes import Dense, OpNode
from aiesim.mlir.spelling import LOCK_ACTIONS, Names
from aiesim.program.fabric import (
    Buffer,
    Channel,
    Descriptor,
    Direction,
    Flow,
    Lock,
    Task,
    TokenRoute,
    UseLock,
)
from aiesim.program.kernels import AnyKernel
from aiesim.program.labels import Allocation

UNASSIGNED = -1  # the id of a lock or a descriptor for which the text gives none
DECLARATIONS = ("arith.constant", "aie.buffer", "aie.lock")  # read before the code around them

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Memory:
    """What a descriptor or a core can name: a buffer, or a tensor in DRAM."""

    KIND: ClassVar[str] = "a buffer"
    name: str
    elements: int
    offset: int = 0  # where a part of a tensor starts in it


@dataclass(frozen=True, slots=True)
class LockName:
    KIND: ClassVar[str] = "a lock"
    name: str


@dataclass(frozen=True, slots=True)
class ShimPort:
    channel: Channel
    packet: int | None = None


@dataclass
class StageBuilder:
    device: Device
    columns: int  # that the file may use
    foreign: bool  # not written by aiesim, so its patterns are simplified as AMD's compiler would
    buffer_names: Names
    lock_names: Names
    buffers: list[Buffer] = field(default_factory=list)
    banks: dict[str, int] = field(default_factory=dict)  # asked for, by buffer
    unaddressed: set[str] = field(default_factory=set)  # the buffers that aiesim placed
    stacks: dict[Tile, int] = field(default_factory=dict)
    parameter_locks: list[str] = field(default_factory=list)  # of cores that read the scratchpad
    locks: list[Lock] = field(default_factory=list)
    flows: list[Flow] = field(default_factory=list)
    token_routes: list[TokenRoute] = field(default_factory=list)
    routed_shims: set[Tile] = field(default_factory=set)  # whose own tokens have a declared route
    trace_channels: set[Channel] = field(default_factory=set)  # that only receive trace packets
    control_ports: dict[tuple[Channel, int], Tile] = field(default_factory=dict)  # by packet id
    control_answers: dict[tuple[Tile, int], Channel] = field(default_factory=dict)  # their senders
    fifo_channels: dict[str, list[Channel]] = field(default_factory=dict)
    chains: dict[str, OpNode] = field(default_factory=dict)
    tasks: list[Task] = field(default_factory=list)
    kernels: dict[str, AnyKernel] = field(default_factory=dict)
    functions: dict[str, OpNode] = field(default_factory=dict)
    globals: dict[str, OpNode] = field(default_factory=dict)
    shim_ports: dict[str, ShimPort] = field(default_factory=dict)
    allocations: dict[str, Allocation] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def kind(self, op: OpNode, tile: Tile) -> str:
        """Gives the kind of a tile that an op names by numbers."""
        if not self.device.contains(tile):
            raise op.error(f"names tile {tile}, which {self.device.name} does not have")
        return self.device.kind(tile)

    def used_channels(self) -> set[Channel]:
        used = {each for flow in self.flows for each in (flow.source, *flow.destinations)}
        used |= {task.channel for task in self.tasks} | self.trace_channels
        used |= {port.channel for port in self.shim_ports.values()}
        return used | {source for source, _ in self.control_ports}

    def add_buffer(self, op: OpNode, tile: Tile) -> None:
        result = op.results[0]
        type, dtype = op.memref(result.type)
        name = op.get("sym_name", str, None) or self.buffer_names.fresh(result.name)
        address, bank = op.get("address", int, None), op.get("mem_bank", int, None)
        if address is None and bank is not None:
            self.banks[name] = bank
        op.ignore("aligned")
        allocation = op.get("aiesim.allocation", str, None)
        buffer = Buffer(name, tile, type.shape, dtype, address, allocation, line=op.line)
        self.buffers.append(replace(buffer, initial=_initial(op, buffer)))
        result.meaning = Memory(name, type.elements)

    def read_lock(self, op: OpNode) -> None:
        symbol = op.get("sym_name", str, None)
        name = symbol or op.get("aiesim.name", str, "") or self.lock_names.fresh(op.results[0].name)
        id, initial = op.get("lockID", int, None), op.get("init", int, 0)
        if id is not None and id < 0:
            raise op.error(f"has the id {id}; ids start at 0")
        tile = op.get("tile", Tile)
        id = UNASSIGNED if id is None else id
        self.locks.append(Lock(name, tile, id, initial, bool(symbol), line=op.line))
        op.results[0].meaning = LockName(name)

    def number_locks(self) -> None:
        """Locks without an id take the lowest free one. The verifier refuses too many."""
        taken = {(lock.tile, lock.id) for lock in self.locks}
        locks = []
        for lock in self.locks:
            if lock.id == UNASSIGNED:
                lock = replace(lock, id=next(i for i in count() if (lock.tile, i) not in taken))
                taken.add((lock.tile, lock.id))
            locks.append(lock)
        self.locks = locks

    def number_descriptors(self) -> None:
        """Gives the descriptors of the static tasks their ids."""
        taken: dict[Tile, set[int]] = defaultdict(set)
        for task in self.tasks:
            taken[task.channel.tile].update(descriptor.id for descriptor in task.chain)
        self.tasks = [numbered(self.device, task, taken[task.channel.tile]) for task in self.tasks]


def numbered(device: Device, task: Task, taken: set[int]) -> Task:
    """Gives the task with an id for each descriptor, which is added to `taken`."""
    tile = task.channel.tile
    pool = device.descriptor_ids(tile, task.channel.number)
    taken.update(descriptor.id for descriptor in task.chain)

    def with_id(descriptor: Descriptor) -> Descriptor:
        if descriptor.id != UNASSIGNED:
            return descriptor
        id = next((id for id in pool if id not in taken), None)
        if id is None:
            total = device.spec(tile).dma.descriptors
            raise CapacityError(
                f"line {descriptor.line}: {task.channel} needs another descriptor, and all "
                f"{len(pool)} that it reaches, of the tile's {total}, are in use; shorten a "
                "chain, use another channel, or free the tasks that have ended",
                "descriptors",
            )
        taken.add(id)
        return replace(descriptor, id=id)

    return replace(task, chain=tuple(map(with_id, task.chain)))


def take_channel(tile: Tile, direction: Direction, taken: set[Channel]) -> Channel:
    """Gives the first channel that is not among `taken`, to which it is added."""
    channel = next(c for n in count() if (c := Channel(tile, direction, n)) not in taken)
    taken.add(channel)
    return channel


def look_up(op: OpNode, name: str, named: dict[str, T], kind: str) -> T:
    if name not in named:
        raise op.error(f"names @{name}, and there is no such {kind}")
    return named[name]


def declare(op: OpNode, named: dict[str, T], item: T) -> None:
    name = op.get("sym_name", str)
    if name in named:
        raise op.error(f"defines @{name} a second time")
    named[name] = item


def read_channel(op: OpNode, tile: Tile) -> Channel:
    return Channel(tile, op.choice("direction", get_args(Direction)), op.get("channel", int))


def read_use_lock(op: OpNode) -> UseLock:
    actions: dict[str, Any] = {spelled: action for action, spelled in LOCK_ACTIONS.items()}
    action = actions[op.choice("action", actions)]
    op.require("blocking", "Blocking", "an acquire that does not wait is not modelled")
    return UseLock(op.get("lock", LockName).name, action, op.get("value", int, 1), line=op.line)


def initial_bytes(op: OpNode, dense: Dense, buffer: Buffer) -> bytes:
    data = dense.data
    if buffer.dtype.bits == 4:
        pairs = zip(data[::2], data[1::2] + b"\0", strict=False)
        data = bytes(low & 15 | (high & 15) << 4 for low, high in pairs)
    if len(data) != buffer.nbytes:
        raise op.error(f"needs {prod(buffer.shape):,} initial values of type {buffer.dtype}")
    return data


def _initial(op: OpNode, buffer: Buffer) -> bytes | None:
    if dense := op.get("initial_value", Dense, None):
        return initial_bytes(op, dense, buffer)
    digits = op.get("aiesim.initial_bytes", str, None)
    try:
        return None if digits is None else bytes.fromhex(digits)
    except ValueError:
        raise op.error("needs pairs of hexadecimal digits in `aiesim.initial_bytes`") from None
