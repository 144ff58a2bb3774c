"""The LightningModule that every method is: how it meets its data and a Trainer.

What it knows of its training data is in `training_info.py`, and mapping is in `predictor.py`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from lightning import Callback, LightningModule
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from hsizoo.checkpoint.training_info import pack, unpack
from hsizoo.data.datamodule import LoaderSettings, SceneDataModule, chunks
from hsizoo.data.labels import MAX_CLASSES, Legend
from hsizoo.data.patches import PatchDataset, augment
from hsizoo.data.samples import Samples
from hsizoo.data.tiles import Border, Tiler
from hsizoo.engine.callback import Engine, check_sizes
from hsizoo.engine.compat import has_bfloat16
from hsizoo.engine.fast.loop import Loop
from hsizoo.engine.metrics import HeldOutMetrics, RunningTotals
from hsizoo.engine.overrides import package_of
from hsizoo.engine.predictor import Predictor
from hsizoo.engine.training_info import TrainingInfo
from hsizoo.errors import InputError, check_range
from hsizoo.evaluation.novelty import Novelty
from hsizoo.io.write import MapCoding
from hsizoo.kernels.drop_ins import use_drop_ins
from hsizoo.layers.batch_norm import BatchNorm, evaluating, learning_norms, refresh_batch_norm
from hsizoo.layers.classifiers import Fitted
from hsizoo.layers.preprocess import Standardise
from hsizoo.preprocessing.statistics import CubeSample

if TYPE_CHECKING:
    from hsizoo.models.recipe import Recipe

Batch = Sequence[Tensor]  # patches and their targets
METHODS: dict[str, type["Method"]] = {}  # by the name under which a checkpoint knows each


class Method(LightningModule):
    """A way to label pixels. A model file subclasses `PatchMethod`, and says only what its paper says.

    A subclass takes `bands` and `classes` as its first arguments, takes only plain values, and calls
    `save_hyperparameters()`: a checkpoint rebuilds it from its `name` and those arguments.
    """

    name: ClassVar[str]  # a subclass that sets none is called by its class's name, never by its parent's
    border: ClassVar[Border] = "zeros"
    holds_training_spectra = False  # whether its checkpoint reveals the spectra of training pixels
    needs_positions = True  # whether a margin keeps it from learning from spectra that have no neighbours
    head: nn.Module  # the part that `count_parameters` leaves out of the extractor
    class_weights: Tensor | None

    # Sizes for a CPU. They change how fast the method runs, and never its results.
    scoring_batch = 256  # patches that go through the network at once when no gradient is needed
    strip_pixels = 1024  # that go through `stem` or `image_logits` at once
    patch_cost: int | None = None  # one patch costs as much as so many pixels of that pass; None: its own pixels
    is_small = False  # whether its fit gains nothing from a second thread, so that a sweep runs several at once

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        is_ours, has_name = package_of(cls) == "hsizoo", "name" in vars(cls)
        cls.name = vars(cls).get("name", cls.__name__)
        name_is_ours = cls.name in METHODS and package_of(METHODS[cls.name]) == "hsizoo"
        # The zoo's bases have no name. A user's class that is defined again, as in a notebook, replaces the first.
        if has_name if is_ours else not name_is_ours:
            METHODS[cls.name] = cls

    def __init__(self, preprocess: Standardise, classes: int, margin: int, recipe: "Recipe") -> None:
        check_range("The number of classes", classes, at_least=2, at_most=MAX_CLASSES, whole=True)
        super().__init__()
        self.preprocess, self.classes, self.margin, self.recipe = preprocess, classes, margin, recipe
        self.register_buffer("class_weights", None, persistent=False)
        self._info: TrainingInfo | None = None
        self.seed = 0  # of its data, for whatever a closed-form fit draws at random
        self.training_set: PatchDataset | None = None
        self.history: list[dict[str, float]] = []  # each epoch's losses and accuracies
        self.held_out: dict[str, float] = {}  # the present epoch's validation and test figures, for the history
        self.loop: Loop | None = None  # the one that its last fit took
        # The Engine callback sets these for each Trainer.
        self.training_totals: RunningTotals | None = None
        self.held_out_metrics: dict[str, HeldOutMetrics] = {}
        self.steps_taken = False  # whether the fast loop has already learnt from the Trainer's present batch
        self._logs = True

    # What a model defines

    def features(self, patches: Tensor) -> Tensor:
        """Preprocessed patches (n, side, side, channels) -> (n, width)"""
        raise NotImplementedError

    def loss(self, patches: Tensor, targets: Tensor) -> tuple[Tensor, Tensor | None]:
        """The batch's mean loss and, if it yields any, its logits."""
        raise NotImplementedError

    def fit_scene(self, sample: CubeSample) -> None:
        """Learn what needs no labels: the preprocessing, and any first weights that depend on the scene."""
        self.preprocess.fit(torch.from_numpy(sample.spectra), torch.from_numpy(sample.used))

    def choose_samples(self, samples: Samples) -> Samples:
        """Those of the training samples that the method learns from."""
        return samples

    def solve(self, training_set: PatchDataset) -> None:
        """Fit whatever has a closed form, given the present weights. It runs in evaluation mode, without gradients."""

    def choices(self) -> dict[str, Any]:
        """What the fit chose for itself, as plain values for result.json. The run prints the one called "summary"."""
        return {}

    def count_parameters(self) -> dict[str, int]:
        total = sum(weight.numel() for weight in self.parameters())
        return {"extractor": total - sum(weight.numel() for weight in self.head.parameters()), "total": total}

    # Before and after the gradient steps. A Trainer calls both, and so must a loop of your own.

    def prepare(self, data: SceneDataModule) -> None:
        """Take the classes and the training samples from the data. A method that is new also fits its scene."""
        check_sizes(self, data)
        earlier = self._info
        if earlier:
            earlier.check_unseen(data, self.name)
        sample = data.sample_without_outliers()
        self.info, self.seed = TrainingInfo.of(data, sample, earlier), data.seed
        if not earlier:
            self.fit_scene(sample)
            self.preprocess.fit_limit(torch.from_numpy(sample.limits))
        self.training_set = PatchDataset(data.cubes, self.choose_samples(data.split.train), self.tiler)
        if self.recipe.class_weights:
            counts = np.bincount(self.training_set.samples.targets, minlength=self.classes)
            self.class_weights = torch.from_numpy(counts.mean() / counts.clip(min=1)).to(self.preprocess.shift)
        use_drop_ins(self)

    def finish_training(self, *, norms: list[BatchNorm] | None = None, at_most: int | None = None) -> None:
        """Bring batch norm's statistics, and whatever has a closed form, up to date with the weights."""
        self.refresh_batch_norm(learning_norms(self) if norms is None else norms, at_most)
        with torch.no_grad(), evaluating(self):
            self.solve(self._prepared())

    def refresh_batch_norm(self, norms: list[BatchNorm], at_most: int | None = None) -> None:
        """Recompute the statistics of `norms`, which lag behind the weights, from the training samples."""
        if self.recipe.refresh_batch_norm and norms:
            training_set = self._prepared()
            order = torch.randperm(len(training_set), generator=torch.Generator().manual_seed(0))[:at_most]
            batches = chunks(order.to(self.device), self.recipe.batch_size)
            with self.unlogged():
                refresh_batch_norm(self, norms, batches, lambda numbers: self.batch_loss(*training_set[numbers]))

    def _prepared(self) -> PatchDataset:
        """The training set, on the device where the method is now."""
        if self.training_set is None:
            raise InputError(f"This {self.name} has no training samples. Call its prepare(data) first.")
        if self.training_set.held_on not in (None, self.device):
            self.training_set.release()
        return self.training_set

    # Once it is prepared or loaded

    @property
    def info(self) -> TrainingInfo:
        """What it knows of its training data."""
        if self._info is None:
            raise InputError(
                f"This {self.name} has not been trained yet. Give the Trainer a SceneDataModule, or call prepare(data) "
                "first. If you override configure_callbacks, also return the callbacks of super()."
            )
        return self._info

    @info.setter
    def info(self, info: TrainingInfo) -> None:
        self._info = info

    @property
    def legend(self) -> Legend:
        """The classes, in the order of the logits."""
        return self._info.legend if self._info else Legend.of(range(1, self.classes + 1))

    @property
    def novelty(self) -> Novelty | None:
        """What measures how unlike the training pixels others are. None if those were too few."""
        if self.info.novelty is None and self.training_set is not None:
            with torch.autocast(self.device.type, enabled=False), torch.inference_mode(False):
                self.info.novelty = Novelty.of(self.training_set, self.preprocess.used, self.seed)
        return self.info.novelty

    @property
    def tiler(self) -> Tiler:
        """Reads the windows and patches that this method takes."""
        _ = self.info  # without which the preprocessing is not fitted
        return Tiler(self._preprocessed, self.margin, self.border)

    def _preprocessed(self, values: np.ndarray) -> Tensor:
        with torch.autocast(self.device.type, enabled=False), torch.inference_mode(False), torch.no_grad():
            return self.preprocess(torch.from_numpy(values).to(self.preprocess.shift))

    def predict_scene(self, cube: Any, *, scale: float | None = None, match: bool = True) -> np.ndarray:
        """The map of a rows x cols x bands array or a `Cube`, in the training labels' own class ids.

        A pixel without data is 0, or `MapCoding.of(self.legend).nodata` if 0 is a class.
        """
        predictor = Predictor(self)
        return MapCoding.of(self.legend).encode(predictor.predict_index(predictor.match(cube, scale, match)))

    # Lightning

    @property
    def takes_steps(self) -> bool:
        """False for a method without weights, which `solve` fits alone."""
        return next(self.parameters(), None) is not None

    @property
    def lr(self) -> float:
        """The recipe's learning rate, where Lightning's Tuner looks for it."""
        return self.recipe.lr

    @lr.setter
    def lr(self, lr: float) -> None:
        self.recipe = replace(self.recipe, lr=float(lr))
        self.hparams["lr"] = float(lr)

    def autocast(self) -> torch.autocast:
        """The recipe's precision, or else the Trainer's. Cached casts would go stale between replayed steps."""
        kind, ours = self.device.type, self.recipe.mixed_precision and has_bfloat16(self.device)
        theirs = torch.is_autocast_enabled(kind)
        dtype = torch.get_autocast_dtype(kind) if theirs else torch.bfloat16
        return torch.autocast(kind, dtype, enabled=ours or theirs, cache_enabled=False)

    @contextmanager
    def unlogged(self) -> Iterator[None]:
        """For passes that are no step of the Trainer's, in which a subclass's `loss` must log nothing."""
        self._logs = False
        try:
            yield
        finally:
            self._logs = True

    def log(self, *arguments: Any, **options: Any) -> None:
        if self._logs:
            super().log(*arguments, **options)

    def batch_loss(self, patches: Tensor, targets: Tensor) -> tuple[Tensor, Tensor | None]:
        """`loss` in the recipe's precision. A subclass's may also return the loss alone."""
        with self.autocast() if self.recipe.mixed_precision else nullcontext():
            found = self.loss(patches, targets)
        return (found, None) if isinstance(found, Tensor) else found

    def training_loss(self, patches: Tensor, targets: Tensor) -> Tensor:
        loss, logits = self.batch_loss(augment(patches) if self.recipe.augment else patches, targets)
        if self.training_totals:
            self.training_totals.add(loss, logits, targets)
        return loss

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Under the fast loop, `FastLoop.step` has called `training_loss` already, and this step changes no weight."""
        if self.steps_taken or not self.takes_steps:
            return torch.zeros((), device=self.device, requires_grad=True)
        return self.training_loss(*batch)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._score("val", *batch)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._score("test", *batch)

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Each class's probability, (n, classes)."""
        with self.autocast():
            return Predictor(self).probabilities(self(batch[0]))

    def _score(self, part: str, patches: Tensor, targets: Tensor) -> None:
        loss, logits = self.batch_loss(patches, targets)
        if logits is None and self.trainer.state.fn != "fit":  # an autoencoder gets its classifier as the fit ends
            with self.autocast():
                logits = self(patches)
        for name, metric in self.held_out_metrics[part].update(loss, logits, targets).items():
            self.log(f"{part}/{name}", metric, prog_bar=name in ("loss", "oa"), metric_attribute=f"{part}_{name}")

    def configure_loaders(self) -> LoaderSettings:
        """A SceneDataModule asks for these. A method that takes no steps needs just one batch, for its idle step."""
        training_set, batch_size = self.training_set, self.recipe.batch_size
        if training_set is not None and not self.takes_steps:
            training_set = training_set.subset(slice(2))
        return LoaderSettings(self.tiler, batch_size, max(batch_size, self.scoring_batch), training_set)

    def configure_optimizers(self) -> Any:
        if not self.takes_steps:
            return torch.optim.SGD([torch.zeros((), device=self.device, requires_grad=True)], self.lr)
        optimizer = self.recipe.make_optimizer(self.parameters())
        if self.recipe.schedule == "constant":
            return optimizer
        epochs = max(self.trainer.max_epochs or 0, 0) or self.recipe.epochs
        return [optimizer], [LambdaLR(optimizer, lambda epoch: self.recipe.lr_factor(epoch, epochs))]

    def configure_callbacks(self) -> list[Callback]:
        attached = self.trainer.callbacks  # type: ignore[attr-defined]
        return [] if any(isinstance(callback, Engine) for callback in attached) else [Engine()]

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Only the buffers that steps change. Weight averaging uses these, and must leave alone what is solved."""
        return iter(self.trained_part(dict(self.named_buffers(recurse=recurse))).values())

    def trained_part(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """The tensors of a state dict that gradient steps change."""
        solved = [f"{name}." for name, layer in self.named_modules() if isinstance(layer, Standardise | Fitted)]
        weights = dict(self.named_parameters())
        return {
            name: tensor
            for name, tensor in state.items()
            if name in weights or not name.startswith((*solved, "class_weights"))
        }

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["scene"], checkpoint["history"] = pack(self), self.history

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        description, tensors = checkpoint["scene"]
        self.info = unpack(description, tensors, checkpoint["state_dict"]["preprocess.used"])
        self.history = checkpoint["history"]

    def __getstate__(self) -> dict[str, Any]:
        """A copy takes no data along."""
        return super().__getstate__() | {"training_set": None}
