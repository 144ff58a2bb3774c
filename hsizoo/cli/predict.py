"""Map cubes with a checkpoint, tile by tile.

hsizoo predict checkpoint=model.safetensors input=flight2.hdr output=map.tif
hsizoo predict checkpoint=model.safetensors input=flight2.tif output=map.png threshold=0.8 areas=areas.csv
hsizoo predict checkpoint=model.safetensors input=flight2.tif output=map.gpkg sieve=20
hsizoo predict checkpoint=model.safetensors input=lines output=maps    (a folder, a glob, a list or a table)
"""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hsizoo.cli import build
from hsizoo.cli.launch import Settings, launch
from hsizoo.io.write.tables import verdict
from hsizoo.text import printable

if TYPE_CHECKING:
    from hsizoo.runs.predict import MappedImage

OUTPUTS = ("output", "confidence", "probabilities", "novelty", "areas", "verdicts")


def main(arguments: list[str]) -> None:
    launch("predict", job, arguments, __doc__, OUTPUTS)


def job(settings: Settings) -> None:
    build.import_libraries()
    from hsizoo.runs.predict import predict
    from hsizoo.runs.predict_files import is_several

    if is_several(settings["input"]):
        _print_totals(list(predict(**settings, on_image=_print_one_of_several).values()))
    else:
        (image,) = predict(**settings).values()
        _print_the_only(image, [Path(settings[key]).expanduser() for key in OUTPUTS if settings[key]])


def _print_the_only(image: "MappedImage", written: list[Path]) -> None:
    _print_novelty(image)
    *classified, unclassified = image.cover.pixels
    others = {"unclassified": unclassified, "without data": image.without_data}
    notes = "".join(f", {count:,} {kind}" for kind, count in others.items() if count)
    print(f"{sum(classified):,} pixels classified{notes}. Wrote {', '.join(map(str, written))}")
    if image.is_specimen:
        print(printable(f"Verdict: {_verdict(image)}."))


def _print_one_of_several(image: "MappedImage") -> None:
    if not image.files:
        print(printable(f"{image.name}: no map, since the mask leaves none of it"))
    elif not image.finished_before:
        _print_novelty(image)
        print(printable(f"{image.name}: {_verdict(image)}"), flush=True)


def _print_totals(images: list["MappedImage"]) -> None:
    maps = [image.files["output"] for image in images if image.files]
    skipped = sum(image.finished_before for image in images)
    where = f" in {maps[0].parent}" if maps else ""
    before = f", {skipped:,} of them finished before" if skipped else ""
    print(f"{len(maps):,} of {len(images):,} cubes are mapped{where}{before}.")


def _print_novelty(image: "MappedImage") -> None:
    if (share := image.novel_share) is not None:
        print(printable(f"About {share:.0%} of {image.name} is unlike the training pixels (a novelty over 1)."))


def _verdict(image: "MappedImage") -> str:
    name, share = verdict(image.legend, np.array(image.cover.pixels))
    return f"{name}, {share:.1%} of {sum(image.cover.pixels):,} pixels"
