"""Saving a trained method, and building it again from its name, its arguments and its tensors."""

import json
from itertools import count
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch.nn.modules.module import register_module_module_registration_hook

from hsizoo import __version__
from hsizoo.checkpoint.header import FORMAT_VERSION, KEY, SEEN, Header, read_header
from hsizoo.data.atomic import staged
from hsizoo.errors import InputError
from hsizoo.models import create_model
from hsizoo.models.base import Method


def save(model: Method, path: str | Path, training: dict[str, Any] | None = None) -> None:
    """`training` is kept beside the model: its scene, its split and its scores, but no local path."""
    metadata = {
        "format": FORMAT_VERSION,
        "hsizoo": __version__,
        "method": model.name,
        "arguments": dict(model.hparams),
        **model.describe(),
        "training": training or {},
    }
    tensors = model.state_dict() | {SEEN + digest: table for digest, table in model.seen_tables().items()}
    tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    with staged(Path(path)) as partial:
        partial.write_bytes(safetensors.torch.save(tensors, {KEY: json.dumps(metadata)}))


def load(path: str | Path, device: str | torch.device = "cpu") -> Method:
    """The method saved at `path`, ready to predict."""
    path = Path(path).expanduser()
    header = read_header(path)
    try:
        _rehearse(header)
        tensors = safetensors.torch.load_file(path)
        seen = {name.removeprefix(SEEN): tensors.pop(name) for name in list(tensors) if name.startswith(SEEN)}
        with torch.random.fork_rng(devices=[]):
            model = _create(header)
        model.load_state_dict(tensors)
        model.restore(header.metadata, seen)
    except InputError as error:
        raise InputError(f"{path} cannot be loaded. {error}") from error
    except (RuntimeError, TypeError, OverflowError, MemoryError) as error:
        raise InputError(f"{path} cannot be loaded. Its tensors do not fit the model that it describes.") from error
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise InputError(f"{path} cannot be loaded. Some of its weights are not finite.")
    return model.to(device).eval()


def _create(header: Header) -> Method:
    return create_model(header.metadata["method"], **header.metadata["arguments"])


def _rehearse(header: Header) -> None:
    """Load the file's shapes into a model without storage, so that false metadata cannot claim memory."""
    modules = count()

    def limit(*_: object) -> None:
        if next(modules) > 100 + 10 * len(header.shapes):
            raise InputError("Its metadata asks for far more layers than it holds.")

    with register_module_module_registration_hook(limit), torch.device("meta"):
        shapes = {name: torch.empty(shape) for name, shape in header.shapes.items() if not name.startswith(SEEN)}
        _create(header).load_state_dict(shapes, assign=True)
