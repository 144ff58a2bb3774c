"""`hsizoo predict` over a folder, a glob, a list or a table of cubes."""

import hashlib
import logging
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hsizoo.checkpoint.sources import local_file
from hsizoo.cli.inputs import ROLES, input_entries, opener
from hsizoo.cli.launch import Settings
from hsizoo.cli.outputs import claim_for_job, guard_outputs, named_outputs
from hsizoo.data.campaign import Image
from hsizoo.errors import InputError
from hsizoo.io.tables.manifest import ImageFiles
from hsizoo.io.write import Cover, check_outputs, write_areas
from hsizoo.io.write.outputs import KINDS
from hsizoo.io.write.tables import verdict, write_verdicts
from hsizoo.notices import once_each
from hsizoo.preprocessing.bands import InputSpec
from hsizoo.preprocessing.nodata import screened
from hsizoo.runs.fingerprint import fingerprint
from hsizoo.runs.ledger import Ledger
from hsizoo.text import printable

if TYPE_CHECKING:
    from hsizoo.engine.method import Method


TABLES = ("areas", "verdicts")  # one file for all the cubes; the other outputs are folders
_INERT = ("checkpoint", "input", "progress", "device", "overwrite", *ROLES, *TABLES)

MapOne = Callable[[Settings, "Method", Image], Cover]


def map_many(settings: Settings, model: "Method", kinds: Mapping[str, str], map_one: MapOne) -> None:
    """`kinds` are those of the outputs, by setting. `map_one` writes one cube's, and gives its pixels by class."""
    entries, images = input_entries(settings, model), opener(settings, model)
    rasters = {key: kind for key, kind in kinds.items() if key not in TABLES}
    jobs = [_own_settings(settings, entry, rasters) for entry in entries]
    folder = Path(jobs[0]["output"]).parent
    if model.of_specimens and not settings["verdicts"]:
        settings = settings | {"verdicts": folder / "verdicts.csv"}
    _guard(settings, entries, jobs, kinds)

    ledger, weights = Ledger(folder), _digest(model)
    done, failed, skipped = dict[str, dict[str, Any]](), [], 0
    with once_each(logging.getLogger(InputSpec.__module__)), once_each(logging.getLogger(screened.__module__)):
        for entry, own in zip(entries, jobs, strict=True):
            sources = [path.absolute() for path in (entry.cube, *entry.files.values())]
            job = fingerprint(
                {key: value for key, value in own.items() if key not in _INERT}, weights, sources, [*entry.files]
            )
            if not settings["overwrite"] and (facts := ledger.find(job)):
                done[entry.name], skipped = facts, skipped + 1
                continue
            try:
                image = images.open(entry)
                if images.last_is_masked_away:
                    stale = f"; {own['output']} is from before" if Path(own["output"]).exists() else ""
                    print(printable(f"{entry.name}: no map, since the mask leaves none of it{stale}"))
                    continue
                cover = map_one(own, model, image)
            except (InputError, OSError) as error:
                print(printable(f"hsizoo: {entry.cube} is not mapped. {error}"), file=sys.stderr)
                failed.append(str(entry.cube))
                continue
            done[entry.name], counts = cover._asdict(), np.array(cover.pixels)
            written = [path for path, _ in named_outputs(own, rasters)]
            ledger.record(job, [*image.cube.files, *written], done[entry.name])
            name, share = verdict(model.legend, counts)
            print(printable(f"{entry.name}: {name}, {share:.1%} of {counts.sum():,} pixels"), flush=True)
    images.report_masks()

    pixels = {name: np.array(facts["pixels"]) for name, facts in done.items()}
    if settings["areas"] and done:
        covers = {name: Cover(**facts) for name, facts in done.items()}
        write_areas(Path(settings["areas"]).expanduser(), model.legend, covers)
    if settings["verdicts"] and done:
        write_verdicts(Path(settings["verdicts"]).expanduser(), model.legend, pixels)
    before = f", {skipped:,} of them finished before" if skipped else ""
    print(f"{len(done):,} of {len(entries):,} cubes are mapped in {folder}{before}.")
    if failed:
        raise InputError(f"Not mapped, for the reasons above: {', '.join(failed)}.")


def _own_settings(settings: Settings, entry: ImageFiles, rasters: Mapping[str, str]) -> Settings:
    """Those of one cube. output=maps gives maps/NAME.tif, and output=maps/*.png gives maps/NAME.png."""
    own = settings | dict.fromkeys(TABLES)
    for key, kind in rasters.items():
        if settings[key]:
            path = Path(settings[key]).expanduser()
            if "*" not in path.name and not path.is_dir() and (path.suffix.lower() in KINDS[kind] or path.exists()):
                raise InputError(f"With several cubes, {key}= names a folder, or a pattern such as 'maps/*.png'.")
            pattern = path if "*" in path.name else path / "*.tif"
            own[key] = str(pattern.with_name(pattern.name.replace("*", entry.name)))
    return own


def _guard(settings: Settings, entries: list[ImageFiles], jobs: list[Settings], kinds: Mapping[str, str]) -> None:
    """What would go wrong for every cube stops the run before the first."""
    inputs = [
        local_file(settings["checkpoint"]),
        *(file for entry in entries for file in (entry.cube, *entry.files.values())),
    ]
    tables = named_outputs(settings, {key: kinds[key] for key in TABLES})
    rasters = [path for own in jobs for path, _ in named_outputs(own, kinds)]
    if isinstance(settings["input"], str):
        inputs.append(Path(settings["input"]).expanduser())
        if (read := inputs[-1].resolve()) in {path.parent.resolve() for path in rasters}:
            raise InputError(f"The maps would be taken for cubes if they lay in {read}. Choose another folder.")
    check_outputs([*rasters, *(path for path, _ in tables)], inputs)
    claim_for_job(rasters, by_folder=True)
    guard_outputs(settings, tables, [])


def _digest(model: "Method") -> str:
    """Tells one checkpoint from another, wherever it came from."""
    digest = hashlib.sha256(repr([model.name, dict(model.hparams), model.describe()]).encode())
    for tensor in model.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()
