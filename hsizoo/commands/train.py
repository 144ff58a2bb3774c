"""Train a model on a scene, score it, and save it with its map and figures.

  hsizoo train model=hmd1 model.rank=7 data=pavia_university seed=1 trainer.max_epochs=20
  hsizoo train split=random split.train_fraction=0.1    (or split=count split.per_class=30, spatial, all)
  hsizoo train split=masks split.train=tr.tif split.test=te.tif
  hsizoo train data=custom data.cube=farm.hdr data.labels=farm_labels.tif
  hsizoo train -m model=hmd0,hmd1,hmd2 'model.rank=range(2,11)' seed=0,1,2

`hsizoo list` shows the choices of model=, data= and experiment=. Add `--cfg job` to see all their settings.
hydra.run.dir= names the run's folder. The same command on the same folder resumes a killed run.
"""

import hashlib
import json
import logging
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.utils import instantiate

from hsizoo import __version__
from hsizoo.commands import build
from hsizoo.commands.launch import Settings, launch
from hsizoo.errors import check_choice


def main(arguments: list[str]) -> None:
    launch("train", job, arguments, __doc__)


def job(settings: Settings) -> None:
    check_choice("refit", settings["refit"], (True, False))
    check_choice("map", settings["map"], ("scene", "labels"))
    rule, scene = build.split_rule(settings["split"]), build.scene(settings["data"])

    from hsizoo import models
    from hsizoo.data.module import SceneDataModule
    from hsizoo.reports.folder import read_result, write_run
    from hsizoo.reports.summary import summarise
    from hsizoo.training.run import train

    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    folder = Path(HydraConfig.get().runtime.output_dir)
    data = SceneDataModule(scene, rule, seed=settings["seed"])
    method, arguments = build.target(settings["model"])
    fingerprint = _fingerprint(settings, data.survey.digest, data.split.digest, scene.labels.legend)

    result = read_result(folder)
    if result and result.get("fingerprint") == fingerprint:
        print(f"{summarise(result)}\nAlready finished in {folder}")
        return
    run = train(
        lambda: models.build(method, data.bands, data.classes, arguments),
        data,
        instantiate(settings["trainer"], _convert_="all") | {"default_root_dir": folder},
        patience=settings["patience"],
        refit=settings["refit"],
        whole_map=settings["map"] == "scene",
        resume_stem=folder / f"resume-{fingerprint[:12]}",
    )
    if run is None:
        return
    run.result.update(config=settings, fingerprint=fingerprint)
    write_run(folder, run)
    for checkpoint in folder.glob(f"resume-{fingerprint[:12]}*.ckpt"):
        checkpoint.unlink()
    print(f"{summarise(run.result)}\nSaved in {folder}")


def _fingerprint(settings: Settings, *inputs: object) -> str:
    """Equal only for runs that must give the same result: the same settings on the same pixels."""
    trainer = {key: value for key, value in settings["trainer"].items() if key not in ("enable_progress_bar", "logger")}
    described = [settings | {"trainer": trainer}, inputs, __version__]
    return hashlib.sha256(json.dumps(described, sort_keys=True, default=repr).encode()).hexdigest()
