"""Which pixels a model has learnt from, kept so that they can be recognised but not listed.

A record holds no position and no class. It holds salted hashes of things that only someone with the data can supply:
a pixel's spectrum, a polygon's outline, the layout of an image's labels.
"""

import hashlib
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from hsizoo.data.cube import Cube
from hsizoo.data.pixels import stored_at
from hsizoo.data.samples import Samples
from hsizoo.data.splits.rules import Folds, Split, SplitRule
from hsizoo.errors import InputError
from hsizoo.preprocessing.bands import InputSpec, Match
from hsizoo.preprocessing.harmonise import image_digests
from hsizoo.preprocessing.statistics import CubeSample
from hsizoo.recognition.labels import LabelFingerprints, Layout

UNUSED, LEARNT, TESTED = range(3)  # the role of a labelled pixel in a split
TEXTURE = 4  # the bit of `Layout.texture`, beside the role
FEWEST_BANDS = 8  # with fewer, unrelated pixels have spectra of the same shape

log = logging.getLogger(__name__)


class SealedSplit(NamedTuple):
    """The role of each label of one image, masked by a stream that only the layout of those labels gives."""

    layout: int  # a hash of it
    place: int  # a hash of the layout with its place on the ground, or 0
    roles: np.ndarray  # uint8


@dataclass(frozen=True, eq=False)
class TrainingHashes:
    """Of one fit."""

    salt: bytes
    hashes: np.ndarray  # int64, ascending
    pixels: int
    by_position: bool = False  # whether a pixel is known by its cube's digest and its position, not by its spectrum
    beyond_labels: bool = True  # whether some of the pixels may lie outside the scene's own labels
    splits: Sequence[SealedSplit] = ()
    rule: SplitRule | None = None  # what format 1 has in their place

    @classmethod
    def of(cls, clues: LabelFingerprints, split: Split, digests: dict[int, str]) -> Self:
        """`digests` are those of the campaign's labelled images."""
        samples, learnt, salt = clues.campaign.samples, split.train + split.val, _salt(*digests.values())
        is_learnt, beyond = _among(samples, learnt), learnt[~_among(learnt, samples)]
        if by_position := bool(clues.used.sum() < FEWEST_BANDS):
            hashes = [_positions(salt, digests.get(image, ""), learnt[own], True) for image, own in learnt.by_image()]
        else:
            codes = [clues.codes[is_learnt], *(clues.coded(stored) for _, stored in stored_at(clues.cubes, beyond))]
            hashes = [_hashed(salt, b"spectrum", part[part.any(1)]) for part in codes]
        groups, outlines = clues.outlines
        hashes.append(_hashed(salt, b"outline", outlines[np.isin(groups, samples.groups[is_learnt])]))

        roles = np.select([is_learnt, _among(samples, split.test)], [LEARNT, TESTED], UNUSED).astype(np.uint8)
        splits = []
        for number, layout in enumerate(clues.layouts.values()):
            plain = roles[layout.members] | (layout.texture * np.uint8(TEXTURE))
            splits.append(SealedSplit(*_tags(salt, layout), plain ^ _stream(salt, layout, number)))
        return cls(salt, np.unique(np.concatenate(hashes)), len(learnt), by_position, bool(len(beyond)), splits)

    @classmethod
    def of_positions(cls, digest: str, pixels: Samples) -> Self:
        """For pixels of which nothing is known but their position in the cube with this digest."""
        return cls(salt := _salt(digest), np.unique(_positions(salt, digest, pixels, True)), len(pixels), True)

    def has(self, hashes: np.ndarray) -> np.ndarray:
        return np.isin(hashes, self.hashes)

    def knows(self, digest: str) -> bool:
        """Whether it has pixels of the cube with this digest by their position."""
        return self.by_position and bool(self.has(_hashed(self.salt, b"cube", _bytes(digest)[None]))[0])

    def roles(self, layout: Layout, found: np.ndarray) -> np.ndarray | None:
        """Those that these labels had, if they lie on the ground where they had them.

        `found` flags the labels whose spectra are known. Trays or tiles may have the same layout on other ground.
        """
        (tag, place), best, best_score = _tags(self.salt, layout), None, 0.0
        for number, sealed in enumerate(self.splits):
            if sealed.layout == tag and len(sealed.roles) == len(layout.members):
                roles = sealed.roles ^ _stream(self.salt, layout, number)
                ours, theirs = layout.texture - layout.texture.mean(), roles >= TEXTURE
                likeness = ours @ theirs / (len(ours) * ours.std() * theirs.std() or 1)
                learnt = found[roles % TEXTURE == LEARNT]
                same_pixels = 2 * learnt.sum() > len(learnt)
                same_ground = likeness > max(0.3, 5 / np.sqrt(len(ours))) or (place and place == sealed.place)
                if (same_pixels or same_ground) and (score := 2 + likeness + same_pixels) > best_score:
                    best, best_score = roles % TEXTURE, score
        return best


@dataclass(eq=False)
class Recognition:
    """What a model has met of a campaign."""

    pixels: Samples | None  # that it has learnt from; those without a label now have no target
    outside_split: np.ndarray  # for each label, whether the last fit's own split is known here and did not test it
    tested: np.ndarray  # for each label, whether that split tested it
    signs: set[str] = field(default_factory=set)  # by which: "spectra", "labels" or "polygons"


def recognise(records: Sequence[TrainingHashes], clues: LabelFingerprints, reach: int = 0) -> Recognition:
    """Find the pixels of `records` among a campaign's labels, and up to `reach` pixels around them."""
    samples, others = clues.campaign.samples, list[Samples]()
    learnt, roles, signs = np.zeros(len(samples), bool), np.full(len(samples), -1), set[str]()
    digests = image_digests(clues.campaign) if any(record.by_position for record in records) else {}
    for record in records:
        earlier, found, roles = learnt.copy(), np.zeros(len(samples), bool), np.full(len(samples), -1)
        for image, layout in clues.layouts.items():
            own = np.zeros(len(layout.members), bool)
            if may_know := not record.by_position or record.knows(digests[image]):
                own = _known(record, digests.get(image), samples[layout.members], clues.codes[layout.members])
            own_roles = record.roles(layout, own)
            found[layout.members] = own if own_roles is None else own_roles == LEARNT
            roles[layout.members] = -1 if own_roles is None else own_roles
            signs |= {"spectra"} if own.any() else set() if own_roles is None else {"labels"}
            if may_know and reach and samples.located and (own_roles is None or record.beyond_labels):
                for pixels, codes in clues.surroundings(image, reach):
                    others.append(pixels[_known(record, digests.get(image), pixels, codes)])

        if record.rule and found.any():
            roles = _redrawn(record.rule, clues, found, roles)

        # Where single pixels cannot be told, a polygon that gave any counts whole.
        groups, outlines = clues.outlines
        drawn = np.setdiff1d(groups[record.has(_hashed(record.salt, b"outline", outlines))], samples.groups[found])
        whole = np.isin(samples.groups, drawn) & (roles < 0)
        signs |= {"polygons"} if whole.any() else set()
        learnt |= found | whole
        roles[earlier & (roles == TESTED)] = UNUSED
    pixels = Samples.joined([samples[learnt], *others])
    signs |= {"spectra"} if any(map(len, others)) else set()
    return Recognition(pixels if len(pixels) else None, (roles >= 0) & (roles != TESTED), roles == TESTED, signs)


def _redrawn(rule: SplitRule, clues: LabelFingerprints, learnt: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    """The labels' roles under `rule`, if it gives the pixels that were `learnt`."""
    samples = clues.campaign.samples
    try:
        split = rule(clues.campaign)
    except InputError:
        return otherwise
    drawn = _among(samples, split.train + split.val)
    if (drawn != learnt)[clues.codes.any(1)].any():
        return otherwise
    return np.select([learnt, _among(samples, split.test)], [LEARNT, TESTED], UNUSED)


def is_own_scene(cube: Cube, sensor: InputSpec, records: Sequence[TrainingHashes]) -> bool:
    """Whether this is the cube that a checkpoint of format 1 learnt. It is then read just as it was, fill and all."""
    if not sensor.of_format_1 or sensor.anchors or not records:
        return False
    # The digest is of the stored numbers alone, which another header may scale or order differently.
    then = cube.as_format_1()
    sample = CubeSample.of(then)
    same_bands = not (then.wavelengths and sensor.wavelengths) or then.wavelengths == sensor.wavelengths
    same_unit = math.isclose(sample.magnitude, sensor.magnitude, rel_tol=0.01)
    return same_bands and same_unit and any(record.knows(sample.digest) for record in records)


def _known(record: TrainingHashes, digest: str | None, pixels: Samples, codes: np.ndarray) -> np.ndarray:
    if record.by_position:
        return record.has(_positions(record.salt, digest or "", pixels))
    return record.has(_hashed(record.salt, b"spectrum", codes))


def _positions(salt: bytes, digest: str, pixels: Samples, with_cube: bool = False) -> np.ndarray:
    """Keyed by the cube's digest, which the checkpoint does not hold. Positions alone could be found by trying."""
    key = hashlib.sha256(salt + digest.encode()).digest()
    hashes = _hashed(key, b"position", np.stack([pixels.rows, pixels.cols], 1).astype(np.int64))
    return np.append(hashes, _hashed(salt, b"cube", _bytes(digest)[None])) if with_cube else hashes


def _tags(salt: bytes, layout: Layout) -> tuple[int, int]:
    def tag(text: bytes) -> int:
        return int(_hashed(salt, b"layout", np.frombuffer(text, np.uint8)[None])[0])

    return tag(layout.digest), tag(layout.digest + layout.place) if layout.place else 0


def _stream(salt: bytes, layout: Layout, number: int) -> np.ndarray:
    seed = hashlib.shake_256(salt + layout.digest + number.to_bytes(4, "little"))
    return np.frombuffer(seed.digest(len(layout.members)), np.uint8)


def _salt(*digests: str) -> bytes:
    """It differs from scene to scene, but the same run gives the same file."""
    return hashlib.sha256(" ".join(["salt", *digests]).encode()).digest()[:16]


def _bytes(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), np.uint8)


def _hashed(key: bytes, kind: bytes, rows: np.ndarray) -> np.ndarray:
    """A keyed hash of 64 bits for each of `rows`."""
    keyed, digests = hashlib.blake2b(digest_size=8, key=key, person=kind), bytearray()
    data = np.ascontiguousarray(rows, rows.dtype.newbyteorder("<")).tobytes()
    width = len(data) // max(len(rows), 1) or 1
    for start in range(0, len(data), width):
        (own := keyed.copy()).update(data[start : start + width])
        digests += own.digest()
    return np.frombuffer(digests, "<i8")


def _among(samples: Samples, others: Samples) -> np.ndarray:
    def numbers(each: Samples) -> np.ndarray:
        return (each.images.astype(np.int64) << 44) + each.rows * stride + each.cols

    stride = max(samples.cols.max(initial=0), others.cols.max(initial=0)) + np.int64(1)
    return np.isin(numbers(samples), numbers(others))


@dataclass(frozen=True, eq=False)
class ParentScene:
    matches: Sequence[Match]  # the campaign's cubes, as the model needs them
    clues: LabelFingerprints
    seen: Samples | None  # of this campaign

    def restrict(self, folds: Folds, gap: int) -> Folds:
        """With no validation or test pixel that the model has learnt from, or within `gap` of one."""
        if (seen := self.seen) is None:
            return folds
        splits = [
            Split(split.train, *(part[~part.near(seen, gap)] for part in (split.val, split.test)))
            for split in folds.splits
        ]
        for name, part in (("test", "test"), ("validation", "val")):
            before, after = (sum(len(getattr(split, part)) for split in each) for each in (folds.splits, splits))
            if part == "test" and before and not after:
                if folds.findings:  # cross-validation trains on every label in the end, and so can do without scores
                    every, findings = folds.labelled, {"by": folds.findings["by"], "instead": "all", "all_learnt": True}
                    return Folds([Split(every, every[:0], every[:0])], every, findings)
                raise InputError(
                    "The checkpoint has learnt from all the test pixels of this split, or from their surroundings. "
                    "Test on other labels, or use split=all to train without scores."
                )
            if lost := before - after:
                log.warning(
                    "Leaving out %d of the %d %s pixels: the checkpoint has learnt from them%s.",
                    *(lost, before, name, " or within split.gap of them" if gap else ""),
                )
        return replace(folds, splits=[split for split in splits if len(split.test)] or splits)
