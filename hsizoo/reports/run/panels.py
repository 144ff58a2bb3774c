"""The pictures on a run's page: each image with its labels, folds, errors, map and confidence."""

import math
import time
from base64 import b64encode
from dataclasses import dataclass
from io import BytesIO
from math import ceil
from pathlib import Path

import numpy as np
import torch
from matplotlib import colormaps
from PIL import Image
from scipy.ndimage import maximum_filter

from hsizoo.data.campaign import Campaign
from hsizoo.data.samples import Samples
from hsizoo.data.tiles import Tile
from hsizoo.engine.method import Method
from hsizoo.io.write import palette
from hsizoo.reports.preview import FALSE_COLOUR, false_colour, paint, thinning
from hsizoo.runs.diagnostics import LikelyMislabel
from hsizoo.runs.folder import map_names
from hsizoo.runs.train import Run

_IMAGES, _VALUES = 64, 2**25  # the most that are kept, of all images together
_LONGEST_KEPT = 600  # pixels

MOST_IMAGES = 8
_SECONDS = 0.8  # after which no further cube is read
_LONGEST = 400  # pixels, of each of several images
_SHOWN = 250  # pixels across a panel on a screen; labels finer than that are thickened
FOLD_COLOURS = (255 * np.array(colormaps["Set2"].colors)).astype(np.uint8)  # type: ignore[attr-defined]
VERDICT_COLOURS = np.array([(0, 114, 178), (230, 90, 0)], np.uint8)  # right, wrong
CONFIDENCE_COLOURS = colormaps["viridis"](np.linspace(0, 1, 101), bytes=True)[:, :3]


class Overview:
    def __init__(self, campaign: Campaign) -> None:
        labels = np.bincount(campaign.samples.images, minlength=len(campaign.images))
        self.images = sorted(map_names(campaign), key=lambda image: -labels[image])[:_IMAGES]
        self._shapes = {image: campaign.images[image].cube.shape[:2] for image in self.images}
        self._classes = len(campaign.legend)
        self._logits: dict[int, np.ndarray] = {}

    def add(self, image: int, tile: Tile, logits: torch.Tensor) -> None:
        if image in self._shapes:
            step, kept = self._thinned(image)
            top, left = math.ceil(tile.rows.start / step), math.ceil(tile.cols.start / step)
            numbers = tile.to_image(torch.arange(len(logits), device=logits.device), -1)
            numbers = numbers[top * step - tile.rows.start :: step, left * step - tile.cols.start :: step]
            rows, cols = np.nonzero(numbers >= 0)
            kept[top + rows, left + cols] = logits[numbers[rows, cols]].float().cpu().numpy()

    def confidence(self, model: Method, image: int) -> np.ndarray:
        """The best class's probability in whole percent, and -1 where nothing was mapped.

        It is not lowered on novel ground, since finding that takes as long as the map did.
        """
        _, logits = self._thinned(image)
        best = model.probabilities(torch.from_numpy(logits).flatten(0, 1)).amax(1)
        return (100 * best).round().nan_to_num(-1).long().view(logits.shape[:2]).numpy()

    def _thinned(self, image: int) -> tuple[int, np.ndarray]:
        rows, cols = self._shapes[image]
        excess = rows * cols * self._classes * len(self.images) / _VALUES
        step = math.ceil(max(math.sqrt(excess), max(rows, cols) / _LONGEST_KEPT))
        if image not in self._logits:
            shape = math.ceil(rows / step), math.ceil(cols / step), self._classes
            self._logits[image] = np.full(shape, np.nan, np.float32)
        return step, self._logits[image]


@dataclass(frozen=True)
class Panel:
    title: str
    picture: str  # a data URI; transparent where the image shows through
    marks: tuple[tuple[int, float, float], ...] = ()  # a suspect's number, x and y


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


def plates(folder: Path, run: Run, overview: Overview, suspects: list[LikelyMislabel]) -> list[ImageCard]:
    """Of a campaign's images, first those with suspect labels, then those with most labels."""
    campaign, deadline = run.data.campaign, time.perf_counter() + _SECONDS
    wanted = [*(int(each.samples.images[0]) for each in suspects), *overview.images]
    found = []
    for number in [each for each in dict.fromkeys(wanted) if each in overview.images][:MOST_IMAGES]:
        image = campaign.images[number]
        if len(map_names(campaign)) == 1:
            with Image.open(folder / FALSE_COLOUR) as saved:
                step, pixels = thinning(*image.cube.shape[:2]), np.asarray(saved)
        else:
            step = ceil(max(image.cube.shape[:2]) / _LONGEST)
            pixels = false_colour(image.cube, image.rgb, step)
        confidence = Panel("Confidence", _uri(paint(overview.confidence(run.model, number), CONFIDENCE_COLOURS)))
        panels = [*_panels(run, number, step, suspects), confidence]
        picture = _uri(pixels, "JPEG" if max(pixels.shape) > _LONGEST else "PNG")
        found.append(ImageCard(image.name, pixels.shape[1], pixels.shape[0], picture, panels))
        if time.perf_counter() > deadline:
            break
    return found


def _panels(run: Run, image: int, step: int, suspects: list[LikelyMislabel]) -> list[Panel]:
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
            for number, each in enumerate(suspects, 1)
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


def _uri(pixels: np.ndarray, kind: str = "PNG") -> str:
    content = BytesIO()
    Image.fromarray(pixels).save(content, kind, quality=88, compress_level=3)
    return f"data:image/{kind.lower()};base64,{b64encode(content.getvalue()).decode()}"
