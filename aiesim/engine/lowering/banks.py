"""The banks of the cores' memories, as far as both DMAs and kernels use them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from aiesim.cost.memory import bank_shares
from aiesim.device.model import Device, Tile
from aiesim.dtypes import WORD_BITS
from aiesim.engine import tables as t
from aiesim.jit.rows import Rows
from aiesim.program.fabric import Buffer

_HALVES = 2  # a bank is two memories side by side. A core's vector takes both, and a DMA one.


class BufferUse(NamedTuple):
    buffer: Buffer
    bytes_read: int
    bytes_written: int


class Banks:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._in_a_tile = device.core_tile.memory.banks if device.core_tile.memory else 1
        self._first: dict[Tile, int] = {}
        self._known_shares: dict[str, dict[int, float]] = {}
        self._with_dma: set[int] = set()
        self._uses = Rows(t.BankUse)
        self._accesses: list[float] = []  # in one call, for each use

    def of_descriptor(self, buffer: Buffer) -> tuple[int, int]:
        """Gives the range of banks that a descriptor loads, which is empty outside a core tile."""
        shares = self._shares(buffer)
        self._with_dma.update(shares)
        return (min(shares), max(shares) + 1) if shares else (0, 0)

    def _shares(self, buffer: Buffer) -> dict[int, float]:
        if buffer.name not in self._known_shares:
            device = self._device
            counts = device.kind(buffer.tile) == "core" and device.timing.dma.bank_conflict_cycles
            shares = bank_shares(device, buffer) if counts else {}
            first = self._first.setdefault(buffer.tile, len(self._first) * self._in_a_tile)
            self._known_shares[buffer.name] = {first + at: share for at, share in shares.items()}
        return self._known_shares[buffer.name]

    def add(
        self,
        machine: t.Machine,
        variant: t.Variant,
        uses: Sequence[BufferUse],
        counts: Mapping[str, float],
    ) -> None:
        """Notes how often a variant accesses each bank that a DMA uses too."""
        accesses: dict[int, float] = defaultdict(float)
        for buffer, count in _accesses(uses, counts, self._device.core.vector_bits // 8):
            for bank, share in self._shares(buffer).items():
                accesses[bank] += count * share
        variant.first_bank_use = self._uses.count
        for bank in sorted(self._with_dma.intersection(accesses)):
            self._uses.add(t.BankUse(bank))
            self._accesses.append(accesses[bank])
        variant.stop_bank_use = self._uses.count
        machine.bank_uses = self._uses.table
        self.rescale(variant)

    def rescale(self, variant: t.Variant) -> None:
        """Spreads a variant's accesses over its cycles, for its chance of being at a bank."""
        device = self._device
        dma_accesses = WORD_BITS * _HALVES / device.core.vector_bits  # for each word
        stall = dma_accesses * device.timing.dma.bank_conflict_cycles * (1 << t.STALL_BITS)
        for at in range(variant.first_bank_use, variant.stop_bank_use):
            chance = min(1, self._accesses[at] / max(1, variant.cycles + variant.conflict_cycles))
            self._uses[at].stall = round(chance * stall)

    def install(self, machine: t.Machine) -> None:
        self.count = len(self._first) * self._in_a_tile
        machine.banks = (t.Bank * self.count)()


def _accesses(
    uses: Sequence[BufferUse], counts: Mapping[str, float], vector_bytes: int
) -> Iterable[tuple[Buffer, float]]:
    """A call passes once over each buffer. Its further accesses go to those that it only reads."""
    once = [(each.bytes_read + each.bytes_written) / vector_bytes for each in uses]
    total = sum(counts.get(each, 0) for each in ("load", "store", "scalar_load", "scalar_store"))
    operands = [bool(each.bytes_read and not each.bytes_written) for each in uses]
    again = max(0, total - sum(once)) / max(1, sum(operands))
    return (
        (use.buffer, count + again * is_operand)
        for use, count, is_operand in zip(uses, once, operands, strict=True)
    )
