"""From text to Nodes, through xDSL."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from xdsl import ir
from xdsl.context import Context
from xdsl.dialects import arith, builtin, cf, func, linalg, math, memref, scf
from xdsl.ir.affine import AffineDimExpr
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind, StringLiteral

from aiesim.mlir.located import LocatedParser
from aiesim.mlir.parsing.dialect import AIE_TYPES, OPS, FormatOp, ObjectFifoType
from aiesim.mlir.parsing.formats import FORMATS
from aiesim.mlir.parsing.nodes import Dense, IndexMap, OpBlock, OpNode, SsaValue
from aiesim.mlir.parsing.vectors import VectorValue
from aiesim.mlir.spelling import MemRef, Type, from_ssa_name, row_major
from aiesim.mlir.text import TextError
from aiesim.program.source import refusals_in

T = TypeVar("T")

_STANDARD = (
    *(builtin.Builtin, arith.Arith, cf.Cf, func.Func),
    *(linalg.Linalg, math.Math, memref.MemRef, scf.Scf),
)
_ONLY_PERMIT_OPTIMISATIONS = {"fastmath", "overflowFlags", "nontemporal"}
_RECORD = re.compile(r"\w+\s*=\s*-?\d+(?:\s*,\s*\w+\s*=\s*-?\d+)*")
_PLAIN_MEMREF = re.compile(r"memref<\w+>")
_PLAIN_DICTIONARY = re.compile(r'\{[^{}"/\n]*\}')
_INTEGER_LIMIT = 1 << 64


def parse_text(text: str, source: str) -> OpNode:
    parser = _ModuleParser(text, source)
    module = parser.read()
    with refusals_in(source):
        return _Converter(parser, budget=1000 + 4 * len(text)).node(module, 1)


@cache
def _context() -> Context:
    context = Context(allow_unregistered=True)
    for dialect in (*_STANDARD, AIE_TYPES):
        for op in dialect.operations:
            if op.name not in FORMATS:
                context.load_op(op)
        for attribute in dialect.attributes:
            context.load_attr_or_type(attribute)
    for op in OPS:
        context.load_op(op)
    return context


class _Scopes(dict[str, tuple[ir.SSAValue, ...]]):
    """The values in scope. xDSL copies them for each region, which takes quadratic time."""

    def copy(self) -> _Scopes:
        return self


class _ModuleParser(LocatedParser):
    def __init__(self, text: str, source: str) -> None:
        super().__init__(_context().clone(), text, source)
        self.names: dict[ir.SSAValue, str] = {}
        self.ssa_values = _Scopes()
        self._parsed: dict[str, Any] = {}  # by text

    def _remembered(self, pattern: re.Pattern[str], parse: Callable[[], T]) -> T:
        """Parses each text of a pattern once, since a long program repeats a few of them."""
        match = pattern.match(self.lexer.input.content, self.pos)
        if match is None:
            return parse()
        if match[0] in self._parsed:
            self._resume_from(match.end())
        else:
            self._parsed[match[0]] = parse()
        found: T = self._parsed[match[0]]
        return found

    def parse_optional_type(self) -> ir.TypeAttribute | None:
        return self._remembered(_PLAIN_MEMREF, super().parse_optional_type)

    def parse_optional_attr_dict(self) -> dict[str, ir.Attribute]:
        return dict(self._remembered(_PLAIN_DICTIONARY, super().parse_optional_attr_dict))

    def parse_optional_region(
        self, arguments: Sequence[LocatedParser.Argument] | None = None
    ) -> ir.Region | None:
        outer = len(self.ssa_values)
        region = super().parse_optional_region(arguments)
        while len(self.ssa_values) > outer:
            self.ssa_values.popitem()
        return region

    def _register_ssa_definition(
        self, name: str, values: Sequence[ir.SSAValue], span: Span[str]
    ) -> None:
        super()._register_ssa_definition(name, values, span)
        self.names.update(dict.fromkeys(values, name))  # xDSL's own hints drop a suffix like _1

    def parse_operation(self) -> ir.Operation:
        if self._current_token.text != "func.func":
            return super().parse_operation()
        outer, self.ssa_values = self.ssa_values, _Scopes()  # it may use their names again
        function = super().parse_operation()
        self.ssa_values = outer
        return function

    def _parse_generic_operation(self, op_type: type[ir.Operation]) -> ir.Operation:
        self.raise_error(f"`{op_type.name}` is in MLIR's generic form; print it in the usual one")

    def parse_optional_str_literal(self) -> str | None:
        """MLIR escapes what is not ASCII, which xDSL then takes for bytes."""
        if token := self._parse_optional_token(MLIRTokenKind.BYTES_LIT):
            span = token.span
            return str(StringLiteral(span.start, span.end, span.input).string_contents)
        return super().parse_optional_str_literal()


class _Converter:
    def __init__(self, parser: _ModuleParser, budget: int) -> None:
        self.parser = parser
        self.budget = budget  # aliases of aliases can spell a huge attribute in a few lines
        self.values: dict[ir.SSAValue, SsaValue] = {}
        self.blocks: dict[ir.Block, OpBlock] = {}
        self.types: dict[int, Type] = {}  # by the identity of xDSL's type, which its value keeps
        self.line = 1

    def node(self, op: ir.Operation, outer_line: int) -> OpNode:
        self.line = self.parser.lines.get(op, outer_line)
        node = OpNode(op.name, self.line)
        given = op.fields if isinstance(op, FormatOp) else op.properties | op.attributes
        node.fields = {
            key: self._plain(value)
            for key, value in given.items()
            if key not in _ONLY_PERMIT_OPTIMISATIONS
        }
        node.operands = [self._value(operand) for operand in op.operands]
        for operand in node.operands:
            operand.uses += 1
        node.results = [self._value(result) for result in op.results]
        node.successors = [self._block(successor) for successor in op.successors]
        node.ignore("operandSegmentSizes")
        if not op.name.startswith("aie"):  # a standard op's operands are read by position
            node.ignore(*(key for key, item in node.fields.items() if isinstance(item, SsaValue)))
        if op.name == "arith.constant":
            value = node.get("value", object)
            node.results[0].meaning = (
                VectorValue(tuple(value)) if isinstance(value, list) else value
            )
        for region in op.regions:
            node.regions.append([self._block(block) for block in region.blocks])
            for block in region.blocks:
                self.blocks[block].args = [self._value(argument) for argument in block.args]
                self.blocks[block].ops = [self.node(inner, node.line) for inner in block.ops]
        return node

    def _block(self, block: ir.Block) -> OpBlock:
        return self.blocks.setdefault(block, OpBlock())

    def _value(self, value: ir.SSAValue) -> SsaValue:
        if value not in self.values:
            name = from_ssa_name(self.parser.names.get(value, "unnamed"))
            if id(value.type) not in self.types:
                self.types[id(value.type)] = self._type(value.type)
            self.values[value] = SsaValue(name, self.types[id(value.type)])
        return self.values[value]

    def _type(self, type: ir.Attribute) -> Type:
        """Gives a MemRef if the shape and strides are static and the offset is 0, else the text."""
        if not isinstance(type, builtin.MemRefType) or not type.has_static_shape():
            return str(type)
        shape, element = type.get_shape(), str(type.element_type)
        if isinstance(type.layout, builtin.NoneAttr):
            return MemRef(shape, element)
        if not isinstance(type.layout, builtin.StridedLayoutAttr) or type.layout.get_offset() != 0:
            return str(type)
        strides = tuple(stride for stride in type.layout.get_strides() if stride is not None)
        if len(strides) != len(shape):
            return str(type)
        return MemRef(shape, element, None if strides == row_major(shape) else strides)

    def _plain(self, item: Any) -> object:
        self.budget -= 1
        if self.budget < 0:
            raise TextError("the aliases in this attribute expand to too much", self.line)
        match item:
            case int() if abs(item) >= _INTEGER_LIMIT:
                raise TextError("an integer may have at most 64 bits", self.line)
            case int() | float() | str():
                return item
            case list() | tuple():
                return [self._plain(entry) for entry in item]
            case dict():
                return {key: self._plain(entry) for key, entry in item.items()}
            case ir.SSAValue():
                return self._value(item)
            case ir.Block():
                return self._block(item)
        return self._attribute(item)

    def _attribute(self, item: Any) -> object:
        match item:
            case builtin.IntegerAttr():
                return bool(item.value.data) if item.type == builtin.i1 else item.value.data
            case builtin.FloatAttr():
                return item.value.data
            case builtin.StringAttr() | builtin.ArrayAttr():
                return self._plain(item.data)
            case builtin.DictionaryAttr():
                return self._plain(dict(item.data))
            case builtin.SymbolRefAttr():
                return ".".join(
                    part.data for part in (item.root_reference, *item.nested_references)
                )
            case builtin.NoneType():
                return None
            case builtin.DenseArrayBase():
                return list(item.get_values())
            case builtin.DenseIntOrFPElementsAttr():
                return Dense(item.data.data)
            case builtin.AffineMapAttr():
                dims = (
                    x.position if isinstance(x, AffineDimExpr) else None for x in item.data.results
                )
                return IndexMap(item.data.num_dims, tuple(dims))
            case builtin.FunctionType():
                return [[self._type(t) for t in types] for types in (item.inputs, item.outputs)]
            case builtin.UnregisteredAttr():
                return _records(item.value.data)
            case ObjectFifoType():
                return self._type(item.element)
        return self._type(item)


def _records(body: str) -> object:
    """Reads the inside of `#aie.packet_info<pkt_type = 0, pkt_id = 3>`, or a list of the like."""
    records = [
        {key: int(number[:20]) for key, number in re.findall(r"(\w+)\s*=\s*(-?\d+)", record)}
        for record in _RECORD.findall(body[:10_000])
    ]
    return records[0] if len(records) == 1 and not body.lstrip().startswith("[") else records
