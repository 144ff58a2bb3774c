"""Score a checkpoint on labels that it has not learnt from.

  hsizoo evaluate checkpoint=model.safetensors data=custom data.cube=flight2.hdr data.labels=flight2_labels.tif
  hsizoo evaluate checkpoint=model.safetensors data=indian_pines output=scores.json

data= takes the same settings as in `hsizoo train`. On the labels that the model was trained with, its own
split is repeated. Otherwise every label is scored, or with split= only that split's test pixels. Labels that the
model has learnt from are left out, also on another flight or, with 8 bands or more, in a crop of its cube.
"""

from hsizoo.checkpoint.sources import local_file
from hsizoo.cli import build
from hsizoo.cli.launch import Settings, launch
from hsizoo.errors import InputError
from hsizoo.io.write.outputs import checked_output, write_json


def main(arguments: list[str]) -> None:
    # data=custom would bring its default split along, but here every label counts unless a split is asked for.
    asked = any(argument.startswith(("split=", "split.")) for argument in arguments)
    if any(argument.startswith(("model=", "model.")) for argument in arguments):
        raise InputError("The model and its settings come from checkpoint=, so leave out model.")

    def without_defaults(settings: Settings) -> None:
        settings.pop("model", None)
        job(settings if asked else settings | {"split": None})

    launch("evaluate", without_defaults, arguments, __doc__, ["output"])


def job(settings: Settings) -> None:
    campaign = build.campaign(settings["data"])
    inputs = [*campaign.files, local_file(settings["checkpoint"])]
    output = settings["output"] and checked_output(settings["output"], [".json"], inputs, settings["overwrite"])

    build.import_libraries()
    from hsizoo.reports.run.summary import summarise
    from hsizoo.runs.evaluate import evaluate
    from hsizoo.runs.predict import model_on

    rule = settings["split"] and build.split_rule(settings["split"])
    result = evaluate(
        model_on(settings["checkpoint"], settings["device"]),
        campaign,
        rule,
        **{key: settings[key] for key in ("scale", "match", "include_seen", "progress")},
    )
    if output:
        write_json(output, result | {"config": settings})
    print(summarise(result))
