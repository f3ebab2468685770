from dataclasses import dataclass, field
from typing import Literal

import pytest

from aiesim.documents.reading import parse_document
from aiesim.documents.validation import TensorDType, validate
from aiesim.dtypes import DType
from aiesim.errors import RefusedError


@dataclass(frozen=True)
class Tensor:
    dtype: TensorDType
    depth: int | None = None


@dataclass(frozen=True)
class Job:
    tensors: dict[str, Tensor] = field(default_factory=dict)
    rounding: Literal["nearest_even", "floor"] = "floor"
    saturate: bool = False
    sizes: tuple[int, ...] = ()


def load(text):
    return validate(parse_document(text, "job.yaml"), Job)


def test_quoted_numbers_and_words_for_booleans_are_read():
    job = load("sizes: ['64', 1e3, 2.0]\nsaturate: yes\n")
    assert job == Job(sizes=(64, 1000, 2), saturate=True)


@pytest.mark.parametrize(
    ("spelling", "dtype"),
    [
        ("bfloat16", DType.BF16),
        ("BF16", DType.BF16),
        ("int8", DType.I8),
        ("s8", DType.I8),
        ("uint8_t", DType.U8),
        ("FP32", DType.F32),
        ("half", DType.F16),
        ("Int4", DType.I4),
    ],
)
def test_dtypes_have_their_usual_spellings(spelling, dtype):
    assert load(f"tensors: {{A: {{dtype: {spelling}}}}}").tensors["A"].dtype is dtype


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "tensors:\n  A:\n    dtyp: i8\n",
            ":3: tensors.A.dtyp: unknown key; did you mean 'dtype'?",
        ),
        ("zzz: 1\n", ":1: zzz: unknown key; choose from tensors, rounding, saturate, sizes"),
        ("tensors:\n  A: {depth: 2}\n", ":2: tensors.A.dtype: is missing"),
        ("\nrounding: flor\n", ":2: rounding: cannot be 'flor'; did you mean 'floor'?"),
        ("sizes:\n- 1\n- 2.5\n", ":3: sizes.1: must be a whole number, not 2.5"),
        ("sizes: [true]\n", ":1: sizes.0: must be a whole number, not 'true'"),
        ("sizes: 3\n", ":1: sizes: must be a list, such as [a, b], not 3"),
        ("tensors:\n", ":1: tensors: must be a mapping of keys to values, not empty"),
        (
            "tensors: {A: {dtype:i8}}\n",
            ":1: dtype:i8: write `key: value`, with a colon and a space",
        ),
        (
            "tensors: {A: {dtype: double}}\n",
            ":1: tensors.A.dtype: cannot be 'double'; "
            "choose from i4, u4, i8, u8, i16, i32, bf16, f16, f32",
        ),
        (
            "tensors: {A: {dtype: i6}}\n",
            ":1: tensors.A.dtype: cannot be 'i6'; did you mean 'i16'?",
        ),
        (
            "tensors: {A: {dtype: i64}}\n",
            ":1: tensors.A.dtype: i64 is for accumulators; "
            "choose from i4, u4, i8, u8, i16, i32, bf16, f16, f32",
        ),
    ],
)
def test_a_mistake_gets_its_file_line_key_and_a_way_out(text, message):
    with pytest.raises(RefusedError) as refusal:
        load(text)
    assert str(refusal.value) == "job.yaml" + message


def test_many_mistakes_are_cut_short():
    with pytest.raises(RefusedError) as refusal:
        load("sizes: [a, b, c, d, e, f, g]")
    assert str(refusal.value).splitlines()[5:] == ["and 2 more"]


@pytest.mark.parametrize(
    ("version", "message"),
    [("2", "reads formats up to 1, not 2; upgrade"), ("one", "must be a whole number"), ("0", "1")],
)
def test_other_versions_are_refused(version, message):
    with pytest.raises(RefusedError, match=f"job.yaml:1: version: .*{message}"):
        parse_document(f"version: {version}", "job.yaml").check_version("version", 1)
