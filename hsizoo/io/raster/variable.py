"""What every format is read into: an array in a file, and what the file says about it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from hsizoo.data.cube import ControlPoints
from hsizoo.data.labels import Colour
from hsizoo.errors import InputError, Setting

Window = tuple[slice, ...]  # one slice an axis, each with its start and stop

# What a reader may keep of a compressed file's decoded blocks.
CACHE_BYTES = 256 * 2**20


@dataclass(frozen=True, eq=False)
class Variable:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Window], np.ndarray]
    chunks: tuple[int, ...] | None = None  # the shape of the blocks it is stored in
    band_axis: int | None = None  # None where the file does not say
    nodata: float | None = None
    packing: tuple[Any, Any] | None = None  # scale and offset: numbers, or one of each for every band
    wavelengths: tuple[float, ...] | None = None  # nm
    good_bands: tuple[bool, ...] | None = None
    crs: str | None = None
    transform: tuple[float, ...] | None = None
    class_names: Callable[[], Mapping[int, str]] = field(default=dict)
    files: tuple[Path, ...] = ()  # besides the one that was named
    scale_factor: Any = 1  # divides the unpacked values: a number, or one for every band
    gcps: ControlPoints | None = None
    rpcs: tuple[tuple[str, str], ...] | None = None
    class_colours: Callable[[], Mapping[int, Colour]] = field(default=dict)
    main: bool = False  # the cube of a sensor's product, which has others that go with it

    @classmethod
    def holding(cls, name: str, array: np.ndarray) -> Self:
        return cls(name, array.shape, array.dtype, array.__getitem__)

    @property
    def long_axes(self) -> tuple[int, ...]:
        return tuple(axis for axis, size in enumerate(self.shape) if size > 1)

    @property
    def band_counts(self) -> tuple[int, ...]:
        """How many bands it may have."""
        return self.shape if self.band_axis is None else (self.shape[self.band_axis],)

    def whole(self) -> np.ndarray:
        return self.read(tuple(slice(0, size) for size in self.shape))

    def along(self, axes: Sequence[int], parts: Sequence[slice]) -> np.ndarray:
        """Those `parts` of those `axes`, in that order. Every other axis has length 1 and is dropped."""
        wanted = dict(zip(axes, parts, strict=True))
        values = self.read(tuple(wanted.get(axis, slice(0, 1)) for axis in range(len(self.shape))))
        values = np.moveaxis(values, axes, range(len(axes)))
        return values.reshape(values.shape[: len(axes)])

    def __str__(self) -> str:
        return f"{self.name} ({' x '.join(map(str, self.shape))} {self.dtype.name})".strip()


def listing(variables: Sequence[Variable], most: int = 12) -> str:
    rest = f" and {len(variables) - most} more" if len(variables) > most else ""
    return ", ".join(map(str, variables[:most])) + rest


def named(variables: Sequence[Variable], name: str, path: Path, setting: str | Setting) -> Variable:
    """The variable with this full name or, if there is only one, with this name inside a group."""
    wanted = str(name).strip("/")
    found = [each for each in variables if each.name == wanted] or [
        each for each in variables if each.name.endswith(f"/{wanted}")
    ]
    if len(found) == 1:
        return found[0]
    if not variables[0].name:
        raise InputError(f"{path} holds one array, which has no name. Leave out ", setting, ".")
    raise InputError(setting, f"={name} does not pick one array of {path}, which holds {listing(variables)}.")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file in whatever a library raises on it: each has many exceptions for a damaged one."""
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError(
            f"{path} does not fit in memory. ENVI, GeoTIFF, HDF5 and .npy cubes are read piece by piece."
        ) from error
    except PermissionError as error:
        raise InputError(f"Cannot read {error.filename or path}: permission denied.") from error
    except Exception as error:
        cause = str(error.__cause__ or error).rstrip(".")
        raise InputError(f"Cannot read {path}: it is damaged, cut short or in another format ({cause}).") from error
