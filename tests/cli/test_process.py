import os
import platform
import subprocess
import sys

import pytest
import torch
from lightning import Callback

from hsizoo import RandomSplit, SceneDataModule
from hsizoo.cli.process import share_the_cores
from hsizoo.cli.train_job import OneThreadForSmallModels
from tests.zoo import quiet_trainer, small_model, toy_scene

STEPS = """
import resource
from hsizoo.cli.process import keep_freed_memory

def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    blocks = [b"x" * 2**24 for _ in range(8)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

faults()
before = faults()
keep_freed_memory()
faults()
print(before, faults())
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_freed_memory_is_reused():
    before, afterwards = map(int, subprocess.check_output([sys.executable, "-c", STEPS]).split())
    assert 10 * afterwards < before


@pytest.mark.parametrize(
    ("given", "expected"), [({}, "1000"), ({"GOMP_SPINCOUNT": "7"}, "7"), ({"OMP_WAIT_POLICY": "active"}, None)]
)
def test_idle_threads_spin_briefly_unless_the_user_says_otherwise(monkeypatch, given, expected):
    monkeypatch.setattr(os, "environ", given)
    share_the_cores()
    assert given.get("GOMP_SPINCOUNT") == expected


@pytest.mark.parametrize(("name", "threads"), [("hmd2", 1), ("dpath_ae", 1), ("cnn2d", 2)])
def test_only_small_models_give_up_their_second_thread_and_only_while_they_train(name, threads, monkeypatch, request):
    class Count(Callback):
        def on_train_epoch_end(self, trainer, model):
            seen.append(torch.get_num_threads())

    request.addfinalizer(lambda before=torch.get_num_threads(): torch.set_num_threads(before))  # noqa: B008
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    torch.set_num_threads(2)
    seen, data = [], SceneDataModule(toy_scene(), RandomSplit(0.1))
    quiet_trainer(max_epochs=1, callbacks=[OneThreadForSmallModels(), Count()]).fit(small_model(name), data)
    assert [*seen, torch.get_num_threads()] == [threads, 2]
