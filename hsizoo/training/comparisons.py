"""What the D-Path-AE study adds to a result: other classifiers, a second scoring, and what balancing did."""

from typing import Any

import numpy as np

from hsizoo.data.balance import BalancedSplit
from hsizoo.data.maps import NODATA
from hsizoo.data.module import SceneDataModule
from hsizoo.data.pixels import Pixels
from hsizoo.models.base import Method
from hsizoo.models.reducer import Reducer, classify
from hsizoo.scores import accuracy


def held_out(data: SceneDataModule) -> Pixels:
    """The test pixels and, under a balanced split, also the labelled pixels that it cut."""
    split = data.split
    if not isinstance(data.rule, BalancedSplit):
        return split.test
    labelled, learnt = Pixels.of(data.scene.labels.index), (split.train + split.val).mask(data.scene.cube.shape)
    return labelled[~learnt[labelled.rows, labelled.cols]]


def comparisons(model: Method, data: SceneDataModule, index: np.ndarray, fit_seconds: float) -> dict[str, Any]:
    """The entries that apply to this model and this split. `index` maps at least the `held_out` pixels."""
    found: dict[str, Any] = {}
    others, seen = held_out(data), model.seen[data.survey.digest].mask(index.shape)  # a checkpoint's pixels too
    others = others[((index != NODATA) & ~seen)[others.rows, others.cols]]
    rivals = _rival_maps(model, data, others) if isinstance(model, Reducer) and len(others) else {}

    def score(labels: np.ndarray, pixels: Pixels) -> dict[str, Any]:
        return accuracy(labels[pixels.rows, pixels.cols], pixels.targets, model.legend)

    if isinstance(model, Reducer):
        seconds = model.classifier_seconds
        shared = fit_seconds - seconds.get(model.classifier, 0)
        found |= {"classifier": model.classifier, "balance": _balance(model, data)}
        found["variants"] = {
            kind: score(labels, data.split.test) | {"fit_seconds": shared + seconds[kind]}
            for kind, labels in rivals.items()
        }
    if isinstance(data.rule, BalancedSplit):
        kept = np.bincount((data.split.train + data.split.val + data.split.test).targets)
        found["balanced_split"] = {"kept": int(kept.sum()), "largest_class": int(kept.max())}
        found["outside_training"] = {
            "pixels": len(others),
            "metrics": score(index, others),
            "variants": {kind: score(labels, others) for kind, labels in rivals.items()},
        }
    return found


def _rival_maps(model: Reducer, data: SceneDataModule, pixels: Pixels) -> dict[str, np.ndarray]:
    cube, heads = data.scene.cube, model.rivals()
    maps = {kind: np.full(cube.shape[:2], NODATA, np.int16) for kind in heads}
    for tile, codes in model.scan(cube, pixels.mask(cube.shape), embed=True) if heads else ():
        for kind, head in heads.items() if len(codes) else ():
            maps[kind][tile.rows, tile.cols] = tile.spread(classify(head, codes).argmax(1), NODATA)
    return maps


def _balance(model: Reducer, data: SceneDataModule) -> dict[str, Any]:
    """Each class's training pixels, and how many of them were learnt from."""
    targets = data.split.train.targets
    parts = {"train": targets, "used": targets[model.samples.numpy()]}
    counts = {name: np.bincount(part, minlength=model.classes).tolist() for name, part in parts.items()}
    return {"on": model.balance, "names": list(model.legend.names), **counts}
