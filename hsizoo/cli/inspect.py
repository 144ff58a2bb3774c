"""Describe a checkpoint, a cube, a label file or a scene of the catalog.

hsizoo inspect model.safetensors        (or a run's folder, an https URL, hf://user/repo)
hsizoo inspect farm.hdr
hsizoo inspect fields.gpkg
hsizoo inspect indian_pines
"""

import argparse

from hsizoo.checkpoint.header import is_safetensors, open_checkpoint
from hsizoo.checkpoint.sources import FILE, is_remote, local_file
from hsizoo.errors import check_choice
from hsizoo.io.benchmarks.catalog import CATALOG
from hsizoo.io.raster.formats import existing_file
from hsizoo.reports.inspect.checkpoint import describe_checkpoint
from hsizoo.reports.inspect.contents import describe_benchmark, describe_file, describe_list

CHECKPOINTS = (".safetensors", ".ckpt", ".pt", ".pth")  # the last three only to be refused with the reason


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "hsizoo inspect", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", metavar="FILE", help="a path, a URL or a scene's name")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE", help="data.root=FOLDER or data.layer=NAME")
    given = parser.parse_args(arguments)
    settings = dict(setting.partition("=")[::2] for setting in given.settings)
    for key in settings:
        check_choice("A setting of inspect", key, ("data.root", "data.layer"))
    print(describe(given.source.removeprefix("checkpoint="), settings.get("data.root"), settings.get("data.layer")))


def describe(source: str, root: str | None, layer: str | None) -> str:
    if not is_remote(source):
        path = local_file(source)
        if source in CATALOG and not path.is_file():
            return describe_benchmark(source, root)
        if path.name != FILE and path.suffix.lower() not in CHECKPOINTS and not is_safetensors(existing_file(path)):
            return describe_list(path) or describe_file(path, layer)
    with open_checkpoint(source) as header:
        return describe_checkpoint(header)
