"""The reduce-then-classify study: its classifiers' speed beside scikit-learn, and its tables."""

import argparse
import logging
import time
import warnings
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from scipy.io import loadmat
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import hsizoo
from hsizoo.data.splits.rules import BalancedSplit
from hsizoo.engine.predictor import Predictor
from hsizoo.runs.fit import fit
from hsizoo.runs.train import train
from tests.benchmarks.measure import DEVICE, now

QUIET = {"accelerator": DEVICE, "enable_progress_bar": False}
SEEDS = range(5)
CODE_SIZES = {"indian_pines": 50, "salinas_a": 50, "ksc_spectra": 40}
# Pavia Center's classes, balanced training pixels of each, bands and code size.
SHAPE = 9, 2417, 102, 25
PAVIA_CENTER = 1096, 715


def timed(run):
    started, outcome = now(), run()
    return now() - started, outcome


def generated(classes, per_class, bands, seed=0):
    """One row of spectra whose classes overlap a little. For timing only."""
    rng, labels = np.random.default_rng(seed), np.arange(classes * per_class) % classes
    basis, centres = (
        np.random.default_rng(0).normal(size=(8, bands)),
        np.random.default_rng(1).normal(size=(classes, 8)),
    )
    spectra = (1.5 * centres[labels] + rng.normal(size=(len(labels), 8))) @ basis
    return spectra[None].astype(np.float32) + rng.random((1, len(labels), bands), np.float32), labels[None] + 1


def fit_dpath(cube, labels, size, options, **settings):
    data = hsizoo.SceneDataModule(hsizoo.Scene.from_arrays(cube, labels), hsizoo.AllSplit())
    model = hsizoo.create_model("dpath_ae", data.bands, data.classes, code_size=size, **settings)
    return fit(lambda: model, data, QUIET | options).model.eval()


def time_labelling(kind, share):
    """scikit-learn is handed the codes; our time includes scaling and encoding the cube."""
    classes, per_class, bands, size = SHAPE
    spectra, labels = generated(classes, per_class, bands)
    rows, cols = round(PAVIA_CENTER[0] * share), PAVIA_CENTER[1]
    cube = generated(classes, -(-rows * cols // classes), bands, seed=2)[0][:, : rows * cols]
    model = fit_dpath(spectra, labels, size, {"max_epochs": 5}, classifier=kind)

    def encode(row):
        return (
            torch.cat([codes for _, codes in Predictor(model).predict_tiles(Predictor(model).match(row), embed=True)])
            .cpu()
            .numpy()
        )

    fast, ours = timed(lambda: model.predict_scene(cube.reshape(rows, cols, bands)))
    theirs = {"knn": KNeighborsClassifier(), "svm": SVC(C=100)}[kind].fit(encode(spectra), labels[0])
    codes = encode(cube)
    slow, expected = timed(lambda: theirs.predict(codes))
    print(
        f"{kind} ({model.head.size:,} stored codes), {rows * cols:,} pixels: scikit-learn {slow:.1f} s, "
        f"ours {fast:.1f} s, {slow / fast:.1f}x; {(ours.ravel() != expected).sum()} labels differ",
        flush=True,
    )


def labelling(arguments):
    for kind in arguments.classifiers:
        time_labelling(kind, arguments.share)


def load(name, root):
    if name != "ksc_spectra":
        return hsizoo.load_scene(name, root)
    table = loadmat(Path(root) / "ksc/testKSC1.mat")["testKSC1"][None]
    return hsizoo.Scene.from_arrays(table[..., :-1], table[..., -1] + 1, name=name)


def rows(scene, label, name, rule=BalancedSplit, **settings):
    """A Markdown row for each classifier: mean and deviation over the seeds."""
    if name != "raw":
        settings["code_size"] = CODE_SIZES[scene.name]
    figures = {}
    for seed in SEEDS:
        data = hsizoo.SceneDataModule(scene, rule(0.9, seed=seed), seed=seed)

        def make(data=data):
            return hsizoo.create_model(name, data.bands, data.classes, **settings)

        # Processor time, which other jobs on the machine hardly change. Run with OMP_NUM_THREADS=1.
        with mock.patch("time.perf_counter", time.perf_counter if DEVICE == "cuda" else time.process_time):
            result = train(make, data, QUIET | {"max_epochs": make().recipe.epochs}, whole_map=False).result
        tested = {result["classifier"]: result["metrics"] | {"fit_seconds": result["seconds"]["fit"]}}
        for kind, metrics in (tested | result["variants"]).items():
            scorings = [metrics]
            if outside := result.get("outside_training"):
                scorings.append(outside["variants"].get(kind, outside["metrics"]))
            scores = [100 * one[key] for one in scorings for key in ("oa", "aa", "kappa")]
            figures.setdefault(kind, []).append([*scores, metrics["fit_seconds"]])
    for kind, values in figures.items():
        cells = (
            f"{mean:.1f} ± {deviation:.1f}"
            for mean, deviation in zip(np.mean(values, 0), np.std(values, 0, ddof=1), strict=True)
        )
        print(f"| {scene.name} | {label} | {kind} | {' | '.join(cells)} |", flush=True)


def table(arguments):
    for scene in (load(name, arguments.root) for name in arguments.scenes):
        for name in arguments.models:
            rows(scene, name, name)
        rows(scene, "dpath_ae", "dpath_ae", classifier="joint")


def studies(arguments):
    for scene in (load(name, arguments.root) for name in arguments.scenes):
        changes = [{"noise": noise} for noise in (0.01, 0.05, 0.1)]
        changes += [{"merge": "concat"}, {"paths": 3}, {"layers": 2}, {"decoder_layers": 2}]
        for change in changes:
            rows(scene, change, "dpath_ae", **change)


def balancing(arguments):
    for name, balance in product(arguments.scenes, (True, False)):
        rows(load(name, arguments.root), f"{balance=}", "dpath_ae", hsizoo.RandomSplit, balance=balance)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {part.__name__: part for part in (labelling, table, studies, balancing)}
    parser.add_argument("parts", nargs="*", default=["labelling"], help=", ".join(parts))
    parser.add_argument("--share", type=float, default=1.0, help="of Pavia Center's rows, in `labelling`")
    parser.add_argument("--classifiers", nargs="+", default=["knn", "svm"], help="of `labelling`")
    parser.add_argument("--root", help="the folder of scenes; ksc_spectra is its ksc/testKSC1.mat")
    parser.add_argument("--scenes", nargs="+", default=list(CODE_SIZES))
    parser.add_argument("--models", nargs="+", default=["raw", "pca", "ica", "naive_ae", "dpath_ae"])
    arguments = parser.parse_args()
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        parts[part](arguments)


if __name__ == "__main__":
    main()
