"""The CPU that this process runs on, as LLVM sees it."""

from functools import cache
from typing import Any

from llvmlite import binding as llvm  # type: ignore[import-untyped]


@cache
def cpu_features() -> str:
    """Lists the CPU's extensions, as in `+avx2,-avx512f`."""
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # on some systems LLVM goes by the CPU's name alone
        return ""


def target_machine() -> Any:
    """Makes a code generator for this CPU. An engine that is given one takes it over."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(llvm.get_host_cpu_name(), cpu_features(), opt=3, jit=True)
