"""From a Program to MLIR-AIE text. Nothing here imports xDSL."""

from aiesim.mlir.printing.module import print_program

__all__ = ["print_program"]
