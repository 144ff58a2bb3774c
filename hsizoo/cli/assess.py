"""Estimate a map's accuracy and each class's true area, with 95% intervals, from points whose class is known.

  hsizoo assess map=map.tif reference=points.gpkg output=assessment.json

The map may be any raster of class ids. The points must have been drawn at random, as `hsizoo sample` does.
"""

from hsizoo.cli.launch import Settings, launch
from hsizoo.evaluation.areas.assess import assess
from hsizoo.reports.assessment import describe_assessment


def main(arguments: list[str]) -> None:
    launch("assess", job, arguments, __doc__, ["output"])


def job(settings: Settings) -> None:
    print(describe_assessment(assess(**settings)))
