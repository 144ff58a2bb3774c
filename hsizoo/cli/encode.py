"""Write a checkpoint's features of every pixel as a raster: an autoencoder's codes, or what any head reads.

hsizoo encode checkpoint=model.safetensors input=flight2.hdr output=codes.tif
"""

from hsizoo.cli import build
from hsizoo.cli.launch import Settings, launch


def main(arguments: list[str]) -> None:
    launch("encode", job, arguments, __doc__, ["output"])


def job(settings: Settings) -> None:
    build.import_libraries()
    from hsizoo.runs.predict import encode

    pixels, bands, features = encode(**settings)
    print(f"{pixels:,} pixels encoded, from {bands} bands to {features}. Wrote {settings['output']}")
