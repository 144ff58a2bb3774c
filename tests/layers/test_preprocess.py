import numpy as np
import pytest
import torch
from sklearn import decomposition, preprocessing

from hsizoo.data.cube import Cube
from hsizoo.layers import preprocess
from hsizoo.layers.preprocess import MNF, NOISE_FLOOR, PCA, MinMax, Standardise
from hsizoo.preprocessing.statistics import CubeSample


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


def test_mnf_makes_the_noise_white_and_puts_a_faint_smooth_pattern_first(monkeypatch):
    monkeypatch.setattr(preprocess, "EDGE", 1e6)
    rng = np.random.default_rng(0)
    pattern = np.sin(np.arange(60) / 6)[:, None, None] * np.ones((60, 50, 1))
    cube = np.concatenate([rng.normal(0, 50, (60, 50, 4)), pattern + rng.normal(0, 0.1, pattern.shape)], 2)
    cube = np.dstack([cube @ rng.normal(size=(5, 5)), np.ones((60, 50))]).astype(np.float32)
    cube_sample, mnf = CubeSample.of(Cube.from_array(cube)), MNF(6, 6, 5)
    spectra, pairs = torch.from_numpy(cube_sample.spectra), torch.from_numpy(cube_sample.neighbours)
    standardise = Standardise(6)
    standardise.fit(spectra, torch.from_numpy(cube_sample.used))
    mnf.fit(standardise(spectra), pairs)
    values = mnf(standardise(spectra))
    noise = (values[pairs[0]] - values[pairs[1]]).T.cov() / 2
    np.testing.assert_allclose(noise[1:5, 1:5], np.eye(4), atol=0.01)
    assert abs(np.corrcoef(values[:, 0], pattern.ravel())[0, 1]) > 0.97
    assert not values[:, 5].any()

    # Damped, distances are those of the standardised bands under the raised noise.
    bands = standardise(spectra)[:, :5].double()
    raised = (bands[pairs[0]] - bands[pairs[1]]).T.cov() / 2 + NOISE_FLOOR * torch.eye(5)
    expected = (bands @ raised.inverse() * bands).sum(1)
    np.testing.assert_allclose(mnf.damped(values).square().sum(1), expected, rtol=0.02)


@pytest.mark.parametrize("max_values", [2**24, 1500])
def test_a_surveys_neighbours_touch_on_the_ground_even_in_a_sample_with_gaps(max_values, monkeypatch):
    monkeypatch.setattr("hsizoo.preprocessing.statistics.MAX_VALUES", max_values)
    places = np.dstack(np.indices((200, 30))).astype(np.float32)
    places[::7, ::3] = np.nan
    cube_sample = CubeSample.of(Cube.from_array(places))
    first, second = cube_sample.spectra[cube_sample.neighbours]
    assert len(first) > len(cube_sample.spectra) / 2
    assert (np.abs(first - second).sum(1) == 1).all()
