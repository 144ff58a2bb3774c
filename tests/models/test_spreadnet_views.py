import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

from hsizoo.models.spreadnet.views import GaussianWithDistance, Moments


@pytest.fixture
def samples():
    torch.manual_seed(0)
    return torch.randn(40, 6), torch.arange(40) % 4, torch.rand(40) + 0.5


def test_kernel_ridge_equals_scikit_learn_and_fades_far_from_its_data(samples):
    from sklearn.kernel_ridge import KernelRidge

    (codes, targets, weights), others = samples, torch.randn(9, 6)
    ours = GaussianWithDistance(6, 4, gamma=4, whitening=0.5)
    ours.place(codes, 100)
    coefficients, bias = Moments.of(ours.features(codes), targets, weights, 4).ridge(0.01, ours.gram())
    ours.store(weights=coefficients, bias=bias)
    deviation = codes.std(0, correction=0)
    theirs = KernelRidge(0.01, kernel="rbf", gamma=4 / (2 * deviation.sum().item()))
    expected = theirs.fit(codes / deviation.sqrt(), F.one_hot(targets), weights).predict(others / deviation.sqrt())
    np.testing.assert_allclose(ours(others)[:, :4], expected, atol=2e-3)
    assert ours(codes)[:, 4].abs().max() < 1e-3
    far = ours(others + 30)
    assert far[:, :4].abs().max() < 1e-6
    assert far[:, 4].min() > 100


def test_the_discriminant_equals_scikit_learn_and_rules_out_a_class_without_samples(samples):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    codes, targets, _ = samples
    coefficients, bias = Moments.of(codes, targets, torch.ones(40), 5).discriminant(0.1)
    ours = (codes.double() @ coefficients + bias).softmax(1)
    theirs = LinearDiscriminantAnalysis("lsqr", shrinkage=0.1).fit(codes, targets)
    np.testing.assert_allclose(ours[:, :4], theirs.predict_proba(codes), atol=1e-5)


def test_moments_less_those_of_some_samples_are_those_of_the_rest(samples):
    whole, some, rest = (
        Moments.of(*(column[part] for column in samples), 4) for part in (slice(40), slice(9), slice(9, 40))
    )
    assert_close(vars(whole - some), vars(rest))
