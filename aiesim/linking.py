"""Compiles the functions that only compiled code calls, without optimizing each by itself.

Numba's `register_jitable` optimizes a function and makes machine code of it together with all that
it calls, so a leaf is optimized again for every caller above it. Here a callee is only translated
to LLVM, and the entry function optimizes everything once. That halves the first run's wait.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from numba.core import compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin


class _Fragment(JITCodeLibrary):
    """One function's LLVM module, which the entry function links with those of its callees."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def with_callees(self) -> list[Any]:
        return [self, *self._linking_libraries]


def register(function: Callable[..., Any], options: Mapping[str, Any]) -> None:
    """Lets compiled code call `function`, with positional arguments."""

    @cache
    def translate(argument_types: tuple[Any, ...]) -> Any:
        flags: Any = compiler.Flags()
        cpu_target.options.parse_as_flags(flags, {"nopython": True, **options})
        flags.no_compile = flags.no_cpython_wrapper = flags.no_rewrites = True
        context = cpu_target.target_context
        library = _Fragment(context.codegen(), function.__qualname__)  # type: ignore[no-untyped-call]
        return compiler.compile_extra(
            cpu_target.typing_context, context, function, argument_types, None, flags, {}, library
        )

    class Typing(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return translate(tuple(map(types.unliteral, arguments))).signature

    templates.infer_global(function, types.Function(Typing))

    def call(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = translate(tuple(signature.args))
        context.add_linking_libs(result.library.with_callees())
        return context.call_internal(builder, result.fndesc, signature, arguments)

    lower_builtin(function, types.VarArg(types.Any))(call)
