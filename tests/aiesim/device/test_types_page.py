"""docs/types.md ends in tables that come from the device files. Run this file to rewrite them."""

from pathlib import Path

from aiesim.device.instructions import macs_per_cycle, select_instruction
from aiesim.device.loading import load_device
from aiesim.dtypes import TENSOR_DTYPES

PAGE = Path(__file__).parents[3] / "docs" / "types.md"
MARKER = "<!-- Generated: python tests/aiesim/device/test_types_page.py -->\n"


def cell(device, a, b):
    chosen = select_instruction(device, a, b)
    shape = "x".join(map(str, chosen.shape))
    wide = " (i64)" if chosen.accumulator == "i64" else ""
    return f"**{round(macs_per_cycle(chosen), 1):g}** {chosen.a}·{chosen.b} {shape}{wide}"


def table(name):
    device = load_device(name)
    rows = [["A \\ B", *TENSOR_DTYPES], ["---"] * (1 + len(TENSOR_DTYPES))]
    rows += [[a, *(cell(device, a, b) for b in TENSOR_DTYPES)] for a in TENSOR_DTYPES]
    return f"\n### {name}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def current_page():
    written = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    return written + MARKER + "".join(map(table, ["npu1", "npu2", "vc1902", "ve2802"]))


def test_the_tables_are_current():
    assert PAGE.read_text(encoding="utf-8") == current_page()


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
