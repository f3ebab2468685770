"""What the plots share: a figure outside pyplot, literal text, and plain axes."""

import warnings
from collections.abc import Mapping
from io import BytesIO
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from aiesim.errors import RefusedError
from aiesim.report.model import Report
from visualizations import palette
from visualizations.text import count, shorten

DPI = 110
MAX_STAGES = 6  # in one figure

# For any text that may hold a name, which must never be read as mathtext or TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


class Canvas(Figure):
    """A figure that is laid out in inches, which costs nothing, and shows itself in a notebook."""

    @classmethod
    def sized(cls, width: float, height: float, title: str, subtitle: str = "") -> "Canvas":
        canvas = cls(figsize=(width, height), dpi=DPI, facecolor="white")
        canvas.set_layout_engine("none")
        canvas.write(0.3, 0.3, title, size=12, weight="bold")
        canvas.write(0.3, 0.54, subtitle, color=palette.MUTED)
        return canvas

    def write(self, left: float, top: float, text: str, **style: Any) -> None:
        style = {"size": 9, "color": palette.INK, "va": "center", **style, **LITERAL}
        width, height = self.get_size_inches()
        self.text(left / width, 1 - top / height, shorten(text, int(width * 15)), **style)

    def panel(self, left: float, top: float, width: float, height: float) -> Axes:
        across, down = self.get_size_inches()
        axes = self.add_axes(
            (left / across, 1 - (top + height) / down, width / across, height / down)
        )
        axes.set_facecolor("white")
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(palette.RULE)
        axes.tick_params(color=palette.RULE, labelcolor=palette.MUTED, labelsize=8)
        return axes

    def key(self, colours: Mapping[str, str], columns: int) -> None:
        """Draws a legend along the bottom."""
        swatches = [Patch(facecolor=colour) for colour in colours.values()]
        legend = self.legend(
            swatches,
            [""] * len(colours),
            loc="lower center",
            ncols=columns,
            frameon=False,
            fontsize=8,
        )
        for text, name in zip(legend.get_texts(), colours, strict=True):
            text.set(text=shorten(name, 24), color=palette.INK, **LITERAL)

    def _repr_png_(self) -> bytes:
        return png(self)


def png(figure: Figure) -> bytes:
    image = BytesIO()
    with warnings.catch_warnings():
        # A name in a script that the font lacks is drawn as boxes, which says as much.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(image, format="png", dpi=DPI, pil_kwargs={"compress_level": 1})
    return image.getvalue()


def label_axes(axes: Axes, x: str = "", y: str = "") -> None:
    axes.set_xlabel(shorten(x, 60), size=9, color=palette.MUTED, **LITERAL)
    axes.set_ylabel(shorten(y, 60), size=9, color=palette.MUTED, **LITERAL)


def chosen_stages(report: Report, stage: int | None) -> tuple[range, str]:
    """Gives the stages to draw, and a sentence if that leaves any out unasked."""
    total = len(report.stages)
    if stage is None:
        omission = f" The first {MAX_STAGES} of {total} stages." if total > MAX_STAGES else ""
        return range(min(total, MAX_STAGES)), omission
    if not 0 <= stage < total:
        raise RefusedError(f"no stage {stage}: the run has {count(total, 'stage')}, counted from 0")
    return range(stage, stage + 1), ""
