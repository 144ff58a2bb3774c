"""`hsizoo.report`: many runs as one folder, with the same tables and figures as a page, Markdown, LaTeX and CSV."""

import textwrap
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any

from hsizoo import __version__
from hsizoo.configs import options
from hsizoo.errors import InputError, check_choice, check_range
from hsizoo.io.write.atomic import staged
from hsizoo.io.write.record import Record
from hsizoo.reports import formats
from hsizoo.reports.drawing import WIDTH, styled
from hsizoo.reports.formats import Table, slug
from hsizoo.reports.run.summary import cross_scene_lines
from hsizoo.reports.study import csv_tables, tables
from hsizoo.reports.study.charts import Chart, confusion_chart, cost_chart, curves_chart, sweep_charts
from hsizoo.reports.study.collect import CollectedRuns, collect, counted
from hsizoo.reports.study.leaderboard import Leaderboard, MethodSetting, choose_baseline, differences_table, leads_table
from hsizoo.reports.study.maps import map_grids, tsne_chart
from hsizoo.reports.study.rows import Row, Study, Task, studies, tasks_of
from hsizoo.reports.study.settings import shown
from hsizoo.reports.templates import PAGE, TEMPLATES
from hsizoo.text import markdown_text, one_line

_DPI = 220


@dataclass(frozen=True)
class Report:
    """What `report` wrote. Printing it shows the scores and the differences, as the command does."""

    page: Path  # report.html, beside the other files
    rows: list[dict[str, Any]] = field(repr=False)  # those of summary.csv, by its columns' names
    summary: str = field(repr=False)

    def __str__(self) -> str:
        return self.summary


@dataclass(frozen=True)
class Picture:
    stem: str
    caption: str
    png: str  # base64
    inches: float


@dataclass
class Section:
    title: str
    level: int
    intro: str
    items: list[Table | Picture] = field(default_factory=list)


def report(
    runs: str | Path | Sequence[str | Path],
    *,
    output: str | Path | None = None,
    baseline: str | None = None,
    detail: int = 12,
    overwrite: bool = False,
) -> Report:
    """Turn the runs that lie at any depth under one or several folders into tables and figures.

    They go to `output`, by default `report` in the first of those folders. Differences are taken from the model
    `baseline`, by default the one that ranks first. Up to `detail` rows of a scene all get per-class tables and maps.
    A report replaces the files of an earlier report, and with `overwrite` others too.
    """
    check_range("detail", detail, at_least=0, whole=True)
    check_choice("overwrite", overwrite, (True, False))
    roots = _folders(runs)
    folder = Path(output or roots[0] / "report").expanduser()
    if folder.is_file():
        raise InputError(f"output= names the report's folder, but {folder} is a file.")

    found = collect(roots)
    scenes = studies(found.records)
    tasks = tasks_of(scenes)
    board = Leaderboard(tasks)
    reference = choose_baseline(board, baseline)
    _write_folder(folder, found, tasks, board, reference, detail=detail, overwrite=overwrite)
    rows = [row for study in scenes for row in csv_tables.summary_entries(study)]
    return Report(folder / PAGE, rows, _summary(found, tasks, board, reference))


def _folders(runs: str | Path | Sequence[str | Path] | None) -> list[Path]:
    """A path may hold commas and brackets, so `a,b` or `[a,b]` is a list only if no folder has that name."""
    if isinstance(runs, str) and not Path(runs).expanduser().exists():
        inner = runs[1:-1] if runs.startswith("[") and runs.endswith("]") else runs
        runs = [name.strip().strip("'\"") for name in inner.split(",")]
    listed = runs if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]
    folders = [Path(str(name)).expanduser() for name in listed if name not in ("", None)]
    if not folders:
        raise InputError("Give runs= the folder of a sweep or of a run.")
    return folders


def _summary(found: CollectedRuns, tasks: list[Task], board: Leaderboard, baseline: MethodSetting | None) -> str:
    """The scores, the differences from the baseline and what was left out, for a terminal."""
    shown_tables = [tables.summary_table(tasks, brief=True)]
    if baseline and (comparison := leads_table(board, baseline) or differences_table(board, baseline)):
        shown_tables.append(comparison)
    lines = []
    for table in shown_tables:
        lines += [formats.text(table), textwrap.fill(one_line(" ".join(table.notes)), 100), ""]
    return "\n".join([*lines, *map(one_line, found.remarks())])


def _write_folder(
    output: Path,
    found: CollectedRuns,
    tasks: list[Task],
    board: Leaderboard,
    baseline: MethodSetting | None,
    *,
    detail: int,
    overwrite: bool,
) -> None:
    scenes = list(dict.fromkeys(task.study for task in tasks))
    chosen = {study: study.in_detail(detail) for study in scenes}
    with staged(output / PAGE) as page, styled():
        here = page.parent
        sections = list(_overview(tasks, board, baseline))
        sections += (section for study in scenes for section in _sections(here, study, chosen[study]))
        if references := tables.references_table(scenes[0].models):
            sections.append(Section("References", 2, "", [references]))
        said: set[str] = set()
        for section in sections:
            section.items = [_new_notes(item, said) if isinstance(item, Table) else item for item in section.items]

        sheets = {
            "summary": map(csv_tables.summary_entries, scenes),
            "per_class": map(csv_tables.class_entries, scenes),
            "differences": map(csv_tables.difference_entries, tasks),
            "mcnemar": (csv_tables.mcnemar_entries(study, rows) for study in scenes for rows in chosen[study].values()),
        }
        for name, parts in sheets.items():
            csv_tables.write_csv(here / f"{name}.csv", (entry for part in parts for entry in part))
        lead = f"{counted(found.runs, 'run')} on {counted(len(scenes), 'scene')}, reported by hsizoo {__version__}."
        printed = (
            item for part in sections for item in part.items if isinstance(item, Table) and item.name != "settings"
        )
        texts = {
            "report.md": "\n\n".join(_markdown(lead, found.remarks(), sections)) + "\n",
            "report.tex": formats.latex(printed),
            PAGE: _page(lead, found.remarks(), sections, [study.title for study in scenes]),
        }
        if board.ranked:
            said = set()
            boards = board.tables(zoo=options("model"))
            texts["leaderboard.md"] = "\n\n".join(formats.markdown(_new_notes(table, said)) for table in boards) + "\n"
        if baseline and (across := leads_table(board, baseline)):
            texts["across.md"] = formats.markdown(across) + "\n"
        for name, content in texts.items():
            (here / name).write_text(content, encoding="utf-8", errors="replace")
        _make_way(output, here, overwrite)


def _new_notes(table: Table, said: set[str]) -> Table:
    """The table without the notes that have been `said`, to which its own are added."""
    notes = [note for note in table.notes if note not in said]
    said.update(notes)
    return replace(table, notes=notes)


def _overview(tasks: list[Task], board: Leaderboard, baseline: MethodSetting | None) -> Iterator[Section]:
    differences = [table] if baseline and (table := differences_table(board, baseline)) else []
    summary = [tables.summary_table(tasks), tables.cost_table(tasks)]
    if len(board.tasks) > 1 and len(board.methods) > 1:
        means = [means_table] if (means_table := board.means()) else []
        yield Section("Across the tasks", 2, "", [board.scores("oa"), board.scores("aa"), *means, *differences])
        yield Section("Every row", 2, "", [*summary])
    else:
        yield Section("Summary", 2, "", [summary[0], *differences, summary[1]])


def _sections(folder: Path, study: Study, chosen: dict[str, list[Row]]) -> Iterator[Section]:
    rows, cols, bands = study.rows[0].records[0].result["scene"]["shape"]
    groups = {"model": len({row.name for row in study.rows}), "split": len(study.by_split)}
    varied = [name for name, values in groups.items() if values > 1] + study.varied
    if any(len(row.records) > 1 for row in study.rows):
        varied.append("seed")
    intro = f"{rows:,} x {cols:,} pixels, {bands} bands." + (f" Varied: {', '.join(varied)}." if varied else "")
    terms = (line for row in study.rows for line in cross_scene_lines(row.records[0].result))
    intro = " ".join([intro, *dict.fromkeys(terms)])
    yield Section(study.title, 2, intro, [_save(folder, study.name, chart) for chart in sweep_charts(study)])

    for split, some in chosen.items():
        stem = f"{study.name} {split}" if len(study.by_split) > 1 else study.name
        drawn = (
            cost_chart(study, study.by_split[split]),
            *map_grids(study, some),
            tsne_chart(study, some),
            confusion_chart(study, some),
            curves_chart(study, some),
        )
        pictures = (_save(folder, stem, chart) for chart in drawn if chart)
        yield Section(
            f"In detail: {split}", 3, _detail_intro(study, some), [*tables.class_tables(study, some), *pictures]
        )
    yield Section("Settings", 3, "", [tables.settings_table(study)])


def _detail_intro(study: Study, rows: list[Row]) -> str:
    parts = {"train": "training", "val": "validation", "test": "test"}
    sizes = {word: size for part, word in parts.items() if (size := rows[0].figure("pixels", part)) and size.mean}
    intro = ", ".join(f"{'about ' if size.deviation else ''}{size.mean:,.0f} {word}" for word, size in sizes.items())
    intro = f"{intro.capitalize()} pixels."
    if len(rows) < len(study.by_split[rows[0].split]):
        values = {key: dict.fromkeys(shown(r.settings[key]) for r in rows if key in r.settings) for key in study.varied}
        at = "; ".join(f"{key}={', '.join(own)}" for key, own in values.items() if own)
        intro += f" Each method is shown once, at its paper's setting or else the middle one, whatever it scored: {at}."
    return intro


def _save(folder: Path, prefix: str, chart: Chart) -> Picture:
    wanted = f"{slug(prefix)}_{slug(chart.name)}"
    names = (f"{wanted}.png" if number == 1 else f"{wanted}_{number}.png" for number in count(1))
    png = next(folder / name for name in names if not (folder / name).exists())
    chart.figure.savefig(png, dpi=_DPI, pil_kwargs={"compress_level": 4})
    chart.figure.set_layout_engine("none")  # the layout is settled, and working it out is half the cost
    chart.figure.savefig(png.with_suffix(".pdf"), metadata={"CreationDate": None})
    return Picture(png.stem, chart.caption, b64encode(png.read_bytes()).decode(), chart.figure.get_figwidth())


def _markdown(lead: str, remarks: list[str], sections: list[Section]) -> Iterator[str]:
    yield from ("# Results", *map(markdown_text, (lead, *remarks)))
    for section in sections:
        yield from filter(None, (f"{'#' * section.level} {markdown_text(section.title)}", markdown_text(section.intro)))
        for item in section.items:
            if isinstance(item, Table):
                yield f"**Table.** {formats.markdown(item)}"
            else:
                yield f"![{item.stem}]({item.stem}.png)\n\n**Figure.** {markdown_text(item.caption)}"


def _page(lead: str, remarks: list[str], sections: list[Section], scenes: list[str]) -> str:
    TEMPLATES.tests.update(table=lambda item: isinstance(item, Table))
    return TEMPLATES.get_template("study/page.html").render(
        lead=lead, remarks=remarks, sections=sections, scenes=scenes, full_width=WIDTH
    )


def _make_way(output: Path, staging: Path, overwrite: bool) -> None:
    """Delete what is left over from the last report. Any other file stays, and so does one that has been edited."""
    record = Record(output, "report")
    unchanged = {file for file in output.iterdir() if record.find(file)}
    coming = {output / file.name: file for file in staging.iterdir()}
    for file in sorted(coming.keys() - unchanged):
        if file.exists() and not overwrite:
            raise InputError(
                f"{file} is not from a report of hsizoo, or has been edited since. Choose another output=, or add "
                "overwrite=true to replace it."
            )
    record.add(coming)
    for file in unchanged - coming.keys():
        file.unlink()
