"""Where the configs are."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
# A wheel has conf/ inside the package; a checkout has it beside the package.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def options(group: str) -> dict[str, str]:
    """The choices of a config group, each with the comment that describes it."""

    def description(path: Path) -> str:
        lines = path.read_text(encoding="utf-8").splitlines()
        return next((line[2:] for line in lines if line.startswith("# ") and "@package" not in line), "")

    return {path.stem: description(path) for path in sorted((CONF / group).glob("*.yaml"))}
