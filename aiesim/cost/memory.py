"""How a core's loads and stores meet its memory: vectors, runs and banks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from aiesim.cost.operations import Counts
from aiesim.device.model import Device
from aiesim.program.fabric import Buffer, Stride


class Price(NamedTuple):
    """What the loops of a kernel cost, wherever its buffers lie."""

    cycles: float
    counts: Counts
    # Two parameters, and in how many bundles both are accessed: a conflict if they share a bank.
    meetings: tuple[tuple[int, int, float], ...]
    own_conflicts: float = 0  # of one parameter's accesses with each other


def contiguous_run(digits: Iterable[Stride]) -> int:
    """Tells how many elements lie side by side, when the digits are walked innermost first."""
    run = 1
    for size, stride in digits:
        if size > 1 and stride != run:
            break
        run *= size
    return run


def shared_bank_chance(device: Device, first: Buffer, second: Buffer) -> float:
    """Gives the chance that a random byte of each of two buffers lies in the same bank."""
    if first.tile != second.tile:
        return 0.0
    shares = bank_shares(device, second)
    return sum(share * shares.get(bank, 0) for bank, share in bank_shares(device, first).items())


def bank_shares(device: Device, buffer: Buffer) -> dict[int, float]:
    """Gives the share of a core's buffer that lies in each bank."""
    memory = device.core_tile.memory
    if memory is None or buffer.address is None or not buffer.nbytes:
        return {}
    size = memory.bytes // memory.banks
    start, end = buffer.address, buffer.address + buffer.nbytes
    return {
        bank: (min(end, (bank + 1) * size) - max(start, bank * size)) / buffer.nbytes
        for bank in range(start // size, (end - 1) // size + 1)
    }
