"""Write a checkpoint's features of every pixel as a raster: an autoencoder's codes, or what any head reads.

hsizoo encode checkpoint=model.safetensors input=flight2.hdr output=codes.tif
"""

from hsizoo.checkpoint.sources import local_file
from hsizoo.cli import build
from hsizoo.cli.inputs import one_image
from hsizoo.cli.launch import Settings, launch
from hsizoo.cli.outputs import guard_outputs, named_outputs


def main(arguments: list[str]) -> None:
    launch("encode", job, arguments, __doc__)


def job(settings: Settings) -> None:
    build.import_libraries()
    from hsizoo.runs.predict import write_codes

    outputs = named_outputs(settings, {"output": "codes"})
    output = outputs[0].path
    model = build.saved_model(settings)
    image = one_image(settings, model)
    guard_outputs(settings, outputs, [*image.cube.files, local_file(settings["checkpoint"])])
    cube = model.match(image.cube, settings["scale"], settings["match"])
    pixels, width = write_codes(model, cube, output, progress=settings["progress"])
    print(f"{pixels:,} pixels encoded, from {cube.bands} bands to {width}. Wrote {output}")
