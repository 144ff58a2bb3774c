"""Stream tiles into a class map or a stack of layers, in the format that the file's extension names."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

from hsizoo.data.cube import Grid
from hsizoo.data.labels import Legend
from hsizoo.io.write import envi, geotiff, marks, picture, vectors
from hsizoo.io.write.coding import MapCoding, categories
from hsizoo.io.write.outputs import ENVI, GEOTIFF, LAYERS, MAPS, check_target, replacing, reporting
from hsizoo.io.write.scratch import Raster, ScratchRaster, strips
from hsizoo.io.write.sieve import sieve_map
from hsizoo.io.write.tables import AreaCounter
from hsizoo.text import one_line

log = logging.getLogger(__name__)

Write = Callable[[slice, slice, np.ndarray], None]


@contextmanager
def write_map(
    path: str | Path,
    grid: Grid,
    legend: Legend,
    *,
    thresholded: bool = False,
    kind: str = "map",
    sieve: int = 0,
    tally: AreaCounter | None = None,
) -> Iterator[Write]:
    """Yield `write(rows, cols, index)`, for tiles of legend positions, NODATA and UNCLASSIFIED.

    The file appears when the block ends without an error. Pixels that were never written are nodata.
    Regions of fewer than `sieve` pixels then join their neighbours, and the finished map is added to `tally`.
    """
    coding = MapCoding.of(legend)
    raster = Raster(kind, grid, ["class"], coding.dtype, coding.nodata, categories(legend, thresholded))
    path = Path(path)
    with _stream(path, MAPS, raster) as scratch:
        yield reporting(path)(lambda rows, cols, index: scratch.write(rows, cols, coding.encode(index)))
        if sieve > 1:
            with reporting(path), TemporaryFile(dir=path.parent) as file:
                sieve_map(scratch, ScratchRaster(file, raster), grid, coding.nodata, sieve)
        if tally is not None:
            for rows in strips(grid):
                tally.add(rows, scratch.read(rows, slice(None))[..., 0], coding.nodata)


@contextmanager
def write_bands(path: str | Path, grid: Grid, names: Sequence[str], *, kind: str = "layers") -> Iterator[Write]:
    """As `write_map`, for rows x cols x len(names) tiles, stored as float32 with NaN for nodata."""
    raster = Raster(kind, grid, [one_line(name) for name in names], np.dtype(np.float32), np.nan)
    with _stream(Path(path), LAYERS, raster) as scratch:
        yield reporting(Path(path))(scratch.write)


@contextmanager
def _stream(path: Path, suffixes: Sequence[str], raster: Raster) -> Iterator[ScratchRaster]:
    check_target(path, suffixes)
    suffix = path.suffix.lower()
    with reporting(path):
        if suffix in ENVI:
            envi.georeference(raster.grid)  # refuses a grid that ENVI cannot state
        elif suffix == ".npy" and (raster.grid.transform or raster.grid.gcps or raster.grid.rpcs):
            log.warning("%s cannot hold the cube's georeference. A .tif can.", path)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Beside the output, as /tmp may be memory; and nameless, so that a killed run leaves nothing.
        file = TemporaryFile(dir=path.parent)  # noqa: SIM115
    try:
        with reporting(path):
            scratch = ScratchRaster(file, raster)
        yield scratch
        with replacing(path) as partial:
            _SAVERS[suffix](partial, raster, scratch)
    finally:
        with suppress(OSError):  # closing repeats a failed write, which has been reported
            file.close()


def _save_npy(path: Path, raster: Raster, scratch: ScratchRaster) -> None:
    shape = (raster.grid.rows, raster.grid.cols, *(() if raster.categories else (len(raster.names),)))
    fields = {"descr": raster.dtype.str, "fortran_order": False, "shape": tuple(map(int, shape))}
    rows = range(raster.grid.rows)
    # The header is a Python literal and allows no further key, so the mark is a comment.
    header = f"{fields} # {marks.KEY} = {marks.mark(raster.kind, map(scratch.row, rows))}"
    header += " " * (-(len(header) + 11) % np.lib.format.ARRAY_ALIGN) + "\n"
    with path.open("wb") as file:
        file.write(np.lib.format.magic(1, 0) + len(header).to_bytes(2, "little") + header.encode())
        for row in rows:
            file.write(scratch.row(row).tobytes())


_SAVERS: dict[str, Callable[[Path, Raster, ScratchRaster], None]] = {
    **dict.fromkeys(GEOTIFF, geotiff.save),
    **dict.fromkeys(ENVI, envi.save),
    ".png": picture.save,
    ".gpkg": vectors.save,
    ".npy": _save_npy,
}
