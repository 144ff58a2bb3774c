"""Estimate a map's accuracy and each class's true area, with 95% intervals, from points whose class is known.

  hsizoo assess map=map.tif reference=points.gpkg output=assessment.json

The map may be any raster of class ids. The points must have been drawn at random, as `hsizoo sample` does.
"""

from hsizoo.cli.launch import Settings, launch
from hsizoo.cli.outputs import guard_outputs, named_outputs
from hsizoo.evaluation.areas.assess import assess
from hsizoo.evaluation.areas.class_map import ClassMap
from hsizoo.evaluation.areas.points import read_reference
from hsizoo.io.write import marks
from hsizoo.reports.assessment import describe_assessment
from hsizoo.runs.folder import write_result


def main(arguments: list[str]) -> None:
    launch("assess", job, arguments, __doc__)


def job(settings: Settings) -> None:
    class_map = ClassMap.open(settings["map"], **{key: settings[key] for key in ("variable", "nodata", "names")})
    outputs = named_outputs(settings, {"output": "assessment"})
    guard_outputs(settings, outputs, [*class_map.band.files, settings["reference"]])
    reference = read_reference(settings["reference"], class_map, settings["column"], settings["layer"])
    result = assess(class_map, reference)
    for path, kind in outputs:
        write_result(path, result | {"config": settings, marks.KEY: kind})
    print(describe_assessment(result))
