import signal
import subprocess
import sys
import time
from zipfile import ZipFile

import numpy as np
import pytest
import rasterio
import torch
from safetensors.torch import load_file

import hsizoo as zoo
from hsizoo.cli import VERBS
from hsizoo.configs import options
from hsizoo.runs.callbacks import Resume
from tests import forms

RUN = "hydra.run.dir=run"


def read(path):
    with rasterio.open(path) as raster:
        return raster.read(1), raster.nodata


def test_a_run_on_indian_pines_leaves_its_folder(hsizoo, result, tmp_path):
    said = hsizoo("train", "trainer.max_epochs=2", RUN)
    run, folder = result("run"), tmp_path / "run"
    assert f"OA {run['metrics']['oa']:.2%}" in said.out
    assert "Leakage: 100.0%" in said.out
    assert "Training" in said.err
    assert {"model.safetensors", "map.tif", "map.png", "confusion.png", "curves.png", "split.npz"} <= {*run["files"]}
    assert run["metrics"]["oa"] > 0.7
    assert run["parameters"] == {"extractor": 1110, "total": 90678}
    assert [epoch["epoch"] for epoch in run["curves"]] == [1, 2]

    scene = zoo.load_scene("indian_pines")
    labels, nodata = read(folder / "map.tif")
    rows, cols, targets = np.load(folder / "split.npz")["test"]
    assert (nodata, labels.min() > 0) == (0, True)
    assert (labels[rows, cols] == targets + 1).mean() == run["metrics"]["oa"]
    np.testing.assert_array_equal(zoo.load(folder / "model.safetensors").predict_scene(scene.cube.read()), labels)


def test_custom_data_defaults_to_a_spatial_split_that_names_what_it_cannot_score(hsizoo, toy, result, tmp_path):
    labels = np.zeros((24, 21), int)
    labels[:, 0], labels[:, 10], labels[:2, 20] = 1, 2, 7
    np.save(tmp_path / "labels.npy", labels)
    said = hsizoo("train", *(word for word in toy if word != "split=random"), "split.gap=5", RUN)
    assert "Not scored, for lack of test pixels: class 7" in said.out
    assert result("run")["leakage"]["overlap"] == 0


def test_zero_can_be_a_class(hsizoo, toy, tmp_path):
    hsizoo("train", *toy, "data.unlabelled=[9]", "model.epochs=6", RUN)
    assert zoo.load(tmp_path / "run/model.safetensors").legend.ids == (0, 2, 5)
    assert read(tmp_path / "run/map.tif")[1] == 255


def test_test_labels_and_the_test_curve_change_no_weight(hsizoo, toy, tmp_path, result):
    labels = np.load(tmp_path / "labels.npy")
    np.save(tmp_path / "mask.npy", np.indices(labels.shape)[0] < 8)
    masks = [*(word for word in toy if word != "split=random"), "split=masks", "split.train=mask.npy"]
    masks += ["split.val_fraction=0.2", "patience=1"]
    hsizoo("train", *masks, RUN)
    labels[8:] = labels[8:, ::-1]
    np.save(tmp_path / "labels.npy", labels)
    hsizoo("train", *masks, "trainer.callbacks=[{_target_:hsizoo.runs.callbacks.TestCurve}]", "hydra.run.dir=other")
    one, other = (load_file(tmp_path / folder / "model.safetensors") for folder in ("run", "other"))
    weights = [{name: t for name, t in each.items() if not name.startswith("scene.seen.")} for each in (one, other)]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
    assert result("other")["curves"][-1]["test/oa"] == pytest.approx(result("other")["metrics"]["oa"])
    assert result("other")["metrics"]["oa"] != result("run")["metrics"]["oa"]


def test_patience_keeps_the_best_validation_epoch(hsizoo, toy, result, tmp_path):
    noise = np.random.default_rng(0).integers(1, 4, (24, 21))
    np.save(tmp_path / "labels.npy", noise)
    hsizoo("train", *toy, "model.epochs=40", "split.val_fraction=0.3", "patience=2", RUN)
    run = result("run")
    best = min(run["curves"], key=lambda epoch: epoch["val/loss"])
    assert run["epochs"] == best["epoch"] == len(run["curves"]) - 2
    assert run["validation"]["oa"] == pytest.approx(best["val/oa"])


def test_refit_keeps_the_first_fits_scores_and_saves_a_model_of_every_label(hsizoo, toy, result, tmp_path):
    hsizoo("train", *toy, RUN)
    assert "belong to the first fit" in hsizoo("train", *toy, "refit=true", "hydra.run.dir=refit").out
    hsizoo("train", *(word for word in toy if word != "split=random"), "split=all", "hydra.run.dir=all")
    assert result("refit")["metrics"] == result("run")["metrics"]
    assert result("all")["metrics"] is None
    one, other = (load_file(tmp_path / folder / "model.safetensors") for folder in ("refit", "all"))
    torch.testing.assert_close(one, other, rtol=0, atol=0)


def test_other_settings_in_the_same_folder_lose_nothing(hsizoo, toy, result, tmp_path):
    hsizoo("train", *toy, RUN)
    first = (tmp_path / "run/model.safetensors").read_bytes()
    assert "Already finished" in hsizoo("train", *toy, RUN).out
    hsizoo("train", *toy, "model.rank=3", RUN)
    assert result("run")["config"]["model"]["rank"] == 3
    (archive,) = (tmp_path / "run/earlier").iterdir()
    assert ZipFile(archive).read("model.safetensors") == first


def test_a_corrected_georeference_is_another_run(hsizoo, toy, tmp_path):
    for crs in ("EPSG:32615", "EPSG:32616"):
        cube = forms.raster(tmp_path, np.load(tmp_path / "cube.npy"), crs=crs)
        hsizoo("train", *toy, f"data.cube={cube}", RUN)
    with rasterio.open(tmp_path / "run/map.tif") as made:
        assert made.crs == "EPSG:32616"


def test_a_tilde_and_accents_need_no_quotes(hsizoo, toy, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    names = "data.names={2: Maïs doux, 5:'Blé, dur',9:Forêt}", "data.ignore=[Forêt]"
    hsizoo("train", *toy, *names, "hydra.run.dir=~/été")
    assert zoo.load(tmp_path / "home/été").legend.names == ("Maïs doux", "Blé, dur")


def test_a_terminated_run_does_not_exit_as_a_success(hsizoo, toy, monkeypatch):
    monkeypatch.setattr(Resume, "on_train_epoch_start", lambda *_: signal.raise_signal(signal.SIGTERM))
    handler = signal.getsignal(signal.SIGTERM)
    hsizoo("train", *toy, RUN, fails=True)
    signal.signal(signal.SIGTERM, handler)


def test_a_killed_run_resumes_to_the_same_weights(hsizoo, toy, tmp_path, result):
    settings = [*toy, "model.epochs=12", "model.schedule=cosine", "split.val_fraction=0.2", "patience=50"]
    # Saves after the first epoch, and then slows down so that the kill lands in the middle.
    program = (
        "import sys, time; from hsizoo.cli import main; from hsizoo.runs.callbacks import Resume;"
        "Resume.interval = 0; Resume.on_train_epoch_start = lambda s, t, m: time.sleep(t.current_epoch);"
        "main(sys.argv[1:])"
    )
    with subprocess.Popen([sys.executable, "-c", program, "train", *settings, RUN], cwd=tmp_path) as process:
        while not list(tmp_path.glob("run/*.ckpt")):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    assert not (tmp_path / "run/result.json").exists()

    assert "Resuming" in hsizoo("train", *settings, RUN).err
    hsizoo("train", *settings, "hydra.run.dir=whole")
    one, other = (load_file(tmp_path / folder / "model.safetensors") for folder in ("run", "whole"))
    torch.testing.assert_close(one, other, rtol=0, atol=0)
    assert result("run")["curves"] == result("whole")["curves"]
    assert not list(tmp_path.glob("run/*.ckpt"))


def test_a_full_disk_leaves_the_earlier_run_whole(hsizoo, toy, tmp_path):
    resource = pytest.importorskip("resource")

    def outputs():
        return {file.name: file.read_bytes() for file in (tmp_path / "run").iterdir() if file.is_file()}

    hsizoo("train", *toy, RUN)
    before, limits = outputs(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        said = hsizoo("train", *toy, "seed=1", RUN, fails=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "too large" in said.err
    assert outputs() == before


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["model=hmd3"], "There is no model=hmd3. Did you mean hmd2?"),
        (["data=indian_pine"], "Did you mean indian_pines?"),
        (["model.patch=10"], "must be odd"),
        (["model.rank=11"], "Rank 11 does not fit"),
        (["model.rnak=3"], "no setting model.rnak"),
        (["model.rank=2,3"], "-m"),
        (["+model.rnak=3"], "rnak"),
        (["data=custom"], "Give data.cube="),
        (["data=custom", "data.cube=nowhere (é), 1.hdr", "data.labels=x.tif"], "nowhere (é), 1.hdr"),
        (["split=masks", "split.train=nowhere.tif"], "nowhere.tif"),
        (["split.train_fraction=10"], "below 1"),
        (["seed=x"], "seed"),
        (["patience=3"], "split.val_fraction"),
        (["trainer.accelerator=tpuu"], "tpuu"),
        (["trainer.max_epochs=0"], "max_epochs"),
        (["+trainer.gradient_clip_val=much"], "gradient_clip_val"),
        (["model.lr=1e20", "trainer.enable_progress_bar=false"], "diverged"),
        (["hmd2"], "hmd2"),
        (["model=null"], "not a choice"),
        (["data.cube=farm.hdr"], "needs data=custom"),
        (["split.seed=1", "seed=-1"], "seed"),
        (["trainer.precision=bf16-true"], "trainer.precision"),
    ],
)
def test_bad_input_gets_one_line(hsizoo, arguments, words):
    message = hsizoo("train", *arguments, fails=True).err
    assert words in message
    assert len(message.splitlines()) == 1


def test_hydras_own_flags_work(hsizoo):
    assert "rank: 7" in hsizoo("train", "model.rank=7", "--cfg", "job").out


@pytest.mark.parametrize("verb", VERBS)
def test_every_verb_has_help(hsizoo, verb):
    assert verb in hsizoo("--help").out
    assert f"hsizoo {verb}" in hsizoo(verb, "--help").out


def test_list_shows_every_model_and_what_is_on_disk(hsizoo):
    lines = {line.split()[0]: line for line in hsizoo("list").out.splitlines() if line}
    assert {*options("model"), *options("data")} <= set(lines)
    assert "not on disk" in lines["ksc"]
    assert "not on disk" not in lines["indian_pines"]
