"""What every method in conf/model promises."""

import dataclasses
import inspect

import numpy as np
import pytest
import torch
from hydra.utils import get_class

import hsizoo
from hsizoo.checkpoint.training_info import pack
from hsizoo.configs import options
from hsizoo.data import cube as cube_module
from hsizoo.data.cube import Cube
from hsizoo.data.samples import Samples
from hsizoo.engine.predictor import Predictor
from hsizoo.models import methods
from tests.reference.plain import Patches, patch_scores
from tests.zoo import IDS, MODELS, fitted, toy_arrays, yaml_settings


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return fitted(request.param, epochs=1, mixed_precision=False)


@pytest.fixture(scope="module")
def cube():
    """Other ground than the model was trained on, and smaller than most patches."""
    return toy_arrays(rows=5, cols=8, seed=1)[0]


def logits(model, cube, wanted=None, embed=False):
    rows, cols = np.nonzero(np.ones(cube.shape[:2]) if wanted is None else wanted)
    pixels, of_features = Samples.at(rows, cols, 0 * rows), (lambda features: features) if embed else None
    outputs = Predictor(model).outputs_at([Cube.from_array(cube)], pixels, of_features=of_features)
    image = np.full((*cube.shape[:2], outputs.shape[1]), np.nan, np.float32)
    image[rows, cols] = outputs
    return image


def assert_same(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-3)


def test_every_method_has_a_config():
    assert {name for name, method in methods().items() if method.__module__.startswith("hsizoo.")} == set(MODELS)


@pytest.mark.parametrize("name", MODELS)
def test_the_config_has_the_python_defaults(name):
    settings = yaml_settings(name)
    method = get_class(settings.pop("_target_"))
    defaults = dataclasses.asdict(method.recipe)
    for ancestor in reversed(method.__mro__):
        arguments = inspect.signature(ancestor.__init__).parameters.values()
        defaults |= {one.name: one.default for one in arguments if one.default is not one.empty}
    as_yaml = {key: list(value) if isinstance(value, tuple) else value for key, value in defaults.items()}
    assert method.name == name
    assert options("model")[name], "the first comment describes the model in `hsizoo list`"
    assert settings == {key: as_yaml[key] for key in settings}


def test_every_pixel_gets_one_of_the_users_ids(model, cube):
    labels = model.predict_scene(cube)
    assert labels.shape == cube.shape[:2]
    assert set(np.unique(labels)) <= set(IDS)


def test_tile_scores_equal_patch_scores(model, cube):
    everywhere = Samples.of(np.zeros(cube.shape[:2], int))
    expected = patch_scores(model, Patches(model, cube, everywhere), batch_size=16)
    assert_same(logits(model, cube).reshape(expected.shape), expected)


def test_tiles_leave_no_seams_even_around_gaps(model, cube, monkeypatch):
    cube = cube.copy()
    cube[1:4, 2:5] = np.nan
    cube[0, 7, 3] = np.inf
    whole = logits(model, cube)
    monkeypatch.setattr(cube_module, "TILE_VALUES", 10 * cube.shape[2])
    assert len(list(cube_module.windows(Cube.from_array(cube)))) > 3
    assert_same(logits(model, cube), whole)
    np.testing.assert_array_equal(np.isfinite(whole).all(-1), np.isfinite(cube).all(-1))


def test_a_pixel_does_not_depend_on_the_rest_of_its_batch(model, cube):
    wanted = np.zeros(cube.shape[:2], bool)
    wanted[3, 4] = True
    assert_same(logits(model, cube, wanted)[3, 4], logits(model, cube)[3, 4])


def test_features_are_given_for_every_pixel(model, cube):
    assert np.isfinite(logits(model, cube, embed=True)).all()


def test_a_checkpoint_gives_the_same_scores(model, cube, tmp_path):
    hsizoo.save(model, tmp_path / "model.safetensors")
    loaded = hsizoo.load(tmp_path / "model.safetensors")
    assert (type(loaded), pack(loaded)[0]) == (type(model), pack(model)[0])
    torch.testing.assert_close(pack(loaded)[1], pack(model)[1], rtol=0, atol=0)
    np.testing.assert_array_equal(logits(loaded, cube), logits(model, cube))


def test_prediction_refits_nothing(model, cube):
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    model.predict_scene(cube * 10)
    torch.testing.assert_close(dict(model.state_dict()), before, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["hmd2", "cnn2d", "ssftt", "res_ae3d"])
def test_augmenting_changes_training_repeatably_and_leaves_scoring_alone(name, cube):
    plain, turned, again = (fitted(name, epochs=1, augment=augment) for augment in (False, True, True))
    assert plain.history != turned.history == again.history
    np.testing.assert_array_equal(logits(turned, cube), logits(turned, cube))
