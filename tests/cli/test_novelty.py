import shutil

import numpy as np
import pytest
import torch

from hsizoo import AllSplit, CountSplit, Scene, SceneDataModule, create_model, load
from hsizoo.data import cube as cube_module
from hsizoo.engine.predictor import Predictor
from hsizoo.evaluation import novelty
from hsizoo.runs.predict import predict
from tests.checkpoint.fixtures import FOLDER, stored_scene
from tests.zoo import toy_arrays


def clouded():
    cube = toy_arrays(rows=40, cols=21, seed=1)[0]
    cube[:8] = np.random.default_rng(0).normal(4000, 100, cube[:8].shape)
    cube[30, 3] = np.nan
    return cube


def solved(cube, labels, rule=None):
    data = SceneDataModule(Scene.from_arrays(cube, labels), rule or AllSplit())
    model = create_model("sam", data.bands, data.classes)
    model.prepare(data)
    model.finish_training()
    return model


@pytest.mark.parametrize("name", ["hmd2", "spreadnet"])
def test_cloud_is_novel_and_gets_no_confidence(hsizoo, toy, result, name):
    trained = hsizoo("train", *toy, f"model={name}", "split.val_fraction=0.3", "hydra.run.dir=run").out
    assert "calibrated on the validation pixels" in trained
    assert ("t relies " in trained) == (name == "spreadnet")
    assert load("run").info.temperature == result("run")["calibration"]["temperature"] != 1

    np.save("new.npy", clouded())
    rasters = "output=map.npy", "confidence=best.npy", "novelty=novelty.npy"
    said = hsizoo("predict", "checkpoint=run", "input=new.npy", *rasters, "threshold=0.5").out
    index, best, unlike = (np.load(f"{file}.npy").squeeze() for file in ("map", "best", "novelty"))
    assert unlike[:8].min() > 20
    assert best[:8].max() < 0.4
    assert (index[:8] == 255).all()
    assert np.nanmedian(unlike[12:]) < 1
    assert np.nanmedian(best[12:]) > 0.9
    assert np.argwhere(np.isnan(unlike)).tolist() == [[30, 3]]
    assert f"About {(unlike > 1).sum() / (unlike.size - 1):.0%} of new is unlike the training pixels" in said


def test_tiles_and_strips_agree_with_the_whole(tmp_path, monkeypatch):
    model = solved(*toy_arrays(rows=24, cols=21))
    cube, found = Predictor(model).match(clouded()), []
    np.save(tmp_path / "cube.npy", clouded())
    for values in (2**23, 36 * 60):
        monkeypatch.setattr(cube_module, "TILE_VALUES", values)
        predict(model, tmp_path / "cube.npy", tmp_path / "map.npy", novelty=tmp_path / "novelty.npy", overwrite=True)
        found.append(np.load(tmp_path / "novelty.npy"))
    np.testing.assert_allclose(*found, rtol=1e-3)
    whole = model.novelty.share(cube)
    monkeypatch.setattr(novelty, "MAX_WHOLE", 0)
    monkeypatch.setattr(novelty, "STRIPS", 10)
    assert model.novelty.share(cube) == pytest.approx(whole, abs=0.05)


@pytest.mark.parametrize(("per_class", "gaussians"), [(1, None), (3, 1), (6, 3)])
def test_no_gaussian_stands_for_fewer_than_five_pixels(per_class, gaussians):
    found = solved(*toy_arrays(), CountSplit(per_class)).novelty
    assert (found and found.gaussians.size) == gaussians


def test_a_class_of_one_pixel_leaves_no_trace_in_the_gaussians():
    torch.manual_seed(0)
    codes, targets, with_it, without = (
        torch.randn(21, 1, 4),
        torch.arange(21) // 10,
        *[novelty.Gaussians(1, 4) for _ in range(2)],
    )
    assert with_it.fit(codes, targets)
    assert without.fit(codes[:20], targets[:20])
    torch.testing.assert_close(with_it.state_dict(), without.state_dict())


def test_a_checkpoint_of_format_1_says_that_it_has_none(hsizoo, tmp_path):
    shutil.copy(FOLDER / "pca_tree.safetensors", "old.safetensors")
    np.save("cube.npy", stored_scene()[0])
    command = "predict", "checkpoint=old.safetensors", "input=cube.npy", "output=map.npy"
    assert "cannot give novelty=" in hsizoo(*command, "novelty=novelty.npy", fails=True).err
    assert not (tmp_path / "map.npy").exists()
    assert "unlike" not in hsizoo(*command, "confidence=best.npy").out
