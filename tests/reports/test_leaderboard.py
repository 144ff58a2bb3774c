"""The tables over several tasks."""

import numpy as np
import pytest

from hsizoo.errors import InputError
from hsizoo.reports.formats import markdown
from hsizoo.reports.study.leaderboard import Leaderboard, choose_baseline, differences_table, leads_table
from hsizoo.reports.study.tables import cost_table, summary_table
from tests.reports.handmade import metrics, rows, run, tasks_in

SALINAS = {"data.name": "salinas"}


def runs(root, model, errors, settings=None, **options):
    """One run for each seed, with so many wrong pixels of the hundred."""
    for seed, wrong in enumerate(errors):
        run(root, model, seed, settings, wrong=range(wrong), **options)


def test_a_column_for_each_task_with_gaps_ranks_and_unusual_seeds(tmp_path):
    runs(tmp_path, "svm", (20, 22))
    runs(tmp_path, "svm", (4, 6), SALINAS, split="spatial")
    runs(tmp_path, "hmd2", (1, 3))
    runs(tmp_path, "hmd2", (9,), SALINAS, split="spatial")
    runs(tmp_path, "cp", (30, 30))
    runs(tmp_path, "cp", (30, 30), SALINAS, split="spatial")
    runs(tmp_path, "ssrn", (25,))
    table = Leaderboard(tasks_in(tmp_path)).scores("oa", ["svm", "mdhanet", "tt"])
    assert markdown(table).split("\n\n")[1].splitlines() == [
        "| Model | Indian Pines, random 80% | Salinas, spatial 80% | Mean rank |",
        "|---|--:|--:|--:|",
        "| HMD-2 | **98.0 ± 1.4** | 91.0 (1 seed) | 1.5 |",
        "| SVM | 79.0 ± 1.4 | **95.0 ± 1.4** | 1.5 |",
        "| SSRN (1 seed) | 75.0 | - | (3.0) |",
        "| CP | 70.0 ± 0.0 | 70.0 ± 0.0 | 3.0 |",
        "| *Position only* | *97.0 ± 0.0* | *97.0 ± 0.0* |  |",
        "| *Training pixels* | *400* | *400* |  |",
        "| *Test pixels* | *100* | *100* |  |",
    ]
    assert table.notes[-1] == "Not run: MDHANet, TT."


def test_a_single_task_has_one_table_in_the_order_of_oa(tmp_path):
    run(tmp_path, "svm", metrics=metrics(np.zeros(10, int), np.arange(10) // 9, ("corn", "oats")), macs=2e6)
    run(tmp_path, "cp", wrong=range(20))
    (table,) = Leaderboard(tasks_in(tmp_path)).tables()
    assert [table.header, *rows(table)[:3]] == [
        ["Model", "OA (%)", "AA (%)", "Parameters", "MACs (M)", "Fit (s)", "Per sample (µs)"],
        ["SVM", "90.0", "50.0", "1,000", "2.00", "2.00", "-"],
        ["CP", "80.0", "80.0", "1,000", "-", "2.00", "-"],
        ["Position only", "97.0", "", "", "", "", ""],
    ]


def test_a_model_with_one_easy_split_gains_no_rank_and_ties_share_theirs(tmp_path):
    runs(tmp_path, "svm", (5, 50))
    runs(tmp_path, "cp", (5, 50))
    runs(tmp_path, "ssrn", (10,))
    ranks = Leaderboard(tasks_in(tmp_path)).ranks["oa"]
    assert {method.label: rank for method, rank in ranks.items()} == {"SVM": 1.5, "CP": 1.5, "SSRN": 3}


def test_a_setting_divides_a_method_only_if_it_varied_within_a_task(tmp_path):
    for scene, patch in (("indian_pines", 19), ("salinas", 9)):
        run(tmp_path, "lssan", settings={"data.name": scene, "model.patch": patch})
        for rank in (2, 7):
            run(tmp_path, settings={"data.name": scene, "model.rank": rank})
    board = Leaderboard(tasks_in(tmp_path))
    assert sorted(method.label for method in board.complete) == ["HMD-2, rank 2", "HMD-2, rank 7", "LSSAN"]
    assert "Settings differ between the tasks for LSSAN (patch)." in board.scores("oa").notes
    summary = summary_table(board.tasks)
    assert summary.header[:3] == ["Task", "Model", "Rank"]
    assert [row[0] for row in rows(summary) if row[0]] == ["Indian Pines", "Salinas"]


def test_the_means_over_the_hmd_papers_scenes_stand_beside_its_table_5(tmp_path):
    for scene, wrong in (("indian_pines", 1), ("pavia_university", 2), ("loukia", 9)):
        run(tmp_path, settings={"data.name": scene}, wrong=range(wrong))
    run(tmp_path, "cp")
    assert rows(Leaderboard(tasks_in(tmp_path)).means()) == [
        ["HMD-2", "96.00", "96.00", "96.00", "92.00"],
        ["  published", "97.85", "96.51", "97.03", "97.42"],
    ]


def test_costs_have_a_dash_where_unknown_and_say_when_times_cannot_be_compared(tmp_path):
    seconds = {"fit": 1234.5, "predict": 1, "per_sample": 2.5e-5}
    run(tmp_path, "cp", settings={"side_by_side": 4}, device="a GPU", macs=130_024, seconds=seconds)
    run(tmp_path, "svm", wrong=range(50))
    run(tmp_path, "tt", settings=SALINAS, wrong=range(5))
    board = Leaderboard(tasks_in(tmp_path))
    assert sorted(rows(board.costs())) == [
        ["CP", "a GPU", "1,000", "0.130", "1,234", "25.0"],
        ["SVM", "a CPU", "1,000", "-", "2.00", "-"],
        ["TT (on Salinas)", "a CPU", "1,000", "-", "2.00", "-"],
    ]
    notes = " ".join(cost_table(board.tasks).notes)
    assert "not comparable" in notes
    assert "side by side" in notes


def test_differences_and_leads_are_from_the_baseline(tmp_path):
    for settings, errors in ((None, (12, 24, 33)), (SALINAS, (9, 20, 31))):
        runs(tmp_path, "spreadnet", (10, 20, 30), settings, calibration={"error": 0.05})
        runs(tmp_path, "svm", errors, settings)
    board = Leaderboard(tasks_in(tmp_path))
    first = choose_baseline(board, None)
    assert rows(leads_table(board, first)) == [
        ["Indian Pines", "80.0 / 80.0", "77.0 / 77.0", "97.0", "+3.0 (+0.5, +5.5)", "+3.0 (+0.5, +5.5)", "0.050"],
        ["Salinas", "80.0 / 80.0", "80.0 / 80.0", "97.0", "+0.0 (-2.5, +2.5)", "+0.0 (-2.5, +2.5)", "0.050"],
        ["Mean", "80.0 / 80.0", "78.5 / 78.5", "", "+1.5", "+1.5", ""],
        ["Mean rank", "1.2 / 1.2", "1.8 / 1.8", "", "", "", ""],
    ]
    table = differences_table(board, choose_baseline(board, "svm"))
    assert rows(table) == [["SpreadNet", "+3.00 (+0.52, +5.48)", "+0.00 (-2.48, +2.48)", "+1.50 (-17.56, +20.56)"]]
    assert [cell.bold for cell in table.lines[0].cells] == [False, True, False, False]
    with pytest.raises(InputError, match="baseline must be one of spreadnet, svm"):
        choose_baseline(board, "cp")


def test_cross_scene_rows_have_their_own_scenes_oa_and_no_position_only(tmp_path):
    for name in ("north to south", "south to north"):
        scene = {"name": name, "shape": [25, 20, 8], "hash": name}
        for model in ("svm", "lda"):
            run(tmp_path, model, scene=scene, leakage=None, training_scene={"metrics": {"oa": 0.95}})
    board = Leaderboard(tasks_in(tmp_path))
    summary = summary_table(board.tasks)
    assert (summary.header[-1], rows(summary)[0][-1]) == ("Own scene OA (%)", "95.00")
    assert [row[0] for row in rows(board.scores("oa"))] == ["SVM", "LDA", "Training pixels", "Test pixels"]
    assert leads_table(board, board.ranked[0]).header == ["Task", "SVM", "LDA", "OA lead", "AA lead"]
