"""Files of format 1, which every later hsizoo must read: `python -m tests.checkpoint.fixtures` adds missing ones.

A fixture is never made again. If a test fails on one, users' files have broken too: mend the code.
"""

import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

import hsizoo
from hsizoo.commands import main
from tests.zoo import toy_arrays

FOLDER = Path(__file__).with_name("format1")
SCENE, RESULT = FOLDER / "scene.npz", FOLDER / "run/result.json"
# Each is as small as its settings allow. MDHANet, MSDAN and SimPoolFormer would still take megabytes.
FIXTURES = {
    "hmd2": "model=hmd2 model.patch=3 model.rank=2",
    "cp": "model=cp model.patch=3 model.rank=2",
    "tt": "model=tt model.patch=3 model.rank=2",
    "cnn2d": "model=cnn2d model.patch=5",
    "cnn3d": "model=cnn3d model.patch=5",
    "lite_hcnet": "model=lite_hcnet model.patch=7 model.components=4",  # whitened components, patch by patch
    "cacftnet": "model=cacftnet model.patch=3",  # min-max scaling, a mirrored border, a stem shared over the tile
    "dpath_ae_joint": "model=dpath_ae model.classifier=joint",
    "res_ae3d_knn": "model=res_ae3d model.filters=1",
    "pca_tree": "model=pca model.classifier=tree",
    "ica_knn": "model=ica",
    "svm": "model=svm",
    "spreadnet": "model=spreadnet model.components=8 model.dilations=[1,2]",
}


def stored_scene():
    with np.load(SCENE) as arrays:
        return arrays["cube"], arrays["labels"]


def logits(model, cube):
    return torch.cat([scores for _, scores in model.scan(model.match(cube))]).numpy()


def train(settings):
    """In float32, so that every processor gives the same logits."""
    data = "data=custom data.cube=toy.npz data.labels=toy.npz split=random split.train_fraction=0.3"
    recipe = "model.epochs=20 model.mixed_precision=false trainer.accelerator=cpu trainer.enable_progress_bar=false"
    shutil.copy(SCENE, "toy.npz")
    assert main(f"train {data} {recipe} {settings} hydra.run.dir=.".split()) == 0


def add(name):
    with TemporaryDirectory() as folder, chdir(folder):
        train(FIXTURES[name])
        model, (cube, _) = hsizoo.load("."), stored_scene()
        np.savez(FOLDER / f"{name}.npz", map=model.predict_scene(cube), logits=logits(model, cube))
        shutil.copy("model.safetensors", FOLDER / f"{name}.safetensors")
        if name == "pca_tree" and not RESULT.exists():  # a reducer's result has the most fields
            RESULT.parent.mkdir(exist_ok=True)
            shutil.copy("result.json", RESULT)


def missing():
    return sorted(FIXTURES.keys() - {file.stem for file in FOLDER.iterdir()})


if __name__ == "__main__":
    if not SCENE.exists():
        cube, labels = toy_arrays(rows=9, cols=8, bands=16)
        cube[1, 2] = np.nan
        np.savez(SCENE, cube=cube, labels=labels.astype(np.uint8))
    for name in missing():
        add(name)
