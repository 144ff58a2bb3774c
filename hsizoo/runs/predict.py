"""A cube of any size, classified or reduced tile by tile and written as it goes."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from hsizoo.data.cube import Cube
from hsizoo.engine.method import Method
from hsizoo.errors import InputError, check_range
from hsizoo.io.write import NODATA, UNCLASSIFIED, AreaCounter, Cover, Write, write_areas, write_bands, write_map

_EMPTY = "No pixel of the input holds data in the bands that the model uses."
_NO_NOVELTY = (
    "This checkpoint cannot give novelty=: it has format 1, or learnt from fewer than six pixels. Train it again."
)


@dataclass(frozen=True)
class Outputs:
    labels: Path
    confidence: Path | None = None
    probabilities: Path | None = None
    areas: Path | None = None
    novelty: Path | None = None

    def paths(self) -> list[Path]:
        return [path for path in astuple(self) if path is not None]


def write_prediction(
    model: Method, cube: Cube, outputs: Outputs, *, threshold: float = 0.0, sieve: int = 0, progress: bool = False
) -> Cover:
    """Write the map of a matched cube, and return how much of it each class covers.

    A pixel whose best class has a probability below `threshold` stays unclassified. Regions of fewer than
    `sieve` pixels then join their neighbours.
    """
    check_range("threshold", threshold, at_least=0, at_most=1)
    check_range("sieve", sieve, at_least=0, whole=True)
    legend, grid = model.legend, cube.grid
    tally, pixels = AreaCounter(grid), 0
    if outputs.novelty and model.novelty is None:
        raise InputError(_NO_NOVELTY)
    judge = model.novelty if outputs.novelty or outputs.confidence or outputs.probabilities or threshold else None
    with ExitStack() as files:
        map_file = write_map(outputs.labels, grid, legend, thresholded=threshold > 0, sieve=sieve, tally=tally)
        labels = files.enter_context(map_file)

        def layers(path: Path | None, kind: str, names: Sequence[str]) -> Write | None:
            return files.enter_context(write_bands(path, grid, names, kind=kind)) if path else None

        confidence = layers(outputs.confidence, "confidence", ["confidence"])
        each = layers(outputs.probabilities, "probabilities", legend.names)
        unlike = layers(outputs.novelty, "novelty", ["novelty"])
        for tile, logits in model.scan(cube, progress=progress):
            novelty = judge.of_tile(cube, tile) if judge and len(logits) else logits.new_zeros(len(logits))
            probabilities = model.probabilities(logits.expand(-1, len(legend)), novelty)
            best = probabilities.amax(1, keepdim=True)
            index = logits.argmax(1).masked_fill(best[:, 0] < threshold, UNCLASSIFIED)
            pixels += len(index)
            labels(tile.rows, tile.cols, tile.to_image(index, NODATA))
            if confidence:
                confidence(tile.rows, tile.cols, tile.to_image(best, np.nan))
            if unlike:
                unlike(tile.rows, tile.cols, tile.to_image(novelty[:, None], np.nan))
            if each:
                each(tile.rows, tile.cols, tile.to_image(probabilities, np.nan))
        if not pixels:
            raise InputError(_EMPTY)
    if outputs.areas:
        write_areas(outputs.areas, legend, tally.cover(legend))
    return tally.cover(legend)


def write_codes(model: Method, cube: Cube, path: Path, *, progress: bool = False) -> tuple[int, int]:
    """Write the features of a matched cube, NaN where it has no data. Returns how many pixels and features."""
    pixels = width = 0
    with ExitStack() as files:
        for tile, codes in model.scan(cube, embed=True, progress=progress):
            if not len(codes):
                continue
            if not pixels:  # only the first features tell how many bands the file needs
                width = codes.shape[1]
                write = files.enter_context(
                    write_bands(path, cube.grid, [f"code {n + 1}" for n in range(width)], kind="codes")
                )
            write(tile.rows, tile.cols, tile.to_image(codes, np.nan))
            pixels += len(codes)
    if not pixels:
        raise InputError(_EMPTY)
    return pixels, width
