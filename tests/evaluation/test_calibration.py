import numpy as np
import pytest

from hsizoo.data.samples import Samples
from hsizoo.evaluation.calibration import calibrate, calibration_error
from hsizoo.evaluation.held_out import HeldOut


def held_out(sharpness, count=4000, folds=1, seed=0):
    """Logits that are `sharpness` times the true ones."""
    rng = np.random.default_rng(seed)
    true = rng.normal(0, 2, (count, 4)).astype(np.float32)
    samples, fold = Samples.of_spectra((true + rng.gumbel(size=true.shape)).argmax(1)), np.arange(count) % folds
    logits = true * np.broadcast_to(sharpness, folds).astype(np.float32)[fold, None]
    return HeldOut(samples, {"logits": logits, "fold": fold, "novelty": np.zeros(count, np.float32)})


@pytest.mark.parametrize("sharpness", [0.2, 1, 8])
def test_validation_pixels_find_the_true_temperature_and_test_pixels_have_no_say(sharpness):
    test, validation = held_out(sharpness), held_out(sharpness, seed=1)
    found = calibrate(test, validation, by_folds=False)
    assert (found["temperature"], found["fitted_on"]) == (pytest.approx(sharpness, rel=0.12), "validation")
    assert found["error"] < 0.04
    assert calibrate(held_out(30), validation, by_folds=False)["temperature"] == found["temperature"]
    alone = calibrate(test, test[:0], by_folds=False)
    assert (alone["temperature"], alone["fitted_on"]) == (1, None)


def test_each_fold_is_scored_under_the_others_temperature():
    alike, unlike = (held_out(sharpness, folds=2) for sharpness in (5, [0.3, 5]))
    found = calibrate(alike, alike[:0], by_folds=True)
    assert (found["temperature"], found["fitted_on"]) == (pytest.approx(5, rel=0.12), "folds")
    assert found["error"] < 0.04 < 0.2 < calibrate(unlike, unlike[:0], by_folds=True)["error"]


def test_a_few_right_answers_do_not_claim_certainty():
    few = held_out(1, count=8)
    few.samples.targets[:] = few.predicted
    assert calibrate(few, few, by_folds=False)["coverage"][-1]["share"] < 0.5


def test_coverage_counts_what_a_threshold_keeps():
    test = held_out(1)
    row = calibrate(test, test[:0], by_folds=False)["coverage"][4]
    kept = test[test.probabilities.max(1) >= 0.7]
    expected = {"threshold": 0.7, "share": len(kept) / len(test), "oa": np.mean(kept.predicted == kept.samples.targets)}
    assert row == pytest.approx(expected)


def test_the_error_is_the_mean_gap_of_the_bins():
    assert calibration_error(np.array([1, 1, 0.5, 0.5]), np.array([True, False, True, False])) == 0.25
