"""Turn runs into tables and figures: the mean and the deviation over seeds, for whatever else varied.

  hsizoo report runs=multirun/2027-01-02
  hsizoo report runs=sweeps/ranks,sweeps/baselines output=paper/results
  hsizoo report runs=sweeps baseline=svm

It prints the summary, and writes report.html (one file with everything), report.md, report.tex, leaderboard.md,
CSV tables, and each figure as PDF and PNG.
"""

from hsizoo.cli.launch import Settings, launch


def main(arguments: list[str]) -> None:
    launch("report", job, arguments, __doc__)


def job(settings: Settings) -> None:
    from hsizoo.reports.study.report import report

    written = report(**{key: settings[key] for key in ("runs", "output", "baseline", "detail", "overwrite")})
    print(written)
    print(f"Wrote {written.page}, with its tables and figures beside it.")
