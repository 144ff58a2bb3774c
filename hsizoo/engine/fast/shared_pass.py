"""A tile's logits or features: patch by patch, or by a pass that the patches share wherever that gives the same."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from hsizoo.data.patches import gather, row_starts
from hsizoo.engine.overrides import is_hooked, overrides
from hsizoo.layers.batches import map_batches

log = logging.getLogger(__name__)

GPU_FACTOR = 16  # a CPU is quickest on batches that stay in its cache, and those would leave a GPU waiting
CHECKED = 6  # pixels of each tile on which a shared pass is compared with their own patches
TOLERANCES = {False: 5e-3, True: 5e-2}  # without and with half precision, as a share of the outputs' range

Maps = tuple[Tensor, ...]


class TileScorer:
    """Gives a model's logits or, with `embed`, its features. It says so if the model's shared pass cannot be used."""

    def __init__(self, model: Any, *, embed: bool = False) -> None:
        self.model, self.embed = model, embed
        self.shared = shared_pass(model, embed)
        self.has_warned = False

    def __call__(self, values: Tensor, wanted: Tensor) -> Tensor:
        """The outputs of the `wanted` (rows, cols) pixels of a tile, row by row.

        `values` (rows + 2 margin, cols + 2 margin, channels) is preprocessed and finite.
        """
        model = self.model
        starts = row_starts(wanted.nonzero(), 2 * model.margin + 1, values.shape[1])
        patch_cost = model.patch_cost or (2 * model.margin + 1 - model.trim) ** 2
        if self.shared is None or len(starts) * patch_cost < wanted.numel():
            return self._by_patch(values, starts)

        # A layer that was put in by hand may not take a whole image, or may treat it otherwise than a patch.
        try:
            outputs = self.shared(model, values, wanted, self.embed).to(values.dtype)
        except (RuntimeError, ValueError, TypeError, LookupError, AttributeError) as error:
            self.shared = None
            self._warn(f"failed ({type(error).__name__}: {error})")
            return self._by_patch(values, starts)
        checked = torch.linspace(0, len(starts) - 1, CHECKED, device=starts.device).long()
        with model.autocast():
            tolerance = TOLERANCES[torch.is_autocast_enabled(values.device.type)]
        if agree(outputs[checked], self._by_patch(values, starts[checked]), tolerance):
            return outputs
        self._warn("gave other outputs than its patches")
        return self._by_patch(values, starts)

    def _by_patch(self, values: Tensor, starts: Tensor) -> Tensor:
        network, spectra = self.model.features if self.embed else self.model, values.flatten(0, 1)
        return _in_batches(self.model, lambda some: network(gather(spectra, some)), starts).to(values.dtype)

    def _warn(self, fault: str) -> None:
        if not self.has_warned:
            log.warning(
                "The whole-image pass of %s %s. Mapping patch by patch, which is slower.", self.model.name, fault
            )
        self.has_warned = True


def shared_pass(model: Any, embed: bool) -> Callable[[Any, Tensor, Tensor, bool], Tensor] | None:
    """The model's shortcut, unless it would skip a hook or a method that a subclass has redefined."""
    if not is_hooked(model):
        for method, shortcut in (("image_features" if embed else "image_logits", _whole_image), ("stem", _shared_stem)):
            if not overrides(model, method, "forward", "features"):
                return shortcut
    return None


def agree(outputs: Tensor, expected: Tensor, tolerance: float) -> bool:
    """Whether all rows but one are equal. Sorting and voting can turn a rounding error into another answer."""
    if outputs.shape != expected.shape:
        return False
    errors = (outputs - expected).abs().amax(1)
    return bool(errors.sort().values[-2] <= tolerance * (expected.amax() - expected.amin()) + 1e-6)


def _whole_image(model: Any, values: Tensor, wanted: Tensor, embed: bool) -> Tensor:
    network = model.image_features if embed else model.image_logits
    (outputs,) = _in_strips(model, lambda images: (network(images),), values, 2 * model.margin)
    return outputs if wanted.all() and len(outputs) == wanted.numel() else outputs[wanted.flatten()]


def _shared_stem(model: Any, values: Tensor, wanted: Tensor, embed: bool) -> Tensor:
    maps = _in_strips(model, model.stem, values, model.trim)

    def rest(starts: Tensor) -> Tensor:
        features = model.body(tuple(gather(one, starts) for one in maps))
        return features if embed else model.head(features)

    side, cols = 2 * model.margin + 1 - model.trim, values.shape[1] - model.trim
    return _in_batches(model, rest, row_starts(wanted.nonzero(), side, cols))


def _in_strips(model: Any, network: Callable[[Tensor], Maps], values: Tensor, trim: int) -> list[Tensor]:
    """Each map of a network that takes `trim` rows and columns off an image, as (pixels, width)."""
    rows, cols = (size - trim for size in values.shape[:2])
    height = max(model.strip_pixels * _factor(values) // cols, 2 * trim, 1)
    with model.autocast():
        strips = [network(values[None, top : top + height + trim]) for top in range(0, rows, height)]
        return [torch.cat([part.flatten(0, 2) for part in parts]) for parts in zip(*strips, strict=True)]


def _in_batches(model: Any, compute: Callable[[Tensor], Tensor], items: Tensor) -> Tensor:
    """`compute` over `items`, in batches that fit the device."""
    size = model.scoring_batch * _factor(items)
    while True:
        try:
            with model.autocast():
                return map_batches(compute, items, size)
        except torch.OutOfMemoryError:
            if size == 1:
                raise
            size //= 2


def _factor(values: Tensor) -> int:
    return 1 if values.is_cpu else GPU_FACTOR
