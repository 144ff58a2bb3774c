"""`hsizoo encode`, the feature figures and the D-Path-AE presets."""

import json

import numpy as np
import pytest
import rasterio
import torch
from hydra import compose, initialize_config_dir

import hsizoo
from hsizoo.cli import main
from hsizoo.configs import CONF
from hsizoo.data import cube as cube_module
from hsizoo.data.samples import Samples
from hsizoo.reports.run.figures import reconstruction_figure
from hsizoo.runs.diagnostics import reconstructions
from tests.zoo import BANDS, fitted, toy_arrays, toy_scene

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dpath")
    for name, array in zip(("cube", "labels"), toy_arrays(), strict=True):
        np.save(folder / f"{name}.npy", array)
    files = [f"data.cube={folder}/cube.npy", f"data.labels={folder}/labels.npy", f"hydra.run.dir={folder}/run"]
    assert main(["train", "experiment=dpath_paper", "data=custom", "model.epochs=2", "tsne=test", *files]) == 0
    return folder / "run"


def encode(run, source, output):
    return main(["encode", f"checkpoint={run}/model.safetensors", f"input={source}", f"output={output}"])


def test_a_run_has_both_figures_and_both_scorings(run):
    result = json.loads((run / "result.json").read_text())
    assert {"spectra.png", "tsne.png", "map.tif", "map_svm.tif", "map_tree.tif"} <= set(result["files"])
    assert set(result["variants"]) == set(result["outside_training"]["variants"]) == {"svm", "tree"}


def test_the_raster_holds_the_codes_and_keeps_the_gaps(run, tmp_path, monkeypatch):
    cube = toy_arrays(seed=1)[0]
    cube[:, :2] = np.nan  # the first tiles have no data at all
    np.save(tmp_path / "new.npy", cube)
    monkeypatch.setattr(cube_module, "TILE_VALUES", 12 * BANDS)
    assert encode(run, tmp_path / "new.npy", tmp_path / "codes.tif") == 0
    model = hsizoo.load(run / "model.safetensors")
    expected = model.features(model.preprocess(torch.from_numpy(cube)).flatten(0, 1)).detach()
    with rasterio.open(tmp_path / "codes.tif") as file:
        np.testing.assert_allclose(file.read().reshape(BANDS // 4, -1).T, expected, atol=1e-4)


@pytest.mark.parametrize(("output", "message"), [("cube.npy", "would replace the input"), ("codes.png", "must end in")])
def test_wrong_outputs_are_refused(run, output, message, capsys):
    assert encode(run, run.parent / "cube.npy", run.parent / output) == 1
    assert message in capsys.readouterr().err


def test_the_reconstructions_follow_their_spectra():
    scene = toy_scene()
    model = fitted("dpath_ae", epochs=150, lr=3e-3, code_size=30)
    pixels = reconstructions(model, [scene.cube], Samples.of(scene.labels.index))
    figure = reconstruction_figure(pixels, scene.labels.legend)
    assert len(figure.axes) == 3
    for axes in figure.axes:
        assert np.corrcoef([line.get_ydata() for line in axes.lines])[0, 1] > 0.8


@pytest.mark.parametrize("study", ["paper", "noise", "layers", "balance"])
def test_the_presets_have_the_papers_code_sizes(study):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        for scene, size in {"pavia_center": 25, "ksc": 40, "salinas": 50, "indian_pines": None}.items():
            config = compose("train", [f"experiment=dpath_{study}", f"data={scene}"], return_hydra_config=True)
            assert (config.model.code_size, config.split.train_fraction) == (size, 0.9)
    assert config.split._target_.endswith("RandomSplit" if study == "balance" else "BalancedSplit")
    assert all(key[6:] in config.model for key in config.hydra.sweeper.params if key.startswith("model."))
