"""The host's sequence, as stages. Its loops and calls are worked out, as AMD's compiler does.

Loading a configuration starts a stage. In a file that aiesim wrote, so does each `aiex.run`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

from aiesim.mlir.parsing.device import (
    SEQUENCE_OPS,
    Setting,
    device_name,
    named,
    read_configuration,
)
from aiesim.mlir.parsing.host_ops import LoadedDevice
from aiesim.mlir.parsing.host_values import VIEW_OPS, calculate, view
from aiesim.mlir.parsing.nodes import OpBlock, OpNode
from aiesim.mlir.parsing.scratchpad import sync, syncs_at_start
from aiesim.mlir.parsing.stage import look_up
from aiesim.mlir.text import MAX_NESTING
from aiesim.program.model import HostOp, Stage

MAX_STEPS = 200_000  # in loops and nested runs: what is written out is limited by the text's size


def sequences_of(device: OpNode) -> dict[str, OpNode]:
    sequences: dict[str, OpNode] = {}
    for op in named(device.body().ops, *SEQUENCE_OPS):
        name = op.get("sym_name", str, "sequence")
        if sequences.setdefault(name, op) is not op:
            raise op.error(f"is the second of its device to be called @{name}; rename one")
    return sequences


class SequenceReader:
    """Gathers in `stages` all that the host does, in order."""

    def __init__(self, devices: dict[str, OpNode], setting: Setting) -> None:
        self.stages: list[Stage] = []
        self._loads = 0  # that the firmware carries out in each dispatch after the first
        self._devices = devices
        self._setting = setting
        self._configuration = cache(lambda op: read_configuration(op, setting))
        self._sequences = cache(sequences_of)
        self._size = cache(lambda op: sum(1 for _ in op.walk()))
        self._used: set[OpNode] = set()  # the devices and sequences that have run
        self._steps = 0
        self._readers: dict[str, Callable[[OpNode], object]] = {
            "aiex.configure": self._configure,
            "aiex.npu.load_pdi": lambda op: self._load(op, "device_ref"),
            "aiex.run": self._run,
            "scf.for": self._for,
            "scf.if": self._if,
            "arith.constant": lambda op: None,
            "aie.end": lambda op: None,
            **dict.fromkeys(VIEW_OPS, view),
        }

    def start(self, device: OpNode, sequence: OpNode, arguments: list[object]) -> None:
        """Reads a sequence that the host program starts, once it has loaded `device`."""
        self._arguments = arguments
        self._scopes = [device]  # the devices whose symbols are in reach, innermost last
        self._was_loaded = False  # by the sequence itself, and not by the host program
        self._repeating = 0  # how many loops and runs enclose the op that is being read
        self._ops: list[HostOp] = []
        self._labelled: list[OpNode] = []
        self._reset(device)
        sequence.bind(sequence.body().args, arguments)
        stages_before = len(self.stages)
        self._sequence(sequence)
        if self._ops or self._labelled or len(self.stages) == stages_before:
            self._end_stage()

    @property
    def reloads(self) -> bool:
        """Tells whether the only configuration that does work is loaded in each dispatch."""
        return self._loads > 0 and sum(not stage.continues for stage in self.stages) == 1

    def discard_unused(self) -> None:
        for device in self._devices.values():
            ops = self._sequences(device).values() if device in self._used else [device]
            for op in set(ops) - self._used:
                op.discard()

    def _reset(self, device: OpNode) -> None:
        self._used.add(device)
        self._continues = False
        self._loaded = LoadedDevice(self._configuration(device), self._arguments)
        self._enter_scope()

    def _enter_scope(self) -> None:
        """mlir-aie copies the symbols that a sequence uses into the device that calls it."""
        self._loaded.enter(self._configuration(self._scopes[-1]))

    def _sequence(self, op: OpNode) -> None:
        self._used.add(op)
        if syncs_at_start(op) and self._loaded.configuration.op is self._scopes[-1]:
            self._ops += sync(self._loaded.configuration.builder, op)
        self._block(op.body())

    def _end_stage(self) -> None:
        stage = self._loaded.configuration.stage_with(self._ops, self._labelled)
        self.stages.append(replace(stage, continues=self._continues))
        self._ops, self._labelled, self._continues = [], [], True

    def _block(self, block: OpBlock) -> list[object]:
        """Reads the ops, and returns what they yield."""
        for op in block.ops:
            if op.name == "scf.yield" and op is block.ops[-1]:
                return [operand.meaning for operand in op.operands]
            if op.name in self._readers:
                self._readers[op.name](op)
            elif op.name.startswith("arith."):
                calculate(op)
            else:
                self._ops += self._loaded.read(op)
        return []

    def _load(self, op: OpNode, key: str) -> OpNode:
        """The firmware skips a load of what it loaded last, unless the load is expanded."""
        op.ignore("id", "size", "address")
        device = look_up(op, op.get(key, str), self._devices, "`aie.device`")
        is_expanded = bool(op.get("expand_mode", int, 0))
        if is_expanded or not self._was_loaded or device is not self._loaded.configuration.op:
            if self._ops or self._labelled:
                self._end_stage()
            self._reset(device)
            self._loads += is_expanded or self._was_loaded
            self._was_loaded = True
        return device

    def _configure(self, op: OpNode) -> None:
        self._scopes.append(self._load(op, "symbol"))
        self._enter_scope()
        self._block(op.body())
        self._scopes.pop()
        self._enter_scope()

    def _run(self, op: OpNode) -> None:
        if len(self._scopes) == 1:
            raise op.error("must be inside an `aiex.configure`")
        device = self._scopes[-1]
        kind = f"runtime sequence in @{device_name(device)}"
        sequence = look_up(op, op.get("sequence", str), self._sequences(device), kind)
        parameters = sequence.body().args
        if [each.type for each in op.operands] != [each.type for each in parameters]:
            raise op.error(f"needs the argument types of the sequence on line {sequence.line}")
        if not self._setting.foreign:
            if self._labelled:
                self._end_stage()
            self._labelled = [op, sequence]
        if self._repeating:
            self._count(op, sequence)
        op.bind(parameters, [operand.meaning for operand in op.operands])
        with self._repeated(op):
            self._sequence(sequence)

    @contextmanager
    def _repeated(self, op: OpNode) -> Iterator[None]:
        self._repeating += 1
        if self._repeating > MAX_NESTING:
            raise op.error(f"is recursive, or nested more than {MAX_NESTING} deep")
        yield
        self._repeating -= 1

    def _count(self, op: OpNode, repeated: OpNode) -> None:
        self._steps += self._size(repeated)
        if self._steps > MAX_STEPS:
            raise op.error(f"takes the host's loops beyond {MAX_STEPS:,} steps")

    def _for(self, op: OpNode) -> None:
        start, stop, step = (op.check(bound, int, "each bound") for bound in op.operands[:3])
        if step < 1:
            raise op.error(f"has the step {step}; steps start at 1")
        carried = [operand.meaning for operand in op.operands[3:]]
        with self._repeated(op):
            for index in range(start, stop, step):
                self._count(op, op)
                op.bind(op.body().args, [index, *carried])
                carried = self._block(op.body())
        op.bind(op.results, carried)
        if start >= stop:
            op.discard()

    def _if(self, op: OpNode) -> None:
        taken = 0 if op.check(op.operands[0], int, "its condition") else 1
        op.bind(op.results, self._block(op.body(taken)))
        for skipped in op.body(1 - taken).ops:
            skipped.discard()
