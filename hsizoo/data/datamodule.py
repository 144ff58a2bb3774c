"""A scene and its split as a LightningDataModule."""

from collections import deque
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler

from hsizoo.data.campaign import Campaign, Scenes
from hsizoo.data.patches import PatchDataset
from hsizoo.data.pixels import DataFilter, keep_surroundings, report_dropped
from hsizoo.data.samples import Samples
from hsizoo.data.splits.rules import AllSplit, Folds, RandomSplit, SpatialSplit, Split, SplitRule
from hsizoo.data.tiles import Tiler
from hsizoo.errors import InputError, check_choice, check_range
from hsizoo.io.benchmarks.catalog import CATALOG
from hsizoo.io.benchmarks.load import load_scene
from hsizoo.preprocessing.harmonise import harmonise, sample_images
from hsizoo.preprocessing.statistics import CubeSample
from hsizoo.recognition.labels import LabelFingerprints
from hsizoo.recognition.training import ParentScene

Loader = DataLoader[tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Batching:
    """What a model asks of a DataModule's loaders."""

    training_set: PatchDataset  # whose tiler also serves the other parts of the split
    batch_size: int
    scoring_batch: int


def chunks(numbers: Tensor, size: int) -> list[Tensor]:
    """Runs of `size` numbers. A single one left over joins the last run, since batch norm needs two."""
    return list(numbers.tensor_split(list(range(size, len(numbers) - 1, size)))) if len(numbers) else []


class Batches(DistributedSampler[Tensor]):
    """The samples' numbers, a batch at a time: in order, or with a `seed` shuffled anew for each epoch.

    The order depends on the seed and the epoch alone, so a resumed fit and every process of a parallel one agree.
    """

    def __init__(
        self, dataset: PatchDataset, size: int, seed: int | None = None, processes: int = 1, rank: int = 0
    ) -> None:
        super().__init__(dataset, processes, rank, shuffle=seed is not None, seed=seed or 0)
        self.patches, self.size = dataset, size
        self.pending: deque[Tensor] = deque()  # the rest of the epoch, beginning with the batch that was given last

    def __len__(self) -> int:
        return len(chunks(torch.arange(len(self.patches)), self.size * self.num_replicas))

    def __iter__(self) -> Iterator[Tensor]:
        count = len(self.patches)
        if not count:
            return
        order = np.random.default_rng([self.seed, self.epoch]).permutation(count) if self.shuffle else np.arange(count)
        self.epoch += 1  # for a plain loop; a Trainer sets it before each epoch
        numbers = torch.as_tensor(order, device=self.patches.targets.device)
        self.pending = pending = deque(map(self._share, chunks(numbers, self.size * self.num_replicas)))
        while pending:
            yield pending[0]
            pending.popleft()

    def take(self, count: int) -> list[Tensor]:
        """The batch that was given last and the next ones, `count` in all. The iterator goes on after them."""
        return [*(self.pending.popleft() for _ in range(count - 1)), self.pending[0]]

    def _share(self, batch: Tensor) -> Tensor:
        """Each process takes an equal share. A last batch too small to share is taken whole by all."""
        share = len(batch) // self.num_replicas
        return batch.narrow(0, self.rank * share, share) if self.num_replicas > 1 and share >= 2 else batch


def loader(batches: Batches) -> Loader:
    # With a generator of its own, starting an epoch leaves the numbers that dropout draws alone.
    return DataLoader(batches.patches, None, sampler=batches, collate_fn=tuple, generator=torch.Generator())


class SceneDataModule(LightningDataModule):
    """A scene (by name or as a `Scene`), several, or a `Campaign`, divided by a split rule.

    Its loaders yield `(patches, targets)`. `seed` orders the training samples, and draws the split unless the rule has
    a seed of its own. The size and the preprocessing of a patch are the model's, which sets `batching` as a Trainer
    starts. `hsizoo.fine_tuning` gives the `parent`. `match` brings several cubes to one radiometry.
    """

    def __init__(
        self,
        scene: str | Scenes,
        split: SplitRule | None = None,
        *,
        seed: int = 0,
        root: str | Path | None = None,
        parent: ParentScene | None = None,
        match: bool = True,
    ) -> None:
        check_range("The seed", seed, at_least=0, below=2**32, whole=True)
        super().__init__()
        self.scene = load_scene(scene, root) if isinstance(scene, str) else scene
        self.campaign = Campaign.of(self.scene)
        rule = split or (RandomSplit if self.campaign.name in CATALOG else SpatialSplit)()
        self.rule = replace(rule, seed=seed) if rule.seed is None else rule
        self.batching: Batching | None = None
        self.seed, self.parent = seed, parent
        # A checkpoint has brought each cube to its own bands already.
        self.matches = parent.matches if parent else harmonise(self.campaign, match)
        self.cubes = [each.cube for each in self.matches]
        keep_surroundings(self.cubes, self.campaign.samples)
        self.bands, self.classes = self.cubes[0].bands, len(self.campaign.legend)

    @cached_property
    def _sampled(self) -> tuple[CubeSample, dict[int, str]]:
        cube_sample, digests = sample_images(self.campaign, self.cubes)
        if not cube_sample.used.any():
            raise InputError(f"The cube of {self.campaign.name} is empty: every band is constant or nodata.")
        return cube_sample, digests

    @property
    def cube_sample(self) -> CubeSample:
        """Of all the labelled images together."""
        return self._sampled[0]

    @property
    def digests(self) -> dict[int, str]:
        """Those of the labelled images, by number."""
        return self._sampled[1]

    @cached_property
    def clues(self) -> LabelFingerprints:
        return self.parent.clues if self.parent else LabelFingerprints(self.campaign, self.cubes, self.cube_sample.used)

    @cached_property
    def _with_data(self) -> DataFilter:
        with_data = DataFilter(self.cubes, self.clues.used)
        report_dropped(self.campaign.samples, with_data(self.campaign.samples), self.campaign.legend)
        return with_data

    @property
    def labels_without_data(self) -> int:
        return len(self.campaign.samples) - len(self._with_data(self.campaign.samples))

    @cached_property
    def folds(self) -> Folds:
        """The rule's splits, without the pixels where the cubes have no data."""
        _require_two_classes(self.classes)
        folds = self.rule.draw(self.campaign, self._with_data)
        for split in folds.splits:
            _require_two_classes(len(np.unique(split.train.targets)))
            if not len(split.test) and not isinstance(self.rule, AllSplit) and folds.findings.get("instead") != "all":
                raise InputError(
                    "The split leaves no test pixel. Train on fewer pixels, lower split.gap if the split has one, "
                    "or use split=all to train without scores."
                )
        return self.parent.restrict(folds, getattr(self.rule, "gap", 0)) if self.parent else folds

    @cached_property
    def split(self) -> Split:
        """What the loaders yield: the rule's split or, of several folds, the first."""
        return self.folds.splits[0]

    def with_split(self, split: Split) -> Self:
        """The same data, with loaders for another of `folds.splits`, or for any other split of its samples."""
        _ = self.cube_sample, self.folds  # found once for all the copies
        other = copy(self)
        other.split, other.batching, other.trainer = split, None, None
        return other

    def dataset(self, part: str, tiler: Tiler) -> PatchDataset:
        """The `(patch, target)` pairs of the "train", "val" or "test" samples, on the CPU. `tiler` is a model's."""
        check_choice("The part", part, ("train", "val", "test"))
        dataset = PatchDataset(self.cubes, getattr(self.split, part), tiler, "cpu")
        return dataset.load() if len(dataset) else dataset

    def setup(self, stage: str) -> None:
        if self.trainer and stage == "fit" and not len(self.split.val):
            self.trainer.limit_val_batches = 0  # Lightning would warn of the empty loader

    def train_dataloader(self) -> Loader:
        batching, trainer = self._batching(), self.trainer
        place = (trainer.world_size, trainer.global_rank) if trainer else ()
        return loader(Batches(batching.training_set, batching.batch_size, self.seed, *place))

    def val_dataloader(self) -> Loader:
        return self._in_order(self.split.val)

    def test_dataloader(self) -> Loader:
        return self._in_order(self.split.test)

    def predict_dataloader(self) -> Loader:
        """The test samples too, in the order of `split.test`."""
        return self._in_order(self.split.test)

    def _in_order(self, samples: Samples) -> Loader:
        batching = self._batching()
        return loader(Batches(PatchDataset(self.cubes, samples, batching.training_set.tiler), batching.scoring_batch))

    def _batching(self) -> Batching:
        if self.batching is None:
            raise InputError(
                "The patches depend on the model. Call model.prepare(data) first, or, if you override "
                "configure_callbacks, also return the callbacks of super()."
            )
        return self.batching


def _require_two_classes(found: int) -> None:
    if found < 2:
        raise InputError(f"Training needs labelled pixels with data in two classes or more; it has {found}.")
