"""The SSA names and types of one `aie.device`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from aiesim.mlir.spelling import (
    LOCK_ACTIONS,
    MemRef,
    Names,
    Type,
    Verbatim,
    attributes,
    constant,
    literal,
    ssa_name,
)
from aiesim.program.fabric import TokenRoute, UseLock
from aiesim.program.model import DramTensor, Stage
from aiesim.program.nibbles import has_nibbles
from aiesim.program.toolchain import token_route

_LABEL = "\b"  # marks a line for `braced` to leave unindented


def braced(head: str, body: Iterable[str], tail: str = "") -> list[str]:
    """Writes an op with a region. Its own block labels stay level with it, as MLIR prints them."""
    return [f"{head} {{", *(_indented(line) for line in body), f"}}{tail}"]


def label(text: str) -> str:
    return _LABEL + text


def _indented(line: str) -> str:
    return line.removeprefix(_LABEL) if line[:1] in ("", _LABEL) else f"  {line}"


def tensor_type(tensor: DramTensor) -> MemRef:
    """Gives a tensor's type as an argument, where nibbles go by twos as bytes."""
    if has_nibbles(tensor.view.dtype):
        return MemRef.of([tensor.nbytes], DType.I8)
    return MemRef.of([tensor.elements], tensor.view.dtype)


def tile_line(routes: Iterable[TokenRoute], tile: Tile, name: str) -> str:
    """Declares a tile, with the id of its tokens if that is not the one that the compiler gives."""
    packets = [e.packet for e in routes if e.tile == tile]
    controller = None
    if packets and packets[0] != token_route(tile).packet:
        controller = Verbatim(f"#aie.packet_info<pkt_type = 0, pkt_id = {packets[0]}>")
    return f"{name} = aie.tile({tile.col}, {tile.row}){attributes({'controller_id': controller})}"


class SymbolTable:
    def __init__(self, stage: Stage, tensors: Sequence[DramTensor], variables: set[str]) -> None:
        self.names = Names({ssa_name(name) for name in variables})
        self.tiles: dict[Tile, str] = {}
        self.buffers = {
            buffer.name: (self.fresh(buffer.name), MemRef.of(buffer.shape, buffer.dtype))
            for buffer in stage.buffers
        }
        self.tensors = {
            tensor.name: (self.fresh(tensor.name), tensor_type(tensor)) for tensor in tensors
        }
        self.packed = {tensor.name for tensor in tensors if has_nibbles(tensor.view.dtype)}
        self.locks = {lock.name: self.fresh(lock.name) for lock in stage.locks}

    def fresh(self, hint: str) -> str:
        return self.names.fresh(ssa_name(hint or "unnamed"))

    def tile(self, tile: Tile) -> str:
        if tile not in self.tiles:
            self.tiles[tile] = self.fresh(f"tile_{tile.col}_{tile.row}")
        return self.tiles[tile]

    def buffer(self, name: str) -> tuple[str, MemRef]:
        if name not in self.buffers:
            raise RefusedError(f"the program uses buffer {name}, which its stage does not have")
        return self.buffers[name]

    def lock(self, name: str) -> str:
        if name not in self.locks:
            raise RefusedError(f"the program uses lock {name}, which its stage does not have")
        return self.locks[name]


class Region:
    """The local names of a core, a DMA or a host sequence, with its constants at the top."""

    def __init__(self, scope: SymbolTable) -> None:
        self.scope = scope
        self._constants: dict[str, str] = {}
        self._names = Names()

    def fresh(self, hint: str) -> str:
        while (name := self._names.fresh(ssa_name(hint))) in self.scope.names.taken:
            pass
        return name

    def constant(self, value: float, type: Type) -> str:
        op = constant(value, str(type))
        if op not in self._constants:
            number = literal(value, str(type)).replace("-", "m").replace("+", "")
            self._constants[op] = self.fresh(f"c{number}" + ("" if type == "index" else f"_{type}"))
        return self._constants[op]

    def constants(self) -> list[str]:
        return [f"{name} = {op}" for op, name in self._constants.items()]

    def use_lock(self, use: UseLock) -> str:
        lock, value = self.scope.lock(use.lock), self.constant(use.value, "i32")
        return f"aie.use_lock({lock}, {LOCK_ACTIONS[use.action]}, {value})"
