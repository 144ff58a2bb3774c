"""What the papers print, and which runs it may stand beside."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from hsizoo.reports.study.settings import Flat


@dataclass(frozen=True, eq=False)
class Published:
    paper: str
    source: str  # the tables, and how their protocol differs from the zoo's
    when: Flat
    values: dict[str, float]  # in percent; `oa_variance` and the like in percent squared


@cache
def _toml() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def titles() -> dict[str, str]:
    """The methods' names in print, in the order in which tables list them."""
    return _toml()["titles"]


def scene_titles() -> dict[str, str]:
    """Of the scenes in conf/task/ that the catalog does not have."""
    return _toml()["scenes"]


@cache
def entries() -> list[Published]:
    listed = []
    for paper in _toml()["paper"]:
        for table in paper["table"]:
            for name, values in table["rows"].items():
                when = _toml()["when"] | paper["when"] | table["when"] | {"model": name} | paper["rows"].get(name, {})
                if when["model"] in paper.get("own", ()):
                    when |= paper["own_when"] | table["own_when"]
                named = dict(zip(paper["columns"], values, strict=False))
                listed.append(Published(paper["name"], paper["source"], when, named))
    return listed


def published_for(settings: Flat) -> Published | None:
    def agrees(key: str, wanted: Any) -> bool:
        if key not in settings:  # unset, or a setting that this method does not have, such as a CNN's rank
            return wanted is False or key.startswith("model.")
        return settings[key] == wanted

    return next((entry for entry in entries() if all(agrees(*item) for item in entry.when.items())), None)
