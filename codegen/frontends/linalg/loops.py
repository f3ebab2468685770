"""The loop nest of each linalg op: which loops index each operand, and which are summed."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, DenseArrayBase, IntegerAttr
from xdsl.ir import Operation
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr

from codegen.frontends.linalg.syntax import option, word
from codegen.frontends.linalg.tensors import UnsupportedError

# For each axis of an operand, the loop that walks it; None where the index is always 0.
Indexing = tuple[int | None, ...]

CONTRACTIONS = {
    "dot": "k,k,",
    "matvec": "mk,k,m",
    "vecmat": "k,kn,n",
    "matmul": "mk,kn,mn",
    "matmul_unsigned": "mk,kn,mn",
    "matmul_transpose_a": "km,kn,mn",
    "matmul_transpose_b": "mk,nk,mn",
    "quantized_matmul": "mk,kn,,,mn",
    "mmt4d": "MKmk,NKnk,MNmn",
    "batch_matvec": "bmk,bk,bm",
    "batch_vecmat": "bk,bkn,bn",
    "batch_matmul": "bmk,bkn,bmn",
    "batch_matmul_transpose_a": "bkm,bkn,bmn",
    "batch_matmul_transpose_b": "bmk,bnk,bmn",
    "quantized_batch_matmul": "bmk,bkn,,,bmn",
    "batch_reduce_matmul": "bmk,bkn,mn",
    "batch_mmt4d": "bMKmk,bNKnk,bMNmn",
    "contract": "",  # always has its maps
}


@dataclass(frozen=True)
class LinalgNest:
    indexings: list[Indexing]  # of the operands, the outs last
    count: int
    summed: frozenset[int]


def loop_nest(op: Operation, ranks: list[int]) -> LinalgNest:
    indexings = _indexings(op, ranks)
    if [len(indexing) for indexing in indexings] != ranks:
        raise UnsupportedError("the ranks of its operands do not fit its loops")
    walked = [[loop for loop in indexing if loop is not None] for indexing in indexings]
    if any(len(set(loops)) < len(loops) for loops in walked):
        raise UnsupportedError("a map that takes a diagonal is not supported")
    used = {loop for loops in walked for loop in loops}
    summed = frozenset(used - set(walked[-1]))
    if any(set(loops) != used - summed for loops in walked[-len(op.results) :]):
        raise UnsupportedError("all its results must be indexed by the same loops")
    for loop, kind in enumerate(option(op, "iterator_types") or ()):
        if loop not in used or (word(kind) == "reduction") != (loop in summed):
            raise UnsupportedError(f"loop d{loop} is {word(kind)}, which its maps contradict")
    return LinalgNest(indexings, max(used, default=-1) + 1, summed)


def _indexings(op: Operation, ranks: list[int]) -> list[Indexing]:
    name = op.name.removeprefix("linalg.")
    if (maps := option(op, "indexing_maps")) is not None:
        if not isinstance(maps, ArrayAttr):
            raise UnsupportedError("indexing_maps must be a list of affine maps")
        return [_indexing(each) for each in maps]
    if name in CONTRACTIONS:
        loops = list(dict.fromkeys(CONTRACTIONS[name].replace(",", "")))
        return [tuple(map(loops.index, letters)) for letters in CONTRACTIONS[name].split(",")]
    every = tuple(range(max(ranks)))
    if name == "transpose":
        return [every, _integers(op, "permutation", every)]
    if name in ("broadcast", "reduce"):
        fewer = tuple(loop for loop in every if loop not in _integers(op, "dimensions", every))
        outs = len(op.results)
        return [fewer, every] if name == "broadcast" else [*[every] * outs, *[fewer] * outs]
    return [every if rank else () for rank in ranks]


def _indexing(attribute: object) -> Indexing:
    if not isinstance(attribute, AffineMapAttr):
        raise UnsupportedError("indexing_maps must be a list of affine maps")
    results = attribute.data.results
    for index in results:
        if not isinstance(index, AffineDimExpr) and index != AffineConstantExpr(0):
            raise UnsupportedError(f"the index {index} is not supported: each must be a loop or 0")
    return tuple(each.position if isinstance(each, AffineDimExpr) else None for each in results)


def _integers(op: Operation, key: str, allowed: tuple[int, ...]) -> tuple[int, ...]:
    given = option(op, key)
    if isinstance(given, ArrayAttr) and all(isinstance(each, IntegerAttr) for each in given):
        numbers = tuple(each.value.data for each in given)
    else:
        numbers = tuple(given.get_values()) if isinstance(given, DenseArrayBase) else (-1,)
    if not set(numbers) <= set(allowed):
        raise UnsupportedError(f"{key} must list axes below {len(allowed)}")
    return numbers
