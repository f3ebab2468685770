"""The cycles that a core spends in one call of a kernel, and the operations that it does."""

from aiesim.cost.kernels import KernelCost, chosen_loop, kernel_cost, kernel_operations
from aiesim.cost.slots import counted_cycles

__all__ = ["KernelCost", "chosen_loop", "counted_cycles", "kernel_cost", "kernel_operations"]
