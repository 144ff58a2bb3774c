"""Training that starts from a checkpoint, on the same classes or on others."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from hsizoo.checkpoint.header import open_checkpoint
from hsizoo.checkpoint.sources import Source
from hsizoo.checkpoint.weights import read_model
from hsizoo.data.campaign import Campaign, Scenes
from hsizoo.data.datamodule import SceneDataModule
from hsizoo.data.labels import UNLABELLED, Legend
from hsizoo.data.prepared import PreparedCampaign
from hsizoo.data.splits.rules import SpatialSplit, SplitRule
from hsizoo.engine.method import Method
from hsizoo.errors import InputError
from hsizoo.layers.classifiers import Fitted
from hsizoo.models import build
from hsizoo.recognition.training import recognise
from hsizoo.runs.matching import matched, with_ids_of
from hsizoo.text import printable

log = logging.getLogger(__name__)


def fine_tuning(
    init_from: Source,
    scene: Scenes,
    split: SplitRule | None = None,
    *,
    seed: int = 0,
    scale: float | None = None,
    match: bool = True,
    **settings: Any,
) -> tuple[Method, SceneDataModule]:
    """A checkpoint's model, fitted out for the scene's classes, and the scene in its bands: `Trainer.fit`'s arguments.

    `settings`, such as `lr`, replace the checkpoint's. `scale` and `match` are those of `predict`.
    """
    start = ParentCheckpoint.open(init_from)
    data = start.data(scene, split, seed=seed, scale=scale, match=match)
    return start.model(data.campaign.legend, settings), data


@dataclass(frozen=True)
class ParentCheckpoint:
    """A checkpoint to go on from."""

    parent: Method
    sha256: str

    @classmethod
    def open(cls, source: Source) -> Self:
        with open_checkpoint(source) as header:
            return cls(read_model(header), header.sha256())

    def data(
        self, scene: Scenes, rule: SplitRule | None, *, seed: int, scale: float | None, match: bool = True
    ) -> SceneDataModule:
        campaign, parent = Campaign.of(scene), self.parent
        sources = campaign.legend.positions_in(parent.legend)
        renumbered, matches = matched(parent, with_ids_of(parent.legend, campaign), scale, match, to_learn=True)
        campaign.cache.start_job()
        prepared = PreparedCampaign(renumbered, matches, parent.preprocess.used.cpu().numpy())
        reach = max(getattr(rule, "gap", SpatialSplit.gap), parent.margin)
        seen = recognise(parent.info.hashes, prepared.fingerprints, reach).pixels
        if seen is not None and rule and rule.scores_the_rest:
            raise InputError(
                "A balanced split also scores the labels that it cuts, and the checkpoint has learnt from this "
                "scene. Choose another split."
            )

        changes = {
            "New classes": np.compress(sources == UNLABELLED, campaign.legend.names),
            "Classes that the model forgets": np.delete(self.parent.legend.names, sources[sources != UNLABELLED]),
        }
        for change, names in changes.items():
            if len(names):
                log.warning("%s: %s.", change, printable(", ".join(names)))
        return SceneDataModule.for_trained_model(prepared, rule, seed=seed, seen_before=seen)

    def arguments(self, settings: dict[str, Any]) -> dict[str, Any]:
        """The checkpoint's settings, under those given."""
        return {key: value for key, value in self.parent.hparams.items() if key not in ("bands", "classes")} | settings

    def model(self, legend: Legend, settings: dict[str, Any]) -> Method:
        """A new model with the parent's preprocessing and weights. Only new classes' output weights are random."""
        parent, arguments, sources = self.parent, self.arguments(settings), legend.positions_in(self.parent.legend)

        def make(classes: int) -> Method:
            return build(type(parent), parent.preprocess.bands, classes, arguments)

        # The axes that run over the classes are those that change with their number.
        with torch.device("meta"):
            same, other = make(parent.classes), make(parent.classes - 1 if parent.classes > 2 else 3)
        self._check_architecture(same, settings)
        model, learnt = make(len(legend)), _learnt(parent)
        state, others = model.state_dict(), other.state_dict()
        for name in learnt.keys() & _learnt(model).keys():
            axes = [axis for axis, size in enumerate(others[name].shape) if size != learnt[name].shape[axis]]
            state[name] = _carry(learnt[name], state[name], axes, sources)
        model.load_state_dict(state)

        model.info = replace(parent.info, legend=legend, origin=self.sha256, temperature=1.0, novelty=None, summary={})
        return model

    def _check_architecture(self, model: Method, settings: dict[str, Any]) -> None:
        refitted = any(isinstance(each.head, Fitted) for each in (model, self.parent))

        def outline(method: Method) -> object:
            learnt = _learnt(method).items()
            return method.margin, {name: t.shape for name, t in learnt if not (refitted and name.startswith("head."))}

        if outline(model) != outline(self.parent):
            own = self.arguments({})
            changed = (f"model.{key}={value}" for key, value in settings.items() if value != own.get(key))
            raise InputError(
                f"The architecture comes from the checkpoint, and {' '.join(changed)} would change it. "
                "`hsizoo inspect` shows its settings."
            )


def _learnt(model: Method) -> dict[str, Tensor]:
    """The tensors that training goes on from. A KNN, an SVM or a tree is fitted anew instead."""
    anew = isinstance(model.head, Fitted)
    return {name: tensor for name, tensor in model.state_dict().items() if not (anew and name.startswith("head."))}


def _carry(old: Tensor, fresh: Tensor, class_axes: list[int], sources: np.ndarray) -> Tensor:
    """`old` with its classes in their new places, and `fresh` values where a class is new."""
    kept = torch.ones_like(fresh, dtype=torch.bool)
    for axis in class_axes:
        old = old.index_select(axis, torch.from_numpy(sources.clip(min=0)))
        kept.movedim(axis, 0)[sources == UNLABELLED] = False
    return old.where(kept, fresh)
