"""Run folders written by hand, with as many wrong test pixels as a test asks for."""

import hashlib
import json

import numpy as np

from hsizoo.reports.study.collect import collect
from hsizoo.reports.study.rows import studies, tasks_of

TEST_PIXELS = 100
RULES = {"random": "RandomSplit", "spatial": "SpatialSplit", "masks": "MaskSplit"}


def metrics(predicted, targets, names):
    confusion = np.zeros((len(names), len(names)), int)
    np.add.at(confusion, (targets, predicted), 1)
    support = confusion.sum(1)
    recalls = [confusion[k, k] / support[k] if support[k] else None for k in range(len(names))]
    oa, aa = float(np.mean(predicted == targets)), float(np.mean([r for r in recalls if r is not None]))
    per_class = [
        {"id": k + 1, "name": name, "test_pixels": int(support[k])}
        | dict.fromkeys(("recall", "precision", "f1"), recalls[k])
        for k, name in enumerate(names)
    ]
    return {"oa": oa, "aa": aa, "f1": aa, "kappa": 2 * oa - 1, "per_class": per_class, "confusion": confusion.tolist()}


def config(seed, split, settings):
    made = {
        "seed": seed,
        "patience": None,
        "side_by_side": 1,
        "model": {"_target_": "some.Method", "patch": 11, "rank": 5, "epochs": 50, "refresh_batch_norm": True},
        "data": {"name": "indian_pines", "root": None, "train_fraction": 0.8},
        "split": {"_target_": f"rules.{RULES[split]}", "train_fraction": 0.8, "val_fraction": 0.0, "seed": seed},
        "trainer": {"max_epochs": 50, "devices": 1, "logger": False, "callbacks": [], "enable_progress_bar": True},
    }
    for key, value in settings.items():
        group, _, name = key.rpartition(".")
        (made.setdefault(group, {}) if group else made)[name] = value
    return made


def run(
    root, model="hmd2", seed=0, settings=None, *, wrong=range(10), split="random", names=("corn", "oats"), **fields
):
    """Write the next numbered folder under `root`. `fields` replace the result's own."""
    folder = root / str(len(list(root.glob("[0-9]*"))))
    folder.mkdir(parents=True)
    made = config(seed, split, settings or {})
    targets = np.arange(TEST_PIXELS) % 2
    predicted = np.where(np.isin(np.arange(TEST_PIXELS), list(wrong)), 1 - targets, targets)
    result = {
        "format": 1,
        "method": model,
        "metrics": metrics(predicted, targets, names),
        "validation": None,
        "leakage": {"window": 11, "overlap": 1.0, "position_only_oa": 0.97},
        "parameters": {"extractor": 100, "total": 1000},
        "seconds": {"fit": 2.0, "predict": 0.1},
        "pixels": {"train": 400, "val": 0, "test": TEST_PIXELS},
        "scene": {"name": made["data"]["name"], "shape": [25, 20, 8], "hash": "cube"},
        "split_hash": _digest(made["split"]),
        "curves": [],
        "device": "a CPU",
        "versions": {"hsizoo": "0.1.0"},
        "config": made,
        "fingerprint": _digest([model, made, fields]),
    }
    (folder / "result.json").write_text(json.dumps(result | fields))
    np.savez(folder / "split.npz", predicted=predicted, test=np.stack([targets, targets, targets]))
    return folder


def _digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def study_of(root):
    (study,) = studies(collect([root]).records)
    return study


def tasks_in(root):
    return tasks_of(studies(collect([root]).records))


def rows(table):
    return [list(map(str, line.cells)) for line in table.lines]
