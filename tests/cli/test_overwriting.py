"""No verb destroys a file."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier
from zipfile import ZipFile

import numpy as np
import pytest

import hsizoo as zoo
from hsizoo.runs.folder import MODEL, RESULT, staged_run, write_result
from tests.zoo import fitted, toy_arrays

OTHER_NAMES = "result.json", "earlier", ".hydra"
PREDICT = "predict", "checkpoint=model.safetensors", "input=cube.npy", "progress=false"
EVALUATE = "evaluate", "checkpoint=model.safetensors", "data=custom", "data.cube=cube.npy", "data.labels=labels.npy"


@pytest.fixture(scope="module")
def model():
    return fitted("svm")


@pytest.fixture(autouse=True)
def files(model, tmp_path):
    zoo.save(model, tmp_path / "model.safetensors")
    for name, array in zip(("cube", "labels"), toy_arrays(seed=1), strict=True):
        np.save(tmp_path / f"{name}.npy", array)


def test_predict_replaces_its_own_outputs_and_the_users_only_when_told(hsizoo):
    for _ in range(2):
        hsizoo(*PREDICT, "output=map.npy", "confidence=best.tif", "areas=areas.csv")
    before = Path("labels.npy").read_bytes()
    assert "overwrite=true" in hsizoo(*PREDICT, "output=labels.npy", fails=True).err
    assert "not map" in hsizoo(*PREDICT, "output=best.tif", fails=True).err
    assert "the input" in hsizoo(*PREDICT, "output=cube.npy", "overwrite=true", fails=True).err
    assert Path("labels.npy").read_bytes() == before
    hsizoo(*PREDICT, "output=labels.npy", "overwrite=true")
    assert Path("labels.npy").read_bytes() == Path("map.npy").read_bytes()


def test_evaluate_replaces_scores_but_no_result(hsizoo):
    for _ in range(2):
        hsizoo(*EVALUATE, "output=scores.json")
    Path("result.json").write_text('{"format": 1}')
    assert "overwrite=true" in hsizoo(*EVALUATE, "output=result.json", fails=True).err
    assert Path("result.json").read_text() == '{"format": 1}'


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
        assert "belongs to a run" in hsizoo(*PREDICT, "output=run/map.tif", fails=True).err
        for _ in range(2):
            hsizoo("report", "runs=run")
        Path("summary.csv").write_text("mine")
        assert "summary.csv is not from a report" in hsizoo("report", "runs=run", "output=.", fails=True).err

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
                write_result(here / RESULT, {"fingerprint": str(number)})
                together.wait()

        together = Barrier(2)
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(finish, range(2)))
        (earlier,) = (tmp_path / "run/earlier").iterdir()
        assert {ZipFile(earlier).read(MODEL), (tmp_path / "run" / MODEL).read_bytes()} == {b"0", b"1"}
