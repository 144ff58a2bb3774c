import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
import torch
from safetensors.torch import load_file

from hsizoo.cli.sweep import capacity
from hsizoo.data.cache import CubeCache
from hsizoo.engine.fast import streams

SWEEP = "hydra.sweep.dir=sweep"
# The first process keeps its job until the other process has reached the last one, which never ends.
MEETING = """
import multiprocessing, os, time
from pathlib import Path
from lightning import Callback

class Meet(Callback):
    allows_fast_loop = True

    def on_train_end(self, trainer, model):
        if not multiprocessing.parent_process():
            while not Path(os.environ.get("UNTIL", ".")).exists():
                time.sleep(0.05)
        elif model.hparams["rank"] == 4 and os.environ["ENDING"] == "crash":
            os._exit(9)
        elif model.hparams["rank"] == 4:
            Path("worker").write_text(str(os.getpid()))
            Path("stuck").touch()
            time.sleep(99)
"""


def same_weights(*folders):
    one, other = (load_file(Path(folder) / "model.safetensors") for folder in folders)
    return all(torch.equal(one[name], other[name]) for name in one if not name.startswith("novelty"))


@pytest.fixture
def meeting(toy, tmp_path, monkeypatch):
    (tmp_path / "meeting.py").write_text(MEETING)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "meeting", raising=False)
    return [*toy, "trainer.callbacks=[{_target_:meeting.Meet}]", "--import", "meeting.py"]


def test_a_killed_sweep_leaves_no_process_and_ends_with_the_results_of_lone_runs(hsizoo, meeting, result, tmp_path):
    command = [sys.executable, "-m", "hsizoo", "train", "-m", *meeting, "model.rank=2,3,4", "side_by_side=2", SWEEP]
    with subprocess.Popen(command, env=os.environ | {"ENDING": "hang", "UNTIL": "never"}) as sweep:
        while not (tmp_path / "stuck").exists() and sweep.poll() is None:
            time.sleep(0.05)
        worker = psutil.Process(int((tmp_path / "worker").read_text()))
        sweep.kill()
    for _ in range(200):
        if gone := not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE:
            break
        time.sleep(0.05)
    assert gone
    said = hsizoo("train", "-m", *meeting, "model.rank=2,3,4", SWEEP)
    assert said.out.count("Already finished") == 1
    hsizoo("train", *meeting, "model.rank=3", "hydra.run.dir=alone")
    assert same_weights("sweep/1", "alone")
    assert result("sweep/1")["metrics"] == result("alone")["metrics"]


def test_small_jobs_use_every_core_under_one_display_and_outlast_a_process_that_dies(
    hsizoo, meeting, result, monkeypatch
):
    monkeypatch.setattr(capacity, "cores", lambda: 2)
    for name, value in {"OMP_NUM_THREADS": "1", "ENDING": "crash", "UNTIL": "sweep/2/failed.txt"}.items():
        monkeypatch.setenv(name, value)
    jobs = *meeting, "trainer.enable_progress_bar=true", "model.rank=2,3,4,5"
    said = hsizoo("train", "-m", *jobs, SWEEP, fails=True)
    assert "sweep/2: Its process ended" in said.err.replace(os.sep, "/")
    assert (said.err.count("4 of 4 jobs"), said.err.count("epoch")) == (1, 0)
    assert "model.rank=3\nhmd2 on" in said.out
    assert [result(f"sweep/{job}")["config"]["side_by_side"] for job in (0, 1, 3)] == [2, 2, 2]


@pytest.mark.parametrize(
    ("cores", "gigabytes", "threads", "expected"),
    [(4, 64, None, 4), (64, 64, None, 9), (8, 3.5, None, 3), (8, 0.5, None, 1), (8, 64, "4", 2)],
)
def test_the_jobs_at_once_fit_the_cores_and_the_memory(monkeypatch, cores, gigabytes, threads, expected):
    monkeypatch.setattr(capacity, "cores", lambda: cores)
    monkeypatch.setattr(capacity, "free_memory", lambda: int(gigabytes * 2**30))
    monkeypatch.setattr(os, "environ", {"OMP_NUM_THREADS": threads} if threads else {})
    job = {"data": {"name": "indian_pines", "root": None}, "model": {"patch": 11}}
    assert capacity.patch_bytes(job, CubeCache()) == 2 * 4 * 145 * 145 * 200
    assert capacity.jobs_at_once([job] * 9, on_card=False, cache=CubeCache()) == expected


def test_small_jobs_take_turns_on_a_card_with_unchanged_results_and_large_ones_run_alone(
    hsizoo, toy, result, monkeypatch
):
    def slow_device():
        order.append(threading.get_ident())
        time.sleep(0.05)

    order, jobs = [], [*toy, "seed=0,1", "model=cnn2d,hmd2", "model.epochs=4"]
    hsizoo("train", "-m", *jobs, "hydra.sweep.dir=serial")
    monkeypatch.setattr(streams, "_waiter", lambda device: slow_device)
    monkeypatch.setattr(capacity, "is_on_card", lambda settings: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (2**33, 2**33))
    hsizoo("train", "-m", *jobs, SWEEP)
    assert sum(one != other for one, other in zip(order, order[1:], strict=False)) > 1  # noqa: RUF007
    for job in range(4):
        assert same_weights(f"sweep/{job}", f"serial/{job}")
        assert result(f"sweep/{job}")["config"]["side_by_side"] == 1 + (result(f"sweep/{job}")["method"] == "hmd2")


def test_a_job_that_hydra_sets_the_process_up_for_runs_there_and_then(hsizoo, toy, result):
    hsizoo("train", "-m", *toy, "hydra.job.chdir=true", "seed=0,1", SWEEP)
    assert result("sweep/1")["config"]["side_by_side"] == 1
    assert "side_by_side" in hsizoo("train", "-m", *toy, "hydra.job.chdir=true", "side_by_side=2", fails=True).err
