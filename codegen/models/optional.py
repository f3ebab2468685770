"""The public way to run a model, which can be imported where the `onnx` extra is missing."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from codegen.design.examples import find_file
from codegen.design.onnx_models import require_onnx

if TYPE_CHECKING:
    from codegen.models.running import ModelRun


def run_onnx(
    path: str | os.PathLike[str], inputs: Mapping[str, ArrayLike] | None = None, **options: Any
) -> ModelRun:
    """Does what `aiesim run` does with an ONNX model, and returns its `outputs` and its `report`.

    Inputs and outputs have the model's own names and shapes. The options are `dtype`, `shapes`,
    `overrides` of the device and the schedule, and those of `simulate` but for `progress`.
    """
    require_onnx(find_file(path))
    from codegen.models.running import run_model

    return run_model(path, inputs, **options)
