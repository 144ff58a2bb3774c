from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from lightning import LightningModule
from torch import nn

from hsizoo import CountSplit, InputError, RandomSplit, Scene, SceneDataModule, SpatialSplit
from hsizoo.data.cube import Cube, Grid
from hsizoo.data.splits.rules import BalancedSplit
from hsizoo.layers.preprocess import Standardise
from hsizoo.preprocessing import statistics
from tests.zoo import fitted, quiet_trainer, small_model, toy_arrays, toy_scene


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
    found = statistics.CubeSample.of(Cube.from_array(cube))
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
    with pytest.raises(InputError, match="patch=9"):
        SceneDataModule(toy_scene()).train_dataloader()
    data = SceneDataModule(toy_scene(), RandomSplit(), patch=7)
    loader = data.train_dataloader()
    first, second = (torch.cat([patches[:, 3, 3, 0] for patches, _ in loader]) for _ in range(2))
    expected = sorted(patch[3, 3, 0].item() for patch, _ in data.dataset("train"))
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
    assert len(data.prepared.labels_with_data) == 319 - 22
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


class Stranger(LightningModule):
    """Knows nothing of the zoo."""

    def __init__(self, inputs, classes):
        super().__init__()
        self.network, self.shapes = nn.Sequential(nn.Flatten(), nn.Linear(inputs, classes)), set()

    def training_step(self, batch, batch_idx):
        self.shapes.add(batch[0].shape)
        return F.cross_entropy(self.network(batch[0]), batch[1])

    def test_step(self, batch, batch_idx):
        self.log("oa", (self.network(batch[0]).argmax(1) == batch[1]).float().mean())

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-2)


@pytest.mark.parametrize("source", ["indian_pines", "one", "several"])
def test_any_lightning_module_learns_from_it(source):
    scene = {"one": toy_scene(), "several": [toy_scene(), toy_scene(seed=1, rows=14)]}.get(source, source)
    data = SceneDataModule(scene, CountSplit(20), patch=3, batch_size=16)
    model, trainer = Stranger(9 * data.bands, data.classes), quiet_trainer(max_epochs=5)
    trainer.fit(model, data)
    assert (16, 3, 3, data.bands) in model.shapes
    assert trainer.test(model, data, verbose=False)[0]["oa"] > 3 / data.classes - 0.1


def test_its_own_patches_are_the_standardised_scene_with_zeros_beyond_it():
    cube, labels = toy_arrays()
    cube[..., 3] = 7
    data = SceneDataModule(Scene.from_arrays(cube, labels), RandomSplit(0.3), patch=5, batch_size=1)
    standardised = (cube - cube.mean((0, 1))) / cube.std((0, 1)).clip(min=1)
    padded, test = np.pad(standardised, [(2, 2), (2, 2), (0, 0)]), data.split.test
    patches, targets = map(torch.cat, zip(*data.test_dataloader(), strict=True))
    assert (patches.dtype, targets.dtype, len(data.test_dataloader())) == (torch.float32, torch.int64, len(test))
    np.testing.assert_allclose(
        patches, [padded[row : row + 5, col : col + 5] for row, col, _ in test.table.T], atol=1e-3
    )
    np.testing.assert_array_equal(np.take(data.legend.ids, targets), labels[test.rows, test.cols])


def test_its_constructor_reads_nothing(tmp_path):
    unreadable = Cube(Grid(12, 11), 36, lambda rows, cols: pytest.fail("The cube was read."))
    scene = Scene.from_labels("own", unreadable, toy_scene().labels)
    assert SceneDataModule(scene, patch=3).classes == 3
    SceneDataModule([scene, scene], patch=3)
    SceneDataModule("pavia_university", patch=3, root=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("settings", [{"patch": 4}, {"patch": 0}, {"batch_size": 0}, {"batch_size": 1.5}])
def test_a_wrong_size_is_refused_at_once(settings):
    with pytest.raises(InputError, match=f"^{next(iter(settings))} must"):
        SceneDataModule("indian_pines", **settings)


def test_a_zoo_model_brings_its_own_patches_says_so_and_leaves_the_data_as_it_was(caplog):
    data = SceneDataModule(toy_scene(), RandomSplit(), patch=3, batch_size=8)
    before = next(iter(data.test_dataloader()))[0]
    quiet_trainer(max_epochs=1).fit(small_model("naive_ae"), data)
    assert "its own patch=1" in caplog.text
    quiet_trainer(max_epochs=1).fit(Stranger(9 * data.bands, 3), data)
    assert torch.equal(next(iter(data.test_dataloader()))[0], before)


def test_spectra_without_positions_have_no_patches():
    cube, labels = toy_arrays()
    spectra = Scene.from_arrays(cube[:1], labels[:1])
    assert next(iter(SceneDataModule(spectra, RandomSplit(0.5), patch=1).train_dataloader()))[0].shape[1:] == (1, 1, 36)
    with pytest.raises(InputError, match="no neighbours"):
        SceneDataModule(spectra, RandomSplit(0.5), patch=3).train_dataloader()
