"""Which files an output touches, and the guards that keep it off the inputs and earlier outputs."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from hsizoo.errors import InputError
from hsizoo.io.write import marks
from hsizoo.io.write.atomic import check_movable, staged

GEOTIFF = (".tif", ".tiff")
ENVI_DATA = (".img", ".dat", ".bsq", ".bil", ".bip", ".raw")
ENVI = (".hdr", *ENVI_DATA)
LAYERS = (*GEOTIFF, *ENVI, ".npy")
MAPS = (*LAYERS, ".png", ".gpkg")
POINTS = (".gpkg", ".geojson", ".csv")
TABLES = (".csv",)

# The formats in which each kind of output can be written.
KINDS: dict[str, tuple[str, ...]] = {
    "map": MAPS,
    "confidence": LAYERS,
    "probabilities": LAYERS,
    "novelty": LAYERS,
    "codes": LAYERS,
    "layers": LAYERS,
    "areas": TABLES,
    "verdicts": TABLES,
    "scores": (".json",),
    "model": (".onnx",),
    "points": POINTS,
    "assessment": (".json",),
}
RUN_MAP = "run"  # the kind of the maps in a run's folder, which belong to its result


class Output(NamedTuple):
    path: Path
    kind: str  # a key of KINDS


def check_outputs(outputs: Iterable[str | Path], inputs: Iterable[str | Path]) -> None:
    """Refuse outputs that would touch an input or one another."""
    protected = {sign: path for path in map(Path, inputs) for sign in _identity(path)}
    claimed: dict[object, Path] = {}
    for output in map(Path, outputs):
        for file in (*_written(output), *sidecars(output)):
            for sign in _identity(file) & protected.keys():
                raise InputError(f"Writing {output} would replace the input {protected[sign]}. Choose another name.")
        for file in _written(output):
            for sign in _identity(file) & claimed.keys():
                raise InputError(f"{claimed[sign]} and {output} would both write {file}. Give them different names.")
            claimed |= dict.fromkeys(_identity(file), output)


def check_place(path: Path, kind: str, *, overwrite: bool = False) -> None:
    """Refuse an output of the wrong format, and one that could not be put in place.

    Unless `overwrite` is set, it may replace only a file that hsizoo wrote as the same kind of output.
    """
    check_target(path, KINDS[kind])
    with reporting(path):
        check_movable([*_written(path), *sidecars(path)])
        TemporaryFile(dir=next(folder for folder in path.absolute().parents if folder.exists())).close()
    # An empty file holds no work. Scripts make them to reserve a name.
    taken = [file for file in _written(path) if file.exists() and file.stat().st_size]
    if overwrite or not taken or (found := kind_of(path)) == kind:
        return
    if found is None:
        reason = f"is not hsizoo's own {kind} output, or has been edited since"
    else:
        reason = "belongs to a run" if found == RUN_MAP else f"holds {found}, not {kind}"
    raise InputError(f"{taken[0]} {reason}. Choose another name, or add overwrite=true to replace it.")


def kind_of(path: Path) -> str | None:
    """The kind of output that hsizoo wrote at `path`, if it is still as it was written."""
    suffix = path.suffix.lower()
    try:
        return marks.envi_kind(envi_header(path), data_file(path)) if suffix in ENVI else marks.READERS[suffix](path)
    except Exception:  # a stranger's file can make its format's library fail in any way
        return None


def check_target(path: Path, suffixes: Collection[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: its name must end in one of {', '.join(suffixes)}.")
    for file in _written(path):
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
def replacing(path: Path) -> Iterator[Path]:
    """Stage an output, and drop what described its predecessor once it is whole."""
    data, *header = _written(path)
    with reporting(path), staged(data, [*header, *sidecars(path)]) as partial:
        yield partial.with_name(path.name)


@contextmanager
def reporting(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def _with_suffix(path: Path, suffix: str) -> Path:
    return path.with_suffix(suffix.upper() if path.suffix.isupper() else suffix)


def _written(path: Path) -> list[Path]:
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
    signs: set[object] = {str(path.resolve()).casefold()}
    if path.exists() and (status := path.stat()).st_ino:
        signs.add((status.st_dev, status.st_ino))
    return signs
