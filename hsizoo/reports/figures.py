"""The figures that a run and a study both draw: confusion matrices, learning curves, t-SNE and maps."""

from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from hsizoo.data.labels import Legend
from hsizoo.io.write import palette
from hsizoo.reports.drawing import (
    LETTER,
    LINE,
    MAX_NAMED_CLASSES,
    WIDTH,
    Styles,
    add_key,
    log_axis,
    new_panels,
    place_axes,
    wrapped,
)
from hsizoo.text import one_line

TSNE_POINTS = "tsne.npz"  # in a run's folder, from which a study draws them again

History = list[dict[str, float]]  # a run's figures for each epoch
_PARTS = {"train": "Training pixels", "val": "Validation pixels", "test": "Test pixels (for display only)"}
_DASHES = {"train": "-", "val": "--", "test": ":"}


def confusion_figure(matrices: dict[str, np.ndarray], legend: Legend) -> Figure:
    """Each row as shares of its true class. A single matrix has room for the classes' names and the pixel counts."""
    in_full = len(matrices) == 1 and len(legend) <= MAX_NAMED_CLASSES
    names = [one_line(f"{name[:28]} ({id_})") for id_, name in zip(legend.ids, legend.names, strict=True)]
    across = 2 if len(matrices) == 4 else min(len(matrices), 3)
    left, gap, bar = 0.2 + (LETTER * max(map(len, names)) if in_full else 0), 0.32, 0.75
    side = min((WIDTH - left - bar) / across - gap, max(0.3 * len(legend), 2.6) if in_full else 2.6)
    titles = [wrapped(title, side) for title in matrices]
    above = LINE * (max(title.count("\n") for title in titles) + 1) + 0.1
    pitch = above + side + 0.22
    height = ceil(len(matrices) / across) * pitch + 0.2
    figure = Figure(figsize=(left + across * (side + gap) + bar, height))
    ticks = range(0, len(legend), 1 if in_full else ceil(0.08 * len(legend) / side))
    labels = [str(legend.ids[tick]) for tick in ticks]
    for place, (counts, title) in enumerate(zip(matrices.values(), titles, strict=True)):
        x, top = left + gap + place % across * (side + gap), height - above - place // across * pitch
        axes = place_axes(figure, x, top, side, side)
        shares = 100 * counts / counts.sum(1, keepdims=True).clip(min=1)
        image = axes.imshow(np.ma.masked_equal(shares, 0), "Blues", PowerNorm(0.35, 0, 100), interpolation="none")
        axes.set_title(title, pad=4, y=1)
        axes.set_xticks(ticks, labels, rotation=90 if 0.17 * len(ticks) > side else 0)
        axes.set_yticks(ticks, names if in_full else labels)
        axes.tick_params(length=0, labelsize=7 if in_full else 5.5, pad=2)
        axes.set_ylabel("True class" if place % across == 0 else "")
        axes.set_xlabel("Predicted class" if place + across >= len(matrices) else "")
        for row, col in np.argwhere(counts) if in_full else ():
            size, colour = min(22 * side / len(legend), 7), "white" if shares[row, col] > 25 else "black"
            axes.text(col, row, counts[row, col], ha="center", va="center", fontsize=size, color=colour)
    scale = place_axes(figure, figure.get_figwidth() - bar + 0.15, height - above, 0.1, side)
    figure.colorbar(image, scale, ticks=[0, 1, 5, 20, 50, 100], label="Share of the true class (%)")
    return figure


def curves_figure(histories: dict[str, list[History]], styles: Styles) -> Figure | None:
    """The loss beside the OA. Each part of the split has a row of panels, or for a single method a kind of line."""
    keys = {key for runs in histories.values() for run in runs for epoch in run for key in epoch}
    parts = [part for part in _PARTS if keys & {f"{part}/loss", f"{part}/oa"}]
    measures = [measure for measure in ("loss", "oa") if any(f"{part}/{measure}" in keys for part in parts)]
    if not parts:
        return None
    alone = len(histories) == 1
    figure, grid = new_panels(1 if alone else len(parts), len(measures), sharex=True, sharey="col")
    used: Styles = {}
    for down, part in enumerate(parts):
        for axes, measure in zip(grid[0 if alone else down], measures, strict=True):
            for label, runs in histories.items():
                epochs, mean = _mean_curve(runs, f"{part}/{measure}")
                if epochs:
                    style = styles[label] | {"linewidth": 0.9, "markersize": 3}
                    style |= {"linestyle": _DASHES[part]} if alone else {}
                    used[_PARTS[part] if alone else label] = style
                    scale = 100 if measure == "oa" else 1
                    axes.plot(epochs, scale * mean, **style, markevery=ceil(len(epochs) / 6))
            axes.set_title("" if alone else _PARTS[part], loc="left", y=1)
            axes.set_ylabel("Loss" if measure == "loss" else "OA (%)")
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    for axes in grid[-1]:
        axes.set_xlabel("Epoch")
    lowest, highest = grid[0, 0].dataLim.intervaly
    if "loss" in measures and highest > 10 * lowest > 0:
        log_axis(grid[0, 0], "y")
    if alone:  # every run draws this, and working out a layout would double its time
        figure.set_layout_engine(None)
        figure.subplots_adjust(left=0.09, right=0.98, bottom=0.25, top=0.96, wspace=0.24)
    add_key(figure, used)
    return figure


def _mean_curve(runs: list[History], key: str) -> tuple[list[float], np.ndarray]:
    curves = [{epoch["epoch"]: epoch[key] for epoch in run if epoch.get(key) is not None} for run in runs]
    curves = [curve for curve in curves if curve]
    epochs = [epoch for epoch in next(iter(curves), ()) if all(epoch in curve for curve in curves)]
    return epochs, np.array([np.mean([curve[epoch] for curve in curves]) for epoch in epochs])


def map_figure(pictures: dict[str, np.ndarray], legend: Legend | None) -> Figure:
    rows, cols, _ = next(iter(pictures.values())).shape
    aspect = float(np.clip(rows / cols, 0.08, 4))
    figure, panels = _lettered_panels(list(pictures), aspect, legend)
    for axes, picture in zip(panels, pictures.values(), strict=True):
        axes.imshow(picture, interpolation="none", aspect="equal" if aspect == rows / cols else "auto")
    return figure


def tsne_figure(panels: dict[str, tuple[np.ndarray, np.ndarray]], legend: Legend) -> Figure:
    """By title, points (n, 2) and their positions in the legend."""
    figure, grid = _lettered_panels(list(panels), 1, legend)
    for axes, (points, targets) in zip(grid, panels.values(), strict=True):
        axes.scatter(
            points[:, 0], points[:, 1], s=6 if len(panels) <= 2 else 2, c=palette(legend)[targets] / 255, linewidths=0
        )
    return figure


def _lettered_panels(titles: list[str], aspect: float, legend: Legend | None) -> tuple[Figure, list[Axes]]:
    """Empty panels (a), (b), ... of one `aspect`, which is height over width, above a key of the classes."""
    most = int(np.clip(round(4.2 * aspect**0.6), 1, 6))
    across = ceil(len(titles) / ceil(len(titles) / most))
    gap = 0.1
    width = min((WIDTH - gap * (across + 1)) / across, 3.2 / aspect)
    titles = [wrapped(f"({_letter(place)}) {title}", width) for place, title in enumerate(titles)]
    pitch = width * aspect + LINE * (max(title.count("\n") for title in titles) + 2)

    named = legend and len(legend) <= MAX_NAMED_CLASSES
    classes = zip(legend.ids, legend.names, strict=True) if legend else ()
    names = [name if name == f"class {id_}" else one_line(f"{id_} {name[:36]}") for id_, name in classes]
    columns = max(count for count in range(1, 7) if _key_width(names, count) < WIDTH)
    key = 0.155 * ceil(len(names) / columns) + 0.12 if named else 0
    height = 0.05 + pitch * ceil(len(titles) / across) + key
    figure, panels = Figure(figsize=(WIDTH, height)), []
    margin = (WIDTH - across * width - (across - 1) * gap) / 2
    for place, title in enumerate(titles):
        left, top = margin + place % across * (width + gap), height - 0.05 - place // across * pitch
        axes = place_axes(figure, left, top, width, width * aspect)
        panels.append(axes)
        axes.set(xticks=[], yticks=[])
        axes.set_xlabel(title, labelpad=3)
    if legend and named:
        handles = [Patch(facecolor=colour / 255, edgecolor="#444444", linewidth=0.4) for colour in palette(legend)]
        figure.legend(handles, names, loc="lower center", ncols=columns, fontsize=7, handlelength=1, columnspacing=1.4)
    return figure, panels


def _key_width(names: list[str], columns: int) -> float:
    return sum(0.33 + 0.06 * part.max() for part in np.array_split(list(map(len, names)), columns) if len(part))


def _letter(place: int) -> str:
    return chr(ord("a") + place % 26) * (place // 26 + 1)
