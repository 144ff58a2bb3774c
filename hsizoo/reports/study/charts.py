"""A study's scores against the settings that it swept, and against their cost."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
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
    style_of,
)
from hsizoo.reports.study.rows import SCORES, Row, Study, differing, grouped
from hsizoo.reports.study.settings import is_number, order, short, shown
from hsizoo.reports.study.tables import position_only
from hsizoo.text import one_line

_MAX_PANEL_ROWS = 4
_MAX_LINES = 12
_BASELINE: Any = {"color": "#555555", "marker": "", "linestyle": "--"}

_TYPE = 6  # points
_DISTANCES = 4, 9, 15, 23, 33  # from a point to its name, in points
_DIRECTIONS = (1, 0), (-1, 0), (0, 1), (0, -1), (0.7, 0.7), (0.7, -0.7), (-0.7, 0.7), (-0.7, -0.7)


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
    across = 2 if len(panels) == 4 else len(panels)
    figure, grid = new_panels(len(panels) // across, across, sharey=True)
    figure.set_figheight(figure.get_figheight() * (1.3 if len(rows) > 12 else 1))
    for axes, (title, points) in zip(grid.flat, panels.items(), strict=True):
        for own in grouped(points, lambda row: row.name).values():
            style = style_of(study, own[0]) | {"linestyle": "", "markersize": 5 if len(own) == 1 else 3.5}
            draw_line(axes, [(points[row], row.score("oa")) for row in own], style, band=False)
        axes.set_xlabel(title)
        axes.margins(0.1)
        axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        if max(points.values()) > 10 * min(points.values()) > 0:
            log_axis(axes, "x")
        axes.xaxis.set_major_formatter(FuncFormatter(plain_number))
    for axes in grid[:, 0]:
        axes.set_ylabel(SCORES["oa"])
    cap_at_100(grid[0, 0])
    figure.draw_without_rendering()  # the names are placed in the finished layout
    figure.set_layout_engine("none")
    names = _names(study, rows)
    for axes, points in zip(grid.flat, panels.values(), strict=True):
        _label(axes, [(x, row.mean("oa"), names[row], style_of(study, row)["color"]) for row, x in points.items()])
    spread = " Bars are one standard deviation to each side." if any(len(row.records) > 1 for row in rows) else ""
    return Chart("cost", study.caption("OA against size and time", rows) + spread, figure)


def _names(study: Study, rows: list[Row]) -> dict[Row, str]:
    """A method's first point has its whole label, and its others only the values of their settings."""
    names = {}
    for first, *others in grouped(rows, lambda row: row.name).values():
        keys = differing([first, *others], study.varied)
        names[first] = study.label(first, rows)
        names |= {row: ", ".join(shown(row.settings.get(key)) for key in keys) for row in others}
    return {row: one_line(name)[:40] for row, name in names.items()}


def _label(axes: Axes, points: list[tuple[float, float, str, str]]) -> None:
    """Each name takes the nearest place where it covers least of the other names, points and bars.

    A box is its centre and half its size, in points of type.
    """
    scale = 72 / axes.figure.dpi
    centres = axes.transData.transform([point[:2] for point in points]) * scale
    low, high = axes.bbox.get_points() * scale
    bars = [ends for lines in axes.collections if isinstance(lines, LineCollection) for ends in lines.get_segments()]
    ends = axes.transData.transform(np.reshape(bars, (-1, 2))).reshape(-1, 2, 2) * scale
    taken = np.block([[centres, np.full_like(centres, 3)], [ends.mean(1), np.ptp(ends, axis=1) / 2 + 0.5]])
    for centre, (x, y, name, colour) in sorted(zip(centres, points, strict=True), key=lambda item: -len(item[1][2])):
        half = np.array([0.3 * _TYPE * len(name) + 0.5, 0.55 * _TYPE])
        shifts = np.array([far * np.array(way) + np.sign(way) * half for far, way in product(_DISTANCES, _DIRECTIONS)])
        places = centre + shifts
        covered = (half + taken[:, 2:] - np.abs(places[:, None] - taken[:, :2])).clip(min=0).prod(2).sum(1)
        outside = (np.maximum(low + half - places, places + half - high)).clip(min=0).sum(1)
        best = int(np.argmin((covered + 20 * outside).round()))
        taken = np.vstack([taken, [*places[best], *half]])
        leader = {"arrowstyle": "-", "color": colour, "linewidth": 0.4, "shrinkA": 0, "shrinkB": 2}
        axes.annotate(
            name,
            (x, y),
            tuple(shifts[best]),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=_TYPE,
            color=colour,
            bbox={"pad": 0, "facecolor": "none", "edgecolor": "none"},
            arrowprops=leader if best >= len(_DIRECTIONS) else None,
        )
