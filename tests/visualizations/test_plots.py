import runpy
import subprocess
import sys
from dataclasses import replace
from io import BytesIO
from pathlib import Path

import matplotlib
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from matplotlib.text import Text

import aiesim
import visualizations
from aiesim.program.model import Program, Stage
from visualizations import palette
from visualizations.plots.canvas import png
from visualizations.text import printable

PLOTS = ["plot_memory", "plot_traffic", "plot_stalls", "plot_timeline", "plot_roofline"]


def texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]


def has_colour(image, colour):
    pixels = (imread(image)[..., :3] * 255).round()
    return (pixels == list(bytes.fromhex(colour[1:]))).all(axis=-1).sum() > 200


def test_write_views_writes_every_file(result, tmp_path):
    notices = visualizations.write_views(tmp_path / "new", result.report, result.trace, "code")
    names = {path.name for path in (tmp_path / "new").iterdir()}
    assert names == {"memory.png", "traffic.png", "report.html", "trace.json"}
    assert notices == []
    assert has_colour(tmp_path / "new" / "memory.png", palette.TENSORS[0])
    assert has_colour(tmp_path / "new" / "traffic.png", palette.TILES["shim"])


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_is_a_figure_in_which_names_stay_text(name, oddly_named, odd_name):
    before = dict(matplotlib.rcParams)
    figure = getattr(visualizations, name)(oddly_named)
    assert isinstance(figure, Figure)
    assert any(printable(odd_name) in text for text in texts(figure))
    # The name is no valid mathtext, so drawing it as such would raise.
    assert imread(BytesIO(figure._repr_png_())).ndim == 3
    assert dict(matplotlib.rcParams) == before


def test_a_name_beyond_the_font_draws_without_a_warning(simulated, recwarn):
    report = simulated("one core").report
    png(visualizations.plot_memory(replace(report, device=replace(report.device, name="权重"))))
    assert list(recwarn) == []


def test_no_plot_imports_pyplot():
    code = "import sys; from visualizations import *; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "matplotlib.figure" in modules
    assert "matplotlib.pyplot" not in modules


def test_a_stage_can_be_drawn_alone(simulated):
    report = simulated("two stages").report
    assert len(visualizations.plot_traffic(report).axes) == 2
    assert len(visualizations.plot_traffic(report, stage=1).axes) == 1
    with pytest.raises(aiesim.Error, match="no stage 2: the run has 2 stages, counted from 0"):
        visualizations.plot_memory(report, stage=2)


def test_a_plot_says_when_it_leaves_stages_out(simulated, monkeypatch):
    monkeypatch.setattr("visualizations.plots.canvas.MAX_STAGES", 1)
    for plot in visualizations.plot_memory, visualizations.plot_traffic:
        assert "The first 1 of 2 stages." in " ".join(texts(plot(simulated("two stages").report)))


def test_a_run_without_macs_has_no_roofline(simulated):
    with pytest.raises(aiesim.Error, match="a roofline needs a run with MACs"):
        visualizations.plot_roofline(simulated("pointwise").report)


def test_the_picture_of_the_readme_can_be_made_again(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["run.py", str(tmp_path / "run.png")])
    runpy.run_path(str(Path(__file__).parents[2] / "docs" / "images" / "run.py"))
    assert has_colour(tmp_path / "run.png", palette.GREEN)


@pytest.mark.parametrize("steps", [(), (Stage("empty"),)])
def test_a_program_that_does_nothing_is_drawn(steps, tmp_path):
    result = aiesim.simulate(Program(aiesim.load_device("vc1902"), (), steps), trace=True)
    visualizations.write_views(tmp_path, result.report, result.trace, "")
    assert "utilization of 0 cores" in (tmp_path / "report.html").read_text()
    for plot in visualizations.plot_stalls, visualizations.plot_timeline:
        assert png(plot(result.report)).startswith(b"\x89PNG")
