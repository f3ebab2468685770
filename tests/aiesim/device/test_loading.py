import json
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aiesim.device.loading import builtin_names, device_to_dict, fingerprint, load_device
from aiesim.device.timing import Calibration
from aiesim.errors import RefusedError


@pytest.mark.parametrize("name", builtin_names())
def test_a_description_loads_back_to_an_equal_device(name):
    device = load_device(name.upper())
    assert device.name == name
    assert load_device(json.loads(json.dumps(device_to_dict(device)))) == device
    assert load_device(device_to_dict(device, base="npu2")) == device


@pytest.mark.parametrize(
    ("name", "cores", "shims"),
    [("npu1", 16, 4), ("npu2", 32, 8), ("vc1902", 400, 16), ("ve2802", 304, 12)],
)
def test_the_arrays_have_their_published_sizes(name, cores, shims):
    device = load_device(name)
    assert (device.columns * device.core_rows, len(device.shim_dma_columns)) == (cores, shims)


def test_a_nested_override_leaves_its_neighbours_alone():
    changes = {"timing": {"dram": {"gb_per_s": "10"}}, "core": {"instructions": {0: {"issues": 2}}}}
    base, device = load_device("npu1"), load_device({"base": "NPU1", **changes})
    assert device.timing == replace(base.timing, dram=replace(base.timing.dram, gb_per_s=10))
    first, *others = base.core.instructions
    assert device.core.instructions == (replace(first, issues=2), *others)


def test_shims_follow_the_columns():
    wider = {**device_to_dict(load_device("npu1")), "columns": 6}
    assert load_device(wider).shim_dma_columns == (0, 1, 2, 3, 4, 5)


def test_a_base_is_found_beside_the_file_that_names_it(tmp_path):
    (tmp_path / "chips").mkdir()
    (tmp_path / "chips" / "fast.yaml").write_text("base: npu1\nclock_mhz: 2000\n")
    (tmp_path / "chips" / "small.yaml").write_text("base: fast.yaml\ncolumns: 2\n")
    device = load_device("chips/small.yaml", relative_to=tmp_path)
    assert (device.name, device.clock_mhz, device.columns) == ("small", 2000, 2)


def test_a_mistake_in_a_base_is_placed_there(tmp_path):
    (tmp_path / "a.yaml").write_text("base: npu1\n\ncolums: 2\n")
    with pytest.raises(RefusedError, match=r"a.yaml:3: colums: unknown key; .* 'columns'"):
        load_device({"base": "a.yaml", "clock_mhz": 900}, tmp_path)


def test_a_file_cannot_be_its_own_base(tmp_path):
    (tmp_path / "a.yaml").write_text("base: a.yaml\n")
    with pytest.raises(RefusedError, match="does a file name itself"):
        load_device(tmp_path / "a.yaml")


def test_a_claim_of_accuracy_survives_a_new_name_but_no_new_number():
    plain = load_device("npu1")
    claim = Calibration("laptop", 10, 3.0, fingerprint(plain))
    description = device_to_dict(replace(plain, calibration=claim))
    assert load_device({**description, "name": "mine"}).calibration == claim
    assert load_device({**description, "clock_mhz": 1001}).calibration is None


def with_instruction(**changes):
    return {"core": {"instructions": {"0": changes}}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"base": "npu3"}, "base: 'npu3' is neither a built-in device nor a file; did you mean"),
        ({"base": "absent.yaml"}, "absent.yaml: cannot be read"),
        ({"base": 3}, "must be a device's name, its file, or its keys"),
        ({"version": 2}, "reads formats up to 1, not 2"),
        ({"columns": 0}, "columns: must be from 1 to 256, not 0"),
        ({"columns": 10**30}, "columns: must be from 1 to 256"),
        ({"clock_mhz": float("nan")}, "clock_mhz: must be from 1 to 100,000, not nan"),
        ({"shim_dma_columns": [4]}, "must list some of the columns 0 to 3"),
        ({"mem_tile": None}, "needs a `mem_tile`"),
        ({"core_tile": {"memory": None}}, "core_tile.memory: is missing"),
        ({"core_tile": {"memory": {"banks": 3}}}, "65,536 does not divide into 3 equal banks"),
        ({"core_tile": {"memory": {"bytes": 1024}}}, "must exceed the stack's 1,024"),
        ({"core_tile": {"dma": {"s2mm_channels": 0}}}, "must be at least 1"),
        ({"mem_tile": {"dma": {"descriptors": 47}}}, "must divide into 2 equal pools"),
        ({"core": {"vector_bits": 100}}, "must be a power of two"),
        ({"core": {"instructions": []}}, "at least one instruction"),
        ({"core": {"instructions": {"9": {}}}}, "core.instructions.9: is not an index below 6"),
        ({"timing": {"dram": {"gb_per_s": 0}}}, "timing.dram.gb_per_s: must be from 0.001"),
        ({"timing": {"dram": {"load_share": 2}}}, "must be from 0 to 1, not 2"),
        (with_instruction(accumulator="f32"), "must be i32 or i64 for these operands"),
        (with_instruction(b="bf16"), "must both be floats, or both be integers"),
        (with_instruction(bfp16=True), "needs bf16 operands"),
        (with_instruction(shape=[4, 0, 8]), "core.instructions.0.shape.1: must be from 1"),
    ],
)
def test_a_senseless_device_is_refused(changes, message):
    with pytest.raises(RefusedError, match=message):
        load_device({"base": "npu1", **changes})


def test_without_mem_rows_there_is_no_mem_tile():
    device = load_device({"base": "npu1", "mem_rows": 0})
    assert (device.mem_tile, device.first_core_row) == (None, 1)


def key_paths(data, path=()):
    items = data.items() if isinstance(data, dict) else enumerate(data)
    for key, value in items:
        yield (*path, key)
        if isinstance(value, dict | list):
            yield from key_paths(value, (*path, key))


ODD_VALUES = [None, 0, -1, 3, 0.5, 10**400, float("inf"), True, "", "x", [], [0], {}, {1: 2}]


@settings(max_examples=400)
@given(
    st.sampled_from(list(key_paths(device_to_dict(load_device("ryzen-8700g"))))),
    st.sampled_from(ODD_VALUES),
)
def test_any_changed_key_gives_a_device_that_loads_back_or_a_refusal(path, value):
    for key in reversed(path):
        value = {key: value}
    try:
        device = load_device({"base": "ryzen-8700g", **value})
    except RefusedError as error:
        assert str(error).startswith("device: ") or ".yaml:" in str(error)
    else:
        assert load_device(device_to_dict(device)) == device
