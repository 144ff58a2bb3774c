"""An assessment of a map, and the plan of a sample, as text."""

import math
import textwrap
from typing import Any

from hsizoo.evaluation.areas.sample import SamplePlan
from hsizoo.reports.formats import Cell, Line, Table, text
from hsizoo.text import one_line

_WIDEST_MATRIX = 10  # classes; a larger error matrix is only saved


def describe_plan(plan: SamplePlan) -> str:
    rows = [[plan.names[id_], id_, f"{plan.shares[id_]:.1%}", points] for id_, points in plan.points.items()]
    lines = [Line([Cell(str(value)) for value in row]) for row in rows]
    return text(Table(f"{sum(plan.points.values()):,} points", ["Mapped as", "Id", "Of the map", "Points"], lines))


def describe_assessment(result: dict[str, Any]) -> str:
    low, high = result["oa_interval"]
    parts = [f"Overall accuracy {result['oa']:.1%} (95% interval {low:.1%} to {high:.1%})", text(_classes(result))]
    if len(result["classes"]) <= _WIDEST_MATRIX:
        parts.append(text(_matrix(result)))
    return "\n\n".join([*parts, textwrap.fill(one_line(" ".join(_notes(result))), 100)])


def _cell(value: float | None, interval: list[float] | None = None, scale: float = 100, digits: int = 1) -> Cell:
    if value is None:
        return Cell("-")
    number, *bounds = (f"{scale * each:,.{digits}f}" for each in (value, *(interval or ())))
    return Cell(number, "({} to {})".format(*bounds) if bounds else "")


def _classes(result: dict[str, Any]) -> Table:
    hectares = result["total_ha"]
    unit, scale = ("ha", hectares) if hectares else ("%", 100)
    digits = max(3 - math.floor(math.log10(scale)), 0)
    lines = [
        Line(
            [
                Cell(row["name"]),
                Cell(str(row["points"])),
                _cell(row["mapped_share"], None, scale, digits),
                _cell(row["area_share"], row["area_share_interval"], scale, digits),
                *(
                    _cell(row[key], row[f"{key}_interval"], digits=0)
                    for key in ("users_accuracy", "producers_accuracy")
                ),
            ]
        )
        for row in result["classes"]
    ]
    header = ["Class", "Points", f"Mapped, {unit}", f"True area, {unit}", "User's, %", "Producer's, %"]
    return Table("Areas and accuracies, with their 95% intervals", header, lines)


def _matrix(result: dict[str, Any]) -> Table:
    names = [row["name"] for row in result["classes"]]
    rows = zip([*names, "Unclassified"], result["error_matrix"], strict=False)
    lines = [Line([Cell(name), *(_cell(share, digits=2) for share in shares)]) for name, shares in rows]
    return Table("Error matrix, in % of the area; true classes across", ["Mapped as", *(n[:12] for n in names)], lines)


def _notes(result: dict[str, Any]) -> list[str]:
    points = result["points"]
    notes = [
        "User's accuracy is how much of the area mapped as a class truly is it; producer's, how much of the true "
        f"class the map found. {points['used']:,} points were used."
    ]
    if points["blank"]:
        notes.append(f"Left out as blank: {points['blank']:,}. The figures hold if those are like the others.")
    if points["off_map"]:
        notes.append(f"Left out as off the map or on nodata: {points['off_map']:,}.")
    if result["unclassified_share"]:
        notes.append(f"{result['unclassified_share']:.1%} of the map is unclassified, which counts as wrong.")
    if result["unchecked"]:
        notes.append(
            f"No point lies in {', '.join(result['unchecked'])}. The estimates take the map's word there, and the "
            "intervals allow for anything."
        )
    if not result["drawn_by_hsizoo"]:
        notes.append("The figures hold only if the points were drawn at random, from the whole map or class by class.")
    return notes
