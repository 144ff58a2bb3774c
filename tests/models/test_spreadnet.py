import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import hsizoo
from hsizoo.data.cube import Cube
from hsizoo.engine.predictor import Predictor
from hsizoo.models.spreadnet.experts import EXPERTS, PIXEL, WIDE, fit_weights
from hsizoo.models.spreadnet.model import SpreadNet, _main_windows
from hsizoo.models.spreadnet.views import LEAST_SPACING
from tests.reference import spreadnet as literal
from tests.zoo import toy_arrays, toy_scene


def solved(scene, split=None, **settings):
    data = hsizoo.SceneDataModule(scene, split or hsizoo.AllSplit())
    model = SpreadNet(data.bands, data.classes, **({"dilations": [1, 2], "prototypes": 32} | settings))
    model.prepare(data)
    model.finish_training()
    return model.eval()


@pytest.fixture(scope="module")
def model():
    return solved(toy_scene(rows=30), hsizoo.RandomSplit(0.3))


@pytest.mark.parametrize("given", [{}, {"reach": 0.7, "prior": 2.0}])
@pytest.mark.parametrize("idle", [[], [0, 2, 3, 4, 7], [1, 2, 4, 5, 6, 7, 8, 9, 10]])
def test_scores_equal_the_literal_form_whichever_experts_are_skipped(model, given, idle):
    model = copy.deepcopy(model).double()
    vars(model).update(given)
    weights = torch.rand(len(EXPERTS) + 1, 2, generator=torch.Generator().manual_seed(0))
    weights[idle] = 0
    state = {"weights": weights, "log_shares": torch.tensor([0.7, 0.2, 0.1]).log()}
    model.head.load_state_dict(model.head.state_dict() | state)
    assert len(model.head.active) == len(EXPERTS) - len(idle)
    image = model.preprocess(torch.from_numpy(toy_arrays(seed=1)[0]).double())
    some = image.unfold(0, model.patch, 1).unfold(1, model.patch, 1).flatten(0, 1).permute(0, 2, 3, 1)
    assert_close(model.image_logits(image[None]).flatten(0, 2), literal.Literal(model)(some))


def test_the_weights_reach_the_bounded_optimum():
    from scipy.optimize import minimize

    torch.manual_seed(0)
    targets, shares, usual = torch.arange(300) % 3, torch.rand(300), torch.full((3,), 0.3)
    scores = torch.randn(300, 3, 3) + F.one_hot(targets)[..., None] * torch.tensor([1.0, 0.3, -1.0])

    def loss(weights):
        errors = F.cross_entropy(scores.double() @ torch.tensor(weights), targets, reduction="none")
        return np.average(errors, weights=shares) + 0.005 * np.square(weights - 0.3).sum()

    best = minimize(loss, usual, bounds=[(0, None)] * 3)
    weights, least = fit_weights(scores, torch.zeros(3), targets, shares, usual, 0.01)
    assert weights.tolist() == pytest.approx(best.x, abs=5e-3)
    assert (weights[2], least) == (0, pytest.approx(best.fun, abs=1e-4))


def test_it_looks_far_in_noisy_fields_and_at_the_pixel_where_classes_mingle():
    rng, shares = np.random.default_rng(0), []
    for index in (np.kron(np.arange(9).reshape(3, 3) % 2, np.ones((12, 12), int)), rng.integers(2, size=(36, 36))):
        cube = 100 + index[..., None] * rng.choice([-0.6, 0.6], 8) + rng.normal(size=(36, 36, 8))
        weights = solved(hsizoo.Scene.from_arrays(cube, index + 1), hsizoo.CountSplit(100)).head.weights[:-1, 0]
        shares.append(np.bincount([expert.scale for expert in EXPERTS], weights / weights.sum()))
    assert shares[0][PIXEL] < 0.3 < shares[0][WIDE]
    assert shares[1][WIDE] < 0.2 < 0.6 < shares[1][PIXEL]


def test_shade_that_no_training_pixel_shows_changes_no_label(model):
    cube, labels = toy_arrays(seed=1)
    assert (model.predict_scene(0.6 * cube) == labels)[labels > 0].all()


def test_the_choices_name_each_window_and_what_was_given(model):
    for where in ("near", "far"):
        shares = model.choices()[where]["by_window"]
        assert (list(shares), sum(shares.values())) == (["1x1", "3x3", "7x7"], pytest.approx(1))
    given = solved(toy_scene(), reach=40, prior=0).choices()
    assert (given["prior"], given["reach"]) == (0, 40)


@pytest.mark.parametrize(
    ("shares", "words"),
    [
        ({"1x1": 1}, "on single pixels"),
        ({"1x1": 0.7, "3x3": 0.3, "21x21": 0}, "mostly on single pixels"),
        ({"1x1": 0.2, "3x3": 0.3, "21x21": 0.5}, "on 21x21 windows and 3x3 windows"),
    ],
)
def test_the_summary_names_the_windows_that_count_most(shares, words):
    assert _main_windows(shares) == words


def scores(model, cube):
    ((_, logits),) = Predictor(model).predict_tiles(Cube.from_array(cube))
    return logits.view(*cube.shape[:2], -1)


def test_a_pixel_sees_exactly_its_margin(model):
    cube = toy_arrays(rows=15, cols=45, seed=1)[0]
    changed = cube.copy()
    changed[7, 22] = cube[0, 20]
    moved = (scores(model, changed) != scores(model, cube)).any(2).nonzero() - torch.tensor([7, 22])
    assert moved.abs().max() == model.margin == 3


def test_position_and_direction_play_no_part(model):
    cube = toy_arrays(rows=15, cols=14, seed=1)[0]
    whole = scores(model, cube)
    assert_close(scores(model, cube[2:, 1:])[3:, 3:], whole[5:, 4:], rtol=1e-3, atol=1e-3)
    assert_close(scores(model, np.rot90(cube)), whole.rot90(), rtol=1e-3, atol=1e-3)


def test_a_rare_and_narrow_class_keeps_prototypes_and_its_place_on_the_map():
    cube, labels = toy_arrays(rows=60)
    labels[3:, 8:] = 0
    model = solved(hsizoo.Scene.from_arrays(cube, labels), prototypes=16)
    assert [model.head.views[view].size for view in ("context", "fine", "coarse")] == [16, 8, 8]
    assert (model.predict_scene(cube)[:, 8:] == 9).all()


@pytest.mark.parametrize("per_class", [1, 2])
def test_a_label_or_two_of_each_class_will_do(per_class):
    cube, labels = toy_arrays()
    model = solved(toy_scene(), hsizoo.CountSplit(per_class))
    assert (model.predict_scene(cube) == labels)[labels > 0].all()


def test_saturated_training_pixels_do_not_set_the_kernels_widths():
    cube, labels = toy_arrays(rows=80, cols=30)
    spoilt = cube.copy()
    spoilt[[3, 9], [4, 25]] = 65535
    labels[20:] = 0
    model = solved(hsizoo.Scene.from_arrays(spoilt, labels), prototypes=256)
    assert (model.predict_scene(spoilt)[20:] == labels[0]).mean() > 0.99
    assert model.head.views["context"].spacing > 10 * LEAST_SPACING


@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize("offset", [1, -1])
def test_fewer_bands_than_components_and_no_noise_at_all(bands, offset):
    labels = toy_arrays()[1]
    cube = np.broadcast_to((np.arange(11) * 3 // 11 + offset)[:, None], (12, 11, bands)).astype(np.float32)
    model = solved(hsizoo.Scene.from_arrays(cube, labels), hsizoo.RandomSplit(0.3))
    assert (model.predict_scene(cube) == labels)[labels > 0].all()


def test_the_default_keeps_within_its_budget_and_the_default_gap():
    rng = np.random.default_rng(0)
    scene = hsizoo.Scene.from_arrays(rng.random((24, 24, 200)), rng.integers(1, 17, (24, 24)))
    model = solved(scene, dilations=SpreadNet(200, 16).hparams["dilations"], prototypes=SpreadNet(200, 16).prototypes)
    assert 80_000 < model.count_parameters()["total"] <= 100_000
    assert model.margin == hsizoo.SpatialSplit().gap


@pytest.mark.parametrize("dilations", [3, "12", [0], [1.5], [60, 4]])
def test_bad_dilations_are_refused(dilations):
    with pytest.raises(hsizoo.InputError, match=r"model\.dilations"):
        SpreadNet(10, 3, dilations=dilations)
