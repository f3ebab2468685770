"""An ONNX model as one design, and the settings that a model takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from codegen.design.model import Design, chosen_device, translated_design

_FLOATS = (DType.BF16, DType.F16, DType.F32)
_MOST_NAMED = 5


def require_onnx(path: Path) -> None:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise RefusedError(f"{path}: reading ONNX needs an extra: pip install 'aiesim[onnx]'")


def load_onnx(path: Path, overrides: dict[str, Any]) -> Design:
    """Gives the array's part of a model. The keys `dtype` and `shapes` are as for running it."""
    require_onnx(path)
    from codegen.frontends.onnx.inputs import complete_inputs
    from codegen.frontends.onnx.model import load_model, node_name, operator
    from codegen.frontends.onnx.translation import Translator

    dtype, shapes = float_type(overrides.pop("dtype", None)), overrides.pop("shapes", {})
    if not isinstance(shapes, Mapping):
        raise RefusedError("shapes must give each input's name a shape; use --shape x=1x3x224x224")
    check_overrides(overrides)
    device = chosen_device(overrides)
    model = load_model(path)
    translator = Translator(model, complete_inputs(model, {}, shapes, seed=0)[0], dtype, device)
    segment = translator.next_segment()
    if segment is None:
        raise nothing_to_run(path)
    before = len(translator.hosted)
    translator.on_host |= {e: np.zeros(r.shape, r.element) for e, r in segment.results.items()}
    if translator.next_segment():
        between = translator.hosted[before:]
        cause = (
            f"node {node_name(between[0])} ({operator(between[0])}) runs on the host"
            if between
            else "the host must give a tensor other axes"
        )
        raise RefusedError(
            f"{path}: is several designs, as {cause} between two parts of it. "
            "`aiesim run --out DIR` writes each as DIR/design0/design.yaml and so on"
        )
    design = translated_design(segment.translation, str(path), overrides)
    hosted = [f"{node_name(node)} ({operator(node)})" for node in translator.hosted]
    if not hosted:
        return design
    left_out = (
        f"the design is the array's part of {path}, and leaves out what the host runs: "
        f"{_some(hosted)}. It takes {_some([*segment.inputs])} and gives "
        f"{_some([*design.spec.outputs])}"
    )
    return replace(design, warnings=(*design.warnings, left_out))


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def nothing_to_run(path: Path) -> RefusedError:
    return RefusedError(f"{path}: has no node that the array can run; see docs/onnx.md for those")


def float_type(name: object) -> DType | None:
    if name is None:
        return None
    with suppress(ValueError):
        if (dtype := DType(str(name))) in _FLOATS:
            return dtype
    raise RefusedError(
        f"--dtype {name}: choose from {', '.join(_FLOATS)}. To run in integers, quantise the model"
    )


def check_overrides(overrides: Mapping[str, object]) -> None:
    for key in overrides:
        if key.partition(".")[0] not in ("device", "schedule"):
            raise RefusedError(
                f"--set {key}: a model takes only keys under device and schedule; "
                "--shape gives its sizes, and --dtype its type"
            )
