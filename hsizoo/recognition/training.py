"""Which pixels a model has learnt from, kept so that they can be recognised but not listed.

A checkpoint holds no position and no class. It holds salted hashes of things that only the data's owner can supply:
a pixel's spectrum, a polygon's outline, the layout of an image's labels.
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

UNUSED, LEARNT, TESTED = range(3)  # the role of a labelled pixel in a split
TEXTURE = 4  # the bit of `Layout.texture`, beside the role
FEWEST_BANDS = 8  # with fewer, unrelated pixels have spectra of the same shape


class SealedSplit(NamedTuple):
    """Whether each labelled pixel of one image trained or tested.

    It is encrypted with a key derived from the layout of the labels, so only their owner can read it.
    """

    layout: int  # a hash of it
    place: int  # a hash of the layout with its place on the ground, or 0
    roles: np.ndarray  # uint8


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
        samples, learnt, salt = fingerprints.campaign.samples, split.train + split.val, salt_of(*digests.values())
        is_learnt, beyond = samples.among(learnt), learnt[~learnt.among(samples)]
        if by_position := bool(fingerprints.used.sum() < FEWEST_BANDS):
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
            plain = roles[layout.members] | (layout.texture * np.uint8(TEXTURE))
            splits.append(SealedSplit(*_tags(salt, layout), plain ^ _key_stream(salt, layout, number)))
        return cls(salt, np.unique(np.concatenate(hashes)), len(learnt), by_position, bool(len(beyond)), splits)

    def has(self, hashes: np.ndarray) -> np.ndarray:
        return np.isin(hashes, self.hashes)

    def knows(self, digest: str) -> bool:
        """Whether it has pixels of the cube with this digest by their position."""
        return self.by_position and bool(self.has(keyed_hashes(self.salt, b"cube", _bytes(digest)[None]))[0])

    def roles(self, layout: Layout, found: np.ndarray) -> np.ndarray | None:
        """The role that each of an image's labels had in this fit, or None if the fit did not have these labels.

        `found` flags the labels whose spectra are known. The layout alone is not enough, since trays or tiles may
        repeat it at another location.
        """
        (tag, place), best, best_score = _tags(self.salt, layout), None, 0.0
        for number, sealed in enumerate(self.splits):
            if sealed.layout == tag and len(sealed.roles) == len(layout.members):
                roles = sealed.roles ^ _key_stream(self.salt, layout, number)
                ours, theirs = layout.texture - layout.texture.mean(), roles >= TEXTURE
                likeness = ours @ theirs / (len(ours) * ours.std() * theirs.std() or 1)
                learnt = found[roles % TEXTURE == LEARNT]
                same_pixels = 2 * learnt.sum() > len(learnt)
                same_location = likeness > max(0.3, 5 / np.sqrt(len(ours))) or (place and place == sealed.place)
                if (same_pixels or same_location) and (score := 2 + likeness + same_pixels) > best_score:
                    best, best_score = roles % TEXTURE, score
        return best

    def campaign_roles(self, fingerprints: LabelFingerprints, found: np.ndarray, roles: np.ndarray) -> np.ndarray:
        """The roles of all labels, given those that were `found` and the `roles` that each image's layout has told."""
        return roles


@dataclass(eq=False)
class Recognition:
    """What a model has met of a campaign."""

    pixels: Samples | None  # that it has learnt from; those without a label now have no target
    outside_split: np.ndarray  # for each label, whether the last fit's own split is known here and did not test it
    tested: np.ndarray  # for each label, whether that split tested it
    signs: set[str] = field(default_factory=set)  # by which: "spectra", "labels" or "polygons"


def recognise(records: Sequence[TrainingHashes], fingerprints: LabelFingerprints, reach: int = 0) -> Recognition:
    """Find the pixels of `records` among a campaign's labels, and up to `reach` pixels around them."""
    samples, others = fingerprints.campaign.samples, list[Samples]()
    learnt, roles, signs = np.zeros(len(samples), bool), np.full(len(samples), -1), set[str]()
    digests = {}
    if any(record.by_position for record in records):
        digests = {image: fingerprints.campaign.image_digest(image) for image in fingerprints.layouts}
    for record in records:
        earlier, found, roles = learnt.copy(), np.zeros(len(samples), bool), np.full(len(samples), -1)
        for image, layout in fingerprints.layouts.items():
            own = np.zeros(len(layout.members), bool)
            if may_know := not record.by_position or record.knows(digests[image]):
                own = _known(record, digests.get(image), samples[layout.members], fingerprints.codes[layout.members])
            own_roles = record.roles(layout, own)
            found[layout.members] = own if own_roles is None else own_roles == LEARNT
            roles[layout.members] = -1 if own_roles is None else own_roles
            if own.any():
                signs.add("spectra")
            elif own_roles is not None:
                signs.add("labels")
            if may_know and reach and samples.located and (own_roles is None or record.beyond_labels):
                for pixels, codes in fingerprints.surroundings(image, reach):
                    others.append(pixels[_known(record, digests.get(image), pixels, codes)])

        roles = record.campaign_roles(fingerprints, found, roles)

        # Where single pixels cannot be told, a polygon that gave any counts whole.
        groups, outlines = fingerprints.outlines
        drawn = np.setdiff1d(groups[record.has(keyed_hashes(record.salt, b"outline", outlines))], samples.groups[found])
        whole = np.isin(samples.groups, drawn) & (roles < 0)
        if whole.any():
            signs.add("polygons")
        learnt |= found | whole
        roles[earlier & (roles == TESTED)] = UNUSED
    pixels = Samples.joined([samples[learnt], *others])
    if any(map(len, others)):
        signs.add("spectra")
    return Recognition(pixels if len(pixels) else None, (roles >= 0) & (roles != TESTED), roles == TESTED, signs)


def _known(record: TrainingHashes, digest: str | None, pixels: Samples, codes: np.ndarray) -> np.ndarray:
    if record.by_position:
        return record.has(position_hashes(record.salt, digest or "", pixels))
    return record.has(keyed_hashes(record.salt, b"spectrum", codes))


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
