"""The cubes that `input=` names, each with its references and its mask."""

from pathlib import Path
from typing import TYPE_CHECKING

from hsizoo.cli.launch import Settings
from hsizoo.data.campaign import Image
from hsizoo.errors import InputError
from hsizoo.io.images import ImageOpener
from hsizoo.io.tables.csv_table import read_table
from hsizoo.io.tables.manifest import ImageFiles, list_entries, names_several, table_entries, without_waived

if TYPE_CHECKING:
    from hsizoo.engine.method import Method


ROLES = ("white", "dark", "mask", "exclude")


def is_many(settings: Settings) -> bool:
    """Whether the input is a folder, a glob, a list or a table."""
    return names_several(settings["input"]) or Path(settings["input"]).suffix.lower() == ".csv"


def input_entries(settings: Settings, model: "Method") -> list[ImageFiles]:
    """Refuses input that lacks what the model's training cubes had."""
    from hsizoo.runs.matching import check_corrections

    given, waived = without_waived({role: settings[role] for role in ROLES})
    if is_many(settings) and not names_several(settings["input"]):
        entries = table_entries(read_table(settings["input"]), given, check_cubes=False)
    else:
        entries = list_entries(settings["input"], given)
    roles = {role.replace("exclude", "mask") for entry in entries for role in entry.files}
    check_corrections(model.corrections, {*roles, *waived})
    return entries


def opener(settings: Settings, model: "Method") -> ImageOpener:
    hints = {key: settings[key] for key in ("variable", "band_axis", "nodata", "wavelengths")}
    return ImageOpener(hints | {"bands": model.preprocess.bands, "setting_prefix": ""})


def one_image(settings: Settings, model: "Method") -> Image:
    if is_many(settings):
        raise InputError(f"input= must be one cube here, not {settings['input']}.")
    images = opener(settings, model)
    image = images.open(input_entries(settings, model)[0])
    images.report_masks()
    return image
