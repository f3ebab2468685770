"""Runs a function symbolically: each op turns the values of its operands into new values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from xdsl.dialects import arith, builtin, cf, func
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import DiagnosticException

from aiesim.dtypes import DType
from aiesim.mlir.text import TextError
from codegen.frontends.linalg.arithmetic import FUNCTIONS, LOGIC, Arithmetic, constant
from codegen.frontends.linalg.loops import CONTRACTIONS, LinalgNest, loop_nest
from codegen.frontends.linalg.meanings import (
    Meaning,
    SameSize,
    argument,
    as_values,
    constant_op,
    element_type,
    is_condition,
    same_size,
    scalar_dtype_of,
    tensor_op,
    undefined,
)
from codegen.frontends.linalg.structured import run_nest, softmax_along
from codegen.frontends.linalg.syntax import (
    PAYLOAD,
    CastOp,
    CompareOp,
    DispatchRegionOp,
    IndexOp,
    LinalgParser,
    StructuredOp,
    number_option,
    option,
    word,
)
from codegen.frontends.linalg.tensors import (
    Dim,
    LinalgTensors,
    LinalgTerm,
    LinalgValue,
    UnsupportedError,
)
from codegen.workload.model import Expr, tree_size
from codegen.workload.scope import call

MAX_OPERATIONS = 20_000  # with calls inlined
MAX_CALL_DEPTH = 32

_MOST_NODES_INLINE = 24  # a longer expression becomes a temporary
_MOST_NODES = 1000
_MOVES = {"fill", "copy", "broadcast", "transpose"}
_BY_ATTRIBUTE = {"elementwise", "elemwise_unary", "elemwise_binary"}

Bindings = dict[SSAValue, Meaning]


class Interpreter:
    def __init__(
        self, parser: LinalgParser, functions: Mapping[str, func.FuncOp], tensors: LinalgTensors
    ) -> None:
        self.parser = parser
        self.functions = functions
        self.tensors = tensors
        self.math = Arithmetic(self.tensors)
        self.operations = self.depth = 0
        self.positions: list[Expr | None] = []  # along the loops whose body is being run
        self.asserted: list[tuple[Operation, SameSize]] = []

    def run(self, function: func.FuncOp) -> list[LinalgValue]:
        """Gives the function's results, in terms of the inputs arg0, arg1 and so on."""
        self.tensors.line = self.parser.lines.get(function)
        try:
            block = _only_block(function)
            arguments = [
                argument(self.tensors, f"arg{at}", arg.type) for at, arg in enumerate(block.args)
            ]
            results = as_values(self.run_block(block, arguments, {}))
        except UnsupportedError as error:
            raise self.refusal(function, error) from None
        for op, sizes in self.asserted:
            if not sizes.is_certain:
                reason = "the function's shapes do not ensure this, and a design asserts nothing"
                raise self.refusal(op, UnsupportedError(reason))
        return results

    def refusal(self, op: Operation, error: Exception) -> TextError:
        reason = str(error).strip().splitlines()[0]
        return TextError(f"`{op.name}`: {reason}", self.parser.lines.get(op), self.parser.source)

    def run_block(
        self, block: Block, arguments: Sequence[Meaning], outer: Bindings
    ) -> list[Meaning]:
        if len(arguments) != len(block.args):
            raise UnsupportedError(f"its body takes {len(block.args)} values, not {len(arguments)}")
        scope = outer | dict(zip(block.args, arguments, strict=True))
        for op in block.ops:
            self.tensors.line = self.parser.lines.get(op)
            try:
                if any(operand not in scope for operand in op.operands):
                    raise UnsupportedError("it uses a value before its definition")
                operands = [scope[operand] for operand in op.operands]
                if isinstance(op, func.ReturnOp):
                    return operands
                for result, meaning in zip(
                    op.results, self.run_op(op, operands, scope), strict=True
                ):
                    scope[result] = self.kept_small(result, meaning)
            except (UnsupportedError, DiagnosticException) as error:
                raise self.refusal(op, error) from None
        raise UnsupportedError("its body does not end in a return or a yield")

    def kept_small(self, result: SSAValue, meaning: Meaning) -> Meaning:
        if not isinstance(meaning, LinalgValue):
            return meaning
        nodes = tree_size(meaning.term.expr)
        if nodes > _MOST_NODES:
            raise UnsupportedError(f"its expression grows beyond {_MOST_NODES:,} operations")
        if nodes > _MOST_NODES_INLINE or result.has_more_than_one_use():
            return replace(meaning, term=self.math.shared(meaning.term))
        return meaning

    def run_op(self, op: Operation, operands: list[Meaning], scope: Bindings) -> Sequence[Meaning]:
        self.operations += 1
        if self.operations > MAX_OPERATIONS:
            raise UnsupportedError(f"the function runs more than {MAX_OPERATIONS:,} operations")
        if isinstance(op, StructuredOp):
            return self.structured(op, as_values(operands), scope)
        if isinstance(op, func.CallOp):
            return self.call(op, operands)
        if isinstance(op, DispatchRegionOp):
            results = self.run_block(_only_block(op), [], scope)
            return _counted(results, op)
        if isinstance(op, IndexOp):
            position = dict(enumerate(self.positions)).get(number_option(op, "dim"))
            if position is None:
                raise UnsupportedError("it must name a loop around it whose axis is not collapsed")
            return [LinalgValue((), LinalgTerm(position, DType.I32))]
        op.verify(verify_nested_ops=False)
        if isinstance(op, arith.ConstantOp):
            return [constant_op(self.tensors, op)]
        if any(element_type(result.type) == builtin.f64 for result in op.results):
            raise UnsupportedError("an f64 may only be a constant that is then narrowed")
        if op.dialect_name() == "tensor":
            return [tensor_op(self.tensors, op, operands)]
        if any(
            isinstance(each, LinalgValue) for each in operands
        ):  # a position meets a constant index
            operands = [
                LinalgValue((), constant(each, DType.I32)) if isinstance(each, int) else each
                for each in operands
            ]
        if isinstance(op, cf.AssertOp) or not all(
            isinstance(each, LinalgValue) for each in operands
        ):
            return self.on_sizes(op, operands)
        if op.dialect_name() not in ("arith", "math") or len(op.results) != 1:
            raise UnsupportedError("this operation is not supported")
        values = as_values(operands)
        rank = max(len(value.axes) for value in values)
        if rank == 0:
            return [LinalgValue((), self.scalar(op, [value.term for value in values]))]
        values.append(LinalgValue(tuple(Dim(None) for _ in range(rank)), undefined(DType.F32)))
        nest = loop_nest(op, [len(value.axes) for value in values])
        return run_nest(self.math, nest, values, 1, lambda terms, _: [self.scalar(op, terms[:-1])])

    def on_sizes(self, op: Operation, operands: list[Meaning]) -> list[Meaning]:
        if op.name == "arith.index_cast":
            return operands
        if isinstance(op, CompareOp) and op.predicate == "eq":
            return [same_size(operands)]
        if not isinstance(op, cf.AssertOp):
            raise UnsupportedError("an index may only give the size of a tensor")
        if not isinstance(operands[0], SameSize):
            raise UnsupportedError("it may only assert that two sizes are equal")
        self.asserted.append((op, operands[0]))
        return []

    def call(self, op: func.CallOp, operands: list[Meaning]) -> list[Meaning]:
        name = op.callee.root_reference.data
        callee = self.functions.get(name)
        if callee is None or not callee.body.blocks:
            raise UnsupportedError(f"the file has no body for @{name}")
        if self.depth == MAX_CALL_DEPTH:
            raise UnsupportedError(f"calls nest more than {MAX_CALL_DEPTH} deep")
        self.depth += 1
        results = self.run_block(_only_block(callee), operands, {})
        self.depth -= 1
        return _counted(results, op)

    def scalar(self, op: Operation, terms: list[LinalgTerm]) -> LinalgTerm:
        name = op.name.partition(".")[2]
        on_conditions = is_condition(op.operands[-1].type)
        if isinstance(op, CastOp):
            if is_condition(op.results[0].type):
                raise UnsupportedError("a cast to i1 is not supported; compare with 0 instead")
            term, unsigned = terms[0], "ui" in name
            if on_conditions:  # true is 1 without a sign, and -1 with one
                term, unsigned = term if unsigned else self.math.apply("negf", terms), False
            return self.math.cast(term, scalar_dtype_of(op.results[0].type), unsigned)
        if on_conditions and name in LOGIC:
            return LinalgTerm(call(LOGIC[name], *(term.expr for term in terms)), DType.I32)
        if on_conditions and name != "select":
            raise UnsupportedError("an i1 may only be cast, selected by, or joined by and, or, xor")
        if name == "select":
            return self.math.select(*terms)
        if isinstance(op, CompareOp):
            return self.math.compare(str(op.predicate), *terms)
        return self.math.apply(name, terms)

    def structured(
        self, op: StructuredOp, operands: list[LinalgValue], scope: Bindings
    ) -> list[LinalgValue]:
        name, outs = op.name.removeprefix("linalg."), len(op.results)
        if name == "softmax":
            axis = number_option(op, "dimension")
            if (len(operands), outs) != (2, 1) or axis not in range(len(operands[0].axes)):
                raise UnsupportedError("it takes one tensor, and one of its axes as its dimension")
            return [softmax_along(self.tensors, operands[0], axis)]
        has_body = name in ("generic", "map", "reduce")
        if not (has_body or name in {*CONTRACTIONS, *FUNCTIONS, *_MOVES, *_BY_ATTRIBUTE, "select"}):
            raise UnsupportedError("this operation is not supported")
        if not 1 <= outs <= len(operands) or (outs > 1 and not (has_body and op.regions)):
            raise UnsupportedError("it has the wrong number of tensors in its outs")
        nest = loop_nest(op, [len(operand.axes) for operand in operands])
        operands = [
            operand
            if _is_read(op, nest, at)
            else replace(operand, term=undefined(operand.term.dtype))
            for at, operand in enumerate(operands)
        ]

        def body(terms: list[LinalgTerm], positions: list[Expr | None]) -> list[LinalgTerm]:
            if not (has_body and op.regions):
                return [self.named(op, name, terms[:-1], terms[-1])]
            block, self.positions = _only_block(op), positions
            taken = terms[: len(block.args)] if name == "map" else terms  # its outs are optional
            yielded = as_values(
                self.run_block(block, [LinalgValue((), term) for term in taken], scope)
            )
            self.tensors.line, self.positions = self.parser.lines.get(op), []
            types = [each.type for each in block.last_op.operands] if block.last_op else []
            if types != [element_type(result.type) for result in op.results]:
                raise UnsupportedError("what its body yields does not have the types of its outs")
            return [value.term for value in yielded]

        return run_nest(self.math, nest, operands, outs, body)

    def named(
        self, op: StructuredOp, name: str, ins: list[LinalgTerm], out: LinalgTerm
    ) -> LinalgTerm:
        """Gives the body that a named op stands for."""
        if name == "select" and len(ins) == 3:
            return self.math.select(*ins)
        unsigned = "unsigned" in name or word(option(op, "cast")) == "cast_unsigned"
        ins = [self.math.cast(term, out.dtype, unsigned) for term in ins]
        if name in _MOVES and len(ins) == 1:
            return ins[0]
        if name in CONTRACTIONS:
            if name.startswith("quantized") and len(ins) == 4:
                ins = [self.math.centred(ins[side], ins[side + 2]) for side in (0, 1)]
            return self.math.apply("add", [out, self.math.apply("mul", ins)])
        function = option(op, PAYLOAD) or option(op, "kind") or option(op, "fun")
        name = word(function).rpartition(".")[2] if function else name
        return self.math.apply(name, [out, *ins] if op.name == "linalg.reduce" else ins)


def _is_read(op: StructuredOp, nest: LinalgNest, at: int) -> bool:
    if op.name == "linalg.generic" and at < len(_only_block(op).args):
        return _only_block(op).args[at].first_use is not None
    return bool(nest.summed) or at < len(op.operands) - len(op.results)


def _counted(results: list[Meaning], op: Operation) -> list[Meaning]:
    if len(results) != len(op.results):
        raise UnsupportedError(f"its body returns {len(results)} values, not {len(op.results)}")
    return results


def _only_block(op: Operation) -> Block:
    if len(op.regions) != 1 or len(op.regions[0].blocks) != 1:
        raise UnsupportedError("its body must be one block")
    return op.regions[0].block
