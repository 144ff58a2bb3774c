"""Damage small files at random, and check that reading each ends in a result or an InputError.

Usage: python -m tests.fuzz [ROUNDS [SEED]]. It runs under a cap on memory, and on each file's time.
"""

import faulthandler
import logging
import random
import re
import resource
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hsizoo.errors import InputError
from hsizoo.io.raster import open_cube
from tests import exports, forms
from tests.exports import read_labels

MEMORY, SECONDS = 3 * 2**30, 20
CUBE = np.arange(1, 6 * 8 * 4 + 1, dtype=np.int16).reshape(6, 8, 4)
ODD = [
    b"",
    b"-1",
    b"0",
    b"1e308",
    b"nan",
    b"inf",
    b"9" * 12,
    b"9" * 400,
    b'"7"',
    b"null",
    b"[]",
    b"{",
    b"}",
    b"\xff\x00",
]
RICH_HEADER = {
    "map_info": "{UTM, 1.5, 2, 500000, 4480000, 20, 20, 16, North, WGS-84, units=Feet, rotation=25}",
    "wavelength": "{400, 500, 600, 700}",
    "band_names": "{400 nm, b, c, d}",
    "bbl": "{1, 0, 1, 1}",
    "data_gain_values": "{1, 2, 3, 4}",
    "reflectance_scale_factor": 100,
    "data_ignore_value": 3,
    "rpc_info": "{" + ", ".join(["1"] * 93) + "}",
}
# Those that hsizoo parses itself. h5py and GDAL answer for the insides of the rest.
CUBES = [
    partial(forms.envi, **RICH_HEADER),
    partial(forms.envi, map_info=None, geo_points="{1, 1, 40, -87, 9, 1, 40, -86, 1, 7, 39, -87}"),
    *(forms.FORMS[form] for form in ("envi_gzip", "tiff_pages", "npy", "npz", "mat")),
]


def damaged(content, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        words = [each.span() for each in re.finditer(rb"-?\d[\d.]*" if rng.random() < 0.6 else rb"\w+|\S", content)]
        start, end = rng.choice(words or [(0, 0)])
        changes = [rng.choice(ODD)] * 4 + [rng.randbytes(end - start), content[start : end + 40] * rng.choice([2, 300])]
        content = content[:start] + rng.choice(changes) + content[end:] if rng.random() < 0.9 else content[:end]
    return content


def read_cube(path):
    open_cube(path, label_shape=CUBE.shape[:2]).read(slice(0, 6), slice(0, 8))


def main(rounds=25, seed=0):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    logging.disable()
    warnings.simplefilter("ignore")
    rng, refused = random.Random(seed), 0
    cases = [(partial(write, array=CUBE), read_cube) for write in CUBES]
    cases += [(write, partial(read_labels, grid=exports.GRID)) for write in exports.EXPORTS.values()]
    for write, read in cases:
        with TemporaryDirectory() as folder:
            path = write(Path(folder))
            parts = {each: each.read_bytes() for each in sorted(Path(folder).iterdir())}
            for _ in range(rounds):
                part = rng.choice([path, *parts])
                part.write_bytes(content := damaged(parts[part], rng))
                faulthandler.dump_traceback_later(SECONDS, exit=True)
                try:
                    read(path)
                except InputError:
                    refused += 1
                except Exception as error:
                    error.add_note(f"{part.name} held {content[:2000]!r}")
                    raise
                part.write_bytes(parts[part])
    print(f"{refused} of {rounds * len(cases)} files were refused, and the others read.")


if __name__ == "__main__":
    faulthandler.enable()
    main(*map(int, sys.argv[1:]))
