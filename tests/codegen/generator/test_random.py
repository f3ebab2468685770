"""Every drawn design compiles, passes the verifier and matches the reference.

For a long run: DRAWS=2000 pytest tests/codegen/generator/test_random.py
"""

import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from codegen.design.loading import load_design
from tests.codegen.generator.rig import checked
from tests.codegen.generator.strategies import chains, contractions, graphs, schedules, tangles
from tests.codegen.generator.value_strategies import (
    attention,
    convolutions,
    pointwise,
    quantised,
    rows,
    windows,
)

draws = settings(
    max_examples=int(os.getenv("DRAWS", "60")), suppress_health_check=list(HealthCheck)
)


@draws
@given(contractions())
def test_any_contraction(drawn):
    checked(load_design(drawn))


@draws
@given(graphs())
def test_any_small_graph(drawn):
    checked(load_design(drawn))


@draws
@given(schedules())
def test_any_schedule(drawn):
    checked(load_design(drawn))


@draws
@given(chains())
def test_any_chain_with_a_tile(drawn):
    checked(load_design(drawn))


@draws
@given(tangles())
def test_any_graph_that_uses_its_tensors_again(drawn):
    checked(load_design(drawn))


@pytest.mark.parametrize("strategy", [pointwise, rows, attention, windows, convolutions, quantised])
@settings(draws, max_examples=draws.max_examples // 4)
@given(st.data())
def test_any_ops_masks_reductions_and_subscripts(strategy, data):
    assert not checked(load_design(data.draw(strategy()))).result.report.toolchain
