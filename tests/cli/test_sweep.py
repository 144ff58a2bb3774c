import gc
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import yaml
from safetensors.torch import load_file

from hsizoo.cli.sweep import capacity
from hsizoo.configs import CONF, options
from hsizoo.engine.method import Method
from hsizoo.io import custom
from hsizoo.preprocessing.statistics import CubeSample

SWEEP = "hydra.sweep.dir=sweep"


def assert_same_weights(one, other, **tolerance):
    one, other = (load_file(Path(folder) / "model.safetensors") for folder in (one, other))
    torch.testing.assert_close(one, other, **(tolerance or {"rtol": 0, "atol": 0}))


def counting(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: calls.append(1) or original(*args, **kwargs))
    return calls


def test_a_job_gives_what_it_would_alone_and_the_scene_is_read_once(hsizoo, toy, monkeypatch):
    opened, surveyed = counting(monkeypatch, custom, "open_campaign"), counting(monkeypatch, CubeSample, "of")
    gc.collect()
    models_before = sum(type(thing).__name__ == "HMD2" for thing in gc.get_objects())
    hsizoo("train", "-m", *toy, "model.rank=2,3", SWEEP)
    assert (len(opened), len(surveyed)) == (1, 1)
    assert sum(type(thing).__name__ == "HMD2" for thing in gc.get_objects()) <= models_before
    hsizoo("train", *toy, "model.rank=3", "hydra.run.dir=alone")
    assert_same_weights("sweep/1", "alone")


@pytest.mark.parametrize("way", ["hydra.sweeper.max_batch_size=1", "hydra/launcher=basic", "hydra.job.chdir=true"])
def test_a_sweep_goes_on_past_a_failure_and_says_so(hsizoo, toy, result, way):
    Path("sweep/7").mkdir(parents=True)
    Path("sweep/7/failed.txt").write_text("In an earlier sweep.")
    said = hsizoo("train", "-m", *toy, "model.rank=40,3", way, SWEEP, fails=True)
    assert "Rank 40" in Path("sweep/0/failed.txt").read_text("utf-8")
    assert "1 of the sweep's jobs failed" in said.err
    assert "Rank 40" in said.err
    assert "Traceback" not in said.err
    assert result("sweep/1")["config"]["model"]["rank"] == 3


def test_a_restart_skips_what_is_finished_under_any_number(hsizoo, toy, result, monkeypatch):
    hsizoo("train", "-m", *toy, "model.rank=2,3", SWEEP)
    fits = counting(monkeypatch, Method, "setup")
    hsizoo("train", "-m", *toy, "model.rank=3,4,2", SWEEP)
    assert len(fits) == 1
    assert [result(f"sweep/{job}")["parameters"]["extractor"] for job in range(3)] == [174, 232, 116]


def test_missing_scenes_are_named_before_the_first_job(hsizoo, tmp_path):
    said = hsizoo("train", "-m", "data=indian_pines,whu_hi_honghu,whu_hi_longkou", SWEEP, fails=True)
    assert "Missing scenes: whu_hi_honghu, whu_hi_longkou. Add data=indian_pines" in said.err
    assert not (tmp_path / "sweep/0").exists()


@pytest.mark.parametrize("experiment", options("experiment"))
def test_every_experiment_narrows_to_one_scene_and_builds_its_models(hsizoo, experiment, monkeypatch):
    from hsizoo import models
    from hsizoo.cli import build, train

    jobs = []

    def only_build(settings, folder, sweep):
        build.split_rule(settings["split"])
        method, arguments = build.target(settings["model"])
        with torch.device("meta"):
            models.build(method, 200, 16, arguments)
        jobs.append(settings["data"]["name"])

    monkeypatch.setattr(train, "job", only_build)
    monkeypatch.setattr(gc, "collect", lambda: 0)
    narrower = {
        "any_ground": ["+task=indian_pines_count"],
        "cross_scene": ["test.name=indian_pines", "model=svm,lda"],
        "dpath_layers": ["model.paths=3"],
        "hmd_rank": ["model.rank=2,10"],
        "leaderboard": ["split=count,spatial", "model=hmd2"],
    }.get(experiment, [])
    hsizoo("train", "-m", f"experiment={experiment}", "data=indian_pines", "seed=0", *narrower, SWEEP)
    assert (len(jobs) == 1) == (experiment == "new_ground")  # the others are sweeps
    assert set(jobs) == {"indian_pines"}


def test_the_leaderboard_names_models_of_the_zoo_once_each():
    swept = yaml.safe_load((CONF / "experiment/leaderboard.yaml").read_text())["hydra"]["sweeper"]["params"]["model"]
    names = [name.strip() for name in swept.split(",")]
    assert sorted(names) == sorted(options("model").keys() & names)


def test_the_leaderboard_asks_for_its_masks_before_the_first_job(hsizoo, tmp_path):
    said = hsizoo("train", "-m", "experiment=leaderboard", SWEEP, fails=True).err
    assert "masks=FOLDER says where they are. Add split=random,count,spatial to go without them." in said
    assert "IndianTR123_temp123.tif does not exist" in said
    assert not (tmp_path / "sweep/0").exists()


@pytest.mark.slow
def test_the_leaderboards_protocols(hsizoo, result, real_data):
    masks = f"masks={real_data / 'indian_pines/splits'}"
    hsizoo("train", "-m", "experiment=leaderboard", masks, "model=raw", "seed=1", "model.compare=false", SWEEP)
    runs = [result(f"sweep/{job}") for job in range(4)]
    assert [run["pixels"]["train"] for run in runs[:3]] == [1031, 695, 444]
    assert (runs[1]["pixels"]["test"], runs[3]["config"]["split"]["gap"]) == (9671, 10)
    hsizoo("report", "runs=sweep", "detail=0")
    board = Path("sweep/report/leaderboard.md").read_text("utf-8")
    assert "| Model | 30 a class | masks | random 10% | spatial 30% |" in board
    assert "| *Training pixels* | *444* | *695* | *1,031* |" in board


def test_no_two_jobs_hold_one_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(capacity, "gpu_count", lambda: 2)
    busy, used = set(), set()

    def job(_):
        with capacity.free_gpu(tmp_path) as gpu:
            assert gpu not in busy
            busy.add(gpu)
            used.add(gpu)
            time.sleep(0.1)
            busy.remove(gpu)

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(job, range(6)))
    assert used == {0, 1}


@pytest.mark.slow
def test_the_joblib_launcher(hsizoo, toy, result):
    launcher = "hydra/launcher=gpus", "hydra.launcher.n_jobs=2"
    said = hsizoo("train", "-m", *toy, "model.rank=40,3", *launcher, SWEEP, fails=True)
    assert "1 of the sweep's jobs failed" in said.err
    assert result("sweep/1")["metrics"]["oa"] > 0.5


@pytest.mark.slow
def test_the_submitit_launcher(hsizoo, toy, result):
    assert "SlurmLauncher" in hsizoo("train", "hydra/launcher=slurm", "--cfg", "hydra", "-p", "hydra.launcher").out
    hsizoo("train", "-m", *toy, "hydra/launcher=submitit_local", SWEEP)
    assert result("sweep/0")["metrics"]["oa"] > 0.5


def test_optuna_is_given_the_validation_score(hsizoo, toy, result, tmp_path):
    search = [
        *toy,
        "hydra/sweeper=tune",
        "hydra.sweeper.n_trials=2",
        "hydra.sweeper.n_jobs=2",
        "model.lr=interval(1e-5,1e-4)",
        SWEEP,
    ]
    assert "split.val_fraction" in hsizoo("train", "-m", *search, fails=True).err
    hsizoo("train", "-m", *search, "split.val_fraction=0.3")
    best = yaml.safe_load((tmp_path / "sweep/optimization_results.yaml").read_text())["best_value"]
    trials = [result(f"sweep/{trial}") for trial in range(2)]
    assert best == max(trial["validation"]["oa"] for trial in trials)
    assert best not in [trial["metrics"]["oa"] for trial in trials]


@pytest.mark.slow
def test_two_processes_train_one_model_and_count_each_test_pixel_once(toy, result, tmp_path):
    parallel = "trainer=ddp", "trainer.devices=2", "split.val_fraction=0.2", "hydra.run.dir=run"
    command = [sys.executable, "-m", "hsizoo", "train", *toy, *parallel]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Saved in") == 1
    run = result("run")
    assert sum(map(sum, run["metrics"]["confusion"])) == run["pixels"]["test"]
    assert run["metrics"]["oa"] > 0.5


@pytest.mark.parametrize(("logger", "pattern"), [("tensorboard", "events.out.*"), ("csv", "metrics.csv")])
def test_a_logger_is_one_override_away(hsizoo, toy, tmp_path, logger, pattern):
    hsizoo("train", *toy, f"trainer/logger={logger}", "hydra.run.dir=run")
    assert b"train/loss" in next((tmp_path / "run").rglob(pattern)).read_bytes()
