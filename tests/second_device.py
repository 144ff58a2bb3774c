"""A second device that computes on the CPU, but is as strict as CUDA about where each tensor lies.

It takes over its process: `python -m tests.second_device MODEL ...` trains and uses each model on it.
"""

import sys
import traceback
from contextlib import chdir
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pytest
import torch
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend

aten = torch.ops.aten
INDEXING = aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_


class Backend(_DummyBackendModule):
    def get_amp_supported_dtype(self):
        return [torch.bfloat16, torch.float16]

    def get_rng_state(self, device=None):
        return torch.get_rng_state()

    def set_rng_state(self, state, device=None):
        torch.set_rng_state(state)


_setup_privateuseone_for_python_backend("card", Backend())
CARD = torch.device("card", 0)


class OnCard(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = {"strides": values.stride(), "storage_offset": values.storage_offset()}
        tensor = torch.Tensor._make_wrapper_subclass(cls, values.shape, dtype=values.dtype, device=CARD, **layout)
        tensor.values_ = values
        return tensor

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return compute(op, args, kwargs or {})


def compute(op, args, kwargs):
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    on_card, goal = any(isinstance(each, OnCard) for each in tensors), kwargs.get("device")
    if not on_card and (goal is None or goal.type != CARD.type):
        return op(*args, **kwargs)
    if op is not aten.copy_.default and on_card:
        # As in CUDA, an index or a single number may come from the CPU.
        operands = [args[0], *args[2:3]] if op.overloadpacket in INDEXING else tensors
        changed = args[0] if op._schema.is_mutable else None
        if any(not isinstance(each, OnCard) and (each.ndim or each is changed) for each in operands):
            raise RuntimeError(f"Expected all tensors to be on the same device in {op}")
    if kwargs.get("generator") is not None:
        raise RuntimeError("Expected a generator of the same device")
    given = {id(each.values_ if isinstance(each, OnCard) else each): each for each in tensors}
    args, kwargs = tree_map_only(OnCard, lambda each: each.values_, (args, kwargs))
    outputs = op(*args, **(kwargs | ({"device": "cpu"} if goal else {})))
    if goal and goal.type != CARD.type:
        return outputs
    return tree_map_only(torch.Tensor, lambda each: given[id(each)] if id(each) in given else OnCard(each), outputs)


class Kernels(TorchDispatchMode):
    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        return compute(op, args, kwargs or {})


class PythonValues(TorchFunctionMode):
    """torch turns numbers, lists and arrays into tensors where no dispatch mode sees it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name in ("tensor", "as_tensor") and (device := kwargs.pop("device", None)) is not None:
            return function(*args, **kwargs).to(device)
        if args and isinstance(args[0], OnCard):
            if name == "new_tensor":
                return torch.tensor(args[1], dtype=kwargs.get("dtype", args[0].dtype)).to(CARD)
            if name == "tolist":
                return args[0].cpu().tolist()
            if name in ("__getitem__", "__setitem__"):
                index = args[1] if isinstance(args[1], tuple) else (args[1],)
                index = tuple(torch.tensor(each) if isinstance(each, list | np.ndarray) else each for each in index)
                values = (
                    each if torch.is_tensor(each) else torch.tensor(each, dtype=args[0].dtype) for each in args[2:]
                )
                return function(args[0], index, *values)
        return function(*args, **kwargs)


class Accelerator(CPUAccelerator):
    def setup_device(self, device):
        pass


def use(name):
    """A run with its page, a map with its novelty, scores, and fine-tuning with folds, through the command line."""
    from lightning import Trainer

    from hsizoo.cli import main
    from tests.zoo import small_settings, toy_arrays

    def trainer(**options):
        strategy = SingleDeviceStrategy(CARD, accelerator=Accelerator())
        return Trainer(**(options | {"accelerator": "auto", "strategy": strategy}))

    cube, labels = toy_arrays(rows=13, cols=9)
    cube[0, :2] = np.nan
    np.save("cube.npy", cube)
    np.save("other.npy", toy_arrays(rows=13, cols=9, seed=1)[0] * 1.3)
    np.save("labels.npy", labels)
    data = "data=custom data.labels=labels.npy data.cube="
    model = " ".join([f"model={name}", *(f"++model.{k}={v}".replace(" ", "") for k, v in small_settings(name).items())])
    recipe = "model.epochs=1 model.augment=true model.class_weights=true split.val_fraction=0.3 patience=1"
    quiet = "trainer.enable_progress_bar=false"
    with patch("hsizoo.runs.fit.Trainer", trainer):
        for line in (
            f"train {data}cube.npy {model} {recipe} {quiet} split=random refit=true hydra.run.dir=run",
            "predict checkpoint=run input=other.npy output=map.tif confidence=c.tif novelty=n.tif device=card:0",
            f"evaluate checkpoint=run {data}other.npy include_seen=true device=card:0",
            f"train init_from=run {data}other.npy {quiet} split=folds split.folds=2 split.gap=0 hydra.run.dir=tuned",
        ):
            assert not main(line.split()), line


if __name__ == "__main__":
    torch.autograd.set_multithreading_enabled(False)
    with Kernels(), pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device=CARD) + torch.ones(2)
    failed = []
    for name in sys.argv[1:]:
        with TemporaryDirectory() as folder, chdir(folder), PythonValues(), Kernels():
            try:
                use(name)
            except Exception:
                traceback.print_exc()
                failed.append(name)
    sys.exit(f"Failed: {' '.join(failed)}" if failed else 0)
