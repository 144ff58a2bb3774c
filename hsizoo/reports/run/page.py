"""A run's report.html: one file that tells a colleague what was labelled, what was mapped and how far to trust it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from hsizoo.data.pixels import spectra_at
from hsizoo.evaluation.metrics import accuracy_interval
from hsizoo.io.write import palette
from hsizoo.reports.drawing import MAX_NAMED_CLASSES
from hsizoo.reports.run import panels
from hsizoo.reports.run.panels import Overview
from hsizoo.reports.run.summary import summarise
from hsizoo.reports.templates import PAGE, TEMPLATES
from hsizoo.runs.diagnostics import band_importance, likely_mislabels
from hsizoo.runs.folder import map_names
from hsizoo.runs.train import Run

MOST_SUSPECTS = 10

_PER_CLASS, _IN_ALL = 200, 3000  # pixels
_GAP = 4  # band spacings, across which no line is drawn


def write_page(folder: Path, run: Run, overview: Overview) -> None:
    """`folder` holds the run's other pictures already."""
    campaign, result = run.data.campaign, run.result
    doubted = likely_mislabels(run.data, run.held_out, MOST_SUSPECTS) if len(run.held_out) else []
    folds = panels.fold_names(run)
    page = TEMPLATES.get_template("run_page.html").render(
        result=result,
        campaign=campaign,
        summary=summarise(result).splitlines()[1:],
        classes=_classes(run),
        most_classes=MAX_NAMED_CLASSES,
        plates=panels.plates(folder, run, overview, doubted),
        mapped=len(map_names(campaign)),
        folds=zip(folds, _hexes(np.resize(panels.FOLD_COLOURS, (len(folds), 3))), strict=True),
        verdicts=zip(("right", "wrong"), _hexes(panels.VERDICT_COLOURS), strict=True),
        confidences=_hexes(panels.CONFIDENCE_COLOURS[::10]),
        spectra=class_spectra(run),
        has_wavelengths=bool(run.data.cubes[0].wavelengths),
        band_importance=_reliance(run),
        likely_mislabels=doubted,
    )
    (folder / PAGE).write_text(page, encoding="utf-8", errors="replace")


def _hexes(colours: np.ndarray) -> list[str]:
    return [f"#{bytes(colour).hex()}" for colour in colours.tolist()]


def _classes(run: Run) -> list[dict[str, Any]]:
    legend, labelled, metrics = run.data.campaign.legend, run.data.campaign.samples, run.result["metrics"]
    truth, predicted, groups = run.held_out.samples.targets, run.held_out.predicted, run.held_out.samples.groups

    def interval(among: np.ndarray) -> list[float] | None:
        """Only cross-validation scores whole groups, and one group has no spread."""
        if "oa_interval" not in metrics or len(np.unique(groups[among])) < 2:
            return None
        return accuracy_interval((predicted == truth)[among], groups[among])

    classes = []
    for position, (name, colour) in enumerate(zip(legend.names, _hexes(palette(legend)), strict=True)):
        own = labelled.groups[labelled.targets == position]
        row = {"id": legend.ids[position], "name": name, "colour": colour, "pixels": len(own)}
        row["groups"] = len(np.unique(own))
        if metrics:
            given = predicted == position
            row |= metrics["per_class"][position] | {"confusion": metrics["confusion"][position]}
            row["precision"] = row["precision"] if given.any() else None
            row |= {"recall_interval": interval(truth == position), "precision_interval": interval(given)}
        classes.append(row)
    return classes


def _reliance(run: Run) -> dict[str, Any] | None:
    held_out, centres = run.held_out.samples[run.held_out.folds == 0], run.data.cubes[0].wavelengths
    speed = 1 / run.result["seconds"]["per_sample"]
    if not len(held_out) or not (found := band_importance(run.first_model, run.data.cubes, held_out, speed)):
        return None

    def name(bands: np.ndarray) -> str:
        ends = dict.fromkeys(f"{centres[band]:.0f}" if centres else str(band + 1) for band in bands[[0, -1]])
        return f"{' to '.join(ends)} nm" if centres else f"band {' to '.join(ends)}"

    ranges = list(zip(map(name, found.ranges), found.shuffled, found.changed, strict=True))
    return {"ranges": ranges, "accuracy": found.accuracy, "pixels": found.pixels}


@dataclass(frozen=True)
class Spectra:
    means: dict[int, str]  # by legend position, a path
    spreads: dict[int, str]  # a closed path one standard deviation to each side
    across: list[tuple[float, str]]  # each tick's place and text
    up: list[tuple[float, str]]
    per_class: int


def class_spectra(run: Run) -> Spectra:
    data, random = run.data, np.random.default_rng(0)
    labelled, per_class = data.folds.labelled, min(_PER_CLASS, max(_IN_ALL // data.classes, 10))
    shuffled = labelled[random.permutation(len(labelled))]
    present = np.unique(labelled.targets).tolist()
    samples = shuffled[np.concatenate([np.flatnonzero(shuffled.targets == each)[:per_class] for each in present])]
    centres = np.array(data.cubes[0].wavelengths or np.arange(data.bands) + 1)
    bands = np.flatnonzero(run.model.preprocess.used.cpu().numpy())
    bands = bands[np.argsort(centres[bands], kind="stable")]
    spectra, centres = spectra_at(data.cubes, samples)[:, bands].astype(float), centres[bands]
    mean, deviation = (
        np.array([of(spectra[samples.targets == each], 0) for each in present]) for of in (np.nanmean, np.nanstd)
    )

    left, width = centres[0], np.ptp(centres) or 1
    low, high = np.nanmin(mean - deviation), np.nanmax(mean + deviation)
    steps = np.diff(centres)
    runs = np.split(np.arange(len(bands)), np.flatnonzero(steps > _GAP * np.median(steps if len(steps) else 0)) + 1)
    if len(bands) < 30:  # a few broad bands lie far apart by design
        runs = [np.arange(len(bands))]

    def x(values: np.ndarray) -> np.ndarray:
        return 100 * (values - left) / width

    def y(values: np.ndarray) -> np.ndarray:
        return 100 * (high - values) / (high - low or 1)

    def line(places: np.ndarray, values: np.ndarray) -> str:
        return "M" + " ".join(map("{:.1f},{:.1f}".format, x(places), y(np.nan_to_num(values))))

    def ticks(first: float, last: float) -> np.ndarray:
        values = np.asarray(MaxNLocator(4).tick_values(first, last))
        return values[(values >= first) & (values <= last)]

    means, spreads = {}, {}
    for position, middle, apart in zip(present, mean, deviation, strict=True):
        means[position] = "".join(line(centres[part], middle[part]) for part in runs)
        outlines = ((np.r_[part, part[::-1]], np.repeat([1, -1], len(part))) for part in runs)
        spreads[position] = "".join(line(centres[at], middle[at] + side * apart[at]) + "Z" for at, side in outlines)
    across = [(float(x(value)), f"{value:g}") for value in ticks(left, centres[-1])]
    return Spectra(means, spreads, across, [(float(y(value)), f"{value:g}") for value in ticks(low, high)], per_class)
