"""Turns a program's kernels into C functions, with names that C++, the linker and Make can take."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from itertools import combinations
from typing import Any

from aiesim.mlir.printing import print_program
from aiesim.mlir.spelling import Names, attributes
from aiesim.program.code import BufferRef, Call, Switch, Value, walk
from aiesim.program.fabric import Buffer
from aiesim.program.kernels import External, Kernel
from aiesim.program.labels import StageLabels
from aiesim.program.model import Core, Program, Stage

_SYMBOL = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_MOST_CHARACTERS = 60  # a stage's name becomes part of several file names


def identifier(name: str) -> str:
    """Gives a name in ASCII letters, digits and single underscores, which begins with a letter."""
    plain = "_".join(re.findall(r"[A-Za-z0-9]+", name))[:_MOST_CHARACTERS].rstrip("_")
    return plain if plain[:1].isalpha() else f"x{plain}"


def buffer_symbols(program: Program) -> dict[str, str]:
    """Gives a symbol for each buffer whose name is none, as each core's linker script needs one."""
    names = dict.fromkeys(buffer.name for stage in program.stages for buffer in stage.buffers)
    symbols = Names({*names, *(tensor.name for tensor in program.tensors)})
    return {name: symbols.fresh(identifier(name)) for name in names if not _SYMBOL.fullmatch(name)}


def with_buffers_renamed(program: Program, names: Mapping[str, str]) -> Program:
    def rename(part: Any) -> Any:
        if isinstance(part, Buffer) and part.name in names:  # the report shows the allocation
            part = replace(part, allocation=part.allocation or part.name)
        key = "name" if isinstance(part, Buffer | BufferRef) else "buffer"
        old = getattr(part, key, "")
        return replace(part, **{key: names[old]}) if old in names else part

    return with_stages(program, lambda stage: _rewritten(stage, rename)) if names else program


def with_symbols(program: Program) -> tuple[Program, dict[str, Kernel]]:
    """Gives each distinct kernel of all the stages a C symbol, and returns them too.

    A symbol ends in `_kernel`, so that it is no keyword and no name of AMD's headers.
    """
    program = with_buffers_renamed(program, buffer_symbols(program))
    taken = {buffer.name for stage in program.stages for buffer in stage.buffers}
    symbol_names, stage_names, symbols = Names(taken), Names(), dict[Kernel, str]()

    def renamed(stage: Stage) -> Stage:
        own = {}
        for kernel in stage.kernels:
            assert isinstance(kernel, Kernel)
            if kernel not in symbols:
                symbols[kernel] = symbol_names.fresh(f"{identifier(kernel.name)}_kernel")
            own[kernel.name] = symbols[kernel]
        return replace(
            _with_calls(stage, lambda call: replace(call, kernel=own[call.kernel])),
            # File names that differ only in case are one on some file systems.
            name=stage_names.fresh(identifier(stage.name).lower()),
            kernels=tuple(replace(kernel, name=own[kernel.name]) for kernel in stage.kernels),
        )

    program = with_stages(program, renamed)
    return program, {name: replace(kernel, name=name) for kernel, name in symbols.items()}


def pointer_names(program: Program) -> dict[str, tuple[str, ...]]:
    """Names each kernel's buffers. One that it updates in place has its name twice.

    A kernel is left out unless all its calls agree on which of its buffers are the same.
    """
    names: dict[str, tuple[str, ...]] = {}
    sharing: dict[str, set[tuple[int, ...] | None]] = defaultdict(set)
    for stage in program.stages:
        allocations = {each.name: each.allocation or each.name for each in stage.buffers}
        for kernel, choices in (call for core in stage.cores for call in _buffers_of_calls(core)):
            firsts = tuple(map(choices.index, choices))
            distinct = [choices[at][1] for at in set(firsts)]
            are_apart = all(one.isdisjoint(other) for one, other in combinations(distinct, 2))
            sharing[kernel].add(firsts if are_apart else None)
            if kernel not in names:
                hints = (allocations[min(each)].removesuffix("_local") for _, each in choices)
                unique = Names()
                own = [identifier(hint) for hint in hints]
                fresh = {at: unique.fresh(own[at]) for at in sorted(set(firsts))}
                names[kernel] = tuple(fresh[at] for at in firsts)
    return {
        kernel: own
        for kernel, own in names.items()
        if len(sharing[kernel]) == 1 and None not in sharing[kernel]
    }


def text_with_declarations(
    program: Program, pointers: Mapping[str, Sequence[str]], link_with: str
) -> str:
    """Prints the program, with each kernel as a declaration of a function in an object file."""

    def with_each_buffer_once(call: Call) -> Call:
        names = pointers.get(call.kernel, ())
        buffers = dict(zip(names, call.args, strict=False)).values()
        return replace(call, args=(*buffers, *call.args[len(names) :]))

    def declared(stage: Stage) -> Stage:
        kernels = tuple(External(kernel.name, print, 0) for kernel in stage.kernels)
        return replace(_with_calls(stage, with_each_buffer_once), kernels=kernels)

    text = print_program(with_stages(program, declared))
    attribute = attributes({"link_with": link_with})
    return re.sub(r"(?m)^ *func\.func private @\w+\(.*\)$", rf"\g<0> attributes{attribute}", text)


def with_stages(program: Program, change: Callable[[Stage], Stage]) -> Program:
    steps = (change(step) if isinstance(step, Stage) else step for step in program.steps)
    return replace(program, steps=tuple(steps))


def _buffers_of_calls(core: Core) -> Iterator[tuple[str, list[tuple[Value, frozenset[str]]]]]:
    """Yields each call's kernel and its buffer arguments, with the buffers that each can be."""
    chosen: dict[Value, frozenset[str]] = {}

    def buffers_of(value: Value) -> frozenset[str]:
        return (
            frozenset([value.name])
            if isinstance(value, BufferRef)
            else chosen.get(value, frozenset())
        )

    for statement in walk(core.body):
        if isinstance(statement, Switch):
            branches = [statement.default, *(branch for _, branch in statement.cases)]
            for at, result in enumerate(statement.results):
                chosen[result] = frozenset().union(*(buffers_of(b.yields[at]) for b in branches))
        elif isinstance(statement, Call):
            yield statement.kernel, [(x, buffers_of(x)) for x in statement.args if buffers_of(x)]


def _with_calls(stage: Stage, change: Callable[[Call], Call]) -> Stage:
    cores = _rewritten(stage.cores, lambda part: change(part) if isinstance(part, Call) else part)
    return replace(stage, cores=cores)


def _rewritten(part: Any, change: Callable[[Any], Any]) -> Any:
    """Applies a function to every record in a part of a stage, from the inside out."""
    if type(part) is tuple:
        return tuple(_rewritten(each, change) for each in part)
    if not is_dataclass(part) or isinstance(part, type | StageLabels | Kernel | External):
        return part
    inner = {each.name: _rewritten(getattr(part, each.name), change) for each in fields(part)}
    return change(replace(part, **inner))
