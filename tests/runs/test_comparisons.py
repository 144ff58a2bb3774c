"""Balancing, the other classifiers' scores and the paper's second scoring."""

import numpy as np
import pytest

import hsizoo
from hsizoo.data.splits.rules import BalancedSplit
from hsizoo.reports.run.summary import summarise
from hsizoo.runs.train import train
from tests.zoo import small_model

SIZES = 300, 150, 3


def uneven_scene(sizes=SIZES):
    labels = np.repeat(np.arange(1, 4), sizes)[None]
    cube = np.random.default_rng(0).normal(labels[..., None], 2, (*labels.shape, 12))
    return hsizoo.Scene.from_arrays(cube, labels)


def striped():
    labels = np.tile(np.arange(18) % 3 + 1, (10, 1))
    return hsizoo.Scene.from_arrays(np.random.default_rng(0).normal(labels[..., None], 2, (10, 18, 12)), labels)


def run(name, rule, refit=False, scene=None, **settings):
    data = hsizoo.SceneDataModule(scene or uneven_scene(), rule)
    options = {"accelerator": "cpu", "enable_progress_bar": False, "max_epochs": 3}
    return train(lambda: small_model(name, 12, **settings), data, options, refit=refit, whole_map=False)


def test_a_tiny_class_does_not_shrink_the_others_and_the_summary_says_so():
    result = run("pca", hsizoo.RandomSplit(0.8)).result
    assert (result["balance"]["train"], result["balance"]["used"]) == ([240, 120, 2], [100, 100, 2])
    assert result["pixels"]["test"] == 91
    assert "outside_training" not in result
    assert "kept 202 of 362 training pixels" in summarise(result)
    assert "class 3 (2)" in summarise(result)


@pytest.mark.parametrize(("settings", "used"), [({"balance": False}, 362), ({"balance_floor": 1}, 6)])
def test_the_classifier_gets_the_pixels_that_are_reported(settings, used):
    done = run("raw", hsizoo.RandomSplit(0.8), compare=False, **settings)
    assert done.model.head.size == sum(done.result["balance"]["used"]) == used
    assert not done.result["variants"]


@pytest.mark.parametrize(
    ("sizes", "floor", "expected"), [((300, 150, 120), 100, [108] * 3), (SIZES, 100, [90, 90, 2]), (SIZES, 1, [2] * 3)]
)
def test_the_balanced_split_cuts_first_and_divides_after(sizes, floor, expected):
    split = BalancedSplit(floor=floor)(uneven_scene(sizes))
    assert np.bincount(split.train.targets).tolist() == expected
    assert np.bincount((split.train + split.test).targets).max() == max(floor, min(sizes))
    assert not split.test.near(split.train, 0).any()


def test_a_variant_scores_as_a_run_of_its_own_would():
    results = {kind: run("dpath_ae", BalancedSplit(), classifier=kind).result for kind in ("knn", "svm", "tree")}
    for chosen, result in results.items():
        assert {chosen, *result["variants"]} == set(results)
        for kind, metrics in result["variants"].items():
            assert metrics["confusion"] == results[kind]["metrics"]["confusion"]
            assert result["outside_training"]["variants"][kind] == results[kind]["outside_training"]["metrics"]


def test_each_classifier_is_scored_fold_by_fold():
    results = {
        kind: run("raw", hsizoo.FoldSplit(3, gap=0), scene=striped(), classifier=kind).result
        for kind in ("knn", "tree")
    }
    assert (
        results["knn"]["variants"]["tree"]["fold_oa"] == results["tree"]["folds"]["oa"] != results["knn"]["folds"]["oa"]
    )


def test_the_second_scoring_has_every_label_but_the_learnt_ones_also_under_refit():
    plain, refitted = (run("pca", BalancedSplit(val_fraction=0.1), refit).result for refit in (False, True))
    outside = plain["outside_training"]
    assert outside["pixels"] == np.sum(outside["metrics"]["confusion"]) == sum(SIZES) - 182
    assert refitted["outside_training"] == outside
    assert "at most 100 pixels: 203 in all" in summarise(plain)
    assert "On all 271 labelled pixels outside training: knn OA" in summarise(plain)


def test_any_method_can_take_the_balanced_split():
    result = run("lda", BalancedSplit()).result
    assert "variants" not in result
    assert "outside training: OA" in summarise(result)


def test_without_test_pixels_nothing_is_compared():
    assert run("raw", hsizoo.AllSplit()).result["variants"] == {}
