"""No verb destroys a file."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from threading import Barrier
from zipfile import ZipFile

import numpy as np
import pytest
import rasterio

import hsizoo as zoo
from hsizoo.io.write.outputs import write_json
from hsizoo.runs.folder import MODEL, RESULT, staged_run
from tests import forms
from tests.zoo import fitted, toy_arrays

OTHER_NAMES = "result.json", "earlier", ".hydra", ".hsizoo-train"
PREDICT = "predict", "checkpoint=model.safetensors", "input=cube.npy", "progress=false"
EVALUATE = "evaluate", "checkpoint=model.safetensors", "data=custom", "data.cube=cube.npy", "data.labels=labels.npy"


@pytest.fixture(scope="module")
def model():
    return fitted("svm")


@pytest.fixture(autouse=True)
def files(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    zoo.save(model, tmp_path / "model.safetensors")
    for name, array in zip(("cube", "labels"), toy_arrays(seed=1), strict=True):
        np.save(tmp_path / f"{name}.npy", array)


def contents():
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}


def test_predict_replaces_a_file_only_when_told_and_an_input_never(hsizoo):
    hsizoo(*PREDICT, "output=map.npy")
    before = contents()
    for name in ("map.npy", "labels.npy"):
        assert "overwrite=true" in hsizoo(*PREDICT, f"output={name}", fails=True).err
    assert "the input" in hsizoo(*PREDICT, "output=cube.npy", "overwrite=true", fails=True).err
    assert contents() == before
    hsizoo(*PREDICT, "output=labels.npy", "overwrite=true")
    assert Path("labels.npy").read_bytes() == Path("map.npy").read_bytes()


def test_a_name_that_is_taken_during_the_work_costs_neither_file(model, monkeypatch):
    monkeypatch.setattr("hsizoo.io.write.writers._sieve", lambda *_: Path("map.npy").write_text("another job's"))
    with pytest.raises(zoo.InputError, match=r"has written map\.npy meanwhile\. The finished work is in unplaced-"):
        zoo.predict(model, "cube.npy", "map.npy", sieve=2, progress=False)
    assert Path("map.npy").read_text() == "another job's"
    assert len(list(Path().glob("unplaced-*/map.npy"))) == 1


def test_evaluate_replaces_a_file_only_when_told(hsizoo):
    Path("scores.json").write_text("mine")
    assert "overwrite=true" in hsizoo(*EVALUATE, "output=scores.json", fails=True).err
    assert Path("scores.json").read_text() == "mine"
    hsizoo(*EVALUATE, "output=scores.json", "overwrite=true")
    assert "metrics" in Path("scores.json").read_text()


def add_a_table(path):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE notes (text TEXT)")


def add_a_raster(path):
    place = {"crs": forms.CRS, "transform": forms.TRANSFORM, "APPEND_SUBDATASET": "YES", "RASTER_TABLE": "photo"}
    with rasterio.open(path, "w", "GPKG", width=4, height=4, count=1, dtype="uint8", **place) as file:
        file.write(np.ones((1, 4, 4), np.uint8))


def add_a_column(path):
    path.write_text("".join(f"{line},owner\n" for line in path.read_text().splitlines()))


class TestWorkThatWasAddedToAnOutput:
    @pytest.mark.parametrize("several", [False, True])
    @pytest.mark.parametrize(
        ("name", "add"), [("cube.gpkg", add_a_table), ("cube.gpkg", add_a_raster), ("areas.csv", add_a_column)]
    )
    def test_it_outlasts_the_next_predict(self, model, name, add, several):
        cubes, output = (["cube.npy"], "maps/*.gpkg") if several else ("cube.npy", "maps/cube.gpkg")
        zoo.predict(model, cubes, output, areas="maps/areas.csv", progress=False)
        add(Path("maps", name))
        before = Path("maps", name).read_bytes()
        for settings in ({}, {"sieve": 3}):
            with pytest.raises(zoo.InputError, match=r"already exists|Not mapped|from another input"):
                zoo.predict(model, cubes, output, areas="maps/areas.csv", **settings)
        assert Path("maps", name).read_bytes() == before

    def test_points_that_excel_has_saved_outlast_the_next_sample(self, hsizoo, model):
        zoo.predict(model, "cube.npy", "map.tif", progress=False)
        zoo.sample("map.tif", "points.csv", n=20)
        filled_in = Path("points.csv").read_text().replace(",\n", ",Blé\n").encode("cp1252")
        assert b"Bl\xe9" in filled_in
        Path("points.csv").write_bytes(filled_in)
        command = "sample", "map=map.tif", "n=20", "output=points.csv"
        assert "never replaces" in hsizoo(*command, fails=True).err
        assert "no overwrite=" in hsizoo(*command, "overwrite=true", fails=True).err
        assert Path("points.csv").read_bytes() == filled_in


class TestFolderOfMaps:
    @pytest.fixture(autouse=True)
    def months(self):
        for seed, month in enumerate(("january", "february")):
            Path("farm", month).mkdir(parents=True)
            forms.raster(Path("farm", month), toy_arrays(seed=seed)[0], "line.tif")

    def test_februarys_line_replaces_neither_januarys_map_nor_its_areas(self, model, caplog):
        zoo.predict(model, "farm/january", "maps", areas="areas.csv")
        before = contents()
        with pytest.raises(zoo.InputError, match="0 of 1 cubes are mapped"):
            zoo.predict(model, "farm/february", "maps")
        assert "line.tif was made from another input" in caplog.text
        with pytest.raises(zoo.InputError, match=r"areas\.csv was made from another input"):
            zoo.predict(model, "farm/february", "maps/february_*.tif", areas="areas.csv")
        assert contents() == before
        assert not zoo.predict(model, "farm/february", "maps", overwrite=True)["line"].finished_before

    def test_it_resumes_after_a_move_with_its_cubes_or_a_copy_without_them(self, model):
        first = zoo.predict(model, "farm/january", "farm/maps")["line"]
        shutil.copytree("farm/maps", "far/away/maps", copy_function=shutil.copyfile)
        assert zoo.predict(model, "farm/january", "far/away/maps")["line"].finished_before
        again = zoo.predict(model, Path("farm").rename("moved") / "january", "moved/maps")["line"]
        assert (again.finished_before, again.cover) == (True, first.cover)

    def test_it_resumes_after_a_kill_between_two_outputs_of_a_cube(self, model, monkeypatch):
        def killed(*_):
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr("hsizoo.io.write.geotiff._write_names", killed)
            with pytest.raises(KeyboardInterrupt):
                zoo.predict(model, "farm/january", "maps", confidence="sure")
        assert (Path("sure/line.tif").exists(), Path("maps/line.tif").exists()) == (True, False)
        assert zoo.predict(model, "farm/january", "maps", confidence="sure")["line"].files["output"].exists()


def test_the_jobs_of_a_sweep_do_not_share_a_file(hsizoo):
    sweep = "predict", "-m", *PREDICT[1:], "threshold=0,1"
    assert "map_${hydra:job.num}.npy" in hsizoo(*sweep, "output=map.npy", "overwrite=true", fails=True).err
    hsizoo(*sweep, "output=map_${hydra:job.num}.npy")
    assert Path("map.npy").read_bytes() == Path("map_0.npy").read_bytes() != Path("map_1.npy").read_bytes()


class TestRunFolder:
    @pytest.fixture
    def train(self, hsizoo, toy):
        return lambda *more, **options: hsizoo("train", *toy, "model=lda", "hydra.run.dir=run", *more, **options)

    def test_retraining_drops_the_old_maps_overviews_and_a_refused_run_changes_nothing(self, train, result):
        train()
        Path("run/map.tif.ovr").write_text("of the first map")
        before = {file: file.read_bytes() for file in Path("run").rglob("*") if file.is_file()}
        assert Path("run/.hydra/config.yaml") in before
        train("split.train_fraction=2", fails=True)
        assert {file: file.read_bytes() for file in Path("run").rglob("*") if file.is_file()} == before
        train("seed=1")
        assert {file.name for file in Path("run").iterdir()} == {*result("run")["files"], *OTHER_NAMES}
        assert "seed=1" in Path("run/.hydra/overrides.yaml").read_text()

    def test_the_users_files_stay_where_they_are(self, hsizoo, train, result):
        Path("run").mkdir()
        for name in ("ground_truth.png", "map.tif"):
            Path("run", name).write_text("mine")
        assert "map.tif is not from a run" in train(fails=True).err
        train("overwrite=true")
        train("seed=1")
        assert Path("run/ground_truth.png").read_text() == "mine"
        assert "ground_truth.run.png" in result("run")["files"]
        assert b"mine" in [ZipFile(file).read("map.tif") for file in Path("run/earlier").iterdir()]
        assert "already exists" in hsizoo(*PREDICT, "output=run/map.tif", fails=True).err
        for _ in range(2):
            hsizoo("report", "runs=run")
        Path("summary.csv").write_text("mine")
        assert "summary.csv is not from a report" in hsizoo("report", "runs=run", "output=.", fails=True).err

    def test_a_run_without_its_record_or_without_its_result_is_packed_too(self, train):
        train()
        Path("run/.hsizoo-train").unlink()  # as in a folder of version 0.2
        Path("run/map.png").write_text("retouched")
        train("seed=1")
        (archive,) = Path("run/earlier").iterdir()
        assert ZipFile(archive).read("map.png") == b"retouched"
        Path("run/result.json").unlink()
        train("seed=2")
        assert [MODEL in ZipFile(file).namelist() for file in Path("run/earlier").iterdir()] == [True, True]

    def test_a_map_that_is_opened_during_the_run_costs_neither_run(self, train, result, monkeypatch):
        def hold_open(*_):
            monkeypatch.setattr(
                Path, "rename", lambda path, to: rename(path, to if path.name != "map.tif" else refuse())
            )

        def refuse():
            raise PermissionError(13, "Access is denied")

        train()
        first, rename = result("run"), Path.rename
        monkeypatch.setattr("hsizoo.runs.folder._split_arrays", lambda *runs: hold_open() or {})
        assert "The finished work is in" in train("seed=1", fails=True).err
        assert result("run") == first
        assert len(list(Path("run").glob("unplaced-*/model.safetensors"))) == 1
        assert "open in another program" in train("seed=2", fails=True).err

    def test_runs_that_end_together_are_all_kept(self, tmp_path):
        def finish(number):
            with staged_run(tmp_path / "run", []) as here:
                (here / MODEL).write_text(str(number))
                write_json(here / RESULT, {"fingerprint": str(number)})
                together.wait()

        together = Barrier(2)
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(finish, range(2)))
        (earlier,) = (tmp_path / "run/earlier").iterdir()
        assert {ZipFile(earlier).read(MODEL), (tmp_path / "run" / MODEL).read_bytes()} == {b"0", b"1"}
