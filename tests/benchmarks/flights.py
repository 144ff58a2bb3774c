"""What a change of radiometry costs on real scenes: python -m tests.benchmarks.flights [MODEL ...]

It needs the folder in HSIZOO_TEST_DATA. Each model trains on 30 pixels a class and maps the scene's top third.
"""

import logging
import os
import sys
import time
from pathlib import Path

import numpy as np
import scipy.io
from PIL import Image

import hsizoo
from hsizoo.data.samples import Samples
from hsizoo.engine.predictor import Predictor
from tests.zoo import quiet_trainer

APART = "svm, trained on the other two thirds"
DAYS = "01", "06", "13", "20", "28"


def scenes(folder):
    yield "Indian Pines", *(np.load(folder / f"indian_pines/Indian_pines_{end}.npy") for end in ("corrected", "gt"))
    salinas = (
        scipy.io.loadmat(folder / f"salinas_a/SalinasA_{end}.mat")[f"salinasA_{end}"] for end in ("corrected", "gt")
    )
    yield "Salinas-A", *salinas
    houston = scipy.io.loadmat(folder / "houston2018/houston_dataset.mat")["hyprImg"]
    yield "Houston", houston, np.load(folder / "houston2018/labels.npy")
    berlin = hsizoo.open_cube(folder / "berlin_hymap/HyMap02_Berlin_Urban_Gradient_2009.hdr").read()
    yield "Berlin", berlin, np.load(folder / "berlin_hymap/labels_75.npy") % 5  # soil has only 10 pixels


def changes(cube):
    tilt = np.linspace(0.9, 1.1, cube.shape[2])
    gains = {f"x {gain}": (gain, 0) for gain in (0.5, 0.8, 0.95, 1.05, 1.2, 2)}
    return gains | {"tilt": (tilt, 0), "offset": (1, 0.05 * np.median(cube))}


def trained(name, cube, labels):
    data = hsizoo.SceneDataModule(hsizoo.Scene.from_arrays(cube, labels), hsizoo.CountSplit(30))
    model = hsizoo.create_model(name, data.bands, data.classes)
    quiet_trainer(max_epochs=model.recipe.epochs).fit(model, data)
    return model, np.where(data.split.train.mask(labels.shape), 0, labels)


def score(model, cube, labels, match=True):
    return 100 * (model.predict_scene(cube, match=match) == labels)[labels > 0].mean()


def main(names):
    folder, slowest = Path(os.environ["HSIZOO_TEST_DATA"]), 0
    for scene, cube, labels in scenes(folder):
        top = len(cube) // 3
        for name in [*names, APART]:
            if name == APART:
                model = trained("svm", cube[top:], labels[top:])[0]
                unseen = labels * np.isin(labels, model.legend.ids)
            else:
                model, unseen = trained(name, cube, labels)
            third, truth = cube[:top].astype(np.float32), unseen[:top]
            cells = [f"unchanged {score(model, third, truth):.1f}"]
            for change, (gain, offset) in changes(cube).items():
                other, started = third * gain + offset, time.process_time()
                Predictor(model).match(other)
                slowest = max(slowest, time.process_time() - started)
                cells.append(f"{change} {score(model, other, truth):.1f} ({score(model, other, truth, False):.0f})")
            print(scene, name, *cells, sep=" | ", flush=True)
    print(f"In brackets: match=false. The slowest check took {slowest:.2f} s.")

    cubes = [hsizoo.open_cube(folder / f"salami/multispectral_day{day}.mat", band_axis=2).read() for day in DAYS]
    truths = [np.array(Image.open(folder / f"salami/labels_day{day}.png")) for day in DAYS]
    for name in names:
        for day, cube, labels in zip(DAYS, cubes, truths, strict=True):
            model = trained(name, cube, labels)[0]
            others = [pair for pair in zip(cubes, truths, strict=True) if pair[0] is not cube]
            cells = (f"{at_labels(model, *pair, True):.1f} ({at_labels(model, *pair, False):.1f})" for pair in others)
            print(f"Salami, day {day} to the others", name, *cells, sep=" | ", flush=True)


def at_labels(model, cube, labels, match):
    predictor, pixels = Predictor(model), Samples.of(labels.astype(int) - 1)
    index = predictor.outputs_at([predictor.match(cube, match=match)], pixels).argmax(1)
    return 100 * (np.take(model.legend.ids, index) == labels[labels > 0]).mean()


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    main(sys.argv[1:] or ["svm", "spreadnet", "hmd2"])
