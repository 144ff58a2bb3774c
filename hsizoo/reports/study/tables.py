"""The tables that have a line or a column for each row of a study."""

import math
from collections.abc import Callable

from hsizoo.references import reference
from hsizoo.reports.formats import Cell, Line, Table
from hsizoo.reports.study.published import Published, titles
from hsizoo.reports.study.rows import SCORES, MeanStd, Row, Study, Task, caption, differing, grouped
from hsizoo.reports.study.settings import group_of, short, shown

Cells = dict[str, Cell]  # by column

NONE = Cell("-")
POSITION_ONLY = "Position only"
ACCURACIES = {
    "runs": "Runs",
    "validation": "Val. OA (%)",
    **SCORES,
    "uncut": "Uncut OA (%)",
    "home": "Own scene OA (%)",
    "overlap": "Overlap (%)",
}
COSTS = {
    "device": "Timed on",
    "extractor": "Extractor parameters",
    "total": "Parameters",
    "macs": "MACs (M)",
    "fit": "Fit (s)",
    "per_sample": "Per sample (µs)",
}
_MODELS_ACROSS = 9


def summary_table(tasks: list[Task], *, brief: bool = False) -> Table:
    """`brief` suits a terminal: it has the models by the names that one types, and their costs in place of F1."""

    def cells(rows: list[Row]) -> list[Cells]:
        scores = {key: score_column([row.score(key) for row in rows]) for key in SCORES}
        found = [{key: column[place] for key, column in scores.items()} for place in range(len(rows))]
        for row, own, costs in zip(rows, found, cost_cells(rows), strict=True):
            others = {
                "validation": row.figure("validation", "oa", 100),
                "uncut": row.other_oa("outside_training"),
                "home": row.other_oa("training_scene"),
            }
            own |= {key: score_cell(value) for key, value in others.items() if value}
            if overlap := row.figure("leakage", "overlap", 100):
                own["overlap"] = Cell(f"{overlap.mean:.1f}")
            own |= costs | {"runs": Cell(str(len(row.records)))} | ({"model": Cell(row.name)} if brief else {})
        return found

    columns = ACCURACIES | (COSTS if brief else {})
    columns = {key: name for key, name in columns.items() if not (brief and key in ("f1", "device", "extractor"))}
    rows = [row for task in tasks for row in task.rows]
    notes = score_notes(tasks, overlap=True)
    if any(row.other_oa("outside_training") for row in rows):
        notes.append("Uncut OA is on every labelled pixel outside training, including those that balancing cut.")
    if any(row.other_oa("training_scene") for row in rows):
        notes.append("Own scene OA is on the test pixels of the scene that was trained on.")
    if not all(row.score("oa") for row in rows):
        notes.append("A row without scores was trained on every label.")
    if any(task.study.varied for task in tasks):
        notes.append("A setting picked by these test scores will look better than it is: pick by validation scores.")
    notes += dict.fromkeys(f"Published: {entry.source}" for row in rows if (entry := row.published))
    notes += cost_notes(rows) if brief else []
    return _row_table("summary", "Accuracy on the test pixels", tasks, columns, cells, notes)


def cost_table(tasks: list[Task]) -> Table:
    """As the MDHANet paper's Table 7."""
    rows = [row for task in tasks for row in task.rows]
    cells = dict(zip(rows, cost_cells(rows), strict=True))
    return _row_table("cost", "Cost", tasks, COSTS, lambda own: [cells[row] for row in own], cost_notes(rows))


def _row_table(
    name: str,
    subject: str,
    tasks: list[Task],
    columns: dict[str, str],
    cells_of: Callable[[list[Row]], list[Cells]],
    notes: list[str],
) -> Table:
    """A block for each task and a column for each setting that varied, as in the MDHANet paper's Table 6."""
    varied = list(dict.fromkeys(key for task in tasks for key in task.study.varied))
    lines: list[tuple[Cells, bool, bool]] = []  # with whether each is an aside, and has a rule above it
    for task in tasks:
        last_beside = {row.published: row for row in task.rows}
        for row, own in zip(task.rows, cells_of(task.rows), strict=True):
            opens = row is task.rows[0] and len(tasks) > 1
            cells = {key: Cell(shown(row.settings[key])) if key in row.settings else NONE for key in varied}
            cells |= {"model": Cell(row.title)} | own | ({"task": Cell(task.name)} if opens else {})
            lines.append((cells, False, opens and bool(lines)))
            if (entry := row.published) and last_beside[entry] is row and entry.values.keys() & columns:
                lines.append((_published_cells(entry), True, False))
        if "oa" in columns and (position := position_only(task.rows)):
            cells = {"model": Cell(POSITION_ONLY), "runs": Cell(str(position.runs)), "oa": score_cell(position)}
            lines.append((cells, True, False))

    words = {"task": "Task", "model": "Model"} | {key: short(key).capitalize() for key in varied}
    filled = {key for cells, *_ in lines for key in cells}
    header = {key: title for key, title in (words | columns).items() if key in filled}
    body = [Line([cells.get(key, Cell("")) for key in header], aside, ruled) for cells, aside, ruled in lines]
    labels = len(header.keys() & {*words, "device"})
    return Table(caption(subject, tasks), list(header.values()), body, notes, labels, name)


def _published_cells(entry: Published) -> Cells:
    cells = {"model": Cell("  published")}
    for key, value in entry.values.items():
        variance = entry.values.get(f"{key}_variance")
        spread = "" if variance is None else f"var. {variance:.2f}"
        cells[key] = Cell(f"{value:.2f}", spread) if key in SCORES else Cell(f"{value:,}")
    return cells


def position_only(rows: list[Row]) -> MeanStd | None:
    """It belongs to a split, so each split counts once however many models ran on it."""
    results = (record.result for row in rows for record in row.records)
    return MeanStd.of(
        {r["split_hash"]: r["leakage"]["position_only_oa"] for r in results if r["leakage"]}.values(), 100
    )


def score_notes(tasks: list[Task], *, overlap: bool) -> list[str]:
    """What a reader must know before comparing scores. `overlap` says whether the table has that column."""
    results = [record.result for task in tasks for row in task.rows for record in row.records]
    notes = []
    if any(len(row.records) > 1 for task in tasks for row in task.rows):
        notes.append("Scores are means ± sample standard deviations over the seeds.")
    if any(result["leakage"] for result in results):
        notes.append(
            f"{POSITION_ONLY} copies the nearest training pixel's label, with no spectra. "
            "Where it scores high, the scores say little about unseen areas."
        )
        if overlap:
            notes.append("Overlap is the share of test pixels that have a training pixel inside the model's window.")
    if any(result.get("cross_scene") for result in results):
        notes.append("A to B is trained on A, under the split, and scored on those classes of B that A has.")
    if any(not c["test_pixels"] for result in results if result["metrics"] for c in result["metrics"]["per_class"]):
        notes.append("Some classes have no test pixels in some runs, whose AA and F1 leave them out.")
    if any(len({frozenset(r.result["split_hash"] for r in row.records) for row in t.rows}) > 1 for t in tasks):
        notes.append("Not all rows ran on the same seeds, so their test pixels differ.")
    return notes


def cost_cells(rows: list[Row]) -> list[Cells]:
    """The device is named only if these rows had several."""
    found, several = [], len({_devices([row]) for row in rows}) > 1
    for row in rows:
        counts = {key: row.figure("parameters", key) for key in ("extractor", "total")}
        cells = {key: Cell(f"{count.mean:,.0f}") if count else NONE for key, count in counts.items()}
        cells["macs"] = _three_digits(row.macs(1e-6))
        cells["fit"] = _three_digits(row.figure("seconds", "fit"))
        cells["per_sample"] = _three_digits(row.figure("seconds", "per_sample", 1e6))
        found.append(cells | ({"device": Cell(_devices([row]))} if several else {}))
    return found


def _devices(rows: list[Row]) -> str:
    return "; ".join(sorted({record.result["device"] for row in rows for record in row.records}))


def _three_digits(value: MeanStd | None) -> Cell:
    """Costs span many powers of ten."""
    if value is None:
        return NONE
    return Cell(f"{value.mean:,.{max(2 - math.floor(math.log10(value.mean or 1)), 0)}f}")


def cost_notes(rows: list[Row]) -> list[str]:
    configs, devices = [record.result["config"] for row in rows for record in row.records], _devices(rows)
    notes = [
        "MACs are the millions of multiply-accumulates for one patch. The time per sample is the map's, divided by "
        "its pixels.",
        f"Timed on {devices}, so the times are not comparable." if "; " in devices else f"Timed on {devices}.",
    ]
    at_once = [config.get("side_by_side") for config in configs]
    if any(isinstance(jobs, int) and jobs > 1 for jobs in at_once):
        notes.append("Some jobs ran side by side, which can lengthen their times.")
    if any(config.get("map") == "labels" for config in configs):
        notes.append("Some jobs mapped only the labelled pixels (map=labels), which can take longer per sample.")
    return notes


def class_tables(study: Study, rows: list[Row]) -> list[Table]:
    """Each class's recall, in as many tables as the models need to fit a page."""
    if not (rows := [row for row in rows if row.records[0].legend]):
        return []
    legend, results = rows[0].records[0].legend, [r.result for row in rows for r in row.records if r.metrics]
    assert legend is not None
    counts = {"Test": [[each["test_pixels"] for each in result["metrics"]["per_class"]] for result in results]}
    # Under folds every label trains in turn, and the results of version 0.1 have no training counts.
    if not rows[0].records[0].folds and (known := [r["train_per_class"] for r in results if "train_per_class" in r]):
        counts = {"Training": known} | counts

    def span(values: list[int]) -> Cell:
        return Cell("-".join(f"{count:,}" for count in sorted({min(values), max(values)})))

    body = []
    for position, (id_, name) in enumerate(zip(legend.ids, legend.names, strict=True)):
        pixels = [span([run[position] for run in runs]) for runs in counts.values()]
        scores = [row.class_score(position, "recall") for row in rows]
        body.append(([Cell(str(id_)), Cell(name), *pixels], score_column(scores), False))
    for key in ("oa", "aa", "kappa"):
        totals = [span(list(map(sum, runs))) if key == "oa" else Cell("") for runs in counts.values()]
        lead = [Cell(""), Cell(SCORES[key].removesuffix(" (%)")), *totals]
        body.append((lead, score_column([row.score(key) for row in rows]), key == "oa"))
    labels = [study.label(row, rows) for row in rows]
    across = math.ceil(len(rows) / math.ceil(len(rows) / _MODELS_ACROSS))
    has_gaps = not all(map(all, counts["Test"]))
    return [
        Table(
            study.caption("Pixels and accuracy (%) for each class", rows),
            ["No.", "Class", *counts, *labels[start : start + across]],
            [Line(lead + cells[start : start + across], ruled=ruled) for lead, cells, ruled in body],
            ["A class is averaged over the runs in which it has test pixels."] if has_gaps else [],
            labels=2,
            name=f"classes {study.name}",
        )
        for start in range(0, len(rows), across)
    ]


def settings_table(study: Study) -> Table:
    """What the summary leaves unsaid: each method's own settings, and those common to all."""
    keys = [key for key in {key: 0 for row in study.rows for key in row.settings} if key not in study.varied]
    keys = sorted(key for key in keys if group_of(key) != "split")
    own = differing(study.rows, keys)

    def listed(row: Row, chosen: list[str]) -> Cell:
        return Cell(", ".join(f"{key}={shown(row.settings[key])}" for key in chosen if key in row.settings))

    methods = {row.name: row for row in study.rows if not row.variant}.values()
    lines = [Line([Cell("All"), listed(study.rows[0], [key for key in keys if key not in own])])]
    lines += [Line([Cell(row.title), listed(row, own)]) for row in methods if own]
    seeds = sorted({record.seeds[1] for row in study.rows for record in row.records})
    lines.append(Line([Cell("Splits"), Cell("; ".join(study.by_split))]))
    lines.append(Line([Cell("Seeds"), Cell(", ".join(map(str, seeds)))]))
    words = study.caption("The settings that were held fixed", study.rows)
    return Table(words, ["Model", "Settings"], lines, labels=2, name="settings")


def references_table(models: list[str]) -> Table | None:
    papers = grouped(filter(reference, models), reference)
    lines = [
        Line([Cell(", ".join(titles().get(name, name) for name in names)), Cell(str(paper))])
        for paper, names in papers.items()
    ]
    words = "The papers that describe the models, or compare with them."
    return Table(words, ["Model", "Reference"], lines, labels=2, name="references") if lines else None


def score_cell(value: MeanStd | None, bold: bool = False, form: str = ".2f") -> Cell:
    if value is None:
        return NONE
    return Cell(format(value.mean, form), "" if value.deviation is None else f"± {value.deviation:{form}}", bold)


def score_column(values: list[MeanStd | None], form: str = ".2f") -> list[Cell]:
    """With the highest, as printed, in bold."""
    means = [value.mean for value in values if value]
    best = format(max(means), form) if len(means) > 1 else None
    return [score_cell(value, value is not None and format(value.mean, form) == best, form) for value in values]
