"""Train a model on a scene, score it, and save it with its map and figures.

  hsizoo train model=hmd1 model.rank=7 data=pavia_university seed=1 trainer.max_epochs=20
  hsizoo train split=random split.train_fraction=0.1    (or split=count split.per_class=30, spatial, all)
  hsizoo train split=masks split.train=tr.tif split.test=te.tif
  hsizoo train data=custom data.cube=farm.hdr data.labels=farm_labels.tif
  hsizoo train data=custom 'data.cube=lines/*.hdr' data.labels=fields.gpkg    (or data.table=samples.csv)
  hsizoo train init_from=model.safetensors model.lr=1e-4 data=custom data.cube=... data.labels=...
  hsizoo train data=dioni test.name=loukia    (or test.cube=... test.labels=...)
  hsizoo train -m model=hmd0,hmd1,hmd2 'model.rank=range(2,11)' seed=0,1,2

`hsizoo list` shows the choices of model=, data= and experiment=. Add `--cfg job` to see all their settings.
hydra.run.dir= names the run's folder. The same command on the same folder resumes a killed run.
"""

import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.hydra_config import HydraConfig
from hydra.utils import instantiate

from hsizoo.cli import IMPORTED, build
from hsizoo.cli.launch import Settings, advice_on_card_memory, launch
from hsizoo.cli.sweep.jobs import InSweep
from hsizoo.cli.sweep.launcher import Sweep
from hsizoo.errors import InputError, check_choice
from hsizoo.runs.fingerprint import fingerprint

if TYPE_CHECKING:
    from hsizoo.runs.finetune import ParentCheckpoint


def main(arguments: list[str]) -> None:
    imports = {"imports": list(IMPORTED)} if IMPORTED else {}  # a sweep's other processes import them too
    with Sweep(job) as sweep:
        launch("train", lambda settings: sweep.run(note_given(settings) | imports), arguments, __doc__)


@advice_on_card_memory()
def job(settings: Settings, folder: Path, sweep: InSweep | None) -> dict[str, Any] | None:
    """The run's result, from its folder if it is finished."""
    check_choice("refit", settings["refit"], (True, False))
    check_choice("overwrite", settings["overwrite"], (True, False))
    check_choice("map", settings["map"], ("scene", "labels"))
    check_choice("tsne", settings["tsne"], (None, "train", "test"))
    if settings["scale"] is not None and not settings["init_from"]:
        raise InputError("scale= brings a cube to the unit of a checkpoint, so it needs init_from=.")
    for key in ("cube", "labels"):
        if (
            isinstance(given := settings["data"].get(key), str)
            and Path(given).expanduser().resolve() == folder.resolve()
        ):
            raise InputError(f"The run's files would be taken for part of data.{key}. Choose another hydra.run.dir.")
    rule, campaign = build.split_rule(settings["split"]), build.campaign(settings["data"])
    tested = build.test_campaign(settings)
    if tested and settings["tsne"] == "train":
        raise InputError("A cross-scene run draws its test scene, so give tsne=test.")

    build.import_libraries()
    from hsizoo import models
    from hsizoo.cli.threads import OneThreadForSmallModels
    from hsizoo.data.datamodule import SceneDataModule
    from hsizoo.engine.devices import NameDevice
    from hsizoo.io.write import check_outputs
    from hsizoo.reports.run.figures import draw_run
    from hsizoo.reports.run.summary import summarise
    from hsizoo.runs.callbacks import FitProgress
    from hsizoo.runs.cross_scene import OtherScene
    from hsizoo.runs.diagnostics import Overview, diagnose
    from hsizoo.runs.finetune import ParentCheckpoint
    from hsizoo.runs.folder import check_folder, find_finished, map_names, write_run
    from hsizoo.runs.train import train

    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    maps = [names[0] for names in map_names(tested or campaign).values()]
    check_outputs([folder / name for name in maps], [*campaign.files, *(tested.files if tested else ())])
    check_folder(folder, maps, overwrite=settings["overwrite"])
    if start := settings["init_from"] and ParentCheckpoint.open(settings["init_from"]):
        settings = inherit(start, settings)
        data = start.data(campaign, rule, seed=settings["seed"], scale=settings["scale"], match=settings["match"])
        make_model = partial(start.model, data.campaign.legend, build.target(settings["model"])[1])
    else:
        data = SceneDataModule(campaign, rule, seed=settings["seed"], match=settings["match"])
        method, arguments = build.target(settings["model"])
        make_model = partial(models.build, method, data.bands, data.classes, arguments)
    # A sample cannot vouch for a large cube, and a cube without labels is not sampled.
    stamps = None if data.cube_sample.whole and len(data.digests) == len(data.cubes) else build.stamps(campaign)
    headers = [(cube.grid, cube.wavelengths, cube.nodata, cube.bad_bands, cube.packing) for cube in data.cubes]
    contents = data.cube_sample.digest, headers, maps, stamps
    inputs = *contents, data.folds.digest, campaign.labels_digest, campaign.legend, start and start.sha256
    code = build.code(settings)
    other = tested and OtherScene(
        tested, settings["test"]["scale"], settings["match"], settings["test"]["include_seen"] or False
    )
    of_test = (other.digest, other.campaign.legend, build.stamps(other.campaign)) if other else ()
    mark = fingerprint(settings, *inputs, code, *campaign.legend.colours.items(), *of_test)

    heading = f"\n{sweep.title}\n" if sweep and sweep.title else ""
    if result := find_finished(folder, mark, sweep.folder if sweep else None, maps):
        print(f"{heading}{summarise(result)}\nAlready finished in {folder}")
        return result
    if other:
        other.check(data, start.parent.sensor if start else None, refit=settings["refit"])
    options = instantiate(settings["trainer"], _convert_="all") | {"default_root_dir": folder}
    chosen = options.get("accelerator", "auto") != "auto"
    options["callbacks"] = [*(options.get("callbacks") or ()), OneThreadForSmallModels(), NameDevice(chosen)]
    if sweep and sweep.report:
        options |= {"callbacks": [*options["callbacks"], FitProgress(sweep.report)], "enable_progress_bar": False}
    overview = Overview(campaign) if "cube" in settings["data"] and sweep is None and not other else None
    whole_map = settings["map"] == "scene"
    trained = train(
        make_model,
        data,
        options,
        patience=settings["patience"],
        refit=settings["refit"],
        whole_map=whole_map and not other,
        resume_stem=folder / f"resume-{mark[:12]}",
        watch=overview.add if overview else None,
    )
    if trained is None:
        return None
    run = (
        other.score(trained, whole_map=whole_map, progress=options.get("enable_progress_bar", True))
        if other
        else trained
    )
    run.result.update(config=settings, fingerprint=mark, code=code)
    diagnostics = diagnose(run, tsne=settings["tsne"], overview=overview)
    write_run(folder, run, partial(draw_run, diagnostics=diagnostics), trained)
    for left in folder.glob(f"resume-{mark[:12]}.*"):
        left.unlink(missing_ok=True)
    print(f"{heading}{summarise(run.result)}\nSaved in {folder}")
    return run.result


def note_given(settings: Settings) -> Settings:
    """Add the keys that the command sets. A job may start later, when Hydra has gone on to another."""
    if not settings["init_from"]:
        return settings
    hydra = HydraConfig.get()
    keys = {override.partition("=")[0].lstrip("+") for override in hydra.overrides.task} - {"experiment"}
    return settings | {"given": keys | ({"experiment"} if hydra.runtime.choices.get("experiment") else set())}


def inherit(start: "ParentCheckpoint", settings: Settings) -> Settings:
    """The run's settings, with the checkpoint's model in place of Hydra's default one.

    Only what the command or an experiment sets replaces the checkpoint's own.
    """
    settings = dict(settings)
    given = settings.pop("given")
    experiment = "experiment" in given
    method, arguments = build.target(settings["model"])
    own = type(start.parent)
    if method is not own and (experiment or given & {"model", "model._target_"}):
        raise InputError(
            f"init_from holds a {own.name}, but the run asks for a {method.name}. "
            f"The method comes from the checkpoint: {'give' if experiment else 'leave out model=, or give'} "
            f"model={own.name}."
        )
    asked = {key: value for key, value in arguments.items() if experiment or f"model.{key}" in given}
    model = {"_target_": f"{own.__module__}.{own.__qualname__}", **start.arguments(asked)}
    trainer = dict(settings["trainer"])
    if not experiment and not given & {"trainer", "trainer.max_epochs", "model.epochs"}:
        trainer["max_epochs"] = start.parent.recipe.epochs
    return settings | {"model": model, "trainer": trainer}
