"""Whatever the text, parsing ends in a Program or in an aiesim error."""

import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aiesim
from aiesim.mlir import text as limits
from aiesim.mlir.text import is_mlir_aie
from aiesim.verifier import verify
from tests.aiesim.mlir.rig import DOUBLER, IRON_MATMUL, THROUGH_MEM, design, refusal, sequence
from tests.aiesim.mlir.test_core_code import BRANCHING, with_branches
from tests.aiesim.mlir.test_host_and_dma import EXPLICIT, FLOWS, SWITCHES, sending

SEEDS = [
    Path(__file__).with_name("version_1.mlir").read_text(),
    IRON_MATMUL,
    with_branches(BRANCHING),
    EXPLICIT.replace(FLOWS, SWITCHES),
    *map(sending, ("task", "loop", "registers")),
]
TOKEN = re.compile(r'"[^"\n]*"|[%@^!#]?[A-Za-z_][\w.]*|\d+|\S')
NUMBERS = ["0", "1", "-1", "3", "64", "4096", str(2**31), str(2**63 - 1), "9" * 30, "0.5"]


def mutated(text, rng):
    """Mostly edits that keep the syntax, because those get furthest."""
    lines = text.splitlines()
    a, b = rng.randrange(len(lines)), rng.randrange(len(lines))
    match rng.randrange(8):
        case 0:
            return "\n".join(lines[:a] + lines[a + 1 :])
        case 1:
            return "\n".join([*lines[:a], lines[b], *lines[a:]])
    tokens = list(TOKEN.finditer(text))
    old = rng.choice(
        [token for token in tokens if len(token[0]) > 1 or token[0].isdigit() or a < 9]
    )
    alike = [token[0] for token in tokens if token[0][0] == old[0][0]]
    choices = NUMBERS if old[0].isdigit() else alike if b % 8 else ["", rng.choice(tokens)[0]]
    return text[: old.start()] + rng.choice(choices) + text[old.end() :]


@settings(max_examples=120)
@given(st.sampled_from(SEEDS), st.randoms(use_true_random=True))
def test_mutated_text(seed, rng):
    try:
        program = aiesim.parse_program(mutated(seed, rng), source="my.mlir")
        verify(program)
    except aiesim.RefusedError as refused:
        assert str(refused).startswith("my.mlir")
    else:
        assert aiesim.parse_program(aiesim.print_program(program)) == program


@given(st.text(max_size=40))
def test_text_that_is_not_mlir(text):
    with pytest.raises(aiesim.RefusedError):
        aiesim.parse_program(text)


def test_an_error_names_the_file_and_the_line():
    with pytest.raises(aiesim.RefusedError, match=r"^my\.mlir, line 3: expected `,`$"):
        aiesim.parse_program(DOUBLER.replace("(0, 0)", "(0 0)"), source="my.mlir")


def with_attribute(value, aliases=""):
    return f"{aliases}\nmodule attributes {{a = {value}}} {{}}"


ALIASES = "#a0 = [1]\n" + "".join(f"#a{i + 1} = [#a{i}, #a{i}]\n" for i in range(60))
ENDLESS = """%c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %many = arith.constant 1000000000000 : index
    scf.for %i = %c0 to %many step %c1 {}\n"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_attribute("[" * 100 + "]" * 100), "nested more than 64 deep"),
        (with_attribute("tuple<" * 5000), "cannot parse this"),
        (with_attribute("dense<0> : tensor<99999999999xi32>"), "at most 16,777,216 elements"),
        (with_attribute("1 : i99999999999"), "at most 1024 bits"),
        (with_attribute("#a60", ALIASES), "expand to too much"),
        (design(THROUGH_MEM, sequence(ENDLESS)), "beyond 200,000 steps"),
        (design('%t = "aie.tile"() <{col = 1, row = 2}> : () -> index\n'), "generic form"),
        ("module {\n  llvm.func @core_0_2() {\n  }\n}", "line 2: `llvm.func` is a core's code"),
    ],
    ids=range(8),
)
def test_limits(text, message):
    assert message in refusal(text)


def test_the_size_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CHARACTERS", 100)
    assert "characters, and the limit is 100" in refusal(DOUBLER)


def test_telling_the_two_kinds_of_mlir_apart():
    assert is_mlir_aie(DOUBLER)
    assert not is_mlir_aie('// for aie.device\nfunc.func @aie.f() attributes {a = "aie.tile"} {}')


def test_text_as_it_is_pasted_or_printed_with_locations():
    located = DOUBLER.replace("aie.end", "aie.end loc(#loc1)") + '\n#loc1 = loc("f"("a.py":1:2))'
    assert "aie.end loc" in located
    for text in (located, DOUBLER.replace(" ", "\N{NO-BREAK SPACE}")):
        assert aiesim.parse_program(text) == aiesim.parse_program(DOUBLER)


def test_an_unknown_device_lists_each_known_one_once():
    text = re.sub(r"aie.device\(\w+\)", "aie.device(npu9)", DOUBLER)
    assert refusal(text).count("npu1") == 1
