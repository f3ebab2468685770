"""A configuration of the array that has been lowered, and can be loaded any number of times."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import TYPE_CHECKING

from aiesim.engine import tables as t
from aiesim.engine.lowering.footprints import Written
from aiesim.engine.lowering.stage import LoweredStage
from aiesim.engine.services import Services
from aiesim.errors import Error
from aiesim.faults import DeadlockError

if TYPE_CHECKING:
    from aiesim.cores.datapath import Datapath

Progress = Callable[[float], None]

# A program that can run only once hangs early in its second run, so the trial of one is short.
_LEAST_TRIAL_EVENTS = 4096
_TRIAL_SHARE = 0.1  # of the first run's events


class LoadedConfiguration:
    """Holds the scheduler that has had the configuration's actors since it was last loaded."""

    def __init__(
        self, lowered: LoweredStage, datapath: Datapath | None, scheduler: ModuleType
    ) -> None:
        self.lowered = lowered
        self._services = Services(lowered, datapath, scheduler.EVENTS_PER_CHECKPOINT)
        self._schedule = partial(scheduler.schedule, lowered.machine, self._services.serve)
        self._finishes = self._schedule()

    def load_again(self, written: Written, renamed: Mapping[str, str]) -> None:
        """Starts it afresh. Its sequences then move the tensors that `renamed` gives for theirs."""
        self._services.load_again(written, renamed)
        self._finishes = self._schedule()

    @property
    def cycle(self) -> int:
        return self.lowered.machine.actors[t.HOST].clock

    def run(self, sequence: range, progress: Progress, events: int = 0) -> None:
        self._services.start(sequence, progress, events)
        next(self._finishes)
        self._services.flush()

    def pause(self) -> None:
        """So long a wait puts all that has ended before all that follows, as a lock would."""
        machine = self.lowered.machine
        machine.span_room = 0
        self.run(self.lowered.pause, lambda _: None)
        if machine.with_values:
            epochs = [machine.actors[index].epoch for index in range(machine.actor_count)]
            self.lowered.knowledge[: len(epochs)] = epochs

    def deadlock_of_another_run(self) -> str | None:
        """Tries the start of another run, without values. No real run may follow."""
        lowered, machine = self.lowered, self.lowered.machine
        events = max(_LEAST_TRIAL_EVENTS, int(machine.events * _TRIAL_SHARE))
        with suppress(Error, _TrialOver):  # any other fault may come of the missing values
            if machine.with_values:
                lowered.find_data()  # refuses if the course of a run depends on them
                machine.with_values = False
            machine.span_room = 0
            try:
                for sequence in (lowered.pause, *lowered.sequences.values()):
                    self.run(sequence, _end_trial, events)
            except DeadlockError as deadlock:
                return str(deadlock)
        return None

    def take_warnings(self) -> list[str]:
        warnings = list(self._services.warnings.values())
        self._services.warnings.clear()
        return warnings


class _TrialOver(Exception):
    """A trial has had its share of events."""


def _end_trial(_: float) -> None:
    raise _TrialOver
