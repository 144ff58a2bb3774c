from dataclasses import replace

import numpy as np
import pytest
import torch

from hsizoo import CountSplit, InputError, RandomSplit, Scene, SceneDataModule, SpatialSplit
from hsizoo.data.splits.rules import BalancedSplit
from hsizoo.layers.preprocess import Standardise
from hsizoo.preprocessing import statistics
from tests.zoo import fitted, small_model, toy_arrays, toy_scene


def test_gaps_enter_neither_the_scaling_nor_the_split_and_come_out_as_nodata():
    cube, labels = toy_arrays()
    cube[:2], cube[5, 5, 7:20], cube[8, 8] = np.nan, -np.inf, 1e20
    valid = ((cube > 0) & (cube < 1e20)).all(-1)
    model = fitted("hmd2", Scene.from_arrays(cube, labels))
    split = model.trainer.datamodule.split
    np.testing.assert_array_equal((split.train + split.test).mask(cube.shape), valid & (labels > 0))
    np.testing.assert_allclose(model.preprocess.shift, cube[valid].mean(0), rtol=1e-5)
    np.testing.assert_array_equal(model.predict_scene(cube) > 0, valid)


def test_constant_and_bad_bands_do_no_harm():
    cube, labels = toy_arrays()
    cube[..., 0], cube[..., 1], cube[:4, :, 2] = 7, np.nan, np.nan
    model = fitted("hmd2", Scene.from_arrays(cube, labels))
    before = model.predict_scene(cube)
    cube[..., :3] = np.inf
    assert before.all()
    np.testing.assert_array_equal(model.predict_scene(cube), before)


def test_a_large_scene_is_surveyed_by_a_sample(monkeypatch):
    monkeypatch.setattr(statistics, "MAX_VALUES", 36 * 2000)
    cube = toy_arrays(rows=300, cols=90)[0]
    found = toy_scene(rows=300, cols=90).cube_sample
    assert 1000 < len(found.spectra) <= 2200
    np.testing.assert_allclose(found.spectra.mean(0), cube.mean((0, 1)), rtol=0.02)


@pytest.mark.parametrize(
    ("cube", "labels", "rule", "words"),
    [
        (np.zeros((12, 11, 4)), toy_arrays()[1], RandomSplit(), "constant or nodata"),
        (np.full((12, 11, 4), np.nan), toy_arrays()[1], RandomSplit(), "constant or nodata"),
        (toy_arrays()[0], np.ones((12, 11)), RandomSplit(), "two classes"),
        (toy_arrays()[0], np.zeros((12, 11)), SpatialSplit(), "two classes"),
        (*toy_arrays(), SpatialSplit(), "lower split.gap"),
    ],
)
def test_a_scene_that_cannot_be_trained_on_says_why(cube, labels, rule, words):
    with pytest.raises(InputError, match=words):
        SceneDataModule(Scene.from_arrays(cube, labels), rule).split  # noqa: B018


def test_a_loader_gives_each_training_patch_once_and_in_a_new_order_each_time():
    data, model = SceneDataModule(toy_scene(), RandomSplit()), small_model("hmd2")
    with pytest.raises(InputError, match="prepare"):
        data.train_dataloader()
    model.prepare(data)
    loader = data.train_dataloader()
    first, second = (torch.cat([patches[:, 3, 3, 0] for patches, _ in loader]) for _ in range(2))
    expected = sorted(patch[3, 3, 0].item() for patch, _ in data.dataset("train", model.tiler))
    assert first.sort().values.tolist() == second.sort().values.tolist() == expected
    assert not torch.equal(first, second)


@pytest.mark.parametrize("rule", [RandomSplit(0.1), CountSplit(5), SpatialSplit(gap=0), BalancedSplit()])
def test_the_seed_draws_the_split_unless_the_rule_has_its_own(rule):
    def digest(rule, seed):
        return SceneDataModule(toy_scene(), rule, seed=seed).split.digest

    assert digest(rule, 0) != digest(rule, 1) == digest(replace(rule, seed=1), 0)


def test_scattered_gaps_cost_no_label_and_those_on_fill_are_counted(caplog):
    cube, labels = toy_arrays(rows=30)
    cube[np.random.default_rng(0).random(cube.shape) < 0.015] = np.nan
    cube[:2] = -9999
    data = SceneDataModule(Scene.from_arrays(cube, labels), RandomSplit())
    assert len(data.split.train + data.split.test) == (labels[2:] > 0).sum()
    assert data.labels_without_data == 22
    assert "22 of the 319 labelled pixels, which are nodata or fill" in caplog.text


@pytest.mark.parametrize("name", ["svm", "hmd0", "pca", "ssftt", "spreadnet"])
def test_wild_pixels_move_neither_the_scaling_nor_their_neighbours_far(name):
    cube, labels = toy_arrays(rows=30, cols=30)
    wild = cube.copy()
    wild[15, ::4] *= 200
    wild[15, 1, 3], wild[15, 2] = 1e10, 65535
    clean, robust = (fitted(name, Scene.from_arrays(each, labels), epochs=1).preprocess for each in (cube, wild))
    for part in ("shift", "scale"):
        np.testing.assert_allclose(getattr(robust, part), getattr(clean, part), rtol=0.2)
    assert Standardise.forward(robust, torch.from_numpy(wild)).abs().max() < 5 * robust.limit
    torch.testing.assert_close(
        Standardise.forward(clean, spectra := torch.from_numpy(cube)),
        (spectra - clean.shift) * clean.scale,
        rtol=0,
        atol=0,
    )
