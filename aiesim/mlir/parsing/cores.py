"""A core's code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from aiesim.device.model import Tile
from aiesim.mlir.parsing.calls import Linker
from aiesim.mlir.parsing.code import CodeBuilder, scalar_values
from aiesim.mlir.parsing.control_flow import BIND
from aiesim.mlir.parsing.cursors import Cursors, Ends, RingCounter
from aiesim.mlir.parsing.kernels import check_cast
from aiesim.mlir.parsing.nodes import OpBlock, OpNode, SsaValue
from aiesim.mlir.parsing.scratchpad import READ, wait_for_parameters
from aiesim.mlir.parsing.stage import DECLARATIONS, StageBuilder, read_use_lock
from aiesim.mlir.parsing.subviews import shape_and_element, window
from aiesim.mlir.parsing.vectors import VectorReader, vector_type
from aiesim.mlir.spelling import FLOAT_TYPES, MemRef, Names
from aiesim.program.code import (
    Branch,
    BufferRef,
    Call,
    Carried,
    For,
    Let,
    Load,
    Store,
    Switch,
    Value,
    Var,
)
from aiesim.program.model import Core

PREDICATES = {
    "cmpi": ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"),
    "cmpf": (
        *("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord"),
        *("ueq", "ugt", "uge", "ult", "ule", "une", "uno", "true"),
    ),
}
_CASTS = (
    *("extsi", "extui", "trunci", "index_cast", "index_castui", "bitcast"),
    *("extf", "truncf", "sitofp", "uitofp", "fptosi", "fptoui"),
)
_RESHAPES = ("memref.cast", "memref.collapse_shape", "memref.expand_shape")


@dataclass(frozen=True)
class _Window:
    """A part of a buffer: for each of its dimensions an offset, a step, and whether it is kept."""

    buffer: Var | BufferRef
    dims: tuple[tuple[Value, Value, bool], ...]


def read_core(
    op: OpNode, ops: list[OpNode], stage: StageBuilder, ends: Ends, linker: Linker
) -> Core:
    """`ops` is the core's code in structured form."""
    tile = op.get("tile", Tile)
    if op.get("elf_file", str, None) and not ops:
        raise op.error("runs an ELF file, and only code in MLIR can be simulated")
    op.ignore("link_with", "link_files", "link_merge_files", "dynamic_objfifo_lowering")
    reader = _CoreReader(tile, ends, linker, op)
    for each in ops:
        reader.read(each)
    stack = op.get("stack_size", int, stage.device.core.stack_bytes)
    body = *wait_for_parameters(stage, op), *reader.code.statements
    return Core(tile, body, stack, line=op.line)


class _CoreReader:
    def __init__(self, tile: Tile, ends: Ends, linker: Linker, op: OpNode) -> None:
        self.code = CodeBuilder(Names())
        self.cursors = Cursors(tile, ends, self.code)
        self.linker = linker
        self.recast: set[SsaValue] = set()  # buffers under another type than their own
        self.vectors = VectorReader(self.code, linker.stage, op, self._element)

    def read(self, op: OpNode) -> None:
        readers: dict[str, Callable[[OpNode], None]] = {
            BIND: self._bind,
            "scf.for": self._for,
            "scf.if": self._switch,
            "scf.index_switch": self._switch,
            "func.call": self._call,
            "memref.load": self._load,
            "memref.store": self._store,
            "memref.alloca": self._allocate,
            "memref.alloc": self._allocate,
            "memref.copy": self._call,
            "linalg.fill": self._call,
            "memref.assume_alignment": self._assume,
            "memref.reinterpret_cast": self._cast,
            "memref.view": self._view,
            "builtin.unrealized_conversion_cast": self._cast,
            "aie.use_lock": lambda op: self.code.add(read_use_lock(op)),
            "aie.objectfifo.acquire": self.cursors.acquire,
            "aie.objectfifo.subview.access": self.cursors.access,
            "aie.objectfifo.release": self.cursors.release,
            **dict.fromkeys(_RESHAPES, self._cast),
            **dict.fromkeys((*DECLARATIONS, READ), lambda op: None),
            "memref.subview": self._subview,
            "aie.event": OpNode.discard,  # it only marks the trace
            **self.vectors.readers,
        }
        if op.name in readers:
            readers[op.name](op)
        elif op.name.startswith("arith.") and len(op.results) == 1:
            self._let(op)
        else:
            raise op.unsupported("in a core")

    def _define(self, values: Sequence[SsaValue]) -> tuple[Var, ...]:
        variables = tuple(self.code.variable(value.name) for value in values)
        for value, variable in zip(values, variables, strict=True):
            value.meaning = variable
        return variables

    def _bind(self, op: OpNode) -> None:
        op.bind(op.results, [operand.meaning for operand in op.operands])
        self.recast.update(
            r for r, o in zip(op.results, op.operands, strict=True) if o in self.recast
        )

    def _allocate(self, op: OpNode) -> None:
        """A core's local array is one more buffer in its tile."""
        op.ignore("alignment")
        self.linker.stage.add_buffer(op, self.cursors.tile)

    def _assume(self, op: OpNode) -> None:
        op.ignore("alignment")
        self._bind(replace(op, operands=op.operands[: len(op.results)]))

    def _view(self, op: OpNode) -> None:
        if len(op.operands) != 2 or op.operands[1].meaning != 0:
            raise op.error("is supported in a core only from byte 0, and with a static shape")
        self._cast(replace(op, operands=op.operands[:1]))

    def _cast(self, op: OpNode) -> None:
        """Another name for the same bytes, or for the same whole number."""
        op.ignore("reassociation", "static_output_shape")
        if op.name == "memref.reinterpret_cast":
            check_cast(op)
        types = [value.type for value in (*op.operands, *op.results)]
        buffers = all(isinstance(type, MemRef) and type.layout is None for type in types)
        numbers = all(isinstance(type, str) and type[0] in "ius" for type in types)
        if len(op.operands) != 1 or not (buffers or numbers):
            raise op.error("is supported in a core only between integers or row-major buffers")
        self._bind(op)
        self.recast.update(op.results if buffers else ())

    def _let(self, op: OpNode) -> None:
        name, type, source = (
            op.name.removeprefix("arith."),
            op.results[0].type,
            op.operands[-1].type,
        )
        lanes, source_lanes = vector_type(type), vector_type(source)
        if lanes and source_lanes:
            type, source = lanes[1], source_lanes[1]
        if isinstance(type, MemRef) and name == "select":
            type = "index"
        elif not all(
            t == "index" or t in FLOAT_TYPES or str(t)[1:].isdigit() for t in (type, source)
        ):
            raise op.error(f"is supported only on scalars and flat vectors, not on {source}")
        changes_type = name in PREDICATES or name in _CASTS
        if name in PREDICATES:
            name += f" {op.choice('predicate', PREDICATES[name])}"
        arg_type = str(source) if changes_type else None
        if lanes:
            results, args = self.vectors.define(op), self.vectors.operands_by_lane(op)
        else:
            args, results = [scalar_values(op, op.operands)], self._define(op.results)
        for result, each in zip(results, args, strict=True):
            self.code.add(Let(result, name, each, str(type), arg_type, line=op.line))

    def _subview(self, op: OpNode) -> None:
        """Notes a subview, whose indices are moved where it is loaded from or stored to."""
        buffer, _ = self._element(op, op.operands[:1])
        offsets, sizes, steps = window(op, scalar_values(op, op.operands[1:]))
        shape = list(shape_and_element(op, op.results[0])[0])
        kept = []
        for size in sizes:  # a subview may leave out dimensions of size 1
            kept.append(bool(shape) and size == shape[0])
            del shape[: kept[-1]]
        op.results[0].meaning = _Window(buffer, tuple(zip(offsets, steps, kept, strict=True)))

    def _element(
        self, op: OpNode, operands: list[SsaValue]
    ) -> tuple[Var | BufferRef, tuple[Value, ...]]:
        view, indices = operands[0].meaning, scalar_values(op, operands[1:])
        if isinstance(view, _Window) and len(indices) == sum(kept for *_, kept in view.dims):
            own = iter(indices)
            return view.buffer, tuple(
                self.code.scaled(op, next(own), step, offset) if kept else offset
                for offset, step, kept in view.dims
            )
        (buffer,) = scalar_values(op, operands[:1])
        if operands[0] in self.recast or not isinstance(buffer, Var | BufferRef):
            raise op.error("needs a buffer in its own shape; a cast is supported only in calls")
        return buffer, indices

    def _load(self, op: OpNode) -> None:
        element = self._element(op, op.operands)
        self.code.add(Load(self._define(op.results)[0], *element, line=op.line))

    def _store(self, op: OpNode) -> None:
        (value,) = scalar_values(op, op.operands[:1])
        self.code.add(Store(value, *self._element(op, op.operands[1:]), line=op.line))

    def _call(self, op: OpNode) -> None:
        kernel, args = self.linker.link(op, scalar_values(op, op.operands))
        self.code.add(Call(kernel, args, line=op.line))

    def _branch(self, block: OpBlock, results: int, counters: Sequence[RingCounter]) -> Branch:
        """Reads a block, which yields its own values and then the object FIFOs' `counters`."""
        *ops, end = block.ops
        with self.code.block() as statements:
            for op in ops:
                self.read(op)
        if len(end.operands) != results:
            raise end.error(f"has {len(end.operands)} values where {results} are needed")
        yields = (*scalar_values(end, end.operands), *(self.cursors.state[c] for c in counters))
        return Branch(tuple(statements), yields)

    def _for(self, op: OpNode) -> None:
        block, state = op.body(), self.cursors.state
        start, stop, step, *initial = scalar_values(op, op.operands)
        if not len(block.args) - 1 == len(initial) == len(op.results):
            raise op.error("needs an argument and a result for each value that it carries")
        counters = self.cursors.changed_by(op)
        initial += [state[counter] for counter in counters]
        var, *variables = *self._define(block.args), *self.cursors.renew(counters)
        before = dict(state)
        body = self._branch(block, len(op.results), counters)
        state.update(before)
        results = *self._define(op.results), *self.cursors.renew(counters)
        carried = tuple(map(Carried, variables, initial, body.yields, results))
        (proceed,) = (
            scalar_values(op, [op.fields["proceed"]]) if "proceed" in op.fields else (None,)
        )
        self.code.add(For(var, start, stop, step, body.body, carried, proceed, line=op.line))

    def _switch(self, op: OpNode) -> None:
        """The first region is the default: for `scf.if`, any value but 0."""
        keys = [0] if op.name == "scf.if" else op.items("cases", int)
        if len(op.regions) != 1 + len(set(keys)):
            raise op.error("has two cases with the same value")
        (selector,) = scalar_values(op, op.operands)
        counters, state = self.cursors.changed_by(op), self.cursors.state
        before, branches = dict(state), []
        for index in (*range(1, len(op.regions)), 0):
            state.update(before)
            branches.append(self._branch(op.body(index), len(op.results), counters))
        results = *self._define(op.results), *self.cursors.renew(counters)
        cases = tuple(zip(keys, branches[:-1], strict=True))
        self.code.add(Switch(selector, cases, branches[-1], results, line=op.line))
