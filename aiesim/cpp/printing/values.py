"""Decides how each value reads best: in place, under a name, or inside a function of its own."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from aiesim.cpp.printing import text
from aiesim.cpp.printing.access import (
    element,
    is_by_lanes,
    is_one_access,
    load,
    store,
    store_by_lanes,
)
from aiesim.cpp.printing.sites import Site
from aiesim.cpp.printing.steps import Code, expression
from aiesim.program.kernels import Kernel, Parameter, Step
from aiesim.vector.registers import is_mask

_LONGEST_INLINED = 48  # characters
_SHORTEST_ROUTINE = 4  # steps, conversions aside
_NOUNS = {
    "add": "sum",
    "sub": "difference",
    "mul": "product",
    "multiply_add": "sum",
    "multiply_subtract": "left_over",
    "neg": "negated",
    "abs": "magnitude",
    "shr": "shifted",
    "minimum": "smaller",
    "maximum": "larger",
    "where": "chosen",
    "index": "position",
    "constant": "constant",
    "fold": "reduced",
    "inverse": "inverse",
    "sqrt": "root",
    "rsqrt": "inverse_root",
    "exponent": "power",
    "times_power_of_two": "scaled",
    "nearest_integer": "whole",
    "exp2_instruction": "exponential",
}


class Routine(NamedTuple):
    """One step of a kernel as it was written, for which several may have been selected."""

    value: int
    name: str
    comment: str


@dataclass
class Identifiers:
    """The names in one function, or those of a file's routines."""

    names: dict[Hashable, str] = field(default_factory=dict)

    def name(self, key: Hashable, hint: str) -> str:
        if key not in self.names:
            numbered = (hint if number == 1 else f"{hint}_{number}" for number in count(1))
            self.names[key] = next(each for each in numbered if each not in self.names.values())
        return self.names[key]


@dataclass(frozen=True)
class Function:
    """What the writers of one kernel's body share."""

    buffers: Sequence[str]  # the name of each parameter's buffer
    routines: Sequence[Routine | None]  # for each selected step
    file: Identifiers  # names each routine by its text, which has `@` for that name
    vector_bits: int
    scope: Identifiers = field(default_factory=Identifiers)

    def pointer(self, number: int) -> str:
        return text.pointer(self.buffers[number])


class Values:
    """The code for each of some steps. `levels` has those steps, and the block that each is in."""

    def __init__(
        self,
        function: Function,
        kernel: Kernel,
        steps: Sequence[Step],
        levels: Mapping[int, Hashable],
    ) -> None:
        self.function, self.kernel, self.steps, self.levels = function, kernel, steps, levels
        self.codes: dict[int, Code] = {}
        self.users: dict[int, list[int]] = defaultdict(list)
        for value in levels:
            for arg in steps[value].args:
                self.users[arg].append(value)
        self._bodies = self._outlined()
        self._hidden = {value for body in self._bodies.values() for value in body[:-1]}
        self._uniform: dict[int, bool] = {}

    def lines(self, value: int, site: Site, uniform: bool) -> list[str]:
        """Writes any step but a load, a store or a part of a reduction."""
        code = self.evaluate(value, site, uniform)
        return self.define(value, code) if code else []

    def evaluate(self, value: int, site: Site, uniform: bool) -> Code | None:
        """Gives a step's code, or None if a routine will do that step."""
        self._uniform[value] = uniform
        if value in self._hidden:
            return None
        if value in self._bodies:
            return self._call(self._bodies[value], site)
        step = self.steps[value]
        return expression(self.kernel, step, [self.codes[arg] for arg in step.args], site, uniform)

    def loaded(self, number: int, parameter: Parameter, site: Site) -> Code:
        pointer, dtype = self.function.pointer(number), parameter.dtype
        is_uniform = site.pattern(parameter).kind == "uniform" and not site.guard
        if is_uniform and (text.has_scalars(dtype) or dtype.bits == 4):
            index = text.linear(site.terms(parameter), parameter.offset)
            return Code(element(pointer, dtype, index), dtype, site.width, "scalar")
        return Code(load(site, pointer, parameter), dtype, site.width)

    def stored(self, number: int, parameter: Parameter, site: Site, code: Code) -> list[str]:
        pointer = self.function.pointer(number)
        if site.lanes == 1 and text.has_scalars(parameter.dtype):
            index = text.linear(site.terms(parameter), parameter.offset)
            return [f"{pointer}[{index}] = {code.first_lane};"]
        if code.is_scalar and is_by_lanes(site, parameter) and text.has_scalars(code.dtype):
            return store_by_lanes(site, pointer, parameter, code.text)
        vector = f"{code}"
        if vector.isidentifier() or (is_one_access(site, parameter) and _is_short(vector)):
            return store(site, pointer, parameter, vector)
        name = self.function.scope.name(("stored", number), f"{self.function.buffers[number]}_new")
        return [f"const auto {name} = {vector};", *store(site, pointer, parameter, name)]

    def define(self, value: int, code: Code) -> list[str]:
        """Names a value, unless it is short and is used just once, in the same block."""
        users = [self.steps[user] for user in self.users[value]]
        is_local = [self.levels[user] for user in self.users[value]] == [self.levels[value]]
        if code.form == "counter":
            is_inlined = text.has_scalars(code.dtype) or all(each.op == "shr" for each in users)
        elif self.steps[value].op == "load":  # a store may overwrite what it reads
            is_inlined = False
        else:
            is_inlined = is_local and (_is_short(code.text) or users[0].op == "store")
        if is_inlined or code.text.isidentifier():
            self.codes[value] = code
            return []
        if code.form == "counter" or (code.form == "sums" and not is_local):
            code = code.as_vector()
        self.codes[value] = replace(code, text=self.name(value, code.is_scalar))
        type = text.element(code.dtype) if code.is_scalar else "auto"
        return [f"const {type} {self.codes[value].text} = {code.text};"]

    def name(self, value: int, is_scalar: bool = False) -> str:
        hint = self._hint(value)
        if is_scalar and hint.endswith("_v"):
            hint = f"{hint.removesuffix('_v')}_s"
        return self.function.scope.name((self, value), hint)

    def _hint(self, value: int) -> str:
        step = self.steps[value]
        hint = f"is_{step.op}" if is_mask(step) else _NOUNS.get(step.op, "value")
        if value not in self.levels:  # it is the argument of a routine
            hint = self.codes[value].text if self.codes[value].text.isidentifier() else hint
        elif step.op == "load":
            hint = f"{self.function.buffers[int(step.constant)]}_v"
        elif value in self._bodies:
            hint = f"{self._routine(value).name}_v"
        elif step.op == "convert":
            source = step.args[0]
            while source in self.levels and self.steps[source].op == "convert":
                source = self.steps[source].args[0]
            hint = f"{self._hint(source).removesuffix('_v')}_{step.dtype}"
        return hint

    def _routine(self, value: int) -> Routine:
        routine = self.function.routines[value]
        assert routine
        return routine

    def _outlined(self) -> dict[int, list[int]]:
        """Finds the steps of each routine that nothing else needs, by the last of them."""
        routines = self.function.routines
        roots: dict[int, int] = {}
        for value in sorted(self.levels, reverse=True):
            if routines and routines[value] and self.steps[value].args:
                own = routines[value], self.levels[value]
                served = {
                    roots[user] if (routines[user], self.levels[user]) == own else value
                    for user in self.users[value]
                }
                roots[value] = served.pop() if len(served) == 1 else value
        bodies = defaultdict(list)
        for value in sorted(roots):
            bodies[roots[value]].append(value)
        return {
            root: body
            for root, body in bodies.items()
            if sum(self.steps[value].op != "convert" for value in body) >= _SHORTEST_ROUTINE
        }

    def _call(self, body: list[int], site: Site) -> Code:
        """Writes the function for a routine's steps, and gives the call of it."""
        function = replace(self.function, routines=(), scope=Identifiers())
        inner = Values(function, self.kernel, self.steps, dict.fromkeys(body))
        parameters, arguments = list[str](), list[str]()
        for arg in dict.fromkeys(arg for value in body for arg in self.steps[value].args):
            if arg in body:
                continue
            code, step = self.codes[arg], self.steps[arg]
            if step.op != "constant" or not code.is_scalar:
                code = code if code.is_scalar else code.as_vector()
                type = f"const {text.register(step, site.width)} &"
                name = function.scope.name(arg, "xyz"[min(len(arguments), 2)])
                parameters.append(
                    (f"{text.element(code.dtype)} " if code.is_scalar else type) + name
                )
                arguments.append(code.text)
                code = replace(code, text=name, form="scalar" if code.is_scalar else "vector")
            inner.codes[arg] = code
        *earlier, last = body
        lines = [line for x in earlier for line in inner.lines(x, site, self._uniform[x])]
        result = inner.evaluate(last, site, self._uniform[last])
        routine, step = self._routine(last), self.steps[last]
        head = f"INLINE {text.register(step, site.width)} @({', '.join(parameters)})"
        whole = "\n".join(
            [f"// {routine.comment}", *text.braced(head, [*lines, f"return {result};"])]
        )
        name = function.file.name(whole, f"vector_{routine.name}")
        return Code(f"{name}({', '.join(arguments)})", step.dtype, site.width)


def _is_short(code: str) -> bool:
    return len(code) <= _LONGEST_INLINED
