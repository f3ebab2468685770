"""Compiles kernel files into shared libraries for the host, and keeps the results in a cache."""

from __future__ import annotations

import codecs
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from aiesim.cpp.source import KernelFile
from aiesim.documents.files import cache_folder
from aiesim.errors import RefusedError

INCLUDE = Path(__file__).with_name("include")
RUNTIME = Path(__file__).with_name("runtime")

_COMMON_FLAGS = ("-std=c++20", "-O2", "-fPIC", "-U_FORTIFY_SOURCE", f"-I{INCLUDE}")
_OWN_FLAGS = (*_COMMON_FLAGS, "-fvisibility=hidden", "-fno-strict-aliasing")
_KERNEL_FLAGS = (
    *_COMMON_FLAGS,
    *(["-march=native"] if platform.machine() == "x86_64" else []),
    # What kernels take for granted of AMD's compilers and cores.
    *("-fwrapv", "-fno-strict-aliasing", "-fsigned-char", "-ffp-contract=off"),
    *("-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics"),
    # What lets runtime/hooks.cc see every access, block and C library call.
    *("-fsanitize=thread", "-fsanitize-coverage=trace-pc", "-fno-builtin", "-fno-math-errno"),
    *("-fstack-clash-protection", "-fno-semantic-interposition", "-fvisibility-inlines-hidden"),
    *("-include", "aiesim/compiler.hpp"),
)
_MAX_MESSAGE_LINES = 30
_UNKNOWN_NAME = re.compile(
    r"error: (?:'([\w:]+)' (?:was not declared|is not a member|in namespace .* does not name|"
    r"does not name a type)|.*(?:no member|no template|undeclared identifier|unknown type name)"
    r"(?: named)? '(\w+)')"
)
_UNDEFINED = re.compile(r"undefined (?:reference to|symbol:) [`']?([^'\n]+)")


class _UnlinkedError(RefusedError):
    """An object uses a symbol that it does not define."""


def build_libraries(files: Sequence[KernelFile], architecture: int) -> list[Path]:
    """Gives a library for each file, for the core whose `__AIE_ARCH__` is given.

    Files are linked apart, as on the chip, where each core has its own. If one needs another's
    symbols, as kernels do those of lut_based_ops.cpp, it is linked with the files that it needs.
    """
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(lambda file: _compile_kernels(file, architecture), files))
    libraries = []
    for file, own in zip(files, objects, strict=True):
        try:
            libraries.append(_link_kernels(file, [own]))
        except _UnlinkedError:
            libraries.append(_link_kernels(file, [own, *(o for o in objects if o != own)]))
    return libraries


def runtime_library() -> Path:
    """Gives the library that calls kernels."""
    runtime = _own_object("runtime.cc", _compiler())
    return _build(["-shared", str(runtime)], _digest(runtime.name) + ".so", "the kernel runtime")


def _compile_kernels(file: KernelFile, architecture: int) -> Path:
    path = Path(file.path)
    if not path.is_file():
        raise RefusedError(f"there is no kernel file {path}")
    with path.open("rb") as source:
        if source.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            raise RefusedError(f"{path} is saved as UTF-16, which compilers do not read; use UTF-8")
    # A name that begins with - or @ must not be read as an option.
    name = str(path) if path.is_absolute() else os.path.join(os.curdir, path)  # noqa: PTH118
    quiet = [] if any(flag.startswith("-W") for flag in file.flags) else ["-w"]
    flags = [*_KERNEL_FLAGS, f"-D__AIE_ARCH__={architecture}", *quiet, *file.flags]
    return _compile([*flags, "-x", "c++", name], str(path))


@cache
def _own_object(name: str, compiler: tuple[str, ...]) -> Path:
    return _compile([*_OWN_FLAGS, str(RUNTIME / name)], f"aiesim's {name} with {compiler[0]}")


def _compile(arguments: list[str], what: str) -> Path:
    """The cache's key is the preprocessed text with every macro, which tells of each included
    file, of the compiler's version and of the CPU."""
    text = _run([*arguments, "-E", "-dD", "-P"], what)
    options = [each for each in arguments[:-1] if not each.startswith("-I")]
    return _build([*arguments, "-c"], _digest(text, *options) + ".o", what)


def _link_kernels(file: KernelFile, objects: Sequence[Path]) -> Path:
    script = RUNTIME / "library.ld"
    hooks = _own_object("hooks.cc", _compiler())
    wrapped = sorted(set(re.findall(r"\b__wrap_(\w+)", (RUNTIME / "hooks.cc").read_text())))
    options = ["-zdefs", "-Bsymbolic", "--allow-multiple-definition"]
    options += [f"--wrap={name}" for name in wrapped]
    inputs = [hooks, *objects]
    key = _digest(script.read_text(), *options, *(each.name for each in inputs))
    arguments = ["-shared", *map(str, inputs), "-T", str(script), "-Wl," + ",".join(options)]
    return _build(arguments, key + ".so", str(file.path))


def _build(arguments: list[str], name: str, what: str) -> Path:
    """Runs the compiler unless its result is in the cache, where it then appears all at once."""
    target = cache_folder("kernels") / name
    if target.is_file():
        return target
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent) as scratch:
            _run([*arguments, "-o", str(Path(scratch, name))], what)
            Path(scratch, name).replace(target)
    except OSError as error:
        raise RefusedError(
            f"cannot keep builds in {target.parent} ({error.strerror}); set AIESIM_CACHE_DIR to "
            "a folder that you can write to"
        ) from None
    return target


def _run(arguments: list[str], what: str) -> str:
    done = subprocess.run(
        [*_compiler(), *arguments],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | {"LC_ALL": "C"},
        check=False,
    )
    if done.returncode:
        raise _refusal(what, done.stderr)
    return done.stdout


def _refusal(what: str, output: str) -> RefusedError:
    if missing := dict.fromkeys(_UNDEFINED.findall(output)):
        return _UnlinkedError(
            f"{what} uses {', '.join(missing)}, which no kernel file defines; add the file that "
            "does with --kernel"
        )
    lines = output.strip().splitlines()
    if len(lines) > _MAX_MESSAGE_LINES:
        lines[_MAX_MESSAGE_LINES:] = [f"... and {len(lines) - _MAX_MESSAGE_LINES} more lines"]
    if unknown := _UNKNOWN_NAME.search(output):
        lines.append(f"If {unknown[1] or unknown[2]} is AMD's, aiesim does not support it.")
    return RefusedError("\n".join([f"cannot compile {what}:", *lines]))


def _compiler() -> tuple[str, ...]:
    if sys.platform != "linux":
        raise RefusedError("C++ kernels need Linux; elsewhere use WSL, a container or a VM")
    command = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if not shutil.which(command[0]):
        raise RefusedError(
            f"C++ kernels need a compiler, and there is no {command[0]}; install GCC 12 or later "
            "(`apt install g++`, `dnf install gcc-c++`), or name one in $CXX"
        )
    return tuple(command)


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()[:32]
