"""Stream tiles into a class map or a stack of layers, in the format that the file's extension names."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from hsizoo.data.cube import Grid
from hsizoo.data.labels import Legend
from hsizoo.io.write import envi, geotiff, picture, vectors
from hsizoo.io.write.atomic import BeforePlacing
from hsizoo.io.write.coding import MapCoding, categories
from hsizoo.io.write.outputs import ENVI, GEOTIFF, LAYERS, MAPS, check_target, replacing, reporting
from hsizoo.io.write.scratch import Raster, ScratchRaster, strips
from hsizoo.io.write.tables import AreaCounter
from hsizoo.text import one_line

log = logging.getLogger(__name__)

Write = Callable[[slice, slice, np.ndarray], None]

SIEVED_AT_ONCE = 2**24  # pixels, since GDAL's sieve keeps every region in memory


@contextmanager
def write_map(
    path: str | Path,
    grid: Grid,
    legend: Legend,
    *,
    thresholded: bool = False,
    sieve: int = 0,
    counter: AreaCounter | None = None,
    before_placing: BeforePlacing | None = None,
) -> Iterator[Write]:
    """Yield `write(rows, cols, index)`, for tiles of legend positions, NODATA and UNCLASSIFIED.

    The file appears when the block ends without an error. Pixels that were never written are nodata.
    Regions of fewer than `sieve` pixels then join their neighbours, and the finished map is added to `counter`.
    """
    coding = MapCoding.of(legend)
    raster = Raster(grid, ["class"], coding.dtype, coding.nodata, categories(legend, thresholded))
    path = Path(path)
    with _stream(path, MAPS, raster, before_placing) as scratch:
        yield reporting(path)(lambda rows, cols, index: scratch.write(rows, cols, coding.encode(index)))
        if sieve > 1:
            with reporting(path):
                _sieve(scratch, raster, sieve)
        if counter is not None:
            for rows in strips(grid):
                counter.add(rows, scratch.read(rows, slice(None))[..., 0], coding.nodata)


@contextmanager
def write_bands(
    path: str | Path, grid: Grid, names: Sequence[str], *, before_placing: BeforePlacing | None = None
) -> Iterator[Write]:
    """As `write_map`, for rows x cols x len(names) tiles, stored as float32 with NaN for nodata."""
    raster = Raster(grid, [one_line(name) for name in names], np.dtype(np.float32), np.nan)
    with _stream(Path(path), LAYERS, raster, before_placing) as scratch:
        yield reporting(Path(path))(scratch.write)


@contextmanager
def _stream(
    path: Path, suffixes: Sequence[str], raster: Raster, before_placing: BeforePlacing | None
) -> Iterator[ScratchRaster]:
    check_target(path, suffixes)
    suffix = path.suffix.lower()
    with reporting(path):
        if suffix in ENVI:
            envi.georeference(raster.grid)  # refuses a grid that ENVI cannot state
        elif suffix == ".npy" and (raster.grid.transform or raster.grid.gcps or raster.grid.rpcs):
            log.warning("%s cannot hold the cube's georeference. A .tif can.", path)
        path.parent.mkdir(parents=True, exist_ok=True)
        # It lies beside the output, since /tmp may be memory. It has no name, so a killed run leaves nothing.
        file = TemporaryFile(dir=path.parent)  # noqa: SIM115
    try:
        with reporting(path):
            scratch = ScratchRaster(file, raster)
        yield scratch
        with replacing(path, before_placing) as partial:
            _SAVERS[suffix](partial, raster, scratch)
    finally:
        with suppress(OSError):  # closing repeats a failed write, which has been reported
            file.close()


def _sieve(scratch: ScratchRaster, raster: Raster, least: int) -> None:
    """Give each region of fewer than `least` pixels the class of its largest neighbour, by GDAL's sieve.

    A large map is sieved in strips. Each is read with `least` more rows on both sides than are written back, so a
    region that is large enough never looks small. Strips overlap by as much, which mends a region that a seam cuts.
    """
    from rasterio.features import sieve

    height = max(SIEVED_AT_ONCE // raster.grid.cols, least)
    values = np.array(sorted([raster.nodata, *(item.value for item in raster.categories)]), raster.dtype)
    for start in range(0, raster.grid.rows, height):
        top, first, stop = max(start - 2 * least, 0), max(start - least, 0), start + height
        strip = scratch.read(slice(top, stop + least), slice(None))[..., 0]
        # The sieve does not take the widest types, so those are given to it as the ranks of their values.
        by_rank = strip.itemsize > 2
        source = values.searchsorted(strip).astype(np.uint16) if by_rank else strip
        sieved = sieve(source, min(least, strip.size), mask=strip != raster.nodata)[first - top : stop - top]
        scratch.write(slice(first, stop), slice(None), values[sieved] if by_rank else sieved)


def _save_npy(path: Path, raster: Raster, scratch: ScratchRaster) -> None:
    shape = (raster.grid.rows, raster.grid.cols, *(() if raster.categories else (len(raster.names),)))
    header = {"descr": raster.dtype.str, "fortran_order": False, "shape": tuple(map(int, shape))}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for row in range(raster.grid.rows):
            file.write(scratch.row(row).tobytes())


_SAVERS: dict[str, Callable[[Path, Raster, ScratchRaster], None]] = {
    **dict.fromkeys(GEOTIFF, geotiff.save),
    **dict.fromkeys(ENVI, envi.save),
    ".png": picture.save,
    ".gpkg": vectors.save,
    ".npy": _save_npy,
}
