"""Attention, fused by the online softmax rule."""

import numpy as np
import pytest

from tests.codegen.generator.rig import checked, design, timing_of, wide
from tests.codegen.generator.strategies import INVENTED
from tests.codegen.generator.test_reductions import softmax

CAUSAL = "where(index(s) <= index(t), (Q @ K) * 0.125, -inf)"
PLAIN = "(Q @ K) * 0.125"


def attention(scores, *more, g=2, r=2, t=64, s=64, d=64, **schedule):
    inputs = "Q[g r t d] bf16", "K[g s d] bf16", "V[g s e] bf16", *more
    output = f"O[g r t e] f32 = softmax({scores}, s) @ V"
    return design({"g": g, "r": r, "t": t, "s": s, "d": d, "e": d}, *inputs, output, **schedule)


def expected(run, visible=True):
    q, k, v = (wide(run, name) for name in "QKV")
    scores = np.where(visible, np.einsum("grtd,gsd->grts", q, k) / 8, -np.inf)
    return np.einsum("grts,gse->grte", softmax(scores), v)


@pytest.mark.parametrize(("t", "s", "d"), [(64, 64, 64), (21, 75, 128), (1, 200, 64), (8, 40, 20)])
def test_the_scores_never_reach_dram(t, s, d):
    run = checked(attention(PLAIN, t=t, s=s, d=d))
    np.testing.assert_allclose(run.result.outputs["O"], expected(run), atol=1e-4)
    report = run.result.report
    assert (len(report.stages), report.l3_scratch_bytes, report.host_steps) == (1, 0, ())


SMALL_TILES = {"block": {"r": 1, "t": 16, "s": 16, "e": 64}, "cores": (1, 2), "l2_k": 16}


def test_a_causal_mask_skips_the_blocks_that_it_hides():
    streamed = {"g": 1, "t": 256, "s": 256, "dataflow": "output_stationary", **SMALL_TILES}
    run = checked(attention(CAUSAL, **streamed), runs=2)
    np.testing.assert_allclose(run.result.outputs["O"], expected(run, np.tri(256) > 0), atol=1e-4)
    causal, full = run.result.report, timing_of(attention(PLAIN, **streamed))
    assert causal.stages[0].executed_macs < 0.6 * full.stages[0].executed_macs
    assert causal.traffic.l3_to_l2 < 0.65 * full.traffic.l3_to_l2


def test_a_fixed_padding_mask_is_skipped_too():
    scores = "where(index(s) >= 50, -inf, (Q @ K) * 0.125)"
    run = checked(attention(scores, g=1, t=16, s=256, **SMALL_TILES))
    np.testing.assert_allclose(
        run.result.outputs["O"], expected(run, np.arange(256) < 50), atol=1e-4
    )
    assert "the mask hides 12 of 16 steps, which are skipped" in run.result.report.stages[0].notes


def test_a_mask_may_be_a_tensor_that_hides_the_first_tiles():
    visible = np.arange(96) >= 40
    scores = "where(seen, (Q @ K) * 0.125, -inf)"
    run = checked(attention(scores, "seen[s] i8", s=96, **SMALL_TILES), {"seen": visible})
    np.testing.assert_allclose(run.result.outputs["O"], expected(run, visible), atol=1e-4)


@pytest.mark.parametrize("s", [1024, 1000])
def test_decode_splits_the_keys_over_cores_and_reads_each_input_once(s):
    schedule = {"spread": {"rows": ["s"], "cols": ["g"]}, "block": {"r": 4, "s": 64, "e": 64}}
    run = checked(attention(PLAIN, g=4, r=4, t=1, s=s, cores=(4, 4), **schedule))
    np.testing.assert_allclose(run.result.outputs["O"], expected(run), atol=1e-4)
    report = run.result.report
    assert (report.stages[0].cores, len(run.program.stages[0].cascades)) == (16, 12)
    assert report.traffic.l3_to_l2 == 4 * 64 * 2 * (4 + 2 * 1024)


def test_an_instruction_whose_sizes_do_not_nest_stores_the_scores():
    inputs = "Q[t d] bf16", "K[d s] bf16", "V[e s] bf16"
    sizes, result = {"t": 4, "d": 16, "s": 7, "e": 24}, "O[t e] bf16 = softmax(Q @ K, s) @ V"
    assert len(checked(design(sizes, *inputs, result, device=INVENTED)).program.stages) == 2
