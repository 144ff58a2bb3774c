"""A cube with its labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from hsizoo.data.cube import Cube
from hsizoo.errors import InputError

UNLABELLED = -1
MAX_CLASSES = 1000


@dataclass(frozen=True)
class Legend:
    """The user's class ids, ascending, and their names. A model knows a class by its position here."""

    ids: tuple[int, ...]
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True, eq=False)
class Labels:
    index: np.ndarray  # rows x cols, int16: a position in the legend, or UNLABELLED
    legend: Legend

    @classmethod
    def from_ids(cls, ids: np.ndarray, labelled: np.ndarray, names: Mapping[int, str] | None = None) -> Self:
        """Number the classes that a raster of integer `ids` holds where `labelled` is true."""
        present, positions = np.unique(ids[labelled], return_inverse=True)
        if len(present) > MAX_CLASSES:
            raise InputError(
                f"The labels hold {len(present):,} different values; at most {MAX_CLASSES:,} classes are allowed."
            )
        index = np.full(ids.shape, UNLABELLED, np.int16)
        index[labelled] = positions
        known = tuple(int(value) for value in present)
        return cls(index, Legend(known, tuple((names or {}).get(id_, f"class {id_}") for id_ in known)))


@dataclass(frozen=True, eq=False)
class Scene:
    name: str
    cube: Cube
    labels: Labels
    rgb: tuple[int, int, int] | None = None  # the bands of its false-colour picture

    def __post_init__(self) -> None:
        if self.labels.index.shape != self.cube.shape[:2]:
            raise InputError(
                f"The labels of {self.name} are {self.labels.index.shape} pixels, "
                f"but its cube is {self.cube.shape[:2]}."
            )
