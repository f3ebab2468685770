"""Measured matmuls, operators and kernel calls: the shipped ones, or a user's."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import MISSING, dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, ClassVar, Literal, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt

from aiesim.documents.model import suggestion
from aiesim.documents.validation import TensorDType, validate
from aiesim.errors import RefusedError
from codegen.calibration.spreadsheet import best_header, read_rows

DATA = Path(__file__).parent / "data"
GEMMS = DATA / "gemm.csv"
KERNELS = DATA / "kernels.csv"
OPERATORS = DATA / "operators.csv"
KERNEL_CALLS = DATA / "kernel_calls.csv"
SHIPPED = GEMMS, KERNELS, OPERATORS, KERNEL_CALLS

_WHOLE = r"[1-9][0-9]{0,2}(?:[,.\s][0-9]{3})+|[1-9][0-9]*"


def extents(text: str) -> tuple[int, ...]:
    """Reads the sizes in `64x32`, or in `1,024`."""
    parts = re.split(r"\s*[x*\N{MULTIPLICATION SIGN}]\s*", re.sub(r"[.,]00?$", "", text.lower()))
    if not all(re.fullmatch(_WHOLE, part) for part in parts):
        raise ValueError(f"must be sizes such as 1024 or 32x128, not {text!r}")
    return tuple(int(re.sub(r"\D", "", part)) for part in parts)


def named_extents(text: str) -> dict[str, int]:
    """Reads the sizes in `rows=2048;n=1024`."""
    pair = rf"([a-z]+) *= *({_WHOLE})(?![0-9])"
    pairs = re.findall(pair, text.lower())
    if re.sub(pair, "", text.lower()).strip(";, ") or len(dict(pairs)) < max(1, len(pairs)):
        raise ValueError(f"must be sizes such as n=4096 or rows=64;n=1024, not {text!r}")
    return {name: extents(size)[0] for name, size in pairs}


_Measured = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Word = Annotated[str, BeforeValidator(str.lower)]
_Extents = Annotated[str, AfterValidator(lambda text: "x".join(map(str, extents(text))))]
_Shape = Annotated[
    str, AfterValidator(lambda text: ";".join(f"{k}={v}" for k, v in named_extents(text).items()))
]


@dataclass(frozen=True, kw_only=True)
class Measurement:
    QUANTITY: ClassVar[str]  # the column that holds what was measured

    machine: _Word = ""
    place: str = field(default="", compare=False)  # file and line

    @property
    def measured(self) -> float:
        value: float = getattr(self, self.QUANTITY)
        return value

    @property
    def group(self) -> Hashable:
        """Tells what the rows that cross-validation leaves out together have in common."""
        raise NotImplementedError

    @property
    def is_matmul(self) -> bool:
        return isinstance(self, TiledProduct) or getattr(self, "kernel", "") == "mm"

    def describe(self) -> str:
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class TiledProduct(Measurement):
    in_dtype: TensorDType
    out_dtype: TensorDType
    tile_m: PositiveInt
    tile_k: PositiveInt
    tile_n: PositiveInt
    bfp16: bool | None = None  # None: for bf16, wherever the device has it

    @property
    def tile(self) -> tuple[int, int, int]:
        return self.tile_m, self.tile_k, self.tile_n

    @property
    def group(self) -> Hashable:
        return self.tile

    def describe(self) -> str:
        return f"{self.in_dtype} to {self.out_dtype}, tile {'x'.join(map(str, self.tile))}"


@dataclass(frozen=True, kw_only=True)
class Gemm(TiledProduct):
    """C[m, n] = A[m, k] @ B on rows x cols cores, output-stationary, timed by the host."""

    QUANTITY = "time_us"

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
class KernelRate(TiledProduct):
    QUANTITY = "macs_per_cycle"

    macs_per_cycle: _Measured


@dataclass(frozen=True, kw_only=True)
class Operator(Measurement):
    """An operator from DRAM to DRAM, each core streaming its own share, timed by the host."""

    QUANTITY = "time_us"

    op: _Word
    dtype: TensorDType
    shape: _Shape
    cols: PositiveInt
    cores: NonNegativeInt
    tile: _Extents  # of one call
    time_us: _Measured
    chip: _Word = ""

    @property
    def group(self) -> Hashable:
        return self.op

    def describe(self) -> str:
        return f"{self.op} {self.dtype} {self.shape}, tile {self.tile} on {self.cores} cores"


@dataclass(frozen=True, kw_only=True)
class KernelCall(Measurement):
    """One call of a kernel on one core, from a trace."""

    QUANTITY = "cycles"

    kernel: _Word
    dtype: _Word  # the inputs' and, after an underscore, the output's if it differs
    size: _Extents
    cycles: _Measured
    options: _Word = ""
    chip: _Word = ""

    @property
    def group(self) -> Hashable:
        return self.kernel

    def describe(self) -> str:
        return " ".join(filter(None, (self.kernel, self.dtype, self.size, self.options)))


@dataclass(frozen=True, kw_only=True)
class TimedDesign(Measurement):
    """Any design, timed by the host."""

    QUANTITY = "time_us"

    design: str  # its file, from the folder of the measurements
    time_us: _Measured

    @property
    def group(self) -> Hashable:
        return self.design

    def describe(self) -> str:
        return self.design

    @property
    def path(self) -> Path:
        return Path(self.place.rpartition(":")[0]).parent / self.design


AnyMeasurement = Gemm | KernelRate | Operator | KernelCall | TimedDesign
KINDS: tuple[type[AnyMeasurement], ...] = Gemm, KernelRate, Operator, KernelCall, TimedDesign
_NUMBERS = {
    "rows",
    "cols",
    "cores",
    "m",
    "k",
    "n",
    "tile_m",
    "tile_k",
    "tile_n",
    "l2_k",
    "c_buffers",
}

M = TypeVar("M", bound=Measurement)


def read_measurements(path: Path, kind: type[M]) -> list[M]:
    required = _required(kind)
    optional = [each.name for each in fields(kind) if each.name not in (*required, "place")]
    rows = read_rows(path, required, optional, sorted({*_NUMBERS, kind.QUANTITY}))
    return [replace(validate(row, kind), place=row.source) for row in rows]


def read_any(path: Path) -> list[AnyMeasurement]:
    """Reads a file's rows as the kind of measurement whose columns its header names best."""
    kind = KINDS[best_header(path, [_required(kind) for kind in KINDS])]
    return read_measurements(path, kind)


def _required(kind: type[Measurement]) -> list[str]:
    return [each.name for each in fields(kind) if each.default is MISSING]


def of_one_machine(rows: Sequence[M], machine: str | None, device_name: str) -> list[M]:
    """Keeps the rows of the machine that is asked for, the only one, or the device's namesake.

    A kernel's trace that names no machine goes with any.
    """
    shared = [row for row in rows if isinstance(row, KernelCall) and not row.machine]
    machines = list(dict.fromkeys(row.machine for row in rows if row not in shared))
    if machine is None and len(machines) <= 1:
        return list(rows)
    wanted = (machine or device_name).lower()
    if wanted in machines:
        return [row for row in rows if row.machine == wanted or row in shared]
    if machine is not None:
        hint = suggestion(machine, machines) if any(machines) else "they have no machine column"
        raise RefusedError(f"the measurements have no machine {machine!r}; {hint}")
    listed = ", ".join(repr(name) for name in machines)
    raise RefusedError(
        f"the measurements are of several machines; pick one with --machine: {listed}"
    )
