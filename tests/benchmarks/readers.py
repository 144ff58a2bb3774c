"""Reading speed and peak memory of each format, beside a plain windowed rasterio read.

Usage: python -m tests.benchmarks.readers [ROWS]. The scene is ROWS x 3200 x 200 int16; 3200 rows are 4.1 GB.
"""

import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import rasterio

from hsizoo.io.raster import open_cube
from tests import forms

COLS, BANDS, STRIP = 3200, 200, 64
PROFILES = {
    "bsq.img": {"driver": "ENVI", "interleave": "bsq"},
    "bil.img": {"driver": "ENVI", "interleave": "bil"},
    "bip.img": {"driver": "ENVI", "interleave": "bip"},
    "pixel.tif": {"interleave": "pixel"},
    "band.tif": {"interleave": "band"},
    "tiled-deflate.tif": {"tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "yes"},
}
WINDOWS = {"strips": (8, COLS), "tiles": (128, 128)}


def write(path, rows):
    strip = np.random.default_rng(0).integers(0, 4000, (STRIP, COLS, BANDS), np.int16)
    tops = range(0, rows, STRIP)
    if path.suffix == ".npy":
        with path.open("wb") as file:
            header = {"descr": "<i2", "fortran_order": False, "shape": (rows, COLS, BANDS)}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(strip.data for _ in tops)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            cube = file.create_dataset("cube", (rows, COLS, BANDS), np.int16, chunks=(STRIP, STRIP, 50))
            for top in tops:
                cube[top : top + STRIP] = strip
    else:
        profile = {"crs": forms.CRS, "transform": forms.TRANSFORM} | PROFILES[path.name]
        by_band = strip.transpose(2, 0, 1).copy()
        with rasterio.open(path, "w", width=COLS, height=rows, count=BANDS, dtype="int16", **profile) as file:
            for top in tops:
                file.write(by_band, window=((top, top + STRIP), (0, COLS)))


def measure(path, rows, size, plain):
    if plain:
        dataset = rasterio.open(path)

        def read(down, across):
            values = dataset.read(window=((down.start, down.stop), (across.start, across.stop)))
            return values.transpose(1, 2, 0).astype(np.float32, order="C")
    else:
        read = open_cube(path, label_shape=(rows, COLS)).read
    start = time.perf_counter()
    for top in range(0, rows, size[0]):
        for left in range(0, COLS, size[1]):
            read(slice(top, min(top + size[0], rows)), slice(left, left + size[1]))
    speed = rows * COLS / (time.perf_counter() - start)
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    return f"{speed:>10,.0f} px/s {peak / 1024:>5.0f} MB"


def main(rows=256, names=(*PROFILES, "scene.npy", "chunked.h5")):
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, name)
            write(path, rows)
            runs = {label: (size, False) for label, size in WINDOWS.items()}
            if name in PROFILES:
                runs["plain strips"] = (WINDOWS["strips"], True)
            results = []
            for label, run in runs.items():
                # A process of its own, so that the peak is this run's.
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    results.append(f"{label} {pool.submit(measure, path, rows, *run).result()}")
            print(f"{name:<18}", " | ".join(results), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
