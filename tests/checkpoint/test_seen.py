"""A checkpoint recognises what it has learnt from, and gives away neither positions nor classes."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
import safetensors.numpy

from hsizoo import AllSplit, InputError, RandomSplit, Scene, SpatialSplit, evaluate, fine_tuning, load, open_scene, save
from tests.checkpoint.fixtures import FOLDER, stored_scene
from tests.zoo import BANDS, fitted, quiet_trainer, toy_arrays

CUBE, LABELS = toy_arrays(rows=40, cols=30)
CRS, WEST, NORTH = "EPSG:32633", 500_000, 4_000_000


@pytest.fixture(scope="module")
def trained_here(tmp_path_factory):
    model = fitted("lda", Scene.from_arrays(CUBE, LABELS), SpatialSplit(gap=2, val_fraction=0.3))
    save(model, path := tmp_path_factory.mktemp("seen") / "model")
    return load(path), model.trainer.datamodule.split


@pytest.mark.parametrize("change", [lambda x: x, lambda x: x * 1.3 + 50, lambda x: x / 10_000], ids=range(3))
def test_a_turned_and_rescaled_crop_loses_its_training_pixels_and_their_gap(trained_here, change):
    model, split = trained_here
    window, learnt = np.s_[30:3:-1, 2:], (split.train + split.val).mask(LABELS.shape)
    labels = np.where(np.indices(LABELS.shape).sum(0) % 2, LABELS, 0)  # so that half of the training pixels have none
    near = np.lib.stride_tricks.sliding_window_view(np.pad(learnt[window], 2), (5, 5)).any((2, 3))
    result = evaluate(model, Scene.from_arrays(change(CUBE[window]), labels[window]))
    assert result["pixels"]["left_out"] == (near & (labels[window] > 0)).sum() > 0
    assert result["scene"]["recognised_by"] == ["spectra"]


def test_the_checkpoints_own_split_is_repeated_also_on_a_filtered_copy(trained_here):
    model, split = trained_here
    assert len(split.train + split.val + split.test) < (LABELS > 0).sum()
    for cube in CUBE, CUBE + np.random.default_rng(0).normal(0, 20, CUBE.shape):
        result = evaluate(model, Scene.from_arrays(cube, np.where(LABELS > 0, LABELS, -1)))
        assert result["own_split"]
        assert [row["test_pixels"] for row in result["metrics"]["per_class"]] == np.bincount(
            split.test.targets
        ).tolist()


def test_the_same_layout_of_labels_on_other_ground_is_unseen(trained_here):
    result = evaluate(trained_here[0], Scene.from_arrays(*toy_arrays(rows=40, cols=30, seed=1)))
    assert (result["scene"]["trained_on"], result["pixels"]["left_out"]) == (False, 0)


def test_a_cube_of_few_bands_is_known_whole():
    cube, labels = toy_arrays(bands=3)
    model = fitted("lda", Scene.from_arrays(cube, labels))
    labels[0] = 0
    expected = (model.trainer.datamodule.split.train.rows > 0).sum()
    assert evaluate(model, Scene.from_arrays(cube, labels))["pixels"]["left_out"] == expected


def flight(path, seed, pixel=1.0, shift=0):
    """Three stripes of 10 m."""
    cube = toy_arrays(rows=int(40 / pixel), cols=int(30 / pixel), seed=seed)[0]
    place = {"crs": CRS, "transform": rasterio.Affine(pixel, 0, WEST, 0, -pixel, NORTH + shift)}
    with rasterio.open(path, "w", "GTiff", *cube.shape[1::-1], BANDS, dtype="float32", **place) as file:
        file.write(cube.transpose(2, 0, 1))
    return path


def fields(path, rows, crops=("rye", "oat", "soy"), points=False):
    def shape(x, y):
        ring = [[x, y], [x + 6, y], [x + 6, y - 6], [x, y - 6], [x, y]]
        return (
            {"type": "Point", "coordinates": [x + 0.2, y - 0.2]}
            if points
            else {"type": "Polygon", "coordinates": [ring]}
        )

    features = [
        {"type": "Feature", "properties": {"crop": crop}, "geometry": shape(WEST + 10 * stripe + 2, NORTH - row)}
        for row in rows
        for stripe, crop in enumerate(crops)
        if crop
    ]
    crs = {"type": "name", "properties": {"name": CRS}}
    path.write_text(json.dumps({"type": "FeatureCollection", "crs": crs, "features": features}))
    return path


@pytest.mark.parametrize("points", [False, True])
def test_the_training_shapes_are_recognised_on_a_second_flight_with_another_grid(tmp_path, points):
    first = open_scene(flight(tmp_path / "a.tif", 0), fields(tmp_path / "a.json", [2, 12], points=points))
    save(fitted("lda", first, AllSplit()), tmp_path / "model")
    model, second = load(tmp_path / "model"), flight(tmp_path / "b.tif", 1, pixel=0.5, shift=3)
    with pytest.raises(InputError, match=r"trained on all of these labels.*include_seen=true"):
        evaluate(model, open_scene(second, tmp_path / "a.json"))
    assert evaluate(model, open_scene(second, tmp_path / "a.json"), include_seen=True)["includes_seen"]

    more = open_scene(second, fields(tmp_path / "b.json", [2, 12, 25], points=points))
    result, each = evaluate(model, more), 1 if points else 144
    assert result["pixels"] == {"test": 3 * each, "left_out": 6 * each}
    assert result["scene"]["recognised_by"] == ["polygons"]
    assert len(fine_tuning(tmp_path / "model", more, RandomSplit(0.3))[1].split.test) <= 3 * each


def test_fine_tuning_on_the_training_polygons_gives_a_model_but_no_score(hsizoo, tmp_path, result):
    first = open_scene(flight(tmp_path / "a.tif", 0), fields(tmp_path / "a.json", [2, 25]))
    save(fitted("lda", first, AllSplit()), tmp_path / "model")
    data = "data=custom", f"data.cube={flight(tmp_path / 'b.tif', 1)}", "data.labels=a.json"
    assert "none can be held out" in hsizoo("train", "init_from=model", *data, "hydra.run.dir=run").out
    assert (result("run")["metrics"], result("run")["pixels"]["train"]) == (None, 6 * 36)


@pytest.mark.parametrize(
    "split", ["spatial split.gap=2 split.val_fraction=0.3", "masks split.train=a.npy split.test=b.npy"]
)
def test_evaluate_gives_the_stored_score(hsizoo, toy, result, split):
    for name, rows in (("a", range(6)), ("b", range(15, 20))):
        np.save(name, np.isin(np.indices((24, 21))[0], rows))
    hsizoo("train", *toy[:3], "model=lda", *f"split={split}".split(), "hydra.run.dir=run")
    hsizoo("evaluate", "checkpoint=run", *toy[:3], "output=again/result.json")
    assert result("again")["pixels"]["test"] == result("run")["pixels"]["test"]
    assert all(result("again")[key] == result("run")[key] for key in ("metrics", "leakage"))


def test_fine_tuning_without_a_class_keeps_the_ids_of_the_others(tmp_path):
    first = open_scene(flight(tmp_path / "a.tif", 0), fields(tmp_path / "a.json", [2, 12]))
    save(fitted("hmd0", first, AllSplit()), tmp_path / "model")
    second = open_scene(flight(tmp_path / "b.tif", 1), fields(tmp_path / "b.json", [25], ("rye", "hay", "Soy")))
    model, data = fine_tuning(tmp_path / "model", second, AllSplit())
    quiet_trainer().fit(model, data)
    assert (model.legend.ids, model.legend.names) == ((2, 3, 4), ("rye", "Soy", "hay"))
    assert np.take(model.legend.ids, data.campaign.samples.targets[[0, 6, 12]]).tolist() == [2, 4, 3]


def test_text_labels_are_not_paired_with_bare_ids_by_the_alphabet(tmp_path):
    cube, labels = toy_arrays()
    model = fitted("lda", Scene.from_arrays(cube, np.searchsorted([0, 2, 5, 9], labels)))
    files = flight(tmp_path / "b.tif", 1), fields(tmp_path / "b.json", [2])
    with pytest.raises(InputError, match=r"only ids \(1, 2, 3\).*data.names"):
        evaluate(model, open_scene(*files))
    assert evaluate(model, open_scene(*files, names={1: "rye", 2: "oat", 3: "soy"}))["metrics"]["oa"] == 1


def test_a_runs_checkpoint_holds_no_labels_and_no_key_to_its_hashes(hsizoo, toy, result):
    hsizoo("train", *toy, "model=lda", "hydra.run.dir=run")
    tensors = safetensors.numpy.load_file("run/model.safetensors")
    assert result("run")["scene"]["hash"].encode() not in Path("run/model.safetensors").read_bytes()
    assert len(tensors["scene.seen.0.hashes"]) == result("run")["pixels"]["train"]
    assert len(np.unique(tensors["scene.seen.0.roles"])) > 180, "the roles are masked"
    assert all(name.startswith(("preprocess.", "head.", "novelty.", "scene.")) for name in tensors)


def test_format_1_is_pushed_without_its_table_and_still_knows_its_scene(hsizoo, monkeypatch, tmp_path):
    def upload(path, *_, **__):
        (tmp_path / "shared").write_bytes(path.read_bytes())
        return False, "commit"

    monkeypatch.setattr("hsizoo.cli.push.upload", upload)
    hsizoo("push", f"checkpoint={FOLDER / 'hmd1.safetensors'}", "repo=ana/crops")
    (table,) = (name for name in safetensors.numpy.load_file(FOLDER / "hmd1.safetensors") if name.startswith("seen."))
    assert table.removeprefix("seen.").encode() not in (tmp_path / "shared").read_bytes()
    assert not any(name.startswith("seen.") for name in safetensors.numpy.load_file(tmp_path / "shared"))
    scene = Scene.from_arrays(*stored_scene())
    before, after = (evaluate(load(path), scene) for path in (FOLDER / "hmd1.safetensors", tmp_path / "shared"))
    assert before == after
    assert after["pixels"]["left_out"] > 0
    assert after["own_split"]


def test_format_1_checks_what_it_can():
    model, cube = load(FOLDER / "svm.safetensors"), stored_scene()[0][2:]
    assert model.predict_scene(cube[:, :3]).all()
    for changed, words in ((cube[..., ::-1], "reverse order"), (cube * 10, "far outside"), (cube / 1e4, "scale=10000")):
        with pytest.raises(InputError, match=words):
            model.predict_scene(changed)


@pytest.mark.parametrize("top", [0, 2], ids=["own scene", "another"])
def test_format_1_still_reads_a_file_without_its_scale_factor(hsizoo, tmp_path, top):
    cube = stored_scene()[0][top:]
    cube.astype("<f4").tofile(tmp_path / "cube.img")
    size = "lines = {}\nsamples = {}\nbands = {}".format(*cube.shape)
    layout = "data type = 4\ninterleave = bip\nbyte order = 0\nreflectance scale factor = 10"
    (tmp_path / "cube.hdr").write_text(f"ENVI\n{size}\n{layout}\n")
    hsizoo("predict", f"checkpoint={FOLDER / 'svm.safetensors'}", "input=cube.hdr", "output=map.npy")
    np.testing.assert_array_equal(np.load("map.npy"), load(FOLDER / "svm.safetensors").predict_scene(cube))
