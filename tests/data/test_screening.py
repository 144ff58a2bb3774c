"""Undeclared fill, wild values, scattered gaps, and scenes that are mostly nodata."""

import numpy as np
import pytest

from hsizoo.data.cube import Cube
from hsizoo.data.pixels import stored_pixels
from hsizoo.preprocessing import statistics
from hsizoo.preprocessing.nodata import screened
from hsizoo.preprocessing.statistics import CubeSample
from tests.zoo import BANDS, toy_arrays

CLEAN = toy_arrays(rows=40, cols=30)[0].round()
MARGIN = np.add.outer(np.arange(40), np.arange(30)) < 18


def read(values, **details):
    return screened(Cube.from_array(values, **details))[0].read()


@pytest.mark.parametrize(
    "fill", [-9999, 0, -1, 1234, 65535, -32768, 1e10, np.linspace(-700, -300, BANDS)], ids=range(8)
)
@pytest.mark.parametrize("packing", [None, (np.linspace(1e-4, 2e-4, BANDS), 0.25)], ids=["plain", "gains"])
def test_a_margin_of_fill_is_nodata(fill, packing, caplog):
    if packing and np.array_equal(fill, 1234):
        fill = 9000  # once the bands have their gains, only lying beyond the data shows a fill
    expected = Cube.from_array(np.where(MARGIN[..., None], np.nan, CLEAN), packing=packing).read()
    np.testing.assert_array_equal(read(np.where(MARGIN[..., None], fill, CLEAN), packing=packing), expected)
    assert "looks like fill" in caplog.text


@pytest.mark.parametrize("fill", [-9999, 0, 65535])
def test_one_spectrometer_may_end_before_the_other(fill):
    values = CLEAN.copy()
    values[:, :2, 20:] = fill
    np.testing.assert_array_equal(np.isnan(read(values)).all(-1), np.broadcast_to(np.arange(30) < 2, (40, 30)))


def test_a_clean_cube_is_untouched_even_with_a_dark_band_that_is_clipped_at_zero(caplog):
    values = CLEAN.copy()
    values[..., 30:] = np.random.default_rng(0).normal(2, 8, (40, 30, 6)).round().clip(min=0)
    np.testing.assert_array_equal(read(values), values)
    assert not caplog.text


def test_a_small_bright_object_on_a_black_background_is_kept():
    values = CLEAN / 500
    values[:3, :3] *= 500
    np.testing.assert_array_equal(read(values), values)


@pytest.mark.parametrize("gap", [np.nan, np.inf, -9999, 1e10])
def test_a_few_missing_bands_are_interpolated_in_the_order_of_their_wavelengths(gap, caplog):
    rng = np.random.default_rng(0)
    centres = rng.permutation(np.linspace(400, 1000, BANDS) + rng.uniform(0, 9, BANDS))
    truth = (CLEAN[..., :1] * centres / 700).astype(np.float32)
    gaps = (rng.random(truth.shape) < 0.015) & (centres > centres.min()) & (centres < centres.max())
    np.testing.assert_allclose(read(np.where(gaps, gap, truth), wavelengths=tuple(centres)), truth, rtol=1e-5)
    assert gaps.any(-1).mean() > 0.3
    assert caplog.text


def test_a_pixel_that_lacks_many_bands_has_no_data_and_every_window_agrees():
    values = CLEAN.copy()
    values[3, 4, :10] = values[5, 5, 0] = np.nan
    cube = screened(Cube.from_array(values))[0]
    whole = cube.read()
    assert np.argwhere(np.isnan(whole).any(-1)).tolist() == [[3, 4]]
    assert whole[5, 5, 0] == CLEAN[5, 5, 1]
    np.testing.assert_array_equal(cube.read(slice(3, 6), slice(4, 6)), whole[3:6, 4:6])


@pytest.mark.parametrize("fill", [np.nan, 0, -9999])
def test_data_between_the_sampled_strips_is_found(fill, monkeypatch):
    monkeypatch.setattr(statistics, "MAX_VALUES", 2**17)
    scenes = np.full((2, 4000, 30, BANDS), fill, np.float32)
    scenes[:, 2:40] = CLEAN[2:], CLEAN[2:] + 1
    cube, quick = screened(Cube.from_array(scenes[0]))
    for sample in quick, CubeSample.of(cube):
        assert len(sample.spectra) >= 38 * 30
        assert sample.magnitude == pytest.approx(np.median(CLEAN), rel=0.02)
    assert CubeSample.of(cube).digest != CubeSample.of(screened(Cube.from_array(scenes[1]))[0]).digest


def test_outliers_leave_the_sample_unless_a_class_looks_like_them():
    sample = CubeSample.of(Cube.from_array(CLEAN))
    assert sample.without_outliers(lambda: CLEAN[0, :3]) is sample
    values = CLEAN.copy()
    values[0, :12] *= 30
    sample = CubeSample.of(Cube.from_array(values))
    cleaned = sample.without_outliers(lambda: CLEAN[0, :3])
    np.testing.assert_array_equal(cleaned.spectra, CLEAN.reshape(-1, BANDS)[12:])
    assert set(np.diff(cleaned.neighbours, axis=0)[0]) == {1, 30}
    assert sample.without_outliers(lambda: values[0, :12]) is sample


def test_single_pixels_are_cleaned_as_their_window_is():
    values = np.random.default_rng(0).uniform(1, 2, (9, 8, 20)).astype(np.float32)
    values[1, 1], values[2, 3, 4], values[5, 5, 7] = -9999, np.nan, 1e10
    cube, _ = screened(Cube.from_array(values, packing=(2, 1)))
    rows, cols = np.array([1, 2, 5, 8]), np.array([1, 3, 5, 2])
    np.testing.assert_array_equal(stored_pixels(cube, rows, cols), cube.read()[rows, cols])
