"""Files that the first release wrote still open whole. They are never regenerated.

A stored design is in tests/codegen/design, and a stored program in tests/aiesim/mlir.
"""

import json
from dataclasses import asdict
from pathlib import Path

import yaml

import aiesim
from aiesim.device.loading import device_to_dict
from aiesim.device.migration import without_retired_keys
from aiesim.documents.model import Document
from codegen.sweep.journal import read_journal

VERSION_1 = Path(__file__).with_name("version_1")


def holds(now, stored):
    """Whether every stored value is still there. A later release may add keys."""
    if isinstance(stored, dict):
        return all(holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


def test_a_calibrated_device_keeps_its_constants_and_its_claim():
    path = VERSION_1 / "device.yaml"
    stored = yaml.safe_load(path.read_text())
    del stored["version"]
    stored = without_retired_keys(Document(stored, "stored"), stored).data
    assert holds(device_to_dict(aiesim.load_device(path)), stored)


def test_a_report_keeps_every_value():
    stored = json.loads((VERSION_1 / "report.json").read_text())
    report = aiesim.Report.from_dict(stored)
    del stored["schema"]
    assert holds(report.to_dict(), stored)


def test_a_sweep_keeps_its_finished_points():
    path = VERSION_1 / "points.jsonl"
    entries = map(json.loads, path.read_text().strip().splitlines())
    stored = {entry["key"]: entry["outcome"] for entry in entries}
    outcomes = read_journal(path, set(stored))
    assert holds({key: asdict(outcome) for key, outcome in outcomes.items()}, stored)


def test_a_models_report_compares_with_one_of_today_which_has_all_its_keys(cli):
    path = VERSION_1 / "model_report.json"
    assert cli("run", "onnx_classifier", "--dtype", "bf16", "--out", "now").status == 0
    stored, now = (json.loads(each.read_text()) for each in (path, Path("now/report.json")))
    assert stored.keys() <= now.keys()
    for key in ("device", "traffic", "check"):
        assert stored[key].keys() <= now[key].keys()
    assert stored["layers"][0].keys() <= now["layers"][0].keys()
    status, out, _ = cli("compare", path, "now")
    assert status == 0
    assert "Predicted 383.7 us on npu1 for 2 layers, without the host's nodes" in out
