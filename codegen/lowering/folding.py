"""Folding a channel's pieces into few tasks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aiesim.device.model import DmaSpec
from codegen.lowering.descriptors import Piece, is_step


class Repetition(NamedTuple):
    """A chain that is repeated, each of its links advancing by its own stride."""

    chain: Sequence[Piece]
    repeat: int = 1
    advances: Sequence[int] = ()

    @property
    def pieces(self) -> int:
        return self.repeat * len(self.chain)


def shortest_cycle(pieces: Sequence[Piece], longest: int) -> Sequence[Piece] | None:
    """Finds the shortest chain, of at most `longest` links, that loops through these pieces."""
    plain = [piece[:2] for piece in pieces]
    lengths = (n for n in range(1, min(longest, len(plain)) + 1) if len(plain) % n == 0)
    return next((pieces[:n] for n in lengths if plain[n:] == plain[:-n]), None)


def fold(pieces: Sequence[Piece], dma: DmaSpec, descriptors: int) -> Iterator[Repetition]:
    """Gather pieces into tasks for a channel that owns so many descriptors.

    Chains that do not repeat take half of them, so the host writes one while another runs.
    """
    longest_plain = max(1, descriptors // 2)
    plain: list[Piece] = []
    at = 0
    while at < len(pieces):
        run = _longest_run(pieces, at, dma, descriptors)
        at += run.pieces
        if run.repeat == 1:
            plain += run.chain
        if plain and (run.repeat > 1 or len(plain) == longest_plain or at == len(pieces)):
            yield Repetition(plain)
            plain = []
        if run.repeat > 1:
            yield run


def _longest_run(pieces: Sequence[Piece], at: int, dma: DmaSpec, descriptors: int) -> Repetition:
    """Finds the repeated chain that covers the most pieces from `at` on, or takes just one."""
    best = Repetition(pieces[at : at + 1])
    for length, later in enumerate(pieces[at + 1 : at + 1 + descriptors], 1):
        if later.access == pieces[at].access:
            run = _run_at(pieces, at, length, dma)
            if run.repeat > 1 and run.pieces > best.pieces:
                best = run
            if at + best.pieces == len(pieces):
                break
    return best


def _run_at(pieces: Sequence[Piece], at: int, length: int, dma: DmaSpec) -> Repetition:
    """Repeats the chain of `length` pieces from `at` on as often as those after it allow."""
    chain, second = pieces[at : at + length], pieces[at + length : at + 2 * length]
    if [piece.access for piece in chain] != [piece.access for piece in second]:
        return Repetition(chain)
    advances = [later.offset - first.offset for first, later in zip(chain, second, strict=True)]
    moving = [(piece, step) for piece, step in zip(chain, advances, strict=True) if step]
    if not all(is_step(step, piece.access.dtype, dma) for piece, step in moving):
        return Repetition(chain)
    most = min(dma.task_repeats, dma.iterations) if moving else dma.task_repeats
    end = at + length
    while end < min(len(pieces), at + most * length):
        later, earlier = pieces[end], pieces[end - length]
        step = advances[(end - at) % length]
        if later.offset - earlier.offset != step or later.access != earlier.access:
            break
        end += 1
    return Repetition(chain, (end - at) // length, advances)
