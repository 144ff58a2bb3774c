import numpy as np
import pytest

from hsizoo import InputError
from hsizoo.data.cube import Cube
from hsizoo.preprocessing.bands import InputSpec

# Two spectrometers that overlap, so that the centres are not in order.
CENTRES = (*range(400, 700, 10), *range(675, 1000, 10))
USED = np.ones(len(CENTRES), bool)
SENSOR = InputSpec(CENTRES, magnitude=2000)


def ground(centres, **details):
    """Spectra that are linear in the wavelength, which interpolation gives back exactly."""
    values = np.arange(1, 7).reshape(2, 3, 1) * np.array(centres, np.float32)
    return Cube.from_array(values, **({"wavelengths": tuple(centres)} | details))


def test_the_same_bands_pass_untouched():
    for cube in ground(CENTRES), ground(CENTRES, wavelengths=None), ground(np.add(CENTRES, 0.3)):
        np.testing.assert_array_equal(SENSOR.match(cube, USED).read(), cube.read())


@pytest.mark.parametrize("centres", [range(390, 1010, 4), range(380, 1030, 15), CENTRES[::-1]])
def test_other_wavelengths_are_resampled(centres):
    np.testing.assert_allclose(SENSOR.match(ground(centres), USED).read(), ground(CENTRES).read(), rtol=1e-5)


def test_a_few_bad_bands_are_interpolated():
    matched = SENSOR.match(ground(CENTRES, bad_bands=(5, 6, 40)), USED)
    np.testing.assert_allclose(matched.read(), ground(CENTRES).read(), rtol=1e-5)


def test_a_gap_stays_a_gap_and_spreads_no_further():
    values = ground(range(390, 1010, 4)).read()
    values[0, 0] = np.nan
    matched = SENSOR.match(Cube.from_array(values, wavelengths=tuple(range(390, 1010, 4))), USED)
    assert np.isnan(matched.read()).any(-1).tolist() == [[True, False, False], [False] * 3]


def test_bands_that_the_model_ignores_need_no_cover():
    used = np.array(CENTRES) < 800
    matched = SENSOR.match(ground(range(390, 810, 4)), used)
    np.testing.assert_allclose(matched.read()[..., used], ground(CENTRES).read()[..., used], rtol=1e-5)


def test_another_unit_is_refused_until_a_scale_is_given():
    reflectance = Cube.from_array(ground(CENTRES).read() / 10000)
    with pytest.raises(InputError, match="scale=10000"):
        SENSOR.match(reflectance, USED)
    np.testing.assert_allclose(SENSOR.match(reflectance, USED, 10000).read(), ground(CENTRES).read(), rtol=1e-5)
    np.testing.assert_array_equal(SENSOR.match(reflectance, USED, match=False).read(), reflectance.read())


@pytest.mark.parametrize(
    ("cube", "words"),
    [
        (ground(range(400, 900, 10), wavelengths=None), "63 bands, but the input has 50"),
        (ground(range(400, 900, 10)), "from 905 to 995 nm"),
        (ground([*range(400, 600, 10), *range(800, 1010, 10)]), "from 610 to 785 nm"),
        (ground([450, 650, 850]), "do not cover"),
        (ground(CENTRES, bad_bands=tuple(range(30))), "30 of the 63 bands"),
    ],
)
def test_a_cube_that_does_not_fit_is_told_why(cube, words):
    with pytest.raises(InputError, match=words):
        SENSOR.match(cube, USED)


@pytest.mark.parametrize("fill", [None, 0, np.nan])
def test_a_glance_at_a_larger_cube_finds_its_unit_and_its_empty_band_even_amid_fill(fill):
    values = np.tile(ground(CENTRES).read(), (100, 60, 1))
    expected = values[0, 0].copy()
    values[..., 5] = np.nan
    if fill is not None:
        values[1:] = values[:, 2:] = fill * values[0, 0]
    with pytest.raises(InputError, match="scale="):
        SENSOR.match(Cube.from_array(values / 1e4), USED)
    np.testing.assert_allclose(SENSOR.match(Cube.from_array(values), USED).read()[0, 0], expected, rtol=1e-3)
