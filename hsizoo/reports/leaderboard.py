"""The models of one split, best first."""

from collections.abc import Iterable

from hsizoo.reports.formats import Cell, Line, Table
from hsizoo.reports.published import titles
from hsizoo.reports.study import Row, Spread, Study
from hsizoo.reports.tables import figure_cell, position_only, reading_notes, score_cell, score_column

_COLUMNS = {
    "model": "Model",
    "device": "Timed on",
    "oa": "OA (%)",
    "aa": "AA (%)",
    "total": "Parameters",
    "fit": "Fit (s)",
    "predict": "Predict (s)",
    "overlap": "Overlap (%)",
    "seeds": "Seeds",
}


def leaderboards(study: Study, zoo: Iterable[str]) -> list[Table]:
    """A table for each split with scores. Each names the models of the `zoo` that it lacks."""
    splits = ([row for row in rows if row.score("oa") and not row.variant] for rows in study.by_split.values())
    return [_leaderboard(study, rows, list(zoo)) for rows in splits if rows]


def _leaderboard(study: Study, rows: list[Row], zoo: list[str]) -> Table:
    scores = {key: score_column([row.score(key) for row in rows]) for key in ("oa", "aa")}
    entries = [
        (row.score("oa"), _cells(study, row, rows) | {key: column[place] for key, column in scores.items()}, False)
        for place, row in enumerate(rows)
    ]
    if position := position_only(rows):
        cells = {"model": Cell("Position only"), "oa": score_cell(position), "seeds": Cell(str(position.runs))}
        entries.append((position, cells, True))
    entries.sort(key=lambda entry: -entry[0].mean if entry[0] else 0)

    results = [record.result for row in rows for record in row.records]
    one_device = len({result["device"] for result in results}) == 1
    columns = {key: name for key, name in _COLUMNS.items() if not (key == "device" and one_device)}
    notes = reading_notes(rows)
    if any(result["config"].get("side_by_side", 1) > 1 for result in results):
        notes.append("Some jobs shared their device (side_by_side), so their times include waiting.")
    if any(result["config"].get("map") == "labels" for result in results):
        notes.append("Some jobs mapped only the labelled pixels (map=labels), which shortens their prediction.")
    ran = {row.settings["model"] for row in rows}
    if absent := [titles().get(name, name) for name in zoo if name not in ran]:
        notes.append(f"Not run: {', '.join(sorted(absent, key=str.casefold))}.")
    return Table(
        study.caption("Leaderboard", rows),
        list(columns.values()),
        [Line([cells.get(key, Cell("")) for key in columns], aside) for _, cells, aside in entries],
        notes,
        labels=1 if one_device else 2,
    )


def _cells(study: Study, row: Row, among: list[Row]) -> dict[str, Cell]:
    return {
        "model": Cell(study.label(row, among)),
        "device": Cell("; ".join(sorted({record.result["device"] for record in row.records}))),
        "total": figure_cell(row.figure("parameters", "total"), ",.0f"),
        "fit": _seconds(row.figure("seconds", "fit")),
        "predict": _seconds(row.figure("seconds", "predict")),
        "overlap": figure_cell(row.figure("leakage", "overlap", 100), ".1f"),
        "seeds": Cell(str(len(row.records))),
    }


def _seconds(value: Spread | None) -> Cell:
    """To two digits or more: the zoo's times run from milliseconds to hours."""
    decimals = sum(value.mean < limit for limit in (10, 1, 0.1)) if value else 0
    return score_cell(value, form=f",.{decimals}f")
