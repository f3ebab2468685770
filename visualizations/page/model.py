"""The page of a whole model, which links to each layer on the page of its design."""

from visualizations.page.rendering import environment
from visualizations.views import model as view
from visualizations.views.model import Record


def model_html(model: Record, name: str = "") -> str:
    """`model` is the plain data of a model's report.json. The page needs no script."""
    return environment().get_template("model.html").render(model=model, name=name, view=view)
