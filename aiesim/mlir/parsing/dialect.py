"""xDSL ops for the entries of `formats.FORMATS`."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable
from typing import Any, ClassVar, Self

from xdsl.dialects.builtin import AnyFloat, IndexType, MemRefType, VectorType, i1
from xdsl.ir import (
    Attribute,
    Dialect,
    Operation,
    OpTraits,
    ParametrizedAttribute,
    Region,
    SSAValue,
    TypeAttribute,
)
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import Parser

from aiesim.mlir.parsing.formats import FORMATS
from aiesim.mlir.parsing.vectors import MAX_LANES

_Element = str | list["_Element"]  # a list is an optional group
_NUMBERS = re.compile(r"\[(\d{1,18}(?:, \d{1,18})*)\]", re.ASCII)
_FIXED_TYPES: dict[str, Attribute] = {"index": IndexType(), "i1": i1}


@irdl_attr_definition
class ObjectFifoType(ParametrizedAttribute, TypeAttribute):
    name = "aie.objectfifo"
    element: Attribute


@irdl_attr_definition
class SubviewType(ParametrizedAttribute, TypeAttribute):
    name = "aie.objectfifosubview"
    element: Attribute


AIE_TYPES = Dialect("aie", [], [ObjectFifoType, SubviewType])


class FormatOp(Operation):
    """An op whose operands and attributes are all in `fields`, by the names in its format."""

    traits = OpTraits(tuple)
    elements: ClassVar[list[_Element]]
    result: ClassVar[str]
    fields: dict[str, Any]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        reader = FormatReader(parser)
        reader.read(cls.elements)
        if cls.result:
            reader.result_types.append(_FIXED_TYPES.get(cls.result) or reader.found.pop(cls.result))
        op = cls(operands=reader.operands, result_types=reader.result_types, regions=reader.bodies)
        op.fields = reader.found
        return op

    def verify_(self) -> None:
        """The readers check each field as they use it."""


def _define(name: str, format: str) -> type[FormatOp]:
    syntax, _, result = format.partition("=>")
    groups: list[list[_Element]] = [[]]
    for word in syntax.split():
        if word == "(?":
            groups.append([])
        else:
            element = groups.pop() if word == "?)" else word
            groups[-1].append(element)
    return type(name, (FormatOp,), {"name": name, "elements": groups[0], "result": result.strip()})


OPS = [_define(name, format) for name, format in FORMATS.items()]


class FormatReader:
    def __init__(self, parser: Parser) -> None:
        self.parser = parser
        self.found: dict[str, Any] = {}
        self.operands: list[SSAValue] = []
        self.result_types: list[Attribute] = []
        self.bodies: list[Region] = []

    def read(self, elements: list[_Element]) -> None:
        for element in elements:
            if isinstance(element, list):
                if self._match(str(element[0])):
                    self.read(element[1:])
            elif not self._match(element):
                named = len(element) > 1 and element[0] in "=#%*!$"
                expected = f"the op's {element[1:]}" if named else f"`{element}`"
                self.parser.raise_error(f"expected {expected}")

    def _match(self, element: str) -> bool:
        parser, sigil, name = self.parser, element[0], element[1:]
        if sigil == "$":
            return getattr(self, name)() is not False
        if sigil not in _READERS or not name:
            if parser._current_token.text not in element.split("|"):
                return False
            parser._consume_token()
            return True
        if (found := _READERS[sigil](self)) is None:
            return False
        operand = self.found.get(name)
        if sigil != "!" or not isinstance(operand, SSAValue):
            self._store(name, found)
        elif operand.type != found:
            parser.raise_error(f"the {name} has the type {operand.type}, not {found}")
        return True

    def _store(self, name: str, found: object) -> None:
        if name in self.found:
            self.parser.raise_error(f"`{name}` is given twice")
        self.found[name] = found

    def _value(self) -> SSAValue | None:
        if (use := self.parser.parse_optional_unresolved_operand()) is None:
            return None
        defined = self.parser.ssa_values.get(use.operand_name, ())
        if use.index >= len(defined):
            self.parser.raise_error(f"%{use.operand_name} is not defined", use.span)
        self.operands.append(defined[use.index])
        return defined[use.index]

    def _term(self) -> object:
        parser = self.parser
        if numbers := _NUMBERS.match(parser.lexer.input.content, parser.pos):
            parser._resume_from(numbers.end())
            return list(map(int, numbers[1].split(",")))
        for read in (
            self._value,
            parser.parse_optional_number,
            parser.parse_optional_identifier_or_str_literal,
            parser.parse_optional_symbol_name,
            parser.parse_optional_successor,
            lambda: parser.parse_optional_characters("?"),
            lambda: parser.parse_optional_comma_separated_list(parser.Delimiter.SQUARE, self._item),
        ):
            if (found := read()) is not None:
                return found
        entries = parser.parse_optional_comma_separated_list(parser.Delimiter.ANGLE, self._entry)
        if entries is None and parser.lexer.input.content.startswith("#", parser.pos):
            return parser.parse_attribute()
        return None if entries is None else dict(entries)

    def _item(self) -> object:
        return self.parser.expect(self._term, "expected a number or a value")

    def _entry(self) -> tuple[str, object]:
        key = self.parser.parse_identifier()
        self.parser.parse_punctuation("=")
        return key, self._item()

    # The `$` elements. Those that can be absent return False.

    def attrs(self) -> None:
        for key, value in self.parser.parse_optional_attr_dict().items():
            self._store(key, value)

    def region(self) -> None:
        self.bodies.append(self.parser.parse_region())

    def regions(self) -> None:
        self.parser.parse_comma_separated_list(self.parser.Delimiter.SQUARE, self.region)

    def function(self) -> None:
        parser = self.parser
        arguments = parser.parse_comma_separated_list(parser.Delimiter.PAREN, self._argument)
        if parser.parse_optional_keyword("attributes"):
            self.attrs()
        self.bodies.append(parser.parse_region(arguments))

    def call(self) -> None:
        parser, parentheses = self.parser, self.parser.Delimiter.PAREN
        parser.parse_comma_separated_list(parentheses, self._operand)
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parentheses, parser.parse_type)
        if types != [operand.type for operand in self.operands]:
            parser.raise_error("the types in brackets are not those of the arguments")

    def _argument(self) -> Parser.Argument:
        argument = self.parser.parse_argument()
        self.parser.parse_optional_location()
        return argument

    def types(self) -> list[Attribute]:
        return self.parser.parse_list(self.parser.Delimiter.NONE, self.parser.parse_type)

    def results(self) -> None:
        self.result_types += self.types()

    def amsels(self) -> None:
        self._store("amsels", self.parser.parse_list(self.parser.Delimiter.NONE, self._item))

    def consumers(self) -> None:
        def consumer() -> tuple[object, object]:
            tile = self._item()
            keyword = self.parser.parse_optional_keyword_in(("dimensionsFromStream", "fromStream"))
            return tile, self._item() if keyword else []

        found = self.parser.parse_comma_separated_list(self.parser.Delimiter.BRACES, consumer)
        self._store("consumers", [tile for tile, _ in found])
        self._store("from_stream", [dims for _, dims in found])

    def operand_type(self) -> None:
        type = self.parser.parse_type()
        if any(operand.type != type for operand in self.operands):
            self.parser.raise_error(f"both operands must have the type {type}")

    def values(self) -> None:
        self.parser.parse_list(self.parser.Delimiter.NONE, self._operand)

    def _operand(self) -> SSAValue:
        return self.parser.expect(self._value, "expected a value")

    def while_regions(self) -> None:
        parser = self.parser

        def carried() -> Parser.Argument:
            argument = parser.parse_argument(expect_type=False)
            parser.parse_punctuation("=")
            return argument.resolve(self._operand().type)

        arguments = parser.parse_optional_comma_separated_list(parser.Delimiter.PAREN, carried)
        parser.parse_punctuation(":")
        self.result_types += parser.parse_function_type().outputs
        self.bodies.append(parser.parse_region(arguments))
        self.read(["do", "$region"])

    def skipped_region(self) -> None:
        """Passes over all up to the end of the next pair of braces, by MLIR's own tokens."""
        parser, depth = self.parser, 0
        while (text := parser._current_token.text) and (text, depth) != ("}", 1):
            depth += (text == "{") - (text == "}")
            parser._consume_token()
        parser.parse_punctuation("}")

    def counted_body(self) -> None:
        counter = self.parser.parse_argument(expect_type=False).resolve(IndexType())
        self.read(["=", "=start", "to", "=stop", ["step", "#step"]])
        self.bodies.append(self.parser.parse_region([counter]))

    def visibility(self) -> bool:
        return self.parser.parse_optional_str_literal() is not None

    def flags(self) -> None:
        """`overflow<nsw>` and `fastmath<fast>` only permit optimisations."""
        if self.found.get("mode") in ("overflow", "fastmath"):
            del self.found["mode"]
            self.parser.parse_comma_separated_list(self.parser.Delimiter.ANGLE, self._item)

    def initial(self) -> bool:
        type = self.found["type"]
        if not isinstance(type, MemRefType) or not self.parser.parse_optional_keyword("dense"):
            return False
        self._store("initial_value", self.parser.parse_dense_int_or_fp_elements_attr(type))
        return True

    def constant(self) -> None:
        parser = self.parser
        if (truth := parser.parse_optional_boolean()) is not None:
            self._store("value", int(truth))
            self.result_types.append(i1)
            return
        start = parser.pos
        if parser.parse_optional_keyword("dense"):
            dense = parser.parse_dense_int_or_fp_elements_attr(None)
            if not isinstance(dense.type, VectorType):
                parser.raise_error("only scalar and vector constants are supported", start)
            self._store("value", list(dense.get_values()[: MAX_LANES + 1]))
            self.result_types.append(dense.type)
            return
        number = parser.parse_number(context_msg=": only scalar and vector constants are supported")
        parser.parse_punctuation(":")
        type = parser.parse_type()
        if isinstance(type, AnyFloat) and isinstance(number, int):
            bits = number.to_bytes(type.bitwidth // 8, "big").ljust(
                4 * (str(type) == "bf16"), b"\0"
            )
            (number,) = struct.unpack({2: ">e", 4: ">f", 8: ">d"}[len(bits)], bits)
        elif isinstance(number, float) and not isinstance(type, AnyFloat):
            parser.raise_error(f"{number} is not a value of {type}")
        self._store("value", number)
        self.result_types.append(type)


_READERS: dict[str, Callable[[FormatReader], object]] = {
    "=": FormatReader._term,
    "#": lambda reader: reader.parser.parse_optional_integer(allow_boolean=False),
    "%": FormatReader._value,
    "*": lambda reader: reader.parser.parse_optional_attribute(),
    "!": lambda reader: reader.parser.parse_optional_type(),
}
