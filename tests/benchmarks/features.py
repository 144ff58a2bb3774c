"""The analyst's jobs beside rasterio and scikit-learn (peers.py), in a warm process and from a cold start.

The inputs are Indian Pines cut up and repeated with noise of their own, for timing only.
"""

import argparse
import contextlib
import csv
import io
import logging
import shutil
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.ndimage import median_filter
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from hsizoo import cli
from hsizoo.data.cube import Grid
from hsizoo.data.labels import Legend
from hsizoo.io.write import write_map
from tests import campaigns, forms
from tests.benchmarks import peers
from tests.benchmarks.labelled import indian_pines
from tests.benchmarks.measure import command, python

# The number of cubes, their side and the map's side.
SIZES = {"small": (12, 48, 500), "large": (5, 400, 5000)}


def write_campaign(folder, count, side):
    cube, truth = indian_pines()
    random, shapes, names = np.random.default_rng(0), [], []
    for number in range(count):
        part = np.ix_(*((start + np.arange(side)) % len(truth) for start in random.integers(len(truth), size=2)))
        values = cube[part].astype(np.int16) + random.integers(8, size=(side, side, 200), dtype=np.int16)
        centres = np.linspace(400, 2500, 200)
        campaigns.cube_file(folder / f"cubes/{number}.tif", values, campaigns.at(0, 1000 * number), centres)
        for top, left in random.permutation(list(np.ndindex(side // 4, side // 4)))[: 60 + side] * 4:
            if len(inside := np.unique(truth[part][top : top + 4, left : left + 4])) == 1 and inside[0]:
                shapes.append(campaigns.box(top, 1000 * number + left, top + 4, 1000 * number + left + 4))
                names.append(f"crop {inside[0]}")
    forms.vector(folder / "labels.gpkg", shapes, forms.CRS, label=names)


def speckled(side):
    cube, truth = indian_pines()
    model = LinearDiscriminantAnalysis().fit(cube[truth > 0], truth[truth > 0])
    tile = median_filter(model.predict(cube.reshape(truth.size, -1)).reshape(truth.shape), 3)
    return tile.astype(np.uint8)[np.ix_(*(np.arange(side) % len(tile),) * 2)]


def finish(source, output, sieve=0):
    """What `predict` does with its labels."""
    (ids,), _ = peers.read(source)
    grid = Grid(*ids.shape, forms.CRS, tuple(forms.TRANSFORM)[:6])
    with write_map(output, grid, Legend.of(range(1, 17)), sieve=sieve) as write:
        write(slice(None), slice(None), ids.astype(np.int16) - 1)


def fill_in(path):
    rows = list(csv.DictReader(Path(path).read_text().splitlines()))
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([rows[0], *((row | {"truth": row["map_id"]}).values() for row in rows)])


def jobs():
    """Each as its name, our command or call, the peer's call, and what it leaves."""
    train = "train data=custom data.cube=cubes data.labels=labels.gpkg trainer.enable_progress_bar=false"
    predict = "predict checkpoint=lda input=cubes output=maps progress=false"
    for model, peer in (("lda", "lda"), ("random_forest", "forest"), ("spreadnet", "forest")):
        ours = f"{train} model={model} hydra.run.dir={model}"
        yield f"Five folds and the maps, `{model}`", ours, ("folds", ".", peer, f"peer_{peer}"), [model]
    yield "A folder's maps, `lda`", predict, ("predict", "peer_lda", "cubes", "peer_maps"), ["maps"]
    with_novelty = "predict", "peer_lda", "cubes", "peer_maps", True
    yield "The same with `novelty=`", f"{predict} novelty=novelty", with_novelty, ["maps", "novelty"]
    yield "`sieve=20`", lambda: finish("map.tif", "a.tif", 20), ("sieve", "map.tif", "b.tif"), []
    yield "Polygons", lambda: finish("a.tif", "a.gpkg"), ("polygons", "a.tif", "b.gpkg"), []
    yield "`sample`", "sample map=map.tif n=960 output=a.csv", ("sample", "map.tif", "b.csv"), ["a.csv"]
    fill_in("a.csv")
    yield "`assess`", "assess map=map.tif reference=a.csv", ("assess", "map.tif", "b.csv"), []


def seconds(call, *arguments):
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        assert not isinstance(code := call(*arguments), int) or not code
    return time.perf_counter() - started


def measure(ours, peer, outputs, cold):
    def afresh(run, *arguments):
        for output in filter(Path.exists, map(Path, outputs)):
            if output.is_dir():
                shutil.rmtree(output)
            else:
                output.unlink()
        return run(*arguments)

    name, *arguments = peer
    call = (ours,) if callable(ours) else (cli.main, ours.split())
    pairs = [(afresh(seconds, *call), seconds(getattr(peers, name), *arguments))]
    if cold and not callable(ours):
        program = f"import sys; sys.path += [{str(Path(peers.__file__).parent)!r}]; import peers"
        pairs.append((afresh(command, *ours.split())[0], python("-c", f"{program}; peers.{name}(*{arguments})")[0]))
    return [f"{one:.2f} | {other:.2f} | {other / one:.1f}x" for one, other in pairs] + [" | | "] * (2 - len(pairs))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", default=list(SIZES), choices=SIZES)
    parser.add_argument("--warm-only", action="store_true")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| Job | Input | Warm: ours, s | Peer, s | Gain | Cold: ours, s | Peer, s | Gain |\n|---|---|" + "--:|" * 6)
    for size in ["warm-up", *options.sizes]:
        count, side, map_side = SIZES.get(size, (6, 48, 200))
        with TemporaryDirectory() as folder, contextlib.chdir(folder):
            write_campaign(Path(), count, side)
            forms.raster(Path(), speckled(map_side), "map.tif", compress="deflate")
            for name, *job in jobs():
                cells = measure(*job, cold=size in SIZES and not options.warm_only)
                if size in SIZES:
                    print("|", " | ".join([name, size, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
