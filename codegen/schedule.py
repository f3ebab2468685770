"""How to compute a workload: what a design may decide. None leaves it to the generator."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from aiesim.dtypes import Rounding

Dataflow = Literal["output_stationary", "a_resident", "b_resident", "resident", "split_n"]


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
class Passes:
    privatize: bool = True
    fold_broadcast: bool = True
    assign_layouts: bool = True


@dataclass(frozen=True)
class Mapping:
    """How one stage is laid on the array."""

    cores: Cores = Cores()
    tile: TileSizes = TileSizes()
    buffers: dict[str, int] = field(default_factory=dict)  # L1 depth by tensor name
    l2_k: int | None = None
    l2_depth: int | None = None
    dataflow: Dataflow | None = None
    loop_order: Literal["mn", "nm"] | None = None  # of the output blocks, outer loop first
    on_chip: bool | None = None  # keep the result in the mem tiles; None does if it is faster


@dataclass(frozen=True)
class Schedule(Mapping):
    """Its mapping holds for every stage, but for what `stages` says of one by name."""

    accumulate: Literal["wide", "output"] = "wide"
    rounding: Rounding = "nearest_even"
    saturate: bool = False
    bfp16: bool = False
    prepacked: tuple[str, ...] = ()  # constant inputs, stored in the order that cores take them
    passes: Passes = Passes()
    stages: dict[str, Mapping] = field(default_factory=dict)

    def of_stage(self, name: str) -> Mapping:
        own = self.stages.get(name, Mapping())
        return Mapping(
            Cores(own.cores.rows or self.cores.rows, own.cores.cols or self.cores.cols),
            TileSizes(
                own.tile.m or self.tile.m, own.tile.n or self.tile.n, own.tile.k or self.tile.k
            ),
            {**self.buffers, **own.buffers},
            own.l2_k or self.l2_k,
            own.l2_depth or self.l2_depth,
            own.dataflow or self.dataflow,
            own.loop_order or self.loop_order,
            self.on_chip if own.on_chip is None else own.on_chip,
        )
