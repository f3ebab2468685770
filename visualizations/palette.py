"""The colours that the plots and the page share."""

from aiesim.report import measurements as reasons

INK = "#1c2430"
MUTED = "#667085"
RULE = "#d5dae1"
EMPTY = "#f2f4f7"

BLUE = "#2f6fb5"
ORANGE = "#e08a1e"
GREEN = "#2a9d7c"
PURPLE = "#8461b8"
RED = "#cf4a4a"

TILES = {"shim": "#d9dee6", "mem": "#e4dbf3", "core": EMPTY}

# Light enough to carry dark labels.
TENSORS = (
    "#8fbbe8", "#f5bd73", "#84d1b6", "#c3abe6", "#f0a0a0",
    "#d6d77e", "#8fd6e3", "#eeb0d6", "#cdb199", "#a9b4ee",
)  # fmt: skip
STACK = "#b4bcc8"

# Waits for a buffer are warm, and the other reasons are not, but for DRAM.
WAITS = {
    reasons.DRAM: RED,
    reasons.BACK_PRESSURE: PURPLE,
    reasons.NO_DATA: "#9ec3e6",
    reasons.BANK_CONFLICT: "#3d4fa1",
    reasons.SETUP: "#56bccb",
    reasons.LOCKS: BLUE,
    reasons.TOKEN: "#c9c2e0",
    reasons.IDLE: "#98a2b355",
}
BUFFER_WAITS = (
    ORANGE, "#f3d37a", "#a8602a", "#e58fb5", "#a8a53a", "#f7b99c", "#8a6a4a", "#b0477e",
    "#ff6f3c", "#d9b99b", "#7c7a1c", "#f2c200",
)  # fmt: skip

LOAD_RAMP = ("#f1f8f5", "#62c2a2")
TRAFFIC_RAMP = ("#a9c8ea", "#14407a")


def blend(ramp: tuple[str, str], share: float) -> str:
    low, high = (bytes.fromhex(colour[1:]) for colour in ramp)
    return "#" + bytes(round(a + (b - a) * share) for a, b in zip(low, high, strict=True)).hex()
