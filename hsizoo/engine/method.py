"""The LightningModule that every method is: how it meets its data, a Trainer and a scene to map."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from lightning import Callback, LightningModule
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from hsizoo.checkpoint.training_info import from_arrays, to_arrays
from hsizoo.data.cube import Cube
from hsizoo.data.datamodule import Batching, SceneDataModule, chunks
from hsizoo.data.labels import MAX_CLASSES, Legend
from hsizoo.data.patches import PatchDataset, augment
from hsizoo.data.samples import Samples
from hsizoo.data.tiles import Border, Tile, Tiler
from hsizoo.engine.callback import Engine
from hsizoo.engine.compat import has_bfloat16
from hsizoo.engine.metrics import RunningTotals
from hsizoo.engine.overrides import package_of
from hsizoo.engine.tile_outputs import tile_outputs
from hsizoo.engine.training_info import robust_sample, sensor_of, with_record
from hsizoo.errors import InputError, check_range
from hsizoo.evaluation.calibration import probabilities
from hsizoo.evaluation.novelty import Novelty
from hsizoo.io.write import NODATA, MapCoding
from hsizoo.kernels.drop_ins import use_drop_ins
from hsizoo.layers.batch_norm import BatchNorm, evaluating, learning_norms, refresh_batch_norm
from hsizoo.layers.classifiers import Fitted
from hsizoo.layers.preprocess import Standardise
from hsizoo.preprocessing.bands import InputSpec
from hsizoo.preprocessing.statistics import CubeSample
from hsizoo.progress import progress_bar
from hsizoo.recognition.training import TrainingHashes, is_own_scene, recognise

if TYPE_CHECKING:
    from hsizoo.models.recipe import Recipe

Batch = Sequence[Tensor]  # patches and their targets


class Method(LightningModule):
    """A way to label pixels. A model file subclasses `PatchMethod`, and says only what its paper says.

    A subclass takes `bands` and `classes` as its first arguments, takes only plain values, and calls
    `save_hyperparameters()`: a checkpoint rebuilds it from its `name` and those arguments.
    """

    name: ClassVar[str]  # a subclass that sets none is called by its class's name, never by its parent's
    by_name: ClassVar[dict[str, type["Method"]]] = {}
    border: ClassVar[Border] = "zeros"
    holds_training_spectra = False  # whether its checkpoint reveals the spectra of training pixels
    needs_positions = True  # whether a margin keeps it from learning from spectra that have no neighbours
    head: nn.Module  # the part that `count_parameters` leaves out of the extractor
    class_weights: Tensor | None

    # Sizes for a CPU. They change how fast the method runs, and never its results.
    scoring_batch = 256  # patches that go through the network at once when no gradient is needed
    strip_pixels = 1024  # that go through `stem` or `image_logits` at once
    patch_cost: int | None = None  # a patch takes as long as so many pixels of such a pass; None: as it holds
    is_small = False  # whether its fit gains nothing from a second thread, so that a sweep runs several at once

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        is_base = package_of(cls) == "hsizoo" and "name" not in vars(cls)
        cls.name = vars(cls).get("name", cls.__name__)
        taken = Method.by_name.get(cls.name)
        if not is_base and (taken is None or package_of(taken) != "hsizoo" or package_of(cls) == "hsizoo"):
            Method.by_name[cls.name] = cls  # a class that is defined again, as in a notebook, replaces the first

    def __init__(self, preprocess: Standardise, classes: int, margin: int, recipe: "Recipe") -> None:
        check_range("The number of classes", classes, at_least=2, at_most=MAX_CLASSES, whole=True)
        super().__init__()
        self.preprocess, self.classes, self.margin, self.recipe = preprocess, classes, margin, recipe
        self.register_buffer("class_weights", None, persistent=False)
        self.legend = Legend.of(range(1, classes + 1))
        self.sensor: InputSpec | None = None  # known once the preprocessing is fitted
        self.seen: list[TrainingHashes] = []  # of each fit, what recognises the pixels that it learnt from
        self.gap = 0  # how far its split kept the test pixels from them
        self.corrections: tuple[str, ...] = ()  # the references and the mask that its input needs
        self.of_specimens = False  # whether it has learnt one class for each whole image
        self.origin: str | None = None  # the SHA-256 of the checkpoint that it was fine-tuned from
        self.temperature = 1.0  # that calibrates its logits
        self.seed = 0  # of its data, for whatever a closed-form fit draws at random
        self.training_set: PatchDataset | None = None
        self.history: list[dict[str, float]] = []  # each epoch's losses and accuracies
        self.held_out: dict[str, float] = {}  # those of the present epoch that are not from training
        self.tallies: dict[str, RunningTotals] = {}
        self.steps_taken = False  # whether the fast loop has already learnt from the Trainer's present batch
        self._logs = True
        self._random_state: dict[str, Tensor] = {}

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
        self.check_sizes(data)
        if self.sensor is not None:
            self.check_unseen(data)
        sample, split = robust_sample(data), data.split
        self.legend, self.gap, self.seed = data.campaign.legend, getattr(data.rule, "gap", 0), data.seed
        self.corrections = data.campaign.corrections
        self.of_specimens = data.campaign.group_kind == "specimen"
        if self.sensor is None:
            self.fit_scene(sample)
            self.preprocess.fit_limit(torch.from_numpy(sample.limits))
        self.sensor, self.seen = sensor_of(data, sample, self.sensor), with_record(self.seen, data)
        self.training_set = PatchDataset(data.cubes, self.choose_samples(split.train), self.tiler)
        self.temperature = 1.0
        vars(self).pop("novelty", None)
        if self.recipe.class_weights:
            counts = np.bincount(self.training_set.samples.targets, minlength=self.classes)
            self.class_weights = torch.from_numpy(counts.mean() / counts.clip(min=1)).to(self.preprocess.shift)
        self.serve(data, self.training_set if self.takes_steps else self.training_set.subset(slice(2)))

    def serve(self, data: SceneDataModule, training_set: PatchDataset | None = None) -> None:
        """Have the data's loaders give this method's patches."""
        self.check_sizes(data)
        batch_size = self.recipe.batch_size
        training_set = training_set or PatchDataset(data.cubes, data.split.train, self.tiler)
        data.batching = Batching(training_set, batch_size, max(batch_size, self.scoring_batch))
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

    def check_sizes(self, data: SceneDataModule) -> None:
        if (data.bands, data.classes) != (self.preprocess.bands, self.classes):
            raise InputError(
                f"The model is built for {self.preprocess.bands} bands and {self.classes} classes, "
                f"but {data.campaign.name} has {data.bands} and {data.classes}."
            )
        if self.margin and self.needs_positions and not data.campaign.samples.located:
            raise InputError(
                f"{self.name} looks at a pixel's neighbours, but {data.campaign.name} is a list of spectra without "
                "positions. Choose a model of single pixels, such as model=lda, sam, svm or random_forest."
            )

    def check_unseen(self, data: SceneDataModule) -> None:
        """Refuse data on which a trained model would mix up its classes, or be scored on what it has learnt."""
        self._fitted_sensor()
        seen, advice = recognise(self.seen, data.clues).pixels, "Use hsizoo.fine_tuning or hsizoo.evaluate."
        if self.legend != data.campaign.legend:
            raise InputError(f"This {self.name} was trained on other classes than {data.campaign.name}'s. {advice}")
        if seen is not None and data.split.test.near(seen, 0).any():
            raise InputError(f"This {self.name} has learnt from some of the split's test pixels. {advice}")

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
        if self.tallies:
            self.tallies["train"].add(loss, logits, targets)
        return loss

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        if self.steps_taken or not self.takes_steps:
            return torch.zeros((), device=self.device, requires_grad=True)  # which reaches no weight
        return self.training_loss(*batch)

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self._score("val", *batch)

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self._score("test", *batch)

    def predict_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Each class's probability, (n, classes)."""
        with self.autocast():
            return self.probabilities(self(batch[0]))

    def _score(self, part: str, patches: Tensor, targets: Tensor) -> None:
        loss, logits = self.batch_loss(patches, targets)
        if logits is None and self.trainer.state.fn != "fit":  # an autoencoder gets its classifier as the fit ends
            with self.autocast():
                logits = self(patches)
        self.tallies[part].add(loss, logits, targets)
        figures = {f"{part}/loss": loss}
        if logits is not None:
            figures[f"{part}/oa"] = (logits.argmax(1) == targets).float().mean()
        self.log_dict(figures, batch_size=len(targets), prog_bar=True, sync_dist=True)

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
        """Those that training changes. Weight averaging goes through these, and must leave alone what is solved."""
        return iter(self.trained_part(dict(self.named_buffers(recurse=recurse))).values())

    def trained_part(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        solved = [f"{name}." for name, layer in self.named_modules() if isinstance(layer, Standardise | Fitted)]
        weights = dict(self.named_parameters())
        return {
            name: tensor
            for name, tensor in state.items()
            if name in weights or not name.startswith((*solved, "class_weights"))
        }

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["scene"], checkpoint["history"] = (self.describe(), self.scene_tensors()), self.history
        checkpoint["random_state"] = {"cpu": torch.get_rng_state()}
        if self.device.type == "cuda":
            checkpoint["random_state"]["cuda"] = torch.cuda.get_rng_state(self.device)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.restore(*checkpoint["scene"])
        self.history, self._random_state = checkpoint["history"], checkpoint["random_state"]

    def resume_random_state(self) -> None:
        """Go on drawing random numbers where the fit that saved the checkpoint left off."""
        state, self._random_state = self._random_state, {}
        if "cpu" in state:
            torch.set_rng_state(state["cpu"].cpu())
        if "cuda" in state and self.device.type == "cuda":
            torch.cuda.set_rng_state(state["cuda"].cpu(), self.device)

    def __getstate__(self) -> dict[str, Any]:
        """A copy takes no data along."""
        return super().__getstate__() | {"training_set": None}

    # Mapping

    @property
    def tiler(self) -> Tiler:
        return Tiler(self._preprocessed, self.margin, self.border)

    def _preprocessed(self, values: np.ndarray) -> Tensor:
        self._fitted_sensor()
        with torch.autocast(self.device.type, enabled=False), torch.inference_mode(False), torch.no_grad():
            return self.preprocess(torch.from_numpy(values).to(self.preprocess.shift))

    def match(self, cube: Any, scale: float | None = None, match: bool = True) -> Cube:
        """A `Cube` or an array in the bands and the radiometry that the model was trained on."""
        source = cube if isinstance(cube, Cube) else Cube.from_array(cube)
        sensor = self._fitted_sensor()
        if scale is None and is_own_scene(source, sensor, self.seen):
            return source.as_format_1()
        return sensor.match(source, self.preprocess.used.cpu().numpy(), scale, match)

    def _fitted_sensor(self) -> InputSpec:
        if self.sensor is None:
            raise InputError(
                f"This {self.name} has not been trained yet. A loop of your own starts with prepare(data)."
            )
        return self.sensor

    @torch.no_grad()
    def scan(
        self, cube: Cube, wanted: np.ndarray | None = None, *, embed: bool = False, progress: bool = False
    ) -> Iterator[tuple[Tile, Tensor]]:
        """Each tile of a matched cube, with the logits (or features) of its `wanted` pixels that hold data.

        For a tile without any they are (0, 1), which broadcasts to every width.
        """
        use_drop_ins(self)
        total = cube.grid.rows * cube.grid.cols if wanted is None else int(wanted.sum())
        with progress_bar(progress) as bar, evaluating(self):
            task = bar.add_task("Mapping ", total=total, status="")
            for tile in self.tiler.tiles(cube, wanted):
                if tile.wanted.any():
                    yield tile, tile_outputs(self, tile.values, tile.wanted, embed=embed)
                else:
                    yield tile, tile.values.new_empty(0, 1)
                bar.advance(task, tile.wanted.numel() if wanted is None else int(tile.wanted.sum()))

    @cached_property
    def novelty(self) -> Novelty | None:
        """What measures how unlike the training pixels others are. It is fitted at its first use, and is no layer."""
        if self.training_set is None:
            return None
        with torch.autocast(self.device.type, enabled=False), torch.inference_mode(False):
            return Novelty.of(self.training_set, self.preprocess.used, self.seed)

    def probabilities(self, logits: Tensor, novelty: Tensor | None = None) -> Tensor:
        """Calibrated, if the run had folds or validation pixels, and less sure where the `novelty` is over 1."""
        return probabilities(logits, self.temperature, novelty)

    def predict_index(self, cube: Cube, wanted: np.ndarray | None = None, *, progress: bool = False) -> np.ndarray:
        """The legend position of each pixel of a matched cube; NODATA where it has no data or is not wanted."""
        index = np.full(cube.shape[:2], NODATA, np.int16)
        for tile, logits in self.scan(cube, wanted, progress=progress):
            index[tile.rows, tile.cols] = tile.to_image(logits.argmax(1), NODATA)
        return index

    def predict_scene(self, cube: Any, *, scale: float | None = None, match: bool = True) -> np.ndarray:
        """The map of a rows x cols x bands array or a `Cube`, in the training labels' own class ids.

        A pixel without data is 0, or `MapCoding.of(self.legend).nodata` if 0 is a class.
        """
        return MapCoding.of(self.legend).encode(self.predict_index(self.match(cube, scale, match)))

    def describe(self) -> dict[str, Any]:
        """What the model knows of its training scene besides its weights, as plain values."""
        sensor = self._fitted_sensor()
        return {
            "class_ids": list(self.legend.ids),
            "class_names": list(self.legend.names),
            "class_colours": [colour and list(colour) for colour in map(self.legend.colours.get, self.legend.ids)],
            "wavelengths": sensor.wavelengths and [float(centre) for centre in sensor.wavelengths],
            "magnitude": sensor.magnitude,
            "seen_pixels": sum(record.pixels for record in self.seen),
            "gap": self.gap,
            "temperature": self.temperature,
            "origin": self.origin,
            "corrections": list(self.corrections),
            "of_specimens": self.of_specimens,
        }

    def restore(self, description: dict[str, Any], tensors: dict[str, Tensor]) -> None:
        wavelengths = description["wavelengths"]
        ids, listed = tuple(description["class_ids"]), description.get("class_colours", ())
        colours = {id_: tuple(colour) for id_, colour in zip(ids, listed, strict=False) if colour}
        self.legend = Legend(ids, tuple(description["class_names"]), colours)
        sensor = InputSpec(wavelengths and tuple(wavelengths), description["magnitude"])
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        self.sensor, self.seen = from_arrays(sensor, arrays, self.preprocess.used.cpu().numpy())
        self.gap, self.origin = description["gap"], description.get("origin")
        self.temperature = description.get("temperature", 1.0)
        self.corrections = tuple(description.get("corrections", ()))
        self.of_specimens = bool(description.get("of_specimens"))

    def scene_tensors(self) -> dict[str, Tensor]:
        """What goes with `describe` but is too large for plain values."""
        return {name: torch.from_numpy(array) for name, array in to_arrays(self._fitted_sensor(), self.seen).items()}
