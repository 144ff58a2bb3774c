"""Another flight is brought to the training scene's radiometry, left alone, or refused."""

import numpy as np
import pytest

import hsizoo
from hsizoo import InputError, Scene
from hsizoo.engine.predictor import Predictor
from hsizoo.preprocessing.radiometry import SMALLEST_CLUSTER, UNCHANGED, Radiometry, gains
from tests.zoo import BANDS, MODELS, fitted, toy_arrays

SLOW = "mdhanet", "msdan", "dbda", "ssrn", "lssan", "cacftnet", "simpoolformer", "spectralformer", "hybridsn"
TILT = np.linspace(-1, 1, BANDS)
CUBE, LABELS = toy_arrays(rows=30, cols=30, seed=1)


@pytest.fixture(scope="module")
def model():
    return fitted("lda", Scene.from_arrays(*toy_arrays(rows=30, cols=30)))


@pytest.fixture(scope="module")
def pines():
    scene = hsizoo.load_scene("indian_pines")
    return fitted("svm", scene, hsizoo.CountSplit(30)), scene.cube.read(), scene.labels.index


@pytest.mark.parametrize(
    ("gain", "offset"), [(0.5, 0), (1.05, 0), (2, 0), (10, 0), (1e-4, 0), (1 + 0.1 * TILT, 0), (1.3, 200)], ids=range(7)
)
def test_a_gain_and_an_offset_are_undone(model, gain, offset, caplog):
    np.testing.assert_allclose(Predictor(model).match(CUBE * gain + offset).read(), CUBE, atol=40)
    assert "The input is multiplied by" in caplog.text
    np.testing.assert_allclose(
        Predictor(model).match(CUBE * gain + offset, match=False).read(), CUBE * gain + offset, rtol=1e-6
    )


def test_another_flight_under_the_same_light_is_left_alone_without_a_word(model, caplog):
    for crop in CUBE, CUBE[:, :10], CUBE[:1, :1]:
        np.testing.assert_array_equal(Predictor(model).match(crop).read(), crop)
    assert not caplog.text


@pytest.mark.parametrize(
    ("bands", "words"), [(np.arange(BANDS)[::-1], "reverse order"), (np.roll(np.arange(BANDS), 5), "unlike all")]
)
def test_a_cube_beyond_repair_is_refused_with_its_likely_cause(model, bands, words):
    with pytest.raises(InputError, match=f"{words}.*match=false"):
        model.predict_scene(CUBE[..., bands] * 1.2)
    assert model.predict_scene(CUBE[..., bands], match=False).all()


@pytest.mark.parametrize("fill", [0, -9999, 77])
def test_a_dead_band_is_interpolated(model, fill, caplog):
    cube = CUBE.copy()
    cube[..., 7] = fill
    np.testing.assert_allclose(
        Predictor(model).match(cube, match=False).read()[..., 7], CUBE[..., [6, 8]].mean(-1), rtol=1e-5
    )
    assert "band 8 holds no data" in caplog.text


def test_no_cluster_is_a_pixel():
    spectra = np.vstack([CUBE[:5, :, :20].reshape(-1, 20), np.full((200, 20), TILT[:20] * 9e3), TILT[None, :20] * 5e4])
    found = Radiometry.fit(spectra)
    distances = np.linalg.norm(found.centres[:, None] * found.unit - spectra, axis=2)
    assert distances.min() > 100
    assert Radiometry.fit(spectra[: 2 * SMALLEST_CLUSTER - 1]) is None


def test_a_brighter_tray_does_not_darken_the_samples():
    rng = np.random.default_rng(0)

    def tray(brightness):
        return (2000 + 900 * np.sin(7 * TILT)) * brightness + rng.normal(0, 30, (3000, BANDS))

    found = Radiometry.fit(
        np.vstack([tray(1), samples := toy_arrays(30, 30)[0].reshape(-1, BANDS)])
    ).with_labelled_clusters(samples)
    comparison = found.compare(np.vstack([tray(1.25), CUBE.reshape(-1, BANDS)]))
    np.testing.assert_allclose(gains(comparison.correction, BANDS), gains(UNCHANGED, BANDS), atol=0.01)


def test_a_third_of_indian_pines_loses_under_three_points(pines):
    model, cube, labels = pines
    third, truth = cube[:48], labels[:48] + 1

    def score(values, **options):
        return (model.predict_scene(values, **options) == truth)[truth > 0].mean()

    clean = score(third)
    assert score(third * 1.05, match=False) < clean - 0.1
    for changed in third * 0.5, third * 1.05, third * np.linspace(0.9, 1.1, 200), third + 100:
        assert score(changed) > clean - 0.03


def test_any_crop_of_indian_pines_is_left_exactly_as_it_is(pines):
    model, cube, labels = pines
    corners = np.random.default_rng(0).integers(0, 125, (20, 2))
    crops = [cube[row : row + size, col : col + size] for size, (row, col) in enumerate(corners, 1)]
    for crop in [*crops, cube[labels == 13][None], cube[labels == 15][None]]:
        np.testing.assert_array_equal(Predictor(model).match(crop).read(), crop)


def test_a_campaigns_cubes_are_brought_together_and_known_again(caplog):
    first, second = Scene.from_arrays(*toy_arrays(rows=30, cols=30)), Scene.from_arrays(CUBE * 1.4, LABELS)
    model = fitted("lda", [first, second])
    matched = model.trainer.datamodule.cubes[1].read()
    np.testing.assert_allclose(matched, CUBE, rtol=0.02)
    assert "custom_2 by 0.71" in caplog.text
    np.testing.assert_array_equal(Predictor(model).match(second.cube).read(), matched)
    np.testing.assert_array_equal(hsizoo.SceneDataModule([first, second], match=False).cubes[1].read(), CUBE * 1.4)


def test_specimens_keep_the_brightness_that_tells_their_class():
    scenes = [Scene.from_arrays(CUBE * gain, np.full((30, 30), id_)) for id_, gain in ((1, 1), (2, 1.2))]
    np.testing.assert_array_equal(hsizoo.SceneDataModule(scenes).cubes[1].read(), CUBE * 1.2)


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in MODELS])
def test_every_model_maps_a_brighter_flight_with_fill_as_it_maps_a_clean_one(name, tmp_path):
    hsizoo.save(fitted(name, epochs=1), tmp_path / "model")
    model, clean = hsizoo.load(tmp_path / "model"), toy_arrays(rows=8, seed=1)[0]
    clean[0, :3] = np.nan
    expected = model.predict_scene(clean)
    np.testing.assert_array_equal(model.predict_scene(np.nan_to_num(clean * 10, nan=-9999)), expected)
    assert (expected == 0).sum() == 3
