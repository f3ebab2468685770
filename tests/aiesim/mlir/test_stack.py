"""A kernel's text keeps only one block of its sums on the stack."""

import pytest

import aiesim
import codegen
from aiesim.mlir.printing import kernels
from aiesim.verifier.toolchain import toolchain_findings
from tests.codegen.generator.rig import matmul


@pytest.fixture(scope="module")
def program():
    design = matmul(32, 32, 16, out="bf16", accumulate="output", cores=(1, 1), tile=(32, 32, 8))
    return codegen.generate(design)


def test_narrowed_sums_are_taken_block_by_block(program):
    parsed = aiesim.parse_program(aiesim.print_program(program))
    assert parsed == program
    assert 0 < max(kernel.stack_bytes for kernel in parsed.stages[0].kernels) <= 512
    assert toolchain_findings(parsed) == ()


def test_a_whole_tile_on_the_stack_is_a_finding(program, monkeypatch):
    monkeypatch.setattr(kernels, "_MOST_STACK_BYTES", 4096)
    (finding,) = toolchain_findings(aiesim.parse_program(aiesim.print_program(program)))
    assert "puts 4,096 B on the 3,328 B stack" in finding


@pytest.mark.parametrize(
    ("old", "new"), [("%m0_at = %c0", "%m0_at = %c1"), ("ins(%a_block,", "ins(%a_view,")]
)
def test_an_edit_that_skips_blocks_is_refused(program, old, new):
    text = aiesim.print_program(program)
    assert old in text
    with pytest.raises(aiesim.RefusedError):
        aiesim.parse_program(text.replace(old, new))
