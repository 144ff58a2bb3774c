"""Saving a trained method, and building it again from its name, its arguments and its tensors."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import safetensors.torch
import torch
from torch import Tensor

from hsizoo import __version__
from hsizoo.checkpoint import format_1
from hsizoo.checkpoint.code import Probe, code_digest, probe, same_outputs
from hsizoo.checkpoint.header import FIELD, FORMAT_VERSION, KEY, NOVELTY, SCENE, SEEN, Header, checksum, open_checkpoint
from hsizoo.checkpoint.meta_check import check_on_meta_device
from hsizoo.checkpoint.migrate import migrate_tensors
from hsizoo.checkpoint.sources import Source
from hsizoo.checkpoint.training_info import pack, unpack
from hsizoo.engine.compat import uncompiled
from hsizoo.engine.method import Method
from hsizoo.errors import InputError
from hsizoo.io.write.atomic import staged
from hsizoo.models import build, create_model, methods
from hsizoo.text import printable

log = logging.getLogger(__name__)


def save(model: Method, path: str | Path) -> None:
    """Write the model, with all that it knows of its training data, as one safetensors file."""
    model = uncompiled(model)
    description, info_tensors = pack(model)
    metadata = {
        "format": FORMAT_VERSION,
        "hsizoo": __version__,
        "method": model.name,
        "arguments": dict(model.hparams),
        **description,
        "holds_training_spectra": model.holds_training_spectra,
        "code": _own_code(model),
        "probe": _probe_of_rebuilt(model),
    }
    tensors = model.state_dict() | info_tensors
    tensors = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    metadata[FIELD] = checksum(metadata, safetensors.torch.save(tensors))
    with staged(Path(path).expanduser()) as file:
        file.write_bytes(safetensors.torch.save(tensors, {KEY: json.dumps(metadata)}))


def _own_code(model: Method) -> dict[str, str | None]:
    return {"digest": code_digest([type(model).__module__], with_zoo=False)}


def _probe_of_rebuilt(model: Method) -> Probe:
    """A file holds a class's name, its arguments and its tensors. Refuse a model that is more than these say."""
    advice = "Make the change in the __init__ of a subclass, and save that."
    try:
        with torch.random.fork_rng(devices=[]):
            arguments = dict(model.hparams)
            rebuilt = build(type(model), arguments.pop("bands"), arguments.pop("classes"), arguments)
        rebuilt.load_state_dict(model.state_dict())
    except KeyError as error:
        raise InputError(f"{model.name} must take bands and classes, and call save_hyperparameters().") from error
    except RuntimeError as error:
        raise InputError(f"This {model.name} has other layers than its class builds. {advice}") from error
    rebuilt.info = model.info
    outputs = probe(rebuilt)
    if not same_outputs(outputs, probe(model)):
        raise InputError(f"This {model.name} was changed after it was built, and would load as another. {advice}")
    return outputs


def _check_code(model: Method, header: Header) -> None:
    """Format 1 recorded neither the code nor its outputs."""
    if header.metadata["format"] == 1:
        return
    if not same_outputs(probe(model), header.metadata["probe"]):
        raise InputError(
            f"The code of {model.name} has changed since it was saved, and computes other outputs from its weights. "
            "Load it with the code that it was trained with, or train it again."
        )
    saved = header.metadata["code"]  # version 0.2 wrote a text, which cannot be compared
    if isinstance(saved, dict) and saved != _own_code(model):
        log.warning(
            "The code of %s has changed since %s was saved, but gives the same outputs.", model.name, header.name
        )


def load(source: Source, device: str | torch.device = "cpu") -> Method:
    """The method in a file, a run's folder, an https URL or hf://user/repo[@revision][/file], ready to predict."""
    with open_checkpoint(source) as header:
        return read_model(header).to(device)


@contextmanager
def shareable(source: Source) -> Iterator[tuple[Header, Method]]:
    """A checkpoint that may be published, and its model. A file of format 1 lists its labels, so it is saved anew."""
    with open_checkpoint(source) as header:
        model = read_model(header)
        if header.metadata["format"] > 1:
            yield header, model
            return
    with TemporaryDirectory() as folder:
        save(model, Path(folder) / "anew")
        with open_checkpoint(Path(folder) / "anew") as anew:
            yield replace(anew, name=header.name), model


def read_model(header: Header) -> Method:
    try:
        return _restore(header).eval()
    except InputError as error:
        raise InputError(f"{header.name} cannot be loaded. {printable(error)}") from error
    except Exception as error:  # false arguments can fail in any way inside a constructor
        raise InputError(
            f"{header.name} cannot be loaded. Its tensors do not fit the model that it describes."
        ) from error


def _restore(header: Header) -> Method:
    if (name := header.metadata["method"]) not in methods():
        raise InputError(
            f"Its method {name[:60]!r} is not in this version of hsizoo. If you have its code, and trust it, "
            "add --import FILE.py, or in Python import it first."
        )
    create = partial(create_model, name, **header.metadata["arguments"])
    is_format_1 = header.metadata["format"] == 1
    of_info = (SEEN,) if is_format_1 else (SCENE, NOVELTY)
    check_on_meta_device(create, {name: shape for name, shape in header.shapes.items() if not name.startswith(of_info)})

    tensors = migrate_tensors(header.metadata, safetensors.torch.load_file(header.path))
    info_tensors = {name: tensors.pop(name) for name in list(tensors) if name.startswith(of_info)}
    with torch.random.fork_rng(devices=[]):
        model = create()
    _check_kinds(tensors, model.state_dict())
    model.load_state_dict(tensors)
    # Checked in the model, since a float64 that is finite in the file may not be in float32.
    if not all(tensor.isfinite().all() for tensor in model.state_dict().values()):
        raise InputError("Some of its weights are not finite.")
    if not header.is_intact():
        raise InputError("It is damaged or has been edited, for it does not fit its checksum. Get the file again.")
    model.info = unpack(header.metadata, {} if is_format_1 else info_tensors, model.preprocess.used)
    if is_format_1:
        tables = {name.removeprefix(SEEN): table for name, table in info_tensors.items()}
        model.info = format_1.adopt(model.info, tables, model.preprocess)
    _check_code(model, header)
    return model


def _check_kinds(stored: dict[str, Tensor], expected: dict[str, Tensor]) -> None:
    """Floats of any width may stand for each other. Torch would cast every other type without a word."""
    for name in stored.keys() & expected.keys():
        one, other = stored[name].dtype, expected[name].dtype
        if one != other and not (one.is_floating_point and other.is_floating_point):
            raise InputError(f"Its tensor {name} holds {one}, where the model has {other}.")
