import numpy as np
import pytest
from scipy.stats import binomtest

from hsizoo.evaluation.metrics import accuracy_interval


@pytest.mark.parametrize("groups", [5, 15, 60])
@pytest.mark.parametrize("truth", [0.4, 0.9])
def test_the_interval_holds_the_true_accuracy_and_is_no_wider_than_needed(groups, truth):
    rng, found = np.random.default_rng(0), []
    for _ in range(300):
        members = np.repeat(np.arange(groups), rng.integers(10, 100, groups))
        right = rng.random(len(members)) < rng.beta(2 * truth, 2 - 2 * truth, groups)[members]
        found.append(accuracy_interval(right, members))
    low, high = np.transpose(found)
    assert ((low <= truth) & (truth <= high)).mean() > 0.9
    assert np.median(high - low) < 2 / groups**0.5


def test_more_pixels_of_the_same_groups_do_not_narrow_it():
    right = np.arange(20) < 14
    few, many = (accuracy_interval(right.repeat(size), np.arange(20).repeat(size)) for size in (50, 500))
    assert few == pytest.approx(many, abs=0.005)


def test_where_all_is_right_each_group_counts_once():
    expected = binomtest(8, 8).proportion_ci()
    assert accuracy_interval(np.ones(800, bool), np.arange(800) % 8) == pytest.approx([expected.low, 1])


@pytest.mark.parametrize("groups", [2, 5, 40])
def test_a_wrong_pixel_never_raises_the_lower_end(groups):
    members = np.arange(100 * groups) % groups
    lows = [accuracy_interval(np.arange(len(members)) >= wrong, members)[0] for wrong in (0, 1, groups)]
    assert lows[0] >= max(lows[1:])
