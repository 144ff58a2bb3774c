"""The bands and the radiometry that a model was trained on, and how another cube is brought to them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hsizoo.data.cube import Cube
from hsizoo.errors import InputError, Setting, check_choice, check_range
from hsizoo.preprocessing.nodata import FEWEST_PIXELS, screened
from hsizoo.preprocessing.radiometry import UNCHANGED, Comparison, Radiometry, gains
from hsizoo.preprocessing.statistics import CubeSample
from hsizoo.recognition.cubes import CubeChecksums, checksums_each
from hsizoo.recognition.spectra import checksums_of

log = logging.getLogger(__name__)

MAX_MAGNITUDE_RATIO = 30  # water and bright soil differ by less than this, common units by more
NOTABLE_MISFIT = 5  # other land cover in the same flight stays below this
AS_IT_IS = "match=false uses it as it is."
REVERSED = (
    "The input's bands seem to be in the reverse order of the training scene's. Give ",
    Setting("wavelengths"),
    f"= in the order of the file, or save it with its bands reversed. {AS_IT_IS}",
)


@dataclass(frozen=True, eq=False)
class Match:
    """A cube in a model's bands, before and after its radiometric correction."""

    cube: Cube
    spectra: np.ndarray  # a quick sample, before the correction
    correction: np.ndarray = field(default_factory=UNCHANGED.copy)

    def lighter(self, cubes: int) -> "Match":
        """The same with only the spectra whose checksums a model keeps, if it has so many training `cubes`."""
        return replace(self, spectra=self.spectra[:: len(self.spectra) // checksums_each(cubes) + 1].copy())


@dataclass(frozen=True, eq=False)
class InputSpec:
    """What a model expects of its input: the band centres, the unit and the radiometry of its training scene."""

    wavelengths: tuple[float, ...] | None  # nm
    magnitude: float  # see CubeSample.magnitude
    usual: np.ndarray | None = None  # 2 x bands: the range of most of the training scene's values
    radiometry: Radiometry | None = None  # None for a scene of too few pixels or bands
    training_cubes: Sequence[CubeChecksums] = ()

    def match(self, cube: Cube, used: np.ndarray, scale: float | None = None, match: bool = True) -> Cube:
        """`cube` times `scale`, in these bands and this radiometry, or an error that says why it does not fit.

        `used` flags the bands that the model reads. Without `match`, the radiometry is neither checked nor corrected.
        """
        return self.find(cube, used, scale, match).cube

    def find(
        self,
        cube: Cube,
        used: np.ndarray,
        scale: float | None = None,
        match: bool = True,
        *,
        any_land_cover: bool = False,
    ) -> Match:
        """As `match`. With `any_land_cover`, as in fine-tuning, the cube need not resemble the training scene."""
        check_choice("match", match, (True, False))
        found = self.in_bands(cube, used, scale)
        spectra = found.spectra[:, used]
        if not match or not len(spectra):
            return found
        known = self.training_cube_of(spectra)
        comparison = None if known or not self.radiometry else self.radiometry.compare(spectra)
        correction = known.correction if known else comparison.correction if comparison else UNCHANGED
        if not known:
            if scale is None:
                self._check_unit(magnitude_after(spectra, correction))
            if comparison:
                self._judge(_name(cube), comparison, spectra, any_land_cover)
        if (correction != UNCHANGED).any():
            log.warning(
                "%s is multiplied by %s, to fit the training scene. %s", _name(cube), describe(correction), AS_IT_IS
            )
        return corrected(found, used, correction)

    def in_bands(self, cube: Cube, used: np.ndarray, scale: float | None = None) -> Match:
        """`cube`, screened, resampled and times `scale`."""
        if scale is not None:
            check_range(Setting("scale"), scale, above=0)
        ours, theirs = self._centres(cube, len(used))
        cube, sample = screened(cube)
        same_bands = len(ours) == len(theirs) and np.allclose(ours, theirs, rtol=0, atol=_spacing(ours) / 10)
        present = ~np.isin(np.arange(cube.bands), cube.bad_bands) & ~self._dead(sample, used, same_bands)
        factor = np.float32(scale or 1)
        if same_bands and present[used].all():
            return Match(cube if factor == 1 else _rescaled(cube, factor, 0), sample.spectra * factor)

        # A much coarser sensor cannot stand in for this one, however wide its range.
        reach = min(max(_spacing(theirs), _spacing(ours)), 4 * _spacing(ours))
        _check_coverage(ours[used], theirs[present], reach, same_bands)
        if same_bands:
            log.warning(
                "%s: %s no data, so the neighbouring bands stand in.", _name(cube), _lacking(cube, used & ~present)
            )
        else:
            log.warning("Resampling the input's %d bands to the model's %d.", cube.bands, len(used))
        weights = _interpolation(theirs[present], theirs if same_bands else ours) * factor
        resampled = Cube(
            cube.grid,
            len(used),
            lambda *window: cube.read(*window).compress(present, axis=-1) @ weights,
            wavelengths=self.wavelengths,
            files=cube.files,
        )
        return Match(resampled, sample.spectra[:, present] @ weights)

    def training_cube_of(self, spectra: np.ndarray) -> CubeChecksums | None:
        checksums = checksums_of(spectra)
        return next((each for each in self.training_cubes if each.recognise(checksums)), None)

    def is_reversed(self, spectra: np.ndarray, comparison: Comparison) -> bool:
        if not self.radiometry or comparison.misfit < NOTABLE_MISFIT:
            return False
        if self.radiometry.resemblance(spectra[:, ::-1]) < self.radiometry.resemblance(spectra) - 0.02:
            return False
        reverse = self.radiometry.compare(spectra[:, ::-1])
        return (
            reverse.misfit < comparison.misfit / 4
            and reverse.likelihood > comparison.likelihood
            and not reverse.is_foreign
        )

    def _judge(self, name: str, comparison: Comparison, spectra: np.ndarray, any_land_cover: bool) -> None:
        if self.is_reversed(spectra, comparison):
            raise InputError(*REVERSED)
        if any_land_cover:
            return
        if comparison.is_foreign:
            raise InputError(
                "The input's spectra are unlike all of the training scene's, whatever their gain and offset. Likely "
                "causes are another sensor or order of bands, radiance in place of reflectance or the reverse, a wrong "
                f"header, and land cover of quite another kind. {AS_IT_IS}"
            )
        if comparison.doubtful is not None:
            log.warning(
                "%s would fit the training scene somewhat better if multiplied by %s. A change of land cover could "
                "explain that too, so it is left as it is. Check the map against some labels.",
                *(name, describe(comparison.doubtful)),
            )
        elif comparison.misfit > NOTABLE_MISFIT:
            log.warning(
                "%s differs from the training scene in more than its brightness, as another season, sensor or "
                "place does. Check the map against some labels.",
                name,
            )

    def _centres(self, cube: Cube, bands: int) -> tuple[np.ndarray, np.ndarray]:
        """Our band centres and the cube's; band numbers unless both sides state wavelengths."""
        if self.wavelengths and cube.wavelengths:
            return np.array(self.wavelengths, float), np.array(cube.wavelengths, float)
        if cube.bands != bands:
            mismatch = (
                f"The model was trained on {bands} bands, but the input has {cube.bands}. "
                "Resampling needs the wavelengths of both, and "
            )
            if not self.wavelengths:
                raise InputError(mismatch, "the model has none.")
            raise InputError(mismatch, "the input states none (give ", Setting("wavelengths"), "=).")
        return np.arange(bands) + 1.0, np.arange(bands) + 1.0

    def _dead(self, sample: CubeSample, used: np.ndarray, same_bands: bool) -> np.ndarray:
        """The bands that hold one value throughout. A dark band of a small crop may, if the training scene had it."""
        constant = sample.present & ~sample.used & sample.used.any()
        if same_bands and self.usual is not None and constant[used].any():
            is_known = self.training_cube_of(sample.spectra[:, used]) is not None
            constant &= ((sample.limits[0] < self.usual[0]) | (sample.limits[0] > self.usual[1])) & (not is_known)
        return constant & ((sample.limits[0] == 0) | (len(sample.spectra) >= FEWEST_PIXELS))

    def _check_unit(self, magnitude: float) -> None:
        if magnitude and abs(np.log(self.magnitude / magnitude)) > np.log(MAX_MAGNITUDE_RATIO):
            raise InputError(
                f"The input's values are about {magnitude:.3g}, but the model was trained on values of about "
                f"{self.magnitude:.3g}. Give ",
                Setting("scale"),
                "=10000 to turn reflectance of 0-1 into 0-10000, 0.0001 for the reverse, or any other factor. ",
                AS_IT_IS,
            )


def magnitude_after(spectra: np.ndarray, correction: np.ndarray) -> float:
    few = spectra[:: len(spectra) // 256 + 1]
    return CubeSample.of_pixels(few * gains(correction, few.shape[1]) + correction[3]).magnitude


def corrected(found: Match, used: np.ndarray, correction: np.ndarray) -> Match:
    if (correction == UNCHANGED).all():
        return found
    gain = np.ones(len(used), np.float32)
    gain[used] = gains(correction, used.sum())
    return replace(found, cube=_rescaled(found.cube, gain, correction[3]), correction=correction)


def describe(correction: np.ndarray) -> str:
    """A correction in words that go on from "multiplied by"."""
    if not correction[1:].any():
        return f"{correction[0]:.4g}"
    first, middle, last = gains(correction, 25)[::12]
    return f"{first:.4g}, {middle:.4g} and {last:.4g} in the first, middle and last bands, plus {correction[3]:.3g}"


def _name(cube: Cube) -> str:
    return cube.files[0].name if cube.files else "The input"


def _lacking(cube: Cube, flags: np.ndarray) -> str:
    """Such as "bands 130-135 (1,330-1,390 nm) hold". Bands are counted from 1."""
    bands, texts = np.flatnonzero(flags), []
    for run in np.split(bands, np.flatnonzero(np.diff(bands) > 1) + 1):
        ends = sorted({run[0], run[-1]})
        text = "-".join(str(band + 1) for band in ends)
        if cube.wavelengths:
            text += " (" + "-".join(f"{cube.wavelengths[band]:,.0f}" for band in ends) + " nm)"
        texts.append(text)
    return f"bands {', '.join(texts)} hold" if len(bands) > 1 else f"band {texts[0]} holds"


def _rescaled(cube: Cube, gain: np.ndarray | np.float32, offset: float) -> Cube:
    """What it stores stays as it is, so that its pixels can be recognised whatever their correction."""
    own_gain, own_offset = cube.packing or (1, 0)
    return replace(cube, packing=(np.multiply(own_gain, gain), np.multiply(own_offset, gain) + offset))


def _check_coverage(needed: np.ndarray, offered: np.ndarray, reach: float, same_bands: bool) -> None:
    distance = np.abs(needed[:, None] - offered).min(1, initial=np.inf)
    missing = needed[distance > reach]
    if same_bands:
        if (lost := np.count_nonzero(distance)) > len(needed) / 4:
            raise InputError(f"{lost} of the {len(needed)} bands that the model uses hold no data in the input.")
    elif len(missing):
        centres = [f"{centre:.0f}" for centre in np.sort(missing)]
        which = f"at {', '.join(centres)}" if len(centres) < 10 else f"from {centres[0]} to {centres[-1]}"
        raise InputError(
            f"The input's wavelengths do not cover the model's ({needed.min():.0f}-{needed.max():.0f} nm): "
            f"it has no band near {len(missing)} of them, {which} nm."
        )


def _spacing(centres: np.ndarray) -> float:
    return float(np.median(np.diff(np.sort(centres)))) if len(centres) > 1 else 0.0


def _interpolation(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The source x target matrix of linear interpolation. Centres come in any order, as AVIRIS's do."""
    order = source.argsort()
    return np.array([np.interp(target, source[order], unit[order]) for unit in np.eye(len(source))], np.float32)
