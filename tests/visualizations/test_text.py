import pytest

from aiesim.device.model import Tile
from visualizations.text import duration, percent, printable, settings, size, tile_set


@pytest.mark.parametrize(
    ("show", "value", "expected"),
    [
        (size, 0, "0 B"),
        (size, 1023, "1,023 B"),
        (size, 1536, "1.5 KiB"),
        (size, 1023 * 1024, "1,023 KiB"),
        (size, 16 << 20, "16 MiB"),
        (duration, 170, "170 us"),
        (duration, 1234.56, "1.235 ms"),
        (duration, 2.5e6, "2.5 s"),
        (percent, 0.8741, "87.4%"),
        (percent, 1e-6, "<0.1%"),
        (printable, "größe\x1b[2J\n", "größe\\x1b[2J\\n"),
    ],
)
def test_spelling(show, value, expected):
    assert show(value) == expected


def test_tiles_are_named_by_blocks():
    block = [Tile(col, row) for col in (0, 1, 2, 5) for row in (2, 3)]
    assert tile_set([Tile(3, 2), *block]) == "(0-2 5, 2-3), (3, 2)"


def test_a_schedule_is_spelled_as_in_a_design():
    schedule = {"tile": {"m": 8, "k": None}, "saturate": False, "l2_k": None, "prepacked": ["B"]}
    assert settings(schedule) == {"tile": "{m: 8}", "saturate": "false", "prepacked": "[B]"}
