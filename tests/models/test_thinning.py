import numpy as np
import pytest

from hsizoo.data.splits.parts import thinned
from hsizoo.models.classical import classifiers, linear
from tests.zoo import fitted


def test_thinning_keeps_a_small_class_whole():
    targets = np.repeat([0, 1, 2], [9000, 3000, 7])
    sizes = np.bincount(targets[thinned(targets, 2000, 0, "It")])
    assert (sizes.sum(), sizes[2]) == (2000, 7)
    assert 2 < sizes[0] / sizes[1] < 3.5


@pytest.mark.parametrize(("name", "settings"), [("svm", {}), ("pca", {"classifier": "svm", "balance": False})])
def test_an_svm_thins_many_labels_and_says_so(name, settings, monkeypatch, caplog):
    for module in (classifiers, linear):
        monkeypatch.setattr(module, "MAX_SVM_SAMPLES", 9)
    assert fitted(name, epochs=1, **settings).head.size <= 9
    assert "The SVM learns from 9 of the 38 training pixels" in caplog.text
