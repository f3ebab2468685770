"""A cycle-approximate simulator of AMD AI Engine arrays. The names in `__all__` are public."""

from typing import TYPE_CHECKING

from aiesim.errors import CapacityError, Error, RefusedError, RunError
from aiesim.lazy import lazy_getattr

if TYPE_CHECKING:
    from aiesim.cpp.harness import KernelHarness
    from aiesim.cpp.source import KernelFile
    from aiesim.device.loading import load_device
    from aiesim.mlir.parsing import parse_program
    from aiesim.mlir.printing import print_program
    from aiesim.mlir.stock_options import StockOptions
    from aiesim.program.kernels import External
    from aiesim.report.model import Report
    from aiesim.simulation import simulate
else:
    __getattr__ = lazy_getattr(
        __name__,
        {
            "External": "aiesim.program.kernels",
            "KernelFile": "aiesim.cpp.source",
            "KernelHarness": "aiesim.cpp.harness",
            "Report": "aiesim.report.model",
            "StockOptions": "aiesim.mlir.stock_options",
            "load_device": "aiesim.device.loading",
            "parse_program": "aiesim.mlir.parsing",
            "print_program": "aiesim.mlir.printing",
            "simulate": "aiesim.simulation",
        },
    )

__version__ = "0.1.0"

__all__ = [
    "CapacityError",
    "Error",
    "External",
    "KernelFile",
    "KernelHarness",
    "RefusedError",
    "Report",
    "RunError",
    "StockOptions",
    "load_device",
    "parse_program",
    "print_program",
    "simulate",
]


def __dir__() -> list[str]:
    return __all__
