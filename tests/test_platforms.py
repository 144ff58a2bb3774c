"""Machines that the tests do not run on, by simulating what sets them apart."""

import io
import json
import os
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from lightning.pytorch.accelerators import MPSAccelerator
from torch.utils._python_dispatch import TorchDispatchMode

import hsizoo as zoo
from hsizoo.cli import main
from hsizoo.engine import callback, devices
from hsizoo.io.write.atomic import staged
from hsizoo.kernels import triton_support
from tests.cli.conftest import hsizoo, toy  # noqa: F401
from tests.zoo import MODELS, quiet_trainer, small_model, toy_scene

CARD = torch.device("cuda", 0)


@pytest.fixture
def card(monkeypatch):
    """Puts an NVIDIA card that torch cannot use into the machine."""

    def install(answer, cuda=None):
        devices._nvidia_card.cache_clear()
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(devices, "shutil", SimpleNamespace(which=lambda name: name))
        run = SimpleNamespace(run=lambda *_, **__: SimpleNamespace(stdout=answer))
        monkeypatch.setattr(
            devices, "subprocess", SimpleNamespace(**vars(run), SubprocessError=subprocess.SubprocessError)
        )

    yield install
    devices._nvidia_card.cache_clear()


@pytest.mark.parametrize(
    ("answer", "cuda", "cause", "build", "new_driver"),
    [
        ("RTX 4070, 581.29, 8.9\n", None, "CPU-only", "cu130", False),
        ("RTX 3060, 550.54.14, 8.6\n", "13.0", "driver is 550.54.14", "cu126", False),
        ("RTX 5080, 572.16, 12.0\n", "13.0", "CUDA 13.0", "cu130", True),
        ("GTX 1060, 581.29, 6.1\n", None, "CPU-only", "cu126", False),
        ("RTX 2060, 470.82\n", None, "CPU-only", "cu126", True),
    ],
)
def test_an_idle_card_comes_with_the_command_that_mends_it(card, monkeypatch, answer, cuda, cause, build, new_driver):
    card(answer, cuda)
    advice = devices.idle_card_advice()
    assert all(words in advice for words in (answer[:8], cause, f"+{build} ", f"/whl/{build}"))
    assert ("update its driver" in advice) == new_driver
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not devices.idle_card_advice()


def test_fits_and_maps_name_their_device(hsizoo, toy, card):  # noqa: F811
    card("RTX 4070, 581.29, 8.9\n")
    train = ["train", *toy, "model=svm", "hydra.run.dir=run"]
    predict = ["predict", "checkpoint=run", "input=cube.npy", "output=map.npy"]
    for work, said in {"Training": hsizoo(*train, "trainer.accelerator=auto"), "Mapping": hsizoo(*predict)}.items():
        assert said.out.count(f"{work} on the CPU.") == said.err.count("pip install") == 1
    assert "pip install" not in hsizoo(*predict, "device=cpu", "overwrite=true").err
    assert "pip install" in hsizoo(*train, "trainer.accelerator=gpu", "hydra.run.dir=other", fails=True).err


def test_a_full_card_gives_one_line(hsizoo, toy, monkeypatch):  # noqa: F811
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.\nGPU 0 has ...")

    monkeypatch.setattr(callback.Engine, "on_fit_start", full)
    last = hsizoo("train", *toy, "hydra.run.dir=run", fails=True).err.splitlines()[-1]
    assert last.startswith("hsizoo: The card ran out of memory.")


@pytest.mark.parametrize(("system", "capped"), [("win32", [0.95 * 5 / 6]), ("linux", [])])
def test_windows_gets_a_cap_on_card_memory(monkeypatch, system, capped):
    shares = []
    monkeypatch.setattr(devices, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr(devices, "platform", SimpleNamespace(release=lambda: "6"))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (5, 6))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 0)
    monkeypatch.setattr(torch.cuda, "get_per_process_memory_fraction", lambda _: 1.0)
    monkeypatch.setattr(torch.cuda, "set_per_process_memory_fraction", lambda share, _: shares.append(share))
    devices._cap_memory.__wrapped__(CARD)
    assert shares == pytest.approx(capped)


@pytest.mark.parametrize(
    ("name", "settings", "bfloat16", "taken"),
    [
        ("mdhanet", {}, False, (16, 4)),
        ("mdhanet", {}, True, (32, 2)),
        ("mdhanet", {"batch_size": 128}, False, (128, 1)),
        ("ssrn", {}, False, (16, 1)),
    ],
)
def test_a_default_batch_is_divided_to_fit_6_gb(monkeypatch, caplog, name, settings, bfloat16, taken):
    monkeypatch.setattr(devices, "card_bytes", lambda _: 0.9 * 6 * 2**30)
    monkeypatch.setattr(devices, "has_bfloat16", lambda _: bfloat16)
    model = zoo.create_model(name, 36, 3, **settings)
    model.prepare(zoo.SceneDataModule(toy_scene(), zoo.RandomSplit(0.3)))
    before = {key: tensor.clone() for key, tensor in model.state_dict().items()}, torch.get_rng_state()
    devices.fit_batch_to_card(model, CARD)
    assert (model.recipe.batch_size, model.recipe.accumulate) == taken
    assert ("would not fit" in caplog.text) == (taken[1] > 1)
    torch.testing.assert_close((model.state_dict(), torch.get_rng_state()), before, rtol=0, atol=0)


def test_a_divided_batch_trains_as_if_it_had_been_asked_for(monkeypatch):
    def weights(**settings):
        torch.manual_seed(0)
        model = small_model("cnn2d", **settings)
        quiet_trainer().fit(model, zoo.SceneDataModule(toy_scene(), zoo.RandomSplit(0.6)))
        return model.state_dict()

    asked = weights(batch_size=2, accumulate=16)
    monkeypatch.setattr(devices, "card_bytes", lambda _: 1)
    monkeypatch.setattr(callback, "fit_batch_to_card", lambda model, _: devices.fit_batch_to_card(model, CARD))
    torch.testing.assert_close(weights(), asked, rtol=0, atol=0)


@pytest.mark.parametrize("fault", ["headers", "linker"])
def test_triton_that_cannot_build_is_left_alone(monkeypatch, tmp_path, caplog, fault):
    def trial(device):
        raise subprocess.CalledProcessError(1, "gcc")

    native = SimpleNamespace(triton=SimpleNamespace(enabled=True))
    monkeypatch.setattr(triton_support, "torch", SimpleNamespace(**vars(torch)))
    triton_support.torch.backends = SimpleNamespace(python_native=native)
    triton_support.torch.cuda = SimpleNamespace(get_device_capability=lambda _: (8, 9))
    monkeypatch.setattr(triton_support, "importlib", SimpleNamespace(util=SimpleNamespace(find_spec=str)))
    monkeypatch.setattr(triton_support, "_trial", trial)
    if fault == "headers":
        paths = SimpleNamespace(get_path=lambda *_: tmp_path, get_default_scheme=str)
        monkeypatch.setattr(triton_support, "sysconfig", paths)
        triton_support.keep_torch_off_broken_triton(CARD)
        assert not native.triton.enabled
    else:
        monkeypatch.setattr(triton_support, "has_build_tools", lambda: True)
    assert not triton_support.runs_triton.__wrapped__(CARD)
    assert not native.triton.enabled
    assert ("Python.h" if fault == "headers" else "gcc") in caplog.text


def test_lssan_has_no_product_that_torch_leaves_to_triton():
    inner_sizes = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            inner_sizes.append(args[0].shape[2] if operation == torch.ops.aten.bmm.default else None)
            return operation(*args, **kwargs or {})

    model = small_model("lssan")
    with Watch():
        model.loss(torch.randn(4, 7, 7, 16), torch.zeros(4, dtype=torch.long))[0].backward()
    assert inner_sizes
    assert 1 not in inner_sizes


@pytest.mark.parametrize("name", ["hmd2", "svm"])
def test_a_stock_trainer_on_apple_silicon_fits_on_the_cpu(monkeypatch, caplog, name):
    monkeypatch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
    monkeypatch.setattr("lightning.fabric.accelerators.mps.MPSAccelerator.is_available", staticmethod(lambda: True))
    trainer = quiet_trainer(accelerator="auto")
    assert trainer.strategy.root_device.type == "mps"
    model, data = small_model(name), zoo.SceneDataModule(toy_scene(), zoo.RandomSplit(0.3))
    trainer.fit(model, data)
    assert "Running on the CPU" in caplog.text
    assert trainer.test(model, data, verbose=False)[0]["test/oa"] == pytest.approx(
        zoo.evaluate(model, data.scene)["metrics"]["oa"]
    )


def test_a_staging_folder_has_the_permissions_of_any_new_folder(tmp_path):
    (tmp_path / "plain").mkdir()
    with staged(tmp_path / "map.tif") as partial:
        partial.touch()
        assert stat.S_IMODE(partial.parent.stat().st_mode) == stat.S_IMODE((tmp_path / "plain").stat().st_mode)
    assert sorted(os.listdir(tmp_path)) == ["map.tif", "plain"]  # noqa: PTH208


def test_redirected_output_survives_names_outside_the_code_page(hsizoo, toy, monkeypatch, tmp_path):  # noqa: F811
    names = "data.names=[水稻,Maize,Soy]"
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert not main(["train", *toy, "model=svm", names, "hydra.run.dir=运行"])
    assert not main(["evaluate", "checkpoint=运行", *toy[:3], names, "split=random", "output=scores.json"])
    out.seek(0)
    assert "\\u8fd0" in out.read()
    assert "水稻" in str(json.loads((tmp_path / "scores.json").read_bytes()))


@pytest.mark.skipif(torch.cuda.is_available(), reason="tests/models/test_gpu.py has the real device")
@pytest.mark.slow
def test_no_command_mixes_the_tensors_of_two_devices():
    subprocess.run([sys.executable, "-m", "tests.second_device", *MODELS], cwd=Path(__file__).parents[1], check=True)
