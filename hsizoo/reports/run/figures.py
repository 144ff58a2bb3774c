"""The pictures in a run's folder."""

import math
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from hsizoo.data.labels import Legend
from hsizoo.reports.drawing import nth_style, styled
from hsizoo.reports.figures import TSNE_POINTS, confusion_figure, curves_figure, tsne_figure
from hsizoo.reports.run.page import write_page
from hsizoo.reports.run.preview import write_preview
from hsizoo.runs.diagnostics import Diagnostics, Reconstructions
from hsizoo.runs.folder import map_names
from hsizoo.runs.train import Run

DPI = 130


def draw_run(folder: Path, run: Run, diagnostics: Diagnostics) -> None:
    """Write the run's pictures into the folder and, if its diagnostics include those of a page, report.html."""
    name, legend, campaign = run.model.name, run.model.legend, run.data.campaign
    mapped = map_names(campaign)
    if len(mapped) == 1:
        write_preview(folder, campaign.scene(*mapped))
    with styled():
        figures = {"curves": curves_figure({name: [run.result["curves"]]}, {name: nth_style(0)})}
        if metrics := run.result["metrics"]:
            figures["confusion"] = confusion_figure({"Test pixels": np.array(metrics["confusion"])}, legend)
        if diagnostics.reconstructions:
            figures["spectra"] = reconstruction_figure(diagnostics.reconstructions, legend)
        if points := diagnostics.tsne:
            np.savez(folder / TSNE_POINTS, **points)
            panels = {
                f"Spectra of the {points['pixels']}": (points["before"], points["targets"]),
                f"Their features in {name}": (points["after"], points["targets"]),
            }
            figures["tsne"] = tsne_figure(panels, legend)
        for stem, figure in figures.items():
            if figure:
                figure.savefig(folder / f"{stem}.png", dpi=DPI)
        if diagnostics.page:
            write_page(folder, run, diagnostics.page)


def reconstruction_figure(pixels: Reconstructions, legend: Legend) -> Figure:
    """A panel for each pixel, as the autoencoder sees it and as it comes back from its code."""
    columns = min(len(pixels.targets), 4)
    rows = math.ceil(len(pixels.targets) / columns)
    height = 1.7 * rows + 0.8
    figure = Figure(figsize=(2.7 * columns + 0.6, height))
    figure.subplots_adjust(0.25 / columns, 0.6 / height, 0.99, 1 - 0.6 / height, wspace=0.22, hspace=0.45)
    bands = np.arange(pixels.originals.shape[1]) + 1
    for number, (target, original, rebuilt) in enumerate(
        zip(pixels.targets, pixels.originals, pixels.rebuilt, strict=True)
    ):
        axes = figure.add_subplot(rows, columns, number + 1)
        lines = axes.plot(bands, original, "0.2", bands, rebuilt, "tab:orange", linewidth=0.9)
        error = np.sqrt(np.nanmean((original - rebuilt) ** 2))
        axes.set_title(f"{legend.names[target][:22]}, RMSE {error:.3f}", fontsize=8, y=1, parse_math=False)
        axes.locator_params(nbins=3)
        axes.tick_params(labelsize=7)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(lines, ["original", "reconstructed"], loc="upper center", ncols=2, frameon=False)
    figure.supxlabel("Band", fontsize=10)
    figure.supylabel("Scaled value", fontsize=10, x=0.005)
    return figure
