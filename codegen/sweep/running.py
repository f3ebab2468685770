"""Runs the points that a folder does not hold yet."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Executor, as_completed
from pathlib import Path

from aiesim.documents.files import remove_partial_files, write_atomically
from aiesim.errors import RunError
from codegen.sweep import journal
from codegen.sweep.outcome import Outcome, evaluate
from codegen.sweep.points import Point, code_version
from codegen.sweep.results import DEFAULT_AXES, Row, results_csv

JOURNAL = "points.jsonl"
RESULTS = "results.csv"

# Each point is saved at once in the journal. The table is rewritten whole, so it waits this many
# times as long as its last rewrite took.
_REWRITE_PAUSE = 20


class Sweep:
    """A list of points, and the outcomes that a folder holds for them."""

    def __init__(
        self, points: Sequence[Point], folder: Path, axes: Sequence[str] = DEFAULT_AXES
    ) -> None:
        self._axes = axes
        self._points = [(point.key, point) for point in points]
        self._folder = folder
        self._outcomes = journal.read_journal(folder / JOURNAL, {key for key, _ in self._points})

    @property
    def pending(self) -> dict[str, str]:
        """Gives the designs still to simulate, by key. Points that come to one design share it."""
        unknown = ((key, point) for key, point in self._points if key not in self._outcomes)
        return {key: point.design for key, point in unknown if point.design}

    @property
    def rows(self) -> list[Row]:
        """Gives the finished points, in the sweep's order."""
        return [
            Row(index, point.values, self._outcomes.get(key) or Outcome("refused", point.refusal))
            for index, (key, point) in enumerate(self._points)
            if key in self._outcomes or not point.design
        ]

    def run(self, executor: Executor, progress: Callable[[float], None]) -> None:
        """Simulates the pending points, and keeps results.csv up to date meanwhile."""
        pending = self.pending
        remove_partial_files(self._folder)
        next_rewrite = self._write_table()
        try:
            for done, (key, outcome) in enumerate(_arrivals(executor, pending), 1):
                journal.append(self._folder / JOURNAL, key, outcome)
                self._outcomes[key] = outcome
                if time.monotonic() > next_rewrite:
                    next_rewrite = self._write_table()
                progress(done / len(pending))
        finally:
            self._write_table()

    def _write_table(self) -> float:
        """Returns the time after which it is worth doing again."""
        start = time.monotonic()
        keys = list(self._points[0][1].values)
        write_atomically(self._folder / RESULTS, results_csv(keys, self.rows, self._axes))
        return start + (time.monotonic() - start) * _REWRITE_PAUSE


def _arrivals(executor: Executor, designs: Mapping[str, str]) -> Iterator[tuple[str, Outcome]]:
    """Outcomes as they finish. A point whose worker breaks holds up no other, and stays pending."""
    keys = {executor.submit(evaluate, designs[key], code_version()): key for key in designs}
    errors = []
    for future in as_completed(keys):
        try:
            outcome = future.result()
        except CancelledError:
            errors.append("the cluster cancelled it, or its scheduler was lost")
        except Exception as error:
            errors.append(f"{type(error).__name__}: {error}")
        else:
            yield keys[future], outcome
    if errors:
        raise RunError(
            f"{len(errors):,} of the points did not finish; the first: {errors[0]}\n"
            "The others are saved, and the same command resumes."
        )
