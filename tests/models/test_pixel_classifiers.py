"""lda, sam and random_forest against their textbook forms."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier

import hsizoo
from hsizoo.data.samples import Samples
from hsizoo.models.classical.sam import SHARPNESS

RNG = np.random.default_rng(0)
X, PROBES = (RNG.normal(3, 1, (count, 7)).astype(np.float32) for count in (600, 300))


def logits(name, targets, **settings):
    model = hsizoo.create_model(name, 7, 4, **settings)
    arrays = model.fit_arrays(X, Samples.of_spectra(targets))
    model.head.load_state_dict({key: torch.tensor(array) for key, array in arrays.items()})
    return model.head, model.head(torch.from_numpy(PROBES))


@pytest.mark.parametrize("present", [[0, 1, 2, 3], [1, 3], [0, 2, 3]])
def test_lda_gives_scikit_learns_posteriors(present):
    targets = np.take(present, X[:, : len(present)].argmax(1))
    expected = LinearDiscriminantAnalysis("lsqr", 0.01).fit(X.astype(float), targets).predict_proba(PROBES)
    assert_allclose(logits("lda", targets)[1].softmax(1)[:, present], expected, atol=1e-4)


def test_the_forest_votes_as_scikit_learns_by_either_descent():
    targets = RNG.choice([0, 1, 3], len(X))
    expected = RandomForestClassifier(20, random_state=0).fit(X, targets).predict_proba(PROBES)
    head, found = logits("random_forest", targets, trees=20)
    assert head.depth > 16
    assert_allclose(found.exp()[:, [0, 1, 3]], expected, atol=1e-5)
    assert_array_equal(head._descend_to_the_end(torch.from_numpy(PROBES)), head._descend(torch.from_numpy(PROBES)))


@pytest.mark.parametrize(("name", "value"), [("child", 10**6), ("child", 0), ("feature", 7), ("target", -1)])
def test_a_damaged_forest_is_refused(name, value):
    head, _ = logits("random_forest", X[:, :4].argmax(1), trees=2)
    state = {key: array.clone() for key, array in head.state_dict().items()}
    state[name][3] = value
    with pytest.raises(ValueError, match="The forest"):
        head.load_state_dict(state)


@pytest.mark.parametrize("references", ["each", "mean"])
def test_sam_gives_the_smallest_angle_to_each_class(references):
    targets = RNG.choice([0, 1, 3], len(X))
    found = logits("sam", targets, references=references)[1] / -SHARPNESS
    for target in (0, 1, 3):
        own = X[targets == target].astype(float)
        own = own.mean(0, keepdims=True) if references == "mean" else own
        cosines = PROBES @ own.T / np.outer(np.linalg.norm(PROBES, axis=1), np.linalg.norm(own, axis=1))
        assert_allclose(found[:, target], np.arccos(cosines.max(1)), atol=1e-4)
    assert_allclose(found[:, 2], np.pi, atol=1e-3)


def test_many_labels_are_thinned_but_no_class_away(caplog):
    samples = Samples.of_spectra((np.arange(200_000) < 3).astype(int))
    kept = hsizoo.create_model("random_forest", 7, 2).choose_samples(samples)
    assert (round(len(kept), -3), kept.targets.sum()) == (50_000, 3)
    assert "of the 200000 training pixels" in caplog.text
