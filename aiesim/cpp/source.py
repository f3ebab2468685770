"""A C++ file of kernels, as the user names it."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from aiesim.errors import RefusedError


@dataclass(frozen=True)
class KernelFile:
    """C++ whose `extern "C"` functions are the ones that a program declares.

    `flags` go to the compiler. `cycles` gives the measured time of a call by the function's name,
    in place of the prediction from its operations.
    """

    path: str | os.PathLike[str]
    flags: Sequence[str] = ()
    cycles: Mapping[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.flags, str):
            raise RefusedError(f"the flags of {self.path} are one string; give a list of them")
        for name, cycles in self.cycles.items():
            if not isinstance(cycles, int) or cycles < 1:
                raise RefusedError(f"{name} takes {cycles!r} cycles; give a whole number above 0")
