"""Score a checkpoint on labels that it has not learnt from.

  hsizoo evaluate checkpoint=model.safetensors data=custom data.cube=flight2.hdr data.labels=flight2_labels.tif
  hsizoo evaluate checkpoint=model.safetensors data=indian_pines output=scores.json

data= takes the same settings as in `hsizoo train`. On the labels that the model was trained with, its own
split is repeated. Otherwise every label is scored, or with split= only that split's test pixels. Labels that the
model has learnt from are left out, also in a crop of its cube or on another flight.
"""

from hsizoo.checkpoint.sources import local_file
from hsizoo.cli import build
from hsizoo.cli.launch import Settings, launch
from hsizoo.cli.outputs import guard_outputs, named_outputs
from hsizoo.errors import InputError
from hsizoo.io.write import marks


def main(arguments: list[str]) -> None:
    # data=custom would bring its default split along, but here every label counts unless a split is asked for.
    asked = any(argument.startswith(("split=", "split.")) for argument in arguments)
    if any(argument.startswith(("model=", "model.")) for argument in arguments):
        raise InputError("The model and its settings come from checkpoint=, so leave out model.")

    def without_defaults(settings: Settings) -> None:
        settings.pop("model", None)
        job(settings if asked else settings | {"split": None})

    launch("evaluate", without_defaults, arguments, __doc__)


def job(settings: Settings) -> None:
    outputs = named_outputs(settings, {"output": "scores"})
    campaign = build.campaign(settings["data"])
    guard_outputs(settings, outputs, [*campaign.files, local_file(settings["checkpoint"])])

    build.import_libraries()
    from hsizoo.reports.run.summary import summarise
    from hsizoo.runs.evaluate import evaluate
    from hsizoo.runs.folder import write_result

    rule = settings["split"] and build.split_rule(settings["split"])
    result = evaluate(
        build.saved_model(settings),
        campaign,
        rule,
        **{key: settings[key] for key in ("scale", "match", "include_seen", "progress")},
    )
    for path, kind in outputs:
        write_result(path, result | {"config": settings, marks.KEY: kind})
    print(summarise(result))
