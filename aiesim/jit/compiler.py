"""Compiles entries to an object file, which it writes to standard output.

python -m aiesim.jit.compiler MODULE.FUNCTION ...

Numba translates each function to LLVM, and LLVM then optimizes them as one module.
"""

# Numba's extension points have no types.
# mypy: disable-error-code="no-untyped-call, untyped-decorator"

from __future__ import annotations

import gc
import sys
from collections.abc import Sequence
from functools import wraps
from pkgutil import resolve_name
from typing import Any

from llvmlite import binding as llvm  # type: ignore[import-untyped]
from numba import cfunc, types
from numba.extending import lower_builtin, register_jitable, type_callable

from aiesim.jit import INNER_FUNCTIONS, INTRINSICS, Entry, Intrinsic
from aiesim.jit.host import target_machine
from aiesim.jit.row_types import RowType

_OPTIONS: dict[str, Any] = {"error_model": "numpy"}  # A division is then not checked.


def object_code(entries: Sequence[Entry[...]]) -> bytes:
    for function in INNER_FUNCTIONS:
        register_jitable(no_cfunc_wrapper=True, no_rewrites=True, **_OPTIONS)(function)
    for intrinsic in INTRINSICS:
        _register(intrinsic)
    module, *others = map(_translate, entries)
    for other in others:
        module.link_in(other)
    names = {entry.name for entry in entries}
    for each in (*module.functions, *module.global_variables):
        if not each.is_declaration and each.name not in names:
            each.linkage = "internal"
    machine = target_machine()
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=3))
    passes.getModulePassManager().run(module, passes)
    _check_self_contained(module)
    return bytes(machine.emit_object(module))


def _translate(entry: Entry[...]) -> Any:
    parameters = (types.int64 if each is int else RowType(each) for each in entry.parameters)
    compiled = cfunc(types.int64(*parameters), **_OPTIONS)(entry.function)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    module.get_function(compiled.native_name).name = entry.name
    return module


def _register(intrinsic: Intrinsic) -> None:
    result = types.int64 if intrinsic.has_result else types.none

    @wraps(intrinsic.function)  # Numba reads the parameters from the typer
    def typer(*arguments: Any) -> Any:
        return result(*[types.int64] * len(arguments))

    type_callable(intrinsic.function)(lambda context: typer)

    @lower_builtin(intrinsic.function, types.VarArg(types.int64))
    def lowering(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return intrinsic.emit(builder, *arguments)


def _check_self_contained(module: Any) -> None:
    """Code that can raise or allocate calls Numba's runtime, which a run will not have loaded."""
    declared = [each.name for each in module.functions if each.is_declaration]
    if needed := [name for name in declared if name.startswith(("numba", "NRT", "Py"))]:
        raise SystemExit(f"compiled code may raise or allocate, as it calls {', '.join(needed)}")


if __name__ == "__main__":
    gc.disable()  # Searching Numba's objects for cycles would take a fifth of the time.
    sys.stdout.buffer.write(object_code([resolve_name(name) for name in sys.argv[1:]]))
    gc.freeze()
