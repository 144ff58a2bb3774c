"""Runs sorted into rows that may be averaged, rows into one study for each scene, and studies into tasks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any, NamedTuple, Self, TypeVar

from hsizoo.hashing import digest
from hsizoo.io.benchmarks.catalog import CATALOG
from hsizoo.reports.study.collect import FinishedRun
from hsizoo.reports.study.published import Published, published_for, scene_titles, titles
from hsizoo.reports.study.settings import Flat, describe_split, group_of, order, short, shown, split_name

T = TypeVar("T")

SCORES = {"oa": "OA (%)", "aa": "AA (%)", "f1": "F1 (%)", "kappa": "Kappa (%)"}
_SPLITS_IN_DETAIL = 3


class MeanStd(NamedTuple):
    mean: float
    deviation: float | None  # the sample standard deviation; one run has none
    runs: int

    @classmethod
    def of(cls, values: Iterable[float | None], scale: float = 1) -> Self | None:
        known = [scale * value for value in values if value is not None]
        return cls(fmean(known), stdev(known) if len(known) > 1 else None, len(known)) if known else None

    def alone(self) -> Self:
        """The mean without its deviation."""
        return self._replace(deviation=None)


@dataclass(frozen=True, eq=False)
class Row:
    """Runs that differ in their seeds alone."""

    records: list[FinishedRun]
    split: str  # in words; equal for the rows of a study that may be compared

    @property
    def settings(self) -> Flat:
        return self.records[0].settings

    @property
    def variant(self) -> str:
        return self.records[0].variant

    @property
    def name(self) -> str:
        classifier = self.variant or self.records[0].result.get("classifier")
        return self.settings["model"] + (f" + {classifier}" if classifier not in (None, self.settings["model"]) else "")

    @property
    def title(self) -> str:
        return " + ".join(titles().get(part, part) for part in self.name.split(" + "))

    @property
    def published(self) -> Published | None:
        return None if self.variant else published_for(self.settings)

    def score(self, key: str) -> MeanStd | None:
        """In percent."""
        return MeanStd.of(((record.metrics or {}).get(key) for record in self.records), 100)

    def mean(self, key: str) -> float:
        """Of a score that the row is known to have."""
        return 100 * fmean(record.metrics[key] for record in self.records if record.metrics)

    def class_score(self, position: int, key: str) -> MeanStd | None:
        return MeanStd.of((r.metrics["per_class"][position][key] for r in self.records if r.metrics), 100)

    def figure(self, part: str, key: str, scale: float = 1) -> MeanStd | None:
        """Any other number of the results."""
        return MeanStd.of(((record.result.get(part) or {}).get(key) for record in self.records), scale)

    def macs(self, scale: float = 1) -> MeanStd | None:
        return MeanStd.of((record.result.get("macs") for record in self.records), scale)

    def other_oa(self, part: str) -> MeanStd | None:
        """From a second scoring: on every label `outside_training`, or on a cross-scene run's `training_scene`."""
        scorings = ((record.result.get(part) or {}).get("metrics") for record in self.records)
        return MeanStd.of((metrics["oa"] for metrics in scorings if metrics), 100)


@dataclass(frozen=True, eq=False)
class Study:
    """All the rows of one scene."""

    name: str
    title: str
    rows: list[Row]
    varied: list[str]  # besides the model and the split
    models: list[str]  # those of the whole report, so that each has one colour in all its figures

    @property
    def by_split(self) -> dict[str, list[Row]]:
        return grouped(self.rows, lambda row: row.split)

    def caption(self, subject: str, rows: list[Row]) -> str:
        splits = {row.split for row in rows}
        return f"{subject}: {self.title}" + (f" (split: {splits.pop()})." if len(splits) == 1 else ".")

    def label(self, row: Row, among: list[Row]) -> str:
        """The method, and whatever tells the row from that method's other rows `among` those shown."""
        keys = differing([other for other in among if other.name == row.name], self.varied)
        return ", ".join([row.title, *(f"{short(key)} {shown(row.settings.get(key))}" for key in keys)])

    def in_detail(self, limit: int) -> dict[str, list[Row]]:
        """The rows to show class by class and as maps, by split. Test scores have no say in the choice."""
        if len(self.rows) <= limit:
            return self.by_split
        splits = list(self.by_split.items())
        if len(splits) > _SPLITS_IN_DETAIL:
            splits = [splits[0], splits[len(splits) // 2], splits[-1]]
        return {split: rows if len(rows) <= limit else _one_for_each_method(rows) for split, rows in splits}


@dataclass(frozen=True, eq=False)
class Task:
    """One scene under one split. Methods are compared within each task, and then ranked over all of them."""

    study: Study
    rows: list[Row]
    name: str  # the scene and the split, as far as they tell it from the other tasks


def _one_for_each_method(rows: list[Row]) -> list[Row]:
    choices = ([row for row in own if row.published] or own for own in grouped(rows, lambda row: row.name).values())
    return [own[len(own) // 2] for own in choices]


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> dict[Any, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def differing(rows: list[Row], keys: Iterable[str]) -> list[str]:
    return [key for key in keys if len({row.settings.get(key) for row in rows}) > 1]


def studies(records: list[FinishedRun]) -> list[Study]:
    """One for each scene. Scenes that share a name but not their cube and labels are numbered."""
    scenes = sorted(grouped(records, lambda record: record.scene).items(), key=lambda item: item[0][0])
    namesakes, numbers = Counter(scene[0] for scene, _ in scenes), Counter[str]()
    models = sorted({record.settings["model"] for record in records}, key=_place_in_tables)
    made = []
    for (name, *_), members in scenes:
        is_benchmark = name in CATALOG and "data.cube" not in members[0].settings
        title = CATALOG[name].title if is_benchmark else scene_titles().get(name, name)
        if namesakes[name] > 1:
            numbers[name] += 1
            name, title = f"{name} {numbers[name]}", f"{title} (cube and labels no. {numbers[name]})"
        rows = [
            Row(sorted(same, key=lambda record: record.seeds), split)
            for split, part in _by_split(members).items()
            for same in grouped(part, lambda record: (frozenset(record.settings.items()), record.variant)).values()
        ]
        varied = _varied(rows)
        made.append(Study(name, title, _sorted(rows, varied), varied, models))
    return made


def _by_split(records: list[FinishedRun]) -> dict[str, list[FinishedRun]]:
    """Where equal settings drew different pixels (a mask was edited, say), the pixels tell the splits apart."""
    parts = {}
    rules = grouped(records, lambda record: describe_split(record.settings))
    for words, members in (part for rule in rules.items() for part in _by_split_seed(*rule)):
        seeded = members[0].settings["split"] != "mask"
        draws = {(record.seeds[0] if seeded else 0, _pixels(record)) for record in members}
        if len(draws) == len(dict(draws)):
            parts[words] = members
        else:
            for pixels, same in grouped(members, _pixels).items():
                parts[f"{words}, pixels {pixels[:8]}"] = same
    return parts


def _pixels(record: FinishedRun) -> str:
    """Validation pixels change with the seed even under masks, which are then known by their test pixels' counts."""
    if record.settings["split"] == "mask" and record.settings.get("split.val_fraction") and record.metrics:
        return digest([repr([row["test_pixels"] for row in record.metrics["per_class"]])])
    return record.result["split_hash"]


def _by_split_seed(words: str, records: list[FinishedRun]) -> Iterator[tuple[str, list[FinishedRun]]]:
    """`split.seed` follows `seed` unless the user fixed it, and then it is a setting like any other.

    A run in which the two are equal fits either reading, so it serves in both.
    """
    fixed = {split for split, other in (record.seeds for record in records) if split != other}
    if any(record.seeds[0] not in fixed for record in records):
        yield words, [record for record in records if record.seeds[0] == record.seeds[1]]
    for seed in sorted(fixed):
        yield f"{words}, split seed {seed}", [record for record in records if record.seeds[0] == seed]


def _varied(rows: list[Row]) -> list[str]:
    """A model's setting has varied only if one method has it at two values: each method has defaults of its own."""
    keys = [key for key in {key: 0 for row in rows for key in row.settings} if group_of(key) not in ("data", "split")]
    of_models = [key for key in keys if key.startswith("model.")]
    varied = {key for own in grouped(rows, lambda row: row.name).values() for key in differing(own, of_models)}
    varied |= set(differing(rows, (key for key in keys if group_of(key) != "model")))
    return sorted(varied, key=lambda key: (-len({row.settings.get(key) for row in rows}), key))


def _place_in_tables(model: str) -> tuple[int, str]:
    return [*titles(), model].index(model), model


def _sorted(rows: list[Row], varied: list[str]) -> list[Row]:
    def place(row: Row) -> tuple[Any, ...]:
        split = [order(value) for key, value in sorted(row.settings.items()) if key.startswith("split.")]
        method = _place_in_tables(row.settings["model"]), row.name
        return row.settings["split"], split, row.split, method, [order(row.settings.get(key)) for key in varied]

    return sorted(rows, key=place)


def tasks_of(studies: list[Study]) -> list[Task]:
    splits = {split for study in studies for split in study.by_split}
    tasks = []
    for study in studies:
        names = {split: split_name(rows[0].settings) for split, rows in study.by_split.items()}
        namesakes = Counter(names.values())
        for split, rows in study.by_split.items():
            parts = [study.title] if len(studies) > 1 or len(splits) == 1 else []
            parts += [names[split] if namesakes[names[split]] == 1 else split] if len(splits) > 1 else []
            tasks.append(Task(study, rows, ", ".join(parts)))
    return tasks


def caption(subject: str, tasks: list[Task]) -> str:
    """The subject, followed by the scene and the split if all the tasks share them."""
    scenes, splits = {task.study.title for task in tasks}, {task.rows[0].split for task in tasks}
    where = f": {scenes.pop()}" if len(scenes) == 1 else ""
    return f"{subject}{where} (split: {splits.pop()})." if len(splits) == 1 else f"{subject}{where}."
