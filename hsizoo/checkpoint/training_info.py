"""What a model knows of its training scenes, as the named arrays that a checkpoint holds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from hsizoo.errors import InputError
from hsizoo.preprocessing.bands import InputSpec
from hsizoo.preprocessing.radiometry import BROAD_BANDS, CLUSTERS, Radiometry, gains
from hsizoo.recognition.spectra import CubeChecksums
from hsizoo.recognition.training import SealedSplit, TrainingHashes

Arrays = dict[str, np.ndarray]


def to_arrays(sensor: InputSpec, seen: Sequence[TrainingHashes]) -> Arrays:
    arrays: Arrays = {"of_format_1": np.array(sensor.of_format_1)}
    if sensor.usual is not None:
        arrays["usual"] = np.nan_to_num(sensor.usual).astype(np.float32)
    if sensor.radiometry:
        fields = vars(sensor.radiometry)
        arrays |= {f"clusters.{name}": np.array(fields[name]) for name in Radiometry.__dataclass_fields__}
    if sensor.anchors:
        arrays["anchors.checksums"] = np.concatenate([each.checksums for each in sensor.anchors]).view(np.int32)
        arrays["anchors.counts"] = np.array([len(each.checksums) for each in sensor.anchors], np.int64)
        arrays["anchors.corrections"] = np.array([each.correction for each in sensor.anchors], float)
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


def from_arrays(
    sensor: InputSpec, arrays: Mapping[str, np.ndarray], used: np.ndarray
) -> tuple[InputSpec, list[TrainingHashes]]:
    """`sensor` with all else that `to_arrays` kept of it, and the records. `used` are the model's bands."""
    try:
        _require(all(np.isfinite(array).all() for array in arrays.values()))
        usual = arrays.get("usual")
        _require(usual is None or usual.shape == (2, len(used)))
        sensor = replace(
            sensor,
            usual=usual,
            radiometry=_radiometry(arrays, int(used.sum())) if "clusters.centres" in arrays else None,
            anchors=_anchors(arrays) if "anchors.counts" in arrays else (),
            of_format_1=bool(arrays.get("of_format_1", False)),
        )
        count = sum(name.startswith("seen.") and name.endswith(".salt") for name in arrays)
        return sensor, [_record(arrays, f"seen.{number}.") for number in range(count)]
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


def _anchors(arrays: Mapping[str, np.ndarray]) -> list[CubeChecksums]:
    parts = np.split(arrays["anchors.checksums"].view(np.uint32), arrays["anchors.counts"].cumsum()[:-1])
    corrections = arrays["anchors.corrections"]
    _require(corrections.shape == (len(parts), 4) and all(gains(each, 8).min() > 0 for each in corrections))
    return list(map(CubeChecksums, parts, corrections))


def _record(arrays: Mapping[str, np.ndarray], prefix: str) -> TrainingHashes:
    salt, hashes, facts, tags, roles = (arrays[prefix + n] for n in ("salt", "hashes", "facts", "splits", "roles"))
    _require(
        salt.nbytes == 16 and hashes.dtype == np.int64 and roles.dtype == np.uint8 and hashes.ndim == roles.ndim == 1
    )
    (pixels, by_position, beyond_labels), (layouts, places, lengths) = facts.tolist(), tags.T
    splits = list(map(SealedSplit, layouts.tolist(), places.tolist(), np.split(roles, lengths.cumsum()[:-1])))
    return TrainingHashes(salt.tobytes(), hashes, pixels, bool(by_position), bool(beyond_labels), splits)
