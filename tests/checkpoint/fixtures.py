"""Files of each released format, which every later hsizoo must read.

`python -m tests.checkpoint.fixtures` adds those of the present format that are missing.

A fixture is never made again. If a test fails on one, users' files have broken too: mend the code.
"""

import lzma
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

import hsizoo
from hsizoo.cli import main
from hsizoo.engine.predictor import Predictor
from tests.zoo import quiet_trainer

FOLDER = Path(__file__).with_name("format1")
SCENE, RESULT = FOLDER / "scene.npz", FOLDER / "run/result.json"
SWEEP = FOLDER / "sweep"
PRESENT = FOLDER.with_name("format2")
FOLDS = PRESENT / "folds"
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
    "hmd0": "model=hmd0 model.patch=3 model.rank=2",
    "hmd1": "model=hmd1 model.patch=3 model.rank=2",
    "tucker": "model=tucker model.patch=3 model.rank=2",
    "mean_spectrum": "model=mean_spectrum model.patch=3",
    "naive_ae_svm": "model=naive_ae model.classifier=svm",
    "raw_knn": "model=raw",
    "lda": "model=lda",
    "sam": "model=sam",
    "random_forest": "model=random_forest model.trees=5",
}
# No setting makes these small. So each large tensor repeats a few values and is frozen, and the file is compressed.
PACKED = {
    "mdhanet": {"patch": 7, "components": 4, "window": 3},
    "msdan": {"patch": 7, "components": 4},
    "lssan": {"patch": 5, "components": 4},
    "simpoolformer": {"patch": 4, "token": 2, "components": 4},
    "hybridsn": {"patch": 9, "components": 13},
    "ssrn": {"patch": 3},
    "dbda": {"patch": 3},
    "spectralformer": {"patch": 3},
    "ssftt": {"patch": 7, "components": 4},
    "s2mamba": {"patch": 3},
}
SINCE_FORMAT_2 = {"lda", "sam", "random_forest", "s2mamba"}
PERIOD = 211  # a prime, so that no two rows of a tensor are in step
GAINS = {"lssan": 4, "hybridsn": 3}  # without batch norm, their frozen layers would let the signal fade


def stored_scene():
    with np.load(SCENE) as arrays:
        return arrays["cube"], arrays["labels"]


def logits(model, cube):
    return torch.cat([scores for _, scores in Predictor(model).predict_tiles(Predictor(model).match(cube))]).numpy()


def doubts(model, cube):
    """Each pixel's novelty and its calibrated confidence."""
    matched = Predictor(model).match(cube)
    [(tile, scores)] = Predictor(model).predict_tiles(matched)
    novelty = model.novelty.of_tile(matched, tile)
    return torch.stack([novelty, Predictor(model).probabilities(scores, novelty).amax(1)]).numpy()


def train(settings):
    """In float32, so that every processor gives the same logits."""
    data = "data=custom data.cube=toy.npz data.labels=toy.npz"
    recipe = "model.epochs=20 model.mixed_precision=false trainer.accelerator=cpu trainer.enable_progress_bar=false"
    shutil.copy(SCENE, "toy.npz")
    assert main(f"train {data} {recipe} {settings} hydra.run.dir=.".split()) == 0


def keep_outputs(file, name):
    model, (cube, _) = hsizoo.load(file), stored_scene()
    outputs = {"map": model.predict_scene(cube), "logits": logits(model, cube), "doubts": doubts(model, cube)}
    np.savez(PRESENT / f"{name}.npz", **outputs)
    (PRESENT / f"{name}.safetensors.xz").write_bytes(lzma.compress(Path(file).read_bytes()))


def add(name):
    with TemporaryDirectory() as folder, chdir(folder):
        train(f"{FIXTURES[name]} split=random split.train_fraction=0.5 split.val_fraction=0.3")
        keep_outputs("model.safetensors", name)


def add_packed(name):
    torch.manual_seed(0)
    cube, labels = stored_scene()
    data = hsizoo.SceneDataModule(hsizoo.Scene.from_arrays(cube, labels), hsizoo.RandomSplit(0.3))
    model = hsizoo.create_model(name, data.bands, data.classes, mixed_precision=False, lr=3e-3, **PACKED[name])
    for weight in model.parameters():
        if weight.numel() > 2 * PERIOD:
            repeated = weight.detach().flatten()[torch.arange(weight.numel()) % PERIOD]
            weight.requires_grad_(False).copy_(repeated.view(weight.shape) * GAINS.get(name, 1))
    quiet_trainer(max_epochs=10).fit(model, data)
    with TemporaryDirectory() as folder:
        hsizoo.save(model, file := Path(folder, "model.safetensors"))
        keep_outputs(file, name)


def add_folds():
    with TemporaryDirectory() as folder, chdir(folder):
        train("model=lda split=folds split.folds=2 split.gap=0")
        FOLDS.mkdir()
        for name in ("result.json", "split.npz", "model.safetensors"):
            shutil.copy(name, FOLDS)


def missing():
    return sorted((FIXTURES.keys() | PACKED.keys()) - {file.stem for file in PRESENT.iterdir()})


if __name__ == "__main__":
    PRESENT.mkdir(exist_ok=True)
    for name in missing():
        (add_packed if name in PACKED else add)(name)
    if not FOLDS.exists():
        add_folds()
