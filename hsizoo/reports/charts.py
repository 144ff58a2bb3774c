"""A study's line and scatter charts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from hsizoo.reports.drawing import (
    Chart,
    Styles,
    add_key,
    cap_at_100,
    draw_line,
    log_axis,
    new_panels,
    plain_number,
    styles_for,
)
from hsizoo.reports.settings import is_number, order, short, shown
from hsizoo.reports.study import SCORES, Row, Study, differing, grouped
from hsizoo.reports.tables import position_only
from hsizoo.text import one_line

_MAX_PANEL_ROWS = 4
_MAX_LINES = 12
_BASELINE: Any = {"color": "#555555", "marker": "", "linestyle": "--"}


def sweep_charts(study: Study) -> Iterator[Chart]:
    """OA and AA against each numeric setting that varied or, if there is none, against each other one."""
    rows = [row for row in study.rows if row.score("oa")]
    rules = grouped(rows, lambda row: row.settings["split"]).values()
    of_split = {key: 0 for same in rules for key in differing(same, same[0].settings) if key.startswith("split.")}
    numeric = [key for key in (*study.varied, *of_split) if _is_numeric(rows, key)]
    for key in numeric or [*study.varied, "split"]:
        # Lacking a model's setting means that it does not apply; lacking any other, that it is off.
        having = [row for row in rows if key in row.settings or not (numeric or key.startswith("model."))]
        if len({_value(row, key) for row in having}) > 1:
            yield _sweep_chart(study, having, key, bool(numeric))


def _is_numeric(rows: list[Row], key: str) -> bool:
    values = {row.settings.get(key) for row in rows} - {None}
    return len(values) > 1 and all(map(is_number, values))


def _value(row: Row, key: str) -> Any:
    return row.split if key == "split" else row.settings.get(key)


def _sweep_chart(study: Study, rows: list[Row], key: str, numeric: bool) -> Chart:
    others = [*study.varied, "split"]
    if key.startswith("split."):
        others += {name: 0 for row in rows for name in row.settings if name.startswith("split.")}
    others = [other for other in others if other != key]

    def value(row: Row, name: str) -> Any:
        return row.settings.get(name) if key.startswith("split.") else _value(row, name)

    others = [other for other in others if len({value(row, other) for row in rows}) > 1]
    ordered = sorted(rows, key=lambda row: [order(value(row, other)) for other in others])
    held = grouped(ordered, lambda row: ", ".join(f"{short(name)}: {shown(value(row, name))}" for name in others))
    # The other settings get a row of panels each; or the colours, if the methods do not need them.
    by_setting = bool(others) and len({row.name for row in rows}) == 1 and len(held) <= _MAX_LINES
    panels = [[item] for item in held.items()]
    if by_setting or len(held) > _MAX_PANEL_ROWS:
        panels = [list(held.items())]
    styles = styles_for(held if by_setting else (row.title for row in study.rows))
    values = sorted({_value(row, key) for row in rows}, key=order)
    places = {level: level if numeric else place for place, level in enumerate(values)}

    figure, grid = new_panels(len(panels), 2, sharex=True, sharey=True)
    used: Styles = {}
    for pair, panel in zip(grid, panels, strict=True):
        for axes, score in zip(pair, ("oa", "aa"), strict=True):
            for words, same in panel:
                for title, line in grouped(same, lambda row: row.title).items():
                    name = words if by_setting else title
                    used[name] = styles[name]
                    shift = 0 if numeric else 0.2 * ((list(styles).index(name) + 0.5) / len(styles) - 0.5)
                    points = [(places[_value(row, key)] + shift, row.score(score)) for row in line]
                    draw_line(axes, points, styles[name], numeric)
                splits = grouped(same, lambda row: places[_value(row, key)]).items()
                points = [(place, position_only(own)) for place, own in splits]
                if key.startswith("split") and score == "oa" and all(point for _, point in points):
                    used["Position only"] = _BASELINE
                    draw_line(axes, points, _BASELINE, numeric)
            axes.set_ylabel(SCORES[score])
            axes.tick_params(labelleft=True)
            axes.set_title(one_line(panel[0][0]) if len(panels) > 1 else "", loc="left")
    for axes in grid[-1]:
        _setting_axis(axes, key, values, numeric)
    cap_at_100(grid[0, 0])
    add_key(figure, dict(sorted(used.items(), key=lambda item: item[1] is _BASELINE)))
    spread = " Lines are means over the seeds, with one standard deviation to each side."
    subject = f"OA and AA{f' of {rows[0].title}' * by_setting} against {key}"
    caption = study.caption(subject, rows)
    return Chart(short(key), caption + spread * any(len(row.records) > 1 for row in rows), figure)


def _setting_axis(axes: Axes, key: str, values: list[Any], numeric: bool) -> None:
    axes.set_xlabel(one_line(short(key).capitalize()))
    if not numeric:
        axes.set_xticks(range(len(values)), [one_line(shown(value)).replace(", ", "\n") for value in values])
        axes.set_xlim(-0.4, len(values) - 0.6)
        return
    if values[0] > 0 and values[-1] / values[0] >= 30:
        log_axis(axes, "x")
    if len(values) <= 12:
        axes.set_xticks(values, [f"{value:.3g}" if isinstance(value, float) else str(value) for value in values])


def cost_chart(study: Study, rows: list[Row]) -> Chart | None:
    rows = [row for row in rows if row.score("oa")]
    if len(rows) < 2:
        return None
    costs = {
        ("parameters", "extractor"): "Parameters of the extractor",
        ("parameters", "total"): "Parameters with the head",
        ("seconds", "fit"): "Training time (s)",
    }
    styles = styles_for(row.title for row in study.rows)
    figure, grid = new_panels(1, len(costs), sharey=True)
    for axes, (cost, label) in zip(grid[0], costs.items(), strict=True):
        points = [(x.mean, row) for row in rows if (x := row.figure(*cost))]
        for title, own in grouped(points, lambda point: point[1].title).items():
            style = styles[title] | {"linestyle": "", "markersize": 5 if len(own) == 1 else 3.5}
            draw_line(axes, [(x, row.score("oa")) for x, row in own], style, band=False)
        axes.set_xlabel(label)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], integer=cost[0] == "parameters"))
        lowest, highest = min(x for x, _ in points), max(x for x, _ in points)
        if highest > 10 * lowest > 0:
            log_axis(axes, "x")
        elif lowest == 0 and highest > 100:  # a method without weights
            axes.set_xscale("symlog", linthresh=100)
        axes.xaxis.set_major_formatter(FuncFormatter(plain_number))
    grid[0, 0].set_ylabel(SCORES["oa"])
    cap_at_100(grid[0, 0])
    add_key(figure, {row.title: styles[row.title] | {"linestyle": ""} for row in rows})
    return Chart("cost", "OA against size and training time, with a point for each row of the summary.", figure)


def curves_chart(study: Study, rows: list[Row]) -> Chart | None:
    histories = {study.label(row, rows): [r.result["curves"] for r in row.records] for row in rows if not row.variant}
    keys = {key for runs in histories.values() for run in runs for epoch in run for key in epoch}
    names = {"train": "Training pixels", "val": "Validation pixels", "test": "Test pixels (for display only)"}
    parts = [part for part in names if f"{part}/loss" in keys or f"{part}/oa" in keys]
    measures = [measure for measure in ("loss", "oa") if any(f"{part}/{measure}" in keys for part in parts)]
    if not parts:
        return None
    titles = [row.title for row in study.rows]
    styles = styles_for(titles if histories.keys() <= set(titles) else histories)  # a method keeps its colour if it can
    figure, grid = new_panels(len(parts), len(measures), sharex=True, sharey="col")
    used: Styles = {}
    for (down, across), axes in np.ndenumerate(grid):
        key, is_loss = f"{parts[down]}/{measures[across]}", measures[across] == "loss"
        for label, runs in histories.items():
            curves = [{epoch["epoch"]: epoch[key] for epoch in run if epoch.get(key) is not None} for run in runs]
            curves = [curve for curve in curves if curve]
            if epochs := [epoch for epoch in next(iter(curves), ()) if all(epoch in curve for curve in curves)]:
                mean = np.mean([[curve[epoch] for epoch in epochs] for curve in curves], axis=0)
                used[label] = styles[label] | {"linewidth": 0.9, "markersize": 3}
                axes.plot(epochs, mean * (1 if is_loss else 100), **used[label], markevery=-(-len(epochs) // 6))
        axes.set_title(names[parts[down]], loc="left")
        axes.set(xlabel="Epoch" if down == len(parts) - 1 else "", ylabel="Loss" if is_loss else SCORES["oa"])
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    if "loss" in measures and (span := grid[0, 0].dataLim.intervaly)[1] > 10 * span[0] > 0:
        log_axis(grid[0, 0], "y")
    add_key(figure, used)
    return Chart("curves", "Learning curves, averaged over the seeds for the epochs that all of them reached.", figure)
