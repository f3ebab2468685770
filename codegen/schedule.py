"""How to compute a workload: what a design may decide. None leaves it to the generator."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Literal

from aiesim.dtypes import Rounding
from aiesim.program.model import Switching

Dataflow = Literal["output_stationary", "a_resident", "b_resident", "resident", "split_n"]
LoopOrder = Literal["mn", "nm"]


@dataclass(frozen=True)
class Cores:
    rows: int | None = None
    cols: int | None = None


@dataclass(frozen=True)
class TileSizes:
    m: int | None = None
    n: int | None = None
    k: int | None = None


@dataclass(frozen=True)
class Spread:
    """The dims whose tiles lie across the array."""

    rows: tuple[str, ...] | None = None
    cols: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Passes:
    privatize: bool = True
    fold_broadcast: bool = True
    assign_layouts: bool = True
    share: bool = True


@dataclass(frozen=True)
class Mapping:
    """How one stage is laid on the array."""

    cores: Cores = Cores()
    tile: TileSizes = TileSizes()
    buffers: dict[str, int] = field(default_factory=dict)  # L1 depth by tensor name
    l2_k: int | None = None
    l2_depth: int | None = None
    dataflow: Dataflow | None = None
    loop_order: LoopOrder | None = None  # of the output blocks, outer loop first
    on_chip: bool | None = None  # keep the result in the mem tiles; None does if it is faster
    stream: bool | None = None  # run at once with the next stage, and stream the result to it
    strips: bool | None = None  # false keeps the temporaries that it uses as they are written
    block: dict[str, int] = field(default_factory=dict)  # one core's extent by dim
    spread: Spread = Spread()
    order: tuple[str, ...] | None = None  # of the loops over blocks, outermost first


@dataclass(frozen=True)
class Schedule(Mapping):
    """Its mapping holds for every stage, but for what `stages` says of one by name."""

    accumulate: Literal["wide", "output"] = "wide"
    rounding: Rounding = "nearest_even"
    saturate: bool = False
    bfp16: bool = False
    math: Literal["exact", "fast"] = "exact"  # fast: bf16 operands, and the chip's approximations
    switch: Switching = "fused"  # how stages are joined
    prepacked: tuple[str, ...] = ()  # constant inputs, stored in the order that cores take them
    passes: Passes = Passes()
    stages: dict[str, Mapping] = field(default_factory=dict)

    def of_stage(self, name: str) -> Mapping:
        """Gives the stage's own keys, and the common ones wherever it has none."""
        own = self.stages.get(name, Mapping())
        keys = (key.name for key in fields(Mapping))
        return Mapping(**{key: _overlaid(getattr(self, key), getattr(own, key)) for key in keys})


def _overlaid(common: Any, own: Any) -> Any:
    if isinstance(own, dict):
        return {**common, **own}
    if is_dataclass(own):
        return replace(common, **{key: e for key, e in vars(own).items() if e is not None})
    return common if own is None else own
