import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from hsizoo.evaluation.areas.sample import allocate, expected_error, points_needed
from hsizoo.evaluation.areas.stratified import StratifiedSample


def sample_of(counts, pixels):
    """`counts` has a row for each mapped class and a column for each true one."""
    mapped, truth = np.divmod(np.repeat(np.arange(np.size(counts)), np.ravel(counts)), len(counts))
    ones = np.ones(len(truth))
    return StratifiedSample(np.array(pixels, float), np.array(pixels), mapped, mapped, truth, ones, ones > 0)


def test_points_that_all_agree_still_leave_room_for_error():
    sample = sample_of([[10, 0], [0, 100]], [1000, 99_000])
    missed = 1 - np.exp(-(1.96**2) / 2 / np.array([10, 100]))
    assert sample.users_accuracy(0) == pytest.approx((1, 1 - missed[0], 1))
    assert sample.area_share(0) == pytest.approx((0.01, 0.01 * (1 - missed[0]), 0.01 + 0.99 * missed[1]))
    assert sample.producers_accuracy(0).low == pytest.approx(0.01 / (0.01 + 0.99 * missed[1]))


def test_a_census_has_no_interval():
    assert sample_of([[8, 2], [1, 0]], [10, 1]).area_share(0) == pytest.approx((9 / 11,) * 3)


def test_a_class_that_is_never_mapped_or_never_found_has_no_such_accuracy():
    sample = sample_of([[0, 0, 5], [0, 4, 1], [0, 0, 0]], [100, 100])
    assert (sample.producers_accuracy(0), sample.users_accuracy(2)) == (None, None)
    assert (sample.users_accuracy(0).value, sample.producers_accuracy(2).value) == (0, 0)


@given(st.lists(st.integers(1, 5000), min_size=1, max_size=30), st.integers(1, 2000), st.sampled_from([None, 2, 15]))
def test_an_allocation_has_n_points_and_each_class_its_minimum(pixels, n, minimum):
    pixels = np.array(pixels)
    least = np.minimum(pixels, minimum or 2)
    assume(least.sum() <= n <= pixels.sum())
    sizes = allocate(pixels, n, minimum)
    assert sizes.sum() == n
    assert ((least <= sizes) & (sizes <= pixels)).all()


def test_common_classes_share_the_rest_in_proportion():
    assert allocate(np.array([20, 15, 320, 645]) * 10_000, 640, 75).tolist() == [75, 75, 162, 328]


def test_the_size_follows_from_the_standard_error():
    assert points_needed(np.array([10**6]), 0.02, 0.7, None) == 525  # 0.7 * 0.3 / 0.02 ** 2
    pixels = np.array([100, 3000, 10**6])
    n = points_needed(pixels, 0.02, 0.8, 40)
    assert expected_error(pixels, allocate(pixels, n, 40), 0.8) <= 0.02
    assert expected_error(pixels, allocate(pixels, n - 1, 40), 0.8) > 0.02
