"""How unlike its training pixels a pixel is, for any model.

Each class is a Gaussian of the pixels' shape and brightness, at three small scales. A pixel's novelty is its squared
Mahalanobis distance to the nearest class, as a geometric mean over the scales, in units of a distance that few
held-out training pixels pass. Only means and covariances of at least `LEAST_SAMPLES` pixels are kept.
"""

from collections.abc import Sequence
from itertools import product
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from hsizoo.data.cube import Cube
from hsizoo.data.patches import PatchDataset
from hsizoo.data.samples import Samples
from hsizoo.data.splits.inner import InnerFolds
from hsizoo.data.tiles import Tile, Tiler
from hsizoo.kernels.drop_ins import use_drop_ins
from hsizoo.layers.batches import map_batches
from hsizoo.layers.classifiers import Fitted
from hsizoo.layers.preprocess import MNF, Brightness, Standardise
from hsizoo.layers.spread import Spread

COMPONENTS = 32
DILATIONS = 1, 2  # a wider window tells fields apart, but in a town every street would be new to it
LEAST_SAMPLES = 5
MAX_SAMPLES = 3072
MAX_PIXELS = 2**14  # around the training samples, which fit the components
SHRINKAGE, POOLING = 0.1, 0.15  # of the pooled covariance towards a sphere, and of a class's towards the pooled one
LEAST_VARIANCE = 1e-3
FAMILIAR = 0.95  # the share of held-out training pixels whose novelty is at most 1
WIDEST = 25.0  # times their median: the unit is no larger, however many of them are faulty
STRIPS, STRIP_ROWS, STRIP_COLS = 32, 2, 2048  # that stand for a large cube
MAX_WHOLE = 2**14  # pixels of a cube that is not sampled
MAX_CODES = 2**18  # samples whose codes are held at once


class Gaussians(Fitted):
    """Codes (n, scales, width) to the geometric mean over the scales of the squared distance to the nearest class."""

    means: Tensor
    whitenings: Tensor
    unit: Tensor

    def __init__(self, scales: int, width: int) -> None:
        arrays = {"means": torch.zeros(0, scales, width), "whitenings": torch.zeros(0, scales, width, width)}
        super().__init__(width, 1, **arrays, unit=torch.ones(()))

    @property
    def values_per_code(self) -> int:
        return self.means.numel()

    def prepare(self) -> None:
        if not self.unit > 0:
            raise ValueError("The unit of novelty is not positive.")

    def outputs(self, codes: Tensor) -> Tensor:
        offsets = torch.einsum("ksi,ksij->skj", self.means, self.whitenings).flatten(1)[:, None]
        whitened = torch.baddbmm(-offsets, codes.transpose(0, 1), self.whitenings.permute(1, 2, 0, 3).flatten(2))
        nearest = whitened.unflatten(2, (self.size, -1)).square_().sum(3).amin(2)
        return nearest.clamp(min=1e-12).log().mean(0).exp() / self.unit

    def fit(self, codes: Tensor, targets: Tensor) -> bool:
        """The classes that are too small share one Gaussian. False if there are too few samples for any."""
        clusters = targets.where(targets.bincount()[targets] >= LEAST_SAMPLES, -1)
        members = [codes[clusters == cluster].double() for cluster in clusters.unique()]
        if not (members := [some for some in members if len(some) >= LEAST_SAMPLES]):
            return False
        means = torch.stack([some.mean(0) for some in members])
        residuals = [(some - mean).transpose(0, 1) for some, mean in zip(members, means, strict=True)]
        own = torch.stack([rows.mT @ rows / rows.shape[1] for rows in residuals])
        pooled = own.mean(0)
        variances = pooled.diagonal(0, 1, 2).clone()
        variances[:, :-1] = variances[:, :-1].mean(1, keepdim=True)  # the brightness has a unit of its own
        sphere = (variances + LEAST_VARIANCE).diag_embed()
        roots = torch.linalg.cholesky(own.lerp(pooled.lerp(sphere, SHRINKAGE), POOLING))
        self.load_state_dict({"means": means, "whitenings": torch.linalg.inv(roots).mT, "unit": torch.ones(())})
        return True


class Novelty(nn.Module):
    """It reads the cube for itself, so that it depends on neither the model's preprocessing nor its window."""

    def __init__(self, bands: int, scales: int) -> None:
        super().__init__()
        width = min(bands, COMPONENTS)
        self.standardise, self.brightness, self.mnf = Standardise(bands), Brightness(bands), MNF(bands, width, 1)
        self.spread, self.gaussians = Spread(width, DILATIONS[: scales - 1]), Gaussians(scales, width + 1)
        self.margin = sum(self.spread.dilations)
        use_drop_ins(self)

    @classmethod
    @torch.no_grad()
    def of(cls, training_set: PatchDataset, used: Tensor, seed: int) -> Self | None:
        """From a model's training samples and the bands that it uses. None if the samples are too few."""
        every = training_set.samples
        folds = InnerFolds(every, int(every.targets.max()) + 1, seed, MAX_SAMPLES)
        samples = folds.samples
        novelty = cls(len(used), 1 + len(DILATIONS) if every.located else 1).to(used.device)
        raw = Tiler(lambda values: torch.from_numpy(values).to(used.device).where(used, 0), novelty.margin, "mirror")
        patches = PatchDataset(training_set.cubes, samples[: MAX_PIXELS // (2 * novelty.margin + 1) ** 2], raw)
        novelty._fit_components(patches[torch.arange(len(patches))][0], used)

        codes = novelty._codes_at(training_set.cubes, samples)
        targets, gaussians = torch.as_tensor(samples.targets, device=used.device), novelty.gaussians
        held_out = []
        for fold in folds.each:
            kept = np.delete(np.arange(len(samples)), fold.removed)
            if gaussians.fit(codes[kept], targets[kept]):
                held_out.append(gaussians(codes[fold.scored]))
        if not held_out or not gaussians.fit(codes, targets):
            return None
        distances = torch.cat(held_out)
        gaussians.unit.copy_(distances.quantile(FAMILIAR).minimum(WIDEST * distances.median()).clamp(min=1))
        return novelty

    @classmethod
    def from_state(cls, state: dict[str, Tensor], bands: int) -> Self | None:
        if not state:
            return None
        novelty = cls(bands, 1 + len(DILATIONS) if state["gaussians.means"].shape[1] > 1 else 1)
        novelty.load_state_dict(state)
        if not all(tensor.isfinite().all() for tensor in novelty.state_dict().values()):
            raise ValueError("Some of the novelty's arrays are not finite.")
        return novelty

    def _fit_components(self, patches: Tensor, used: Tensor) -> None:
        spectra, numbers = patches.flatten(0, 2), torch.arange(patches.shape[:3].numel()).view(patches.shape[:3])
        sides = (numbers[:, :-1], numbers[:, 1:]), (numbers[..., :-1], numbers[..., 1:])
        self.standardise.fit(spectra, used & (spectra != spectra[:1]).any(0))
        self.brightness.fit(self.standardise)
        self.mnf.fit(self.standardise(spectra), torch.cat([torch.stack(pair).flatten(1) for pair in sides], 1))

    def codes(self, images: Tensor) -> Tensor:
        """Standardised (n, rows, cols, bands) to (n, fewer rows, fewer cols, scales, width)."""
        components = self.mnf(images)
        together, codes = torch.cat([components, self.brightness(images)], 3), []
        for steps in range(len(self.spread.dilations) + 1):
            cut = self.margin - sum(self.spread.dilations[:steps])
            inner = together[:, cut : images.shape[1] - cut, cut : images.shape[2] - cut]
            spread, brightness = self.spread(inner, steps=steps).tensor_split([-1], 3)
            shape = self.mnf(self.brightness.black).lerp(spread, brightness.reciprocal())
            codes.append(torch.cat([shape, brightness.log()], 3))
        return torch.stack(codes, 3)

    @property
    def tiler(self) -> Tiler:
        like = self.standardise.shift
        return Tiler(lambda values: self.standardise(torch.from_numpy(values).to(like)), self.margin, "mirror")

    def _codes_at(self, cubes: Sequence[Cube], samples: Samples) -> Tensor:
        codes = PatchDataset(cubes, samples, self.tiler).apply(lambda images: self.codes(images).flatten(3))
        return codes.unflatten(1, (-1, self.gaussians.width))

    @torch.no_grad()
    def of_samples(self, cubes: Sequence[Cube], samples: Samples) -> Tensor:
        def measure(numbers: Tensor) -> Tensor:
            return self.gaussians(self._codes_at(cubes, samples[numbers.numpy()]))

        order = torch.from_numpy(np.lexsort((samples.rows, samples.images)))
        return map_batches(measure, order, MAX_CODES)[order.argsort()]

    @torch.no_grad()
    def of_tile(self, cube: Cube, tile: Tile) -> Tensor:
        """The novelty of the wanted pixels of a tile of a matched cube, row by row."""
        values = self.to(tile.wanted.device).tiler.read(cube, tile.rows, tile.cols).values
        return self.gaussians(self.codes(values[None])[0][tile.wanted])

    @torch.no_grad()
    def share(self, cube: Cube) -> float | None:
        """Of a matched cube's pixels, that with a novelty over 1. A large cube is judged by evenly spaced strips."""
        rows, cols, _ = cube.shape
        strips = [slice(0, rows)]
        if rows * cols > MAX_WHOLE and rows > STRIP_ROWS:
            tops = np.unique(((np.arange(STRIPS) + 0.5) * (rows - STRIP_ROWS) / STRIPS).astype(int)).tolist()
            strips = [slice(top, top + STRIP_ROWS) for top in tops]
        novel = []
        for strip, left in product(strips, range(0, cols, STRIP_COLS)):
            tile = self.tiler.read(cube, strip, slice(left, min(left + STRIP_COLS, cols)))
            if tile.wanted.any():
                novel.append(self.gaussians(self.codes(tile.values[None])[0][tile.wanted]) > 1)
        return float(torch.cat(novel).float().mean()) if novel else None
