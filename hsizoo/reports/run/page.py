"""A run's report.html: one file that tells a colleague what was labelled, what was mapped and how far to trust it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.evaluation.metrics import accuracy_interval
from hsizoo.io.write import palette
from hsizoo.reports.drawing import MAX_NAMED_CLASSES
from hsizoo.reports.run import panels
from hsizoo.reports.run.summary import detail_lines
from hsizoo.reports.templates import PAGE, TEMPLATES
from hsizoo.runs.diagnostics import BandImportance, PageDiagnostics
from hsizoo.runs.folder import map_names
from hsizoo.runs.train import Run


def write_page(folder: Path, run: Run, diagnostics: PageDiagnostics) -> None:
    """`folder` holds the run's other pictures already."""
    campaign, result = run.data.campaign, run.result
    folds, wavelengths = panels.fold_names(run), run.data.cubes[0].wavelengths
    page = TEMPLATES.get_template("run/page.html").render(
        result=result,
        campaign=campaign,
        summary=detail_lines(result, with_times=False),
        classes=_classes(run),
        most_classes=MAX_NAMED_CLASSES,
        cards=panels.image_cards(folder, run, diagnostics),
        mapped=len(map_names(campaign)),
        folds=zip(folds, _hexes(np.resize(panels.FOLD_COLOURS, (len(folds), 3))), strict=True),
        verdicts=zip(("right", "wrong"), _hexes(panels.VERDICT_COLOURS), strict=True),
        confidences=_hexes(panels.CONFIDENCE_COLOURS[::10]),
        spectra=diagnostics.spectra,
        spectrum_pictures=panels.spectrum_pictures(diagnostics.spectra, palette(campaign.legend)),
        has_wavelengths=bool(wavelengths),
        band_importance=diagnostics.band_importance,
        band_ranges=_band_ranges(diagnostics.band_importance, wavelengths),
        likely_mislabels=diagnostics.likely_mislabels,
    )
    (folder / PAGE).write_text(page, encoding="utf-8", errors="replace")


def _hexes(colours: np.ndarray) -> list[str]:
    return [f"#{bytes(colour).hex()}" for colour in colours.tolist()]


def _classes(run: Run) -> list[dict[str, Any]]:
    """For each class its name, colour and labels and, if the run was scored, its recall and precision."""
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


def _band_ranges(importance: BandImportance | None, centres: Sequence[float] | None) -> list[tuple[str, float, float]]:
    """Each range's name, the accuracy when it is shuffled, and the share of the pixels that then change class."""

    def name(bands: np.ndarray) -> str:
        ends = dict.fromkeys(f"{centres[band]:.0f}" if centres else str(band + 1) for band in bands[[0, -1]])
        return f"{' to '.join(ends)} nm" if centres else f"band {' to '.join(ends)}"

    if importance is None:
        return []
    return list(zip(map(name, importance.ranges), importance.shuffled, importance.changed, strict=True))
