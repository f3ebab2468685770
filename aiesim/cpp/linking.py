"""Finds what a program's declared functions stand for among the kernels that the user gave."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from aiesim.cpp.building import build_libraries
from aiesim.cpp.runtime import MAX_ARGUMENTS, MAX_FLOAT_ARGUMENTS
from aiesim.cpp.source import KernelFile
from aiesim.device.model import Device
from aiesim.errors import RefusedError
from aiesim.program.kernels import CppFunction, External

UserKernel = External | KernelFile | str | os.PathLike[str]

# How runtime.cc passes a scalar of each MLIR type. A buffer's letter is b.
_LETTERS = {"bf16": "h", "f32": "f", "index": "i"}
_LETTERS |= {f"{kind}{bits}": "i" for kind in ("i", "ui", "si") for bits in (1, 8, 16, 32, 64)}


def architecture_of(device: Device) -> int:
    """Gives the `__AIE_ARCH__` that a device's kernels are compiled with."""
    if device.core.neighbours == "checkerboard":
        raise RefusedError(
            f"{device.name} has first-generation cores, for which aiesim has no aie_api; write "
            "the kernel in Python, as an aiesim.External"
        )
    return 21 if device.core.vector_bits >= 512 else 20


class UserKernels:
    """The Python functions and the C++ files that a user gives for a program."""

    def __init__(self, kernels: Iterable[UserKernel]) -> None:
        if isinstance(kernels, External | KernelFile | str | os.PathLike):
            raise RefusedError("`kernels` takes a list, even of one; write kernels=[...]")
        kernels = list(kernels)
        self._externals = {each.name: each for each in kernels if isinstance(each, External)}
        self._files = [
            each if isinstance(each, KernelFile) else KernelFile(each)
            for each in kernels
            if not isinstance(each, External)
        ]
        self._libraries: dict[Path, KernelFile] = {}
        self._found: set[str] = set()

    def build(self, device: Device) -> None:
        """Compiles the files for the device's cores, unless that has been done."""
        if self._files and not self._libraries:
            libraries = build_libraries(self._files, architecture_of(device))
            self._libraries = dict(zip(libraries, self._files, strict=True))

    def find(
        self, name: str, types: Sequence[str], link_with: str | None = None
    ) -> External | None:
        """Finds a declaration's kernel. Of several files that define it, `link_with` picks one."""
        if name in self._externals or not self._files:
            return self._externals.get(name)
        found = [(path, file) for path, file in self._libraries.items() if _defines(path, name)]
        stem = Path(link_with or "").stem
        found = [(path, file) for path, file in found if Path(file.path).stem == stem] or found
        if not found:
            raise RefusedError(
                f'there is no `extern "C"` function {name} in '
                f"{' or '.join(str(file.path) for file in self._files)}; check the flags that "
                "the file needs, or add the right one with --kernel"
            )
        if len(found) > 1:
            raise RefusedError(
                f"{name} is in {' and in '.join(str(file.path) for _, file in found)}; give only "
                "one of them, or name it in the declaration's `link_with`"
            )
        library, file = found[0]
        self._found.add(name)
        function = CppFunction(library, name, _parameters(name, types))
        return External(name, function, file.cycles.get(name, 0))

    def refuse_unused(self, device: Device) -> None:
        """A file that nothing calls is still built, so that its mistakes are not passed over."""
        self.build(device)
        if unknown := {name for file in self._files for name in file.cycles} - self._found:
            raise RefusedError(
                f"cycles are given for {min(unknown)}, which the program never calls"
            )


def _defines(library: Path, name: str) -> bool:
    """Loading runs none of the user's code. A name may also be found in the C library."""
    symbol = getattr(ctypes.CDLL(str(library)), name, None) if name.isidentifier() else None
    if symbol is None:
        return False
    origin = (ctypes.c_char_p * 4)()  # a Dl_info, whose first field is the file's name
    ctypes.CDLL(None).dladdr(symbol, origin)
    return origin[0] == os.fsencode(library)


def _parameters(name: str, types: Sequence[str]) -> str:
    letters = ["b" if each.startswith("memref") else _LETTERS.get(each) for each in types]
    if None in letters:
        raise RefusedError(
            f"{name} takes a {types[letters.index(None)]}; a C++ kernel can be given buffers, "
            "integers, bf16 and f32"
        )
    if len(letters) > MAX_ARGUMENTS or letters.count("f") > MAX_FLOAT_ARGUMENTS:
        raise RefusedError(
            f"{name} takes too many arguments; a C++ kernel can be given {MAX_ARGUMENTS}, of which "
            f"{MAX_FLOAT_ARGUMENTS} may be f32"
        )
    return "".join(map(str, letters))
