"""What every check shares: a stage's names, its device, and the form of a refusal."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Protocol, TypeVar

from aiesim.device.model import Device, Tile
from aiesim.errors import CapacityError, RefusedError
from aiesim.program.fabric import Channel, Lock, UseLock
from aiesim.program.model import Program, Stage
from aiesim.program.source import Located


class _Named(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def line(self) -> int | None: ...


_Part = TypeVar("_Part", bound=_Named)


def refusal(part: Located | _Named, message: str, resource: str | None = None) -> RefusedError:
    """Makes the error for a faulty part. With a `resource`, there is too little of that."""
    if part.line is not None:
        message = f"line {part.line}: {message}"
    return RefusedError(message) if resource is None else CapacityError(message, resource)


def also_at(part: Located | _Named) -> str:
    """Gives the place of the other party to a conflict."""
    return "" if part.line is None else f" (line {part.line})"


def by_name(kind: str, parts: Iterable[_Part]) -> dict[str, _Part]:
    named: dict[str, _Part] = {}
    for part in parts:
        if part.name in named:
            first = also_at(named[part.name])
            raise refusal(part, f"there already is a {kind} named {part.name}{first}; rename one")
        named[part.name] = part
    return named


def look_up(kind: str, named: Mapping[str, _Part], name: str, user: Located, who: str) -> _Part:
    if name not in named:
        guesses = get_close_matches(name, named, n=1)
        hint = f"; did you mean {guesses[0]}?" if guesses else ""
        raise refusal(user, f"{who} uses the {kind} {name}, which is not defined{hint}")
    return named[name]


class Scope:
    """One stage, with its parts by name."""

    def __init__(self, program: Program, stage: Stage) -> None:
        self.device: Device = program.device
        self.stage = stage
        self.tensors = by_name("tensor", program.tensors)
        self.buffers = by_name("buffer", stage.buffers)
        self.locks = by_name("lock", stage.locks)
        self.kernels = by_name("kernel", stage.kernels)

    def check_tile(self, part: Located, who: str, tile: Tile) -> None:
        device = self.device
        if not device.contains(tile):
            raise refusal(
                part,
                f"{who} is on tile {tile}, and {device.name} has columns 0 to "
                f"{device.columns - 1} and rows 0 to {device.rows - 1}",
                "tiles",
            )

    def check_channel(self, part: Located, channel: Channel) -> None:
        device, tile = self.device, channel.tile
        self.check_tile(part, f"channel {channel.direction} {channel.number}", tile)
        if device.kind(tile) == "shim" and tile.col not in device.shim_dma_columns:
            columns = ", ".join(map(str, device.shim_dma_columns))
            raise refusal(
                part, f"shim tile {tile} has no DMA; on {device.name} use a column of {columns}"
            )
        dma = device.spec(tile).dma
        count = dma.mm2s_channels if channel.direction == "MM2S" else dma.s2mm_channels
        if not 0 <= channel.number < count:
            raise refusal(
                part,
                f"there is no {channel}: a {device.kind(tile)} tile has {count} "
                f"{channel.direction} channels, numbered from 0; let several transfers share one",
                "DMA channels",
            )

    def check_lock_value(self, part: Located, who: str, value: int) -> None:
        if not 0 <= value <= self.device.max_lock_value:
            raise refusal(
                part,
                f"{who} the value {value}, and a lock of {self.device.name} holds 0 to "
                f"{self.device.max_lock_value}",
                "lock values",
            )

    def check_lock_use(self, use: UseLock, user: Located, who: str, reach: Iterable[Tile]) -> Lock:
        place = user if use.line is None else use
        lock = look_up("lock", self.locks, use.lock, place, who)
        check_reach(place, who, f"lock {lock.name}", lock.tile, reach)
        self.check_lock_value(place, f"{who} uses lock {lock.name} with", use.value)
        if use.action == "acquire_ge" and self.device.binary_locks:
            raise refusal(
                place,
                f"{who} counts down lock {lock.name}, and the locks of {self.device.name} are "
                "binary; acquire an exact value, 0 or 1",
            )
        return lock


def check_reach(user: Located, who: str, what: str, tile: Tile, reach: Iterable[Tile]) -> None:
    if tile not in reach:
        raise refusal(
            user,
            f"{who} uses {what} on tile {tile}, and reaches only {', '.join(map(str, reach))}; "
            "move it to one of those",
        )
