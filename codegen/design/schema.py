"""The JSON Schema of a design, for editors."""

from __future__ import annotations

from typing import Any

from pydantic import TypeAdapter

from aiesim.device.loading import builtin_names
from aiesim.dtypes import TENSOR_DTYPES
from codegen.design.format import VERSION, WrittenDesign
from codegen.workload.parsing import FUNCTIONS
from codegen.workload.printing import LEVELS

_DESCRIPTIONS = {
    "version": "The format of this file.",
    "device": "A built-in device, a device file, or {base: NAME, ...} with what differs.",
    "dims": "Dims in memory order, outermost first; or, for the workload, their sizes.",
    "strides": "In elements, one for each dim. Dense if left out.",
    "value": f"Tensors, subscripts, numbers, {' '.join(LEVELS)} and {', '.join(FUNCTIONS)}.",
    "same_as": "Another input, whose array this one reads under other dims.",
    "temporaries": "Defined like outputs, but not returned.",
    "block": "One core's extent, by dim.",
    "spread": "The dims that lie along the rows of cores, and along the columns.",
    "order": "The dims of the loops over blocks, outermost first.",
    "tile": "One core's tile, by role: shorthand for `block`.",
    "buffers": "L1 depth by tensor name.",
    "l2_k": "The extent of K fetched from DRAM into L2 at a time.",
    "accumulate": "`output` narrows the sum after every k tile, as AMD's stock kernels do.",
    "bfp16": "Run bf16 through block floating point.",
    "math": "`fast` takes the chip's bf16 operands and approximations, as AMD's kernels do.",
    "switch": "How stages are joined: in one instruction stream, by xclbin, or by context.",
}


def design_schema() -> dict[str, Any]:
    schema = TypeAdapter(WrittenDesign).json_schema()
    definitions = schema["$defs"]
    # Listed names are what an editor offers; the loader takes other spellings too.
    definitions["DType"] = _offering([str(dtype) for dtype in TENSOR_DTYPES])
    definitions["DefinitionSpec"]["properties"]["value"]["type"] = ["string", "number"]
    schema["properties"]["device"] = _offering(list(builtin_names()), {"type": "object"})
    schema["properties"]["version"]["maximum"] = VERSION
    for section in (schema, *definitions.values()):
        if "properties" in section:
            section["additionalProperties"] = False
            for key, entry in section["properties"].items():
                _document(key, entry)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _offering(names: list[str], *others: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [{"enum": names}, {"type": "string"}, *others]}


def _document(key: str, entry: dict[str, Any]) -> None:
    entry.pop("title", None)
    if key in _DESCRIPTIONS:
        entry["description"] = _DESCRIPTIONS[key]
    for choice in (entry, *entry.get("anyOf", ())):
        if choice.get("type") == "integer":
            choice["minimum"] = 1
