"""The pictures on a run's page: each image with its labels, folds, errors, map and confidence, and the spectra."""

from base64 import b64encode
from dataclasses import dataclass
from io import BytesIO
from math import ceil, prod
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image
from scipy.ndimage import maximum_filter

from hsizoo.data.samples import Samples
from hsizoo.io.write import palette
from hsizoo.reports.drawing import MAX_NAMED_CLASSES
from hsizoo.reports.run.preview import FALSE_COLOUR, false_colour, paint, thinning
from hsizoo.runs.diagnostics import ClassSpectra, LikelyMislabel, PageDiagnostics
from hsizoo.runs.folder import map_names
from hsizoo.runs.train import Run

MOST_IMAGES = 8
_MOST_VALUES = 2**27  # once the images shown hold so many, no further cube is read
_LONGEST = 400  # pixels, of each of several images
_SHOWN = 250  # pixels across a panel on a screen; labels finer than that are thickened
FOLD_COLOURS = (255 * np.array(colormaps["Set2"].colors)).astype(np.uint8)  # type: ignore[attr-defined]
VERDICT_COLOURS = np.array([(0, 114, 178), (230, 90, 0)], np.uint8)  # right, wrong
CONFIDENCE_COLOURS = colormaps["viridis"](np.linspace(0, 1, 101), bytes=True)[:, :3]

_GAP = 4  # no line is drawn across a gap of over so many band spacings
_FEW_BANDS = 30  # a sensor with fewer has broad bands, which lie far apart by design


@dataclass(frozen=True)
class Panel:
    title: str
    picture: str  # a data URI; transparent where the image shows through
    marks: tuple[tuple[int, float, float], ...] = ()  # each likely mislabel's number, x and y


@dataclass(frozen=True)
class ImageCard:
    name: str
    width: int
    height: int
    picture: str
    panels: list[Panel]


def fold_names(run: Run) -> list[str]:
    count = len(run.data.folds.splits)
    return [f"fold {number + 1}" for number in range(count)] if count > 1 else ["training", "test"]


def image_cards(folder: Path, run: Run, diagnostics: PageDiagnostics) -> list[ImageCard]:
    """Of a campaign's images, first those with likely mislabels, then those with most labels."""
    campaign, confidence, mislabels = run.data.campaign, diagnostics.confidence, diagnostics.likely_mislabels
    wanted = dict.fromkeys([*(int(each.samples.images[0]) for each in mislabels), *confidence])
    cards, values_read = [], 0
    for number in [each for each in wanted if each in confidence][:MOST_IMAGES]:
        image = campaign.images[number]
        if len(map_names(campaign)) == 1:
            with Image.open(folder / FALSE_COLOUR) as saved:
                step, pixels = thinning(*image.cube.shape[:2]), np.asarray(saved)
        else:
            step = ceil(max(image.cube.shape[:2]) / _LONGEST)
            pixels = false_colour(image.cube, image.rgb, step)
        panels = _panels(run, number, step, mislabels)
        panels.append(Panel("Confidence", _uri(paint(confidence[number], CONFIDENCE_COLOURS))))
        picture = _uri(pixels, "JPEG" if max(pixels.shape) > _LONGEST else "PNG")
        cards.append(ImageCard(image.name, pixels.shape[1], pixels.shape[0], picture, panels))
        values_read += prod(image.cube.shape)
        if values_read > _MOST_VALUES:
            break
    return cards


def _panels(run: Run, image: int, step: int, mislabels: list[LikelyMislabel]) -> list[Panel]:
    index, colours = run.maps[image][::step, ::step], palette(run.model.legend)

    def dots(samples: Samples, values: np.ndarray, colours: np.ndarray) -> str:
        here, painted = samples.images == image, np.full(index.shape, -1, np.int16)
        painted[samples.rows[here] // step, samples.cols[here] // step] = values[here]
        thick = maximum_filter(painted, ceil(max(index.shape) / _SHOWN))
        return _uri(paint(np.where(painted < 0, thick, painted), colours))

    labelled, held_out, splits = run.data.campaign.samples, run.held_out, run.data.folds.splits
    panels = []
    if (labelled.images == image).any():
        marks = tuple(
            (number, (each.samples.cols[0] + 0.5) / step, (each.samples.rows[0] + 0.5) / step)
            for number, each in enumerate(mislabels, 1)
            if each.samples.images[0] == image
        )
        panels.append(Panel("Labels", dots(labelled, labelled.targets, colours), marks))
        if len(held_out):
            parts = [split.test for split in splits] if len(splits) > 1 else [splits[0].train, splits[0].test]
            folds = np.repeat(np.arange(len(parts)) % len(FOLD_COLOURS), list(map(len, parts)))
            wrong = held_out.predicted != held_out.samples.targets
            panels.append(
                Panel("Folds" if len(splits) > 1 else "Split", dots(Samples.joined(parts), folds, FOLD_COLOURS))
            )
            panels.append(Panel("Right and wrong", dots(held_out.samples, wrong, VERDICT_COLOURS), marks))
    return [*panels, Panel("Map", _uri(paint(index, colours)))]


def spectrum_pictures(spectra: ClassSpectra, colours: np.ndarray) -> dict[int, str]:
    """By legend position, a data URI of the class's mean and deviation in front of the other classes' means.

    The axes and the grey lines are the same in all, and take most of the time, so they are drawn once.
    """
    classes, steps = spectra.classes[:MAX_NAMED_CLASSES], np.diff(spectra.centres)
    widest = _GAP * np.median(steps) if len(spectra.centres) >= _FEW_BANDS else np.inf
    gaps = np.flatnonzero(steps > widest) + 1
    centres = np.insert(spectra.centres.astype(float), gaps, np.nan)  # a NaN breaks the line
    means = np.insert(spectra.means[: len(classes)], gaps, np.nan, axis=1)
    deviations = np.insert(spectra.deviations[: len(classes)], gaps, np.nan, axis=1)

    figure = Figure(figsize=(2.4, 1.55), dpi=170)
    canvas, axes = FigureCanvasAgg(figure), figure.add_axes((0.19, 0.14, 0.74, 0.78))
    axes.plot(centres, means.T, color="#cccccc", linewidth=0.4)
    bands = [
        axes.fill_between(centres, mean - deviation, mean + deviation, color=colours[position] / 255, alpha=0.5, lw=0)
        for position, mean, deviation in zip(classes, means, deviations, strict=True)
    ]
    lines = axes.plot(centres, means.T, color="#1a1a1a", linewidth=0.7)
    for artist in (*bands, *lines):
        artist.set_animated(True)  # which leaves it out of the background
    axes.margins(x=0)
    axes.locator_params(nbins=4)
    axes.tick_params(labelsize=7)
    axes.grid(True, axis="y")
    canvas.draw()
    background, pictures = canvas.copy_from_bbox(figure.bbox), {}
    for position, band, line in zip(classes, bands, lines, strict=True):
        canvas.restore_region(background)
        axes.draw_artist(band)
        axes.draw_artist(line)
        pictures[position] = _uri(np.asarray(canvas.buffer_rgba())[..., :3])
    return pictures


def _uri(pixels: np.ndarray, kind: str = "PNG") -> str:
    content = BytesIO()
    Image.fromarray(pixels).save(content, kind, quality=88, compress_level=3)
    return f"data:image/{kind.lower()};base64,{b64encode(content.getvalue()).decode()}"
