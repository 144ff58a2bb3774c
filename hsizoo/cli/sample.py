"""Draw points at which to check a map, or suggest where to label next.

  hsizoo sample map=map.tif n=300 output=points.gpkg
  hsizoo sample map=map.tif standard_error=0.02 output=points.csv
  hsizoo sample map=map.tif confidence=confidence.tif n=40 output=next.gpkg

Fill in the column `truth`. Then give random points to `hsizoo assess`, and suggested ones to `hsizoo train`.
"""

from collections import Counter

from hsizoo.cli.launch import Settings, launch
from hsizoo.cli.outputs import guard_outputs, named_outputs
from hsizoo.errors import InputError, check_range
from hsizoo.evaluation.areas.class_map import Band, ClassMap
from hsizoo.evaluation.areas.points import STRATIFIED, SUGGESTED, holds_blank_points, write_points
from hsizoo.evaluation.areas.sample import draw, plan
from hsizoo.evaluation.areas.suggest import suggest
from hsizoo.reports.assessment import describe_plan


def main(arguments: list[str]) -> None:
    launch("sample", job, arguments, __doc__)


def job(settings: Settings) -> None:
    check_range("seed", settings["seed"], at_least=0, whole=True)
    class_map = ClassMap.open(settings["map"], **{key: settings[key] for key in ("variable", "nodata", "names")})
    layers = {kind: Band.open(settings[kind], kind) for kind in ("confidence", "novelty") if settings[kind]}
    if not (outputs := named_outputs(settings, {"output": "points"})):
        raise InputError("Give output=, such as points.gpkg.")
    path = outputs[0].path
    if holds_blank_points(path):
        settings = settings | {"overwrite": True}
    guard_outputs(settings, outputs, [file for band in (class_map.band, *layers.values()) for file in band.files])

    if layers:
        if settings["n"] is None or settings["standard_error"] is not None or settings["minimum"] is not None:
            raise InputError("For suggestions give n=. standard_error= and minimum= belong to a random sample.")
        rows, cols = suggest(class_map, layers, settings["n"])
        sizes = dict(sorted(Counter(class_map.ids_at(rows, cols).tolist()).items()))
        advice = "They are for training, the most useful first. They cannot assess the map."
    else:
        sizes, error = plan(class_map, *(settings[key] for key in ("n", "standard_error", "accuracy", "minimum")))
        rows, cols = draw(class_map, sizes, settings["seed"])
        advice = (
            f"If the map is {settings['accuracy']:.0%} right, `hsizoo assess` will then give its accuracy with a "
            f"standard error of {error:.1%}."
        )
    write_points(path, class_map, rows, cols, SUGGESTED if layers else STRATIFIED)
    print(
        f"{describe_plan(class_map, sizes)}\nWrote {path}. Fill in its column truth with class names or ids.\n{advice}"
    )
