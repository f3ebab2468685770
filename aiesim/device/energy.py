"""The constants of the energy model."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class EnergySpec:
    basis: str  # how far the figures were measured, which every report repeats
    mac_pj: dict[str, float]  # of one MAC of a native instruction, by operand types: "i8_i4"
    matrix_cycle_pj: float  # of one cycle of the vector unit in any other matrix instruction
    vector_op_pj: float  # of any other operation on a whole vector
    l1_byte_pj: float  # read or written, by a core or a DMA
    l2_byte_pj: float
    link_byte_pj: float  # from one switch to the next
    dram_byte_pj: float
    core_mw: float  # static, for each core that is built, whether or not it is used
    memory_mib_mw: float  # static, for each MiB of L1 and L2
