"""A campaign, made fit for a model that is trained already."""

import logging
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hsizoo.data.campaign import Campaign
from hsizoo.data.labels import UNLABELLED, Legend
from hsizoo.engine.method import Method
from hsizoo.errors import InputError
from hsizoo.notices import once_each
from hsizoo.preprocessing.bands import InputSpec, Match
from hsizoo.preprocessing.nodata import screened
from hsizoo.recognition.labels import LabelFingerprints


def matched(
    model: Method, campaign: Campaign, scale: float | None, match: bool = True, *, to_learn: bool = False
) -> tuple[LabelFingerprints, list[Match]]:
    """The campaign with every cube in the model's bands and radiometry, and how each got there.

    Each image's `source` stays as it was. Ground that the model is `to_learn` need not resemble what it knows.
    """
    check_corrections(model.corrections, corrections_given(campaign), "data.")
    images, matches, used = [], [], model.preprocess.used.cpu().numpy()
    with once_each(logging.getLogger(InputSpec.__module__)), once_each(logging.getLogger(screened.__module__)):
        for image in campaign.images:
            try:
                if to_learn and model.sensor:
                    found = model.sensor.find(image.cube, used, scale, match, any_ground=True)
                    matches.append(found.lighter(len(campaign.images)))
                cube = matches[-1].cube if matches else model.match(image.cube, scale, match)
            except InputError as error:
                if len(campaign.images) == 1:
                    raise
                raise InputError(f"{image.cube.files[0] if image.cube.files else image.name}: {error}") from error
            images.append(replace(image, cube=cube, rgb=image.rgb if cube.bands == image.cube.bands else None))
    return LabelFingerprints(replace(campaign, images=tuple(images)), [image.cube for image in images], used), matches


def with_ids_of(known: Legend, campaign: Campaign) -> Campaign:
    """The campaign with the ids and colours that its classes have in `known`, unless it gives them its own."""
    legend = campaign.legend
    sources, ids = legend.positions_in(known), np.array(legend.ids)
    is_known = sources != UNLABELLED
    if not legend.has_own_ids and is_known.any():
        ids = np.where(is_known, np.take(known.ids, sources), max(known.ids) + (~is_known).cumsum())
    colours = {}
    for new, own, source in zip(ids.tolist(), legend.ids, sources, strict=True):
        if colour := legend.colours.get(own, None if source == UNLABELLED else known.colours.get(known.ids[source])):
            colours[new] = colour
    names = dict(zip(ids.tolist(), legend.names, strict=True))
    renumbered = replace(Legend.of(np.sort(ids), names), colours=colours, has_own_ids=legend.has_own_ids)
    samples = replace(campaign.samples, targets=np.searchsorted(renumbered.ids, ids)[campaign.samples.targets])
    return replace(campaign, legend=renumbered, samples=samples)


def corrections_given(campaign: Campaign) -> set[str]:
    """Those that it has or that its owner has waived. Only specimens need a mask."""
    return {*campaign.corrections, *campaign.waived, *(() if campaign.group_kind == "specimen" else ["mask"])}


def check_corrections(needed: Collection[str], given: Collection[str], prefix: str = "") -> None:
    """Ask for the references and the mask that the model's training cubes had."""
    missing = [role for role in needed if role not in given]
    if references := [role for role in missing if role != "mask"]:
        raise InputError(
            f"The model was trained on cubes that were calibrated by a {' and a '.join(references)} reference. Give "
            f"{' and '.join(f'{prefix}{role}=FILE' for role in references)}, or a table with such columns. "
            f"If the input is calibrated already, say so with {prefix}{references[0]}=false."
        )
    if missing:
        raise InputError(
            "The model was trained on specimens whose background was masked, so it would give the background a class. "
            f"Give {prefix}mask=FILE or a table with that column, or {prefix}mask=false to classify every pixel."
        )
