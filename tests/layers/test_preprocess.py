import numpy as np
import pytest
import torch
from sklearn import decomposition, preprocessing

from hsizoo.layers.preprocess import PCA, MinMax, Standardise


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (Standardise(8), preprocessing.StandardScaler()),
        (MinMax(8), preprocessing.MinMaxScaler()),
        (PCA(8, 3), decomposition.PCA(3, whiten=True)),
        (PCA(8, 3, whiten=False), decomposition.PCA(3)),
    ],
)
def test_preprocessing_equals_scikit_learns_and_ignores_an_unused_band(ours, theirs):
    rng = np.random.default_rng(0)
    spectra = rng.normal(size=(200, 7)) @ rng.normal(size=(7, 7)) + 10
    padded = torch.from_numpy(np.column_stack([spectra, np.full(200, np.nan)])).float()
    ours.fit(padded, torch.arange(8) < 7)
    expected = theirs.fit_transform(spectra)
    np.testing.assert_allclose(ours(padded)[:, : expected.shape[1]], expected, atol=1e-4)
    assert ours(padded).isfinite().all()
