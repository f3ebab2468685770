"""The table of elementwise operations. docs/architecture.md shows how to add one."""

from aiesim.ops import arithmetic, exponentials, sigmoids
from aiesim.ops.model import Op

_FAMILIES = arithmetic, exponentials, sigmoids

OPS: dict[str, Op] = {op.name: op for family in _FAMILIES for op in family.ENTRIES}
INTRINSICS: dict[str, Op] = {op.name: op for family in _FAMILIES for op in family.INTRINSICS}


def find_op(name: str) -> Op:
    return OPS.get(name) or INTRINSICS[name]
