import re
from decimal import (
    ROUND_CEILING,
    ROUND_DOWN,
    ROUND_FLOOR,
    ROUND_HALF_DOWN,
    ROUND_HALF_EVEN,
    ROUND_HALF_UP,
    ROUND_UP,
    Decimal,
)
from pathlib import Path

import numpy as np
import pytest
from ml_dtypes import bfloat16

import aiesim
from aiesim.cpp.building import INCLUDE

CHECKS = Path(__file__).with_name("api_checks.cc")
STRICT = ["-Wall", "-Wextra", "-Werror"]


def by_decimal(mode):
    return lambda x: int(Decimal(x).to_integral_value(mode))


MODES = {
    0: by_decimal(ROUND_FLOOR),
    1: by_decimal(ROUND_CEILING),
    2: by_decimal(ROUND_DOWN),
    3: by_decimal(ROUND_UP),
    8: lambda x: int(np.ceil(x - 0.5)),
    9: lambda x: int(np.floor(x + 0.5)),
    10: by_decimal(ROUND_HALF_DOWN),
    11: by_decimal(ROUND_HALF_UP),
    12: by_decimal(ROUND_HALF_EVEN),
    13: lambda x: round(x + 1) - 1,
}


@pytest.fixture(scope="module")
def checks():
    return aiesim.KernelHarness([aiesim.KernelFile(CHECKS, STRICT)], "npu2")


@pytest.mark.parametrize("name", re.findall(r"void (check_\w+)", CHECKS.read_text()))
def test_the_interface_gives_its_documented_values(checks, name):
    checks.call("narrow_integers", np.zeros(64, np.int32), np.zeros(64, np.int8), 0, 0)  # resets
    assert checks.call(name) > 0


@pytest.mark.parametrize("mode", MODES)
def test_integers_round_by_each_mode(checks, mode):
    given, got = np.arange(-32, 32, dtype=np.int32), np.zeros(64, np.int8)
    checks.call("narrow_integers", given, got, mode, 0)
    assert got.tolist() == [MODES[mode](x / 4) for x in given.tolist()]


@pytest.mark.parametrize("mode", MODES)
def test_floats_round_by_each_mode(checks, mode):
    quarters = 128 + np.arange(32) / 4  # where a bf16's last place is 1
    given, got = np.append(quarters, -quarters).astype(np.float32), np.zeros(64, bfloat16)
    checks.call("narrow_floats", given, got, mode)
    assert got.astype(int).tolist() == list(map(MODES[mode], given.tolist()))


@pytest.mark.parametrize(("mode", "want"), [(0, [-56, 56]), (1, [127, -128]), (3, [127, -127])])
def test_integers_saturate_by_each_mode(checks, mode, want):
    got = np.zeros(64, np.int8)
    checks.call("narrow_integers", np.tile(np.int32([800, -800]), 32), got, 0, mode)
    assert got[:2].tolist() == want


def test_the_checks_reach_every_header():
    reached, pending = set(), [CHECKS]
    while pending:
        names = set(re.findall(r'#include [<"](aie\S+)[>"]', pending.pop().read_text())) - reached
        reached |= names
        pending += [INCLUDE / name for name in names]
    assert reached == {str(path.relative_to(INCLUDE)) for path in INCLUDE.glob("*/*.hpp")}
