"""`hsizoo predict` over several cubes, with references and masks."""

import csv
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests import campaigns, forms
from tests.cli.test_campaign import PLOTS, QUIET, read

PREDICT = ["predict", "checkpoint=run", "progress=false"]


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


@pytest.fixture
def truths(hsizoo):
    truths = campaigns.plots(Path(), 3)
    hsizoo("train", *PLOTS, "model=sam", "split=all", *QUIET)
    return truths


def test_a_bad_file_is_named_the_rest_go_on_and_a_restart_does_only_what_is_left(hsizoo, truths):
    command = [*PREDICT, "input=plots", "output=maps", "confidence=sure", "areas=areas.csv"]
    whole = Path("plots/plot_2.tif").read_bytes()
    Path("plots/plot_2.tif").write_bytes(whole[:200])
    assert "plot_2.tif is not mapped" in hsizoo(*command, fails=True).err
    assert [row["image"] for row in rows("areas.csv")] == ["plot_1"] * 3 + ["plot_3"] * 3

    Path("plots/plot_2.tif").write_bytes(whole)
    assert "3 of 3 cubes are mapped in maps, 2 of them finished before" in hsizoo(*command).out
    for number, truth in enumerate(truths, 1):
        assert_array_equal(read(f"maps/plot_{number}.tif"), truth + 1)
        assert read(f"sure/plot_{number}.tif").shape == truth.shape
    assert {(row["pixels"], row["area_ha"]) for row in rows("areas.csv")} == {("48", "1.92")}
    assert len(rows("areas.csv")) == 9

    Path("maps/plot_1.tif").unlink()
    assert "2 of them finished before" in hsizoo(*command).out


@pytest.mark.parametrize("change", ["cube", "setting", "checkpoint"])
def test_other_work_replaces_no_finished_map_or_table_without_overwrite(hsizoo, truths, change):
    def outputs():
        return [path.read_bytes() for path in (Path("areas.csv"), *sorted(Path("maps").glob("*.tif")))]

    command = [*PREDICT, "input=plots", "output=maps", "areas=areas.csv"]
    hsizoo(*command)
    before = outputs()
    if change == "cube":
        campaigns.cube_file(Path("plots/plot_3.tif"), campaigns.spectra(truths[0]))
    elif change == "setting":
        command.append("threshold=0.5")
    else:
        hsizoo("train", *PLOTS, "model=lda", "split=all", *QUIET)
    assert "made from another input, checkpoint or setting" in hsizoo(*command, fails=True).err
    assert outputs() == before
    assert "finished before" not in hsizoo(*command, "overwrite=true").out
    if change == "cube":
        assert_array_equal(read("maps/plot_3.tif"), truths[0] + 1)


def test_outputs_and_masks_of_several_cubes(hsizoo, truths):
    assert "names a folder" in hsizoo(*PREDICT, "input=plots/*.tif", "output=map.tif", fails=True).err
    assert "Choose another" in hsizoo(*PREDICT, "input=plots", "output=plots", fails=True).err
    forms.vector(Path("aoi.gpkg"), [campaigns.box(0, 1000, 6, 1012)])
    out = hsizoo(*PREDICT, "input=plots/*.tif", "output=maps/*.npy", "mask=aoi.gpkg").out
    assert "plot_1: no map" in out
    assert_array_equal(np.load("maps/plot_2.npy"), np.vstack([truths[1][:6] + 1, np.zeros((6, 12))]))


def test_specimens_get_a_verdict_and_need_their_references(hsizoo, result):
    inside = campaigns.tray(Path())
    out = hsizoo("train", "data=custom", "data.table=samples.csv", "model=lda", "split.folds=2", *QUIET).out
    assert "6 of 6 specimens are right" in out
    assert [(row["verdict"], row["class"]) for row in rows("run/verdicts.csv")] == [("grass",) * 2, ("soil",) * 2] * 3

    one = [*PREDICT, "input=scan1.hdr", "output=map.tif"]
    assert "white=FILE and dark=FILE" in hsizoo(*one, fails=True).err
    one += ["white=white1.hdr", "dark=dark1.hdr"]
    assert "mask=FILE" in hsizoo(*one, fails=True).err
    assert "Verdict: soil, 100.0% of 30 pixels" in hsizoo(*one, "mask=mask1.npy").out
    assert_array_equal(read("map.tif"), 2 * inside)
    assert "of 90 pixels" in hsizoo(*one, "mask=false", "overwrite=true").out

    hsizoo(*PREDICT, "input=samples.csv", "output=maps")
    assert rows("maps/verdicts.csv")[1] == {"image": "scan1", "verdict": "soil", "share": "1.000000", "pixels": "30"}
    hsizoo(*PREDICT, "input=scan*.hdr", "white=white*.hdr", "dark=dark*.hdr", "mask=mask*.npy", "output=again")
    assert rows("again/verdicts.csv") == rows("maps/verdicts.csv")
