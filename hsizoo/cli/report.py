"""Turn runs into tables and figures: the mean and the deviation over seeds, for whatever else varied.

  hsizoo report runs=multirun/2027-01-02
  hsizoo report runs=sweeps/ranks,sweeps/baselines output=paper/results
  hsizoo report runs=sweeps baseline=svm

It prints the summary, and writes report.html (one file with everything), report.md, report.tex, leaderboard.md,
CSV tables, and each figure as PDF and PNG.
"""

import textwrap
from pathlib import Path

from hsizoo.cli.launch import Settings, launch
from hsizoo.configs import options
from hsizoo.errors import InputError, check_choice, check_range
from hsizoo.text import one_line


def main(arguments: list[str]) -> None:
    launch("report", job, arguments, __doc__)


def job(settings: Settings) -> None:
    from hsizoo.reports.formats import text
    from hsizoo.reports.study.collect import collect
    from hsizoo.reports.study.leaderboard import Leaderboard, choose_baseline, differences_table, leads_table
    from hsizoo.reports.study.rows import studies
    from hsizoo.reports.study.tables import summary_table
    from hsizoo.reports.study.tasks import tasks_of

    check_range("detail", settings["detail"], at_least=0, whole=True)
    roots = _folders(settings["runs"])
    output = Path(settings["output"] or roots[0] / "report").expanduser()
    if output.is_file():
        raise InputError(f"output= names the report's folder, but {output} is a file.")
    check_choice("overwrite", settings["overwrite"], (True, False))
    found = collect(roots)
    tasks = tasks_of(studies(found.records))
    board = Leaderboard(tasks)
    baseline = choose_baseline(board, settings["baseline"])
    comparison = (leads_table(board, baseline) or differences_table(board, baseline)) if baseline else None
    for table in filter(None, (summary_table(tasks, brief=True), comparison)):
        print(text(table), textwrap.fill(one_line(" ".join(table.notes)), 100), "", sep="\n")
    for remark in found.remarks():
        print(one_line(remark))

    from hsizoo.reports.study.report import PAGE, write_report

    asked = {"detail": settings["detail"], "overwrite": settings["overwrite"], "zoo": list(options("model"))}
    write_report(output, found, tasks, board, baseline, **asked)
    print(f"Wrote {output / PAGE}, with its tables and figures beside it.")


def _folders(runs: str | list[str] | None) -> list[Path]:
    """A path may hold commas and brackets, so `a,b` or `[a,b]` is a list only if no folder has that name."""
    if isinstance(runs, str) and not Path(runs).expanduser().exists():
        inner = runs[1:-1] if runs.startswith("[") and runs.endswith("]") else runs
        runs = [name.strip().strip("'\"") for name in inner.split(",")]
    if not (names := [str(name) for name in (runs if isinstance(runs, list) else [runs]) if name not in ("", None)]):
        raise InputError("Give runs= the folder of a sweep or of a run.")
    return [Path(name).expanduser() for name in names]
