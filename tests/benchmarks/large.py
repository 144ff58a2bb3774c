"""Training on and mapping a scene of 4 GB through the command line. Indian Pines is tiled, for timing only."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio

import hsizoo
from tests.benchmarks.measure import command
from tests.forms import CRS, TRANSFORM

FORMATS = {"envi": ("ENVI", "scene.img"), "geotiff": ("GTiff", "scene.tif")}
COPIES = 22  # across, and down in the full scene: 3190 x 3190 x 200 values of two bytes


def write_scene(folder, kind, copies_down):
    scene = hsizoo.load_scene("indian_pines")
    strip = np.tile(scene.cube.read().astype(np.uint16).transpose(2, 0, 1), (1, 1, COPIES))
    bands, rows, cols = strip.shape
    driver, name = FORMATS[kind]
    size = {"height": rows * copies_down, "width": cols, "count": bands, "dtype": "uint16"}
    with rasterio.open(folder / name, "w", driver, crs=CRS, transform=TRANSFORM, **size) as file:
        for copy in range(copies_down):
            file.write(strip, window=((copy * rows, (copy + 1) * rows), (0, cols)))
    labels = np.tile(scene.labels.index + 1, (copies_down, COPIES))
    scattered = np.random.default_rng(0).random(labels.shape) < 5000 / np.count_nonzero(labels)
    np.save(folder / "labels.npy", labels * scattered)
    return folder / name, labels.size


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--formats", nargs="+", default=FORMATS, choices=FORMATS)
    parser.add_argument("--copies", nargs="+", type=int, default=[2, COPIES], help="of Indian Pines, downwards")
    options = parser.parse_args()
    for kind in options.formats:
        for copies_down in options.copies:
            with TemporaryDirectory() as temporary:
                folder = Path(temporary)
                cube, pixels = write_scene(folder, kind, copies_down)
                data = "data=custom", f"data.cube={cube}", f"data.labels={folder / 'labels.npy'}"
                fit = command(
                    "train",
                    *data,
                    "model=hmd2",
                    "split=spatial",
                    "model.epochs=2",
                    "map=labels",
                    f"hydra.run.dir={folder}",
                )
                files = f"checkpoint={folder / 'model.safetensors'}", f"input={cube}", f"output={folder / 'all.tif'}"
                seconds, megabytes = command("predict", *files, "overwrite=true")
                print(
                    f"{kind:<8}{cube.stat().st_size / 1e9:.2f} GB: train {fit[0]:.0f} s, {fit[1]:.0f} MB; "
                    f"predict {seconds:.1f} s, {pixels / seconds:,.0f} pixels/s, {megabytes:.0f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
