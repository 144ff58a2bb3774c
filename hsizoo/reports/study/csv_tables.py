"""The numbers of a report as CSV, to ten digits and one fact to a column. Scores are in percent."""

import csv
from collections.abc import Iterable, Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

from hsizoo.reports.study.rows import SCORES, MeanStd, Row, Study, Task
from hsizoo.reports.study.settings import shown
from hsizoo.reports.study.significance import compare, difference
from hsizoo.text import csv_text

CsvRow = dict[str, Any]


def summary_entries(study: Study) -> Iterator[CsvRow]:
    for row in study.rows:
        spreads = {key: row.score(key) for key in SCORES} | {
            "validation_oa": row.figure("validation", "oa", 100),
            "uncut_oa": row.other_oa("outside_training"),
            "own_scene_oa": row.other_oa("training_scene"),
            "overlap": row.figure("leakage", "overlap", 100),
            "position_only_oa": row.figure("leakage", "position_only_oa", 100),
            "fit_seconds": row.figure("seconds", "fit"),
            "predict_seconds": row.figure("seconds", "predict"),
            "seconds_per_sample": row.figure("seconds", "per_sample"),
        }
        entry = _identity(study, row) | {"runs": len(row.records)} | _columns(spreads)
        for key in ("extractor", "total"):
            count = row.figure("parameters", key)
            entry[f"{key}_parameters"] = count and round(count.mean)
        macs = row.macs()
        entry["macs"] = macs and round(macs.mean)
        if published := row.published:
            entry["published_in"] = published.paper
            entry |= {f"published_{key}": value for key, value in published.values.items()}
        yield entry


def class_entries(study: Study) -> Iterator[CsvRow]:
    for row in study.rows:
        legend, identity = row.records[0].legend, _identity(study, row)
        for position, (id_, name) in enumerate(zip(legend.ids, legend.names, strict=True) if legend else ()):
            scores = {key: row.class_score(position, key) for key in ("recall", "precision", "f1")}
            runs = scores["recall"].runs if scores["recall"] else 0
            yield identity | {"class_id": id_, "class": name, "runs": runs} | _columns(scores)


def difference_entries(task: Task) -> Iterator[CsvRow]:
    """Every pair of the task's rows."""
    for first, second in combinations(task.rows, 2):
        for score in ("oa", "aa"):
            if found := difference(first, second, score):
                low, high = found.interval or (None, None)
                figures = {"difference": found.mean, "low": low, "high": high, "pairs": found.pairs, "of": found.unit}
                yield _pair(task.study, first, second) | {"score": score} | figures


def mcnemar_entries(study: Study, rows: list[Row]) -> Iterator[CsvRow]:
    for test in compare(rows):
        yield _pair(study, test.first, test.second) | {
            "split_seed": test.seeds[0],
            "test_pixels": test.pixels,
            "only_first_right": test.only_first,
            "only_second_right": test.only_second,
            "p": test.p,
            "p_holm": test.adjusted,
        }


def _pair(study: Study, first: Row, second: Row) -> CsvRow:
    labels = {"first": study.label(first, study.rows), "second": study.label(second, study.rows)}
    return {"scene": study.name, "split": first.split} | labels


def _identity(study: Study, row: Row) -> CsvRow:
    keys = [*(key for key in row.settings if key.startswith("split.")), *study.varied]
    values = {key: row.settings.get(key) for key in keys}
    settings = {key: shown(value) if isinstance(value, bool) else value for key, value in values.items()}
    return {"scene": study.name, "split": row.split, "model": row.name} | settings


def _columns(spreads: dict[str, MeanStd | None]) -> CsvRow:
    columns: CsvRow = {}
    for key, value in spreads.items():
        columns[f"{key}_mean"], columns[f"{key}_std"] = value[:2] if value else (None, None)
    return columns


def write_csv(path: Path, entries: Iterable[CsvRow]) -> None:
    """Writes nothing if there are no entries."""

    def safe(value: Any) -> Any:
        if isinstance(value, str):
            return csv_text(value)
        return f"{value:.10g}" if isinstance(value, float) else value

    if listed := list(entries):
        columns = list({key: 0 for entry in listed for key in entry})
        with path.open("w", newline="", encoding="utf-8") as file:
            sheet = csv.writer(file)
            sheet.writerow(map(safe, columns))
            sheet.writerows([safe(entry.get(key)) for key in columns] for entry in listed)
