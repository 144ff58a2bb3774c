"""The files of `predict` and `encode`: which cubes are read, where their outputs go, and which are finished."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hsizoo.engine.method import Method
from hsizoo.errors import InputError
from hsizoo.io.custom import ImageOpener
from hsizoo.io.tables.csv_table import read_table
from hsizoo.io.tables.manifest import ImageFiles, Paths, list_entries, names_several, table_entries, without_waived
from hsizoo.io.write import Cover
from hsizoo.io.write.atomic import BeforePlacing
from hsizoo.io.write.outputs import (
    LAYERS,
    MAPS,
    TABLES,
    already_exists,
    check_outputs,
    check_still_free,
    check_writable,
    existing_files,
    main_files,
)
from hsizoo.io.write.record import Entry, Record
from hsizoo.runs.matching import check_corrections

# The settings that name a raster for each cube, with the suffixes that each allows.
RASTERS = {"output": MAPS, "confidence": LAYERS, "probabilities": LAYERS, "novelty": LAYERS}


def is_several(cubes: Paths) -> bool:
    """Whether `input=` is a folder, a glob, a list or a table, however many cubes that turns out to hold."""
    return names_several(cubes) or Path(str(cubes)).suffix.lower() == ".csv"


def list_cubes(model: Method, cubes: Paths, companions: Mapping[str, Any]) -> list[ImageFiles]:
    """Each cube with its references and masks, which `companions` gives by role.

    Cubes that lack one that the model's training cubes had are refused.
    """
    given, waived = without_waived(companions)
    if is_several(cubes) and not names_several(cubes):
        entries = table_entries(read_table(str(cubes)), given, check_cubes=False)
    else:
        entries = list_entries(cubes, given)
    roles = {role.replace("exclude", "mask") for entry in entries for role in entry.files}
    check_corrections(model.info.corrections, {*roles, *waived})
    return entries


def image_opener(model: Method, **hints: Any) -> ImageOpener:
    """`hints` say what a cube's file does not, as in `open_cube`."""
    return ImageOpener(hints | {"bands": model.preprocess.bands})


class OutputFiles:
    """Where `predict` writes, and whether it may.

    The outputs of one cube follow the plain rule. Several cubes also get a record in the folder of their maps. By
    that, a repeated command skips what is finished and completes what is not. It replaces only unchanged outputs of
    the same `job`: the same model and settings and, for a cube's rasters, the same files.
    """

    def __init__(self, cubes: Paths, names: Mapping[str, str | Path | None], overwrite: bool) -> None:
        """`names` has the value of each setting that names an output."""
        if not names["output"]:
            raise InputError("Give output=, such as map.tif.")
        paths = {setting: Path(name).expanduser() for setting, name in names.items() if name}
        self.cubes, self.several, self.overwrite = cubes, is_several(cubes), overwrite
        self.tables = {setting: path for setting, path in paths.items() if setting not in RASTERS}
        self._rasters = {setting: path for setting, path in paths.items() if setting in RASTERS}
        if self.several:
            self._rasters = {setting: _pattern(setting, path) for setting, path in self._rasters.items()}
        self.folder = self._rasters["output"].parent
        self._record = Record(self.folder, "predict") if self.several else None

    def rasters(self, entry: ImageFiles) -> dict[str, Path]:
        """One cube's outputs, by setting."""
        if not self.several:
            return self._rasters
        return {setting: path.with_name(path.name.replace("*", entry.name)) for setting, path in self._rasters.items()}

    def check(self, entries: Sequence[ImageFiles], checkpoint: Iterable[Path], job: str) -> None:
        """Refuse, before the first cube is mapped, what would go wrong for all of them."""
        inputs = [*checkpoint, *(file for entry in entries for file in (entry.cube, *entry.files.values()))]
        rasters = [path for entry in entries for path in self.rasters(entry).values()]
        if isinstance(self.cubes, str | Path):
            source = Path(self.cubes).expanduser()
            inputs.append(source)
            if source.resolve() in {path.parent.resolve() for path in rasters}:
                raise InputError(f"The maps would be taken for cubes if they lay in {source}. Choose another folder.")
        check_outputs([*rasters, *self.tables.values()], inputs)
        self.check_tables(entries, job)

    def check_tables(self, entries: Sequence[ImageFiles], job: str) -> None:
        """Refuse to replace a table that holds more than the rows of these cubes."""
        for path in self.tables.values():
            self._check_free(path, TABLES, entries, job)

    def check_cube(self, entry: ImageFiles, inputs: Iterable[Path], job: str) -> None:
        """`inputs` are all the files of the opened cube, such as its header."""
        check_outputs([*self.rasters(entry).values(), *self.tables.values()], inputs)
        for setting, path in self.rasters(entry).items():
            self._check_free(path, RASTERS[setting], [entry], job)

    def areas_if_finished(self, entry: ImageFiles, job: str) -> Cover | None:
        """The classes' areas in this cube's map, if `job` has written all its outputs and they are unchanged."""
        if self._record is None or self.overwrite:
            return None
        for setting, path in self.rasters(entry).items():
            for file in main_files(path):
                found = self._record.find(file)
                if not (found and self._is_from(found, [entry], job) and found.facts.get("finished_as") == setting):
                    return None
                cover = Cover(*found.facts["cover"])
        return cover

    def before_placing(self, entries: Sequence[ImageFiles], job: str) -> BeforePlacing:
        """The last step of an output of these cubes: see that its place is still free, and list it in the record."""

        def check_and_record(files: Mapping[Path, Path]) -> None:
            if not self.overwrite:
                check_still_free(place for place in files if not (self._record and self._record.find(place)))
            if self._record:
                self._record.add(files, job, self._facts(entries))

        return check_and_record

    def record_finished(self, entry: ImageFiles, job: str, cover: Cover) -> None:
        if self._record:
            facts = self._facts([entry]) | {"cover": cover}
            for setting, path in self.rasters(entry).items():
                self._record.add({file: file for file in main_files(path)}, job, facts | {"finished_as": setting})

    def _check_free(self, path: Path, suffixes: Sequence[str], entries: Sequence[ImageFiles], job: str) -> None:
        check_writable(path, suffixes)
        if self.overwrite:
            return
        for file in existing_files(path):
            found = self._record and self._record.find(file)
            if not found:
                raise already_exists(file)
            if not self._is_from(found, entries, job):
                raise InputError(
                    f"{file} was made from another input, checkpoint or setting. Choose another name, or add "
                    "overwrite=true to replace it."
                )

    def _facts(self, entries: Sequence[ImageFiles]) -> dict[str, Any]:
        return {"cubes": [self._locations(entry) for entry in entries]}

    def _locations(self, entry: ImageFiles) -> list[str]:
        """A cube is known by either of two paths, since the maps may be moved with it or without it."""
        assert self._record
        return [self._record.name_of(entry.cube), entry.cube.absolute().as_posix()]

    def _is_from(self, output: Entry, entries: Sequence[ImageFiles], job: str) -> bool:
        """Whether this job made a recorded output, from no other cubes than `entries`."""
        present = {location for entry in entries for location in self._locations(entry)}
        return output.job == job and all(present.intersection(locations) for locations in output.facts["cubes"])


def _pattern(setting: str, path: Path) -> Path:
    """With several cubes, output=maps stands for maps/*.tif, where * is each cube's name."""
    if "*" in path.name:
        return path
    if not path.is_dir() and (path.suffix.lower() in RASTERS[setting] or path.exists()):
        raise InputError(f"With several cubes, {setting}= names a folder, or a pattern such as 'maps/*.png'.")
    return path / "*.tif"
