from hsizoo.reports.formats import markdown
from hsizoo.reports.leaderboard import leaderboards
from tests.reports.handmade import run, study_of


def rows(table):
    return [list(map(str, line.cells)) for line in table.lines]


def test_each_split_is_sorted_with_position_only_in_its_place(tmp_path):
    for seed in range(2):
        run(
            tmp_path / "cpu", "svm", seed, wrong=range(20 + 2 * seed), seconds={"fit": 30.0 + 2 * seed, "predict": 0.05}
        )
        run(tmp_path / "later", "hmd2", seed, wrong=range(1))
    run(tmp_path / "cpu", "svm", split="spatial")
    random, spatial = leaderboards(study_of(tmp_path), ["hmd2", "svm", "mdhanet", "cp"])
    assert rows(random) == [
        ["HMD-2", "99.00 ± 0.00", "99.00 ± 0.00", "1,000", "2.0 ± 0.0", "0.10 ± 0.00", "100.0", "2"],
        ["Position only", "97.00 ± 0.00", "", "", "", "", "", "2"],
        ["SVM", "79.00 ± 1.41", "79.00 ± 1.41", "1,000", "31 ± 1", "0.050 ± 0.000", "100.0", "2"],
    ]
    assert markdown(random).endswith("Not run: CP, MDHANet.")
    assert spatial.notes[-1] == "Not run: CP, HMD-2, MDHANet."


def test_times_that_cannot_be_compared_say_so(tmp_path):
    run(tmp_path, "svm", wrong=range(50))
    run(tmp_path, "cp", settings={"side_by_side": 4}, device="a GPU")
    run(tmp_path, "tt", metrics=None, leakage=None)
    (table,) = leaderboards(study_of(tmp_path), ["tt"])
    assert [row[:2] for row in rows(table)] == [["Position only", ""], ["CP", "a GPU"], ["SVM", "a CPU"]]
    assert "include waiting" in " ".join(table.notes)
    assert table.notes[-1] == "Not run: TT."
