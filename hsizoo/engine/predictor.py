"""A model's outputs at labelled pixels, and on the way its maps."""

from collections.abc import Callable, Sequence
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from hsizoo.data.cube import Cube
from hsizoo.data.samples import Samples
from hsizoo.data.tiles import Tile
from hsizoo.engine.method import Method
from hsizoo.io.write import NODATA
from hsizoo.progress import progress_bar

Watch = Callable[[int, Tile, Tensor], None]  # is shown each tile of a map: its image's number, and its logits


def outputs_at(
    model: Method,
    cubes: Sequence[Cube],
    samples: Samples,
    *,
    of_features: Callable[[Tensor], Tensor] | None = None,
    progress: bool = False,
) -> np.ndarray:
    """The logits (samples, classes), or what `of_features` makes of the features. NaN where a sample has no data."""
    return _scan(model, cubes, samples, None, of_features, progress)[0]


def map_images(
    model: Method,
    cubes: Sequence[Cube],
    samples: Samples,
    extent: Literal["images", "samples"],
    *,
    progress: bool,
    watch: Watch | None = None,
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The samples' logits, and from the same pass each cube's map as legend positions: whole, or at the samples."""
    return _scan(model, cubes, samples, extent, None, progress, watch)


def _scan(
    model: Method,
    cubes: Sequence[Cube],
    samples: Samples,
    extent: str | None,
    of_features: Callable[[Tensor], Tensor] | None,
    progress: bool,
    watch: Watch | None = None,
) -> tuple[np.ndarray, list[np.ndarray]]:
    members, found = dict(samples.by_image()), None
    maps = [np.full(cube.shape[:2], NODATA, np.int16) for cube in cubes] if extent else []
    images = range(len(cubes)) if extent == "images" else list(members)
    with progress_bar(progress and len(images) > 1) as bar:
        task = bar.add_task("Mapping ", total=len(images), status="")
        for image in images:
            numbers = members.get(image, np.empty(0, np.int64))
            numbers = numbers[np.argsort(samples.rows[numbers], kind="stable")]
            rows, cols = samples.rows[numbers], samples.cols[numbers]
            wanted = None if extent == "images" else samples[numbers].mask(cubes[image].shape, image)
            alone = progress and len(images) == 1
            for tile, outputs in model.scan(cubes[image], wanted, embed=of_features is not None, progress=alone):
                if not len(outputs):
                    continue
                if watch:
                    watch(image, tile, outputs)
                if extent:
                    maps[image][tile.rows, tile.cols] = tile.to_image(outputs.argmax(1), NODATA)
                inside = np.arange(*rows.searchsorted([tile.rows.start, tile.rows.stop]))
                inside = inside[(cols[inside] >= tile.cols.start) & (cols[inside] < tile.cols.stop)]
                order = tile.to_image(torch.arange(len(outputs), device=outputs.device), -1)
                places = order[rows[inside] - tile.rows.start, cols[inside] - tile.cols.start]
                values = (of_features(outputs) if of_features else outputs)[places[places >= 0]].float().cpu().numpy()
                if found is None:
                    found = np.full((len(samples), values.shape[1]), np.nan, np.float32)
                found[numbers[inside[places >= 0]]] = values
            bar.advance(task)
    return np.full((len(samples), model.classes), np.nan, np.float32) if found is None else found, maps
