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

from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig

from hsizoo.cli import IMPORTED, build
from hsizoo.cli.launch import Settings, advice_on_card_memory, launch
from hsizoo.cli.sweep.jobs import InSweep, JobRunner
from hsizoo.data.cache import CubeCache
from hsizoo.errors import InputError, check_choice


def main(arguments: list[str]) -> None:
    imports = {"imports": list(IMPORTED)} if IMPORTED else {}  # a sweep's other processes import them too
    task = JobRunner(job)
    launch("train", lambda settings: task(note_given(settings) | imports), arguments, __doc__)


def note_given(settings: Settings) -> Settings:
    """For init_from=, add the keys that the command sets. The job may start when Hydra has gone on to another."""
    if not settings["init_from"]:
        return settings
    hydra = HydraConfig.get()
    keys = {override.partition("=")[0].lstrip("+") for override in hydra.overrides.task} - {"experiment"}
    return settings | {"given": keys | ({"experiment"} if hydra.runtime.choices.get("experiment") else set())}


@advice_on_card_memory()
def job(settings: Settings, folder: Path, sweep: InSweep | None) -> dict[str, Any] | None:
    """The run's result, from its folder if it is finished. The other processes of a parallel fit get None."""
    _check_settings(settings, folder)
    cache = sweep.cache if sweep else CubeCache()
    rule, campaign = build.split_rule(settings["split"]), build.campaign(settings["data"], cache)
    tested = build.test_campaign(settings, cache)
    if tested and settings["tsne"] == "train":
        raise InputError("A cross-scene run draws its test scene, so give tsne=test.")

    # Whatever can be refused without torch, which takes seconds to import, has been by now.
    build.import_libraries()
    from hsizoo.cli.train_job import TrainingJob

    training = TrainingJob(settings, folder, sweep, campaign, rule, tested)
    if finished := training.check():
        return finished
    fits = training.fit()
    if fits is None:
        return None
    run, on_training_scene = training.score(fits)
    return training.write(run, on_training_scene)


def _check_settings(settings: Settings, folder: Path) -> None:
    check_choice("refit", settings["refit"], (True, False))
    check_choice("overwrite", settings["overwrite"], (True, False))
    check_choice("map", settings["map"], ("scene", "labels"))
    check_choice("tsne", settings["tsne"], (None, "train", "test"))
    if settings["scale"] is not None and not settings["init_from"]:
        raise InputError("scale= brings a cube to the unit of a checkpoint, so it needs init_from=.")
    for key in ("cube", "labels"):
        given = settings["data"].get(key)
        if isinstance(given, str) and Path(given).expanduser().resolve() == folder.resolve():
            raise InputError(f"The run's files would be taken for part of data.{key}. Choose another hydra.run.dir.")
