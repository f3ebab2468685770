"""The first line of an exported program, which names the design that it is checked against."""

from pathlib import Path

DESIGN_FILE = "design.yaml"
CHECK_COMMENT = f"// `aiesim run` checks this program against the {DESIGN_FILE} beside it."


def design_beside(path: Path, text: str) -> Path | None:
    """Gives the design that a program's text asks to be checked against."""
    return path.with_name(DESIGN_FILE) if text.startswith(CHECK_COMMENT) else None
