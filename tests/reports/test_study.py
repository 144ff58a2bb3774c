import json
import shutil

import numpy as np
import pytest

from hsizoo.errors import InputError
from hsizoo.reports.study.collect import collect
from hsizoo.reports.study.published import entries
from hsizoo.reports.study.rows import studies
from hsizoo.reports.study.tables import class_tables, summary_table
from tests.reports.handmade import metrics, run, study_of, tasks_in

MDHANET = {"split.train_fraction": 0.1, "model.patch": 19, "model.window": 5, "trainer.max_epochs": 200}


def sizes(root):
    return [len(row.records) for study in studies(collect([root]).records) for row in study.rows]


def lines(table):
    return [dict(zip(table.header, map(str, line.cells), strict=True)) for line in table.lines]


def test_seeds_are_averaged_with_the_sample_deviation(tmp_path):
    for seed, wrong in enumerate((10, 20, 30)):
        run(tmp_path, seed=seed, wrong=range(wrong))
    (row,) = study_of(tmp_path).rows
    assert row.score("oa") == pytest.approx((80, 10, 3))


@pytest.mark.parametrize(
    "change",
    [
        {"settings": {"model.rank": 7}},
        {"settings": {"model.rank": [5, 5, 7]}},
        {"settings": {"trainer.max_epochs": 3}},
        {"settings": {"trainer.devices": 2}},
        {"settings": {"trainer.callbacks": [{"_target_": "StochasticWeightAveraging"}]}},
        {"settings": {"patience": 5}},
        {"settings": {"a_setting_of_the_future": 1}},
        {"settings": {"split.train_fraction": 0.1}},
        {"settings": {"split.val_fraction": 0.1}},
        {"settings": {"split.seed": 7}},
        {"settings": {"data.name": "salinas"}},
        {"split": "spatial"},
        {"scene": {"name": "indian_pines", "shape": [25, 20, 8], "hash": "another cube"}},
        {"versions": {"hsizoo": "9.0"}},
        {"init_from": "ab" * 32},
        {"code": "cd" * 32},
    ],
    ids=str,
)
def test_any_other_difference_keeps_runs_apart(tmp_path, change):
    run(tmp_path, seed=0)
    run(tmp_path, seed=1, **change)
    assert sizes(tmp_path) == [1, 1]


def test_the_machine_is_no_part_of_a_protocol(tmp_path):
    machine = {
        "data.root": "/scratch",
        "side_by_side": 9,
        "trainer.devices": [3],
        "trainer.enable_progress_bar": False,
        "trainer.logger": {"_target_": "CSVLogger", "save_dir": "/scratch/1"},
        "trainer.callbacks": [{"_target_": "hsizoo.runs.callbacks.TestCurve"}],
    }
    run(tmp_path, seed=0)
    run(tmp_path, seed=1, settings=machine, device="a GPU")
    study = study_of(tmp_path)
    assert (sizes(tmp_path), study.varied) == ([2], [])
    assert "not comparable" in " ".join(summary_table(tasks_in(tmp_path), brief=True).notes)


def test_own_files_are_known_by_their_contents(tmp_path):
    for seed, (folder, labels) in enumerate([("/home/a", "first"), ("C:\\b", "first"), ("/home/a", "edited")]):
        files = {"data.cube": f"{folder}/farm.hdr", "data.labels": f"{folder}/farm.tif"}
        run(tmp_path, seed=seed, settings=files, labels_hash=labels)
    assert sizes(tmp_path) == [2, 1]


def test_masks_of_one_name_with_other_pixels_are_other_splits(tmp_path):
    for seed, pixels in enumerate(("fold 1", "fold 1", "fold 2")):
        run(tmp_path, seed=seed, split="masks", settings={"split.train": "train.tif"}, split_hash=pixels)
    assert sizes(tmp_path) == [2, 1]


def test_a_fixed_split_is_not_mixed_with_splits_that_follow_the_seed(tmp_path):
    for seed in range(3):
        run(tmp_path, seed=seed, settings={"split.seed": 0})
    assert sizes(tmp_path) == [3]
    run(tmp_path, seed=1)
    seeds = [[record.seeds for record in row.records] for row in study_of(tmp_path).rows]
    assert seeds == [[(0, 0), (1, 1)], [(0, 0), (0, 1), (0, 2)]]


def test_differences_between_methods_have_not_varied(tmp_path):
    for rank in (10, 2):
        run(tmp_path, "hmd2", settings={"model.rank": rank})
    run(tmp_path, "lssan", settings={"model.rank": None, "model.patch": 19, "trainer.max_epochs": 200})
    study = study_of(tmp_path)
    assert study.varied == ["model.rank"]
    assert [study.label(row, study.rows) for row in study.rows] == ["HMD-2, rank 2", "HMD-2, rank 10", "LSSAN"]


def test_a_run_counts_once(tmp_path):
    first = run(tmp_path / "a")
    shutil.copytree(first, tmp_path / "b/0")
    run(tmp_path / "c", settings={"data.root": "/elsewhere"})
    run(first / "earlier", seed=5)
    found = collect([tmp_path, tmp_path / "a"])
    assert (found.runs, len(found.repeated)) == (1, 2)


def test_jobs_without_a_result_are_counted(tmp_path):
    for name in ("failed/failed.txt", "also failed/failed.txt", "running/.hydra/config.yaml", "torn/result.json"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text('{"format": 1, "met')
    with pytest.raises(InputError, match=r"no finished run.*2 jobs failed"):
        collect([tmp_path])
    run(tmp_path)
    run(tmp_path, seed=1, format=2)
    found = collect([tmp_path])
    assert (found.runs, len(found.failed), len(found.unfinished), len(found.unreadable)) == (1, 2, 1, 2)


def test_other_classifiers_get_rows_of_their_own(tmp_path):
    for seed in range(2):
        svm = json.loads((run(tmp_path / "scratch", wrong=range(2)) / "result.json").read_text())["metrics"]
        validation = {"oa": 0.5}
        run(tmp_path / "runs", "pca", seed, classifier="knn", validation=validation, variants={"svm": svm})
    knn, svm, _ = lines(summary_table(tasks_in(tmp_path / "runs")))
    assert (knn["Model"], knn["OA (%)"], knn["Val. OA (%)"]) == ("PCA + KNN", "90.00 ± 0.00", "50.00 ± 0.00")
    assert (svm["Model"], svm["OA (%)"], svm["Val. OA (%)"]) == ("PCA + SVM", "98.00 ± 0.00", "")


def test_a_class_is_averaged_only_where_it_was_scored(tmp_path):
    run(tmp_path, seed=0, train_per_class=[300, 100])
    run(tmp_path, seed=1, metrics=metrics(np.zeros(9, int), np.zeros(9, int), ("corn", "oats")))
    study = study_of(tmp_path)
    oats = lines(class_tables(study, study.rows)[0])[1]
    assert (oats["Training"], oats["Test"], oats["HMD-2"]) == ("100", "0-50", "90.00")


def test_under_folds_no_class_has_a_training_count(tmp_path):
    run(tmp_path, train_per_class=[50, 50], folds={"oa": [0.8, 1.0], "test_pixels": [50, 50]})
    study = study_of(tmp_path)
    assert class_tables(study, study.rows)[0].header == ["No.", "Class", "Test", "HMD-2"]


def test_detail_is_not_chosen_by_test_score(tmp_path):
    for model in ("hmd2", "own"):
        for rank in range(2, 11):
            run(tmp_path, model, settings={"model.rank": rank}, wrong=range(20 - rank))
    (rows,) = study_of(tmp_path).in_detail(12).values()
    assert [(row.name, row.settings["model.rank"]) for row in rows] == [("hmd2", 5), ("own", 6)]


@pytest.mark.parametrize(
    ("model", "change", "oa"),
    [
        ("hmd2", {}, 99.41),
        ("cnn2d", {"settings": {"model.rank": None, "data.name": "loukia"}}, 90.82),
        ("mdhanet", {"settings": MDHANET | {"model.dense": True, "model.attention": True}}, 99.13),
        ("mdhanet", {"settings": MDHANET | {"model.dense": False, "model.attention": True}}, 99.02),
        ("lssan", {"settings": {"split.train_fraction": 0.1}}, 93.55),
        ("mdhanet", {"settings": MDHANET | {"model.window": 7}}, None),
        ("mdhanet", {}, None),
        ("hmd2", {"settings": {"model.rank": 7}}, None),
        ("hmd2", {"settings": {"trainer.max_epochs": 2}}, None),
        ("hmd2", {"settings": {"split.train_fraction": 0.1}}, None),
        ("hmd2", {"settings": {"data.name": "salinas"}}, None),
        ("hmd2", {"settings": {"data.cube": "indian_pines.tif"}}, None),
        ("hmd2", {"split": "spatial"}, None),
        ("hmd2", {"init_from": "ab" * 32}, None),
    ],
)
def test_published_values_need_their_scene_and_protocol(tmp_path, model, change, oa):
    run(tmp_path, model, **change)
    published = study_of(tmp_path).rows[0].published
    assert (published and published.values["oa"]) == oa


def test_a_published_variance_is_not_shown_as_a_deviation(tmp_path):
    run(tmp_path, "lssan", settings={"split.train_fraction": 0.1})
    published = lines(summary_table(tasks_in(tmp_path)))[1]
    assert (published["Model"].strip(), published["OA (%)"]) == ("published", "93.55 var. 0.25")


@pytest.mark.parametrize(("model", "mean"), [("hmd0", 84.13), ("hmd2", 97.85), ("tt", 80.69), ("cnn3d", 91.24)])
def test_the_hmd_values_give_the_papers_own_means(model, mean):
    values = [entry.values["oa"] for entry in entries() if entry.when["model"] == model]
    assert sum(values) / 3 == pytest.approx(mean, abs=0.011)


def test_masks_stay_one_split_when_the_seed_draws_their_validation_pixels(tmp_path):
    settings = {"split.train": "train.tif", "split.val_fraction": 0.1}
    run(tmp_path, seed=0, split="masks", settings=settings)
    run(tmp_path, seed=1, split="masks", settings=settings)
    other = metrics(np.arange(2), np.arange(2), ("corn", "oats"))
    run(tmp_path, seed=2, split="masks", settings=settings, metrics=other)
    assert sorted(sizes(tmp_path)) == [1, 2]
