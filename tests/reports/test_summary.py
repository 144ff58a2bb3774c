import pytest

from hsizoo.reports.run.summary import _leakage


@pytest.mark.parametrize(
    ("oa", "position", "overlap", "words"),
    [
        (0.970, 0.909, 1.0, "expect less in unseen areas"),
        (0.970, 0.909, 0.0, "expect less in unseen areas"),
        (0.970, 0.965, 1.0, "about as well or better"),
        (0.600, 0.900, 0.0, "about as well or better"),
        (0.600, 0.300, 0.0, "saw no training pixel"),
    ],
)
def test_the_verdict_on_leakage_follows_the_figures(oa, position, overlap, words):
    assert words in _leakage({"overlap": overlap, "position_only_oa": position, "window": 11}, oa)
