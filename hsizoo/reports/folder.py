"""A run's folder. `result.json` arrives last, so a folder that has one is complete."""

import json
import shutil
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hsizoo.data.atomic import staged
from hsizoo.data.maps import write_map

if TYPE_CHECKING:
    from hsizoo.training.run import Run

RESULT = "result.json"
EARLIER = "earlier"  # holds what other settings left in the same folder


def read_result(folder: Path) -> dict[str, Any] | None:
    """The result of a finished run whose files are all there."""
    try:
        result = json.loads((folder / RESULT).read_text(encoding="utf-8"))
        return result if all((folder / name).exists() for name in result["files"]) else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def write_result(path: Path, result: dict[str, Any]) -> None:
    with staged(path) as partial:
        partial.write_text(json.dumps(result, indent=1, ensure_ascii=False, allow_nan=False) + "\n", encoding="utf-8")


def write_run(folder: Path, run: "Run") -> None:
    from hsizoo.checkpoint.weights import save
    from hsizoo.reports.figures import confusion_figure, curves_figure

    result, scene, split = run.result, run.data.scene, run.data.split
    with staged(folder / RESULT) as last:
        here = last.parent
        save(run.model, here / "model.safetensors", _shareable(run))
        for name in ("map.tif", "map.png"):
            with write_map(here / name, scene.cube.grid, run.model.legend) as write:
                write(slice(0, len(run.index)), slice(0, run.index.shape[1]), run.index)
        np.savez_compressed(
            here / "split.npz",
            class_ids=scene.labels.legend.ids,
            predicted=run.predicted,
            **{part: pixels.table.astype(np.int32) for part, pixels in vars(split).items()},
        )
        if result["metrics"]:
            confusion_figure(result["metrics"]).savefig(here / "confusion.png", dpi=120)
        if result["curves"]:
            curves_figure(result["curves"]).savefig(here / "curves.png", dpi=120)
        files = sorted(file.name for file in here.iterdir())
        write_result(last, result | {"files": files})
        _set_aside(folder, files)


def _shareable(run: "Run") -> dict[str, Any]:
    """What a checkpoint says of its training. It travels, so it holds no path."""
    result, rule = run.result, run.data.rule
    kept = (
        "scene",
        "pixels",
        "metrics",
        "leakage",
        "refit",
        "scores_belong_to",
        "parameters",
        "epochs",
        "versions",
    )
    numbers = {name: value for name, value in vars(rule).items() if isinstance(value, int | float)}
    return {key: result[key] for key in kept} | {"split": {"rule": type(rule).__name__, **numbers}}


def _set_aside(folder: Path, coming: list[str]) -> None:
    """Copy an earlier run, and any other file about to be replaced, to earlier/<n>/."""
    earlier = read_result(folder) or {"files": []}
    names = {RESULT, *coming, *(Path(name).name for name in earlier["files"])}
    if not (present := [name for name in names if (folder / name).is_file()]):
        return
    shelf = next(path for n in count(1) if not (path := folder / EARLIER / str(n)).exists())
    with staged(shelf / RESULT) as last:
        for name in present:
            shutil.copy2(folder / name, last.parent)
    for name in {RESULT, *(set(present) - set(coming))}:
        (folder / name).unlink(missing_ok=True)
