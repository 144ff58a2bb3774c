"""What the figures of a run and of a report share: a journal's page width, colours, axes and keys."""

import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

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


@contextmanager
def styled() -> Iterator[None]:
    """Figures are both made and saved inside this."""
    with _ONE_THREAD, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a figure gives each class's id as well
        yield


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
    """The title, broken at its commas into lines of at most so many inches."""
    lines: list[str] = []
    for part in one_line(title).split(", "):
        if lines and (len(lines[-1]) + len(part)) * LETTER <= inches:
            lines[-1] += f", {part[:60]}"
        else:
            lines.append(part[:60])
    return "\n".join(lines)


def nth_style(place: int) -> dict[str, Any]:
    return {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place % len(_MARKERS)]}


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
