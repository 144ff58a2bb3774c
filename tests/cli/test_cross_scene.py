import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import rasterio
from scipy.io import loadmat

from hsizoo.io.benchmarks.catalog import CATALOG
from hsizoo.reports.study.published import published_for
from tests import campaigns, forms
from tests.zoo import toy_arrays

QUIET = "trainer.enable_progress_bar=false"
HOME = "data=custom", "data.cube=home.npy", "data.labels=home_labels.npy", "split=random", "model=lda", QUIET
AWAY = "test.cube=away.npy", "test.labels=away_labels.npy"


@pytest.fixture(autouse=True)
def pair(tmp_path):
    """The second scene has another size, is brighter, and has a class of its own and some wrong labels."""
    home, away = toy_arrays(rows=24, cols=21), toy_arrays(rows=20, cols=27, seed=1)
    away[1][0], away[1][1] = 7, 5
    for name, (cube, labels), gain in (("home", home, 1), ("away", away, 1.4)):
        np.save(tmp_path / f"{name}.npy", cube * gain)
        np.save(tmp_path / f"{name}_labels.npy", labels)


@pytest.mark.parametrize(
    "settings",
    [["model=hmd2", "model.epochs=2"], ["model=pca", "match=false"], ["split=folds", "split.folds=2", "split.gap=1"]],
    ids=" ".join,
)
def test_it_is_the_plain_runs_model_with_the_scores_of_evaluate(hsizoo, result, settings):
    home = [each for each in HOME if each.partition("=")[0] not in {one.partition("=")[0] for one in settings}]
    hsizoo("train", *home, *settings, *AWAY, "hydra.run.dir=cross")
    hsizoo("train", *home, *settings, "hydra.run.dir=plain")
    match = [each for each in settings if each.startswith("match=")]
    scene = [each.replace("test.", "data.") for each in AWAY]
    hsizoo("evaluate", "checkpoint=plain", "data=custom", *scene, *match, "output=scores.json")
    hsizoo("predict", "checkpoint=plain", "input=away.npy", *match, "output=map.tif")

    cross, plain = result("cross"), result("plain")
    assert cross["metrics"] == json.loads(Path("scores.json").read_text("utf-8"))["metrics"]
    assert cross["training_scene"]["metrics"] == plain["metrics"] != cross["metrics"]
    assert Path("cross/model.safetensors").read_bytes() == Path("plain/model.safetensors").read_bytes()
    assert sum(cross["train_per_class"]) == cross["pixels"]["train"] == plain["saved_model"]["pixels"]
    assert cross["cross_scene"]["test_spectra_used_in"] == {"preprocessing": False, "matching": not match}
    assert list(cross["cross_scene"]["multiplied_by"]) == ([] if match else ["away"])
    assert cross["cross_scene"]["unknown_classes"] == {"class 7": 27}
    assert "folds" not in cross
    assert cross.get("variants", {}).keys() == plain.get("variants", {}).keys()
    assert all(np.sum(each["confusion"]) == cross["pixels"]["test"] for each in cross.get("variants", {}).values())
    with rasterio.open("cross/map.tif") as ours, rasterio.open("map.tif") as predicted:
        np.testing.assert_array_equal(ours.read(), predicted.read())


def test_a_finished_run_is_kept_until_the_test_labels_change(hsizoo, result):
    command = "train", *HOME, *AWAY, "hydra.run.dir=run"
    said = hsizoo(*command).out
    assert "Not scored, since the training scene lacks these classes: class 7 (27 pixels)." in said
    assert "That multiplied away by 0.71" in said
    assert "Already finished" in hsizoo(*command).out
    before = result("run")
    np.save("away_labels.npy", toy_arrays(rows=20, cols=27)[1])
    assert "Already finished" not in hsizoo(*command).out
    assert result("run")["metrics"]["oa"] > before["metrics"]["oa"]
    assert result("run")["scene"]["hash"] != before["scene"]["hash"]


def test_classes_are_joined_by_name(hsizoo, result):
    np.save("away_labels.npy", 10 - toy_arrays(rows=20, cols=27)[1].clip(min=1))
    names = "data.names={2:a,5:b,9:c}", "+test.names={8:A,5:B,1:C,9:road}"
    hsizoo("train", *HOME, *AWAY, *names, "hydra.run.dir=run")
    assert result("run")["metrics"]["oa"] == 1
    assert result("run")["cross_scene"]["unknown_classes"] == {"road": 27}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["test.cube=home.npy", "test.labels=home_labels.npy"], "It is the training scene"),
        (["test.cube=fewer.npy", AWAY[1]], "Cannot test on fewer. The model was trained on 36 bands"),
        ([*AWAY, "data.names={2:a,5:b,9:c}", "+test.names={2:w,5:x,7:y,9:z}"], "give test.names"),
        ([AWAY[0]], "Give test.labels="),
        ([*AWAY, "+test.colum=x"], "no setting test.colum"),
        ([*AWAY, "test.name=loukia"], "add test.name=null"),
        (["test.name=lukia"], "Did you mean loukia?"),
        (["test=loukia"], "Give test.name=loukia"),
    ],
)
def test_a_scene_that_cannot_be_scored_is_refused_before_training(hsizoo, monkeypatch, settings, message):
    monkeypatch.setattr("hsizoo.runs.train.train", lambda *_, **__: pytest.fail("It trained."))
    np.save("fewer.npy", np.load("away.npy")[..., :20])
    assert message in hsizoo("train", *HOME, *settings, fails=True).err


def test_the_training_polygons_on_another_flight_are_scored_only_when_asked_for(hsizoo, result, tmp_path, monkeypatch):
    (truth,) = campaigns.plots(tmp_path, count=1)
    campaigns.cube_file(tmp_path / "again.tif", campaigns.spectra(truth, seed=5))
    command = ["train", "data=custom", "data.cube=plots", "data.labels=crowns.gpkg", "model=lda", QUIET]
    command += ["split=random", "refit=true", "test.cube=again.tif", "test.labels=crowns.gpkg", "hydra.run.dir=run"]
    assert "say nothing about unseen areas" in hsizoo(*command, "test.include_seen=true").out
    assert result("run")["leakage"]["group_overlap"] == 1
    monkeypatch.setattr("hsizoo.runs.train.train", lambda *_, **__: pytest.fail("It trained."))
    assert "add test.include_seen=true" in hsizoo(*command, fails=True).err


def test_a_missing_test_scene_stops_a_sweep_before_its_first_job(hsizoo):
    said = hsizoo("train", "-m", *HOME, "test.name=whu_hi_honghu", "hydra.sweep.dir=sweep", fails=True).err
    assert "Missing scenes: whu_hi_honghu." in said
    assert not Path("sweep/0").exists()


def test_no_published_figure_stands_beside_a_cross_scene_score():
    settings = {"model": "cnn2d", "data.name": "loukia", "split": "random", "split.train_fraction": 0.8}
    settings |= {"split.val_fraction": 0.0}
    assert published_for(settings)
    assert not published_for(settings | {"test.name": "dioni"})


@pytest.mark.parametrize("bands", [6, pytest.param(176, marks=pytest.mark.slow)])
def test_the_preset_on_hyranks_labels(hsizoo, result, real_data, tmp_path, monkeypatch, bands):
    """The cubes are made up, so no accuracy is looked at."""
    spectra, rng = np.random.default_rng(0).integers(1000, 4000, (15, bands), np.int16), np.random.default_rng(1)
    (root := tmp_path / "scenes").mkdir()
    for site in ("Dioni", "Loukia"):
        labels, entry = loadmat(real_data / f"hyrank/{site}_gt.mat")["label"], CATALOG[site.lower()]
        monkeypatch.setitem(CATALOG, site.lower(), replace(entry, shape=(*labels.shape, bands), rgb=(0, 1, 2)))
        np.save(root / f"{site}_GT.npy", labels)
        forms.raster(
            root,
            spectra[labels] + rng.integers(300, size=(*labels.shape, bands), dtype=np.int16),
            f"{site}.tif",
            transform=None,
            crs=None,
        )
    sweep = "model=lda", "seed=0", "map=labels", "side_by_side=1", QUIET, "hydra.sweep.dir=sweep"
    hsizoo("train", "-m", "experiment=cross_scene", *sweep)
    run = result("sweep/0")
    assert run["cross_scene"]["unknown_classes"] == {"Broad-leaved forest": 223, "Mixed forest": 1072}
    assert (run["pixels"]["test"], run["scene"]["shape"]) == (13_503 - 1_295, [249, 945, bands])
    assert "HyRANK Dioni to HyRANK Loukia" in hsizoo("report", "runs=sweep", "detail=0").out
    assert "Mixed forest (1,072 pixels)" in Path("sweep/report/report.md").read_text("utf-8").replace("\\", "")
