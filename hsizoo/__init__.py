"""Label the pixels of hyperspectral scenes."""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from hsizoo.checkpoint.export import export_onnx
    from hsizoo.checkpoint.weights import load, save
    from hsizoo.data.campaign import Campaign, Scene
    from hsizoo.data.datamodule import SceneDataModule
    from hsizoo.data.splits import (
        AllSplit,
        BalancedSplit,
        CountSplit,
        FoldSplit,
        ImageSplit,
        MaskSplit,
        RandomSplit,
        SpatialSplit,
        SplitRule,
    )
    from hsizoo.engine.method import Method
    from hsizoo.errors import InputError
    from hsizoo.evaluation.areas.assess import assess
    from hsizoo.evaluation.areas.sample import sample
    from hsizoo.io.benchmarks.load import load_scene
    from hsizoo.io.custom import open_campaign, open_scene
    from hsizoo.io.raster import open_cube
    from hsizoo.models import create_model
    from hsizoo.models.classical.pixel import PixelClassifier
    from hsizoo.models.patch import PatchMethod
    from hsizoo.models.recipe import Recipe
    from hsizoo.models.reducer import Reducer
    from hsizoo.reports.study.report import report
    from hsizoo.runs.evaluate import evaluate
    from hsizoo.runs.finetune import fine_tuning
    from hsizoo.runs.predict import predict
    from hsizoo.runs.train import train

# Imported on first use: torch and Lightning take seconds, which `hsizoo list` must not pay.
_HOMES = {
    "checkpoint.export": ("export_onnx",),
    "checkpoint.weights": ("load", "save"),
    "data.campaign": ("Campaign", "Scene"),
    "data.datamodule": ("SceneDataModule",),
    "data.splits": (
        "AllSplit",
        "BalancedSplit",
        "CountSplit",
        "FoldSplit",
        "ImageSplit",
        "MaskSplit",
        "RandomSplit",
        "SpatialSplit",
        "SplitRule",
    ),
    "engine.method": ("Method",),
    "errors": ("InputError",),
    "evaluation.areas.assess": ("assess",),
    "evaluation.areas.sample": ("sample",),
    "io.benchmarks.load": ("load_scene",),
    "io.custom": ("open_campaign", "open_scene"),
    "io.raster": ("open_cube",),
    "models": ("create_model",),
    "models.classical.pixel": ("PixelClassifier",),
    "models.patch": ("PatchMethod",),
    "models.recipe": ("Recipe",),
    "models.reducer": ("Reducer",),
    "reports.study.report": ("report",),
    "runs.evaluate": ("evaluate",),
    "runs.finetune": ("fine_tuning",),
    "runs.predict": ("predict",),
    "runs.train": ("train",),
}
__all__ = [
    "AllSplit",
    "BalancedSplit",
    "Campaign",
    "CountSplit",
    "FoldSplit",
    "ImageSplit",
    "InputError",
    "MaskSplit",
    "Method",
    "PatchMethod",
    "PixelClassifier",
    "RandomSplit",
    "Recipe",
    "Reducer",
    "Scene",
    "SceneDataModule",
    "SpatialSplit",
    "SplitRule",
    "assess",
    "create_model",
    "evaluate",
    "export_onnx",
    "fine_tuning",
    "load",
    "load_scene",
    "open_campaign",
    "open_cube",
    "open_scene",
    "predict",
    "report",
    "sample",
    "save",
    "train",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"hsizoo.{module}"), name)
    raise AttributeError(f"module 'hsizoo' has no attribute {name!r}")
