"""Turns a workload into a program for an AI Engine array. The names in `__all__` are public."""

from typing import TYPE_CHECKING

from aiesim.lazy import lazy_getattr

if TYPE_CHECKING:
    from codegen.design.loading import load_design
    from codegen.export.project import export_design
    from codegen.models.optional import run_onnx
    from codegen.pipeline import generate
    from codegen.running import run_design
    from codegen.tuning.tuner import tune
else:
    __getattr__ = lazy_getattr(
        __name__,
        {
            "export_design": "codegen.export.project",
            "generate": "codegen.pipeline",
            "load_design": "codegen.design.loading",
            "run_design": "codegen.running",
            "run_onnx": "codegen.models.optional",
            "tune": "codegen.tuning.tuner",
        },
    )

__all__ = ["export_design", "generate", "load_design", "run_design", "run_onnx", "tune"]


def __dir__() -> list[str]:
    return __all__
