import numpy as np
import pytest
from scipy import stats

from hsizoo.reports.study.significance import difference
from tests.reports.handmade import run, study_of


def paired(root, score="oa"):
    return difference(*study_of(root).rows, score)


def test_the_interval_is_the_paired_t_tests_on_the_shared_splits(tmp_path):
    first, second = np.array([10, 30, 50, 20]), np.array([13, 31, 56, 22])
    for seed in range(4):
        run(tmp_path, "hmd0", seed, wrong=range(first[seed]))
        run(tmp_path, "hmd2", seed, wrong=range(second[seed]))
    run(tmp_path, "hmd2", 4, wrong=range(99))
    found = paired(tmp_path)
    assert (found.mean, found.pairs, found.unit) == (pytest.approx(3), 4, "splits")
    assert found.interval == pytest.approx(tuple(stats.ttest_rel(second, first).confidence_interval()))


def test_one_pair_has_no_interval_and_other_splits_make_no_pair(tmp_path):
    run(tmp_path, "hmd0", 0)
    run(tmp_path, "hmd2", 1, wrong=range(15))
    assert paired(tmp_path) is None
    run(tmp_path, "hmd0", 1)
    assert (paired(tmp_path).mean, paired(tmp_path).interval) == (pytest.approx(5), None)


@pytest.mark.parametrize(("hashes", "expected"), [("aaaa", (2.5, 4, "seeds")), ("aaab", (3, 2, "splits"))])
def test_seeds_on_one_split_count_once_unless_there_is_no_other(tmp_path, hashes, expected):
    for seed, pixels in enumerate(hashes):
        run(tmp_path, "hmd0", seed, split_hash=pixels)
        run(tmp_path, "hmd2", seed, wrong=range(11 + seed), split_hash=pixels)
    assert paired(tmp_path)[:3] == pytest.approx(expected)


def test_folds_are_the_pairs_and_their_shared_training_widens_the_interval(tmp_path):
    leads = np.array([[2, 4, 0, 6], [1, 3, 5, 3]])
    for seed, own in enumerate(leads):
        for model, oa in (("hmd0", 0.8 + own / 100), ("hmd2", np.full(4, 0.8))):
            run(tmp_path, model, seed, folds={"count": 4, "oa": oa.tolist(), "test_pixels": [25] * 4})
    found = paired(tmp_path)
    half = stats.t.ppf(0.975, 7) * np.sqrt((1 / 8 + 25 / 75) * leads.var(ddof=1))
    assert (found.pairs, found.unit, found.interval) == (8, "folds", pytest.approx((3 - half, 3 + half)))


def test_unequal_folds_give_the_difference_of_the_pooled_scores(tmp_path):
    for model, oa in (("hmd0", [1.0, 0.5]), ("hmd2", [0.9, 0.7])):
        run(tmp_path, model, folds={"count": 2, "oa": oa, "test_pixels": [90, 10]})
    assert paired(tmp_path).mean == pytest.approx(95 - 88)
