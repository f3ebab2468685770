"""Every drawn design compiles, keeps to the toolchain's rules, and matches the reference twice.

For a long run: DRAWS=2000 pytest tests/codegen/generator/test_random.py
"""

import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from codegen.design.loading import load_design
from tests.codegen.generator.rig import checked
from tests.codegen.generator.strategies import (
    chains,
    contractions,
    graphs,
    schedules,
    stacks,
    tangles,
)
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


def holds(drawn):
    """The second run has other inputs, and finds the array as the first left it."""
    assert checked(load_design(drawn), runs=2).result.report.toolchain == ()


@draws
@given(contractions())
def test_any_contraction(drawn):
    holds(drawn)


@draws
@given(graphs())
def test_any_small_graph(drawn):
    holds(drawn)


@draws
@given(schedules())
def test_any_schedule(drawn):
    holds(drawn)


@draws
@given(chains())
def test_any_chain_with_a_tile(drawn):
    holds(drawn)


@draws
@given(tangles())
def test_any_graph_that_uses_its_tensors_again(drawn):
    holds(drawn)


@settings(draws, max_examples=draws.max_examples // 4)
@given(stacks())
def test_any_layers_that_share_the_array(drawn):
    holds(drawn)


@pytest.mark.parametrize("strategy", [pointwise, rows, attention, windows, convolutions, quantised])
@settings(draws, max_examples=draws.max_examples // 4)
@given(st.data())
def test_any_ops_masks_reductions_and_subscripts(strategy, data):
    holds(data.draw(strategy()))
