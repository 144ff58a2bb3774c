"""A scene and its split as a LightningDataModule, with loaders that gather each batch in one operation."""

import logging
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
from hsizoo.data.cube import Cube
from hsizoo.data.labels import Legend
from hsizoo.data.patches import PatchDataset, check_patch
from hsizoo.data.pixels import report_dropped, spectra_at
from hsizoo.data.prepared import PreparedCampaign
from hsizoo.data.samples import Samples
from hsizoo.data.splits.rules import AllSplit, Folds, RandomSplit, SpatialSplit, Split, SplitRule
from hsizoo.data.tiles import Tiler
from hsizoo.errors import InputError, check_choice, check_range
from hsizoo.io.benchmarks.catalog import CATALOG
from hsizoo.io.benchmarks.load import load_scene
from hsizoo.layers.preprocess import Standardise
from hsizoo.preprocessing.statistics import CubeSample

log = logging.getLogger(__name__)

Loader = DataLoader[tuple[Tensor, Tensor]]
DEFAULT_BATCH_SIZE = 32
TYPICAL_PIXELS = 64  # of each class, whose median is its typical spectrum


@dataclass(frozen=True)
class LoaderSettings:
    """How the loaders cut and batch their patches. A zoo model gives its own, from `configure_loaders`."""

    tiler: Tiler
    batch_size: int
    scoring_batch: int  # for validation, test and prediction
    training_set: PatchDataset | None = None  # in place of all the training samples


class SceneDataModule(LightningDataModule):
    """A benchmark's name, a `Scene`, a list of scenes or a `Campaign`, divided by a split rule.

    The loaders yield `(patches, targets)`. Patches are float32 (batch_size, patch, patch, bands), standardised in each
    band. Beyond the scene's edge they are 0, the band's mean, and a neighbour without data repeats a pixel beside it.
    Targets are positions in `legend`. A zoo model brings its own patch size, preprocessing and batch size.

    `seed` orders the training samples, and draws the split unless the rule has a seed of its own. `root` is the folder
    of the benchmarks, and `match` brings several cubes to one radiometry. Nothing is read until it is needed.
    """

    def __init__(
        self,
        scene: str | Scenes,
        split: SplitRule | None = None,
        *,
        patch: int | None = None,
        batch_size: int | None = None,
        seed: int = 0,
        root: str | Path | None = None,
        match: bool = True,
    ) -> None:
        check_range("The seed", seed, at_least=0, below=2**32, whole=True)
        check_choice("match", match, (True, False))
        if patch is not None:
            check_patch(patch, "patch")
        if batch_size is not None:
            check_range("batch_size", batch_size, at_least=1, whole=True)
        super().__init__()
        self._source, self._given_rule = scene, split
        self.patch, self.batch_size, self.seed, self.root, self.match = patch, batch_size, seed, root, match
        self.seen_before: Samples | None = None  # what a model that is fine-tuned has already learnt from

    @classmethod
    def for_trained_model(
        cls, prepared: PreparedCampaign, split: SplitRule | None, *, seed: int = 0, seen_before: Samples | None = None
    ) -> Self:
        """For cubes that are in a trained model's bands already. Nothing that it has `seen_before` is scored."""
        data = cls(prepared.campaign, split, seed=seed)
        data.prepared, data.seen_before = prepared, seen_before
        return data

    # The scene

    @cached_property
    def scene(self) -> Scenes:
        return load_scene(self._source, self.root) if isinstance(self._source, str) else self._source

    @cached_property
    def campaign(self) -> Campaign:
        return Campaign.of(self.scene)

    @cached_property
    def prepared(self) -> PreparedCampaign:
        self.campaign.cache.start_job()
        return PreparedCampaign.of(self.campaign, self.match)

    @property
    def cubes(self) -> list[Cube]:
        return self.prepared.cubes

    @property
    def legend(self) -> Legend:
        return self.campaign.legend

    @property
    def bands(self) -> int:
        return self.cubes[0].bands

    @property
    def classes(self) -> int:
        return len(self.legend)

    # The split

    @cached_property
    def rule(self) -> SplitRule:
        rule = self._given_rule or (RandomSplit() if self.campaign.name in CATALOG else SpatialSplit())
        return replace(rule, seed=self.seed) if rule.seed is None else rule

    @cached_property
    def folds(self) -> Folds:
        """The rule's splits, without the pixels where the cubes have no data."""
        _require_two_classes(self.classes)
        report_dropped(self.campaign.samples, self.prepared.labels_with_data, self.legend)
        folds = self.rule.draw(self.campaign, self.prepared.with_data)
        for split in folds.splits:
            _require_two_classes(len(np.unique(split.train.targets)))
            if not len(split.test) and not isinstance(self.rule, AllSplit) and folds.findings.get("instead") != "all":
                raise InputError(
                    "The split leaves no test pixel. Train on fewer pixels, lower split.gap if the split has one, "
                    "or use split=all to train without scores."
                )
        return folds if self.seen_before is None else folds.unseen(self.seen_before, getattr(self.rule, "gap", 0))

    @cached_property
    def split(self) -> Split:
        """What the loaders yield: the rule's split or, of several folds, the first."""
        return self.folds.splits[0]

    def with_split(self, split: Split) -> Self:
        """The same data, with loaders for another of `folds.splits`, or for any other split of its samples."""
        _ = self.folds  # drawn once for all the copies
        other = copy(self)
        other.split, other.trainer = split, None
        vars(other).pop("preprocess", None)
        return other

    # The scaling

    def sample_without_outliers(self) -> CubeSample:
        """The pixels on which a scaling is fitted. Outliers stay only if they resemble a class's training pixels."""
        return self.prepared.sample.without_outliers(self._typical_spectra)

    def _typical_spectra(self) -> np.ndarray:
        train = self.split.train
        classes = (np.flatnonzero(train.targets == target) for target in np.unique(train.targets))
        few = train[np.concatenate([own[:: len(own) // TYPICAL_PIXELS + 1] for own in classes])]
        spectra = spectra_at(self.cubes, few)
        # The lower median, which one wild pixel in a class of two does not move.
        return np.array(
            [np.quantile(spectra[few.targets == each], 0.5, 0, method="lower") for each in np.unique(few.targets)]
        )

    @cached_property
    def preprocess(self) -> Standardise:
        """The layer that standardises the patches. Apply it to any other spectra that the network is to classify."""
        sample, standardise = self.sample_without_outliers(), Standardise(self.bands)
        standardise.fit(torch.from_numpy(sample.spectra), torch.from_numpy(sample.used))
        standardise.fit_limit(torch.from_numpy(sample.limits))
        return standardise

    def _own_tiler(self) -> Tiler:
        if self.patch is None:
            raise InputError(
                "Give SceneDataModule the size of a patch, as in patch=9. A zoo model brings its own if a Trainer is "
                "given both; in a loop of your own, use data.dataset('train', model.tiler)."
            )
        if self.patch > 1 and not self.campaign.samples.located:
            raise InputError(f"{self.campaign.name} is a list of spectra, which have no neighbours. Give patch=1.")
        preprocess = self.preprocess
        return Tiler(lambda values: preprocess(torch.from_numpy(values)), self.patch // 2)

    # The loaders

    def dataset(self, part: str, tiler: Tiler | None = None) -> PatchDataset:
        """The `(patch, target)` pairs of the "train", "val" or "test" samples, on the CPU.

        For a zoo model, give its `tiler`.
        """
        check_choice("The part", part, ("train", "val", "test"))
        dataset = PatchDataset(self.cubes, getattr(self.split, part), tiler or self._own_tiler(), "cpu")
        return dataset.load() if len(dataset) else dataset

    def prepare_data(self) -> None:
        _ = self.scene  # one process downloads a benchmark, before the others of a parallel fit look for it

    def setup(self, stage: str) -> None:
        if self.trainer and stage == "fit" and not len(self.split.val):
            self.trainer.limit_val_batches = 0  # Lightning would warn of the empty loader

    def train_dataloader(self) -> Loader:
        settings, trainer = self._loader_settings(), self.trainer
        side = 2 * settings.tiler.margin + 1
        if self.patch not in (None, side) or self.batch_size not in (None, settings.batch_size):
            log.warning(
                "The model brings its own patch=%d and batch_size=%d, which take the place of the DataModule's.",
                side,
                settings.batch_size,
            )
        patches = settings.training_set or PatchDataset(self.cubes, self.split.train, settings.tiler)
        processes, rank = (trainer.world_size, trainer.global_rank) if trainer else (1, 0)
        return _loader(Batches(patches, settings.batch_size, self.seed, processes, rank))

    def val_dataloader(self) -> Loader:
        return self._in_order(self.split.val)

    def test_dataloader(self) -> Loader:
        return self._in_order(self.split.test)

    def predict_dataloader(self) -> Loader:
        """The test samples too, in the order of `split.test`."""
        return self._in_order(self.split.test)

    def _in_order(self, samples: Samples) -> Loader:
        settings = self._loader_settings()
        return _loader(Batches(PatchDataset(self.cubes, samples, settings.tiler), settings.scoring_batch))

    def _loader_settings(self) -> LoaderSettings:
        model = self.trainer.lightning_module if self.trainer else None
        configure_loaders = getattr(model, "configure_loaders", None)
        if configure_loaders:
            return configure_loaders()
        batch_size = self.batch_size or DEFAULT_BATCH_SIZE
        return LoaderSettings(self._own_tiler(), batch_size, batch_size)


def _require_two_classes(found: int) -> None:
    if found < 2:
        raise InputError(f"Training needs labelled pixels with data in two classes or more; it has {found}.")


def chunks(numbers: Tensor, size: int) -> list[Tensor]:
    """Runs of `size` numbers. A single one left over joins the last run, since batch norm needs two."""
    last_start = len(numbers) - min(size, 2)
    return list(numbers.tensor_split(list(range(size, last_start + 1, size)))) if len(numbers) else []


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


def _loader(batches: Batches) -> Loader:
    # With a generator of its own, starting an epoch leaves the numbers that dropout draws alone.
    return DataLoader(batches.patches, None, sampler=batches, collate_fn=tuple, generator=torch.Generator())
