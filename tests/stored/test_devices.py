"""A user's device files outlive new keys, new built-in values and new timing rules."""

from dataclasses import replace
from pathlib import Path

import pytest
import yaml

import aiesim
import codegen
from aiesim.device import loading, migration
from aiesim.device.loading import device_to_dict, load_device
from aiesim.device.timing import RULES
from aiesim.documents.model import Document
from codegen.calibration.machine_file import machine_text

LAPTOP = Path(__file__).with_name("version_1") / "laptop.yaml"
SMALL = {"workload.dims.m": 64, "workload.dims.k": 64, "workload.dims.n": 64}


@pytest.fixture
def refitted(tmp_path):
    laptop = load_device(LAPTOP)
    path = tmp_path / "refitted.yaml"
    path.write_text(
        machine_text(replace(laptop, calibration=replace(laptop.calibration, rules=RULES)))
    )
    return path


def program_on(device):
    return codegen.generate(codegen.load_design("matmul_bias", {**SMALL, "device": str(device)}))


def report_of(program):
    return aiesim.simulate(program, timing_only=True).report


def test_a_fit_keeps_its_constants_when_its_base_changes(refitted, monkeypatch):
    before = [load_device(LAPTOP), load_device(refitted)]
    changes = Document({"packet_ids": 16, "timing": {"dram": {"request_ns": 99}}}, "a release")
    changed = loading._builtin_document("npu1").merged(changes)
    monkeypatch.setattr(loading, "_builtin_document", lambda _: changed)
    for path, device in zip((LAPTOP, refitted), before, strict=True):
        assert load_device(path) == replace(device, packet_ids=16)
        assert (device.timing.dram.request_ns, device.calibration.measurements) == (7, 5)


def test_a_fit_under_other_rules_says_how_to_refit(refitted):
    stale, fresh = (report_of(program_on(path)).device for path in (LAPTOP, refitted))
    assert stale.mean_error_percent == 1.938
    assert "refit with `aiesim calibrate" in stale.accuracy
    assert "refit" not in fresh.accuracy


def test_an_edited_number_drops_the_claim_and_an_edited_name_does_not(refitted):
    for text in LAPTOP.read_text(), refitted.read_text():
        assert load_device(yaml.safe_load(text.replace("16.7", "20"))).calibration is None
        retyped = text.replace("171.0", "171").replace("name: laptop", "name: mine")
        assert load_device(yaml.safe_load(retyped)).calibration is not None
    assert load_device({"base": str(LAPTOP), "columns": 2}).calibration is None
    assert load_device({"base": str(LAPTOP), "columns": 4}).calibration is not None


def test_a_whole_description_takes_a_new_key_from_its_chip(monkeypatch):
    whole = device_to_dict(load_device("npu2"))
    del whole["timing"]["host"]["dispatch_us"]
    with pytest.raises(aiesim.RefusedError, match="dispatch_us: is missing"):
        load_device(whole)
    monkeypatch.delitem(migration.first_release()["npu2"]["timing"]["host"], "dispatch_us")
    assert load_device(whole) == load_device("npu2")


def test_a_retired_key_scales_its_successors(monkeypatch):
    monkeypatch.setitem(migration.first_release()["npu1"], "old", 4)
    monkeypatch.setitem(migration.RETIRED, "old", migration.scaling("timing.host.dispatch_us"))
    npu1 = load_device("npu1")
    assert load_device({"base": "npu1", "old": 4}) == npu1
    doubled = load_device({"base": "npu1", "old": 8})
    assert doubled.timing.host.dispatch_us == 2 * npu1.timing.host.dispatch_us


@pytest.mark.parametrize("name", migration.first_release())
def test_every_key_of_the_first_release_is_still_read(name):
    released = migration.first_release()[name]
    device = load_device(released)
    assert device.timing.dram.gb_per_s == released["timing"]["dram"]["gb_per_s"]
    assert (device.calibration is None) == (released["calibration"] is None)


@pytest.mark.parametrize("device", ["ryzen-8700g", LAPTOP])
def test_a_saved_program_keeps_its_machine(device):
    program = program_on(device)
    saved = aiesim.parse_program(aiesim.print_program(program))
    assert saved.device == load_device(device)
    assert report_of(saved).time_us == report_of(program).time_us


def test_a_report_counts_each_kernels_calls_and_cycles():
    report = report_of(program_on("npu1"))
    assert len({kernel.name for kernel in report.kernels}) == len(report.kernels)
    entering = load_device("npu1").timing.kernel.call_cycles
    in_kernels = sum(kernel.calls * (kernel.cycles + entering) for kernel in report.kernels)
    cores = [each for each in report.activity if each.kind == "core"]
    at_work = sum(each.busy + each.waits.get("bank conflict", 0) for each in cores)
    assert in_kernels == pytest.approx(at_work, rel=0.05)
