import hashlib

import numpy as np
import pytest
import torch

from hsizoo import (
    AllSplit,
    InputError,
    RandomSplit,
    Scene,
    SceneDataModule,
    SpatialSplit,
    evaluate,
    fine_tuning,
    load,
    save,
)
from hsizoo.layers.classifiers import Fitted
from hsizoo.recognition.training import recognise
from tests.zoo import BANDS, MODELS, fitted, quiet_trainer, toy_arrays, toy_scene


def other_ground(ids=(5, 9, 1), names=None, gain=1.1, **details):
    """Another flight, whose stripes have these ids and whose first two rows are class 12."""
    cube, labels = toy_arrays(seed=1)
    labels = np.select([labels == old for old in (2, 5, 9)], ids)
    labels[:2] = 12
    return Scene.from_arrays(cube * gain, labels, names=names, **details)


def tuned(*arguments, **settings):
    model, data = fine_tuning(*arguments, **settings)
    quiet_trainer(max_epochs=1).fit(model, data)
    return model, data


FAMILIES = ("hmd2", "cnn2d", "ssftt", "pca", "dpath_ae")


@pytest.mark.parametrize(
    "name", [name if name in FAMILIES else pytest.param(name, marks=pytest.mark.slow) for name in MODELS]
)
def test_every_method_goes_on_to_new_classes(name, tmp_path):
    parent, scene = fitted(name, epochs=1, mixed_precision=False), other_ground()
    save(parent, tmp_path / "parent")
    model, data = fine_tuning(tmp_path / "parent", scene, RandomSplit(0.3))

    patches = torch.rand(4, 2 * model.margin + 1, 2 * model.margin + 1, model.preprocess.channels)
    with torch.no_grad():
        if isinstance(model.head, Fitted):
            assert not model.head.size, "the parent's training spectra must not travel on"
            torch.testing.assert_close(model.eval().features(patches), parent.features(patches))
        else:  # 5 and 9 are the second and third class of both
            torch.testing.assert_close(model.eval()(patches)[:, 1:3], parent(patches)[:, 1:3], rtol=1e-4, atol=1e-4)

    quiet_trainer(max_epochs=1).fit(model, data)
    torch.testing.assert_close(model.preprocess.state_dict(), parent.preprocess.state_dict(), rtol=0, atol=0)
    save(model, tmp_path / "child")
    child = load(tmp_path / "child")
    assert (child.legend.ids, child.info.input_spec.magnitude) == ((1, 5, 9, 12), parent.info.input_spec.magnitude)
    assert child.info.origin == hashlib.sha256((tmp_path / "parent").read_bytes()).hexdigest()
    assert set(np.unique(child.predict_scene(scene.cube))) <= {1, 5, 9, 12}


def test_named_classes_keep_their_weights_under_other_ids(edited, trained, caplog):
    path = edited(lambda metadata, _: metadata.update(class_names=["oat", "rye", "soy"]))
    model, _ = fine_tuning(path, other_ground((2, 5, 9), {2: "soy", 5: "hay", 9: "oat", 12: "road"}))
    new, old = model.head[-1], trained.head[-1]
    assert torch.equal(new.weight[[0, 2]], old.weight[[2, 0]])
    assert torch.equal(new.bias[[0, 2]], old.bias[[2, 0]])
    assert not (new.weight[[1, 3], None] == old.weight).any()
    assert caplog.messages[1:] == ["New classes: hay, road.", "Classes that the model forgets: rye."]


def test_the_recipe_may_change_but_not_the_architecture(checkpoint):
    assert fine_tuning(checkpoint, other_ground(), lr=1e-5, penalty=0.0, rank=5)[0].recipe.lr == 1e-5
    for setting in ({"rank": 4}, {"patch": 9}):
        with pytest.raises(InputError, match=r"architecture comes from the checkpoint, and model\.(rank=4|patch=9) "):
            fine_tuning(checkpoint, other_ground(), **setting)


def test_an_autoencoder_may_change_its_classifier(checkpoint):
    save(fitted("naive_ae", epochs=1), checkpoint)
    for classifier in ("joint", "tree"):
        model, _ = tuned(checkpoint, other_ground(), RandomSplit(), classifier=classifier)
        save(model, checkpoint)
        assert not load(checkpoint).holds_training_spectra


def test_the_cube_must_match(checkpoint, edited):
    cube, labels = toy_arrays(seed=1)
    with pytest.raises(InputError, match="trained on 36 bands"):
        fine_tuning(checkpoint, Scene.from_arrays(cube[..., :30], labels))
    _, data = fine_tuning(checkpoint, Scene.from_arrays(cube / 1e4, labels))
    np.testing.assert_allclose(data.cubes[0].read(), cube, rtol=1e-5)

    centres = np.linspace(400, 900, BANDS)
    edited(lambda metadata, _: metadata.update(wavelengths=centres.tolist()))
    backwards = Scene.from_arrays(cube[..., ::-1] / 1e4, labels, wavelengths=centres[::-1])
    model, data = tuned(checkpoint, backwards, RandomSplit(0.5), scale=1e4)
    np.testing.assert_allclose(data.scene.cube.read(), cube, rtol=1e-5)
    # The pixels are remembered for the scene as the user has it, not as it was matched.
    assert evaluate(model, backwards, scale=1e4)["pixels"]["left_out"] == len(data.split.train)


@pytest.mark.parametrize("rule", [RandomSplit(0.3, seed=1, val_fraction=0.3), SpatialSplit(0.1, gap=1, seed=3)])
def test_what_the_checkpoint_has_learnt_is_never_scored(checkpoint, rule):
    scene = toy_scene(rows=30)
    save(parent := fitted("hmd0", scene, RandomSplit(0.05)), checkpoint)
    seen, gap = parent.trainer.datamodule.split.train, getattr(rule, "gap", 0)
    model, data = tuned(checkpoint, scene, rule)
    assert len(data.split.test) == (~rule(scene).test.near(seen, gap)).sum() < len(rule(scene).test)
    assert not (data.split.test + data.split.val).near(seen, gap).any()
    assert seen.near(recognise(model.info.hashes, data.prepared.fingerprints).pixels, 0).all()


def test_a_scene_that_was_learnt_whole_can_only_be_trained_on(checkpoint):
    save(fitted("hmd0", split=AllSplit()), checkpoint)
    with pytest.raises(InputError, match="split=all"):
        tuned(checkpoint, toy_scene(), RandomSplit())
    assert tuned(checkpoint, toy_scene(), AllSplit())[0].info.origin


def test_a_loaded_model_is_not_fitted_or_tested_blindly(checkpoint):
    with pytest.raises(InputError, match=r"other classes.*fine_tuning"):
        quiet_trainer().fit(load(checkpoint), SceneDataModule(other_ground((5, 9, 12)), RandomSplit()))
    with pytest.raises(InputError, match="learnt from some of the split's test pixels"):
        quiet_trainer().test(load(checkpoint), SceneDataModule(toy_scene(), RandomSplit(0.3, seed=1)))


def test_the_command_takes_the_model_from_the_checkpoint(hsizoo, toy, result):
    data = [*(argument for argument in toy if not argument.startswith("model")), "split.train_fraction=0.2"]
    hsizoo("train", *data, "model=cp", "model.rank=3", "model.epochs=3", "model.batch_size=16", "hydra.run.dir=a")
    tune = "train", *data, "init_from=a", "seed=1", "hydra.run.dir=b"
    hsizoo(*tune, "model.lr=1e-4", "refit=true")
    first, second, model = result("a"), result("b"), load("b")
    assert (model.name, model.hparams.rank, model.recipe.batch_size, model.recipe.lr) == ("cp", 3, 16, 1e-4)
    assert (second["epochs"], second["config"]["model"]["rank"], second["init_from"]) == (3, 3, model.info.origin)
    assert second["pixels"]["test"] < first["pixels"]["test"]

    assert "holds a cp" in hsizoo(*tune, "model=hmd2", fails=True).err
    assert "model.rank=5" in hsizoo(*tune, "model=cp", "model.rank=5", fails=True).err
    assert "needs init_from" in hsizoo("train", *data, "scale=2", fails=True).err


def test_a_changed_checkpoint_is_another_run(hsizoo, toy, result, edited):
    tune = "train", *toy, "init_from=model.safetensors", "model=hmd1", "hydra.run.dir=run"
    hsizoo(*tune)
    assert "Already finished" in hsizoo(*tune).out
    assert result("run")["epochs"] == 2
    edited(lambda _, tensors: tensors["head.0.bias"].add_(1e-5))
    assert "Already finished" not in hsizoo(*tune).out
