"""What the figures of a run and of a report share: a journal's page width, colours, axes and keys."""

import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from hsizoo.reports.study.rows import MeanStd, Row, Study, grouped
from hsizoo.text import one_line

WIDTH = 7.2  # inches
LINE, LETTER = 0.145, 0.062  # inches to a line of text, and to a letter
MAX_NAMED_CLASSES = 40  # beyond this the names would overlap
_STYLE: Any = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "lines.linewidth": 1.2,
    "lines.markersize": 4,
    "text.parse_math": False,  # a dollar in a class name is a dollar
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}
# Okabe and Ito's colours, then three of Tol's: they stay distinct to colour-blind readers, as the markers do in grey.
_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9", "#332288", "#882255", "#999933")
_MARKERS = "osD^vPX<>*"
_ONE_THREAD = threading.Lock()  # matplotlib's settings belong to the whole process

Styles = dict[str, dict[str, Any]]


class Chart(NamedTuple):
    name: str
    caption: str
    figure: Figure


@contextmanager
def styled() -> Iterator[None]:
    """Figures are both made and saved inside this."""
    with _ONE_THREAD, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a figure gives each class's id as well
        yield


def draw_line(axes: Axes, points: list[tuple[Any, MeanStd | None]], style: dict[str, Any], band: bool) -> None:
    x, mean, deviation = np.array(sorted((x, y.mean, y.deviation or 0) for x, y in points if y)).T
    axes.plot(x, mean, **style)
    if deviation.any() and band and len(x) > 1:
        axes.fill_between(x, mean - deviation, mean + deviation, color=style["color"], alpha=0.14, linewidth=0)
    elif deviation.any():
        axes.vlines(x, mean - deviation, mean + deviation, color=style["color"], linewidth=0.8)


def new_panels(down: int, across: int, **sharing: Any) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(WIDTH, 0.9 + 2.1 * down), layout="constrained")
    grid = figure.subplots(down, across, squeeze=False, **sharing)
    for axes in grid.flat:
        axes.grid(True)
    return figure, grid


def place_axes(figure: Figure, left: float, top: float, width: float, height: float) -> Axes:
    """Framed axes at a place in inches. A layout engine would take seconds over dozens of them."""
    across, down = figure.get_size_inches()
    axes = figure.add_axes((left / across, (top - height) / down, width / across, height / down))
    axes.spines[:].set(visible=True, linewidth=0.4, color="#444444")
    return axes


def wrapped(title: str, inches: float) -> str:
    """Broken at its commas."""
    lines: list[str] = []
    for part in one_line(title).split(", "):
        if lines and (len(lines[-1]) + len(part)) * LETTER <= inches:
            lines[-1] += f", {part[:60]}"
        else:
            lines.append(part[:60])
    return "\n".join(lines)


def nth_style(place: int) -> dict[str, Any]:
    return {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place % len(_MARKERS)]}


def style_of(study: Study, row: Row, place: int = 0, among: int = 1) -> dict[str, Any]:
    """A model has one colour in a whole report. Each `place` has another marker and, `among` several, another shade."""
    number = study.models.index(row.settings["model"])
    colour, shade = np.array(to_rgb(nth_style(number)["color"])), place / (among - 1) - 0.5 if among > 1 else 0
    mixed = colour * (1 - shade) if shade > 0 else colour - shade * (1 - colour)
    return nth_style(number + place) | {"color": to_hex(tuple(mixed))}


def row_styles(study: Study, rows: list[Row]) -> Styles:
    """By their labels."""
    models = grouped(rows, lambda row: row.settings["model"]).values()
    return {study.label(row, rows): style_of(study, row, n, len(own)) for own in models for n, row in enumerate(own)}


def add_key(figure: Figure, styles: Styles) -> None:
    labels = [one_line(name)[:80] for name in styles]
    fit = max(115 // (max(map(len, labels)) + 7), 1)
    lines = math.ceil(len(labels) / fit)
    figure.set_figheight(figure.get_figheight() + 0.17 * (lines - 1))
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(handles, labels, loc="outside lower center", ncols=math.ceil(len(labels) / lines))


def log_axis(axes: Axes, which: str) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    low, high = getattr(axes.dataLim, f"interval{which}")
    axis.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,)))
    axis.set_major_formatter(FuncFormatter(plain_number))
    axis.set_minor_formatter(NullFormatter())


def plain_number(value: float, _position: int) -> str:
    size, unit = next(((size, unit) for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if value >= size), (1, ""))
    return f"{value / size:g}{unit}"


def cap_at_100(axes: Axes) -> None:
    """A band or a margin may pass 100%, but the axis should not suggest that a score can."""
    low, high = axes.get_ylim()
    axes.set_ylim(low, min(high, 100 + 0.03 * (100 - low)))
