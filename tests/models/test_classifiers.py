"""The tensor classifiers give scikit-learn's own predictions, and refuse arrays that no fit can have given."""

import numpy as np
import pytest
import torch
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from hsizoo.models.classical.classifiers import CLASSIFIERS, Classifiers

WIDTH = 6


def theirs(kind):
    return {"knn": KNeighborsClassifier(), "svm": SVC(C=100), "tree": DecisionTreeClassifier(random_state=0)}[kind]


def overlapping(present, count, seed, offset=0.0):
    rng = np.random.default_rng(seed)
    targets = np.resize(present, count)
    centres = np.random.default_rng(9).normal(size=(max(present) + 1, WIDTH))
    return (offset + centres[targets] + rng.normal(size=(count, WIDTH))).astype(np.float32), targets


def ours(kind, codes, targets, classes=7):
    return Classifiers(WIDTH, classes).fit(kind, torch.from_numpy(codes), torch.from_numpy(targets))


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize(
    ("present", "count", "offset"),
    [
        (range(7), 700, 0),
        ([0, 1], 90, 0),
        ([2, 5], 33, 0),
        ([0, 3, 4, 6], 300, 0),
        (range(7), 300, 1000),
        ([1, 2], 5, 0),
    ],
)
def test_predictions_equal_scikit_learns(kind, present, count, offset):
    codes, targets = overlapping(present, count, 0, offset)
    queries = np.concatenate([codes, overlapping(present, 2000, 1, offset)[0]])
    logits = ours(kind, codes, targets)(torch.from_numpy(queries))
    reference = theirs(kind).fit(codes, targets)
    np.testing.assert_array_equal(logits.argmax(1), reference.predict(queries))
    assert logits.isfinite().all()
    if kind != "svm":
        np.testing.assert_allclose(logits.softmax(1)[:, list(present)], reference.predict_proba(queries), atol=1e-5)


@pytest.mark.parametrize(("count", "k"), [(64, 64), (65, 60), (513, 100), (4100, 1)])
def test_any_number_of_neighbours_is_found_at_every_depth_of_the_search(count, k):
    (codes, targets), queries = overlapping(range(7), count, 0), overlapping(range(7), 200, 1)[0]
    head = Classifiers(WIDTH, 7, k).fit("knn", torch.from_numpy(codes), torch.from_numpy(targets))
    expected = KNeighborsClassifier(k).fit(codes, targets).predict_proba(queries)
    np.testing.assert_allclose(head(torch.from_numpy(queries)).softmax(1), expected, atol=1e-5)


def test_svm_logits_are_twice_the_worst_margins():
    codes, targets = overlapping([0, 1], 80, 0)
    margin = SVC(C=100).fit(codes, targets).decision_function(codes)
    logits = ours("svm", codes, targets, classes=2)(torch.from_numpy(codes))
    np.testing.assert_allclose(logits, np.stack([-2 * margin, 2 * margin], 1), atol=2e-3)


def test_a_code_on_a_trees_threshold_goes_scikit_learns_way():
    codes, targets = overlapping(range(7), 400, 0)
    reference = theirs("tree").fit(codes, targets)
    edges = np.repeat(reference.tree_.threshold.astype(np.float32)[:, None], WIDTH, 1)
    queries = np.concatenate([np.where(np.eye(WIDTH)[n], edges, codes[: len(edges)]) for n in range(WIDTH)])
    predicted = ours("tree", codes, targets)(torch.from_numpy(queries)).argmax(1)
    np.testing.assert_array_equal(predicted, reference.predict(queries))


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_identical_codes_and_fewer_than_k_of_them_still_classify(kind):
    head = ours(kind, np.ones((2, WIDTH), np.float32), np.array([1, 4]))
    assert set(head(torch.randn(9, WIDTH)).argmax(1).tolist()) <= {1, 4}


def test_the_batches_bound_the_memory(monkeypatch):
    head, sizes = ours("knn", *overlapping(range(7), 700, 0)), []
    outputs = head.outputs
    head.outputs = lambda codes: sizes.append(len(codes)) or outputs(codes)
    monkeypatch.setattr("hsizoo.layers.classifiers.CPU_VALUES", 7000)
    assert len(head(torch.randn(100, WIDTH))) == 100
    assert max(sizes) <= 10


@pytest.mark.parametrize(
    ("kind", "name", "place", "value"),
    [
        ("knn", "targets", 3, 7),
        ("knn", "targets", 3, -1),
        ("svm", "counts", 0, 10**6),
        ("svm", "counts", 0, -1),
        ("svm", "gamma", (), -1.0),
        ("tree", "branches", (1, 0), 0),
        ("tree", "branches", (0, 1), 0),
        ("tree", "branches", (0, 1), 10**6),
        ("tree", "branches", (0, 0), -1),
        ("tree", "feature", 0, WIDTH),
    ],
)
def test_damaged_arrays_are_refused(kind, name, place, value):
    arrays = ours(kind, *overlapping(range(7), 200, 0)).state_dict()
    arrays[name][place] = value
    with pytest.raises(ValueError, match=r"no class|add up|tree"):
        Classifiers(WIDTH, 7).empty(kind).load_state_dict(arrays)


@pytest.mark.parametrize(("kind", "name"), [("knn", "targets"), ("svm", "weights"), ("tree", "shares")])
def test_arrays_of_unequal_length_are_refused(kind, name):
    arrays = ours(kind, *overlapping(range(7), 200, 0)).state_dict()
    with pytest.raises((RuntimeError, ValueError), match=r"size mismatch|no class|add up|tree"):
        Classifiers(WIDTH, 7).empty(kind).load_state_dict(arrays | {name: arrays[name][:-1]})
