import pytest

from aiesim.dtypes import DType
from aiesim.errors import RefusedError
from codegen.workload.model import Apply, Reduce, Ref, walk
from codegen.workload.reading import read_spec
from codegen.workload.sizes import build_workload, sizes_from_shapes
from codegen.workload.spec import DefinitionSpec, InputSpec, WorkloadSpec

MATMUL = {"A": "mk", "B": "kn"}


def spec(inputs, outputs, temporaries=None, strides=None, **sizes):
    """Dims are single letters, of size 4 unless given."""

    def definitions(entries):
        return {
            name: DefinitionSpec(tuple(dims), DType.F32, strides, value=value)
            for name, (dims, value) in (entries or {}).items()
        }

    return WorkloadSpec(
        dims=dict.fromkeys("bhkmn", 4) | sizes,
        inputs={name: InputSpec(tuple(dims), DType.BF16) for name, dims in inputs.items()},
        temporaries=definitions(temporaries),
        outputs=definitions(outputs),
    )


def sums(inputs, dims, value):
    (tensor,) = build_workload(spec(inputs, {"Y": (dims, value)})).definitions
    return ["".join(node.over) for node in walk(tensor.value) if isinstance(node, Reduce)]


@pytest.mark.parametrize(
    ("inputs", "dims", "value", "expected"),
    [
        (MATMUL, "nm", "A @ B", ["k"]),
        ({"A": "bmk", "B": "bnk"}, "bmn", "A @ B", ["k"]),
        ({"A": "bmk", "B": "bnk"}, "mn", "A @ B", ["bk"]),
        ({"u": "k", "s": ""}, "", "u @ u * s", ["k"]),
        ({"X": "mk", "U": "kh", "V": "hn"}, "mn", "(X @ U) @ V", ["k", "h"]),
        ({"X": "mk", "U": "kh", "V": "hn"}, "mn", "X @ (U @ V)", ["h", "k"]),
        ({"X": "mk", "U": "kh", "V": "kn"}, "mn", "X @ U @ U @ V", ["k", "h", "k"]),
    ],
)
def test_what_products_sum_over(inputs, dims, value, expected):
    assert sums(inputs, dims, value) == expected


def test_an_outer_product_is_a_multiplication():
    (tensor,) = build_workload(spec({"u": "m", "v": "n"}, {"Y": ("mn", "u @ v")})).definitions
    assert tensor.value == Apply("mul", (Ref("u"), Ref("v")))


def test_a_workload_is_written_as_it_reads():
    outputs = {"Y": ("mn", "layer_norm(max(T[m + h, n], h), n, 1e-05)")}
    written = spec(MATMUL, outputs, {"T": ("mn", "softmax(A @ B, n)")}, b=None)
    del written.dims["b"]
    assert read_spec(written).spec() == written


def test_definitions_follow_what_they_use():
    outputs = {"Z": ("mn", "Y + T"), "Y": ("mn", "A @ B"), "W": ("mn", "Y")}
    workload = build_workload(spec(MATMUL, outputs, {"T": ("mn", "relu(Y)")}))
    assert [tensor.name for tensor in workload.definitions] == ["Y", "T", "Z", "W"]
    assert workload.outputs == ("Z", "Y", "W")
    assert workload.sizes == {"k": 4, "m": 4, "n": 4}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (spec(MATMUL, {"Y": ("mn", "A @ b")}), "Y.value: there is no tensor b; did you mean 'B'?"),
        (spec(MATMUL, {"Y": ("mN", "A @ B")}), "Y.dims.1: N is not in workload.dims; did you mean"),
        (spec(MATMUL, {"Y": ("mm", "A @ B")}), "Y has the dim m twice"),
        (spec(MATMUL, {"Y": ("m", "A @ B")}), "the dim n of B is neither a dim of Y nor summed"),
        (spec(MATMUL, {"Y": ("mn", "A * B")}), "the dim k of B is neither a dim of Y nor summed"),
        (
            spec(MATMUL, {"Y": ("mnk", "A @ B")}),
            "this product is ambiguous: both sides have k, but so",
        ),
        (
            spec(MATMUL, {"Y": ("mk", "(A @ B) @ B")}),
            "this product is ambiguous: both sides have k",
        ),
        (spec(MATMUL, {"Y": ("mk", "A")}), "workload.inputs.B: no value uses B"),
        (spec(MATMUL, {"Y": ("mk", "A")}, {"T": ("kn", "B")}), "no value uses T"),
        (spec(MATMUL, {"A": ("mn", "A @ B")}), "A is also one of the inputs"),
        (spec(MATMUL, {"../Y": ("mn", "A @ B")}), "'../Y' cannot name a tensor"),
        (spec(MATMUL, {"Y": ("mn", "A @ B * index(h)")}), "the dim h of index(h) is neither"),
        (spec(MATMUL, {"Y": ("mn", "A[-1, k] @ B")}), "the subscript -1 of A is always beyond"),
        (spec(MATMUL, {"Y": ("mn", "A[2000000000*m, k] @ B")}), "reaches 6,000,000,000; the"),
        (spec(MATMUL, {"Y": ("mn", "sum(A[m + h, k], h) @ B")}, h=None), "no size is known for h"),
        (spec(MATMUL, {}), "workload.outputs: there are none"),
        (spec(MATMUL, {"Y": ("mn", "A @ B + Y")}), "Y depends on itself: Y uses Y"),
        (
            spec(MATMUL, {"Y": ("mn", "A @ B + T")}, {"T": ("mn", "U"), "U": ("mn", "Y")}),
            "Y uses T uses U uses Y",
        ),
        (spec(MATMUL, {"Y": ("mn", "A @ B")}, strides=(1,)), "needs a stride for each of its dims"),
        (spec(MATMUL, {"Y": ("mn", "A @ B")}, strides=(0, 1)), "the stride of m is 0"),
        (spec(MATMUL, {"Y": ("mn", "A @ B")}, strides=(3, 1)), "overlap: a step of 3 along m"),
        (spec(MATMUL, {"Y": ("mn", "A @ B")}, m=None), "dims.m: no size is known for m"),
        (spec(MATMUL, {"Y": ("mn", "A @ B")}, m=0), "the size of m is 0"),
        (spec(MATMUL, {"Y": ("mn", "A @ B")}, m=2**30, k=2**30), "A spans 1,152,921,"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(RefusedError) as error:
        build_workload(given)
    assert message in str(error.value)


@pytest.mark.parametrize("strides", [(4, 1), (10, 2), (1, 4)])
def test_strides_that_keep_elements_apart(strides):
    workload = build_workload(spec(MATMUL, {"Y": ("mn", "A @ B")}, strides=strides))
    assert workload.tensors["Y"].strides == strides


OPEN = spec(MATMUL, {"Y": ("mn", "A @ B")}, m=None, k=None, n=5)


def test_open_sizes_come_from_shapes_or_by_name():
    assert sizes_from_shapes(OPEN, {"B": (3, 5)}, {"m": 7}).items() >= {("m", 7), ("k", 3)}
    assert build_workload(OPEN, {"m": 7, "k": 3}).sizes == {"m": 7, "k": 3, "n": 5}


@pytest.mark.parametrize(
    ("shapes", "sizes", "message"),
    [
        ({"A": (2, 3), "B": (4, 5)}, {}, "B has the shape 4x5, but needs 3x5 for its dims [k, n]"),
        ({"A": (2, 3), "B": (5, 3)}, {}, "input A makes k 3; if it is stored transposed"),
        ({"B": (5,)}, {}, "input B has the shape 5, but needs ?x5"),
        ({"a": (2, 3)}, {}, "there is no input a; did you mean 'A'?"),
        ({"A": (0, 3)}, {}, "the size of m is 0"),
        ({}, {"M": 2}, "there is no dim M to size; did you mean 'm'?"),
        ({}, {"n": 6}, "n is 5 here, and cannot be sized 6"),
        ({}, {"m": 2.5}, "the size of m is 2.5"),
    ],
)
def test_sizes_that_disagree(shapes, sizes, message):
    with pytest.raises(RefusedError) as error:
        sizes_from_shapes(OPEN, shapes, sizes)
    assert message in str(error.value)
