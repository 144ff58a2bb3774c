"""Which files make up each image of a campaign: from a list, a glob, a folder or a table."""

import glob
import logging
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hsizoo.errors import InputError, Setting
from hsizoo.io.raster.envi import DATA_SUFFIXES
from hsizoo.io.raster.formats import CONTAINERS, SELF_DESCRIBING, existing_file
from hsizoo.io.tables.csv_table import CsvTable, plain_text
from hsizoo.io.vector.features import is_vector

Paths = str | Path | Sequence[str | Path]

_PICTURES = (".png", ".jpg", ".jpeg", ".bmp")  # beside cubes, these are previews
_RASTERS = {*CONTAINERS, *SELF_DESCRIBING, *DATA_SUFFIXES} - {""}

log = logging.getLogger(__name__)

# The roles of the files that may come with a cube are labels, white, dark, mask and exclude.
_ROLE_HEADING = re.compile(r"(label|white|dark|mask|exclude)s?([ _-]?(ref|reference|file|path))?", re.IGNORECASE)


def names_several(given: Paths) -> bool:
    """Whether this is a list, a glob or a folder, however many files it turns out to hold."""
    if not isinstance(given, str | Path):
        return True
    path = Path(given).expanduser()
    return path.is_dir() or (not path.exists() and bool(re.search(r"[*?[]", str(given))))


def list_files(given: Paths, *, labels: bool = False) -> list[Path]:
    """A list keeps its order. A folder or a glob gives one file for each cube or, if `labels`, for each label file."""
    if not isinstance(given, str | Path):
        if not isinstance(given, Sequence) or not given:
            raise InputError(f"Expected a file, a folder, a glob or a list of them, not {given!r}.")
        return [file for each in given for file in list_files(str(each), labels=labels)]
    path = Path(given).expanduser()
    if not names_several(path):
        return [path]
    found = path.iterdir() if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    files = [file for file in found if not file.name.startswith(".") and not file.is_dir()]
    chosen = _main_files(files, labels) or ([] if path.is_dir() else files)
    if not chosen:
        wanted = "label file or mask" if labels else "cube"
        raise InputError(f"The folder {path} holds no {wanted}." if path.is_dir() else f"No file matches {path}.")
    return sorted(chosen, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), str(file).casefold()))


def _main_files(files: list[Path], labels: bool) -> list[Path]:
    """Without sidecars and previews. An ENVI header counts only where its data file is not among them."""
    kinds = _RASTERS if labels else _RASTERS - set(_PICTURES)
    main = [file for file in files if file.suffix.lower() in kinds or (labels and is_vector(file))]
    described = {str(name).casefold() for file in main for name in (file, file.with_suffix(""))}
    headers = [file for file in files if file.suffix.lower() == ".hdr"]
    return main + [file for file in headers if str(file.with_suffix("")).casefold() not in described]


def stem(file: Path) -> str:
    """'line' for line.tif, line.img.hdr and line.bsq.gz."""
    bare = Path(file.stem)
    return bare.stem if file.suffix.lower() in (".hdr", ".gz") and bare.suffix.lower() in _RASTERS else file.stem


def image_names(files: Sequence[Path]) -> list[str]:
    """The files' stems. Where those repeat, their folders or their extensions are added."""
    options = []
    for file in files:
        folders = file.absolute().parts[1:-1]
        longer = ["_".join([*folders[-depth:], stem(file)]) for depth in range(1, len(folders) + 1)]
        options.append([stem(file), *longer])
    by_stem: dict[str, list[int]] = {}
    for number, own in enumerate(options):
        by_stem.setdefault(own[0].casefold(), []).append(number)
    names = [files[number].name.replace(".", "_") for number in range(len(files))]
    for numbers in by_stem.values():
        for candidates in zip(*(options[number] for number in numbers), strict=False):
            if len({name.casefold() for name in candidates}) == len(numbers):
                for number, name in zip(numbers, candidates, strict=True):
                    names[number] = name
                break
    counts = Counter(name.casefold() for name in names)
    return [name if counts[name.casefold()] == 1 else f"{name}_{n}" for n, name in enumerate(names, 1)]


def pair(cubes: Sequence[Path], others: Sequence[Path], *, in_order: bool = False) -> list[Path | None]:
    """For each cube, the one of `others` that shares its name. Each of those must find a cube.

    Letter case, punctuation and leading zeros do not count, nor do words that all the files on one side have and
    none on the other, so scan_01.hdr pairs with 1_labels.png. With `in_order`, names that say nothing are allowed.
    """
    ours, theirs = image_names(cubes), image_names(others)
    keys: list[list[object]] = [list(ours), list(theirs)]
    if not set(theirs) <= set(ours):
        words = [[_words(name) for name in names] for names in (ours, theirs)]
        keys = [_distinguishing_words(words[0], words[1]), _distinguishing_words(words[1], words[0])]
    counts = Counter(keys[0])
    if in_order and len(cubes) == len(others) and counts.keys().isdisjoint(keys[1]):
        return list(others)
    partners: dict[object, Path] = {}
    for key, file in zip(keys[1], others, strict=True):
        if counts[key] != 1 or key in partners:
            fault = "has no cube of the same name" if not counts[key] else "cannot be paired with one cube by its name"
            raise InputError(
                f"{file} {fault}. Rename or remove it, or list the pairs in a table (", Setting("data.table"), "=)."
            )
        partners[key] = file
    return [partners.get(key) for key in keys[0]]


def _words(name: str) -> list[str]:
    return [word.lstrip("0") for word in re.findall(r"\d+|[^\W\d_]+", name.casefold())]


def _distinguishing_words(names: list[list[str]], others: Collection[list[str]]) -> list[object]:
    """Each name's words, without those that all these names have and none of the `others`."""
    common = set(names[0]).intersection(*names).difference(*others)
    return [tuple(word for word in words if word not in common or not word.isalpha()) for words in names]


@dataclass(frozen=True)
class ImageFiles:
    name: str
    cube: Path
    files: Mapping[str, Path]  # by role
    attributes: Mapping[str, str | None] = field(default_factory=dict)  # its row of the table
    where: str = ""  # that row, in words


def without_waived(given: Mapping[str, Paths | None]) -> tuple[dict[str, Paths | None], tuple[str, ...]]:
    """`false` in place of a file says that none is needed. Cubes that need no white reference need no dark one."""
    waived = [role for role, paths in given.items() if str(paths).casefold() == "false"]
    files = {role: None if role in waived else paths for role, paths in given.items()}
    return files, (*waived, "dark") if "white" in waived else tuple(waived)


def list_entries(cubes: Paths, given: Mapping[str, Paths | None]) -> list[ImageFiles]:
    """`given` has for each role one file for all the cubes, or several that pair with them by name."""
    files = list_files(cubes) if names_several(cubes) else [existing_file(str(cubes))]
    listed = _listed(given)
    if names_several(cubes):  # labels and references often lie in the cubes' own folder
        taken = {_identity(file) for each in listed.values() for file in each}
        files = [file for file in files if _identity(file) not in taken] or files
    partners = _partners(files, given, listed)
    entries = [ImageFiles(name, file, own) for name, file, own in zip(image_names(files), files, partners, strict=True)]
    _refuse_repeats(entries)
    return entries


def table_entries(table: CsvTable, given: Mapping[str, Paths | None], *, check_cubes: bool = True) -> list[ImageFiles]:
    """A row for each cube. Paths start at the table's folder. A role that has no column is taken from `given`."""
    cube = table.find("cube", "cubes")
    if cube is None:
        raise InputError(f"{table.path} needs a column called cube. It has {', '.join(table.columns)}.")
    headings = _role_headings(table)
    if both := [role for role in headings if given.get(role) is not None]:
        raise InputError(f"{table.path} has a column {both[0]}, so leave out the setting of that name.")

    def file(row: int, heading: str, check: bool = True) -> Path:
        if (text := table.columns[heading][row]) is None:
            raise InputError(f"{table.where(row)} names no file in the column {heading}.")
        path = table.path.parent / Path(text.replace("\\", "/")).expanduser()
        try:
            return existing_file(path) if check else path
        except InputError as error:
            raise InputError(f"{table.where(row)}: ", error) from None

    cubes = [file(row, cube, check_cubes) for row in range(len(table))]
    entries = []
    for row, (name, own) in enumerate(zip(image_names(cubes), _partners(cubes, given, _listed(given)), strict=True)):
        for role, heading in headings.items():
            cells = table.columns[heading]
            # One cube without its references would be in another unit than the rest.
            if cells[row] or (role in ("white", "dark") and any(cells)):
                own[role] = file(row, heading)
        attributes = {heading: plain_text(cells[row] or "") or None for heading, cells in table.columns.items()}
        entries.append(ImageFiles(name, cubes[row], own, attributes, table.where(row)))
    _refuse_repeats(entries)
    return entries


def _role_headings(table: CsvTable) -> dict[str, str]:
    """By role, the heading of its column. A column called label may hold classes, or else label files."""
    headings = {}
    for heading, cells in table.columns.items():
        if found := _ROLE_HEADING.fullmatch(heading):
            role = found[1].casefold()
            if role != "label" or heading.casefold() != role or all(map(_is_file_name, filter(None, cells))):
                headings[role.replace("label", "labels")] = heading
    return headings


def _is_file_name(text: str) -> bool:
    return bool(re.search(r"\.[a-z]\w{1,6}$", text, re.IGNORECASE))


def _listed(given: Mapping[str, Paths | None]) -> dict[str, list[Path]]:
    return {
        role: list_files(paths, labels=role not in ("white", "dark"))
        for role, paths in given.items()
        if paths is not None
    }


def _partners(
    cubes: Sequence[Path], given: Mapping[str, Paths | None], listed: Mapping[str, list[Path]]
) -> list[dict[str, Path]]:
    partners: list[dict[str, Path]] = [{} for _ in cubes]
    own_files = set(map(_identity, cubes))
    for role, files in listed.items():
        if len(files) == 1 and (len(cubes) == 1 or not names_several(given[role] or "")):
            paired: Sequence[Path | None] = [existing_file(files[0])] * len(cubes)
        else:
            files = [file for file in files if _identity(file) not in own_files] or files
            paired = pair(cubes, files, in_order=not isinstance(given[role], str | Path))
        alone = [cube for cube, file in zip(cubes, paired, strict=True) if file is None]
        if alone and role == "labels":
            log.warning("Cubes without a label file are only mapped: %s.", ", ".join(cube.name for cube in alone))
        elif alone and role != "exclude":
            raise InputError(f"{alone[0]} has no file of its name among those given as {role}.")
        for own, file in zip(partners, paired, strict=True):
            if file is not None:
                own[role] = file
    return partners


def _identity(file: Path) -> Path:
    """Equal for an ENVI header and its data file."""
    whole = file.resolve()
    return whole.with_suffix("") if whole.suffix.lower() in (".hdr", *DATA_SUFFIXES) else whole


def _refuse_repeats(entries: Sequence[ImageFiles]) -> None:
    seen = set()
    for entry in entries:
        file = _identity(entry.cube)
        if file in seen:
            raise InputError(f"{entry.where + ': ' if entry.where else ''}{entry.cube} is listed twice.")
        seen.add(file)
