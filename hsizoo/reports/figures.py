"""A run's figures. Each is a matplotlib Figure, made without pyplot and so without a display."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

MAX_NAMED_CLASSES = 40  # beyond this the names would overlap


def confusion_figure(metrics: dict[str, Any]) -> Figure:
    """Each row as shares of its true class, with the pixel counts written in."""
    counts = np.array(metrics["confusion"])
    names = [f"{row['name'][:28]} ({row['id']})" for row in metrics["per_class"]]
    shares = counts / counts.sum(1, keepdims=True).clip(min=1)
    side, left = np.clip(0.36 * len(names), 2.5, 10), 0.6 + 0.07 * max(map(len, names))
    width, height = left + side + 0.2, side + 0.9
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes((left / width, 0.55 / height, side / width, side / height))
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="nearest")
    axes.set(xlabel="Predicted class", ylabel="True class", title="Test pixels")
    if len(names) <= MAX_NAMED_CLASSES:
        axes.set_xticks(range(len(names)), [row["id"] for row in metrics["per_class"]], fontsize=8)
        axes.set_yticks(range(len(names)), names, fontsize=8, parse_math=False)
        for row, col in np.argwhere(counts):
            colour = "white" if shares[row, col] > 0.6 else "black"
            axes.text(col, row, counts[row, col], ha="center", va="center", fontsize=6.5, color=colour)
    return figure


def curves_figure(curves: list[dict[str, float]]) -> Figure:
    figure = Figure(figsize=(8, 3.2))
    figure.subplots_adjust(left=0.09, right=0.98, bottom=0.15, top=0.95, wspace=0.27)
    titles = {"loss": "Loss", "oa": "Overall accuracy"}
    measures = [measure for measure in titles if f"train/{measure}" in curves[0]]
    for axes, measure in zip(figure.subplots(1, len(measures), squeeze=False)[0], measures, strict=True):
        for part, label in (("train", "training"), ("val", "validation"), ("test", "test (display only)")):
            key = f"{part}/{measure}"
            if points := [(epoch["epoch"], epoch[key]) for epoch in curves if key in epoch]:
                axes.plot(*zip(*points, strict=True), label=label, marker="." if len(points) < 20 else None)
        axes.set(xlabel="Epoch", ylabel=titles[measure])
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="upper right" if measure == "loss" else "lower right")
    return figure
