"""Energy, and how far a report says that it can be trusted."""

from dataclasses import replace

import pytest

import aiesim
import codegen
from aiesim.device.loading import load_device
from aiesim.device.timing import Calibration, Coverage
from aiesim.machines import with_machines_compared


def program_of(value="A @ B", dtype="i8", device="npu1", size=128, **schedule):
    operands = {"A": ["m", "k"], "B": ["k", "n"]} if "@" in value else {"A": ["m", "n"]}
    workload = {
        "dims": dict.fromkeys("mnk", size),
        "inputs": {name: {"dims": dims, "dtype": dtype} for name, dims in operands.items()},
        "outputs": {"C": {"dims": ["m", "n"], "dtype": dtype, "value": value}},
    }
    design = {"device": device, "workload": workload, "schedule": schedule}
    return codegen.generate(codegen.load_design(design))


def report_of(program, **device):
    program = replace(program, device=replace(program.device, **device))
    return aiesim.simulate(program, timing_only=True).report


def test_energy_is_counted_work_at_the_devices_prices():
    report, prices = report_of(program_of()), load_device("npu1").energy
    assert report.energy_uj == pytest.approx(sum(report.energy.values()))
    assert report.energy["macs"] == pytest.approx(128**3 * prices.mac_pj["i8_i8"] / 1e6)
    assert report.energy["dram"] == pytest.approx(sum(report.dram_bytes()) * 126e-6)
    assert report.energy["static"] == pytest.approx(1.21 * report.time_us, rel=0.01)
    assert min(report.energy[part] for part in ("l1", "l2", "links")) > 0
    assert "Phoenix" in report.device.energy_basis


@pytest.mark.parametrize(("cores", "measured_pj"), [(16, 1.066), (1, 1000 / 169)])
def test_the_prices_give_back_the_measured_energy_of_a_mac(cores, measured_pj):
    report = report_of(program_of())
    watts = report.energy["static"] / report.time_us
    macs_per_second = 3.72e12 * cores / 16
    pj = 1e6 * report.energy["macs"] / report.macs + 1e12 * watts / macs_per_second
    assert pj == pytest.approx(measured_pj, rel=0.01)


def test_emulated_types_cost_more_and_a_device_without_figures_has_none():
    narrow, wide = (report_of(program_of(dtype=dtype)).energy for dtype in ("bf16", "f32"))
    assert wide["macs"] == pytest.approx(9 * narrow["macs"])
    versal = report_of(program_of(device="vc1902", size=32))
    assert (versal.energy_uj, versal.energy) == (None, {})


CLAIM = Calibration("a laptop", 12, 1.8, coverage=(Coverage("matmul", ("i8",), 12, 6.5),))


def test_measured_work_is_given_its_cross_validated_error():
    summary = report_of(program_of(), calibration=CLAIM).device
    assert (summary.held_out_error_percent, summary.unmeasured_share) == (pytest.approx(6.5), 0)
    assert "cross-validated mean error is 6.5% over 12 matmuls" in summary.accuracy
    assert "1.8" not in summary.accuracy


@pytest.mark.parametrize(
    ("value", "dtype", "gap"),
    [("A @ B", "f32", "f32 matmuls"), ("gelu(A)", "f32", "vector operators with exact math")],
)
def test_other_work_is_not_covered(value, dtype, gap):
    report = report_of(program_of(value, dtype), calibration=CLAIM)
    share = 1 - report.dispatch_us / report.time_us
    assert report.device.held_out_error_percent is None
    assert report.device.unmeasured_share == pytest.approx(share)
    assert f"covers {share:.0%} of the time: {gap}." in report.device.accuracy


def test_a_switch_is_not_covered():
    program = program_of()
    twice = replace(program, steps=(*program.stages, replace(program.stages[0], name="again")))
    report = report_of(twice, calibration=CLAIM)
    first_load = report.dispatch_us - report_of(program).dispatch_us
    switching = first_load + sum(stage.reconfiguration_us for stage in report.stages)
    assert report.device.unmeasured_share == pytest.approx(switching / report.time_us)
    assert "switching between stages" in report.device.accuracy


def test_a_gap_that_is_most_of_the_time_comes_first():
    program = program_of(switch="context")
    other = replace(program_of(size=64).stages[0], name="other")
    report = report_of(replace(program, steps=(*program.stages, other)), calibration=CLAIM)
    assert report.device.unmeasured_share > 0.5
    assert report.device.accuracy.startswith("No measurement of this machine covers")


def test_bfp16_matmuls_do_not_vouch_for_bf16_ones():
    def unmeasured(bfp16):
        program = program_of(dtype="bf16", device="ryzen-ai-350", bfp16=bfp16)
        return report_of(program).device.unmeasured_share

    assert unmeasured(bfp16=True) == 0 < unmeasured(bfp16=False)


def test_a_plain_chip_names_its_machines():
    assert "ryzen-7940hs, ryzen-8700g;" in report_of(program_of()).device.accuracy


def test_a_plain_chips_machines_are_compared_on_the_same_program():
    program = program_of()
    result = aiesim.simulate(program, timing_only=True)
    ratio = report_of(program, **vars(load_device("ryzen-8700g"))).time_us / result.report.time_us
    accuracy = with_machines_compared(program, result).report.device.accuracy
    assert f"{ratio:.2f}x on ryzen-8700g" in accuracy
    changed = replace(program, device=replace(program.device, clock_mhz=900))
    assert with_machines_compared(changed, result) is result
