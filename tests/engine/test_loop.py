"""Several steps to a training_step must be the same training as Lightning's own loop gives."""

import copy

import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from torch.testing import assert_close
from torch.utils.data import DataLoader

import hsizoo
from hsizoo.data.datamodule import chunks
from hsizoo.engine.fast import loop as fast_loop
from hsizoo.engine.fast.loop import flush_moments
from hsizoo.models.tensor import HMD2
from tests.reference.plain import Patches, PlainModule
from tests.reference.tensor import LiteralNet
from tests.zoo import BANDS, fitted, quiet_trainer, small_model, toy_arrays, toy_scene


def assert_identical(one, other):
    assert_close(one.state_dict(), other.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "optimizer", "decay"), [("hmd2", "Adam", 0), ("cp", "AdamW", 1), ("tt", "NAdam", 0), ("cnn2d", "AdamW", 1)]
)
def test_training_equals_the_plain_loop_on_the_literal_network(name, optimizer, decay):
    data = hsizoo.SceneDataModule(toy_scene(), hsizoo.RandomSplit(0.5))
    model = small_model(name, batch_size=8, refresh_batch_norm=False, optimizer=optimizer.lower(), weight_decay=decay)
    model.double().prepare(data)
    twin = copy.deepcopy(model)
    torch.manual_seed(0)
    trainer = quiet_trainer(max_epochs=1)
    trainer.fit(model, data)

    batches = [batch.tolist() for batch in data.train_dataloader().sampler]
    patches = Patches(twin, toy_arrays()[0], data.split.train)
    loader = DataLoader(patches, batch_sampler=batches, generator=torch.Generator())
    torch.manual_seed(0)
    plain = quiet_trainer(max_epochs=1)
    plain.fit(PlainModule(LiteralNet(twin), getattr(torch.optim, optimizer), lr=1e-3, weight_decay=decay), loader)
    assert trainer.global_step == plain.global_step == 8
    assert_close(list(model.parameters()), list(twin.parameters()), rtol=0, atol=1e-6)


def test_the_seed_decides_the_result_and_the_block_size_does_not(monkeypatch):
    first = fitted("hmd2", batch_size=4)
    monkeypatch.setattr(fast_loop, "BLOCK", 1)
    assert_identical(first, fitted("hmd2", batch_size=4))
    assert not torch.equal(first.extractor.u3, fitted("hmd2", batch_size=4, seed=1).extractor.u3)


@pytest.mark.parametrize("settings", [{"batch_size": 4}, {"batch_size": 2, "accumulate": 3}])
def test_a_last_batch_of_one_joins_the_one_before(settings):
    model = fitted("hmd2", split=hsizoo.CountSplit(3), **settings)
    assert model.history[-1]["train/loss"] > 0
    assert [len(batch) for batch in chunks(torch.arange(9), 4)] == [4, 5]


def test_accumulated_batches_give_the_gradient_of_one_large_batch_of_a_subclasss_own_loss():
    class Own(HMD2):
        def loss(self, patches, targets):  # without batch norm or dropout, which see the batch
            return (patches.mean((1, 2)) @ self.extractor.u3 - targets[:, None]).square().mean(), None

    def support(**recipe):
        torch.manual_seed(0)
        model = Own(BANDS, 3, patch=7, **recipe)
        quiet_trainer().fit(model, hsizoo.SceneDataModule(toy_scene(), hsizoo.CountSplit(12)))
        return model.extractor.u3

    assert_close(support(batch_size=12), support(batch_size=4, accumulate=3))


def test_frozen_weights_stay():
    model = small_model("hmd2", init="random")
    before = model.extractor.u3.requires_grad_(False).clone()
    quiet_trainer().fit(model, hsizoo.SceneDataModule(toy_scene(), hsizoo.RandomSplit()))
    assert torch.equal(model.extractor.u3, before)


def test_only_moments_on_their_way_to_subnormal_numbers_are_flushed():
    weight = torch.nn.Parameter(torch.ones(2))
    optimizer, weight.grad = torch.optim.Adam([weight]), torch.tensor([1e-6, -1e-30])
    optimizer.step()
    flush_moments(optimizer)
    assert optimizer.state[weight]["exp_avg"].tolist() == [pytest.approx(1e-7), 0]


def test_a_diverged_loss_stops_with_a_message():
    with pytest.raises(hsizoo.InputError, match="diverged"):
        fitted("hmd2", lr=1e20, epochs=5)


def test_class_weights_give_each_class_the_same_share_of_the_loss():
    model = fitted("mean_spectrum", class_weights=True)
    shares = model.class_weights * torch.as_tensor(model.trainer.datamodule.split.train.targets).bincount()
    assert_close(shares, shares.mean().expand(3))
    assert not torch.equal(model.head[0].weight, fitted("mean_spectrum").head[0].weight)


def test_batch_norm_is_recomputed_unless_switched_off():
    fresh, stale = fitted("hmd2", batch_size=64), fitted("hmd2", batch_size=64, refresh_batch_norm=False)
    assert_close(list(fresh.parameters()), list(stale.parameters()), rtol=0, atol=0)
    patches = torch.stack([patch for patch, _ in Patches(fresh, toy_arrays()[0], fresh.trainer.datamodule.split.train)])
    assert_close(fresh.norm.running_mean, patches.mean((0, 1, 2)))
    assert not torch.allclose(stale.norm.running_var, fresh.norm.running_var, rtol=0.01)


@pytest.mark.parametrize(("schedule", "factor"), [("constant", 1), ("cosine", 0), ("step", 0.9**4)])
def test_schedules(schedule, factor):
    model = fitted("mean_spectrum", epochs=4, schedule=schedule)
    assert model.trainer.optimizers[0].param_groups[0]["lr"] == pytest.approx(1e-3 * factor)


def test_lightnings_own_callbacks_checkpoints_and_limits_work(tmp_path):
    def fit(epochs, path=None, **options):
        torch.manual_seed(0)
        data = hsizoo.SceneDataModule(toy_scene(), hsizoo.RandomSplit(0.5, val_fraction=0.2))
        model, trainer = small_model("hmd2", batch_size=8), quiet_trainer(max_epochs=epochs, **options)
        trainer.fit(model, data, ckpt_path=path, weights_only=True)
        return model

    saver = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    whole = fit(3, callbacks=[saver], enable_checkpointing=True)
    resumed = fit(3, tmp_path / "epoch=0.ckpt")
    assert_identical(whole, resumed)
    assert resumed.history == whole.history

    reloaded = HMD2.load_from_checkpoint(tmp_path / "epoch=2.ckpt", weights_only=True)
    assert (reloaded.predict_scene(toy_arrays()[0]) == whole.predict_scene(toy_arrays()[0])).all()
    assert fit(9, callbacks=[EarlyStopping("val/loss", min_delta=10, patience=2)]).current_epoch == 3
    assert fit(9, max_steps=10).global_step == 10
    assert whole.trainer.test(whole, whole.trainer.datamodule, verbose=False)[0]["test/oa"] > 0.5


@pytest.mark.parametrize("name", ["hmd2", "cnn2d", "cnn3d"])
def test_the_trainers_mixed_precision_learns(name):
    torch.manual_seed(0)
    model = small_model(name, batch_size=8, lr=0.01)
    quiet_trainer(max_epochs=4, precision="bf16-mixed").fit(
        model, hsizoo.SceneDataModule(toy_scene(), hsizoo.RandomSplit())
    )
    assert model.history[-1]["train/loss"] < 0.8 * model.history[0]["train/loss"]


def test_a_model_for_another_scene_is_refused():
    with pytest.raises(hsizoo.InputError, match="built for 50 bands"):
        quiet_trainer().fit(small_model("hmd2", bands=50), hsizoo.SceneDataModule(toy_scene(), hsizoo.RandomSplit()))
