"""`aiesim schema`."""

from aiesim_cli.console import show_json


def schema() -> None:
    """Print the JSON Schema of a design, for editors."""
    from codegen.design.schema import design_schema

    show_json(design_schema())
