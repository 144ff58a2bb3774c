"""Which pixels a model has learnt from, kept so that they can be recognised but not listed.

A checkpoint holds no position and no class. It holds salted hashes of three things that only the data's owner can
supply, and each recognises the training pixels in another case:

- The shape of each pixel's spectrum finds them in a crop of the cube, or after a gain and an offset.
- The layout of an image's labels unlocks the whole split, on the same cube or on another flight with the same grid.
- The outline of each polygon finds it on another flight with another grid.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from hsizoo.data.pixels import stored_at
from hsizoo.data.samples import Samples
from hsizoo.data.splits.rules import Split
from hsizoo.recognition.labels import LabelFingerprints, Layout
from hsizoo.recognition.spectra import keyed_hashes, shape_codes

UNKNOWN, UNUSED, LEARNT, TESTED = range(-1, 3)  # the role of a labelled pixel in a split
# A sealed split has a byte for each label: its role in the two low bits, and its `Layout.is_brighter` in the next.
ROLE_BITS, BRIGHTER_BIT = 0b011, 0b100
# Two images show the same location if their labels' brightness rises and falls together: with at least this
# correlation, which must also be so many standard errors above what chance gives.
LEAST_CORRELATION, STANDARD_ERRORS = 0.3, 5
FEWEST_BANDS = 8  # with fewer, unrelated pixels have spectra of the same shape


class SealedSplit(NamedTuple):
    """Whether each labelled pixel of one image trained or tested.

    It is encrypted with a key derived from the layout of the labels, so only their owner can read it.
    """

    layout: int  # a hash of the labels' layout
    place: int  # a hash of the layout with its place on the ground, or 0
    roles: np.ndarray  # uint8, encrypted


@dataclass(frozen=True, eq=False)
class TrainingHashes:
    """The hashes of the pixels and polygons that one fit has learnt from."""

    salt: bytes
    hashes: np.ndarray  # int64, ascending
    pixels: int
    by_position: bool = False  # whether a pixel is known by its cube's digest and its position, not by its spectrum
    beyond_labels: bool = True  # whether some of the pixels may lie outside the scene's own labels
    splits: Sequence[SealedSplit] = ()

    @classmethod
    def of(cls, fingerprints: LabelFingerprints, split: Split) -> Self:
        campaign = fingerprints.campaign
        digests = {image: campaign.image_digest(image) for image in campaign.labelled_images}
        samples, learnt, salt = campaign.samples, split.train + split.val, salt_of(*digests.values())
        is_learnt, beyond = samples.among(learnt), learnt[~learnt.among(samples)]
        by_position = bool(fingerprints.used.sum() < FEWEST_BANDS)
        if by_position:
            hashes = [
                position_hashes(salt, digests.get(image, ""), learnt[own], True) for image, own in learnt.by_image()
            ]
        else:
            codes = [
                fingerprints.codes[is_learnt],
                *(shape_codes(stored, fingerprints.used) for _, stored in stored_at(fingerprints.cubes, beyond)),
            ]
            hashes = [keyed_hashes(salt, b"spectrum", part[part.any(1)]) for part in codes]
        groups, outlines = fingerprints.outlines
        hashes.append(keyed_hashes(salt, b"outline", outlines[np.isin(groups, samples.groups[is_learnt])]))

        roles = np.select([is_learnt, samples.among(split.test)], [LEARNT, TESTED], UNUSED).astype(np.uint8)
        splits = []
        for number, layout in enumerate(fingerprints.layouts.values()):
            plain = roles[layout.members] | (layout.is_brighter * np.uint8(BRIGHTER_BIT))
            splits.append(SealedSplit(*_tags(salt, layout), plain ^ _key_stream(salt, layout, number)))
        return cls(salt, np.unique(np.concatenate(hashes)), len(learnt), by_position, bool(len(beyond)), splits)

    def has(self, hashes: np.ndarray) -> np.ndarray:
        return np.isin(hashes, self.hashes)

    def knows(self, digest: str) -> bool:
        """Whether it has pixels of the cube with this digest by their position."""
        return self.by_position and bool(self.has(keyed_hashes(self.salt, b"cube", _bytes(digest)[None]))[0])

    def has_pixels(self, pixels: Samples, codes: np.ndarray, cube_digest: str) -> np.ndarray:
        """For some pixels of one cube, with their shape codes, whether this fit has learnt from each."""
        if self.by_position:
            return self.has(position_hashes(self.salt, cube_digest, pixels))
        return self.has(keyed_hashes(self.salt, b"spectrum", codes))

    def image_roles(self, layout: Layout, has_known_spectrum: np.ndarray) -> np.ndarray | None:
        """The role that each of an image's labels had in this fit, or None if the fit did not have these labels.

        The same layout is not enough, since trays or tiles may repeat it at another location. The image must also have
        most of the training spectra, or the same coordinates, or the same pattern of brightness.
        """
        layout_tag, place_tag = _tags(self.salt, layout)
        best_roles, best_score = None, -np.inf
        for number, sealed in enumerate(self.splits):
            if sealed.layout != layout_tag or len(sealed.roles) != len(layout.members):
                continue
            decrypted = sealed.roles ^ _key_stream(self.salt, layout, number)
            roles, was_brighter = decrypted & ROLE_BITS, decrypted >= BRIGHTER_BIT
            training_spectra = has_known_spectrum[roles == LEARNT]
            same_spectra = 2 * training_spectra.sum() > len(training_spectra)
            same_coordinates = place_tag and place_tag == sealed.place
            correlation = _correlation(layout.is_brighter, was_brighter)
            same_brightness = correlation > max(LEAST_CORRELATION, STANDARD_ERRORS / np.sqrt(len(roles)))
            score = correlation + same_spectra
            if (same_spectra or same_coordinates or same_brightness) and score > best_score:
                best_roles, best_score = roles, score
        return best_roles

    def complete_roles(self, fingerprints: LabelFingerprints, learnt: np.ndarray, roles: np.ndarray) -> np.ndarray:
        """The sealed splits have told all there is. A subclass for files that have none overrides this."""
        return roles


@dataclass(eq=False)
class Recognition:
    """What a model has met of a campaign."""

    pixels: Samples | None  # that it has learnt from; those without a label now have no target
    roles: np.ndarray  # of each label in the last fit's own split, or UNKNOWN
    evidence: set[str] = field(default_factory=set)  # "spectra", "labels" or "polygons"


def recognise(fits: Sequence[TrainingHashes], fingerprints: LabelFingerprints, reach: int = 0) -> Recognition:
    """Find the training pixels of a model's `fits` among a campaign's labels, and up to `reach` pixels around them."""
    samples = fingerprints.campaign.samples
    learnt, roles = np.zeros(len(samples), bool), np.full(len(samples), UNKNOWN)
    unlabelled, evidence = list[Samples](), set[str]()
    for fit in fits:
        search = _Search(fit, fingerprints, reach)
        roles = np.where(learnt & (search.roles == TESTED), UNUSED, search.roles)  # an earlier fit has learnt these
        learnt |= search.learnt
        unlabelled += search.unlabelled
        evidence |= search.evidence
    pixels = Samples.joined([samples[learnt], *unlabelled])
    return Recognition(pixels if len(pixels) else None, roles, evidence)


class _Search:
    """The search for one fit's training pixels in a campaign."""

    def __init__(self, fit: TrainingHashes, fingerprints: LabelFingerprints, reach: int) -> None:
        self.fit, self.fingerprints, self.reach = fit, fingerprints, reach
        self.samples = fingerprints.campaign.samples
        self.learnt = np.zeros(len(self.samples), bool)  # for each label
        self.roles = np.full(len(self.samples), UNKNOWN)
        self.unlabelled: list[Samples] = []  # training pixels that have no label in this campaign
        self.evidence: set[str] = set()
        for image, layout in fingerprints.layouts.items():
            self._search_image(image, layout)
        self.roles = fit.complete_roles(fingerprints, self.learnt, self.roles)
        self._search_polygons()

    def _search_image(self, image: int, layout: Layout) -> None:
        fit, members = self.fit, layout.members
        digest = self.fingerprints.campaign.image_digest(image) if fit.by_position else ""
        can_tell_pixels = not fit.by_position or fit.knows(digest)
        is_known = np.zeros(len(members), bool)
        if can_tell_pixels:
            is_known = fit.has_pixels(self.samples[members], self.fingerprints.codes[members], digest)

        roles = fit.image_roles(layout, is_known)
        if roles is None:
            self.learnt[members] = is_known
        else:
            self.learnt[members], self.roles[members] = roles == LEARNT, roles
        if is_known.any():
            self.evidence.add("spectra")
        elif roles is not None:
            self.evidence.add("labels")

        # With other labels than it had, training pixels may lie unlabelled beside the new ones.
        if can_tell_pixels and self.reach and self.samples.located and (roles is None or fit.beyond_labels):
            for pixels, codes in self.fingerprints.surroundings(image, self.reach):
                found = pixels[fit.has_pixels(pixels, codes, digest)]
                if len(found):
                    self.unlabelled.append(found)
                    self.evidence.add("spectra")

    def _search_polygons(self) -> None:
        """A training polygon in which no single pixel was recognised counts as learnt whole."""
        groups, outlines = self.fingerprints.outlines
        known_groups = groups[self.fit.has(keyed_hashes(self.fit.salt, b"outline", outlines))]
        without_pixels = np.setdiff1d(known_groups, self.samples.groups[self.learnt])
        inside = np.isin(self.samples.groups, without_pixels) & (self.roles == UNKNOWN)
        if inside.any():
            self.learnt |= inside
            self.evidence.add("polygons")


def _correlation(flags: np.ndarray, others: np.ndarray) -> float:
    """Pearson's, and 0 if either is constant."""
    centred = flags - flags.mean()
    return float(centred @ others / (len(flags) * centred.std() * others.std() or 1))


def position_hashes(salt: bytes, digest: str, pixels: Samples, with_cube: bool = False) -> np.ndarray:
    """Keyed by the cube's digest, which the checkpoint does not hold. Positions alone could be found by trying."""
    key = hashlib.sha256(salt + digest.encode()).digest()
    hashes = keyed_hashes(key, b"position", np.stack([pixels.rows, pixels.cols], 1).astype(np.int64))
    return np.append(hashes, keyed_hashes(salt, b"cube", _bytes(digest)[None])) if with_cube else hashes


def _tags(salt: bytes, layout: Layout) -> tuple[int, int]:
    def tag(text: bytes) -> int:
        return int(keyed_hashes(salt, b"layout", np.frombuffer(text, np.uint8)[None])[0])

    return tag(layout.digest), tag(layout.digest + layout.place) if layout.place else 0


def _key_stream(salt: bytes, layout: Layout, number: int) -> np.ndarray:
    seed = hashlib.shake_256(salt + layout.digest + number.to_bytes(4, "little"))
    return np.frombuffer(seed.digest(len(layout.members)), np.uint8)


def salt_of(*digests: str) -> bytes:
    """The salt differs from scene to scene, but the same run gives the same file."""
    return hashlib.sha256(" ".join(["salt", *digests]).encode()).digest()[:16]


def _bytes(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), np.uint8)
