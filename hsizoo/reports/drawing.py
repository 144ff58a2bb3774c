"""What a report's figures share: a journal's page width, colours, axes and keys."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from hsizoo.reports.study import Spread
from hsizoo.text import one_line

WIDTH = 7.2  # inches
STYLE: Any = {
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

Styles = dict[str, dict[str, Any]]


class Chart(NamedTuple):
    name: str
    caption: str
    figure: Figure


def draw_line(axes: Axes, points: list[tuple[Any, Spread | None]], style: dict[str, Any], band: bool) -> None:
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


def styles_for(names: Iterable[str]) -> Styles:
    return {
        name: {"color": _COLOURS[place % len(_COLOURS)], "marker": _MARKERS[place % len(_MARKERS)]}
        for place, name in enumerate(dict.fromkeys(names))
    }


def add_key(figure: Figure, styles: Styles) -> None:
    labels = [one_line(name)[:80] for name in styles]
    fit = max(115 // (max(map(len, labels)) + 7), 1)
    lines = -(-len(labels) // fit)
    figure.set_figheight(figure.get_figheight() + 0.17 * (lines - 1))
    handles = [Line2D([], [], **style) for style in styles.values()]
    figure.legend(handles, labels, loc="outside lower center", ncols=-(-len(labels) // lines))


def log_axis(axes: Axes, which: str) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    low, high = getattr(axes.dataLim, f"interval{which}")
    axis.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,)))
    axis.set_major_formatter(FuncFormatter(plain_number))
    axis.set_minor_formatter(NullFormatter())


def plain_number(value: float, _position: int) -> str:
    return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k" if value >= 1e3 else f"{value:g}"


def cap_at_100(axes: Axes) -> None:
    """A band or a margin may pass 100%, but the axis should not suggest that a score can."""
    low, high = axes.get_ylim()
    axes.set_ylim(low, min(high, 100 + 0.03 * (100 - low)))
