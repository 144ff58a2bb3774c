"""What a researcher may expect of any LightningModule, over the whole zoo."""

import copy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
import torchmetrics
from lightning import Callback
from lightning.pytorch.callbacks import (
    EMAWeightAveraging,
    LambdaCallback,
    LearningRateMonitor,
    ModelCheckpoint,
    StochasticWeightAveraging,
    TQDMProgressBar,
)
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.tuner import Tuner
from torch import nn
from torch.optim.lr_scheduler import ReduceLROnPlateau, StepLR
from torch.testing import assert_close
from torch.utils.data import DataLoader

import hsizoo
from hsizoo.engine import compat
from hsizoo.engine.fast.loop import FastLoop
from hsizoo.engine.metrics import HeldOutMetrics
from hsizoo.engine.overrides import STEP_HOOKS
from hsizoo.engine.predictor import Predictor
from hsizoo.models import methods
from hsizoo.models.patch import PatchMethod
from hsizoo.models.tensor import HMD2
from tests.zoo import BANDS, MODELS, quiet_trainer, slow_but_for, small_model, small_settings, toy_arrays, toy_scene

LARGE = {"mdhanet": {"components": 2}, "msdan": {"components": 2}}
STEPPING = [name for name in MODELS if name not in LARGE and small_model(name).takes_steps] + list(LARGE)


ALL_BUT_LARGE = slow_but_for(*MODELS - LARGE.keys())


def tiny_data():
    """Twelve pixels train, in three batches."""
    return hsizoo.SceneDataModule(toy_scene(rows=5, cols=6), hsizoo.CountSplit(6, val_fraction=0.34))


def tiny_model(name, kind=None, **settings):
    torch.manual_seed(0)
    settings = {"batch_size": 4, "mixed_precision": False} | small_settings(name) | LARGE.get(name, {}) | settings
    return (kind or methods()[name])(BANDS, 3, **settings)


def logits(model, data):
    """Of the test pixels, through the map."""
    cube, test = data.scene.cube, data.split.test
    ((tile, scores),) = Predictor(model).predict_tiles(cube)
    return torch.from_numpy(tile.to_image(scores, np.nan)[test.rows, test.cols])


class CountHooks(Callback):
    def __init__(self):
        self.calls = Counter()
        for hook in STEP_HOOKS:
            setattr(self, hook, lambda *_, hook=hook, **__: self.calls.update([hook]))


@pytest.fixture
def blocks(monkeypatch):
    """Grows by one with each block of the fast loop."""
    taken, run_block = [], FastLoop.run_block
    monkeypatch.setattr(FastLoop, "run_block", lambda *arguments: taken.append(run_block(*arguments)))
    return taken


@pytest.mark.parametrize("name", MODELS)
def test_a_subclass_is_what_trains_what_is_scored_and_what_is_saved(name, tmp_path):
    losses = []

    class Changed(methods()[name]):
        def features(self, patches):
            return super().features(patches.flip(3).square())

        def forward(self, patches):
            return super().forward(patches).roll(1, 1)

        def loss(self, patches, targets):
            losses.append(self.training)
            return super().loss(patches, targets)

    model, data, trainer = tiny_model(name, Changed), tiny_data(), quiet_trainer(max_epochs=1)
    trainer.fit(model, data)
    assert sum(losses) == (3 if model.takes_steps else 0)

    (tested,), evaluated = trainer.test(model, data, verbose=False), hsizoo.evaluate(model, data.scene)["metrics"]
    assert [tested[f"test/{key}"] for key in ("oa", "aa", "kappa")] == pytest.approx(
        [evaluated[key] for key in ("oa", "aa", "kappa")], abs=1e-6
    )
    mapped = logits(model, data)
    assert_close(torch.cat(trainer.predict(model, data)), mapped.softmax(1), rtol=0, atol=1e-3)

    hsizoo.save(model, tmp_path / "model.safetensors")
    loaded = hsizoo.load(tmp_path / "model.safetensors")
    assert (type(loaded), loaded.name) == (Changed, "Changed")


@pytest.mark.parametrize("name", slow_but_for(*set(STEPPING) - {"msdan"}, among=STEPPING))
def test_the_fast_loop_is_the_default_and_gives_the_stock_loops_weights_and_counts(name, blocks):
    def fit(*callbacks):
        model, trainer = tiny_model(name, augment=True), quiet_trainer(callbacks=list(callbacks))
        trainer.fit(model, tiny_data())
        return model.state_dict(), model.history, trainer.fit_loop.state_dict()

    weights, *record = fit(hooks := CountHooks())
    assert not blocks
    assert hooks.calls == dict.fromkeys(STEP_HOOKS, 6)
    fast_weights, fast_history, loop = fit()
    assert len(blocks) == 2
    assert_close(fast_weights, weights, rtol=0, atol=0)
    assert fast_history == record[0]
    assert loop["epoch_loop.batch_progress"] == record[1]["epoch_loop.batch_progress"]


@pytest.mark.parametrize(
    "options",
    [
        {"accumulate_grad_batches": 2},
        {"limit_train_batches": 2},
        {"max_steps": 4},
        {"precision": "bf16-mixed"},
        {"enable_progress_bar": True},
    ],
    ids=str,
)
def test_the_fast_loop_keeps_to_the_trainers_settings(options, blocks, tmp_path):
    def fit(*callbacks):
        model, logger = tiny_model("hmd2", schedule="cosine"), CSVLogger(tmp_path)
        trainer = quiet_trainer(callbacks=list(callbacks), logger=logger, **options)
        trainer.fit(model, tiny_data())
        return model.state_dict(), trainer.global_step, Path(logger.log_dir, "metrics.csv").read_text()

    (stock, *stock_record), (fast, *record) = fit(CountHooks()), fit()
    assert blocks
    assert_close(fast, stock, rtol=0, atol=0)
    assert record == stock_record


@pytest.mark.parametrize("name", ALL_BUT_LARGE)
def test_hooks_fire_on_every_layer_that_has_weights_in_training_and_in_a_map(name):
    model, data, fired = tiny_model(name), tiny_data(), set()
    layers = {layer for layer in model.modules() if list(layer.parameters(recurse=False))} | {model}
    for layer in layers:
        layer.register_forward_hook(lambda layer, *_: fired.add(layer))
    quiet_trainer(max_epochs=1, limit_val_batches=0).fit(model, data)
    assert fired >= layers - {model}
    fired.clear()
    logits(model, data)
    assert fired >= layers - set(getattr(model, "decoder", nn.Identity()).modules())


@pytest.mark.parametrize("name", ALL_BUT_LARGE)
def test_every_checkpoint_of_a_stock_trainer_classifies_and_averaged_weights_are_finished(name, tmp_path):
    model, data = tiny_model(name), tiny_data()
    best = ModelCheckpoint(tmp_path / "best", monitor="val/loss")
    by_step = ModelCheckpoint(tmp_path, save_top_k=-1, every_n_train_steps=2 if model.takes_steps else 1)
    callbacks = [best, by_step, EMAWeightAveraging(decay=0.5)]
    quiet_trainer(enable_checkpointing=True, callbacks=callbacks, gradient_clip_val=1.0).fit(model, data)

    files = sorted(tmp_path.glob("*.ckpt"))
    assert len(files) == (3 if model.takes_steps else 1)
    assert logits(type(model).load_from_checkpoint(best.best_model_path), data).isfinite().all()
    assert_close(logits(type(model).load_from_checkpoint(files[-1]), data), logits(model, data))


@pytest.mark.parametrize("name", ["hmd0", "lda"])
def test_a_lightning_checkpoint_that_is_saved_again_loses_nothing(name, tmp_path):
    model, data = tiny_model(name), hsizoo.SceneDataModule(toy_scene(), hsizoo.RandomSplit(0.5))
    trainer = quiet_trainer(max_epochs=1)
    trainer.fit(model, data)
    model.info.temperature, model.info.summary = 2.0, {"epochs": 1}
    trainer.save_checkpoint(tmp_path / "model.ckpt")
    hsizoo.save(model, tmp_path / "direct")
    hsizoo.save(type(model).load_from_checkpoint(tmp_path / "model.ckpt"), tmp_path / "by_lightning")
    hsizoo.save(hsizoo.load(tmp_path / "direct"), tmp_path / "by_us")
    assert hsizoo.load(tmp_path / "by_lightning").novelty is not None
    assert len({(tmp_path / name).read_bytes() for name in ("direct", "by_lightning", "by_us")}) == 1


def test_the_average_accuracy_leaves_out_a_class_that_is_only_predicted():
    metrics = HeldOutMetrics(3, torch.device("cpu"))
    found = metrics.update(torch.tensor(torch.nan), torch.eye(3)[[0, 2, 1, 1]], torch.tensor([0, 0, 1, 1]))
    assert all(isinstance(metric, torchmetrics.Metric) for metric in found.values())
    assert (found["oa"].compute(), found["aa"].compute(), found["loss"].compute().isnan()) == (0.75, 0.75, True)


@pytest.mark.parametrize("name", ALL_BUT_LARGE)
def test_a_model_from_a_plain_loop_can_be_saved_mapped_and_scored(name, tmp_path):
    model, data = tiny_model(name), tiny_data()
    model.prepare(data)
    if model.takes_steps:
        optimizer = torch.optim.Adam(model.parameters())
        for patches, targets in DataLoader(data.dataset("train", model.tiler), batch_size=6, shuffle=True):
            optimizer.zero_grad()
            model.loss(patches, targets)[0].backward()
            optimizer.step()
    model.finish_training()
    hsizoo.save(model, tmp_path / "model.safetensors")
    scores = hsizoo.evaluate(hsizoo.load(tmp_path / "model.safetensors"), data.scene)
    right = logits(model, data).argmax(1).numpy() == data.split.test.targets
    assert (scores["pixels"]["test"], scores["metrics"]["oa"]) == (len(right), right.mean())


@pytest.mark.parametrize("name", slow_but_for("hmd2", "dpath_ae", "svm"))
def test_a_compiled_model_trains_and_is_saved(name, tmp_path):
    plain, model, data = tiny_model(name), tiny_model(name), tiny_data()
    compiled = torch.compile(model, backend="eager")
    for each in (plain, compiled):
        torch.manual_seed(0)
        quiet_trainer(max_epochs=1, limit_val_batches=0).fit(each, data)
    hsizoo.save(compiled, tmp_path / "model.safetensors")
    assert_close(logits(hsizoo.load(tmp_path / "model.safetensors"), data), logits(plain, data), rtol=0.05, atol=0.05)
    torch.compiler.reset()


@pytest.mark.parametrize("name", slow_but_for("hmd2", "dpath_ae", "ssftt", among=STEPPING))
def test_the_tuner_finds_a_rate_and_leaves_the_weights_as_they_were(name, tmp_path):
    model, data = tiny_model(name, schedule="constant"), tiny_data()
    trainer = quiet_trainer(max_epochs=20, default_root_dir=tmp_path, limit_val_batches=0)
    model.prepare(data)
    before = copy.deepcopy(list(model.parameters()))
    found = Tuner(trainer).lr_find(model, datamodule=data, num_training=16, max_lr=1e-2, early_stop_threshold=None)
    assert len(set(found.results["lr"])) == 16
    assert model.recipe.lr == model.hparams["lr"] == found.suggestion()
    assert_close(list(model.parameters()), before, rtol=0, atol=0)
    trainer.fit_loop.max_epochs = 1
    trainer.fit(model, data)
    assert (trainer.global_step, trainer.optimizers[0].param_groups[0]["lr"]) == (3, found.suggestion())


@pytest.mark.parametrize("name", slow_but_for("hmd2", "dpath_ae", among=STEPPING))
def test_schedulers_step_as_they_are_configured(name):
    class Scheduled(methods()[name]):
        def configure_optimizers(self):
            optimizer = torch.optim.SGD(self.parameters(), 2.0**-10)
            by_step = {"scheduler": StepLR(optimizer, 1, 0.5), "interval": "step"}
            plateau = {"scheduler": ReduceLROnPlateau(optimizer, "max", 0.25, 0, eps=0), "monitor": "falling"}
            return [optimizer], [by_step, plateau]

        def on_train_epoch_end(self):
            self.log("falling", 5.0 - self.current_epoch)

    (trainer := quiet_trainer(max_epochs=3)).fit(tiny_model(name, Scheduled), tiny_data())
    assert trainer.optimizers[0].param_groups[0]["lr"] == 2.0**-10 * 0.5**9 * 0.25**2


def test_gradients_are_clipped():
    norms = []

    def note(optimizer, *_):
        norms.append(torch.nn.utils.get_total_norm([weight.grad for weight in optimizer.param_groups[0]["params"]]))

    hook = LambdaCallback(on_train_start=lambda trainer, _: trainer.optimizers[0].register_step_post_hook(note))
    quiet_trainer(gradient_clip_val=1e-3, callbacks=[hook]).fit(tiny_model("hmd2"), tiny_data())
    assert_close(torch.stack(norms), torch.full((6,), 1e-3))


def test_stochastic_weight_averaging_ends_with_the_mean_of_the_weights():
    seen, model = [], tiny_model("hmd2")
    note = LambdaCallback(on_train_epoch_end=lambda _, model: seen.append(model.extractor.u3.detach().clone()))
    averaging = StochasticWeightAveraging(0.01, swa_epoch_start=2, device=None)
    quiet_trainer(max_epochs=4, callbacks=[note, averaging]).fit(model, tiny_data())
    assert_close(model.extractor.u3.detach(), torch.stack(seen[:3]).mean(0))


def test_editing_the_shared_loss_changes_hmd(monkeypatch):
    def fit():
        quiet_trainer().fit(model := tiny_model("hmd2", penalty=0), tiny_data())
        return model.history[0]["train/loss"]

    assert fit() < 5
    monkeypatch.setattr(PatchMethod, "loss", lambda self, patches, _: (self(patches).sum() * 0 + 7, None))
    assert fit() == 7


def test_code_that_asks_the_trainer_takes_the_stock_loop_even_inside_the_zoo(monkeypatch, blocks):
    def loss(self, patches, targets):
        self.log("step", float(self.global_step))
        return self(patches).square().mean(), None

    loss.__module__ = PatchMethod.__module__
    monkeypatch.setattr(PatchMethod, "loss", loss)
    (trainer := quiet_trainer()).fit(tiny_model("hmd2"), tiny_data())
    assert not blocks
    assert trainer.global_step == 6
    assert "looks at the Trainer" in trainer.lightning_module.loop.reason


@pytest.mark.parametrize("vouches", [False, True])
def test_own_code_takes_the_fast_loop_only_if_its_class_vouches_for_it(vouches, blocks, caplog):
    class Own(HMD2):
        plain_steps = vouches

        def features(self, patches):
            return super().features(patches).square().add(1).log()

    with caplog.at_level("INFO", "hsizoo"):
        quiet_trainer().fit(tiny_model("hmd2", Own), tiny_data())
    assert bool(blocks) == vouches
    assert ("takes the fast loop" if vouches else "own loop, since Own.features is your own code") in caplog.text


@pytest.mark.parametrize(
    ("callback", "fast"), [(TQDMProgressBar(), True), (ModelCheckpoint(), True), (LearningRateMonitor("step"), False)]
)
def test_lightnings_default_callbacks_keep_the_fast_loop(callback, fast, blocks, tmp_path):
    options = {"enable_progress_bar": True, "enable_checkpointing": True, "logger": CSVLogger(tmp_path)}
    quiet_trainer(callbacks=[callback], **options).fit(tiny_model("hmd2"), tiny_data())
    assert bool(blocks) == fast


def test_a_hook_that_a_callback_adds_later_ends_the_fast_loop(blocks):
    def add_hook(trainer, model):
        if trainer.current_epoch == 1:
            model.head.register_forward_hook(lambda *_: steps.append(trainer.global_step))

    steps, model = [], tiny_model("hmd2", refresh_batch_norm=False)
    quiet_trainer(callbacks=[LambdaCallback(on_train_epoch_start=add_hook)], limit_val_batches=0).fit(
        model, tiny_data()
    )
    assert (len(blocks), steps) == (1, [3, 4, 5])


def test_without_the_private_names_the_weights_are_the_same(monkeypatch, blocks):
    def fit():
        quiet_trainer().fit(model := tiny_model("hmd2"), tiny_data())
        return model.extractor.state_dict()

    expected = fit()
    blocks.clear()
    monkeypatch.setattr(compat, "_COUNTERS", lambda loop: loop.renamed)
    monkeypatch.setattr(compat, "_LAYER_HOOKS", ("_renamed",))
    monkeypatch.delattr(torch, "batch_norm_update_stats")
    assert_close(fit(), expected, rtol=0, atol=1e-3)
    assert not blocks


def test_a_batch_norm_that_is_held_in_evaluation_mode_keeps_its_statistics():
    model = tiny_model("hmd2")
    model.head[1].eval()
    quiet_trainer().fit(model, tiny_data())
    assert not model.head[1].running_mean.any()
    assert model.head[5].running_mean.any()


def test_a_trainer_takes_ordinary_dataloaders():
    model, data = tiny_model("hmd2"), tiny_data()
    with pytest.raises(hsizoo.InputError, match="prepare"):
        data.dataset("train", model.tiler)
    model.prepare(data)
    quiet_trainer().fit(model, *(DataLoader(data.dataset(part, model.tiler), 6) for part in ("train", "val")))
    assert model.history[1].keys() == {"epoch", "train/loss", "train/oa", "val/loss", "val/oa"}
    assert model.predict_scene(toy_arrays()[0]).all()
