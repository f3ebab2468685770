"""The device that drives several stages, with `aiex.configure` and `aiex.run`.

Each configuration is one `aie.device`, however many stages have it. Stages whose host sequences
differ only in their tensors run the same `aie.runtime_sequence`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, fields

from aiesim.mlir.printing.scope import SymbolTable, braced, tensor_type, tile_line
from aiesim.mlir.spelling import Names, Verbatim, attributes, symbol
from aiesim.program.labels import StageLabels
from aiesim.program.model import DramTensor, Program, Stage
from aiesim.program.sharing import number_configurations, on_tensors, tensors_used

DRIVER = "main"
# The firmware skips a load of what it loaded last. A load of this device in between resets it.
EMPTY = "empty"


@dataclass
class PrintedSequence:
    """A runtime sequence, written as the first stage that runs it has it."""

    name: str
    stage: Stage
    parameters: list[str]


@dataclass
class PrintedDevice:
    name: str
    stage: Stage
    sequences: list[PrintedSequence] = field(default_factory=list)


def label_attributes(labels: StageLabels, inherited: StageLabels) -> dict[str, object]:
    """Gives the labels that an op needs, beside those that it has from another."""
    own = {each.name: getattr(labels, each.name) for each in fields(labels)}
    return {
        f"aiesim.{key}": value for key, value in own.items() if value != getattr(inherited, key)
    }


class Driver:
    """Sorts a program's stages into `devices`, and writes the sequence that runs them."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._tensors = {tensor.name: tensor for tensor in program.tensors}
        self._scope = SymbolTable(Stage(DRIVER), program.tensors, set())
        self.starts: list[tuple[str, str, tuple[str, ...]]] = []  # device, sequence and tensors
        self._runs: list[tuple[PrintedDevice, Stage, str]] = []
        symbols, stages = Names({DRIVER, EMPTY}), program.stages
        devices: dict[int, PrintedDevice] = {}
        for stage, first in zip(stages, number_configurations(stages), strict=True):
            if first not in devices:
                devices[first] = PrintedDevice(symbols.fresh(stage.name or "stage"), stage)
            self._runs.append((devices[first], stage, self._run(devices[first], stage)))
        self.devices = list(devices.values())

    def lines(self) -> list[str]:
        body, kind = list(self._loads()), self._program.device.mlir_name
        arguments = ", ".join(f"{value}: {type}" for value, type in self._scope.tensors.values())
        sequence = braced(f"aie.runtime_sequence @sequence({arguments})", body)
        empty = braced(f"aie.device({kind}) {symbol(EMPTY)}", []) if _RESET in body else []
        # The compiler addresses a tile's tokens only if the device that runs the sequence has it.
        routes = [route for device in self.devices for route in device.stage.token_routes]
        ends = sorted({tile for route in routes for tile in (route.tile, route.shim)})
        tiles = [tile_line(routes, tile, self._scope.tile(tile)) for tile in ends]
        return [*empty, *braced(f"aie.device({kind}) {symbol(DRIVER)}", [*tiles, *sequence])]

    def _loads(self) -> Iterator[str]:
        loads: list[tuple[PrintedDevice, list[str]]] = []
        for device, stage, run in self._runs:
            if not (stage.continues and loads):
                loads.append((device, []))
            loads[-1][1].append(run)
        loaded = self.devices[0] if self._program.reloads else None
        for device, runs in loads:
            if device is loaded:
                yield _RESET
            yield from braced(f"aiex.configure {symbol(device.name)}", runs)
            loaded = device

    def _run(self, device: PrintedDevice, stage: Stage) -> str:
        # AMD's parser refuses an `aiex.run` with no arguments, so one that needs none takes any.
        used = tensors_used(stage.sequence, self._tensors) or [*self._tensors][:1]
        sequence = next((s for s in device.sequences if self._serves(s, stage, used)), None)
        if sequence is None:
            taken = {each.name for each in device.sequences} | {k.name for k in stage.kernels}
            taken |= {each.name for each in stage.buffers} | {each.name for each in stage.locks}
            sequence = PrintedSequence(Names(taken).fresh(f"run_{stage.name}"), stage, used)
            device.sequences.append(sequence)
        self.starts.append((device.name, sequence.name, tuple(used)))
        labels = label_attributes(stage.labels, sequence.stage.labels)
        if stage.name != device.name:
            labels["aiesim.name"] = stage.name
        values, types = (", ".join(str(self._scope.tensors[n][at]) for n in used) for at in (0, 1))
        return f"aiex.run {symbol(sequence.name)}({values}) : ({types}){attributes(labels)}"

    def _serves(self, sequence: PrintedSequence, stage: Stage, used: list[str]) -> bool:
        """Tells whether a sequence that is written already does what a stage's does."""
        written = sequence.stage
        if len(written.sequence) != len(stage.sequence):
            return False
        if (written.labels.macs is None) != (stage.labels.macs is None):  # None has no spelling
            return False
        if _types(self._tensors, sequence.parameters) != _types(self._tensors, used):
            return False
        renamed = dict(zip(sequence.parameters, used, strict=True))
        return on_tensors(written.sequence, renamed) == stage.sequence


_RESET = "aiex.npu.load_pdi" + attributes({"device_ref": Verbatim(symbol(EMPTY))})


def _types(tensors: dict[str, DramTensor], names: list[str]) -> list[object]:
    return [(tensor_type(tensors[name]), tensors[name].view.dtype) for name in names]
