"""What MLIR does not say: the flags with which AMD's tools compiled it and its stock kernels."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, get_args

from aiesim.dtypes import Rounding
from aiesim.errors import RefusedError

Order = Literal["row", "column"]
Allocator = Literal["bank-aware", "basic-sequential"]


@dataclass(frozen=True, kw_only=True)
class StockOptions:
    """The defaults are those of mlir-aie's own makefiles."""

    instruction: tuple[int, int, int] | None = None  # r, s, t; None is the device's for the types
    b_order: Order = "row"  # `column` is B_COL_MAJ
    c_order: Order = "row"  # `column` is C_COL_MAJ
    bfp16: bool = False  # AIE_API_EMULATE_BFLOAT16_MMUL_WITH_BFP16
    rounding: Rounding | None = None  # None is floor, the reset state, or nearest_even with bfp16
    alloc_scheme: Allocator = "bank-aware"  # aiecc's --alloc-scheme
    ctrl_pkt_overlay: bool = False  # aiecc's --generate-ctrl-pkt-overlay

    @classmethod
    def from_settings(cls, settings: Mapping[str, object]) -> StockOptions:
        """Reads keys such as `stock.b_order`. An instruction may also be written `4x8x4`."""
        known = [f"stock.{field.name}" for field in fields(cls)]
        values: dict[str, Any] = {}
        for key, value in settings.items():
            if key not in known:
                raise RefusedError(
                    f"{key} is not a setting of an MLIR-AIE file, which is a finished program; "
                    f"it has only {', '.join(known)}"
                )
            if isinstance(value, str) and re.fullmatch(r"\d{1,4}(x\d{1,4})+", value):
                value = [int(size) for size in value.split("x")]
            values[key.removeprefix("stock.")] = tuple(value) if isinstance(value, list) else value
        return cls(**values)

    def __post_init__(self) -> None:
        choices = {
            "b_order": get_args(Order),
            "c_order": get_args(Order),
            "rounding": get_args(Rounding),
            "alloc_scheme": get_args(Allocator),
        }
        for name, allowed in choices.items():
            value = getattr(self, name)
            if value not in allowed and (name, value) != ("rounding", None):
                raise RefusedError(f"{name} is {value!r}; use {' or '.join(allowed)}")
        for name in ("bfp16", "ctrl_pkt_overlay"):
            if not isinstance(getattr(self, name), bool):
                raise RefusedError(f"{name} is {getattr(self, name)!r}; use true or false")
        shape = self.instruction
        if shape is not None and not (
            isinstance(shape, tuple | list)
            and len(shape) == 3
            and all(isinstance(size, int) and size > 0 for size in shape)
        ):
            raise RefusedError(f"the instruction is {shape!r}; give r, s and t, such as (4, 8, 4)")
