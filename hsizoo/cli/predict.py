"""Map cubes with a checkpoint, tile by tile.

hsizoo predict checkpoint=model.safetensors input=flight2.hdr output=map.tif
hsizoo predict checkpoint=model.safetensors input=flight2.tif output=map.png threshold=0.8 areas=areas.csv
hsizoo predict checkpoint=model.safetensors input=flight2.tif output=map.gpkg sieve=20
hsizoo predict checkpoint=model.safetensors input=lines output=maps    (a folder, a glob, a list or a table)
"""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hsizoo.checkpoint.sources import local_file
from hsizoo.cli import build
from hsizoo.cli.inputs import is_many, one_image
from hsizoo.cli.launch import Settings, launch
from hsizoo.cli.outputs import guard_outputs, named_outputs
from hsizoo.cli.predict_many import map_many
from hsizoo.data.campaign import Image
from hsizoo.io.labels.colours import recoloured
from hsizoo.io.write import Cover
from hsizoo.io.write.tables import verdict, write_verdicts
from hsizoo.text import printable

if TYPE_CHECKING:
    from hsizoo.engine.method import Method


OUTPUTS = {
    "output": "map",
    "confidence": "confidence",
    "probabilities": "probabilities",
    "novelty": "novelty",
    "areas": "areas",
    "verdicts": "verdicts",
}


def main(arguments: list[str]) -> None:
    launch("predict", job, arguments, __doc__)


def job(settings: Settings) -> None:
    build.import_libraries()
    model = build.saved_model(settings)
    model.legend = recoloured(model.legend, settings["colours"], "colours")
    if is_many(settings):
        map_many(settings | {"progress": False}, model, OUTPUTS, map_image)
        return
    image = one_image(settings, model)
    counts, grid = np.array(map_image(settings, model, image).pixels), image.cube.grid
    if settings["verdicts"]:
        write_verdicts(Path(settings["verdicts"]).expanduser(), model.legend, {image.name: counts})
    rest = {"unclassified": counts[-1], "without data": grid.rows * grid.cols - counts.sum()}
    notes = "".join(f", {count:,} {kind}" for kind, count in rest.items() if count)
    written = ", ".join(str(path) for path, _ in named_outputs(settings, OUTPUTS))
    print(f"{counts[:-1].sum():,} pixels classified{notes}. Wrote {written}")
    if model.of_specimens:
        name, share = verdict(model.legend, counts)
        print(printable(f"Verdict: {name}, {share:.1%} of {counts.sum():,} pixels."))


def map_image(settings: Settings, model: "Method", image: Image) -> Cover:
    """Write one cube's outputs."""
    from hsizoo.runs.predict import Outputs, write_prediction

    guard_outputs(settings, named_outputs(settings, OUTPUTS), [*image.cube.files, local_file(settings["checkpoint"])])
    keys = "output", "confidence", "probabilities", "areas", "novelty"
    outputs = Outputs(*(settings[key] and Path(settings[key]).expanduser() for key in keys))
    cube = model.match(image.cube, settings["scale"], settings["match"])
    cover = write_prediction(model, cube, outputs, **{key: settings[key] for key in ("threshold", "sieve", "progress")})
    if model.novelty and (share := model.novelty.share(cube)) is not None:
        print(printable(f"About {share:.0%} of {image.name} is unlike the training pixels (a novelty over 1)."))
    return cover
