"""The cubes of a campaign, brought to common bands and to one radiometry."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hsizoo.data.campaign import Campaign, Image
from hsizoo.data.cube import Cube
from hsizoo.data.pixels import stored_at
from hsizoo.errors import InputError, Setting, check_choice
from hsizoo.notices import preprocessing_notices_once
from hsizoo.preprocessing.bands import MAX_MAGNITUDE_RATIO, InputSpec, Match, corrected, describe, magnitude_after
from hsizoo.preprocessing.nodata import screened
from hsizoo.preprocessing.radiometry import UNCHANGED, Radiometry
from hsizoo.preprocessing.statistics import (
    CubeSample,
)

log = logging.getLogger(__name__)

MOST_NAMED = 5  # cubes whose corrections are spelt out


def harmonise(campaign: Campaign, match: bool = True) -> list[Match]:
    """Each image's cube, screened and in the bands that most of them have. A list of spectra takes those of the cubes.

    With `match`, they also get the gain and offset of one of them. This is the one place where a campaign's cubes are
    made alike before training.
    """
    check_choice("match", match, (True, False))
    images = campaign.images
    if len(images) == 1:
        clean, sample = screened(images[0].cube)
        return [Match(clean, sample.spectra)]
    with preprocessing_notices_once():
        reference, ours, sample = _reference(images if campaign.samples.located else images[1:])
        # A band that one cube lacks is given up in all, since its interpolated values would single that cube out.
        alike = [image.cube for image in images if _bands(image.cube) in (_bands(ours), (ours.bands, None))]
        bad_bands = {*np.flatnonzero(~sample.present).tolist(), *(band for cube in alike for band in cube.bad_bands)}
        used = ~np.isin(np.arange(ours.bands), list(bad_bands)) & (sample.used | ~sample.used.any())
        radiometry = _radiometry(campaign, reference, ours, sample.spectra[:, used], used) if match else None
        spec = InputSpec(ours.wavelengths, sample.magnitude, radiometry=radiometry)
        found = (
            Match(ours, sample.spectra) if image is reference else _matched(image, reference, spec, used)
            for image in images
        )
        matches = [each.lighter(len(images)) for each in found]
    changed = [
        (image, each) for image, each in zip(images, matches, strict=True) if (each.correction != UNCHANGED).any()
    ]
    if changed:
        listed = "; ".join(f"{image.name} by {describe(each.correction)}" for image, each in changed[:MOST_NAMED])
        others = f"; and {len(changed) - MOST_NAMED} more" if len(changed) > MOST_NAMED else ""
        log.warning("Multiplied to fit %s: %s%s. match=false leaves them as they are.", reference.name, listed, others)
    shared: dict[str, Any] = {"wavelengths": ours.wavelengths, "bad_bands": tuple(sorted(bad_bands))}
    return [replace(each, cube=replace(each.cube, **shared)) for each in matches]


def _radiometry(
    campaign: Campaign, reference: Image, cube: Cube, spectra: np.ndarray, used: np.ndarray
) -> Radiometry | None:
    """That of the reference. None where most images show one class each, as their brightness may be what tells it."""
    samples = campaign.samples
    classes = [np.ptp(samples.targets[members]) > 0 for _, members in samples.by_image()]
    if not samples.located or np.mean(classes) < 0.5 or not (radiometry := Radiometry.fit(spectra)):
        return None
    own = samples[samples.images == campaign.images.index(reference)]
    own = replace(own, images=0 * own.images)[:: len(own) // 2048 + 1]
    taught = np.concatenate([spectra[:0], *(stored[:, used] for _, stored in stored_at([cube], own))])
    return radiometry.with_labelled_clusters(taught[np.isfinite(taught).all(1)])


def _bands(cube: Cube) -> tuple[int, tuple[float, ...] | None]:
    return cube.bands, cube.wavelengths


def _reference(images: Sequence[Image]) -> tuple[Image, Cube, CubeSample]:
    """The first image with data of the commonest sensor. A tie goes to the coarser, which others can imitate."""
    counts = Counter(_bands(image.cube) for image in images)

    def rank(image: Image) -> tuple[bool, int, int]:
        return image.cube.wavelengths is None, -counts[_bands(image.cube)], image.cube.bands

    usual = Counter(image.cube.bands for image in images).most_common(1)[0][0]
    stated = all(image.cube.wavelengths for image in images)
    for image in sorted(images, key=lambda image: (not stated and image.cube.bands != usual, rank(image))):
        cube, sample = screened(image.cube)
        if sample.magnitude:
            return image, cube, sample
    raise InputError("No cube holds any data: every pixel is 0, nodata or masked.")


def _matched(image: Image, reference: Image, spec: InputSpec, used: np.ndarray) -> Match:
    cube, ours = image.cube, reference.cube
    name, other = (each.cube.files[0] if each.cube.files else each.name for each in (image, reference))
    if cube.bands != ours.bands and not (cube.wavelengths and ours.wavelengths):
        raise InputError(
            f"{name} has {cube.bands} bands, but {other} has {ours.bands}. Resampling needs the wavelengths of both."
        )
    try:
        found = spec.in_bands(cube, used)
    except InputError as error:
        hint = " ", Setting("data.keep"), "= can leave those bands out."
        raise InputError(f"{name} cannot be brought to the bands of {other}. ", error, *hint) from error
    spectra, correction, magnitude = found.spectra[:, used], UNCHANGED, spec.magnitude
    if spec.radiometry and len(spectra):
        correction = (comparison := spec.radiometry.compare(spectra)).correction
        if spec.is_reversed(spectra, comparison):
            raise InputError(f"The bands of {name} seem to be in the reverse order of those of {other}.")
    if (own := magnitude_after(spectra, correction)) and abs(np.log(own / magnitude)) > np.log(MAX_MAGNITUDE_RATIO):
        advice = "Bring the cubes to one unit." if cube.grid.rows > 1 else "data.spectra_scale= multiplies the spectra."
        raise InputError(f"The values of {name} are about {own:.3g}, but those of {other} {magnitude:.3g}. {advice}")
    return corrected(found, used, correction)
