import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn import metrics

from hsizoo.data.labels import Legend
from hsizoo.data.samples import Samples
from hsizoo.evaluation.leakage import leakage
from hsizoo.evaluation.metrics import accuracy


@given(st.integers(0, 999))
def test_scores_equal_scikit_learns_over_the_classes_in_the_test_set(seed):
    rng = np.random.default_rng(seed)
    targets = rng.choice([0, 1, 3], 60, p=[0.6, 0.3, 0.1])
    predicted = np.where(rng.random(60) < 0.6, targets, rng.integers(0, 5, 60))
    scores = accuracy(predicted, targets, Legend.of([1, 2, 10, 11, 12]))
    present = {"labels": np.unique(targets), "average": "macro"}
    assert scores["oa"] == pytest.approx(metrics.accuracy_score(targets, predicted))
    assert scores["aa"] == pytest.approx(metrics.recall_score(targets, predicted, **present), abs=1e-6)
    assert scores["f1"] == pytest.approx(metrics.f1_score(targets, predicted, **present), abs=1e-6)
    assert scores["kappa"] == pytest.approx(metrics.cohen_kappa_score(targets, predicted), abs=1e-6)
    assert scores["confusion"] == metrics.confusion_matrix(targets, predicted, labels=range(5)).tolist()
    assert scores["per_class"][2] == {"id": 10, "name": "class 10", "test_pixels": 0} | dict.fromkeys(
        ["recall", "precision", "f1"]
    )


def test_kappa_of_a_single_class_is_undefined():
    assert accuracy(np.zeros(4, int), np.zeros(4, int), Legend.of([1, 2]))["kappa"] is None


@given(st.integers(0, 6))
def test_leakage_equals_a_search_over_all_pairs(margin):
    rng = np.random.default_rng(margin)
    train, test = (Samples.at(*rng.integers(0, 60, (2, n)), rng.integers(0, 3, n)) for n in (20, 200))
    figures = leakage(train, test, margin)
    points = test.table[:2].T, train.table[:2].T
    assert figures["overlap"] == (cdist(*points, "chebyshev").min(1) <= margin).mean()
    distances = cdist(*points)
    right = np.where(distances == distances.min(1, keepdims=True), train.targets == test.targets[:, None], np.nan)
    assert np.nanmin(right, 1).mean() <= figures["position_only_oa"] <= np.nanmax(right, 1).mean()  # ties


def test_a_list_of_spectra_has_no_leakage_figures():
    pixels = Samples.of_spectra(np.zeros(9, int))
    assert leakage(pixels[:4], pixels[4:], 0) is None
