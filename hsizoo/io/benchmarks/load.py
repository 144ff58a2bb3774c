"""Find, fetch and load the scenes of the catalog."""

import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from platformdirs import user_cache_path

from hsizoo.errors import InputError, Setting
from hsizoo.io.benchmarks.catalog import CATALOG, Benchmark, File
from hsizoo.io.benchmarks.download import DownloadError, download, is_published_copy, unpack

if TYPE_CHECKING:
    import numpy as np

    from hsizoo.data.campaign import Scene
    from hsizoo.data.cube import Cube
    from hsizoo.data.labels import Labels


log = logging.getLogger(__name__)

_CONVERSIONS = (".mat", ".tif", ".tiff", ".hdr", ".npy")


class Found(NamedTuple):
    path: Path
    file: File  # the catalog's file or one of its copies, which `path` may be a conversion of

    @property
    def is_conversion(self) -> bool:
        return self.path.suffix.lower() != Path(self.file.name).suffix


def data_root(root: str | Path | None = None) -> Path:
    """The folder of scenes: `root`, else $HSIZOO_DATA, else the user's cache folder."""
    return Path(root or os.environ.get("HSIZOO_DATA") or user_cache_path("hsizoo")).expanduser()


def is_on_disk(name: str, root: str | Path | None = None) -> bool:
    """Whether loading the scene needs no download."""
    entry, folder = _entry(name), data_root(root)
    archive = entry.archive and _find(entry.archive, name, folder)
    files = entry.cube, *_label_files(name, folder)
    return all((archive and file.in_archive) or _find(file, name, folder) for file in files)


def load_scene(name: str, root: str | Path | None = None) -> "Scene":
    """Load a scene of the catalog, downloading what is missing.

    A file of the wrong shape is refused; one that only differs from the published copy gives a warning.
    """
    from hsizoo.data.campaign import Scene

    entry, folder = _entry(name), data_root(root)
    # The small files first, so that a scene that cannot be had fails early.
    found = [_obtain(file, name, folder) for file in _label_files(name, folder)]
    labels = _read_labels(found, entry)
    cube = _read_cube(_obtain(entry.cube, name, folder), entry)
    cube = replace(cube, files=tuple(dict.fromkeys([*cube.files, *(each.path for each in found)])))
    return Scene.from_labels(name, cube, labels, entry.rgb, partial(_read_masks, name, folder) if entry.masks else None)


def _entry(name: str) -> Benchmark:
    if name not in CATALOG:
        hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name.lower(), CATALOG, n=1))
        raise InputError(f"There is no scene called {name!r}.{hint} The scenes are: {', '.join(CATALOG)}.")
    return CATALOG[name]


def _folders(name: str, root: Path) -> Iterator[Path]:
    """Where a scene's files may lie, in order of preference."""
    unpacked = CATALOG[name].folder
    own = sorted(path for path in root.glob("*/") if _spelling(path.name) == name)
    for base in (*own, root):
        yield base
        if unpacked:
            yield base / unpacked
            yield from sorted(base.glob(f"*/{unpacked}"))
    if name == "indian_pines" and (tensorly := find_spec("tensorly")) and tensorly.origin:
        yield Path(tensorly.origin).parent / "datasets" / "data"


def _spelling(name: str) -> str:
    return name.lower().replace("-", "_")


def _find(file: File, name: str, root: Path) -> Found | None:
    """The file as published or converted to another format, in any case, with hyphens or underscores."""
    listings = [{_spelling(path.name): path for path in sorted(folder.glob("*"))} for folder in _folders(name, root)]
    for present, copy in product(listings, (file, *file.copies)):
        published = Path(_spelling(copy.name))
        # A conversion holds one array, so it cannot stand in for one of the several in a file.
        suffixes = () if published.suffix == ".zip" or copy.variable else _CONVERSIONS
        for spelling in (published.name, *(published.stem + suffix for suffix in suffixes)):
            if spelling in present:
                return Found(present[spelling], copy)
    return None


def _label_files(name: str, root: Path) -> tuple[File, ...]:
    """The label map or, where that is missing, the masks that add up to it."""
    entry = CATALOG[name]
    return entry.masks if entry.masks and not _find(entry.labels, name, root) else (entry.labels,)


def _obtain(file: File, name: str, root: Path) -> Found:
    if found := _find(file, name, root):
        return found
    entry, folder = CATALOG[name], root / name
    *firsts, last = dict.fromkeys(each.name for each in (entry.cube, *(entry.masks or [entry.labels])))
    names = f"{', '.join(firsts)} and {last}" if firsts else last
    by_hand = f"Get {names} from {entry.page} and put {'them' if firsts else 'it'} in {folder}. {entry.advice}".strip()
    try:
        if file.urls:
            return Found(download(file, folder), file)
        if entry.archive and file.in_archive:
            if archive := _find(entry.archive, name, root):
                return Found(unpack(archive.path, file, folder), file)
            if entry.archive.urls:  # kept in the root, where the scenes that share it find it
                return Found(unpack(download(entry.archive, root), file, folder), file)
    except DownloadError as error:
        raise InputError(f"{error}\n{by_hand}") from None
    except OSError as error:
        raise InputError(
            f"Cannot store {file.name} under {root}: {error.strerror}. Set ",
            Setting("data.root"),
            " to another folder.",
        ) from error
    raise InputError(
        f"{file.name} is not in {root}, and {entry.title} cannot be downloaded for you.\n"
        f"{by_hand}\nTerms: {entry.terms} Cite {entry.credit}."
    )


def _read_ids(found: Found, entry: Benchmark) -> "np.ndarray":
    """With 0 where there is no label."""
    import numpy as np

    from hsizoo.io.raster import read_plane
    from hsizoo.io.vector.rois import read_roi_numbers

    path = found.path
    try:
        if path.suffix.lower() == ".txt":
            ids = read_roi_numbers(path, entry.shape[:2])
        else:
            ids = read_plane(path, variable=found.file.variable)
    except InputError as error:
        raise InputError(error, f" {entry.advice}".rstrip()) from error
    _check_shape(path, ids.shape, entry.shape[:2], entry)
    ids = np.where((ids > 0) & (ids != 255), ids, 0)
    if foreign := sorted(set(np.unique(ids).tolist()) - {0, *entry.classes}):
        raise InputError(
            f"{path} holds class ids that {entry.title} does not have, such as {foreign[0]}. "
            "Replace it with the published file, or use it with data=custom."
        )
    return ids


def _read_labels(found: list[Found], entry: Benchmark) -> "Labels":
    import numpy as np

    from hsizoo.data.labels import Labels

    ids = np.max([_read_ids(each, entry) for each in found], axis=0)
    if (count := np.count_nonzero(ids)) != entry.labelled:
        files = " with ".join(dict.fromkeys(str(each.path) for each in found))
        _warn(f"{files} labels {count:,} pixels, but the published {entry.title} map has {entry.labelled:,}.")
    elif found[0].file.name != entry.cube.name:  # which is checked with the cube
        _check_bytes(found[0])
    return Labels.from_ids(ids, ids > 0, entry.classes)


def _read_masks(name: str, root: Path) -> list["np.ndarray"]:
    return [_read_ids(_obtain(file, name, root), CATALOG[name]) for file in CATALOG[name].masks or ()]


def _read_cube(found: Found, entry: Benchmark) -> "Cube":
    import numpy as np

    from hsizoo.io.raster import open_cube

    cube = open_cube(found.path, variable=found.file.variable, label_shape=entry.shape[:2])
    _check_shape(found.path, cube.shape, entry.shape, entry)
    _check_bytes(found)

    def unwrapped(rows: slice, cols: slice) -> np.ndarray:
        values = cube.stored(rows, cols).astype(np.float32)
        values[values >= 2**15] -= 2**16
        return values

    stored = unwrapped if entry.wrapped else cube.stored
    return replace(cube, stored=stored, wavelengths=cube.wavelengths or entry.wavelengths)


def _check_shape(path: Path, found: tuple[int, ...], expected: tuple[int, ...], entry: Benchmark) -> None:
    if found != expected:
        twins = (other.title for other in CATALOG.values() if other.shape[: len(found)] == found)
        like = "".join(f" (the size of {title})" for title in twins)
        raise InputError(
            f"{path} is {' x '.join(map(str, found))}{like}, but {entry.title} is "
            f"{' x '.join(map(str, expected))}. Move it away, or use it with data=custom."
        )


def _check_bytes(found: Found) -> None:
    # Conversions to other formats have no checksum on record.
    if not found.is_conversion and not is_published_copy(found.path, found.file):
        _warn(f"{found.path} has another checksum than the published {found.file.name}.")


def _warn(finding: str) -> None:
    log.warning("%s Scores may not be comparable with published ones.", finding)
