"""A run's folder. `result.json` arrives last, so a folder that has one is complete. Nothing that was there is lost."""

import json
import logging
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import ZipFile, is_zipfile

import numpy as np
from filelock import FileLock

from hsizoo.errors import InputError
from hsizoo.io.write import write_map
from hsizoo.io.write.atomic import check_movable, keep_unplaced, staged
from hsizoo.io.write.outputs import reporting, sidecars, write_json
from hsizoo.io.write.record import Record
from hsizoo.io.write.tables import write_verdicts

if TYPE_CHECKING:
    from hsizoo.data.campaign import Campaign
    from hsizoo.runs.train import Run


log = logging.getLogger(__name__)

RESULT, MODEL, SPLIT = "result.json", "model.safetensors", "split.npz"
MAPS = "maps"  # holds a map for each image, if there are several
EARLIER = "earlier"  # holds what other settings left in the same folder

FAILED = "failed.txt"  # why a job of a sweep has no result


def check_folder(folder: Path, maps: Iterable[str], *, overwrite: bool = False) -> None:
    """Refuse a folder where the run's model, result or `maps` would replace a file of the user's, or an open one."""
    _, earlier = _earlier_run(folder)
    needed = [RESULT, MODEL, SPLIT, *maps]
    for name in needed:
        if (folder / name).is_dir():
            raise InputError(f"Cannot write {folder / name}: it is a folder.")
    if not overwrite and (foreign := _foreign_files(folder, needed)):
        raise InputError(
            f"{folder / foreign[0]} is not from a run of hsizoo. Choose another hydra.run.dir, or add overwrite=true "
            f"to move it into {EARLIER}/."
        )
    with reporting(folder):
        check_movable(folder / name for name in {*needed, *earlier})


@contextmanager
def staged_run(folder: Path, maps: Iterable[str]) -> Iterator[Path]:
    """Yield a place for a run's files. They then go into `folder`, whose earlier run is packed into earlier/.

    A picture or a table gets another name if a file of the user's has its own. The model, the result, the split and
    the `maps` keep theirs, since `check_folder` has made sure that they are free or may be packed.
    """
    with ExitStack() as until_placed, staged(folder / RESULT) as result_file:
        here = result_file.parent
        yield here
        until_placed.enter_context(locked(folder))
        fixed = _with_sidecars(folder, [RESULT, MODEL, SPLIT, *maps])
        for name in _foreign_files(folder, set(_files_in(here)) - fixed):
            renamed = (here / name).rename((here / name).with_stem(f"{Path(name).stem}.run"))
            log.warning("%s is not from a run, so this run's is called %s.", folder / name, renamed.name)
        result, coming = json.loads(result_file.read_bytes()), _files_in(here)
        write_json(result_file, result | {"files": [name for name in coming if name != RESULT]})
        try:
            _set_aside(folder, coming)
            Record(folder, "train").add({folder / name: here / name for name in coming}, result.get("fingerprint", ""))
        except OSError as error:
            raise keep_unplaced(here, folder / RESULT, error) from error


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Runs that end together take turns, so that the second finds the first whole and packs it."""
    lock = folder / ".lock"
    with FileLock(lock):
        yield
        with suppress(OSError):  # on Windows the library removes it
            lock.unlink()


def _files_in(folder: Path) -> list[str]:
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*") if file.is_file())


def _with_sidecars(folder: Path, names: Collection[str]) -> set[str]:
    return {*names, *(file.relative_to(folder).as_posix() for name in names for file in sidecars(folder / name))}


def _inside_folder(name: str) -> str:
    """A name from a result's `files`, changed if need be so that it cannot lead out of the run's folder."""
    return f"{MAPS}/{Path(name).name}" if name.startswith(f"{MAPS}/") else Path(name).name


def _earlier_run(folder: Path) -> tuple[str, set[str]]:
    """The fingerprint and the files of the run that ended here, even if some of them are gone or edited."""
    try:
        result = json.loads((folder / RESULT).read_bytes())
        return str(result.get("fingerprint", "")), {RESULT, *map(_inside_folder, result["files"])}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return "", set()


def _foreign_files(folder: Path, names: Iterable[str]) -> list[str]:
    """Those of `names` that are files of the user's.

    A finished run's files are packed together, edited or not, since that loses nothing. If a run was killed before
    its result was in place, or has lost it, only the files that the record lists as unchanged count as the run's.
    """
    (_, earlier), record = _earlier_run(folder), Record(folder, "train")
    taken = [name for name in names if name not in earlier and (folder / name).is_file()]
    return [name for name in taken if not record.find(folder / name)]


def _set_aside(folder: Path, coming: list[str]) -> None:
    """Pack an earlier run, and any other file about to be replaced, into earlier/.

    The overviews and statistics that a GIS has added to its maps go with it, or they would show in place of the new.
    """
    fingerprint, earlier = _earlier_run(folder)
    present = {name for name in _with_sidecars(folder, [*coming, *earlier]) if (folder / name).is_file()}
    if not present:
        return
    check_movable(folder / name for name in present)
    stem = Path(fingerprint[:12] or time.strftime("%Y-%m-%d-%H-%M-%S")).name
    archives = (folder / EARLIER / (f"{stem}.zip" if number == 1 else f"{stem}-{number}.zip") for number in count(1))
    archive = next(path for path in archives if not path.exists() or _holds(path, folder, present))
    with staged(archive) as partial, ZipFile(partial, "w", strict_timestamps=False) as packed:
        for name in present:
            packed.write(folder / name, name)
    log.warning("What %s held before is now in %s/%s.", folder, EARLIER, archive.name)
    for name in [RESULT, *present]:  # the result goes first, so that a kill leaves no run that looks complete
        (folder / name).unlink(missing_ok=True)


def _holds(archive: Path, folder: Path, names: set[str]) -> bool:
    """Whether an archive has just these files as they are, as it does after its run has been brought back."""
    if not is_zipfile(archive):
        return False
    with ZipFile(archive) as packed:
        return set(packed.namelist()) == names and all(packed.read(n) == (folder / n).read_bytes() for n in names)


def _read_result(folder: Path) -> dict[str, Any] | None:
    """The result of a finished run whose files are all there."""
    try:
        result = json.loads((folder / RESULT).read_text(encoding="utf-8"))
        return result if all((folder / name).exists() for name in result["files"]) else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def write_run(folder: Path, run: "Run", draw: Callable[[Path, "Run"], None], trained: "Run | None" = None) -> None:
    """`draw` adds the run's pictures to the folder that it is given. A cross-scene run was `trained` elsewhere."""
    from hsizoo.checkpoint.weights import save
    from hsizoo.evaluation.held_out import specimen_votes

    result, campaign = run.result, run.data.campaign
    with staged_run(folder, [names[0] for names in map_names(campaign).values()]) as here:
        run.model.info.summary = _shareable(trained or run)
        save(run.model, here / MODEL)
        maps = {name: (image, run.maps[image]) for image, names in map_names(campaign).items() for name in names}
        maps |= {rival_map(kind): (0, index) for kind, index in run.rival_maps.items()}
        for name, (image, index) in maps.items():
            with write_map(here / name, campaign.images[image].cube.grid, run.model.legend) as write:
                write(slice(0, len(index)), slice(0, index.shape[1]), index)
        np.savez_compressed(here / SPLIT, **_split_arrays(run, trained or run))
        if run.model.info.of_specimens and len(run.held_out):
            write_verdicts(here / "verdicts.csv", run.model.legend, *specimen_votes(campaign, run.held_out))
        draw(here, run)
        write_json(here / RESULT, result | {"labels_hash": campaign.labels_digest})


def map_names(campaign: "Campaign") -> dict[int, list[str]]:
    """By image, the files of a run's folder that hold its map. A list of spectra has none."""
    images = range(0 if campaign.samples.located else 1, len(campaign.images))
    if len(images) == 1:
        return {images[0]: ["map.tif", "map.png"]}
    return {image: [f"{MAPS}/{campaign.images[image].name}.tif"] for image in images}


def rival_map(classifier: str) -> str:
    return f"map_{classifier}.tif"


def _split_arrays(run: "Run", trained: "Run") -> dict[str, Any]:
    """Each set as rows, columns and legend positions. Under several folds, `train` is what the saved model had."""
    folds, test = trained.data.folds, run.held_out
    train = folds.splits[0].train if len(folds.splits) == 1 else folds.labelled
    arrays = {"class_ids": np.array(run.model.legend.ids), "predicted": test.predicted.astype(np.int16)}
    for name, pixels in {"train": train, "val": trained.validation.samples, "test": test.samples}.items():
        arrays |= {
            name: pixels.table.astype(np.int32),
            f"{name}_images": pixels.images,
            f"{name}_groups": pixels.groups,
        }
    if len(run.data.folds.splits) > 1:
        own = replace(train, mosaics=None)
        arrays |= {
            "test_folds": test.folds,
            "trains_in": np.stack([own.near(split.train, 0) for split in folds.splits]),
        }
    return arrays


def _shareable(run: "Run") -> dict[str, Any]:
    """What a checkpoint says of its training. Checkpoints are shared, so it holds no path and no digest of the cube."""
    result, rule = run.result, run.data.rule
    saved = result["saved_model"]
    kept = "metrics", "leakage", "folds", "specimens", "refit", "scores_belong_to", "versions"
    numbers = {name: value for name, value in vars(rule).items() if isinstance(value, int | float)}
    scene = {key: result["scene"][key] for key in ("name", "shape")}
    return {key: result[key] for key in kept if key in result} | {
        "scene": scene | {"images": len(run.data.campaign.labelled_images)},
        "pixels": result["pixels"] | {"train": saved["pixels"]},
        "parameters": saved["parameters"],
        "epochs": saved["epochs"],
        "split": {"rule": type(rule).__name__, **numbers},
    }


def find_finished(
    folder: Path, fingerprint: str, sweep_folder: Path | None = None, maps: Sequence[str] = ()
) -> dict[str, Any] | None:
    """The finished run with this fingerprint, brought into `folder` if it was set aside or had another number."""

    def same_run_in(place: Path) -> dict[str, Any] | None:
        result = _read_result(place)
        return result if result and result.get("fingerprint") == fingerprint else None

    if finished := same_run_in(folder):
        return finished
    for place in [folder, *(sweep_folder.glob("*/") if sweep_folder else [])]:
        archive = place / EARLIER / f"{fingerprint[:12]}.zip"
        if not same_run_in(place) and not archive.exists():
            continue
        with staged_run(folder, maps) as here, locked(place):  # that folder's own job may be packing it just now
            if same_run := same_run_in(place):
                for name in map(_inside_folder, (RESULT, *same_run["files"])):
                    (here / name).parent.mkdir(exist_ok=True)
                    shutil.copy(place / name, here / name)
            else:
                shutil.unpack_archive(archive, here)
        return _read_result(folder)
    return None
