"""What only a card can show. All of it is skipped without one."""

import copy
import gc
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import hsizoo
from hsizoo.cli import main
from hsizoo.data.cube import Cube
from hsizoo.engine import devices, method
from hsizoo.engine.predictor import Predictor
from hsizoo.kernels import triton_support
from tests.zoo import MODELS, quiet_trainer, small_model, toy_arrays, toy_scene

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
# The backward pass of CUDA's fused attention adds up in no fixed order.
WITH_ATTENTION = {"cacftnet", "mdhanet", "spectralformer", "ssftt"}


@pytest.fixture(autouse=True)
def exact_arithmetic():
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


def trained(name, precision="32-true", **settings):
    torch.manual_seed(0)
    model = small_model(name, batch_size=16, lr=2**-10, **settings)
    trainer = quiet_trainer(max_epochs=6, accelerator="cuda", devices=1, precision=precision)
    trainer.fit(model, hsizoo.SceneDataModule(toy_scene(), hsizoo.RandomSplit(0.3)))
    model.trainer = None
    return model


def losses(model):
    return [epoch["train/loss"] for epoch in model.history]


def logits(model):
    return torch.cat(
        [scores.cpu() for _, scores in Predictor(model).predict_tiles(Cube.from_array(toy_arrays(seed=1)[0]))]
    )


@pytest.mark.parametrize("name", MODELS)
def test_a_replayed_fit_equals_an_eager_one_and_maps_as_on_the_cpu(name):
    replayed, eager = (trained(name, mixed_precision=False, augment=True, **how) for how in ({}, {"cuda_graph": False}))
    assert losses(replayed) == pytest.approx(losses(eager), rel=1e-2, abs=1e-4)
    close = torch.isclose(logits(copy.deepcopy(replayed).cuda()), logits(replayed), rtol=1e-3, atol=2e-3)
    assert close.all(1).float().mean() > 0.9  # sorting and voting can turn a rounding error into another answer


@pytest.mark.parametrize("name", MODELS)
def test_bfloat16_trains_and_maps(name):
    model = trained(name, mixed_precision=True)
    assert np.isfinite(losses(model)).all()
    assert logits(model.cuda()).isfinite().all()


@pytest.mark.parametrize("precision", ["16-mixed", "bf16-mixed"])
@pytest.mark.parametrize("name", ["hmd2", "cnn2d", "dpath_ae", "spreadnet"])
def test_the_trainers_own_half_precision(name, precision):
    assert losses(trained(name, precision))[0] == pytest.approx(losses(trained(name))[0], rel=0.2)


@pytest.mark.parametrize("way", ["side_by_side=auto", "side_by_side=3", "hydra/launcher=gpus"])
def test_jobs_that_share_out_the_card_give_unchanged_weights(way, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, array in zip(("cube", "labels"), toy_arrays(rows=24, cols=21), strict=True):
        np.save(name, array)
    jobs = ["train", "-m", "data=custom", "data.cube=cube.npy", "data.labels=labels.npy", "split=random"]
    jobs += ["model=hmd2,cnn2d,spreadnet,tt,dpath_ae", "model.epochs=6"]
    assert not main([*jobs, "hydra.sweep.dir=alone", "side_by_side=1"])
    assert not main([*jobs, "hydra.sweep.dir=shared", way])
    for job in range(5):
        assert_close(*(hsizoo.load(f"{folder}/{job}").state_dict() for folder in ("shared", "alone")))


@pytest.mark.parametrize("name", sorted(set(MODELS) - WITH_ATTENTION))
def test_equal_seeds_give_equal_weights(name):
    assert_close(trained(name).state_dict(), trained(name).state_dict(), rtol=0, atol=0)


@pytest.fixture
def small_card():
    """What is left of 6 GB beside CUDA's own context and a desktop."""
    gc.collect()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(min(5 * 2**30 / torch.cuda.get_device_properties(0).total_memory, 1.0))
    yield
    torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("name", ["cacftnet", "dbda", "hybridsn", "mdhanet", "msdan", "res_ae3d", "spectralformer"])
def test_the_largest_default_recipes_train_and_map_on_6_gb(small_card, monkeypatch, name, bfloat16):
    for module in (method, devices) if not bfloat16 else ():
        monkeypatch.setattr(module, "has_bfloat16", lambda device: False)
    data = hsizoo.SceneDataModule(toy_scene(rows=30, cols=30, bands=270), hsizoo.RandomSplit(0.5, val_fraction=0.2))
    model = hsizoo.create_model(name, data.bands, data.classes)
    quiet_trainer(max_epochs=5, accelerator="cuda", devices=1).fit(model, data)
    assert model.cuda().predict_scene(data.scene.cube).all()


def test_triton_is_used_where_it_can_build():
    able = triton_support.has_build_tools() and torch.cuda.get_device_capability() >= (8, 0) and find_spec("triton")
    assert triton_support.runs_triton(torch.device("cuda", 0)) == bool(able)


@pytest.mark.parametrize("name", ["mdhanet", "lssan"])
def test_a_compiler_that_fails_stops_no_fit(name, tmp_path):
    program = f"from tests.models.test_gpu import trained; trained({name!r})"
    broken = os.environ | {"CC": "false", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2], env=broken, check=True)
