"""The points that check a map: written with an empty column for the truth, and read back once it is filled in."""

import csv
import difflib
import logging
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.data.labels import MAX_CLASSES
from hsizoo.errors import InputError, settings_under
from hsizoo.evaluation.areas.class_map import ClassMap
from hsizoo.io.labels.files import class_column
from hsizoo.io.raster.formats import existing_file
from hsizoo.io.raster.planes import MISSING
from hsizoo.io.vector.features import is_vector, read_features
from hsizoo.io.vector.rasterize import in_pixels
from hsizoo.io.vector.shapes import Features
from hsizoo.io.write.envi import STAND_INS
from hsizoo.io.write.outputs import replacing
from hsizoo.io.write.vectors import to_map_coordinates, write_layer
from hsizoo.text import csv_text, one_line, printable

# The columns that `assess` reads. None has over 10 letters, so they survive being saved as a shapefile.
DESIGN = "design"  # how the point was chosen: STRATIFIED or SUGGESTED
STRATUM = "map_id"  # the value of the map that it was drawn from
STRATUM_PIXELS = "map_pixels"  # how many pixels of that map have the value
TRUTH = "truth"
STRATIFIED, SUGGESTED = "stratified random", "suggested"

log = logging.getLogger(__name__)

Class = int | str  # an id, or the name of a class that the map lacks
_NO_ANSWER = {"", "?", "-", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "unclassified", "no data", "nodata"}


def write_points(path: Path, class_map: ClassMap, rows: np.ndarray, cols: np.ndarray, design: str) -> None:
    """A point at the centre of each of these pixels."""
    import shapely
    from rasterio.warp import transform

    grid, ids = class_map.band.grid, class_map.ids_at(rows, cols)
    places, crs = to_map_coordinates(grid, np.column_stack([cols, rows]) + 0.5), grid.crs if grid.transform else None
    columns = {"point": np.arange(len(ids)) + 1, "x": places[:, 0], "y": places[:, 1]}
    if crs and class_map.counts.pixel_areas:  # a map of another planet has a CRS, but no longitudes on Earth
        degrees = np.round(transform(crs, "EPSG:4326", *places.T), 9)
        columns |= {"longitude": degrees[0], "latitude": degrees[1]}
        if path.suffix.lower() == ".geojson":
            places, crs = degrees.T, "EPSG:4326"
    elif path.suffix.lower() == ".geojson":
        raise InputError(f"GeoJSON needs longitudes and latitudes, which {class_map.band.path} lacks. Write a .gpkg.")
    as_text = csv_text if path.suffix.lower() == ".csv" else one_line
    columns |= {
        DESIGN: np.full(len(ids), design, object),
        STRATUM: ids,
        "map_class": np.array([as_text(class_map.name(id_)) for id_ in ids.tolist()], object),
        STRATUM_PIXELS: np.array([class_map.counts.pixels[id_] for id_ in ids.tolist()]),
        TRUTH: np.full(len(ids), None),
    }
    with replacing(path) as partial:
        if path.suffix.lower() != ".csv":
            write_layer(partial, shapely.points(places), columns, crs, shape_type="Point")
            return
        with partial.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([columns, *zip(*(values.tolist() for values in columns.values()), strict=True)])


def own_columns(features: Features) -> dict[str, list[Any]]:
    """The table under the headings that `sample` wrote, also if another program has changed their case or spacing."""
    return {re.sub(r"\W+", "_", key.strip().lower()): values for key, values in features.table.items()}


@dataclass(frozen=True, eq=False)
class ReferencePoints:
    """The points that lie on the map and have a true class."""

    rows: np.ndarray
    cols: np.ndarray
    mapped: np.ndarray  # ids
    truth: list[Class]
    # If `sample` drew them: each point's value in the map that it was drawn from, and that map's pixels by value.
    strata: np.ndarray | None
    stratum_pixels: dict[int, int]
    blank: int  # how many more have no true class
    off_map: int  # and how many more lie beyond the map or on its nodata


def read_reference(path: str | Path, class_map: ClassMap, column: str | None, layer: str | None) -> ReferencePoints:
    path = existing_file(path)
    if not is_vector(path):
        raise InputError(f"reference= takes a file of points, such as `hsizoo sample` writes, and {path} is none.")
    with settings_under(""):
        features = read_features(path, layer)
        table = features.table
        if SUGGESTED in own_columns(features).get(DESIGN, ()):
            raise InputError(
                f"The points of {path} were suggested for training, where the map is most doubtful. They are no "
                "probability sample, so they cannot assess it. Draw points without confidence= and novelty=."
            )
        has_truth = any(key.lower() == TRUTH for key in table)
        column = class_column(path, table, column or (TRUTH if has_truth else features.class_column))
        rows, cols = _pixels(features, class_map)
    mapped = class_map.ids_at(rows, cols)
    on_map = mapped != MISSING
    if not on_map.any():
        raise InputError(
            f"None of the {len(rows):,} points of {path} lies on a pixel of {class_map.band.path} that has data. "
            "Check that they belong together, and the CRS of both."
        )
    truth = _true_classes(path, column, table[column], class_map)
    used = on_map & np.array([each is not None for each in truth])
    if not used.any():
        raise InputError(f"No point of {path} on the map has its {column} filled in with a class name or id.")
    strata, stratum_pixels = _design(features, used)
    return ReferencePoints(
        rows[used],
        cols[used],
        mapped[used],
        [each for each, kept in zip(truth, used, strict=True) if kept and each is not None],
        strata,
        stratum_pixels,
        blank=int((on_map & ~used).sum()),
        off_map=int((~on_map).sum()),
    )


def _pixels(features: Features, class_map: ClassMap) -> tuple[np.ndarray, np.ndarray]:
    """Each point's row and column, or -1 for a feature without a place."""
    import shapely

    if (shapely.get_num_coordinates(features.shapes) > 1).any():
        raise InputError(
            f"{features.path} holds polygons or lines. Areas need single points drawn at random, such as "
            "`hsizoo sample` writes. To score a model on polygons, use `hsizoo evaluate`."
        )
    places, owners = shapely.get_coordinates(in_pixels(features, class_map.band.grid), return_index=True)
    pixels = np.full((len(features), 2), -1)
    pixels[owners] = np.floor(np.nan_to_num(places, nan=-1).clip(-1, 2**31))
    return pixels[:, 1], pixels[:, 0]


def _design(features: Features, used: np.ndarray) -> tuple[np.ndarray | None, dict[int, int]]:
    """The strata of the `used` points, and the pixels in each stratum, if `sample` drew them."""
    path, table = features.path, own_columns(features)
    if not {STRATUM, STRATUM_PIXELS} <= table.keys():
        return None, {}
    drawn = np.array([value is not None for value in table[STRATUM_PIXELS]])
    if added := (used & ~drawn).sum():
        raise InputError(f"{added:,} points were added to the sample in {path}. They are not random, so remove them.")
    try:
        strata, pixels = ([_whole(value) for value in compress(table[key], drawn)] for key in (STRATUM, STRATUM_PIXELS))
    except ValueError:
        raise InputError(f"The {STRATUM} and {STRATUM_PIXELS} of {path} have been changed.") from None
    if len(set(zip(strata, pixels, strict=True))) > len(set(strata)):
        raise InputError(f"{path} mixes samples of different maps. Assess with one of them.")
    return np.array(strata)[used[drawn]], dict(zip(strata, pixels, strict=True))


def _whole(value: Any) -> int:
    """A spreadsheet may have put marks between the thousands."""
    text = str(value)
    return int(re.sub(r"\D", "", text) if re.fullmatch(r"\d{1,3}(\D\d{3})+", text) else _key(text))


def _key(value: Any) -> str:
    """One spelling for each class, however it was typed (3.0 for 3) or stored in a CSV or an ENVI header."""
    text = " ".join(str("" if value is None else value).split()).casefold().removeprefix("'")
    return re.sub(r"^(-?\d+)[.,]0*$", r"\1", text).translate(STAND_INS)


def _true_classes(path: Path, column: str, values: Sequence[Any], class_map: ClassMap) -> list[Class | None]:
    """None where there is no answer."""
    ids = sorted({*class_map.counts.pixels, *class_map.names})
    classes = [id_ for id_ in ids if not class_map.is_unclassified(id_)]
    names = Counter(_key(class_map.name(id_)) for id_ in classes)
    no_class = [*class_map.nodata, *set(ids) - set(classes)]
    meaning: dict[str, Class | None] = dict.fromkeys([*_NO_ANSWER, *map(_key, no_class)])
    by_name = {_key(class_map.name(id_)): id_ for id_ in classes}
    meaning |= {str(id_): id_ for id_ in classes} | by_name
    keys = list(map(_key, values))
    if shared := [key for key in keys if names[key] > 1]:
        raise InputError(f"Several classes of the map are called '{shared[0]}'. Fill in {column} with their ids.")

    foreign = {key: value for key, value in zip(keys, values, strict=True) if key not in meaning}
    listed = ", ".join(f"'{value}'" for value in list(foreign.values())[:8]) + (", ..." if len(foreign) > 8 else "")
    answers = [key for key in keys if key in foreign or meaning[key] is not None]
    if sum(key in foreign for key in answers) > len(answers) / 2 or len(foreign) > MAX_CLASSES:
        own = ", ".join(
            f"{id_} ({class_map.name(id_)})" if id_ in class_map.names else str(id_) for id_ in classes[:30]
        )
        raise InputError(
            f"The {column} of {path} holds classes that the map does not know: {listed}. The map's are {own}. "
            "Use those, pick another column=, or name the ids, as in 'names={1:wheat,2:water}'."
        )
    for key, value in foreign.items():
        if re.fullmatch(r"-?\d+", key):
            meaning[key] = int(key)
        elif re.fullmatch(r"-?\d+[.;]\d+", key):
            raise InputError(f"The {column} of {path} holds {value}, which is no class id.")
        elif close := difflib.get_close_matches(key, list(names), 1, cutoff=0.8):
            meant = class_map.name(by_name[close[0]])
            raise InputError(
                f"The {column} of {path} holds '{value}', which the map does not know. Did you mean '{meant}'? "
                f"If it is a class of its own, add 'names={{{max(ids) + 1}:{value}}}'."
            )
        else:
            meaning[key] = str(value)
    if foreign:
        log.warning("The map lacks these classes of %s, so it is wrong wherever they lie: %s.", path, printable(listed))
    return [meaning[key] for key in keys]
