"""A model's `TrainingInfo` as plain values and tensors, which both our checkpoints and Lightning's hold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hsizoo.checkpoint.format_1 import Format1InputSpec, with_format_1_rules
from hsizoo.checkpoint.header import NOVELTY, SCENE
from hsizoo.data.labels import Legend
from hsizoo.engine.training_info import TrainingInfo
from hsizoo.errors import InputError
from hsizoo.evaluation.novelty import Novelty
from hsizoo.preprocessing.bands import InputSpec
from hsizoo.preprocessing.radiometry import BROAD_BANDS, CLUSTERS, Radiometry, gains
from hsizoo.recognition.cubes import CubeChecksums
from hsizoo.recognition.training import SealedSplit, TrainingHashes

Arrays = dict[str, np.ndarray]


def describe(info: TrainingInfo) -> dict[str, Any]:
    """The part that fits into plain values."""
    legend, spec = info.legend, info.input_spec
    return {
        "class_ids": list(legend.ids),
        "class_names": list(legend.names),
        "class_colours": [colour and list(colour) for colour in map(legend.colours.get, legend.ids)],
        "wavelengths": spec.wavelengths and [float(centre) for centre in spec.wavelengths],
        "magnitude": spec.magnitude,
        "seen_pixels": sum(each.pixels for each in info.hashes),
        "gap": info.gap,
        "temperature": info.temperature,
        "origin": info.origin,
        "corrections": list(info.corrections),
        "of_specimens": info.of_specimens,
        "training": info.summary,
    }


def pack(model: Any) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """All of a model's info: what `describe` gives, and tensors whose names start with SCENE or NOVELTY."""
    arrays = _arrays(model.info.input_spec, model.info.hashes)
    tensors = {SCENE + name: torch.from_numpy(array) for name, array in arrays.items()}
    if model.novelty is not None:
        tensors |= model.novelty.state_dict(prefix=NOVELTY)
    return describe(model.info), tensors


def unpack(description: dict[str, Any], tensors: Mapping[str, Tensor], used: Tensor) -> TrainingInfo:
    """The reverse of `pack`. `used` flags the bands that the model reads."""
    ids, wavelengths = tuple(description["class_ids"]), description["wavelengths"]
    listed = description.get("class_colours", ())
    colours = {id_: tuple(colour) for id_, colour in zip(ids, listed, strict=False) if colour}
    novelty = {name.removeprefix(NOVELTY): tensor for name, tensor in tensors.items() if name.startswith(NOVELTY)}
    arrays = {
        name.removeprefix(SCENE): tensor.cpu().numpy()
        for name, tensor in tensors.items()
        if not name.startswith(NOVELTY)
    }
    spec = InputSpec(wavelengths and tuple(wavelengths), description["magnitude"])
    spec, hashes = _from_arrays(spec, arrays, used.cpu().numpy())
    info = TrainingInfo(
        legend=Legend(ids, tuple(description["class_names"]), colours),
        input_spec=spec,
        hashes=hashes,
        gap=description["gap"],
        corrections=tuple(description.get("corrections", ())),
        of_specimens=bool(description.get("of_specimens")),
        origin=description.get("origin"),
        temperature=description.get("temperature", 1.0),
        novelty=Novelty.from_state(novelty, len(used)),
        summary=description.get("training", {}),
    )
    return with_format_1_rules(info) if arrays.get("of_format_1", np.False_).any() else info


def _arrays(spec: InputSpec, seen: Sequence[TrainingHashes]) -> Arrays:
    arrays: Arrays = {"of_format_1": np.array(isinstance(spec, Format1InputSpec))}
    if spec.usual is not None:
        arrays["usual"] = np.nan_to_num(spec.usual).astype(np.float32)
    if spec.radiometry:
        fields = vars(spec.radiometry)
        arrays |= {f"clusters.{name}": np.array(fields[name]) for name in Radiometry.__dataclass_fields__}
    if spec.training_cubes:
        arrays["anchors.checksums"] = np.concatenate([each.checksums for each in spec.training_cubes]).view(np.int32)
        arrays["anchors.counts"] = np.array([len(each.checksums) for each in spec.training_cubes], np.int64)
        arrays["anchors.corrections"] = np.array([each.correction for each in spec.training_cubes], float)
    for number, record in enumerate(seen):
        tags = [(split.layout, split.place, len(split.roles)) for split in record.splits]
        own = {
            "salt": np.frombuffer(record.salt, np.uint8),
            "hashes": record.hashes,
            "facts": np.array([record.pixels, record.by_position, record.beyond_labels], np.int64),
            "splits": np.array(tags, np.int64).reshape(-1, 3),
            "roles": np.concatenate([np.empty(0, np.uint8), *(split.roles for split in record.splits)]),
        }
        arrays |= {f"seen.{number}.{name}": array for name, array in own.items()}
    return {name: array.copy() for name, array in arrays.items()}


def _from_arrays(
    spec: InputSpec, arrays: Mapping[str, np.ndarray], used: np.ndarray
) -> tuple[InputSpec, list[TrainingHashes]]:
    """`spec` with all else that `_arrays` kept of it, and the hashes of each fit."""
    try:
        _require(all(np.isfinite(array).all() for array in arrays.values()))
        usual = arrays.get("usual")
        _require(usual is None or usual.shape == (2, len(used)))
        spec = replace(
            spec,
            usual=usual,
            radiometry=_radiometry(arrays, int(used.sum())) if "clusters.centres" in arrays else None,
            training_cubes=_checksums(arrays) if "anchors.counts" in arrays else (),
        )
        count = sum(name.startswith("seen.") and name.endswith(".salt") for name in arrays)
        return spec, [_hashes(arrays, f"seen.{number}.") for number in range(count)]
    except (KeyError, TypeError, ValueError) as error:
        raise InputError("What it knows of its training scene is damaged.") from error


def _require(sound: object) -> None:
    if not sound:
        raise ValueError


def _radiometry(arrays: Mapping[str, np.ndarray], bands: int) -> Radiometry:
    centres, covariances, taught, unit, variance = (arrays[f"clusters.{n}"] for n in Radiometry.__dataclass_fields__)
    count, width = len(centres), min(bands, BROAD_BANDS)
    _require((centres.shape, covariances.shape, taught.shape) == ((count, width), (count, width, width), (count,)))
    _require(0 < count <= CLUSTERS and unit > 0 and variance > 0)
    np.linalg.cholesky(covariances.astype(float))
    return Radiometry(centres, covariances, taught.astype(bool), float(unit), float(variance))


def _checksums(arrays: Mapping[str, np.ndarray]) -> list[CubeChecksums]:
    parts = np.split(arrays["anchors.checksums"].view(np.uint32), arrays["anchors.counts"].cumsum()[:-1])
    corrections = arrays["anchors.corrections"]
    _require(corrections.shape == (len(parts), 4) and all(gains(each, 8).min() > 0 for each in corrections))
    return list(map(CubeChecksums, parts, corrections))


def _hashes(arrays: Mapping[str, np.ndarray], prefix: str) -> TrainingHashes:
    salt, hashes, facts, tags, roles = (arrays[prefix + n] for n in ("salt", "hashes", "facts", "splits", "roles"))
    _require(
        salt.nbytes == 16 and hashes.dtype == np.int64 and roles.dtype == np.uint8 and hashes.ndim == roles.ndim == 1
    )
    (pixels, by_position, beyond_labels), (layouts, places, lengths) = facts.tolist(), tags.T
    splits = list(map(SealedSplit, layouts.tolist(), places.tolist(), np.split(roles, lengths.cumsum()[:-1])))
    return TrainingHashes(salt.tobytes(), hashes, pixels, bool(by_position), bool(beyond_labels), splits)
