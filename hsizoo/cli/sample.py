"""Draw points at which to check a map, or suggest where to label next.

  hsizoo sample map=map.tif n=300 output=points.gpkg
  hsizoo sample map=map.tif standard_error=0.02 output=points.csv
  hsizoo sample map=map.tif confidence=confidence.tif n=40 output=next.gpkg

Fill in the column `truth`. Then give random points to `hsizoo assess`, and suggested ones to `hsizoo train`.
"""

from hsizoo.cli.launch import Settings, launch
from hsizoo.errors import InputError
from hsizoo.evaluation.areas.sample import sample
from hsizoo.reports.assessment import describe_plan


def main(arguments: list[str]) -> None:
    if any(argument.lstrip("+").startswith("overwrite=") for argument in arguments):
        raise InputError("sample has no overwrite=, since points may hold field work. Delete the old ones yourself.")
    launch("sample", job, arguments, __doc__, ["output"])


def job(settings: Settings) -> None:
    plan = sample(**settings)
    print(f"{describe_plan(plan)}\nWrote {plan.path}. Fill in its column truth with class names or ids.")
    if plan.standard_error is None:
        print("They are for training, the most useful first. They cannot assess the map.")
    else:
        print(
            f"If the map is {settings['accuracy']:.0%} right, `hsizoo assess` will then give its accuracy with a "
            f"standard error of {plan.standard_error:.1%}."
        )
