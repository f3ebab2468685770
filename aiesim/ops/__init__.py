"""The elementwise operations, which designs, kernels, MLIR text, prices and C++ all share."""

from aiesim.ops.model import WORKING_TYPES, Combiner, Op, Signature, working_type
from aiesim.ops.table import OPS, find_op

__all__ = ["OPS", "WORKING_TYPES", "Combiner", "Op", "Signature", "find_op", "working_type"]
