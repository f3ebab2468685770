"""A core's region as structured code: calls are inlined, and branches become scf ops again.

    ^head(%i):                                 scf.for %i = %start to %stop step %step {
      %more = arith.cmpi slt, %i, %stop   =>     ...
      cf.cond_br %more, ^body, ^exit           }

A block's arguments become the results of the op that leads to it.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from aiesim.mlir.parsing.kernels import is_kernel
from aiesim.mlir.parsing.nodes import Dense, OpBlock, OpNode, SsaValue
from aiesim.mlir.text import MAX_NESTING
from aiesim.program.code import FOREVER

BIND = "bind"  # gives its results the meanings of its operands
MAX_OPS = 200_000

_ENDS = ("aie.end", "func.return")
_BRANCHES = ("cf.br", "cf.cond_br", "cf.switch")
_SHAPE = "is part of a loop that is neither counted nor endless; keep the loop as `scf.for`"


class _Edge(NamedTuple):
    target: OpBlock
    args: list[SsaValue]


def structured(core: OpNode, functions: dict[str, OpNode]) -> list[OpNode]:
    return _Inliner(functions).region(core, 0, 0)[:-1]


def with_loops(kernel: OpNode) -> OpNode:
    """Gives a kernel whose loops have been lowered to branches with its `scf.for` again."""

    def without_binds(block: OpBlock) -> OpBlock:
        ops = (op for op in block.ops if op.name != BIND or op.operands != op.results)
        inner = (
            replace(op, regions=[[without_binds(op.body())]]) if op.name == "scf.for" else op
            for op in ops
        )
        return OpBlock(block.args, [*inner])

    blocks = kernel.regions[0]
    if len(blocks) == 1:
        return kernel
    body = OpBlock(blocks[0].args, _Graph(kernel, blocks).ops())
    return replace(kernel, regions=[[without_binds(body)]])


def _yield(line: int, values: list[SsaValue]) -> OpNode:
    return OpNode("scf.yield", line, values)


def _counted(line: int, bounds: list[SsaValue], body: OpBlock, results: list[SsaValue]) -> OpNode:
    return OpNode("scf.for", line, bounds, results, [[body]])


def _constants(numbers: tuple[int, ...]) -> list[SsaValue]:
    return [SsaValue("constant", "index", meaning=number) for number in numbers]


def _endless(
    line: int, initial: list[SsaValue], args: list[SsaValue], body: list[OpNode]
) -> OpNode:
    block = OpBlock([SsaValue("forever", "index"), *args], body)
    return _counted(line, [*_constants((0, FOREVER, 1)), *initial], block, args)


class _Inliner:
    def __init__(self, functions: dict[str, OpNode]) -> None:
        self.functions = functions
        self.ops = 0

    def region(self, owner: OpNode, index: int, depth: int) -> list[OpNode]:
        """Gives the region's ops, of which the last yields its values."""
        if depth > MAX_NESTING:
            raise owner.error(f"is recursive, or nested more than {MAX_NESTING} deep")
        blocks = owner.regions[index]
        ops = _Graph(owner, blocks).ops() if len(blocks) > 1 else owner.body(index).ops
        if not ops or ops[-1].name not in (*_ENDS, "scf.yield"):
            ops = [*ops, _yield(owner.line, [])]
        return [inlined for op in ops for inlined in self._op(op, depth)]

    def _op(self, op: OpNode, depth: int) -> list[OpNode]:
        self.ops += 1
        if self.ops > MAX_OPS:
            raise op.error(f"makes a core's code longer than {MAX_OPS:,} ops")
        function = self.functions.get(op.get("callee", str)) if op.name == "func.call" else None
        if function is not None and function.regions[0] and not is_kernel(function):
            *body, end = self.region(function, 0, depth + 1)
            enter = OpNode(BIND, op.line, op.operands, function.regions[0][0].args)
            return [enter, *body, OpNode(BIND, end.line, end.operands, op.results)]
        if op.name == "scf.while":
            op = _from_while(op)
        elif op.name == "affine.for":
            numbers = op.get("start", int), op.get("stop", int), op.get("step", int, 1)
            op = OpNode("scf.for", op.line, _constants(numbers), [], op.regions)
        if not op.name.startswith("scf."):
            return [op]
        regions = [
            [OpBlock(blocks[0].args if blocks else [], self.region(op, index, depth + 1))]
            for index, blocks in enumerate(op.regions)
        ]
        return [replace(op, regions=regions)]


def _from_while(op: OpNode) -> OpNode:
    """Makes an endless `scf.for`. Its field `proceed` ends it, unless that is always true."""
    before, after = op.body(0), op.body(1)
    *head, condition = before.ops or [op]
    if condition.name != "scf.condition" or len(after.args) != len(condition.operands) - 1:
        raise op.error("needs an `scf.condition` with a value for each argument of its body")
    proceed, *passed = condition.operands
    is_ended = bool(after.ops) and after.ops[-1].name == "scf.yield"
    *tail, end = after.ops if is_ended else [*after.ops, _yield(op.line, [])]
    if len(end.operands) != len(before.args):
        raise op.error("needs its body to yield a value for each that the loop carries")
    tail = [OpNode(BIND, condition.line, passed, after.args), *tail]
    if proceed.meaning == 1 and not op.results:
        return _endless(op.line, op.operands, before.args, [*head, *tail, end])
    if len(tail) == 1 and end.operands == after.args:  # a do-while loop
        loop = _endless(op.line, op.operands, before.args, [*head, _yield(end.line, passed)])
        return replace(loop, results=op.results, fields={"proceed": proceed})

    # The values that leave the loop are carried too, after those that go round it.
    def like(values: list[SsaValue], meaning: int | None = None) -> list[SsaValue]:
        return [SsaValue(value.name, value.type, meaning=meaning) for value in values]

    again = like(before.args)
    ways = [[OpBlock([], [*tail, end])], [OpBlock([], [_yield(end.line, before.args)])]]
    body = [
        *head,
        OpNode("scf.if", op.line, [proceed], again, ways),
        _yield(end.line, again + passed),
    ]
    loop = _endless(op.line, op.operands + like(passed, 0), before.args + like(passed), body)
    return replace(loop, results=like(before.args) + op.results, fields={"proceed": proceed})


def _edges(branch: OpNode) -> list[_Edge]:
    """The default of a `cf.switch` is its first edge."""
    if branch.name in _ENDS:
        return []
    if branch.name not in _BRANCHES:
        raise branch.error("cannot end a block")
    values = branch.operands[branch.name != "cf.br" :]
    edges = []
    for target in branch.successors:
        edges.append(_Edge(target, values[: len(target.args)]))
        values = values[len(target.args) :]
    if values or any(len(edge.args) != len(edge.target.args) for edge in edges):
        raise branch.error("does not pass one value for each argument of its blocks")
    return edges


class _Graph:
    def __init__(self, owner: OpNode, blocks: list[OpBlock]) -> None:
        if not all(block.ops for block in blocks):
            raise owner.error("has an empty block")
        self.entry = blocks[0]
        self.edges = {block: _edges(block.ops[-1]) for block in blocks}
        self.heads: set[OpBlock] = set()
        self.order = self._order()
        self.placed: set[OpBlock] = set()
        for block in blocks:
            if block not in self.order:
                raise block.ops[0].error("is in a block that no branch reaches")

    def ops(self) -> list[OpNode]:
        return self._path(_Edge(self.entry, self.entry.args), None, 0)

    def _order(self) -> dict[OpBlock, int]:
        """Numbers the blocks so that only a loop's branch back to its head goes downwards."""
        finished: list[OpBlock] = []
        seen, stack = {self.entry}, {self.entry: iter(self.edges[self.entry])}
        while stack:
            edge = next(stack[next(reversed(stack))], None)
            if edge is None:
                finished.append(stack.popitem()[0])
            elif edge.target in stack:
                self.heads.add(edge.target)
            elif edge.target not in seen:
                seen.add(edge.target)
                stack[edge.target] = iter(self.edges[edge.target])
        return {block: index for index, block in enumerate(reversed(finished))}

    def _path(
        self, edge: _Edge, stop: OpBlock | None, depth: int, looping: bool = False
    ) -> list[OpNode]:
        """Gives the ops from `edge` up to `stop`, and a yield of what they pass to it."""
        ops: list[OpNode] = []
        while edge.target is not stop or looping:
            block, branch = edge.target, edge.target.ops[-1]
            if depth > MAX_NESTING or (block in self.placed and not looping):
                raise branch.error("is in branches that do not nest; keep the code in scf form")
            self.placed.add(block)
            if block in self.heads and not looping:
                after = self._loop(edge, ops, depth)
                if after is None:
                    return [*ops, _yield(branch.line, stop.args if stop else [])]
                edge = after
                continue
            looping = False
            ops += [OpNode(BIND, branch.line, edge.args, block.args), *block.ops[:-1]]
            if branch.name in _ENDS:
                if stop is not None:
                    raise branch.error("leaves a loop or a branch early, which is not supported")
                return [*ops, branch]
            if branch.name == "cf.br":
                edge = self.edges[block][0]
                continue
            merge = self._merge(block, stop)
            ops.append(self._choice(block, merge, depth))
            if merge is None:
                return [*ops, _yield(branch.line, [])]
            edge = _Edge(merge, merge.args)
        return [*ops, _yield(edge.target.ops[0].line, edge.args)]

    def _counter(self, head: OpBlock) -> OpNode | None:
        """Gives the comparison that makes `head` the head of a counted loop."""
        code = [op for op in head.ops if op.name != "arith.constant"]
        if [op.name for op in code] != ["arith.cmpi", "cf.cond_br"]:
            return None
        test, branch = code
        is_less = test.get("predicate", str) == "slt"
        counts = is_less and branch.operands[0] is test.results[0] and test.operands[0] in head.args
        return test if counts else None

    def _loop(self, entry: _Edge, ops: list[OpNode], depth: int) -> _Edge | None:
        """Adds the loop to `ops`, and returns the way out of it, if it has one."""
        head, test = entry.target, self._counter(entry.target)
        if test is None:
            body = self._path(_Edge(head, head.args), head, depth + 1, looping=True)
            ops.append(_endless(head.ops[0].line, entry.args, head.args, body))
            return None
        inside, outside = self.edges[head]
        *body, end = self._path(inside, head, depth + 1)
        counter, stop = test.operands
        index = head.args.index(counter)
        increment = next((op for op in body if op.results == [end.operands[index]]), None)
        if (
            increment is None
            or increment.name != "arith.addi"
            or increment.operands[0] is not counter
        ):
            raise head.ops[-1].error(_SHAPE)
        if increment.results[0].uses == 1:
            body.remove(increment)

        def others(values: list[SsaValue]) -> list[SsaValue]:
            return values[:index] + values[index + 1 :]

        bounds = [entry.args[index], stop, increment.operands[1], *others(entry.args)]
        block = OpBlock(
            [counter, *others(head.args)], [*body, _yield(end.line, others(end.operands))]
        )
        ops.append(_counted(test.line, bounds, block, others(head.args)))
        return outside

    def _merge(self, block: OpBlock, stop: OpBlock | None) -> OpBlock | None:
        """Gives the first block through which every way from `block` passes."""
        frontier = {edge.target for edge in self.edges[block]}
        passed = {block}
        while len(frontier) > 1:
            first = min(frontier - {stop}, key=self.order.__getitem__)
            if first in passed:
                raise block.ops[-1].error(_SHAPE)
            passed.add(first)
            frontier.remove(first)
            edges = self.edges[first]
            if first in self.heads:
                edges = edges[1:] if self._counter(first) else []
            if not edges and stop is None:
                return None
            frontier.update(edge.target for edge in edges)
        return frontier.pop()

    def _choice(self, block: OpBlock, merge: OpBlock | None, depth: int) -> OpNode:
        branch = block.ops[-1]
        regions = [[OpBlock([], self._path(edge, merge, depth + 1))] for edge in self.edges[block]]
        choice = OpNode(
            "scf.if", branch.line, branch.operands[:1], merge.args if merge else [], regions
        )
        if branch.name == "cf.switch":
            branch.ignore("case_operand_segments")
            choice.name, choice.fields = "scf.index_switch", {"cases": _case_values(branch)}
        return choice


def _case_values(switch: OpNode) -> list[int]:
    count = len(switch.successors) - 1
    if not count:
        return []
    data = switch.get("case_values", Dense).data
    size = len(data) // count
    return [int.from_bytes(data[i * size :][:size], "little", signed=True) for i in range(count)]
