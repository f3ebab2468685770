"""From MLIR-AIE text to a Program.

`syntax` parses with xDSL, taught our `formats` by `dialect`, and gives plain `nodes`. `module`
and `device` then drive one reader for each part of the dialect.
"""

from aiesim.mlir.parsing.module import parse_program

__all__ = ["parse_program"]
