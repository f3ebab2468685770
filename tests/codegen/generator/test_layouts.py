"""Layout assignment."""

from itertools import product

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from codegen.design.loading import load_design
from codegen.graph.layouts import assign_layouts, layout_problem
from codegen.graph.minimise import CostTerm, minimise
from codegen.graph.model import Graph
from codegen.pipeline import GRAPH_PASSES
from tests.codegen.generator.rig import checked, design, report_of, shapes
from tests.codegen.generator.strategies import graphs


def total(terms, choice):
    return sum(term.at(choice) for term in terms)


def brute_force(domains, terms):
    choices = (dict(zip(domains, options, strict=True)) for options in product(*domains.values()))
    return min(total(terms, choice) for choice in choices)


def test_the_example_loses_all_its_conversions_and_some_cycles():
    naive, assigned = (
        checked(load_design("layout_conversions", {"schedule.passes.assign_layouts": on})).result
        for on in (False, True)
    )
    assert (naive.report.layout_conversions, assigned.report.layout_conversions) == (4, 0)
    assert assigned.report.cycles < naive.report.cycles
    np.testing.assert_array_equal(assigned.outputs["Y"], naive.outputs["Y"])
    assert shapes(naive.report)["Q_local"] == "1x1x64x32 i8"
    assert shapes(assigned.report)["Q_local"] == "1x1x8x8x8x4 i8"


def test_one_conversion_of_the_sum_replaces_one_for_each_transposed_tensor():
    operands = "A[m k] bf16", "B[k n] bf16"
    transposed = "R[n m] bf16", "S[n m] bf16", "T[n m] bf16", "C[n m] bf16 = A @ B + R * S + T"
    report = report_of(design(dict.fromkeys("mnk", 32), *operands, *transposed, tile=(16, 16, 16)))
    assert report.stages[0].conversions == (
        "a core converts C_sum between the packed order and row-major",
    )


@settings(max_examples=60)
@given(graphs())
def test_the_choice_on_a_random_graph_is_the_optimum(drawn):
    loaded = load_design(drawn)
    graph = Graph(loaded.device, loaded.schedule, loaded.workload(), loaded.workload())
    for graph_pass in GRAPH_PASSES[: GRAPH_PASSES.index(assign_layouts)]:
        graph = graph_pass(graph)
    problem = layout_problem(graph)
    chosen = minimise(problem.domains, problem.terms)
    assert total(problem.terms, chosen) == brute_force(problem.domains, problem.terms)


@given(st.randoms(use_true_random=False))
def test_elimination_is_exact_on_graphs_with_cycles(random):
    domains = {node: "abc"[: random.randint(1, 3)] for node in range(6)}
    terms = [
        CostTerm(edge, {pair: random.randint(0, 9) for pair in product(*map(domains.get, edge))})
        for edge in (tuple(random.sample(range(6), 2)) for _ in range(9))
    ]
    assert total(terms, minimise(domains, terms)) == brute_force(domains, terms)
