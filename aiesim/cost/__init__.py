"""The cycles that a core spends in one call of a kernel."""

from aiesim.cost.kernels import KernelCost, kernel_cost

__all__ = ["KernelCost", "kernel_cost"]
