"""Several cubes, and cross-validation, through the command line."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_array_equal
from scipy.ndimage import gaussian_filter

from hsizoo.runs import train as train_module
from tests import campaigns

QUIET = ["trainer.accelerator=cpu", "trainer.enable_progress_bar=false", "hydra.run.dir=run"]
PLOTS = ["data=custom", "data.cube=plots", "data.labels=crowns.gpkg"]


def read(path):
    with rasterio.open(path) as file:
        return file.read(1)


@pytest.fixture
def truths(hsizoo):
    return campaigns.plots(Path(), 5)


def test_plots_are_scored_by_image_and_each_is_mapped(hsizoo, result, truths):
    command = "train", *PLOTS, "split.folds=2", *QUIET
    out = hsizoo(*command).out
    found = result("run")
    assert (found["method"], found["folds"]["by"], found["folds"]["count"]) == ("spreadnet", "image", 2)
    assert found["pixels"] == {"train": 720, "val": 0, "test": 720}
    assert found["leakage"]["group_overlap"] == found["leakage"]["overlap"] == 0
    low, high = found["metrics"]["oa_interval"]
    assert low < found["metrics"]["oa"] <= high
    assert "over 5 images in 2 folds" in out
    for number, truth in enumerate(truths, 1):
        assert (read(f"run/maps/plot_{number}.tif") == truth + 1).mean() > 0.95
    with np.load("run/split.npz") as split:
        for fold, trains in enumerate(split["trains_in"]):
            assert not np.isin(split["train_images"][trains], split["test_images"][split["test_folds"] == fold]).any()
    assert "Already finished" in hsizoo(*command).out
    assert "trained on all of these labels" in hsizoo("evaluate", "checkpoint=run", *PLOTS, fails=True).err


def test_a_killed_run_keeps_its_finished_folds(hsizoo, result, truths, monkeypatch):
    command = ["train", *PLOTS, "model=pca", "model.code_size=3", "split.by=site", *QUIET[:2]]
    hsizoo(*command, "hydra.run.dir=whole")
    fits, real_fit = [], train_module.fit

    def fit(*arguments, **options):
        fits.append(None)
        if len(fits) == 3:
            raise SystemExit(137)
        return real_fit(*arguments, **options)

    monkeypatch.setattr(train_module, "fit", fit)
    hsizoo(*command, "hydra.run.dir=run", fails=True)
    hsizoo(*command, "hydra.run.dir=run")
    assert len(fits) == 3 + 2
    for key in ("metrics", "leakage", "folds", "files"):
        assert result("run")[key] == result("whole")[key]
    assert result("run")["variants"]["svm"]["confusion"] == result("whole")["variants"]["svm"]["confusion"]
    assert not list(Path("run").glob("resume*"))


def test_evaluate_and_init_from_know_which_cubes_have_trained(hsizoo, result, truths):
    first = ["data=custom", "data.cube=[plots/plot_2.tif, plots/plot_4.tif]", "data.labels=crowns.gpkg"]
    hsizoo("train", *first, "model=lda", "split=all", *QUIET)
    out = hsizoo("evaluate", "checkpoint=run", *PLOTS).out
    assert "on 432 test pixels" in out
    assert "Left out: 288" in out
    hsizoo("train", "init_from=run", *PLOTS, *QUIET[:2], "hydra.run.dir=tuned")
    assert (result("tuned")["method"], result("tuned")["pixels"]["test"]) == ("lda", 432)


@pytest.mark.slow
def test_sweeps_and_reports_take_folds(hsizoo, truths):
    hsizoo("train", "-m", *PLOTS, "model=lda,sam", "split.folds=2", *QUIET[:2], "hydra.sweep.dir=sweep")
    assert "2 folds" in hsizoo("report", "runs=sweep").out
    assert len(Path("sweep/report/differences.csv").read_text("utf-8").splitlines()) > 1


def test_labels_without_meaning_score_at_chance(hsizoo, result):
    """Neighbouring pixels are alike, as on any ground, so a cut through each strip is right far too often."""
    rng = np.random.default_rng(0)
    strips = np.arange(600) // 20
    texture = gaussian_filter(rng.normal(size=(8, 600, 12)), (3, 3, 0))
    np.save("cube.npy", 10 + rng.normal(size=(30, 12))[strips] + texture)
    np.save("labels.npy", np.tile(rng.permutation(np.arange(30) % 3 + 1)[strips] * (np.arange(600) % 20 > 0), (8, 1)))
    command = [
        "train",
        "data=custom",
        "data.cube=cube.npy",
        "data.labels=labels.npy",
        "model=raw",
        "model.compare=false",
    ]
    hsizoo(*command, *QUIET)
    low, high = result("run")["metrics"]["oa_interval"]
    assert low < 1 / 3 < high < 0.6
    hsizoo(*command, "split=random", *QUIET)
    assert (result("run")["metrics"]["oa"], result("run")["leakage"]["group_overlap"]) == (1, 1)


def test_inspect_describes_the_saved_model(hsizoo, result, truths):
    hsizoo("train", *PLOTS, "model=svm", "split=count", "split.per_class=2", "refit=true", *QUIET)
    out, saved = hsizoo("inspect", "run").out, result("run")["saved_model"]
    assert result("run")["pixels"]["train"] == 6
    assert "plots, 720 pixels" in out
    assert saved["parameters"] != result("run")["parameters"]
    assert f"{saved['parameters']['total']:,}" in out


def test_a_library_maps_a_cube_and_window_models_refuse_it(hsizoo):
    truth, _ = campaigns.plots(Path(), 2)
    campaigns.cube_file(Path("c.tif"), 3 * campaigns.spectra(truth))
    campaigns.library(Path(), np.arange(3), np.linspace(380, 920, 28))
    command = ["train", "data=custom", "data.spectra=library.sli", "data.column=material", "data.cube=c.tif", *QUIET]
    assert "No class has two spectra" in hsizoo(*command, "model=sam").out
    assert_array_equal(read("run/map.tif"), truth + 1)
    assert "without positions" in hsizoo(*command, "model=cnn2d", fails=True).err
    hsizoo("train", *PLOTS, "model=mean_spectrum", "model.epochs=1", "split=all", *QUIET)
    assert "without positions" in hsizoo("evaluate", "checkpoint=run", *command[1:4], fails=True).err
    assert "material       grass, soil, water" in hsizoo("inspect", "library.sli").out


@pytest.mark.slow
def test_a_real_forest_and_real_sausages_are_scored_by_image(hsizoo, result, real_data):
    forest = f"data.cube={real_data}/mlbs/plots", f"data.labels={real_data}/mlbs/crowns.gpkg", "data.column=species"
    for data, maps, least in ((forest, 46, 0.5), ([f"data.table={real_data}/salami/samples.csv"], 5, 0.97)):
        hsizoo("train", "data=custom", *data, "model=lda", *QUIET)
        assert (result("run")["folds"]["by"], len(list(Path("run/maps").glob("*.tif")))) == ("image", maps)
        assert result("run")["metrics"]["oa"] > least


def test_a_real_library_maps_its_city(hsizoo, result, real_data):
    library, cube = real_data / "berlin_library", real_data / "formats/envi/EnMAP_BerlinUrbanGradient.bsq"
    data = f"data.spectra={library}/library_berlin.sli", "data.column=level_3", f"data.cube={cube}"
    names = "data.names={1:low vegetation,3:pavement,4:roof,6:tree}"
    hsizoo("train", "data=custom", *data, names, "model=lda", "split=all", *QUIET)
    truth = np.load(library / "enmap_labels_60.npy")
    assert (read("run/map.tif") == truth)[np.isin(truth, [1, 3, 4, 6])].mean() > 0.69


def test_folds_take_validation_groups_and_stop_early(hsizoo, result, truths):
    settings = "model=mean_spectrum", "model.patch=3", "model.epochs=3", "patience=1", "split.val_fraction=0.3"
    assert "Validation OA" in hsizoo("train", *PLOTS, *settings, "split.folds=2", *QUIET).out
    assert result("run")["pixels"]["val"] in (288, 432)
    assert 1 <= result("run")["saved_model"]["epochs"] <= 3


def test_fine_tuning_on_some_of_the_classes_keeps_their_ids(hsizoo, truths):
    hsizoo("train", *PLOTS, "model=lda", "split=all", *QUIET)
    hsizoo("train", "init_from=run", *PLOTS, "data.ignore=[grass]", "split=all", *QUIET[:2], "hydra.run.dir=tuned")
    known = truths[0] > 0
    assert_array_equal(read("tuned/maps/plot_1.tif")[known], truths[0][known] + 1)


def test_a_sweep_over_a_folder_keeps_the_maps_of_its_first_job(hsizoo, truths):
    hsizoo("train", *PLOTS, "model=lda", "split=all", *QUIET)
    sweep = "predict", "checkpoint=run", "-m", "input=plots", "sieve=0,30"
    for _ in ("anew", "with the first job's maps finished"):
        assert "Several jobs" in hsizoo(*sweep, "output=maps", fails=True).err
        assert_array_equal(read("maps/plot_1.tif"), truths[0] + 1)
    hsizoo(*sweep, "output=maps${hydra:job.num}")
    assert (read("maps0/plot_1.tif") != read("maps1/plot_1.tif")).any()


def test_a_run_is_kept_out_of_the_folder_of_its_cubes(hsizoo, truths):
    assert "another hydra.run.dir" in hsizoo("train", *PLOTS, *QUIET[:2], "hydra.run.dir=plots", fails=True).err
    assert not Path("plots/split.npz").exists()


def test_a_column_called_groups_keeps_its_images_together(hsizoo, result):
    campaigns.tray(Path(), 6)
    heading, *rows = Path("samples.csv").read_text("utf-8").splitlines()
    lines = [f"{heading},Groups", *(f"{row},day {number // 3}" for number, row in enumerate(rows))]
    Path("samples.csv").write_text("\n".join(lines), "utf-8")
    hsizoo("train", "data=custom", "data.table=samples.csv", "model=lda", *QUIET)
    assert result("run")["folds"]["groups"] == 2


def test_a_map_that_the_mask_now_leaves_out_is_named_as_old(hsizoo, truths):
    hsizoo("train", *PLOTS, "model=lda", "split=all", *QUIET)
    hsizoo(*(command := ("predict", "checkpoint=run", "input=plots", "output=maps")))
    assert "plot_2.tif is from before" in hsizoo(*command, "mask=masks/plot_1_gt.tif", "overwrite=true").err
