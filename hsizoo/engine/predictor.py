"""A trained model applied to cubes: their maps, tile by tile, and its outputs at labelled pixels."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hsizoo.data.cube import Cube
from hsizoo.data.pixels import Window, windows_at
from hsizoo.data.samples import Samples
from hsizoo.data.tiles import Tile
from hsizoo.engine.fast.shared_pass import TileScorer
from hsizoo.evaluation.calibration import probabilities
from hsizoo.io.write import NODATA
from hsizoo.kernels.drop_ins import use_drop_ins
from hsizoo.layers.batch_norm import evaluating
from hsizoo.progress import progress_bar

Watch = Callable[[int, Tile, Tensor], None]  # is shown each tile of a map: its image's number, and its logits
NO_SAMPLES = Samples.at(*np.empty((3, 0), np.int64))


class Predictor:
    """Maps with a `Method`. `match` makes a cube fit for it, and the other methods take cubes that are matched."""

    def __init__(self, model: Any, *, progress: bool = False) -> None:
        self.model, self.progress = model, progress

    def match(self, cube: Any, scale: float | None = None, match: bool = True) -> Cube:
        """A `Cube` or an array, in the bands and the radiometry that the model was trained on."""
        source = cube if isinstance(cube, Cube) else Cube.from_array(cube)
        return self.model.info.input_spec.match(source, self.model.preprocess.used.cpu().numpy(), scale, match)

    def probabilities(self, logits: Tensor, novelty: Tensor | None = None) -> Tensor:
        """Calibrated, if the run had folds or validation pixels, and less sure where the `novelty` is over 1."""
        return probabilities(logits, self.model.info.temperature, novelty)

    def predict_tiles(self, cube: Cube, *, embed: bool = False) -> Iterator[tuple[Tile, Tensor]]:
        """Each tile of the cube, with the logits or, with `embed`, the features of its pixels that hold data.

        For a tile without any, the outputs are (0, 1), which broadcasts to every width.
        """
        for _, tile, outputs in self._tiles([cube], NO_SAMPLES, everywhere=True, embed=embed):
            yield tile, outputs

    def predict_index(self, cube: Cube) -> np.ndarray:
        """Each pixel's class as its position in the legend, and NODATA where it has no data."""
        _, (index,) = self.map_images([cube], NO_SAMPLES)
        return index

    def outputs_at(
        self, cubes: Sequence[Cube], samples: Samples, *, of_features: Callable[[Tensor], Tensor] | None = None
    ) -> np.ndarray:
        """The logits (samples, classes), or what `of_features` makes of the features. NaN for nodata."""
        found = []
        for window, tile, outputs in self._tiles(cubes, samples, everywhere=False, embed=of_features is not None):
            if len(outputs):
                found.append(_at_samples(window, tile, of_features(outputs) if of_features else outputs))
        return self._in_order(found, len(samples))

    def map_images(
        self, cubes: Sequence[Cube], samples: Samples, *, everywhere: bool = True, watch: Watch | None = None
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """The samples' logits, and from the same pass each cube's `predict_index`: whole, or only at the samples."""
        found, maps = [], [np.full(cube.shape[:2], NODATA, np.int16) for cube in cubes]
        for window, tile, logits in self._tiles(cubes, samples, everywhere=everywhere):
            if len(logits):
                maps[window.image][tile.rows, tile.cols] = tile.to_image(logits.argmax(1), NODATA)
                found.append(_at_samples(window, tile, logits))
                if watch:
                    watch(window.image, tile, logits)
        return self._in_order(found, len(samples)), maps

    @torch.no_grad()
    def _tiles(
        self, cubes: Sequence[Cube], samples: Samples, *, everywhere: bool, embed: bool = False
    ) -> Iterator[tuple[Window, Tile, Tensor]]:
        """The one pass behind every map and every score."""
        use_drop_ins(self.model)
        tiler, score = self.model.tiler, TileScorer(self.model, embed=embed)
        total = sum(cube.grid.rows * cube.grid.cols for cube in cubes) if everywhere else len(samples)
        with progress_bar(self.progress) as bar, evaluating(self.model):
            task = bar.add_task("Mapping ", total=total, status="")
            for window in windows_at(cubes, samples, everywhere=everywhere):
                tile = tiler.read(window.cube, window.rows, window.cols)
                if not everywhere:
                    tile = replace(tile, wanted=tile.wanted & torch.as_tensor(window.mask(), device=tile.wanted.device))
                yield (
                    window,
                    tile,
                    score(tile.values, tile.wanted) if tile.wanted.any() else tile.values.new_empty(0, 1),
                )
                bar.advance(task, math.prod(window.shape) if everywhere else len(window.numbers))

    def _in_order(self, found: list[tuple[np.ndarray, np.ndarray]], samples: int) -> np.ndarray:
        outputs = np.full((samples, found[0][1].shape[1] if found else self.model.classes), np.nan, np.float32)
        for numbers, values in found:
            outputs[numbers] = values
        return outputs


def _at_samples(window: Window, tile: Tile, outputs: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The numbers of the window's samples that hold data, and their rows of the tile's outputs."""
    rows = tile.to_image(torch.arange(len(outputs), device=outputs.device), -1)[tuple(window.centres.T)]
    return window.numbers[rows >= 0], outputs[rows[rows >= 0]].float().cpu().numpy()
