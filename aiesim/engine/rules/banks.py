"""Conflicts between DMAs and a core. A call is as much longer as DMAs got in its way."""

from aiesim import jit
from aiesim.engine.rules.accounting import spend
from aiesim.engine.tables import CONFLICT, NONE, STALL_BITS, Actor, Bank, DescriptorRow, Machine


@jit.inner
def load_banks(
    machine: Machine, descriptor: DescriptorRow, start: int, end: int, words: int
) -> None:
    """Spreads a segment's words over its time, and over the banks of its buffer."""
    at = descriptor.first_bank
    share = words if descriptor.stop_bank == at + 1 else words // (descriptor.stop_bank - at)
    while at < descriptor.stop_bank:
        bank = machine.banks[at]
        bank.pending = _pending(bank, start) + share
        bank.words += share
        bank.since = start
        bank.until = end if end > bank.until else bank.until
        at += 1


@jit.inner
def begin_call(machine: Machine, core: Actor, variant: int) -> None:
    core.variant = variant
    core.stalls -= _stalls_until(machine, core)


@jit.inner
def end_call(machine: Machine, core: Actor) -> None:
    core.stalls += _stalls_until(machine, core)
    core.variant = NONE
    if core.stalls > 0:
        spend(machine, core, CONFLICT, core.clock + (core.stalls >> STALL_BITS))
        core.stalls &= (1 << STALL_BITS) - 1


@jit.inner
def _stalls_until(machine: Machine, core: Actor) -> int:
    """Tells what the core would have lost by its clock, had its call been running all along."""
    variant = machine.variants[core.variant]
    stalls, at = 0, variant.first_bank_use
    while at < variant.stop_bank_use:
        bank = machine.banks[machine.bank_uses[at].bank]
        stalls += machine.bank_uses[at].stall * (bank.words - _pending(bank, core.clock))
        at += 1
    return stalls


@jit.inner
def _pending(bank: Bank, cycle: int) -> int:
    if cycle >= bank.until:
        return 0
    if cycle <= bank.since:
        return bank.pending
    return int(bank.pending * ((bank.until - cycle) / (bank.until - bank.since)))
