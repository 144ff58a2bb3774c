"""The pictures in a run's folder."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from hsizoo.data.cube import Cube
from hsizoo.data.patches import PatchDataset
from hsizoo.data.samples import Samples
from hsizoo.data.splits.rules import at_most
from hsizoo.engine.predictor import outputs_at
from hsizoo.layers.batch_norm import evaluating
from hsizoo.models.autoencoder import Autoencoder
from hsizoo.reports.drawing import nth_style, styled
from hsizoo.reports.image_grids import TSNE_POINTS, tsne_figure
from hsizoo.reports.plots import confusion_figure, curves_figure
from hsizoo.reports.preview import write_preview
from hsizoo.reports.run.page import write_page
from hsizoo.reports.run.panels import Overview
from hsizoo.runs.folder import map_names
from hsizoo.runs.train import Run

DPI = 130

log = logging.getLogger(__name__)

TSNE_PIXELS = 2000
MAX_SPECTRA = 24


def draw_run(folder: Path, run: Run, *, tsne: str | None = None, overview: Overview | None = None) -> None:
    """`tsne` names the part of the split to embed. With the `overview` that watched it map, the run gets its page."""
    model, campaign = run.model, run.data.campaign
    if len(mapped := map_names(campaign)) == 1:
        write_preview(folder, campaign.scene(*mapped))
    if points := tsne and tsne_points(run, tsne):
        np.savez(folder / TSNE_POINTS, **points)
    with styled():
        figures = {"curves": curves_figure({model.name: [run.result["curves"]]}, {model.name: nth_style(0)})}
        if metrics := run.result["metrics"]:
            figures["confusion"] = confusion_figure({"Test pixels": np.array(metrics["confusion"])}, model.legend)
        if isinstance(model, Autoencoder):
            pixels = run.held_out.samples or run.data.split.train
            figures["spectra"] = reconstruction_figure(model, run.data.cubes, pixels)
        if points:
            panels = {f"Spectra of the {points['pixels']}": "before", f"Their features in {model.name}": "after"}
            figures["tsne"] = tsne_figure({t: (points[k], points["targets"]) for t, k in panels.items()}, model.legend)
        for name, figure in figures.items():
            if figure:
                figure.savefig(folder / f"{name}.png", dpi=DPI)
    if overview:
        write_page(folder, run, overview)


def tsne_points(run: Run, part: str) -> dict[str, Any]:
    """An equal share of `TSNE_PIXELS` from each class, embedded `before` and `after` the model."""
    model, cubes, pixels, words = run.model, run.data.cubes, run.data.split.train, "training pixels"
    if part == "test" and len(run.held_out):
        pixels = run.held_out.samples
        words = "test pixels, which the refit has learnt" if run.result["refit"] else "test pixels"
    elif part == "test":
        log.warning("There are no test pixels, so t-SNE shows training pixels.")
    pixels = _some(pixels, max(TSNE_PIXELS // model.classes, 1))
    before = PatchDataset(cubes, pixels, model.tiler).centres().cpu().numpy()
    after = outputs_at(model, cubes, pixels, of_features=lambda features: features)
    return {"before": _tsne(before), "after": _tsne(after), "targets": pixels.targets, "pixels": words}


def _tsne(values: np.ndarray) -> np.ndarray:
    from sklearn.manifold import TSNE

    if not np.ptp(values, axis=0).any():
        return np.zeros((len(values), 2))
    start = "pca" if values.shape[1] > 1 else "random"
    return TSNE(perplexity=min(30, len(values) / 3), init=start, random_state=0).fit_transform(values)


@torch.no_grad()
def reconstruction_figure(model: Autoencoder, cubes: Sequence[Cube], pixels: Samples) -> Figure:
    """One random pixel of each class as the autoencoder sees it, and as it comes back from its code."""
    pixels = _some(pixels, 1)
    pixels = pixels[pixels.targets.argsort()[:MAX_SPECTRA]]
    patches, _ = PatchDataset(cubes, pixels, model.tiler)[torch.arange(len(pixels))]
    with evaluating(model):
        both = torch.stack([patches[:, model.margin, model.margin], model.reconstruct(patches)], 1)
    pairs = both.masked_fill(~model.preprocess.used, torch.nan).cpu().numpy()

    columns = min(len(pixels), 4)
    rows = math.ceil(len(pixels) / columns)
    height = 1.7 * rows + 0.8
    figure = Figure(figsize=(2.7 * columns + 0.6, height))
    figure.subplots_adjust(0.25 / columns, 0.6 / height, 0.99, 1 - 0.6 / height, wspace=0.22, hspace=0.45)
    bands = np.arange(pairs.shape[2]) + 1
    for number, (target, (original, rebuilt)) in enumerate(zip(pixels.targets, pairs, strict=True)):
        axes = figure.add_subplot(rows, columns, number + 1)
        lines = axes.plot(bands, original, "0.2", bands, rebuilt, "tab:orange", linewidth=0.9)
        error = np.sqrt(np.nanmean((original - rebuilt) ** 2))
        axes.set_title(f"{model.legend.names[target][:22]}, RMSE {error:.3f}", fontsize=8, y=1, parse_math=False)
        axes.locator_params(nbins=3)
        axes.tick_params(labelsize=7)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(lines, ["original", "reconstructed"], loc="upper center", ncols=2, frameon=False)
    figure.supxlabel("Band", fontsize=10)
    figure.supylabel("Scaled value", fontsize=10, x=0.005)
    return figure


def _some(pixels: Samples, per_class: int) -> Samples:
    return pixels[at_most(pixels.targets, per_class, np.random.default_rng(0))]
