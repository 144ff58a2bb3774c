"""Time and memory of the sieve, `sample` and `assess` on a map of 20,000 x 20,000 pixels.

The map repeats a speckled one of Indian Pines, for timing only.
"""

import argparse
import csv
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from hsizoo.data.cube import Grid
from hsizoo.data.labels import Legend
from hsizoo.io.write import write_bands, write_map
from hsizoo.io.write.scratch import strips
from tests.forms import CRS, TRANSFORM


def repeated(writer, tile, grid):
    with writer as write:
        for rows in strips(grid):
            write(rows, slice(None), tile[np.arange(grid.rows)[rows] % len(tile)][:, np.arange(grid.cols) % len(tile)])


def write_sieved(folder, side, sieve):
    grid = Grid(side, side, CRS, tuple(TRANSFORM)[:6])
    repeated(
        write_map(folder / "map.tif", grid, Legend.of(range(1, 17)), sieve=sieve), np.load(folder / "tile.npy"), grid
    )


def main():
    # These import torch or scikit-learn, whose memory must not count in the process that sieves.
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    from tests.benchmarks.labelled import indian_pines
    from tests.benchmarks.measure import command, python

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=20_000)
    side = parser.parse_args().side
    cube, truth = indian_pines()
    model = LinearDiscriminantAnalysis().fit(cube[truth > 0], truth[truth > 0])
    chances = model.predict_proba(cube.reshape(truth.size, -1)).reshape(*truth.shape, -1)

    spent = [0]

    def show(name, cost):
        spent.append(os.times().children_user + os.times().children_system)
        print(f"{name:<24}{spent[-1] - spent[-2]:6.1f} s of CPU {cost[1]:6.0f} MB", flush=True)

    with TemporaryDirectory() as temporary:
        folder, grid = Path(temporary), Grid(side, side, CRS, tuple(TRANSFORM)[:6])
        np.save(folder / "tile.npy", chances.argmax(2))
        for sieve in (0, 20):
            call = f"write_sieved(Path({temporary!r}), {side}, {sieve})"
            show(f"writing, sieve={sieve}", python("-c", f"from tests.benchmarks.large_map import *; {call}"))
        class_map, points = f"map={folder / 'map.tif'}", folder / "points.csv"
        show("sample", command("sample", class_map, "n=1000", f"output={points}"))
        rows = list(csv.DictReader(points.read_text().splitlines()))
        with points.open("w", newline="") as file:
            csv.writer(file).writerows([rows[0], *((row | {"truth": row["map_id"]}).values() for row in rows)])
        show("assess", command("assess", class_map, f"reference={points}"))
        repeated(write_bands(folder / "sure.npy", grid, ["confidence"]), chances.max(2), grid)
        layers = f"confidence={folder / 'sure.npy'}", f"output={folder / 'next.csv'}"
        show("sample confidence=", command("sample", class_map, "n=100", *layers))


if __name__ == "__main__":
    main()
