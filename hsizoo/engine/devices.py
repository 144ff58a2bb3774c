"""Which device the work runs on, why it is not a faster one, and how a batch is fitted to a small card."""

import functools
import logging
import os
import platform
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch import Tensor

from hsizoo.engine.compat import has_bfloat16, set_root_device
from hsizoo.errors import InputError
from hsizoo.layers.batch_norm import evaluating

log = logging.getLogger(__name__)

# CUDA 13 dropped the cards before the RTX 20 series, and CUDA 12.6 does not know the RTX 50 series.
DRIVER_FOR_CUDA_13, DRIVER_FOR_CUDA_12 = 580, 525
OLDEST_CARD_FOR_CUDA_13, NEWEST_CARD_FOR_CUDA_12 = 7.5, 9.0  # compute capabilities
SHARE = 0.95  # of the card's free memory, where its driver would otherwise spill

# A step also holds gradients and workspaces, and its graph keeps a pool apart from what validation needs.
STEP_OVER_ACTIVATIONS = 3
ENOUGH = 15 * 2**30  # bytes, in which every default recipe fits
PROBED = 2  # samples


def start_on(device: torch.device, work: str, chosen: bool) -> None:
    """Name the device as a command's work starts. `chosen` is whether the user asked for it."""
    name = f"{torch.cuda.get_device_name(device)} ({device})" if device.type == "cuda" else str(device)
    print(f"{work} on {'the CPU' if device.type == 'cpu' else name}.", flush=True)
    if device.type == "cuda":
        _cap_memory(device)
    elif not chosen and (advice := idle_card_advice()):
        log.warning(advice)


def leave_mps(trainer: Trainer) -> None:
    """A stock Trainer picks Apple's GPU, which has no float64 and lacks some of the zoo's operations."""
    strategy = trainer.strategy
    if strategy.root_device.type == "mps" and isinstance(strategy, SingleDeviceStrategy):
        log.warning("Running on the CPU, since Apple's GPU lacks some operations that hsizoo's models need.")
        if not set_root_device(strategy, torch.device("cpu")):
            raise InputError("hsizoo's models cannot run on Apple's GPU. Give the Trainer accelerator='cpu'.")
        strategy.accelerator = CPUAccelerator()
        trainer.lightning_module.cpu()


def idle_card_advice() -> str:
    """What to do about an NVIDIA card that torch cannot use; empty if there is none, or the user has hidden it."""
    if (
        os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        or torch.cuda.is_available()
        or not (card := _nvidia_card())
    ):
        return ""
    name, driver, capability = card
    cause = (
        f"is built for CUDA {torch.version.cuda}, and the driver is {driver}" if torch.version.cuda else "is CPU-only"
    )
    major = int(driver.partition(".")[0])
    newer = capability > NEWEST_CARD_FOR_CUDA_12 or (
        capability >= OLDEST_CARD_FOR_CUDA_13 and major >= DRIVER_FOR_CUDA_13
    )
    build, needed = ("cu130", DRIVER_FOR_CUDA_13) if newer else ("cu126", DRIVER_FOR_CUDA_12)
    first = f"update its driver to version {needed} or later, and " if major < needed else ""
    return (
        f"torch cannot use this machine's {name}: it {cause}. To use the card, {first}run:\n"
        f"  {sys.executable} -m pip install torch=={torch.__version__.partition('+')[0]}+{build} "
        f"--extra-index-url https://download.pytorch.org/whl/{build}"
    )


@functools.cache
def _nvidia_card() -> tuple[str, str, float] | None:
    """The first card's name, driver version and compute capability."""
    if not (program := shutil.which("nvidia-smi")):
        return None
    # Drivers before version 510 refuse to be asked for the capability.
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        query = [program, f"--query-gpu={fields}", "--format=csv,noheader"]
        with suppress(OSError, subprocess.SubprocessError):
            answer = subprocess.run(query, capture_output=True, text=True, errors="replace", timeout=10).stdout
            if card := re.match(r"([^,\n]+), *(\d[\d.]*)(?:, *(\d+\.\d+))?", answer):
                return card[1], card[2], float(card[3] or OLDEST_CARD_FOR_CUDA_13)
    return None


@functools.cache
def _cap_memory(device: torch.device) -> None:
    """Windows' drivers, also under WSL, spill into system memory instead of raising, and run many times slower."""
    if sys.platform == "win32" or "microsoft" in platform.release().lower():
        free, total = torch.cuda.mem_get_info(device)
        share = SHARE * (free + torch.cuda.memory_reserved(device)) / total
        torch.cuda.set_per_process_memory_fraction(
            min(share, torch.cuda.get_per_process_memory_fraction(device)), device
        )


def card_bytes(device: torch.device) -> float:
    """What this process may take of the card. Not what is free now, so that equal runs make equal choices."""
    share = min(torch.cuda.get_per_process_memory_fraction(device), 0.9)
    return share * torch.cuda.get_device_properties(device).total_memory


def fit_batch_to_card(model: Any, device: torch.device) -> None:
    """Halve a default batch and accumulate twice as many, until a step fits."""
    recipe, default = model.recipe, getattr(type(model), "recipe", None)
    if device.type != "cuda" or model.is_small or not model.takes_steps:
        return
    if recipe.batch_size != getattr(default, "batch_size", None) or (budget := card_bytes(device)) >= ENOUGH:
        return
    sample = STEP_OVER_ACTIVATIONS * activation_bytes(model)
    if recipe.mixed_precision and has_bfloat16(device):
        sample *= 0.6  # batch norm and the sorts keep some of their tensors wider
    size = recipe.batch_size
    while size * sample > budget and size % 2 == 0 and size > 2:
        size //= 2
    if size == recipe.batch_size:
        return
    smaller = {"batch_size": size, "accumulate": recipe.accumulate * recipe.batch_size // size}
    log.warning(
        "A batch of %d would not fit the card's %.1f GB, so training takes model.batch_size=%d model.accumulate=%d.",
        recipe.batch_size,
        budget / 2**30,
        *smaller.values(),
    )
    model.recipe = replace(recipe, **smaller)
    model.hparams.update(smaller)


def activation_bytes(model: Any) -> float:
    """What the backward pass keeps of one training sample in float32. Measuring it leaves the model as it was."""
    kept: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    few = model.training_set.subset(slice(PROBED))
    patches, targets = few[torch.arange(len(few))]
    model.to(patches.device)  # during setup, a Trainer has `device` name the card that the model is not yet on
    hooks = torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor)
    with evaluating(model), torch.random.fork_rng(devices=[]), torch.enable_grad(), hooks:
        model.loss(patches, targets)
    own = {tensor.untyped_storage().data_ptr() for tensor in model.state_dict().values()}
    return sum(size for address, size in kept.items() if address not in own) / len(few)
