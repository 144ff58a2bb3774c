"""How often `assess`'s 95% intervals hold the truth, over many samples of real maps whose every pixel's class is known.

Each map is a linear discriminant's, from 30 labels a class, cut to the scene's labelled pixels.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from hsizoo.evaluation.areas.assess import estimate
from hsizoo.evaluation.areas.class_map import ClassMap
from hsizoo.evaluation.areas.points import ReferencePoints
from hsizoo.evaluation.areas.sample import draw, plan
from tests.benchmarks.labelled import SCENES


def classified(cube, truth):
    random, labelled = np.random.default_rng(0), truth > 0
    spectra, ids = cube[labelled], truth[labelled]
    chosen = np.concatenate([random.permutation(np.flatnonzero(ids == id_))[:30] for id_ in np.unique(ids)])
    mapped = np.zeros_like(truth)
    mapped[labelled] = LinearDiscriminantAnalysis("lsqr", 0.01).fit(spectra[chosen], ids[chosen]).predict(spectra)
    return mapped


def coverage(folder, mapped, truth, n, samples):
    """For each kind of figure, samples x classes: whether the interval held the true value."""
    np.save(folder / "map.npy", mapped)
    class_map, ids = ClassMap.open(folder / "map.npy", nodata=0), np.unique(truth[truth > 0])
    right, true, called = (
        np.bincount(each, minlength=ids[-1] + 1)[ids]
        for each in (truth[mapped == truth], truth.ravel(), mapped.ravel())
    )
    values = {"area_share": true / true.sum(), "users_accuracy": right / called, "producers_accuracy": right / true}
    held = {key: [] for key in ("oa", *values, "paper")}
    sizes, _ = plan(class_map, n, None, 0.8, None)
    for seed in range(samples):
        places = draw(class_map, sizes, seed)
        result = estimate(class_map, ReferencePoints(*places, mapped[places], truth[places].tolist(), None, {}, 0, 0))
        held["oa"].append(result["oa_interval"][0] <= right.sum() / true.sum() <= result["oa_interval"][1])
        for key, wanted in values.items():
            low, high = np.transpose([row[f"{key}_interval"] or (0, 1) for row in result["classes"]])
            held[key].append((low - 1e-9 <= wanted) & (wanted <= high + 1e-9))
        # Olofsson's Eq. 10 alone.
        matrix, points = np.array(result["error_matrix"]), np.c_[[sizes[id_] for id_ in ids]]
        error = np.sqrt((matrix * (matrix.sum(1, keepdims=True) - matrix) / (points - 1)).sum(0))
        held["paper"].append(np.abs(matrix.sum(0) - values["area_share"]) <= 1.96 * error + 1e-9)
    return {key: np.array(each) for key, each in held.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", nargs="+", type=int, default=[300, 1000])
    parser.add_argument("--samples", type=int, default=500)
    options = parser.parse_args()
    areas = "Areas | Worst and best class | Areas, without the addition"
    print(f"| Map | Its OA | Points | {areas} | OA | User's | Producer's |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for name, read in SCENES.items():
        cube, truth = read()
        mapped = classified(cube, truth)
        for n in options.points:
            with TemporaryDirectory() as folder:
                held = coverage(Path(folder), mapped, truth, n, options.samples)
            by_class = 100 * held["area_share"].mean(0)
            others = (
                f"{100 * held[key].mean():.1f}" for key in ("paper", "oa", "users_accuracy", "producers_accuracy")
            )
            cells = name, f"{100 * (mapped == truth)[truth > 0].mean():.0f}", n, f"{by_class.mean():.1f}"
            print(
                "|",
                " | ".join(map(str, (*cells, f"{by_class.min():.0f}, {by_class.max():.0f}", *others))),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main()
