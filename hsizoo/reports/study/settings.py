"""Which of a run's settings tell it from another run, as flat `group.key` settings."""

import json
from pathlib import PureWindowsPath
from typing import Any

from hsizoo.runs.fingerprint import flat_settings

Flat = dict[str, Any]
# Runs that differ only in these repeat one protocol, and are averaged.
_REPEATS = {"seed", "split.seed", "tsne", "trainer.accelerator", "model._target_"}
_FILES = (
    *("data.cube", "data.labels", "data.table", "data.spectra", "split.train", "split.test"),
    *("data.mask", "data.exclude", "data.white", "data.dark"),
    *(f"test.{key}" for key in ("cube", "labels", "table", "spectra", "mask", "exclude", "white", "dark")),
)
_DISPLAY_ONLY = "callbacks.TestCurve"


def protocol_settings(result: dict[str, Any]) -> Flat:
    """Runs may be averaged only if these are equal. A setting that is null is the same as one that is absent."""
    flat = {key: value for key, value in flat_settings(result["config"]) if key not in _REPEATS}
    flat["model"], flat["version"] = result["method"], result["versions"]["hsizoo"]
    flat["split"] = flat.pop("split._target_").rpartition(".")[2].removesuffix("Split").lower()
    if "trainer.max_epochs" in flat and "model.epochs" in flat:
        flat["model.epochs"] = flat.pop("trainer.max_epochs")
    if callbacks := [c for c in flat.pop("trainer.callbacks", []) if not c["_target_"].endswith(_DISPLAY_ONLY)]:
        flat["trainer.callbacks"] = callbacks
    for key in flat.keys() & _FILES:  # hashes vouch for the contents; the folder is the machine's
        paths = flat[key] if isinstance(flat[key], list) else [flat[key]]
        flat[key] = ", ".join(PureWindowsPath(str(path)).name for path in paths)
    if origin := result.get("init_from"):
        flat["init_from"] = f"SHA-256 {origin[:8]}"
    return {key: _plain(value) for key, value in flat.items()}


def _plain(value: Any) -> Any:
    """A value that can be hashed."""
    return json.dumps(value, ensure_ascii=False, sort_keys=True) if isinstance(value, list) else value


def group_of(key: str) -> str:
    return key.partition(".")[0]


def short(key: str) -> str:
    return key.removeprefix("model.").removeprefix("split.").replace("_", " ")


def shown(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return {None: "none", True: "true", False: "false"}[value]
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def order(value: Any) -> tuple[int, float, str]:
    """Sorts a mixture of absent values, numbers and words."""
    return (1, value, "") if is_number(value) else (0 if value is None else 2, 0, shown(value))


def describe_split(settings: Flat) -> str:
    """Such as "spatial, 30% training, gap 10"."""
    words = [settings["split"]]
    for key, value in sorted(settings.items(), key=lambda item: ("fraction" not in item[0], item[0])):
        if key == "split.train_fraction":
            words.append(f"{100 * value:.6g}% training")
        elif key == "split.val_fraction":
            words += [f"{100 * value:.6g}% of it validation"] if value else []
        elif key == "split.per_class":
            words.append(f"{value} a class")
        elif key == "split.folds":
            words[0] = f"{value} folds"
        elif key.startswith("split."):
            words.append(f"{short(key)} {shown(value)}")
    return ", ".join(words)


def split_name(settings: Flat) -> str:
    """Shorter than `describe_split`, for the head of a column."""
    if "split.train_fraction" in settings:
        return f"{settings['split']} {100 * settings['split.train_fraction']:.6g}%"
    if "split.per_class" in settings:
        return f"{settings['split.per_class']} a class"
    if "split.folds" in settings:
        return f"{settings['split.folds']} folds"
    return str({"mask": "masks", "image": "other images"}.get(settings["split"], settings["split"]))
