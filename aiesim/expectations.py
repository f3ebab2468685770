"""Checks a run's outputs against arrays that the user expects."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from aiesim.arrays import Array, numpy_dtype, real_numbers
from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from aiesim.report.model import Check

# These are the defaults of torch.testing.assert_close.
_RELATIVE = {DType.BF16: 1.6e-2, DType.F16: 1e-3, DType.F32: 1.3e-6}
_ABSOLUTE = 1e-5


@dataclass(frozen=True)
class Expectation:
    """Integers must be equal. A float may be off by `atol + rtol * |expected|`."""

    arrays: Mapping[str, Array]
    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("rtol", self.rtol), ("atol", self.atol)):
            if value is not None and not 0 <= value < np.inf:
                raise RefusedError(f"--{name} is {value}; give a finite number from 0 up")
            if value is not None and not self.arrays:
                raise RefusedError(f"--{name} is a tolerance for --expect, which is not given")

    def require_among(self, outputs: Collection[str]) -> None:
        """Refuses a name that is no output's, which is best done before a long run."""
        for name in self.arrays:
            if name not in outputs:
                known = ", ".join(outputs) or "none"
                raise RefusedError(f"--expect {name}: there is no such output; the run has {known}")

    def check(self, outputs: Mapping[str, Array], foreign: bool = False) -> Check | None:
        """A `foreign` program's types give neither the shapes of its tensors nor their signs."""
        self.require_among(outputs)
        checks = []
        for name, given in self.arrays.items():
            got, want = outputs[name], real_numbers(f"--expect {name}", given)
            if foreign and got.size == want.size and 1 in (got.ndim, want.ndim):
                got = got.reshape(want.shape)
            if (
                foreign
                and got.dtype.kind + want.dtype.kind == "iu"
                and got.itemsize == want.itemsize
            ):
                got = got.view(f"u{got.itemsize}")
            if got.shape != want.shape:
                raise RefusedError(
                    f"--expect {name} has the shape {list(want.shape)}, and the output has "
                    f"{list(got.shape)}"
                )
            checks.append(self._compare(name, got, want))
        return combined(*checks)

    def _compare(self, name: str, got: Array, want: Array) -> Check:
        default = {numpy_dtype(dtype): rtol for dtype, rtol in _RELATIVE.items()}.get(got.dtype)
        if default is None and got.dtype.kind == "f":
            default = _RELATIVE[DType.F32]
        values, targets = got.astype(np.float64), want.astype(np.float64)
        if default is None:
            is_whole = {got.dtype.kind, want.dtype.kind} <= set("iu")
            wrong, rule = got != want if is_whole else values != targets, "must be equal"
        else:
            rtol = default if self.rtol is None else self.rtol
            atol = _ABSOLUTE if self.atol is None else self.atol
            wrong = ~np.isclose(values, targets, rtol, atol, equal_nan=True)
            rule = f"may differ by --atol {atol:g} plus --rtol {rtol:g} times the expected one"
        with np.errstate(invalid="ignore", over="ignore"):
            errors = np.abs(values - targets)
        largest = float(errors.max(initial=0, where=np.isfinite(errors)))
        if not wrong.any():
            return Check(True, largest)
        first = np.unravel_index(wrong.argmax(), wrong.shape)
        return Check(
            False,
            largest,
            f"{np.count_nonzero(wrong):,} of the {wrong.size:,} values of {name} are not those "
            f"expected, first {name}{list(map(int, first))}: {got[first]} for {want[first]}. "
            f"Its values {rule}",
        )


def combined(*checks: Check | None) -> Check | None:
    """Gives the first check that failed or else the least exact, with the largest error of all."""
    made = [check for check in checks if check is not None]
    if not made:
        return None
    largest = max(check.max_abs_error for check in made)
    shown = min(made, key=lambda check: (check.passed, check.passed and -check.max_abs_error))
    return replace(shown, max_abs_error=largest)
