"""The rule for outputs: an existing file is replaced only with `overwrite=true`, and an input never is.

The one exception is work that is resumed or refreshed, which may replace what its `record.py` lists as unchanged.
"""

import json
import logging
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from hsizoo.errors import InputError, check_choice
from hsizoo.io.write.atomic import BeforePlacing, check_movable, staged

log = logging.getLogger(__name__)

# The suffixes that an output's name may have.
GEOTIFF = (".tif", ".tiff")
ENVI_DATA = (".img", ".dat", ".bsq", ".bil", ".bip", ".raw")
ENVI = (".hdr", *ENVI_DATA)
LAYERS = (*GEOTIFF, *ENVI, ".npy")
MAPS = (*LAYERS, ".png", ".gpkg")
POINTS = (".gpkg", ".geojson", ".csv")
TABLES = (".csv",)


def checked_output(name: str | Path, suffixes: Collection[str], inputs: Iterable[str | Path], overwrite: bool) -> Path:
    """The path of a verb's only output, once it has passed every check. This comes before the work."""
    check_choice("overwrite", overwrite, (True, False))
    if not name:
        raise InputError(f"Give output= a name that ends in {' or '.join(suffixes)}.")
    path = Path(name).expanduser()
    check_outputs([path], inputs)
    check_writable(path, suffixes)
    taken = existing_files(path)
    if taken and not overwrite:
        raise already_exists(taken[0])
    return path


def check_outputs(outputs: Iterable[str | Path], inputs: Iterable[str | Path]) -> None:
    """Refuse outputs that would touch an input or one another, whatever `overwrite` says."""
    protected = {key: path for path in map(Path, inputs) for key in _identity(path)}
    claimed: dict[object, Path] = {}
    for output in map(Path, outputs):
        for file in (*main_files(output), *sidecars(output)):
            for key in _identity(file) & protected.keys():
                raise InputError(f"Writing {output} would replace the input {protected[key]}. Choose another name.")
        for file in main_files(output):
            for key in _identity(file) & claimed.keys():
                raise InputError(f"{claimed[key]} and {output} would both write {file}. Give them different names.")
            claimed |= dict.fromkeys(_identity(file), output)


def existing_files(path: Path) -> list[Path]:
    """Those that writing the output `path` would replace or delete."""
    return [file for file in (*main_files(path), *sidecars(path)) if file.exists()]


def already_exists(file: Path) -> InputError:
    return InputError(f"{file} already exists. Choose another name, or add overwrite=true to replace it.")


def check_still_free(places: Iterable[Path]) -> None:
    """A `BeforePlacing` for long work, during which another command may take an output's name."""
    for place in places:
        if place.exists():
            raise FileExistsError(f"something else has written {place.name} meanwhile")


def check_writable(path: Path, suffixes: Collection[str]) -> None:
    """Refuse an output of the wrong format, and one that could not be put in place once it is finished."""
    check_target(path, suffixes)
    with reporting(path):
        check_movable(existing_files(path))
        TemporaryFile(dir=next(folder for folder in path.absolute().parents if folder.exists())).close()


def check_target(path: Path, suffixes: Collection[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: its name must end in one of {', '.join(suffixes)}.")
    for file in main_files(path):
        if file.is_dir():
            raise InputError(f"Cannot write {file}: it is a folder.")
    if path.suffix.lower() in ENVI and (other := _header_owner(path)):
        raise InputError(f"Writing {path} would replace the header of {other}. Choose another name.")


def _header_owner(path: Path) -> Path | None:
    """Another data file that this output's header describes today, as farm.hdr does farm.bsq."""
    data, header = data_file(path), envi_header(path)
    files = [file for file in path.parent.glob("*") if file.is_file()]
    if any(file.name.lower() == header.name.lower() for file in files):
        names = {header.stem.lower() + suffix for suffix in ("", *ENVI_DATA)}
        for file in files:
            if file.name.lower() in names and not (data.exists() and file.samefile(data)):
                return file
    return None


def data_file(path: Path) -> Path:
    """The file that holds the pixels: map.img for map.hdr and for map.img.hdr, else `path` itself."""
    if path.suffix.lower() != ".hdr":
        return path
    bare = path.with_suffix("")
    return bare if bare.suffix.lower() in ENVI_DATA else _with_suffix(path, ".img")


def envi_header(path: Path) -> Path:
    return path if path.suffix.lower() == ".hdr" else _with_suffix(path, ".hdr")


@contextmanager
def replacing(path: Path, before_placing: BeforePlacing | None = None) -> Iterator[Path]:
    """Yield a hidden path to write an output at. Once it is whole, it replaces the earlier one and its sidecars."""
    data, *header = main_files(path)
    described = [file for file in sidecars(path) if file.exists()]
    with reporting(path), staged(data, [*header, *sidecars(path)], before_placing) as partial:
        yield partial.with_name(path.name)
    if removed := [file.name for file in described if not file.exists()]:
        log.warning("Removed %s, which described the earlier %s.", ", ".join(removed), path)


def write_json(path: Path, fields: dict[str, Any]) -> None:
    text = json.dumps(fields, indent=1, ensure_ascii=False, allow_nan=False)
    with staged(path) as partial:
        partial.write_text(text + "\n", encoding="utf-8")


@contextmanager
def reporting(path: Path) -> Iterator[None]:
    """Turn an OSError of this block into a message that names the output."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _with_suffix(path: Path, suffix: str) -> Path:
    return path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)


def main_files(path: Path) -> list[Path]:
    """The output itself: one file, or the two of ENVI."""
    return [data_file(path), envi_header(path)] if path.suffix.lower() in ENVI else [path]


def sidecars(path: Path) -> list[Path]:
    """The files in which a GIS keeps a raster's names, statistics, overviews, mask and position."""
    suffix, data = path.suffix.lower(), data_file(path)
    if suffix == ".gpkg":  # SQLite would apply the old file's journal to the new one
        return [path.with_name(path.name + end) for end in ("-wal", "-shm", "-journal")]
    if suffix not in (*GEOTIFF, *ENVI, ".png"):
        return []
    ends = [".aux.xml", ".ovr", ".msk", ".vat.dbf", *([".hdr"] if suffix in ENVI else [])]
    files = [data.with_name(data.name + end) for end in ends]
    if data.exists():  # or else a file with only the stem in common belongs to some other raster
        files.append(data.with_suffix(".sta" if suffix in ENVI else ".tfw" if suffix in GEOTIFF else ".pgw"))
    return files


def _identity(path: Path) -> set[object]:
    """Two paths are one file if these overlap. Case never counts: GDAL ignores it when it seeks a header."""
    keys: set[object] = {str(path.resolve()).casefold()}
    if path.exists():
        status = path.stat()
        if status.st_ino:  # some file systems have no inode numbers
            keys.add((status.st_dev, status.st_ino))
    return keys
