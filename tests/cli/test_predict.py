import csv
import json

import numpy as np
import pytest
import rasterio

import hsizoo as zoo
from hsizoo.data import cube as cube_module
from hsizoo.io.vector.features import read_features
from tests import forms
from tests.zoo import fitted, toy_arrays

CUBE, LABELS = toy_arrays()


@pytest.fixture(scope="module")
def model():
    scene = zoo.Scene.from_arrays(CUBE, LABELS, names={2: "oak", 5: "=pine", 9: "reed"})
    return fitted("hmd2", scene, epochs=12, batch_size=8, patch=3, rank=2)


@pytest.fixture
def predict(hsizoo, model, tmp_path):
    zoo.save(model, tmp_path / "model.safetensors")
    return lambda *arguments, **options: hsizoo("predict", "checkpoint=model.safetensors", *arguments, **options)


@pytest.fixture(scope="module")
def pines(tmp_path_factory):
    """A checkpoint, the cube as the sensor stored it, and its map."""
    scene, path = zoo.load_scene("indian_pines"), tmp_path_factory.mktemp("pines") / "model.safetensors"
    zoo.save(model := fitted("hmd1", scene, zoo.RandomSplit(0.1)), path)
    cube = scene.cube.read().astype(np.uint16)
    return path, cube, model.predict_scene(cube)


@pytest.mark.parametrize("form", forms.FORMS)
def test_indian_pines_in_every_form_gives_the_same_map(hsizoo, pines, tmp_path, form):
    checkpoint, cube, expected = pines
    hsizoo("predict", f"checkpoint={checkpoint}", f"input={forms.FORMS[form](tmp_path, cube)}", "output=the map.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "the map.npy"), expected)


def test_every_output_of_a_georeferenced_cube_with_gaps(predict, model, tmp_path, monkeypatch):
    cube = CUBE.copy()
    cube[:4] = -9999
    expected = model.predict_scene(np.where(cube < 0, np.nan, cube))
    source = forms.raster(tmp_path, cube, nodata=-9999)
    monkeypatch.setattr(cube_module, "TILE_VALUES", 36 * 3)
    monkeypatch.setattr(cube_module, "TILE_ROWS", 2)
    extras = "confidence=best.tif", "probabilities=each.tif", "areas=areas.csv", "threshold=0.8"
    assert "44 without data" in predict(f"input={source}", "output=map.tif", *extras).out

    with rasterio.open("map.tif") as made, rasterio.open("best.tif") as best, rasterio.open("each.tif") as each:
        assert (made.crs, made.transform, made.nodata) == (forms.CRS, forms.TRANSFORM, 0)
        labels, confidence, probabilities = made.read(1), best.read(1), each.read()
    assert 0 < (confidence < 0.8).sum() < 88
    np.testing.assert_array_equal(labels, np.where(confidence < 0.8, 255, expected))
    np.testing.assert_array_equal(np.isnan(confidence), expected == 0)
    np.testing.assert_array_equal(probabilities.max(0), confidence)
    np.testing.assert_allclose(probabilities.sum(0)[4:], 1, rtol=1e-5)
    rows = list(csv.DictReader((tmp_path / "areas.csv").read_text("utf-8-sig").splitlines()))
    assert [int(row["pixels"]) for row in rows] == [(labels == value).sum() for value in (2, 5, 9, 255)]


def test_a_gap_does_not_spoil_its_neighbours(pines):
    checkpoint, cube, expected = pines
    gaps = np.random.default_rng(0).random(cube.shape[:2]) < 0.05
    gaps[60:80, 40:90] = True

    def changed(fill):
        labels = zoo.load(checkpoint).predict_scene(np.where(gaps[..., None], fill, cube))
        return (labels != expected)[~gaps].mean()

    assert changed(np.nan) < 0.05


@pytest.mark.parametrize(
    ("cube", "arguments", "words"),
    [
        (CUBE[..., :30], ["band_axis=2"], "36 bands"),
        (CUBE[..., ::-1], [], "reverse order"),
        (CUBE * np.nan, [], "No pixel"),
        (CUBE, ["output=scene.npy"], "scene.npy"),
        (CUBE, ["output=map.jpg"], "map.jpg"),
        (CUBE, ["output=map.csv"], "map.csv"),
        (CUBE, ["areas=areas.tif"], "areas.tif"),
        (CUBE, ["confidence=map.tif"], "map.tif"),
        (CUBE, ["threshold=80"], "at most 1"),
        (CUBE, ["device=cuda:99"], "not available"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(predict, tmp_path, cube, arguments, words):
    before = forms.npy(tmp_path, cube).read_bytes()
    message = predict("input=scene.npy", "output=map.tif", "progress=false", *arguments, fails=True).err
    assert words in message
    assert len(message.splitlines()) == 1
    assert sorted(file.name for file in tmp_path.iterdir()) == ["model.safetensors", "scene.npy"]
    assert (tmp_path / "scene.npy").read_bytes() == before


class TestEvaluate:
    @pytest.fixture
    def evaluate(self, hsizoo, model, tmp_path):
        def run(cube, labels, *arguments, fails=False):
            zoo.save(model, tmp_path / "model.safetensors")
            files = f"data.cube={forms.npy(tmp_path, cube)}", f"data.labels={forms.npy(tmp_path, labels, 'gt.npy')}"
            command = "evaluate", "checkpoint=model.safetensors", "data=custom", *files, "output=scores.json"
            arguments += ("overwrite=true",)
            said = hsizoo(*command, *arguments, fails=fails)
            return said.err if fails else json.loads((tmp_path / "scores.json").read_text())

        return run

    def test_the_training_scene_is_scored_without_its_training_pixels(self, evaluate, model):
        scores, split = evaluate(CUBE, LABELS), model.trainer.datamodule.split
        assert scores["pixels"] == {"test": len(split.test), "left_out": len(split.train)}
        assert scores["leakage"]["overlap"] > 0.9
        assert "trained on all" in evaluate(CUBE, LABELS * split.train.mask(LABELS.shape), fails=True)

    def test_the_training_scene_is_recognised_under_another_nodata_setting(self, evaluate, model):
        assert evaluate(CUBE, LABELS, f"data.nodata={CUBE[0, 0, 0]}")["pixels"]["left_out"] == len(
            model.trainer.datamodule.split.train
        )

    def test_another_scene_is_scored_on_every_label_that_the_model_knows(self, evaluate):
        cube, labels = toy_arrays(seed=1)
        scores = evaluate(cube, np.where(labels == 2, 1, labels))
        assert [row["test_pixels"] for row in scores["metrics"]["per_class"]] == [0, 44, 33]
        assert scores["metrics"]["oa"] > 0.9
        assert scores["leakage"] is None

    def test_named_classes_are_matched_by_name(self, evaluate):
        cube, labels = toy_arrays(seed=1)
        renumbered = np.select([labels == 2, labels == 9], [9, 2])
        assert evaluate(cube, renumbered, "data.names={9:oak,2:reed}")["metrics"]["oa"] > 0.9

    def test_a_split_chooses_the_pixels(self, evaluate):
        assert evaluate(*toy_arrays(seed=1), "split=count", "split.per_class=10")["pixels"]["test"] == 121 - 30


def test_evaluate_repeats_a_spatial_runs_scores(hsizoo, toy, result, tmp_path):
    hsizoo("train", *toy[:3], *toy[4:], "split=spatial", "split.gap=2", "hydra.run.dir=run")
    hsizoo("evaluate", "checkpoint=run/model.safetensors", *toy[:3], "output=again/result.json")
    assert all(result("again")[key] == result("run")[key] for key in ("metrics", "leakage"))


def test_a_sieved_map_as_polygons_with_its_areas(predict, model, tmp_path):
    cube = CUBE.copy()
    cube[:2, :2] = cube[-1, -1]
    source = f"input={forms.raster(tmp_path, cube)}"
    predict(source, "output=whole.gpkg")
    assert min(read_features(tmp_path / "whole.gpkg").table["pixels"]) < 6
    predict(source, "output=map.gpkg", "sieve=6", "areas=areas.csv", "colours={OAK:gold,5:000080,9:[1,2,3]}")
    polygons = read_features(tmp_path / "map.gpkg").table
    assert min(polygons["pixels"]) >= 6
    assert dict(zip(polygons["class_name"], polygons["colour"], strict=True)) == {
        "oak": "#ffd700",
        "=pine": "#000080",
        "reed": "#010203",
    }
    with (tmp_path / "areas.csv").open() as file:
        for row in csv.DictReader(file):
            own = np.equal(polygons["class_id"], int(row["id"]))
            assert float(row["area_ha"]) == pytest.approx(np.sum(polygons["area_ha"], where=own))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("sieve=2.5", "sieve must be a whole number"),
        ("colours={elm:red}", "colours has 'elm', but the classes are oak"),
        ("colours={oak:[0,0,300]}", "A colour is written gold"),
        ("colours=[red,blue]", "must list 3 colours"),
    ],
)
def test_a_wrong_finish_is_refused(predict, tmp_path, setting, message):
    assert message in predict(f"input={forms.npy(tmp_path, CUBE)}", "output=map.tif", setting, fails=True).err


def test_the_label_files_colours_reach_every_map(hsizoo, tmp_path):
    with rasterio.open(forms.raster(tmp_path, LABELS.astype(np.uint8), "labels.tif"), "r+") as file:
        file.write_colormap(1, {2: (200, 0, 0), 5: (0, 200, 0), 9: (0, 0, 200)})
    data = (
        "data=custom",
        f"data.cube={forms.raster(tmp_path, CUBE)}",
        "data.labels=labels.tif",
        "data.colours={9:white}",
    )
    hsizoo("train", *data, "model=lda", "split=all", "hydra.run.dir=run")
    hsizoo("predict", "checkpoint=run", "input=scene.tif", "output=map.tif")
    for name in ("run/map.tif", "map.tif"):
        with rasterio.open(name) as file:
            assert [file.colormap(1)[id_][:3] for id_ in (2, 5, 9)] == [(200, 0, 0), (0, 200, 0), (255, 255, 255)]
