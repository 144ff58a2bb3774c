"""Graph replay, on a GPU if there is one, and on the CPU against a stand-in with a graph's rules."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
from lightning import Callback
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hsizoo import CountSplit, RandomSplit, SceneDataModule
from hsizoo.engine.fast import loop
from hsizoo.engine.fast.replay import Replay
from tests.zoo import MODELS, fitted, quiet_trainer, small_model, toy_scene

WAITS_FOR_DEVICE = (
    "aten._local_scalar_dense",
    "aten.nonzero",
    "aten.masked_select",
    "aten.bincount",
    "aten.lift_fresh",
)


class RecordedGraph(TorchDispatchMode):
    """Like a CUDA graph: capture changes nothing, and replay repeats the same ops on the same tensors."""

    replays = 0

    def __init__(self):
        super().__init__()
        self.ops = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        assert not str(op).startswith(WAITS_FOR_DEVICE), f"{op} cannot be captured"
        outputs = op(*args, **(kwargs or {}))
        if op.namespace != "profiler":
            self.ops.append((op, args, kwargs or {}, outputs))
        return outputs

    @torch.no_grad()
    def replay(self):
        RecordedGraph.replays += 1
        for op, args, kwargs, kept in self.ops:
            for old, new in zip(tree_leaves(kept), tree_leaves(op(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.data.copy_(new)


@pytest.fixture
def graphs_on_the_cpu(monkeypatch):
    start = loop.FastLoop.__init__

    def start_with_replay(self, trainer):
        start(self, trainer)
        module, totals = self.model, self.model.training_totals
        self.advance = Replay(self.step, self.optimizer)
        for group in self.optimizer.param_groups:
            group["capturable"] = False  # refused on a CPU

        @contextmanager
        def capture(graph, **options):
            moments = [tensor for state in self.optimizer.state.values() for tensor in state.values()]
            state = [*module.state_dict().values(), *moments, totals.loss, totals.samples, totals.right]
            before = [tensor.clone() for tensor in state]
            with torch.random.fork_rng(devices=[]), graph:
                yield
            for tensor, value in zip(state, before, strict=True):
                tensor.data.copy_(value)

        monkeypatch.setattr(torch.cuda, "graph", capture)

    def install():
        stream = SimpleNamespace(wait_stream=lambda other: None)
        monkeypatch.setattr(torch.cuda, "Stream", lambda: stream)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda: stream)
        monkeypatch.setattr(torch.cuda, "stream", nullcontext)
        monkeypatch.setattr(torch.cuda, "graph_pool_handle", lambda: None)
        monkeypatch.setattr(torch._C, "_cuda_clearCublasWorkspaces", lambda: None, raising=False)
        monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
        monkeypatch.setattr(loop.FastLoop, "__init__", start_with_replay)
        RecordedGraph.replays = 0

    return install


@pytest.mark.parametrize("name", ["hmd2", "tt", "cnn2d", "cnn3d"])
def test_warm_up_and_capture_do_not_change_the_result(graphs_on_the_cpu, name):
    # 41 pixels make two full batches and a short one. These rates are exact as float32 tensors too.
    recipe = {"epochs": 6, "batch_size": 16, "lr": 2**-8, "schedule": "step", "decay": 0.5, "class_weights": True}
    eager = fitted(name, **recipe)
    graphs_on_the_cpu()
    replayed = fitted(name, **recipe)
    assert RecordedGraph.replays == 6 * 3 - 2 * 3
    assert_close(replayed.state_dict(), eager.state_dict(), rtol=0, atol=0)
    assert replayed.history == eager.history


@pytest.mark.parametrize("name", [name for name in MODELS if small_model(name).takes_steps])
def test_every_networks_step_could_be_captured(graphs_on_the_cpu, name):
    graphs_on_the_cpu()
    model = small_model(name, batch_size=2, augment=True, optimizer="adam")  # the others read their rate on a CPU
    data = SceneDataModule(toy_scene(), CountSplit(2))
    quiet_trainer(max_epochs=2, limit_train_batches=2).fit(model, data)
    assert RecordedGraph.replays == 1


class HalveTheRate(Callback):
    """Sets a Python number, which a graph that was captured earlier would never see."""

    def on_train_epoch_start(self, trainer, model):
        trainer.optimizers[0].param_groups[0]["lr"] = 2.0 ** -(8 + trainer.current_epoch)
        model.penalty = 0.01 * trainer.current_epoch


class EveryStep(Callback):
    def on_before_backward(self, trainer, model, loss):
        pass


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    ("settings", "callbacks", "precision"),
    [
        ({}, [], "32-true"),
        ({"accumulate": 3}, [], "32-true"),
        ({"optimizer": "nadam", "schedule": "cosine"}, [], "32-true"),
        ({}, [HalveTheRate()], "32-true"),
        ({}, [], "bf16-mixed"),
    ],
)
def test_on_a_card_graphs_are_replayed_and_give_the_stock_loops_weights(settings, callbacks, precision, monkeypatch):
    def weights(*more):
        torch.manual_seed(0)
        model = small_model("hmd2", batch_size=4, lr=2**-8, **settings)
        data = SceneDataModule(toy_scene(), RandomSplit(0.8, val_fraction=0.2))
        options = {"accelerator": "cuda", "devices": 1, "precision": precision}
        quiet_trainer(max_epochs=3, callbacks=[*callbacks, *more], **options).fit(model, data)
        return model.extractor.state_dict()

    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: replays.append(replay(graph)))
    stock = weights(EveryStep())
    assert not replays
    assert_close(weights(), stock, rtol=0, atol=2e-2 if precision == "bf16-mixed" or "schedule" in settings else 1e-4)
    assert replays
