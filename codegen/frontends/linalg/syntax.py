"""Parses linalg text with xDSL.

xDSL knows few of linalg's named ops, and MLIR has dropped some that files still use. They all
share one grammar, so one parser reads them, whatever their names.
"""

from __future__ import annotations

import re
from functools import cache
from typing import Any, Self

from xdsl.context import Context
from xdsl.dialects import arith, builtin, cf, func, math, tensor
from xdsl.ir import Attribute, Operation, OpTraits, Region, SSAValue
from xdsl.parser import Parser
from xdsl.utils.exceptions import VerifyException

from aiesim.mlir.located import LocatedParser

PAYLOAD = "payload"  # the attribute that holds the op of a short form, such as `{ arith.addf }`

_SAME_AS: dict[str, type[Operation]] = {
    "util.func": func.FuncOp,
    "util.call": func.CallOp,
    "util.return": func.ReturnOp,
    "flow.return": func.ReturnOp,
    "linalg.yield": func.ReturnOp,
    "cf.assert": cf.AssertOp,
    "arith.maxf": arith.MaximumfOp,
    "arith.minf": arith.MinimumfOp,
}
_CASTS = {
    "arith.extf", "arith.extsi", "arith.extui", "arith.truncf", "arith.trunci",
    "arith.sitofp", "arith.uitofp", "arith.fptosi", "arith.fptoui", "arith.index_cast",
}  # fmt: skip
_PREDICATES = {
    "arith.cmpf": arith.CMPF_COMPARISON_OPERATIONS,
    "arith.cmpi": arith.CMPI_COMPARISON_OPERATIONS,
}
_HARMLESS_FLAGS = ("fastmath", "overflow", "nneg", "to_nearest_even")
_KEYWORDS = {"kind", "indexing_maps", "permutation", "dimensions"}
_NOT_STRUCTURED = {"linalg.index", "linalg.pack", "linalg.unpack"}
_PAYLOAD = re.compile(r"\{\s*(?:arith|math)\.")


class _OwnOp(Operation):
    traits = OpTraits(lambda: ())  # xDSL's verifier asks every op for them


class StructuredOp(_OwnOp):
    """Any linalg op with `ins` and `outs`. Its last operands are the `outs`, one per result."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        attributes = _parse_options(parser)
        ins, outs = _parse_operands(parser, "ins"), _parse_operands(parser, "outs")
        regions = []
        if cls.name == "linalg.generic":
            if parser.parse_optional_keyword("attrs"):
                parser.parse_punctuation("=")
                attributes |= parser.parse_optional_attr_dict()
            regions.append(parser.parse_region())
        else:
            attributes |= _parse_options(parser)
            regions += _parse_region_with_arguments(parser)
        if parser.parse_optional_punctuation("->"):
            listed = parser.parse_optional_comma_separated_list(
                parser.Delimiter.PAREN, parser.parse_type
            ) or parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
            if listed != [out.type for out in outs]:
                parser.raise_error(f"the results of `{cls.name}` must have the types of its outs")
            attributes |= _parse_options(parser)
        return cls.create(
            operands=[*ins, *outs],
            result_types=[out.type for out in outs if isinstance(out.type, builtin.TensorType)],
            attributes=attributes,
            regions=regions,
        )


class CastOp(_OwnOp):
    """Any cast of `arith`. xDSL's own do not all take tensors."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, name = parser.pos, parser.parse_unresolved_operand()
        _parse_flags_and_colon(parser)
        operands = parser.resolve_operands([name], [parser.parse_type()], position)
        parser.parse_keyword("to")
        return cls.create(operands=operands, result_types=[parser.parse_type()])

    def verify_(self) -> None:
        if (len(self.operands), len(self.results)) != (1, 1):
            raise VerifyException("a cast has one operand and one result")


class CompareOp(_OwnOp):
    """`arith.cmpf` or `arith.cmpi`. xDSL's own give a scalar for tensors."""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, predicates = parser.pos, _PREDICATES[cls.name]
        number = predicates.index(parser.parse_keyword_in(predicates))
        parser.parse_punctuation(",")
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        _parse_flags_and_colon(parser)
        compared = parser.parse_type()
        shape = compared.shape if isinstance(compared, builtin.TensorType) else None
        return cls.create(
            operands=parser.resolve_operands(names, [compared] * 2, position),
            result_types=[builtin.i1 if shape is None else builtin.TensorType(builtin.i1, shape)],
            properties={"predicate": builtin.IntegerAttr(number, 64)},
        )

    def verify_(self) -> None:
        if len(self.operands) != 2 or not self.predicate:
            raise VerifyException("a comparison has a predicate and two operands")

    @property
    def predicate(self) -> str | None:
        return dict(enumerate(_PREDICATES[self.name])).get(number_option(self, "predicate"))


class SelectOp(_OwnOp):
    """xDSL's own takes no tensor as its condition."""

    name = "arith.select"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        position, listed = parser.pos, parser.Delimiter.NONE
        names = parser.parse_comma_separated_list(listed, parser.parse_unresolved_operand)
        _parse_flags_and_colon(parser)
        *given, chosen = parser.parse_comma_separated_list(listed, parser.parse_type)
        types = [*(given or [builtin.i1]), chosen, chosen]
        operands = parser.resolve_operands(names, types, position)
        return cls.create(operands=operands, result_types=[chosen])

    def verify_(self) -> None:
        if len(self.operands) != 3:
            raise VerifyException("a select has three operands")


class IndexOp(_OwnOp):
    """The position along a loop of the op whose body this is in."""

    name = "linalg.index"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        loop = builtin.IntegerAttr(parser.parse_integer(allow_negative=False), 64)
        _parse_flags_and_colon(parser)
        return cls.create(result_types=[parser.parse_type()], properties={"dim": loop})


class DispatchRegionOp(_OwnOp):
    """IREE's way to ask for its body to be fused."""

    name = "flow.dispatch.region"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def parse_type_and_sizes() -> Attribute:
            result = parser.parse_type()
            parser.parse_optional_comma_separated_list(
                parser.Delimiter.BRACES, parser.parse_operand
            )
            return result

        parser.parse_punctuation("->")
        types = parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_type_and_sizes)
        return cls.create(result_types=types, regions=[parser.parse_region()])


class GlobalOp(_OwnOp):
    """torch-mlir declares a random seed in every module. Ops that would read it are refused."""

    name = "ml_program.global"

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        while parser.parse_optional_keyword_in({"private", "public", "mutable"}):
            pass
        parser.parse_symbol_name()
        parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, parser.parse_attribute)
        parser.parse_punctuation(":")
        parser.parse_type()
        return cls.create()


class LinalgParser(LocatedParser):
    def __init__(self, text: str, source: str) -> None:
        context = Context(allow_unregistered=True)  # for attributes; ops must be known
        for dialect in (builtin.Builtin, func.Func, arith.Arith, math.Math, tensor.Tensor):
            context.load_dialect(dialect)
        super().__init__(context, text, source)

    def _get_op_by_name(self, name: str) -> type[Operation]:
        name = f"func.{name}" if name in ("return", "call") else name
        name = "builtin.module" if name == "module" else name
        for own in (SelectOp, IndexOp, DispatchRegionOp, GlobalOp):
            if name == own.name:
                return own
        if name in _SAME_AS:
            return _SAME_AS[name]
        if name.startswith("linalg.") and name not in _NOT_STRUCTURED:
            return _named(StructuredOp, name)
        if name in _CASTS or name in _PREDICATES:
            return _named(CastOp if name in _CASTS else CompareOp, name)
        return super()._get_op_by_name(name)


def option(op: Operation, key: str) -> Any:
    """Gives an attribute, wherever the custom or the generic syntax put it, or else None."""
    return op.get_attr_or_prop(key)


def number_option(op: Operation, key: str) -> int:
    """-1 if the attribute is absent, or no integer."""
    given = option(op, key)
    return given.value.data if isinstance(given, builtin.IntegerAttr) else -1


def word(attribute: Attribute) -> str:
    """`add`, from `"add"` or from `#linalg.binary_fn<add>`."""
    return str(["", *re.findall(r"[\w.]+", str(attribute))][-1])


@cache
def _named(kind: type[Operation], name: str) -> type[Operation]:
    return type(name, (kind,), {"name": name})


def _parse_options(parser: Parser) -> dict[str, Attribute]:
    options: dict[str, Attribute] = {}
    while True:
        if keyword := parser.parse_optional_keyword_in(_KEYWORDS):
            parser.parse_punctuation("=")
            options[keyword] = parser.parse_attribute()
        elif parser.parse_optional_keyword("dimension"):
            with parser.in_parens():
                options["dimension"] = builtin.IntegerAttr(parser.parse_integer(), 64)
        elif parser.parse_optional_punctuation("<"):
            options["kind"] = builtin.StringAttr(parser.parse_identifier())
            parser.parse_punctuation(">")
        elif _PAYLOAD.match(parser.lexer.input.content, parser.pos):
            with parser.in_braces():
                options[PAYLOAD] = builtin.StringAttr(parser.parse_identifier())
                parser.parse_optional_attr_dict()
        elif more := parser.parse_optional_attr_dict():
            options |= more
        else:
            return options


def _parse_flags_and_colon(parser: Parser) -> None:
    while flag := parser.parse_optional_identifier():
        if flag not in _HARMLESS_FLAGS:
            parser.raise_error(f"the flag {flag} is not supported")
        parser.parse_optional_comma_separated_list(parser.Delimiter.ANGLE, parser.parse_identifier)
    parser.parse_optional_attr_dict()
    parser.parse_punctuation(":")


def _parse_operands(parser: Parser, keyword: str) -> list[SSAValue]:
    position = parser.pos
    if not parser.parse_optional_keyword(keyword):
        return []
    with parser.in_parens():
        names = parser.parse_comma_separated_list(
            parser.Delimiter.NONE, parser.parse_unresolved_operand
        )
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
    return list(parser.resolve_operands(names, types, position))


def _parse_region_with_arguments(parser: Parser) -> list[Region]:
    arguments = parser.parse_optional_comma_separated_list(
        parser.Delimiter.PAREN, parser.parse_argument
    )
    return [] if arguments is None else [parser.parse_region(arguments)]
