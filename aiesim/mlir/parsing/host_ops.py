"""What the host does to one loaded configuration: its tasks, waits, parameters and resets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from aiesim.device.model import Tile
from aiesim.mlir.parsing import scratchpad
from aiesim.mlir.parsing.control_packets import ControlPackets
from aiesim.mlir.parsing.device import Configuration
from aiesim.mlir.parsing.flows import TRACE_NOTE
from aiesim.mlir.parsing.host_tasks import HostTasks
from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.parsing.registers import REGISTER_OPS, RegisterWrites
from aiesim.mlir.parsing.stage import LockName, look_up, read_channel
from aiesim.mlir.register_map import WORD
from aiesim.program.code import BufferRef, Call, Store, walk
from aiesim.program.fabric import Channel, Task
from aiesim.program.model import Await, HostOp, RestartCore, SetLock, WriteWord


class LoadedDevice:
    """A configuration from the moment that it is loaded, and what the host has changed in it."""

    def __init__(self, configuration: Configuration, arguments: list[object]) -> None:
        self.configuration = configuration
        self._stage = stage = configuration.builder
        self._registers = RegisterWrites(configuration, arguments)
        self._tasks = tasks = HostTasks(stage, self._registers.descriptors)
        self._control = ControlPackets(configuration, self._registers, tasks.taken)
        self._early_tokens: Counter[Channel] = Counter()  # of control packets, which take no time
        self._words: dict[tuple[str, int], int | None] = {}  # what the host has left in buffers
        self._readers: dict[str, Callable[[OpNode], HostOp | Iterable[HostOp] | None]] = {
            **tasks.readers,
            **dict.fromkeys(
                REGISTER_OPS, lambda op: self._registers.write(op, tasks.scope.globals)
            ),
            **dict.fromkeys(("aie.trace.host_config", "aie.trace.start_config"), self._trace),
            "aiex.npu.sync": _sync,
            "aiex.npu.rtp_write": _write_parameter,
            "aiex.set_lock": _set_lock,
            "aiex.core_reset": self._reset_core,
            "aiex.dma_channel_reset": self._reset_channel,
            "aiex.dma_channel_reset_for": self._reset_fifo,
            "aiex.npu.preempt": OpNode.discard,  # there is no other program to yield to
            "aiex.npu.create_scratchpad": OpNode.discard,
            scratchpad.UPDATE: self._update,
            scratchpad.SYNC: lambda op: scratchpad.sync(stage, op),
        }

    def enter(self, scope: Configuration) -> None:
        """Says in which device the sequence's symbols are looked up from now on."""
        self._tasks.scope = scope.builder

    def read(self, op: OpNode) -> Iterator[HostOp]:
        if op.name not in self._readers:
            raise op.unsupported("in the host's sequence")
        steps = self._readers[op.name](op) or ()
        for step in steps if isinstance(steps, Iterable) else [steps]:
            yield from self._carried_out(op, step)

    def _carried_out(self, op: OpNode, step: HostOp) -> Iterator[HostOp]:
        match step:
            case Task() | Await() if step.channel in self._stage.trace_channels:
                return
            case Task() if self._control.target(step):
                self._early_tokens[step.channel] += step.issue_token
                yield from self._control.send(op, step)
                return
            case Await() if self._early_tokens[step.channel]:
                self._early_tokens[step.channel] -= 1
                return
            case Task():
                self._registers.descriptors.started(step)
            case WriteWord():
                self._words[step.buffer, step.word] = step.value if step.mask == WORD else None
        yield step

    def _trace(self, op: OpNode) -> None:
        op.discard()
        self._stage.note(TRACE_NOTE)

    def _reset_core(self, op: OpNode) -> RestartCore:
        tile = op.get("tile", Tile)
        if (kind := self._stage.kind(op, tile)) != "core":
            raise op.error(f"names tile {tile}, which is a {kind} tile and has no core")
        return RestartCore(tile, line=op.line)

    def _reset_channel(self, op: OpNode) -> HostOp:
        return self._registers.reset(op, read_channel(op, op.get("tile", Tile)))

    def _reset_fifo(self, op: OpNode) -> Iterator[HostOp]:
        """Stops the channels of an object FIFO, and gives them and their locks a fresh start."""
        channels = look_up(
            op, op.get("fifo", str), self._stage.fifo_channels, "streamed object FIFO"
        )
        tasks = [task for task in self._stage.tasks if task.channel in channels]
        uses = [use for task in tasks for d in task.chain for use in (d.acquire, d.release) if use]
        yield from (self._registers.reset(op, task.channel) for task in tasks)
        for lock in self._stage.locks:
            if any(use.lock == lock.name for use in uses):
                yield SetLock(lock.name, lock.initial, line=op.line)
        yield from tasks

    def _update(self, op: OpNode) -> list[HostOp]:
        """The firmware adds to a 48-bit address in two words, and clears its lowest two bits."""
        delta, address = op.get("delta", int), op.get("address", int)
        name = op.get("buffer", str, None)
        if name is None:
            tile, id = self._registers.shim_descriptor(op, address)
            self._registers.descriptors.advance(op, tile, id, delta & ~3)
            return []
        low, high = (self._known_word(op, name, word) for word in (address, address + 1))
        total = (high % 2**16 << 32 | low & ~3) + delta
        return [
            WriteWord(name, address, total & WORD & ~3, line=op.line),
            WriteWord(name, address + 1, high & ~0xFFFF | total >> 32 & 0xFFFF, line=op.line),
        ]

    def _known_word(self, op: OpNode, name: str, word: int) -> int:
        stage = self.configuration.stage
        buffer = look_up(op, name, {each.name: each for each in stage.buffers}, "buffer")
        initial = int.from_bytes((buffer.initial or b"")[4 * word :][:4], "little")
        value = self._words.get((name, word), initial)
        if (name, word) not in self._words:
            self._stage.note(f"each run adds to the first value of {name}, not to the last")
        code = list(walk(statement for core in stage.cores for statement in core.body))
        changed = [
            *(each.buffer for each in code if isinstance(each, Store)),
            *(arg for each in code if isinstance(each, Call) for arg in each.args),
            *(BufferRef(d.buffer) for task in stage.tasks for d in task.chain),
        ]
        if value is None or BufferRef(name) in changed:
            raise op.error(f"adds to @{name}, which is modelled only if the host alone writes it")
        return value & WORD


def _sync(op: OpNode) -> Await:
    if op.get("direction", int) not in (0, 1):
        raise op.error("needs the direction 0 (S2MM) or 1 (MM2S)")
    for key in ("column_num", "row_num"):
        if op.get(key, int) != 1:
            raise op.error("waits for several tiles; write one for each")
    tile = Tile(op.get("column", int), op.get("row", int))
    channel = Channel(tile, "MM2S" if op.get("direction", int) else "S2MM", op.get("channel", int))
    return Await(channel, line=op.line)


def _write_parameter(op: OpNode) -> WriteWord:
    buffer, word = op.get("buffer", str), op.get("index", int)
    return WriteWord(buffer, word, op.get("value", int), line=op.line)


def _set_lock(op: OpNode) -> SetLock:
    return SetLock(op.get("lock", LockName).name, op.get("value", int), line=op.line)
