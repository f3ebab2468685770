"""xDSL's parser, made to remember lines and to fail only with a TextError."""

from __future__ import annotations

import re
from bisect import bisect_left
from math import prod
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    IntegerType,
    LocationAttr,
    ModuleOp,
    RankedStructure,
    UnknownLoc,
    UnregisteredOp,
)
from xdsl.ir import Attribute, Operation, TypeAttribute
from xdsl.parser import Parser
from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Input
from xdsl.utils.mlir_lexer import MLIRTokenKind

from aiesim.mlir.lexing import QuickLexer
from aiesim.mlir.text import TextError, check_limits

MAX_CONSTANT_ELEMENTS = 1 << 24
MAX_INTEGER_BITS = 1024


class LocatedParser(Parser):
    """Parses one file. After `read()`, `lines` has the line of every operation in the text."""

    def __init__(self, context: Context, text: str, source: str) -> None:
        text = text.removeprefix("\ufeff").replace("\N{NO-BREAK SPACE}", " ")  # from a web page
        check_limits(text, source)
        self.source = source
        self.lines: dict[Operation, int] = {}
        self._newlines = [match.start() for match in re.finditer("\n", text)]
        super().__init__(context, "", source)
        self._parser_state.lexer = QuickLexer(Input(text, source))
        try:
            self._resume_from(0)  # which reads the first token
        except ParseError as error:
            raise self._located(error) from None

    def read(self) -> ModuleOp:
        try:
            return self.parse_module()
        except ParseError as error:
            raise self._located(error) from None
        except Exception as error:  # xDSL reports some malformed text by assertions and the like
            detail = str(error).partition("\n")[0] or type(error).__name__
            reason = f"cannot parse this: {detail}"
            raise TextError(reason, self.line_at(self.pos), self.source) from None

    def line_at(self, position: int) -> int:
        return 1 + bisect_left(self._newlines, position)

    def _located(self, error: ParseError) -> TextError:
        reason = error.msg
        if error.span.start >= len(error.span.input.content):
            reason = "the file ends too early; is a closing brace missing?"
        return TextError(reason, self.line_at(error.span.start), self.source)

    def parse_operation(self) -> Operation:
        line = self.line_at(self.pos)
        operation = super().parse_operation()
        self.lines[operation] = line
        return operation

    def _get_op_by_name(self, name: str) -> type[Operation]:
        found = self.ctx.get_optional_op(name, dialect_stack=self._parser_state.dialect_stack)
        if found is None or issubclass(found, UnregisteredOp):
            named_at = self.lexer.input.content.rfind(name, 0, self.pos)
            self.raise_error(f"`{name}` is not a supported operation", max(named_at, 0))
        return found

    def _parse_location(self) -> LocationAttr:
        """Skips it. MLIR prints aliases of locations below their uses, which xDSL cannot read."""
        depth = 0
        while (token := self._current_token).text and (depth or token.text != ")"):
            depth += (token.text == "(") - (token.text == ")")
            self._consume_token()
        return UnknownLoc()

    def parse_ranked_shape(self) -> tuple[list[int], Attribute]:
        """Takes `4 x i32` as MLIR does. xDSL's own loses an `x` that has a space after it."""
        sizes = []
        while self._current_token.kind in (MLIRTokenKind.INTEGER_LIT, MLIRTokenKind.QUESTION):
            sizes.append(self.parse_shape_dimension())
            self.parse_shape_delimiter()
        return sizes, self.expect(self.parse_optional_type, "expected the type of the elements")

    # A few characters can otherwise ask xDSL for gigabytes.

    def _parse_optional_integer_or_float_type(self) -> TypeAttribute | None:
        found = super()._parse_optional_integer_or_float_type()
        if isinstance(found, IntegerType) and found.bitwidth > MAX_INTEGER_BITS:
            self.raise_error(f"an integer type may have at most {MAX_INTEGER_BITS} bits")
        return found

    def _parse_dense_literal_type(self) -> RankedStructure[Any]:
        return self._bounded(super()._parse_dense_literal_type())

    def parse_dense_int_or_fp_elements_attr(
        self, type: RankedStructure[Any] | None
    ) -> DenseIntOrFPElementsAttr[Any]:
        bounded = None if type is None else self._bounded(type)
        return super().parse_dense_int_or_fp_elements_attr(bounded)

    def _bounded(self, type: RankedStructure[Any]) -> RankedStructure[Any]:
        if prod(type.get_shape()) > MAX_CONSTANT_ELEMENTS:
            self.raise_error(f"a constant may have at most {MAX_CONSTANT_ELEMENTS:,} elements")
        return type
