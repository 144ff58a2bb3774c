"""SpreadNet's accuracy as labels are added at `sample`'s suggestions, and at random.

Half of a scene's labelled pixels may be asked for, and the other half score. Both ways start from the same 5 a class.
"""

import argparse
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import hsizoo
from hsizoo.evaluation.areas.class_map import Band, ClassMap
from hsizoo.evaluation.areas.suggest import suggest
from tests.benchmarks.labelled import SCENES
from tests.zoo import quiet_trainer

FIRST, ROUND = 5, 2  # labels a class
ROUNDS = 6


def mapped(folder, cube, truth, known):
    """The map and the confidence that `predict` writes after training on the `known` pixels."""
    scene = hsizoo.Scene.from_arrays(cube, truth * known)
    data = hsizoo.SceneDataModule(scene, hsizoo.AllSplit())
    model = hsizoo.create_model("spreadnet", data.bands, data.classes)
    quiet_trainer(max_epochs=1).fit(model, data)
    np.save(folder / "cube.npy", cube)
    outputs = {"output": folder / "map.npy", "confidence": folder / "confidence.npy"}
    hsizoo.predict(model, folder / "cube.npy", **outputs, overwrite=True, progress=False)
    return np.load(folder / "map.npy"), np.load(folder / "confidence.npy")[..., 0]


def curves(folder, cube, truth, seed):
    """The overall accuracy by the number of labels, for suggested labels and for random ones."""
    random, ids = np.random.default_rng(seed), np.unique(truth[truth > 0])
    half = random.random(truth.shape) < 0.5
    test, pool, first = (truth > 0) & ~half, (truth > 0) & half, np.zeros(truth.shape, bool)
    for id_ in ids:
        first.flat[random.permutation(np.flatnonzero(pool & (truth == id_)))[:FIRST]] = True

    known, suggested = first.copy(), {}
    for number in range(ROUNDS + 1):
        found, confidence = mapped(folder, cube, truth, known)
        suggested[(FIRST + number * ROUND) * len(ids)] = (found == truth)[test].mean()
        np.save(folder / "offered.npy", np.where(pool & ~known, confidence, np.nan))
        layers = {"confidence": Band.open(folder / "offered.npy", "confidence")}
        known[suggest(ClassMap.open(folder / "map.npy", nodata=0), layers, ROUND * len(ids))] = True

    suggested = dict(list(suggested.items())[::2])
    order, at_random = random.permutation(np.flatnonzero(pool & ~first)), dict(list(suggested.items())[:1])
    for labels in {*suggested, *(2 * each for each in suggested)} - at_random.keys():
        known = first.copy()
        known.flat[order[: labels - FIRST * len(ids)]] = True
        at_random[labels] = (mapped(folder, cube, truth, known)[0] == truth)[test].mean()
    return [(labels, accuracy, at_random[labels], at_random[2 * labels]) for labels, accuracy in suggested.items()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenes", nargs="+", default=["Indian Pines", "Houston"], choices=SCENES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2, 3, 4])
    options = parser.parse_args()
    logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
    print("| Scene | Labels in all | Suggested | Random | Random, with twice as many |\n|---|--:|--:|--:|--:|")
    for name in options.scenes:
        with TemporaryDirectory() as folder:
            rows = np.mean([curves(Path(folder), *SCENES[name](), seed) for seed in options.seeds], axis=0)
        for labels, *accuracies in rows:
            print(f"| {name} | {labels:.0f} |", " | ".join(f"{100 * each:.1f}" for each in accuracies), "|", flush=True)


if __name__ == "__main__":
    main()
