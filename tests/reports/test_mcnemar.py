import numpy as np
import pytest
from scipy.stats import binomtest

from hsizoo.reports.study.significance import compare, exact_p, group_p, holm
from tests.reports.handmade import run, study_of


@pytest.mark.parametrize(("b", "c"), [(0, 1), (5, 5), (2, 10), (700, 610), (0, 5000)])
def test_p_is_the_two_sided_binomial_test(b, c):
    assert exact_p(b, c) == pytest.approx(binomtest(b, b + c).pvalue)


def test_models_that_never_disagree_do_not_differ():
    assert exact_p(0, 0) == 1


@pytest.mark.parametrize(("b", "c"), [(0, 0), (0, 5), (2, 10), (700, 610)])
def test_groups_count_once_however_many_pixels_they_have(b, c):
    assert group_p(np.repeat([400, -400, 0], [b, c, 7])) == pytest.approx(exact_p(b, c), abs=0.005)


def test_holm():
    assert holm(np.array([0.04, 0.01, 0.03, 0.7, 0.6])) == pytest.approx([0.12, 0.05, 0.12, 1, 1])


def test_only_runs_on_the_same_pixels_are_compared(tmp_path):
    for seed in (0, 1, 2):
        run(tmp_path, "hmd0", seed, wrong=range(20))
    for seed in (1, 2, 3):
        run(tmp_path, "hmd2", seed, wrong=range(18, 23))
    run(tmp_path, "cp", seed=9)
    study = study_of(tmp_path)
    tests = compare(study.rows)
    assert [(test.seeds[0], test.only_first, test.only_second) for test in tests] == [(1, 3, 18), (2, 3, 18)]
    assert tests[0].adjusted == pytest.approx(2 * binomtest(3, 21).pvalue)


def test_under_folds_a_group_of_wrong_pixels_counts_once(tmp_path):
    for model, wrong in (("hmd0", 20), ("hmd2", 0)):
        file = run(tmp_path, model, wrong=range(wrong), folds={"count": 5}) / "split.npz"
        with np.load(file) as saved:
            arrays = dict(saved)
        np.savez(file, **arrays, test_groups=np.arange(100) // 10)
    (test,) = compare(study_of(tmp_path).rows)
    assert (test.only_second, test.p) == (20, pytest.approx(exact_p(0, 2), abs=0.01))
