"""A map's accuracy and its classes' true areas, from points whose true class is known."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hsizoo.errors import InputError
from hsizoo.evaluation.areas.class_map import ClassMap
from hsizoo.evaluation.areas.points import Class, ReferencePoints, read_reference
from hsizoo.evaluation.areas.stratified import Estimate, StratifiedSample
from hsizoo.io.write.outputs import checked_output, write_json
from hsizoo.io.write.tables import HECTARE

MOST_UNCHECKED = 0.05  # of the map's area may lie in classes that have no point


def assess(
    map: str | Path,  # noqa: A002
    reference: str | Path,
    *,
    column: str | None = None,
    layer: str | None = None,
    output: str | Path | None = None,
    nodata: float | None = None,
    names: Mapping[int, str] | None = None,
    variable: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Estimate a map's accuracy and its classes' true areas, as `hsizoo assess` does. Returns what `output` holds."""
    class_map = ClassMap.open(map, variable=variable, nodata=nodata, names=names)
    path = checked_output(output, [".json"], [*class_map.band.files, reference], overwrite) if output else None
    result = estimate(class_map, read_reference(reference, class_map, column, layer))
    result["config"] = {
        "map": str(map),
        "reference": str(reference),
        "column": column,
        "layer": layer,
        "output": str(output) if output else None,
        "nodata": nodata,
        "names": dict(names) if names else None,
        "variable": variable,
        "overwrite": overwrite,
    }
    if path:
        write_json(path, result)
    return result


def estimate(class_map: ClassMap, reference: ReferencePoints) -> dict[str, Any]:
    """Shares and accuracies are fractions, and intervals [low, high] at 95%. Unclassified pixels count as wrong."""
    counts = class_map.counts
    mapped = {id_: counts.square_metres(id_) or count for id_, count in sorted(counts.pixels.items())}
    total = sum(mapped.values())
    hectares = total / HECTARE if counts.pixel_areas else None
    classes = sorted({*mapped, *reference.truth}, key=lambda each: (isinstance(each, str), each))
    sample, unchecked = _sample(class_map, reference, mapped, classes)

    def describe(position: int, each: Class) -> dict[str, Any]:
        id_, name = (None, each) if isinstance(each, str) else (each, class_map.name(each))
        share = mapped.get(id_, 0) / total if id_ is not None else 0
        area, points = sample.area_share(position), int((sample.checked & (sample.mapped == position)).sum())
        is_checked = points or not share
        return {
            "id": id_,
            "name": name,
            "points": points,
            "mapped_share": share,
            **_with_interval("area_share", area),
            "mapped_ha": hectares and share * hectares,
            "area_ha": hectares and area and area.value * hectares,
            "area_interval_ha": hectares and area and [area.low * hectares, area.high * hectares],
            **_with_interval("users_accuracy", sample.users_accuracy(position) if is_checked else None),
            **_with_interval("producers_accuracy", sample.producers_accuracy(position) if is_checked else None),
        }

    # Unclassified pixels have a row of the error matrix, after the classes, but are nobody's true class.
    unclassified = [at for at, each in enumerate(classes) if isinstance(each, int) and class_map.is_unclassified(each)]
    true = [at for at in range(len(classes)) if at not in unclassified]
    matrix = sample.error_matrix(len(classes))[:, true]
    return {
        **_with_interval("oa", sample.overall_accuracy()),
        "classes": [describe(position, classes[position]) for position in true],
        "error_matrix": [*matrix[true].tolist(), *([matrix[unclassified].sum(0).tolist()] if unclassified else [])],
        "total_ha": hectares,
        "unclassified_share": sum(area for id_, area in mapped.items() if class_map.is_unclassified(id_)) / total,
        "unchecked": unchecked,
        "points": {"used": len(reference.truth), "blank": reference.blank, "off_map": reference.off_map},
        "drawn_by_hsizoo": reference.strata is not None,
    }


def _with_interval(key: str, figure: Estimate | None) -> dict[str, Any]:
    return {key: figure and figure.value, f"{key}_interval": figure and [figure.low, figure.high]}


def _sample(
    class_map: ClassMap, reference: ReferencePoints, mapped: dict[int, float], classes: list[Class]
) -> tuple[StratifiedSample, list[str]]:
    """The points in their strata, and the names of the map's classes that have none."""
    counts = class_map.counts
    areas = counts.pixel_areas
    pixel_area = areas.at(reference.rows, reference.cols) if areas else np.ones(len(reference.rows))
    strata, pixels, stratum_areas = reference.mapped, dict(counts.pixels), mapped
    drawn, drawn_from = reference.strata, reference.stratum_pixels
    if drawn is not None and not _is_part_of_their_map(class_map, reference):
        # The points keep the odds with which they were drawn, so their strata remain the other map's classes.
        if set(drawn.tolist()) != drawn_from.keys() or not math.isclose(
            sum(drawn_from.values()), counts.pixels.total(), rel_tol=0.001
        ):
            raise InputError(
                f"The points were drawn from another map than {class_map.band.path}. They can check it only if it "
                "has data in the same pixels, and each class of their own map has a point that is filled in."
            )
        strata, pixels = drawn, drawn_from
        stratum_areas = {id_: count * pixel_area[drawn == id_].mean() for id_, count in drawn_from.items()}

    empty = sorted(stratum_areas.keys() - set(strata.tolist()))
    names = [class_map.name(id_) for id_ in empty]
    share = sum(stratum_areas[id_] for id_ in empty) / sum(stratum_areas.values())
    if share > MOST_UNCHECKED:
        largest = max(empty, key=stratum_areas.__getitem__)
        raise InputError(
            f"No point with a true class lies in {', '.join(names[:20])}, which is {share:.0%} of the map. "
            f"Fill in some there. If that is no part of the study area, add nodata={largest}."
        )
    order, position = sorted(stratum_areas), {each: at for at, each in enumerate(classes)}
    sample = StratifiedSample(
        areas=np.array([stratum_areas[id_] for id_ in order], float),
        pixels=np.array([pixels[id_] for id_ in order]),
        stratum=np.searchsorted(order, [*strata, *empty]),
        mapped=np.array([position[id_] for id_ in [*reference.mapped.tolist(), *empty]]),
        truth=np.array([position[each] for each in [*reference.truth, *empty]]),
        pixel_area=np.r_[pixel_area, np.ones(len(empty))],
        checked=np.arange(len(strata) + len(empty)) < len(strata),
    )
    return sample, names


def _is_part_of_their_map(class_map: ClassMap, reference: ReferencePoints) -> bool:
    """Whether the map is the one that the points were drawn from, or a part cut from it."""
    pixels, drawn_from = class_map.counts.pixels, reference.stratum_pixels
    return np.array_equal(reference.mapped, np.asarray(reference.strata)) and all(
        pixels[id_] <= count for id_, count in drawn_from.items()
    )
