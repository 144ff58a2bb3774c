"""The objects that a config's groups describe."""

import functools
import gc
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.utils import get_class

from hsizoo.cli.launch import Settings
from hsizoo.cli.process import keep_freed_memory
from hsizoo.data.cache import CubeCache
from hsizoo.errors import InputError, settings_under
from hsizoo.io.benchmarks.catalog import CATALOG

if TYPE_CHECKING:
    from hsizoo.data.campaign import Campaign
    from hsizoo.data.splits.rules import SplitRule


READ_ALIKE = (
    *("keep", "variable", "band_axis", "nodata", "wavelengths", "specimen_pixels"),
    *("labels_variable", "column", "layer", "unlabelled", "ignore", "names"),
)


@functools.cache
def import_libraries() -> None:
    """Import torch and Lightning where the garbage collector never searches their objects, which all stay.

    That search would take a third of the time to start and stop, and be repeated after each job of a sweep.
    """
    keep_freed_memory()
    gc.disable()
    try:
        import_module("hsizoo.models")
        gc.freeze()
    finally:
        gc.enable()


def target(group: Settings) -> tuple[Any, Settings]:
    """The class that a group names, and its other settings."""
    settings = dict(group)
    name = settings.pop("_target_")
    try:
        return get_class(name), settings
    except ImportError as error:
        raise InputError(f"Cannot import {name}. If it is in a file of yours, add --import FILE.py.") from error


def code(settings: Settings) -> str | None:
    """The digest of the run's model, and of whatever else of the user's own code the command names."""
    from hsizoo.checkpoint.code import code_digest

    groups = [settings["model"], settings["split"], *(settings["trainer"].get("callbacks") or ())]
    modules = [target(group)[0].__module__ for group in groups]
    return code_digest([*modules, *(import_module(name).__name__ for name in settings.get("imports", ()))])


def split_rule(group: Settings) -> "SplitRule":
    rule, settings = target(group)
    try:
        return rule(**settings)
    except TypeError as error:
        raise InputError(f"The split settings are wrong: {error}") from error


def campaign(group: Settings, cache: CubeCache | None = None) -> "Campaign":
    """The scenes of a `data` group. Those that are in the `cache` are opened again only if a file has changed."""
    from hsizoo.io.benchmarks.load import load_scene
    from hsizoo.io.custom import open_campaign

    cache = cache or CubeCache()
    settings = {key: value for key, value in group.items() if key not in ("train_fraction", "train_mask", "test_mask")}
    key = repr([Path.cwd(), settings])
    opened, stamps_then = cache.find(key) or (None, None)
    if opened is None or stamps_then != stamps(opened, folders=True):
        if "cube" in settings:
            opened = open_campaign(**settings, cache=cache)
        else:
            opened = replace(load_scene(settings["name"], settings["root"]), cache=cache)
        cache.keep(key, (opened, stamps(opened, folders=True)))
    return opened


def test_campaign(settings: Settings, cache: CubeCache) -> "Campaign | None":
    """The scene under `test`. Files of one's own are read as those under `data` are, unless it says otherwise."""
    from inspect import signature

    from hsizoo.io.custom import open_campaign

    group = settings["test"]
    if not isinstance(group, dict):
        raise InputError(f"Give test.name={group or 'SCENE'} for a benchmark, or test.cube=... and test.labels=...")
    given = {key: value for key, value in group.items() if value is not None}
    if foreign := given.keys() - signature(open_campaign).parameters.keys() - {"root", "scale", "include_seen"}:
        raise InputError(f"There is no setting test.{min(foreign)}. It takes the settings of data=custom.")
    files = {key: value for key, value in given.items() if key not in ("root", "scale", "include_seen")}
    if not given:
        return None
    if files.keys() == {"name"}:
        return campaign({"name": str(files["name"]), "root": given.get("root", settings["data"].get("root"))}, cache)
    if files.get("name") in CATALOG:
        raise InputError(f"test.name={files['name']} is a benchmark. To test on files of your own, add test.name=null.")
    shared = {key: settings["data"][key] for key in READ_ALIKE if key in settings["data"]}
    with settings_under("test"):
        return campaign({"cube": None} | shared | files, cache)


def stamps(opened: "Campaign", *, folders: bool = False) -> list[tuple[int, int]]:
    """What changes when one of a campaign's files does or, with `folders`, when another is put beside several."""
    paths = opened.files
    if folders and len(opened.images) > 1:
        paths += dict.fromkeys(file.parent for file in paths)
    return [(status.st_size, status.st_mtime_ns) for status in map(Path.stat, filter(Path.exists, paths))]
