"""A campaign, made fit for a model that is trained already."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from hsizoo.data.campaign import Campaign
from hsizoo.data.labels import UNLABELLED, Legend
from hsizoo.engine.method import Method
from hsizoo.engine.predictor import Predictor
from hsizoo.errors import InputError, Setting
from hsizoo.notices import preprocessing_notices_once
from hsizoo.preprocessing.bands import Match


def matched(
    model: Method, campaign: Campaign, scale: float | None, match: bool = True, *, to_learn: bool = False
) -> tuple[Campaign, list[Match]]:
    """The campaign with every cube in the model's bands and radiometry, and how each got there.

    Each image's `source` stays as it was. Land cover that the model is `to_learn` need not resemble what it knows.
    """
    check_corrections(model.info.corrections, corrections_given(campaign))
    images, matches, used = [], [], model.preprocess.used.cpu().numpy()
    with preprocessing_notices_once():
        for image in campaign.images:
            try:
                if to_learn:
                    found = model.info.input_spec.find(image.cube, used, scale, match, any_land_cover=True)
                    matches.append(found.lighter(len(campaign.images)))
                cube = matches[-1].cube if matches else Predictor(model).match(image.cube, scale, match)
            except InputError as error:
                if len(campaign.images) == 1:
                    raise
                raise InputError(f"{image.cube.files[0] if image.cube.files else image.name}: ", error) from error
            images.append(replace(image, cube=cube, rgb=image.rgb if cube.bands == image.cube.bands else None))
    return replace(campaign, images=tuple(images)), matches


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


def check_corrections(needed: Collection[str], given: Collection[str]) -> None:
    """Ask for the references and the mask that the model's training cubes had."""
    missing = [role for role in needed if role not in given]
    if references := [role for role in missing if role != "mask"]:
        first, *other = (Setting(f"data.{role}") for role in references)
        raise InputError(
            f"The model was trained on cubes that were calibrated by a {' and a '.join(references)} reference. Give ",
            *(first, "=FILE"),
            *((" and ", other[0], "=FILE") if other else ()),
            *(", or a table with such columns. If the input is calibrated already, say so with ", first, "=false."),
        )
    if missing:
        mask = Setting("data.mask")
        raise InputError(
            "The model was trained on specimens whose background was masked, so it would give the background a class. ",
            *("Give ", mask, "=FILE or a table with that column, or ", mask, "=false to classify every pixel."),
        )
