"""Scratchpad parameters: numbers that the host program sets before each dispatch.

They are constants of the Program. What is kept of their way to a core is the lock on which the
core waits until the sequence has synchronised them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from aiesim.arrays import numpy_dtype
from aiesim.device.model import Tile
from aiesim.dtypes import DType
from aiesim.mlir.parsing.arguments import Numbers
from aiesim.mlir.parsing.nodes import OpNode
from aiesim.mlir.parsing.stage import UNASSIGNED, StageBuilder, declare, look_up
from aiesim.program.fabric import Lock, UseLock
from aiesim.program.model import SetLock

PARAMETER, READ = "aiex.scratchpad_parameter", "aiex.read_scratchpad_parameter"
SYNC, UPDATE = "aiex.sync_scratchpad_parameters_from_host", "aiex.npu.update_from_scratchpad"

_PREAMBLE = "emit_parameter_sync_preamble"
_CORE_BITS = 30  # the firmware clears the lowest two bits of what it writes
_UPDATES: dict[str, Callable[[int, int], int]] = {
    "incr": int.__add__,
    "decr": int.__sub__,
    "mul": int.__mul__,
}


def substitute_parameters(module: OpNode, numbers: Numbers) -> None:
    """Puts the user's values in the place of each parameter and entry of the scratchpad."""
    declared: dict[str, OpNode] = {}
    for op in module.body().ops:
        if op.name == PARAMETER:
            declare(op, declared, op)
            op.discard()

    def value(op: OpNode, key: str) -> float:
        name = op.get(key, str)
        parameter = look_up(op, name, declared, f"`{PARAMETER}`")
        return numbers.get(parameter, parameter.get("type", str), name)

    for op in module.walk():
        if op.name == READ:
            op.results[0].meaning = _as_read(op, value(op, "parameter"))
        elif op.name == UPDATE:
            entry = int(numbers.get(op, "i32", f"scratchpad{op.get('state_table_idx', int)}"))
            update = _UPDATES[op.choice("func", _UPDATES) if "func" in op.fields else "incr"]
            op.fields["delta"] = update(entry, op.get("func_arg", int, 0))
        elif "offset_parameter" in op.fields:
            op.fields["offset_parameter"] = value(op, "offset_parameter")


def _as_read(op: OpNode, value: float) -> float:
    op.ignore("buffer")
    type = op.results[0].type
    if type == "bf16":
        return float(np.array(value, numpy_dtype(DType.BF16)))
    if type == "i32" and not 0 <= value < 2**_CORE_BITS:
        raise op.error(
            f"would read {value}, and only {_CORE_BITS} bits of a parameter reach a core"
        )
    return value


def wait_for_parameters(stage: StageBuilder, core: OpNode) -> tuple[UseLock, ...]:
    """Gives the statements that mlir-aie puts before the code of a core that reads a parameter."""
    if not core.get(_PREAMBLE, bool, any(op.name == READ for op in core.walk())):
        return ()
    name = stage.lock_names.fresh("parameters_lock")
    stage.locks.append(Lock(name, core.get("tile", Tile), UNASSIGNED, line=core.line))
    stage.parameter_locks.append(name)
    return (UseLock(name, "acquire", 1, line=core.line),)


def syncs_at_start(sequence: OpNode) -> bool:
    if _PREAMBLE in sequence.fields:
        return sequence.get(_PREAMBLE, bool)
    return all(op.name != SYNC for op in sequence.body().ops)


def sync(stage: StageBuilder, op: OpNode) -> Iterator[SetLock]:
    return (SetLock(name, 1, line=op.line) for name in stage.parameter_locks)
