"""Where the configs are, and the comments at their heads. Reading these needs neither Hydra nor torch."""

from itertools import takewhile
from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel has conf/ inside the package; a checkout has it beside the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def headings(group: str) -> dict[str, list[str]]:
    """The choices of a config group, each with the lines of the comment that its file starts with."""

    def heading(path: Path) -> list[str]:
        lines = takewhile(lambda line: line.startswith("# "), path.read_text(encoding="utf-8").splitlines())
        return [line[2:] for line in lines if "@package" not in line]

    return {path.stem: heading(path) for path in sorted((CONF / group).glob("*.yaml"))}


def options(group: str) -> dict[str, str]:
    """The choices of a config group, each with the comment that describes it."""
    return {name: lines[0] if lines else "" for name, lines in headings(group).items()}
