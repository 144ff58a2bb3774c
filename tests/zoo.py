"""Small scenes and quick fits, for tests of behaviour. No accuracy is ever reported from these."""

import numpy as np
import pytest
from lightning import Trainer, seed_everything
from omegaconf import OmegaConf

import hsizoo
from hsizoo.configs import CONF, options

MODELS = list(options("model"))
BANDS = 36
IDS = (2, 5, 9)

# Settings that keep a method quick on `toy_scene`. Others get a patch of at most 7.
SMALL = {
    "hybridsn": {"patch": 11, "components": 14},
    "res_ae3d": {"filters": 1},
    "simpoolformer": {"patch": 4, "token": 2},
    "spreadnet": {"dilations": [1, 2], "prototypes": 32},
}


def slow_but_for(*quick, among=MODELS):
    """The models as a test's cases, of which `make test` runs the `quick` ones and `make test-slow` the others."""
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in among]


def toy_arrays(rows=12, cols=11, bands=BANDS, seed=0):
    """Three stripes with noisy spectra of their own, labelled but for one row."""
    rng = np.random.default_rng(seed)
    stripe = np.broadcast_to(np.arange(cols) * 3 // cols, (rows, cols))
    spectra = np.random.default_rng(0).uniform(1000, 4000, (3, bands))
    cube = spectra[stripe] + rng.normal(0, 150, (rows, cols, bands))
    labels = np.array(IDS)[stripe]
    labels[rows // 2] = 0
    return cube.astype(np.float32), labels


def toy_scene(**size):
    return hsizoo.Scene.from_arrays(*toy_arrays(**size))


def yaml_settings(name):
    """The settings of conf/model/<name>.yaml over the shared recipe."""
    merged = OmegaConf.merge(OmegaConf.load(CONF / "train.yaml").model, OmegaConf.load(CONF / f"model/{name}.yaml"))
    return OmegaConf.to_container(merged, resolve=True)


def small_settings(name):
    patch = yaml_settings(name).get("patch")
    return ({"patch": min(patch, 7)} if patch else {}) | SMALL.get(name, {})


def small_model(name, bands=BANDS, classes=3, **settings):
    return hsizoo.create_model(name, bands, classes, **(small_settings(name) | settings))


def quiet_trainer(**options):
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    return Trainer(**({"accelerator": "cpu", "max_epochs": 2, "enable_model_summary": False} | quiet | options))


def fitted(name, scene=None, split=None, epochs=2, seed=0, **settings):
    seed_everything(seed, verbose=False)
    data = hsizoo.SceneDataModule(scene or toy_scene(), split or hsizoo.RandomSplit(0.3), seed=seed)
    model = small_model(name, data.bands, data.classes, **settings)
    quiet_trainer(max_epochs=epochs).fit(model, data)
    return model.eval()
