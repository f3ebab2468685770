import pytest
from hypothesis import given
from hypothesis import strategies as st

from aiesim.documents.reading import MAX_BYTES, parse_document, read_document
from aiesim.errors import RefusedError

CLEAN = "tile:\n  m: 64\n  n: 32\nname: A\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        b"# a comment\n---\ntile: {m: 64, n: 32,}  # another\nname: 'A'\n...\n",
        b'{"tile": {"m": 0x40, "n": 032}, "name": "A"}',
        f"{CLEAN}---\n".encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    (tmp_path / "a.yaml").write_bytes(content)
    assert read_document(tmp_path / "a.yaml").data == {"tile": {"m": 64, "n": 32}, "name": "A"}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("no", "no"),
        ("True", True),
        ("NULL", None),
        ("", None),
        ("1e3", 1000.0),
        ("65_536", 65536),
        ("1:30", "1:30"),
        ("2024-01-01", "2024-01-01"),
        ("'64'", "64"),
        ("{on: 1, 2: 3, null: 4}", {"on": 1, "2": 3, "null": 4}),
    ],
)
def test_scalars_hold_no_surprises(text, value):
    data = parse_document(text, "a.yaml").data
    assert data == value and type(data) is type(value)


def test_merge_keys_give_way_to_own_keys_and_to_earlier_parents():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]\n"
    document = parse_document(text, "a.yaml")
    assert document.data["c"] == {"x": 3, "y": 1, "z": 2}
    assert document.place(("c", "z")) == "a.yaml:5"


def test_an_alias_is_a_copy():
    data = parse_document("a: &a {x: [1]}\nb: *a\n", "a.yaml").data
    data["b"]["x"].append(2)
    assert data["a"] == {"x": [1]}


def test_every_key_knows_its_line():
    document = parse_document("a:\n  b:\n    - 1\n    - c: 2\n", "a.yaml")
    error = document.part("a").error(("b", 1, "c"), "is odd")
    assert str(error) == "a.yaml:4: a.b.1.c: is odd"
    assert document.place(("a", "b", "absent")) == "a.yaml:2"


def test_a_merged_document_keeps_the_lines_of_both():
    base = parse_document("a: {x: 1}\nb: [{x: 1}, {x: 2}]\n", "base.yaml")
    merged = base.merged(parse_document("\na: {y: 2}\nb: {1: {x: 3}}\n", "own.yaml"))
    assert merged.data == {"a": {"x": 1, "y": 2}, "b": [{"x": 1}, {"x": 3}]}
    places = [merged.place(path) for path in [("a", "x"), ("a", "y"), ("b", 1, "x")]]
    assert places == ["base.yaml:1", "own.yaml:2", "own.yaml:3"]


LAUGHS = "a0: &a0 [x]\n" + "".join(
    f"a{i}: &a{i} [{', '.join([f'*a{i - 1}'] * 10)}]\n" for i in range(1, 10)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m: 1\nn: 2\nm: 3\n", "a.yaml:3: m: is given twice, first on line 1"),
        ("a:\n\tb: 1\n", r"a.yaml:2: is not valid YAML: .*indent with spaces, not tabs"),
        ("a: [1, 2\nb: 3\n", r"a.yaml:2: is not valid YAML: .* from line 1\)"),
        ("```yaml\na: 1\n```", "remove the ``` lines"),
        ("a: {m: 1,024}", "`024` stands alone, as a comma ends a value between braces"),
        ("a: 1\n---\nb: 2\n", "a.yaml:3: a second document"),
        ("a: *b\n", r"a.yaml:1: \*b needs a complete &b above it"),
        ("a: &a [*a]\n", r"\*a needs a complete &a"),
        ("a: {<<: 3}\n", "<< takes a mapping"),
        ("[1]: 2\n", "a key must be a plain name"),
        ("a: !!python/name:os.getcwd\n", "the tag .* is not supported"),
        ("a: \x00", "is not YAML"),
        pytest.param("- " * 100_000, "nested more than 32 levels", id="deep"),
        pytest.param(LAUGHS, "more than 100,000 values, with aliases expanded", id="aliases"),
    ],
)
def test_mistakes_are_refused_with_their_line(text, message):
    with pytest.raises(RefusedError, match=message):
        parse_document(text, "a.yaml")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "cannot be read: No such file"),
        (b"a: 1\n# \xb5s\n", "a.yaml:2: is not UTF-8 text; save it as UTF-8"),
        pytest.param(b"#" * (MAX_BYTES + 1), "larger than the limit of 1,048,576", id="large"),
    ],
)
def test_unreadable_files_are_refused(tmp_path, content, message):
    if content is not None:
        (tmp_path / "a.yaml").write_bytes(content)
    with pytest.raises(RefusedError, match=message):
        read_document(tmp_path / "a.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_with_a_byte_order_mark_reads_as_a_clean_one(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes(f"\ufeff{CLEAN}".replace("\n", "\r\n").encode(encoding))
    assert read_document(tmp_path / "a.yaml").data == parse_document(CLEAN, "a.yaml").data


@given(st.lists(st.sampled_from([*"ab1.:-,[]{}\n '\"#?|", "&a ", "*a", "<<", ": "]), max_size=14))
def test_any_text_gives_a_document_or_a_refusal_that_names_the_file(pieces):
    try:
        outcome = parse_document("".join(pieces), "a.yaml").source
    except RefusedError as error:
        outcome = str(error)
    assert outcome.startswith("a.yaml")
