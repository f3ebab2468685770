"""The Report. Its JSON form is a stored format: add keys freely, and migrate any other change."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from aiesim.device.model import Tile, TileKind
from aiesim.program.labels import Allocation, LoopLabel, TensorLabel
from aiesim.report.storage import from_plain, to_plain

SCHEMA = 1

Bound = Literal["compute", "dram", "stream", "overhead"]


@dataclass(frozen=True)
class DeviceSummary:
    name: str
    clock_mhz: float
    columns: int
    row_kinds: tuple[TileKind, ...]  # from row 0 up
    memory_bytes: dict[str, int]  # by tile kind
    banks: dict[str, int]  # by tile kind
    stream_bytes_per_cycle: int
    mean_error_percent: float | None = None  # over the rows that were fitted; None: uncalibrated
    accuracy: str = ""  # how far this run's time can be trusted, in sentences
    held_out_error_percent: float | None = None  # for the measured kinds of work in this run
    unmeasured_share: float | None = None  # of the time, which no measurement covers
    energy_basis: str = ""  # how far the energy figures were measured


@dataclass(frozen=True)
class PlacedBuffer:
    name: str
    allocation: str | None
    tile: Tile
    address: int
    bytes: int
    stage: int


@dataclass(frozen=True)
class Traffic:
    """Bytes delivered, so a broadcast counts once for each receiver."""

    l3_to_l2: int = 0
    l2_to_l1: int = 0
    l1_to_l2: int = 0
    l2_to_l3: int = 0
    l3_to_l1: int = 0
    l1_to_l3: int = 0
    other: int = 0


@dataclass(frozen=True)
class LinkTraffic:
    source: Tile
    target: Tile
    bytes: int
    stage: int
    ports: int = 0  # that lead from the source to the target; 0 in a report that did not say
    busiest_stream_bytes: int = 0  # of the one sender that moved most over this link


@dataclass(frozen=True)
class HostStep:
    what: str
    bytes: int
    time_us: float


@dataclass(frozen=True)
class Activity:
    """Where the cycles of a core or a DMA channel went. They sum to those of its stage."""

    name: str
    kind: Literal["core", "MM2S", "S2MM", "host"]
    tile: Tile | None
    stage: int
    busy: int
    # By reason: "buffer NAME", "back-pressure", "no data", "DRAM", "bank conflict", "idle", ...
    waits: dict[str, int]
    bytes: int = 0


@dataclass(frozen=True)
class StageReport:
    name: str
    start_cycle: int
    cycles: int
    reconfiguration_us: float  # before this stage
    macs: int
    executed_macs: int  # with padding and repeated tiles
    cores: int
    idle_cores: tuple[Tile, ...]
    schedule: dict[str, Any]
    allocations: tuple[Allocation, ...]
    loops: tuple[LoopLabel, ...]
    traffic: Traffic
    conversions: tuple[str, ...]
    notes: tuple[str, ...]
    time_us: float | None = None  # its cycles and the switch before it; None in older reports
    bound: Bound | None = None
    utilization: float | None = None


@dataclass(frozen=True)
class KernelReport:
    name: str
    stage: int
    calls: int  # on all cores
    cycles: float  # inside one call, on average


@dataclass(frozen=True)
class Roofline:
    peak_macs_per_cycle: float  # of the cores in use
    dram_bytes_per_cycle: float
    macs_per_dram_byte: float
    cycles: int  # the fewest that peak compute and peak DRAM bandwidth allow


@dataclass(frozen=True)
class Series:
    """Quantities over time, in equal bins."""

    bin_cycles: int
    dram_read_bytes: tuple[int, ...]
    dram_write_bytes: tuple[int, ...]
    l2_bytes: tuple[int, ...]  # read and written by the mem tiles' DMAs
    l1_bytes: tuple[int, ...]  # read and written by the core tiles' DMAs
    core_busy_cycles: tuple[int, ...]


@dataclass(frozen=True)
class Check:
    passed: bool
    max_abs_error: float
    failure: str | None = None
    allowed_error: float | None = None  # at the element that has the largest error


@dataclass(frozen=True)
class Suggestion:
    """A change to a design's schedule that was simulated, and is faster."""

    text: str
    set: dict[str, Any]  # dotted keys and their values, as `--set` takes them
    time_us: float


@dataclass(frozen=True)
class Report:
    device: DeviceSummary
    cycles: int
    time_us: float
    dispatch_us: float
    macs: int
    utilization: float
    kernel_macs_per_cycle: float
    bound: Bound
    verdict: str  # the bound, the resource behind it and the gap to the roofline, in a sentence
    advice: tuple[str, ...]  # the suggestions' texts, or why there are none
    roofline: Roofline
    allocations: tuple[Allocation, ...]
    buffers: tuple[PlacedBuffer, ...]
    traffic: Traffic
    links: tuple[LinkTraffic, ...]
    host_steps: tuple[HostStep, ...]
    l3_scratch_bytes: int
    layout_conversions: int
    roles: dict[str, str]
    tensors: dict[str, TensorLabel]
    stages: tuple[StageReport, ...]
    activity: tuple[Activity, ...]
    series: Series
    warnings: tuple[str, ...] = ()
    check: Check | None = None
    schema: int = SCHEMA
    # A key that is added needs a default, which is what a report stored without it then has.
    energy_uj: float | None = None  # None: the device has no energy figures
    energy: dict[str, float] = field(default_factory=dict)  # its parts
    kernels: tuple[KernelReport, ...] = ()
    toolchain: tuple[str, ...] = ()  # what AMD's compiler would refuse in the program
    suggestions: tuple[Suggestion, ...] = ()  # the fastest first
    runs: int = 1  # dispatches without a reset; all times and counts are those of the first

    @property
    def all_warnings(self) -> tuple[str, ...]:
        """Gives the warnings about the run, and then those about AMD's compiler."""
        return (*self.warnings, *self.toolchain)

    def dram_bytes(self) -> tuple[int, int]:
        """Counts the bytes read from DRAM, a broadcast only once, and those written to it."""
        shims = [each for each in self.activity if each.tile and each.tile.row == 0]
        read = sum(each.bytes for each in shims if each.kind == "MM2S")
        return read, sum(each.bytes for each in shims) - read

    def to_dict(self) -> dict[str, Any]:
        """Gives the report in plain JSON types. A tile is [col, row]."""
        return {"schema": self.schema, **to_plain(self)}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Report:
        """Undoes `to_dict`. Keys that this release does not know are left out."""
        return from_plain(cls, stored, SCHEMA)


@dataclass(frozen=True)
class Span:
    """What a core or a channel did for a while: `name` is its work, or its reason for waiting."""

    activity: int  # index into Report.activity
    start_cycle: int
    cycles: int
    name: str
    waiting: bool
    ended_by: int | None = None  # the activity that ended this wait, if one did


@dataclass(frozen=True)
class Trace:
    spans: tuple[Span, ...] = field(repr=False)
    cut_at_cycle: int | None  # where recording first stopped, if it reached its bound
    # The cycles that were not recorded: of each stage that used up its share, from there on.
    gaps: tuple[range, ...] = ()
