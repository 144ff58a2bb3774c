"""A study's charts: scores against the swept settings and against cost, confusion matrices and learning curves."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from hsizoo.reports.drawing import (
    Styles,
    add_key,
    log_axis,
    new_panels,
    nth_style,
    plain_number,
)
from hsizoo.reports.figures import confusion_figure, curves_figure
from hsizoo.reports.study.rows import SCORES, MeanStd, Row, Study, differing, grouped
from hsizoo.reports.study.settings import is_number, order, short, shown
from hsizoo.reports.study.tables import position_only
from hsizoo.text import one_line

_MAX_PANEL_ROWS = 4
_MAX_LINES = 12
_BASELINE: Any = {"color": "#555555", "marker": "", "linestyle": "--"}
_POINTS: Any = {"linestyle": "", "markersize": 6.5, "markeredgecolor": "white", "markeredgewidth": 0.4}


class Chart(NamedTuple):
    name: str
    caption: str
    figure: Figure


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
    # The other settings get a row of panels each; or the shades, if the methods do not need them.
    by_setting = bool(others) and len({row.name for row in rows}) == 1 and len(held) <= _MAX_LINES
    panels = [[item] for item in held.items()]
    if by_setting or len(held) > _MAX_PANEL_ROWS:
        panels = [list(held.items())]
    if by_setting:
        styles = {words: style_of(study, rows[0], place, len(held)) for place, words in enumerate(held)}
    else:
        models = grouped(study.rows, lambda row: row.settings["model"]).values()
        lines = [{row.title: row for row in own} for own in models]  # a reducer has one for each classifier
        styles = {t: style_of(study, row, n) for own in lines for n, (t, row) in enumerate(own.items())}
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
                    _draw_line(axes, points, styles[name], numeric)
                splits = grouped(same, lambda row: places[_value(row, key)]).items()
                points = [(place, position_only(own)) for place, own in splits]
                if key.startswith("split") and score == "oa" and all(point for _, point in points):
                    used["Position only"] = _BASELINE
                    _draw_line(axes, points, _BASELINE, numeric)
            axes.set_ylabel(SCORES[score])
            axes.tick_params(labelleft=True)
            axes.set_title(one_line(panel[0][0]) if len(panels) > 1 else "", loc="left")
    for axes in grid[-1]:
        _setting_axis(axes, key, values, numeric)
    _cap_at_100(grid[0, 0])
    add_key(figure, dict(sorted(used.items(), key=lambda item: item[1] is _BASELINE)))
    caption = study.caption(
        f"OA and AA of {rows[0].title} against {key}" if by_setting else f"OA and AA against {key}", rows
    )
    if any(len(row.records) > 1 for row in rows):
        caption += " Lines are means over the seeds, with one standard deviation to each side."
    return Chart(short(key), caption, figure)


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
    """OA against each measure of cost that any of the rows has recorded."""
    rows = [row for row in rows if row.score("oa") and not row.variant]
    if len(rows) < 2:
        return None
    part = "extractor" if all(row.records[0].result["parameters"]["extractor"] for row in rows) else "total"
    size = "Parameters of the extractor" if part == "extractor" else "Parameters"
    costs = {
        size: [row.figure("parameters", part) for row in rows],
        "Multiply-accumulates for a patch": [row.macs() for row in rows],
        "Training time (s)": [row.figure("seconds", "fit") for row in rows],
        "Mapping time per sample (µs)": [row.figure("seconds", "per_sample", 1e6) for row in rows],
    }
    known = {title: {row: x.mean for row, x in zip(rows, own, strict=True) if x} for title, own in costs.items()}
    panels = {title: points for title, points in known.items() if points}
    styles = {label: style | _POINTS for label, style in row_styles(study, rows).items()}

    across = 2 if len(panels) == 4 else len(panels)
    figure, grid = new_panels(len(panels) // across, across, sharey=True)
    for axes, (title, points) in zip(grid.flat, panels.items(), strict=True):
        for row, cost in points.items():
            _draw_line(axes, [(cost, row.score("oa"))], styles[study.label(row, rows)], band=False)
        axes.set_xlabel(title)
        axes.margins(0.1)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        if max(points.values()) > 10 * min(points.values()) > 0:
            log_axis(axes, "x")
        axes.xaxis.set_major_formatter(FuncFormatter(plain_number))
    for axes in grid[:, 0]:
        axes.set_ylabel(SCORES["oa"])
    _cap_at_100(grid[0, 0])
    add_key(figure, styles)
    caption = study.caption("OA against size and time", rows)
    if any(len(row.records) > 1 for row in rows):
        caption += " Bars are one standard deviation to each side."
    return Chart("cost", caption, figure)


def confusion_chart(study: Study, rows: list[Row]) -> Chart | None:
    scored = [row for row in rows if row.records[0].metrics]
    if not scored or not (legend := scored[0].records[0].legend):
        return None
    sums = {
        study.label(row, rows): np.sum([r.metrics["confusion"] for r in row.records if r.metrics], 0) for row in scored
    }
    caption = "Confusion on the test pixels, summed over the seeds. The scale is stretched so that rare errors show."
    return Chart("confusion", caption, confusion_figure(sums, legend))


def curves_chart(study: Study, rows: list[Row]) -> Chart | None:
    rows = [row for row in rows if not row.variant]
    histories = {study.label(row, rows): [r.result["curves"] for r in row.records] for row in rows}
    figure = curves_figure(histories, row_styles(study, rows))
    caption = "Learning curves, averaged over the seeds for the epochs that all of them reached."
    return Chart("curves", caption, figure) if figure else None


def row_styles(study: Study, rows: list[Row]) -> Styles:
    """The colour and the marker of each row, by its label."""
    models = grouped(rows, lambda row: row.settings["model"]).values()
    return {study.label(row, rows): style_of(study, row, n, len(own)) for own in models for n, row in enumerate(own)}


def style_of(study: Study, row: Row, place: int = 0, among: int = 1) -> dict[str, Any]:
    """A model has one colour in a whole report. Each `place` has another marker and, `among` several, another shade."""
    number = study.models.index(row.settings["model"])
    colour, shade = np.array(to_rgb(nth_style(number)["color"])), place / (among - 1) - 0.5 if among > 1 else 0
    mixed = colour * (1 - shade) if shade > 0 else colour - shade * (1 - colour)
    return nth_style(number + place) | {"color": to_hex(tuple(mixed))}


def _draw_line(axes: Axes, points: list[tuple[Any, MeanStd | None]], style: dict[str, Any], band: bool) -> None:
    """The means as a line, with one standard deviation to each side as a `band` or else as bars."""
    x, mean, deviation = np.array(sorted((x, y.mean, y.deviation or 0) for x, y in points if y)).T
    axes.plot(x, mean, **style)
    if deviation.any() and band and len(x) > 1:
        axes.fill_between(x, mean - deviation, mean + deviation, color=style["color"], alpha=0.14, linewidth=0)
    elif deviation.any():
        axes.vlines(x, mean - deviation, mean + deviation, color=style["color"], linewidth=0.8)


def _cap_at_100(axes: Axes) -> None:
    """A band or a margin may pass 100%, but the axis should not suggest that a score can."""
    low, high = axes.get_ylim()
    axes.set_ylim(low, min(high, 100 + 0.03 * (100 - low)))
