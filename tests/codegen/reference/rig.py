"""Designs in a few words, and a plain model of a core that adds one product at a time."""

from dataclasses import dataclass
from math import prod

import ml_dtypes
import numpy as np

from aiesim.arrays import numpy_dtype, random_array
from aiesim.device.model import Tile
from aiesim.dtypes import DType
from codegen.compiled import Compiled, Reduction
from codegen.design.loading import load_design
from codegen.reference.check import check_results
from codegen.schedule import Schedule
from codegen.workload.model import factors, walk

BF16 = ml_dtypes.bfloat16
F32 = np.float32


@dataclass
class Case:
    """Tensors are written `name: "dims dtype [= value]"`, and those named T... are temporaries."""

    sizes: dict
    tensors: dict
    accumulator: str = "f32"
    stored: str | None = None
    tile_k: int = 64
    bfp16: bool = False
    order: tuple | None = None
    rounding: str = "nearest_even"
    saturate: bool = False
    math: str = "exact"
    parts: int = 1
    listed: bool = True  # whether the products run on a matrix instruction

    def __post_init__(self):
        sections = {"inputs": {}, "temporaries": {}, "outputs": {}}
        for name, text in self.tensors.items():
            head, _, value = text.partition(" = ")
            dims, _, dtype = head.rpartition(" ")
            section = "inputs" if not value else "temporaries" if name[0] == "T" else "outputs"
            entry = {"dims": list(dims), "dtype": dtype}
            sections[section][name] = entry | ({"value": value} if value else {})
        design = load_design({"device": "npu1", "workload": {"dims": self.sizes, **sections}})
        self.workload = design.workload()
        self.inputs = {
            tensor.name: random_array(tensor.name, self.workload.shape(tensor), tensor.dtype)
            for tensor in self.workload.inputs
        }

    def reduction(self, product):
        terms = prod(self.sizes[dim] for dim in product.over)
        order = self.order or ((product.over, terms + -terms % self.tile_k, 1),)
        types = DType(self.accumulator), DType(self.stored or self.accumulator)
        return Reduction(*types, self.bfp16, self.tile_k, order, self.parts)

    def check(self, **outputs):
        reductions = {
            (tensor.name, node): self.reduction(node)
            for tensor in self.workload.definitions
            for node in walk(tensor.value)
            if self.listed and factors(node)
        }
        compiled = Compiled(None, reductions, lambda _, index: (index[:2], Tile(1, 2)), ())
        typed = {
            name: np.asarray(array).astype(numpy_dtype(self.workload.tensors[name].dtype))
            for name, array in outputs.items()
        }
        schedule = Schedule(rounding=self.rounding, saturate=self.saturate, math=self.math)
        found = check_results(self.workload, compiled, schedule, self.inputs, typed)
        self.warnings = found.warnings
        return found.check

    def passes(self, **outputs):
        return self.check(**outputs).passed


def matmul(m, n, k, operands="bf16", result="f32", value="A @ B", **options):
    tensors = {"A": f"mk {operands}", "B": f"kn {operands}", "C": f"mn {result} = {value}"}
    return Case({"m": m, "n": n, "k": k}, tensors, **options)


def core_sum(a, b, narrow=lambda total: total, tile_k=64, skip=None):
    total = np.zeros((a.shape[0], b.shape[1]), F32)
    a, b = a.astype(F32), b.astype(F32)
    with np.errstate(all="ignore"):
        for tile, start in enumerate(range(0, a.shape[1], tile_k)):
            for k in range(start, min(start + tile_k, a.shape[1])) if tile != skip else ():
                total += np.outer(a[:, k], b[k])
            total = narrow(total).astype(F32)
    return total


def to_bf16(array):
    return array.astype(BF16)


def floor_to_bf16(array):
    bits = array.astype(F32).view(np.uint32)
    return ((bits + np.where(array < 0, 0xFFFF, 0).astype(np.uint32)) >> 16 << 16).view(F32)
