"""Reduce, then classify: what all the methods of the D-Path-AE paper share.

Scientific Reports (2025), https://doi.org/10.1038/s41598-025-01758-w
"""

import time
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from hsizoo.data.cube import Cube
from hsizoo.data.datamodule import SceneDataModule
from hsizoo.data.patches import PatchDataset
from hsizoo.data.samples import Samples
from hsizoo.data.splits.parts import FLOOR, at_most, balanced_size
from hsizoo.engine.predictor import Predictor
from hsizoo.errors import check_choice, check_range
from hsizoo.layers.batches import map_batches
from hsizoo.layers.classifiers import Fitted
from hsizoo.layers.preprocess import MinMax
from hsizoo.models.classical.classifiers import CLASSIFIERS, Classifiers
from hsizoo.models.patch import PatchMethod

JOINT_WIDTH = 64


class Reducer(PatchMethod):
    """Min-max scaling (Eq. 1), an `encoder` to `code_size` features, and a classifier of those as the head."""

    encoder: nn.Module
    window: ClassVar[int] = 1
    classifier_choices: ClassVar[tuple[str, ...]] = CLASSIFIERS
    scoring_batch = 4096

    def __init__(
        self,
        bands: int,
        classes: int,
        code_size: int | None = None,
        classifier: str = "knn",
        compare: bool = True,
        neighbours: int = 5,
        svm_c: float = 100.0,
        balance: bool = True,
        balance_floor: int = FLOOR,
        **recipe: Any,
    ) -> None:
        check_choice(f"{self.name}'s model.classifier", classifier, self.classifier_choices)
        check_choice("model.compare", compare, (True, False))
        check_choice("model.balance", balance, (True, False))
        check_range("model.balance_floor", balance_floor, at_least=1, whole=True)
        super().__init__(MinMax(bands), classes, self.window, **recipe)
        self.save_hyperparameters()
        self.code_size = self.choose_code_size(code_size)
        self.classifier, self.compare, self.balance, self.balance_floor = classifier, compare, balance, balance_floor
        self.holds_training_spectra = classifier in ("knn", "svm")  # as codes, from which they can be estimated
        self.classifiers = Classifiers(self.code_size, classes, neighbours, svm_c)
        if classifier == "joint":
            self.head = nn.Sequential(
                nn.Linear(self.code_size, JOINT_WIDTH), nn.ReLU(inplace=True), nn.Linear(JOINT_WIDTH, classes)
            )
        else:
            self.head = self.classifiers.empty(classifier)
        self._fit_seconds: dict[str, float] = {}
        self._rivals: dict[str, Fitted] = {}  # fitted at their first use
        self._training_codes: tuple[Tensor, Tensor] | None = None  # with their targets

    def choose_code_size(self, asked: int | None) -> int:
        bands = self.preprocess.bands
        size = max(bands // 4, 1) if asked is None else asked
        check_range("model.code_size", size, at_least=1, at_most=bands, whole=True)
        return size

    def count_parameters(self) -> dict[str, int]:
        """The extractor is the encoder. The total has the decoder and the classifier's arrays too."""
        arrays = sum(array.numel() for array in self.head.state_dict().values()) if self.classifier != "joint" else 0
        extractor = sum(weight.numel() for weight in self.encoder.parameters())
        return {"extractor": extractor, "total": super().count_parameters()["total"] + arrays}

    def features(self, patches: Tensor) -> Tensor:
        return self.encoder(patches.flatten(1))

    def choose_samples(self, samples: Samples) -> Samples:
        """Fig. 2, on the training pixels alone. Under one seed, every reducer gets the same ones."""
        if not self.balance:
            return samples
        size = balanced_size(samples.targets, self.balance_floor)
        return samples[at_most(samples.targets, size, np.random.default_rng(self.seed))]

    def solve(self, training_set: PatchDataset) -> None:
        """Fit the classifier on the codes of the training pixels."""
        if self.classifier == "joint":
            return
        numbers = torch.arange(len(training_set))
        with self.autocast():
            codes = map_batches(lambda some: self.features(training_set[some][0]), numbers, self.scoring_batch)
        self._training_codes, self._rivals = (codes.float(), training_set.targets), {}
        self.head.load_state_dict(self._fit(self.classifier).state_dict())

    def rivals(self, cubes: Sequence[Cube], samples: Samples) -> dict[str, tuple[np.ndarray, float]]:
        """The other classifiers' labels from the same codes, if `compare` is on, and how much longer each fit took."""
        if not self.compare or self._training_codes is None:
            return {}
        heads = self._rivals = self._rivals or {k: self._fit(k) for k in CLASSIFIERS if k != self.classifier}

        def classify(codes: Tensor) -> Tensor:
            return torch.stack([head(codes).argmax(1) for head in heads.values()], 1)

        predicted = Predictor(self).outputs_at(cubes, samples, of_features=classify).astype(np.int64)
        own = self._fit_seconds.get(self.classifier, 0)
        return {kind: (predicted[:, place], self._fit_seconds[kind] - own) for place, kind in enumerate(heads)}

    def findings(self, data: SceneDataModule) -> dict[str, Any]:
        """The classifier, each class's training pixels, and how many of them were learnt from."""
        parts = {"train": data.split.train, "used": self.choose_samples(data.split.train)}
        counts = {name: np.bincount(part.targets, minlength=self.classes).tolist() for name, part in parts.items()}
        balance = {"on": self.balance, "names": list(self.legend.names), **counts}
        return {"classifier": self.classifier, "balance": balance}

    def _fit(self, kind: str) -> Fitted:
        assert self._training_codes is not None
        started = time.perf_counter()
        fitted = self.classifiers.fit(kind, *self._training_codes, self.seed)
        self._fit_seconds[kind] = time.perf_counter() - started
        return fitted.to(self.dtype) if self.dtype == torch.float64 else fitted
