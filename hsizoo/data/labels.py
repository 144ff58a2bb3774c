"""A scene's classes, and its labels as a raster."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from hsizoo.errors import InputError

UNLABELLED = -1
MAX_CLASSES = 1000

Colour = tuple[int, int, int]
Masks = Callable[[], Sequence[np.ndarray]]  # reads a benchmark's official training and test masks


@dataclass(frozen=True)
class Legend:
    """The user's class ids, ascending, and their names. A model knows a class by its position here."""

    ids: tuple[int, ...]
    names: tuple[str, ...]
    colours: Mapping[int, Colour] = field(default_factory=dict, compare=False, repr=False)  # the user's own, by id
    has_own_ids: bool = field(default=True, compare=False, repr=False)  # not just the ranks of a column's texts

    def __len__(self) -> int:
        return len(self.ids)

    @classmethod
    def of(cls, ids: Iterable[int], names: Mapping[int, str] | None = None) -> Self:
        known = tuple(map(int, ids))
        return cls(known, tuple((names or {}).get(id_, f"class {id_}") for id_ in known))

    @property
    def is_named(self) -> bool:
        """Whether the user has given each class a name of its own."""
        return len(set(self.names) - set(self.of(self.ids).names)) == len(self)

    @property
    def given_names(self) -> dict[int, str]:
        """By id, the names that the user or a file has given."""
        automatic = self.of(self.ids).names
        return {id_: name for id_, name, own in zip(self.ids, self.names, automatic, strict=True) if name != own}

    def only(self, ids: Collection[int]) -> Self:
        return replace(
            self.of((id_ for id_ in self.ids if id_ in ids), self.given_names),
            colours=self.colours,
            has_own_ids=self.has_own_ids,
        )

    def positions_in(self, other: "Legend") -> np.ndarray:
        """For each class its position in `other`, or UNLABELLED.

        Classes are matched by name if both sides name theirs, or if the ids of these were made from a text column:
        such ids depend on which classes the file holds. Otherwise they are matched by id.
        """
        by_name = not self.has_own_ids or (self.is_named and other.is_named)
        keys, known = ([name.casefold() for name in each.names] if by_name else each.ids for each in (self, other))
        positions: dict[object, int] = {key: position for position, key in enumerate(known)}
        return np.array([positions.get(key, UNLABELLED) for key in keys])


@dataclass(frozen=True, eq=False)
class Labels:
    index: np.ndarray  # rows x cols, int16: a position in the legend, or UNLABELLED
    legend: Legend
    polygons: np.ndarray | None = None  # rows x cols: the number of the shape that labelled each pixel, if any did
    outlines: np.ndarray | None = None  # by that number, the digests that identify the shape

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
        return cls(index, Legend.of(present, names))


def join_legends(
    legends: Sequence[Legend], owners: Sequence[str], fixed: Mapping[int, str] | None = None
) -> tuple[Legend, list[np.ndarray]]:
    """The joined legend, and for each of `legends` the positions of its classes in there.

    Classes are the same if their names are, in any letter case. They keep their ids where all the legends agree on
    them. Otherwise they are numbered in the order of their names, after those that `fixed` gives an id.
    """
    named = [legend.given_names for legend in legends]
    pairs = {(id_, name.casefold()) for names in named for id_, name in names.items()}
    agree = len(legends) == 1 or len(pairs) == len(dict(pairs)) == len(set(dict(pairs).values()))
    if agree:
        ids = [list(legend.ids) for legend in legends]
    else:
        for legend, names, owner in zip(legends, named, owners, strict=True):
            if nameless := [id_ for id_ in legend.ids if id_ not in names]:
                raise InputError(
                    f"The label files number their classes differently, and {owner} gives class {nameless[0]} no name "
                    "to join it by. Name the classes in every file, or number them alike and give data.names."
                )
        id_of = {name.casefold(): id_ for id_, name in (fixed or {}).items()}
        others = sorted({name for _, name in pairs} - id_of.keys())
        id_of |= {name: id_ for id_, name in enumerate(others, max([0, *id_of.values()]) + 1)}
        ids = [[id_of[name.casefold()] for name in legend.names] for legend in legends]

    called, colours = dict[int, str](), {}
    for legend, names, joined in zip(legends, named, ids, strict=True):
        for own, id_ in zip(legend.ids, joined, strict=True):
            if own in names:
                called.setdefault(id_, names[own])
            if own in legend.colours and id_ not in colours:
                colours[id_] = legend.colours[own]
    every = sorted({id_ for joined in ids for id_ in joined})
    if len(every) > MAX_CLASSES:
        raise InputError(f"The labels hold {len(every):,} different classes; at most {MAX_CLASSES:,} are allowed.")
    legend = Legend.of(every, called)
    has_own_ids = agree and all(each.has_own_ids for each in legends)
    return Legend(legend.ids, legend.names, colours, has_own_ids), [np.searchsorted(every, joined) for joined in ids]
