"""One job of `hsizoo train`, in four stages: check, fit, score and write."""

import logging
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from hydra.utils import instantiate
from lightning import Callback, Trainer

from hsizoo import models
from hsizoo.cli import build
from hsizoo.cli.launch import Settings
from hsizoo.cli.process import torch_threads
from hsizoo.cli.sweep.jobs import InSweep
from hsizoo.data.campaign import Campaign
from hsizoo.data.datamodule import SceneDataModule
from hsizoo.data.splits import SplitRule
from hsizoo.engine.devices import start_on
from hsizoo.errors import InputError
from hsizoo.io.write import check_outputs
from hsizoo.reports.run.figures import draw_run
from hsizoo.reports.run.summary import summarise
from hsizoo.runs.callbacks import FitProgress
from hsizoo.runs.cross_scene import OtherScene
from hsizoo.runs.diagnostics import Overview, diagnose
from hsizoo.runs.finetune import ParentCheckpoint
from hsizoo.runs.fingerprint import fingerprint
from hsizoo.runs.folder import check_folder, find_finished, map_names, write_run
from hsizoo.runs.train import Fits, Run, fit_folds, score_fits


class TrainingJob:
    """The stages share nothing but this object and the `Fits`, so several jobs can be given theirs by one fit."""

    def __init__(
        self,
        settings: Settings,
        folder: Path,
        sweep: InSweep | None,
        campaign: Campaign,
        rule: SplitRule,
        tested: Campaign | None,
    ) -> None:
        logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
        self.folder, self.sweep, self.campaign, self.tested = folder, sweep, campaign, tested
        self.maps = [names[0] for names in map_names(tested or campaign).values()]
        check_outputs([folder / name for name in self.maps], [*campaign.files, *(tested.files if tested else ())])
        check_folder(folder, self.maps, overwrite=settings["overwrite"])

        seed, match = settings["seed"], settings["match"]
        self.parent = ParentCheckpoint.open(settings["init_from"]) if settings["init_from"] else None
        if self.parent:
            settings = inherit(self.parent, settings)
            self.data = self.parent.data(campaign, rule, seed=seed, scale=settings["scale"], match=match)
            self.make_model = partial(self.parent.model, self.data.legend, build.target(settings["model"])[1])
        else:
            self.data = SceneDataModule(campaign, rule, seed=seed, match=match)
            method, arguments = build.target(settings["model"])
            self.make_model = partial(models.build, method, self.data.bands, self.data.classes, arguments)
        self.settings, test = settings, settings["test"]
        self.other_scene = tested and OtherScene(tested, test["scale"], match, test["include_seen"] or False)
        self.code = build.code(settings)
        self.fingerprint = fingerprint(settings, self.code, *self._inputs())
        self.resume_stem = folder / f"resume-{self.fingerprint[:12]}"
        has_page = "cube" in settings["data"] and not sweep and not tested
        self.overview = Overview(campaign) if has_page else None

    def check(self) -> dict[str, Any] | None:
        """The result, if this run is finished already. Otherwise refuse a test scene that could not be scored."""
        sweep_folder = self.sweep.folder if self.sweep else None
        if result := find_finished(self.folder, self.fingerprint, sweep_folder, self.maps):
            self._print(result, "Already finished in")
            return result
        if self.other_scene:
            parent_spec = self.parent.parent.info.input_spec if self.parent else None
            self.other_scene.check(self.data, parent_spec, refit=self.settings["refit"])
        return None

    def fit(self) -> Fits | None:
        """None in all but the first process of a parallel fit."""
        options = instantiate(self.settings["trainer"], _convert_="all") | {"default_root_dir": self.folder}
        announce = Announce(device_was_chosen=options.get("accelerator", "auto") != "auto")
        options["callbacks"] = [*(options.get("callbacks") or ()), OneThreadForSmallModels(), announce]
        if self.sweep and self.sweep.report:
            options["callbacks"].append(FitProgress(self.sweep.report))
        options["enable_progress_bar"] = self._has_own_bars
        patience, refit = self.settings["patience"], self.settings["refit"]
        return fit_folds(
            self.make_model, self.data, options, patience=patience, refit=refit, resume_stem=self.resume_stem
        )

    def score(self, fits: Fits) -> tuple[Run, Run]:
        """The run to keep, and the run on the training scene. They differ only if there is a test scene."""
        whole_map, progress = self.settings["map"] == "scene", self._has_own_bars
        watch = self.overview.add if self.overview else None
        trained = score_fits(fits, self.data, whole_map=whole_map and not self.tested, progress=progress, watch=watch)
        run = self.other_scene.score(trained, whole_map=whole_map, progress=progress) if self.other_scene else trained
        run.result.update(config=self.settings, fingerprint=self.fingerprint, code=self.code)
        return run, trained

    def write(self, run: Run, trained: Run) -> dict[str, Any]:
        diagnostics = diagnose(run, tsne=self.settings["tsne"], overview=self.overview)
        write_run(self.folder, run, partial(draw_run, diagnostics=diagnostics), trained)
        for left in self.folder.glob(f"{self.resume_stem.name}.*"):
            left.unlink(missing_ok=True)
        self._print(run.result, "Saved in")
        return run.result

    def _inputs(self) -> list[object]:
        """All that the result depends on, besides the settings and the code."""
        data, campaign = self.data, self.campaign
        sample = data.prepared.sample
        # A sample cannot vouch for a large cube, and a cube without labels is not sampled.
        is_read_whole = sample.whole and len(campaign.labelled_images) == len(campaign.images)
        headers = [(cube.grid, cube.wavelengths, cube.nodata, cube.bad_bands, cube.packing) for cube in data.cubes]
        inputs: list[object] = [sample.digest, headers, self.maps, None if is_read_whole else build.stamps(campaign)]
        inputs += [data.folds.digest, campaign.labels_digest, campaign.legend, *campaign.legend.colours.items()]
        if self.parent:
            inputs.append(self.parent.sha256)
        if other := self.other_scene:
            inputs += [other.digest, other.campaign.legend, build.stamps(other.campaign)]
        return inputs

    @property
    def _has_own_bars(self) -> bool:
        """A sweep's display takes their place."""
        is_displayed = bool(self.sweep and self.sweep.report)
        return self.settings["trainer"].get("enable_progress_bar", True) and not is_displayed

    def _print(self, result: dict[str, Any], verb: str) -> None:
        heading = f"\n{self.sweep.title}\n" if self.sweep and self.sweep.title else ""
        print(f"{heading}{summarise(result)}\n{verb} {self.folder}")


def inherit(start: ParentCheckpoint, settings: Settings) -> Settings:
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


class Announce(Callback):
    """Names the device and the training loop once for a run, however many fits that has."""

    allows_fast_loop = True

    def __init__(self, device_was_chosen: bool) -> None:
        self.device_was_chosen, self.has_named_device = device_was_chosen, False
        self.named_loop = None

    def setup(self, trainer: Trainer, model: Any, stage: str) -> None:
        if not self.has_named_device:
            start_on(trainer.strategy.root_device, "Training", self.device_was_chosen)
        self.has_named_device = True

    def on_train_batch_start(self, trainer: Trainer, model: Any, batch: Any, batch_idx: int) -> None:
        if model.loop != self.named_loop and trainer.is_global_zero:
            print(model.loop, flush=True)
        self.named_loop = model.loop


class OneThreadForSmallModels(Callback):
    """A small model's fit gains nothing from a second thread, and would wait for it whenever its core is busy.

    The number of threads changes the rounding, so this also gives a sweep's job the weights that it would have alone.
    """

    def __init__(self) -> None:
        self.during_fit = ExitStack()

    def setup(self, trainer: Trainer, model: Any, stage: str) -> None:
        if model.is_small and trainer.strategy.root_device.type == "cpu":
            self.during_fit.enter_context(torch_threads(1))

    def teardown(self, trainer: Trainer, model: Any, stage: str) -> None:
        self.during_fit.close()

    def on_exception(self, trainer: Trainer, model: Any, exception: BaseException) -> None:
        self.during_fit.close()
