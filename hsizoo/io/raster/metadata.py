"""What a file says about its bands and values, in the words of ENVI, GDAL, EnMAP-Box or the CF conventions.

Every reader hands its header, tags or attributes to `described`, so a key means the same in all formats. Band centres
come out in nanometres, whatever the file calls its unit.
"""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from hsizoo.io.raster.variable import Colour, Variable

CENTRES = re.compile(
    r"((band|cent(er|re|ral))[_ ]?)?(wave[_ ]?lengths?|wvl|wls?|lambda)([_ ]?([nu]m|3d))?|band[_ ]cent(er|re)s?",
    re.IGNORECASE,
)
GOOD_BANDS = re.compile(r"good[_ ]wavelengths|bbl|bad[_ ]band[_ ](list|multiplier)", re.IGNORECASE)
ANGSTROMS = re.compile(r"[aå]ngstr|[aå]$", re.IGNORECASE)
WITH_UNIT = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?)[\s_]*(nm|[uµμ]m|nanomet|micro[mn]|angstr)", re.IGNORECASE)
BARE = re.compile(r"(?:(?:band|b|wl|wavelength)[\s_:=]*)?(\d{3,4}(?:\.\d+)?)()", re.IGNORECASE)

UNITS = re.compile(rf"({CENTRES.pattern})[_ ]?units?")
NODATA = re.compile(r"fillvalue|missing value|data ignore value|no ?data( value)?")


def nanometres(centres: Any, unit: str = "") -> tuple[float, ...] | None:
    """None if these are band numbers or placeholders.

    Headers often omit or misstate the unit, and no optical band is under 100 nm or over 100 um,
    so the size of the values tells nanometres from micrometres and metres.
    """
    values = np.asarray(centres).ravel()
    # By way of text, a float32 0.4 um becomes 400 nm and not 400.000006.
    values = values.astype(str).astype(float)
    if not values.size or not np.all(np.isfinite(values) & (values > 0)):
        return None
    if unit.strip().lower() in ("wavenumber", "cm-1"):
        values = 1e7 / values
    elif ANGSTROMS.match(unit.strip()):
        values = values / 10
    elif unit.strip().lower() in ("millimeters", "mm") and values.max() < 0.1:
        values = values * 1e6
    elif unit.strip().lower() == "index" or (values[0] < 100 and np.all(np.diff(values) == 1)):
        return None
    for factor in (1, 1e3, 1e9):
        if values.min() * factor >= 100 and values.max() * factor < 1e5:
            return tuple(np.round(values * factor, 6).tolist())
    return None


def from_band_names(names: Sequence[str]) -> tuple[float, ...] | None:
    """From names such as 'Band 3 (450.2 nm)', '450.2 Nanometers' or 'Band_450'."""
    found = [WITH_UNIT.search(name) or BARE.fullmatch(name) for name in names]
    centres, units = [float(each[1]) for each in found if each], [each[2] for each in found if each]
    if len(centres) < len(names) or not centres:
        return None
    # Without a unit, these may be the numbers that the bands had in a larger cube.
    if not all(units) and (min(centres) < 350 or len(centres) < 2 or np.median(np.abs(np.diff(centres))) == 1):
        return None
    return nanometres(centres, units[0])


def with_centres(variable: Variable, centres: Any, unit: str = "") -> Variable:
    """`variable` with these wavelengths, if that is what they are. A band listed at 0 is absent, and so is bad."""
    values = np.asarray(centres).ravel()
    present = values != 0
    if not (known := nanometres(values[present], unit)):
        return variable
    if present.all():
        return replace(variable, wavelengths=known)
    filled = np.interp(np.arange(len(values)), np.flatnonzero(present), known)
    if variable.good_bands and len(variable.good_bands) == len(present):
        present &= variable.good_bands
    return replace(variable, wavelengths=tuple(filled.tolist()), good_bands=tuple(present.tolist()))


def with_band_lists(variable: Variable, others: Sequence[Variable]) -> Variable:
    """Add the wavelengths and good-band flags that a file keeps as arrays of their own."""

    def find(pattern: re.Pattern[str]) -> np.ndarray | None:
        found = [
            other
            for other in others
            if len(other.long_axes) == 1
            and max(other.shape) in variable.band_counts
            and pattern.fullmatch(other.name.rpartition("/")[2])
        ]
        group = variable.name.rpartition("/")[0]
        found = [other for other in found if other.name.rpartition("/")[0] == group] or found
        return found[0].whole().ravel() if len(found) == 1 else None

    if variable.good_bands is None and (flags := find(GOOD_BANDS)) is not None:
        variable = replace(variable, good_bands=tuple((flags != 0).tolist()))
    if len(variable.wavelengths or ()) not in variable.band_counts and (centres := find(CENTRES)) is not None:
        variable = with_centres(variable, centres)
    return variable


@functools.lru_cache(maxsize=1024)
def plain_key(key: str) -> str:
    return " ".join(key.lower().replace("_", " ").split())


class Metadata:
    """Keys in any spelling, with values as text. A list is separated by commas, as in an ENVI header."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self.entries: Any = entries  # an HDF5 attribute is read only when it is asked for
        self._spellings = {plain_key(key): key for key in entries}

    @classmethod
    def of_bands(cls, bands: Sequence["Metadata"]) -> Self:
        """What each band says of itself, as lists. EnMAP-Box flags only the bands that are bad."""

        def listed(key: str | re.Pattern[str], default: str = "") -> list[str]:
            if not default and not bands[0].text(key):
                return []
            # A centre may carry its unit, as in "450.2 nm".
            texts = [band.text(key).partition(" ")[0] if band.entries else "" for band in bands]
            return [text or default for text in texts] if all(texts) or (default and any(texts)) else []

        if not any(band.entries for band in bands):
            return cls({})
        return cls(
            {
                "wavelength": listed(CENTRES) or listed("netcdf dim wavelength"),
                "wavelength units": bands[0].text(UNITS),
                "bbl": listed(GOOD_BANDS, "1"),
                "reflectance scale factor": listed("reflectance scale factor"),
            }
        )

    def raw(self, key: str | re.Pattern[str]) -> str:
        """The value of this key, or of the first that matches; empty if there is none."""
        if not isinstance(key, str):
            key = min(filter(key.fullmatch, self._spellings), key=len, default="")
        value = self.entries.get(self._spellings.get(key, key), "") if key else ""
        if isinstance(value, str):
            return value
        # By way of text, a float32 0.4 um becomes 400 nm and not 400.000006.
        items = np.ravel(value)
        return ", ".join(each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in items)

    def text(self, key: str | re.Pattern[str], default: str = "") -> str:
        return self.raw(key).strip().lower() or default

    def numbers(self, key: str | re.Pattern[str]) -> list[float]:
        """Empty unless the value is all numbers."""
        words = re.sub(r"[][{}(),]", " ", self.text(key)).replace("true", "1").replace("false", "0").split()
        try:
            return [float(word) for word in words]
        except ValueError:
            return []

    def words(self, key: str) -> list[str]:
        return [" ".join(word.split()) for word in self.raw(key).strip("{} ").split(",")]

    def class_names(self) -> dict[int, str]:
        return {id_: name for id_, name in enumerate(self.words("class names")) if name}

    def class_colours(self) -> dict[int, Colour]:
        levels = [int(level) for level in self.numbers("class lookup") if 0 <= level <= 255]
        return {} if len(levels) % 3 else dict(enumerate(zip(levels[::3], levels[1::3], levels[2::3], strict=True)))


def described(variable: Variable, metadata: Metadata) -> Variable:
    """`variable` with all that the metadata states about it. That replaces what was known before."""
    sizes = variable.band_counts

    def per_band(key: str | re.Pattern[str], or_one: bool = True) -> np.ndarray | None:
        """A list of another length was written before some bands were removed."""
        values = np.array(metadata.numbers(key))
        fits = len(values) in sizes or (or_one and len(values) == 1)
        return values if fits and np.isfinite(values).all() else None

    if (flags := per_band(GOOD_BANDS, or_one=False)) is not None:
        variable = replace(variable, good_bands=tuple((flags != 0).tolist()))
    centres = metadata.numbers(CENTRES)
    if len(centres) in sizes or (centres and not variable.wavelengths):
        variable = with_centres(variable, centres, metadata.text(UNITS))
    if len(variable.wavelengths or ()) not in sizes and (named := from_band_names(metadata.words("band names"))):
        variable = replace(variable, wavelengths=named)
    if nodata := metadata.numbers(NODATA):
        variable = replace(variable, nodata=nodata[0])

    gains, offsets = per_band("data gain values"), per_band("data offset values")
    if (gains is not None and (gains != 1).any()) or (offsets is not None and offsets.any()):
        variable = replace(variable, packing=(1 if gains is None else gains, 0 if offsets is None else offsets))
    if (factors := per_band("reflectance scale factor")) is not None and factors.min() > 0:
        variable = replace(variable, scale_factor=factors)
    elif not variable.packing and (factors := per_band("scale factor")) is not None and factors.min() > 0:
        # Outside the CF conventions, 10000 and 0.0001 are both in use for the same thing.
        variable = replace(variable, scale_factor=np.maximum(factors, 1 / factors))

    if metadata.raw("class names"):
        variable = replace(variable, class_names=metadata.class_names)
    if metadata.raw("class lookup"):
        variable = replace(variable, class_colours=metadata.class_colours)
    return variable
