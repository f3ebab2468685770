"""Measured matmuls and kernel rates: the shipped ones, or a user's."""

from __future__ import annotations

from dataclasses import MISSING, dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BeforeValidator, Field, PositiveInt

from aiesim.documents.model import suggestion
from aiesim.documents.validation import TensorDType, validate
from aiesim.errors import RefusedError
from codegen.calibration.spreadsheet import read_rows

GEMMS = Path(__file__).parent / "data" / "gemm.csv"
KERNELS = Path(__file__).parent / "data" / "kernels.csv"

_Measured = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_NOT_NUMBERS = ("machine", "in_dtype", "out_dtype", "b_layout", "bfp16")


@dataclass(frozen=True, kw_only=True)
class Measurement:
    machine: Annotated[str, BeforeValidator(str.lower)] = ""
    in_dtype: TensorDType
    out_dtype: TensorDType
    tile_m: PositiveInt
    tile_k: PositiveInt
    tile_n: PositiveInt
    bfp16: bool | None = None  # None: for bf16, wherever the device has it
    place: str = field(default="", compare=False)  # file and line

    @property
    def tile(self) -> tuple[int, int, int]:
        return self.tile_m, self.tile_k, self.tile_n

    def describe(self) -> str:
        return f"{self.in_dtype} to {self.out_dtype}, tile {'x'.join(map(str, self.tile))}"


@dataclass(frozen=True, kw_only=True)
class Gemm(Measurement):
    """C[m, n] = A[m, k] @ B on rows x cols cores, output-stationary, timed by the host."""

    rows: PositiveInt
    cols: PositiveInt
    m: PositiveInt
    k: PositiveInt
    n: PositiveInt
    time_us: _Measured
    b_layout: Annotated[Literal["row", "col"], BeforeValidator(str.lower)] = "row"
    l2_k: PositiveInt | None = None
    c_buffers: PositiveInt = 2

    def describe(self) -> str:
        design = f"{self.m}x{self.k}x{self.n} {super().describe()} on {self.rows}x{self.cols}"
        return design + ", B col" * (self.b_layout == "col") + ", one C" * (self.c_buffers == 1)


@dataclass(frozen=True, kw_only=True)
class KernelRate(Measurement):
    macs_per_cycle: _Measured


M = TypeVar("M", bound=Measurement)


def read_measurements(path: Path, kind: type[M]) -> list[M]:
    columns = {each.name: each.default for each in fields(kind) if each.name != "place"}
    required = [name for name, default in columns.items() if default is MISSING]
    optional = [name for name in columns if name not in required]
    numeric = [name for name in columns if name not in _NOT_NUMBERS]
    rows = read_rows(path, required, optional, numeric)
    return [replace(validate(row, kind), place=row.source) for row in rows]


def of_one_machine(gemms: list[Gemm], machine: str | None, device_name: str) -> list[Gemm]:
    """The rows of the machine that is asked for, of the only one, or of the device's namesake."""
    machines = list(dict.fromkeys(gemm.machine for gemm in gemms))
    if machine is None and len(machines) == 1:
        return gemms
    wanted = (machine or device_name).lower()
    if wanted in machines:
        return [gemm for gemm in gemms if gemm.machine == wanted]
    if machine is not None:
        hint = suggestion(machine, machines) if any(machines) else "they have no machine column"
        raise RefusedError(f"the measurements have no machine {machine!r}; {hint}")
    listed = ", ".join(repr(name) for name in machines)
    raise RefusedError(
        f"the measurements are of several machines; pick one with --machine: {listed}"
    )
