"""A task is a scene under one split. Methods are compared within each task, and then ranked over all of them."""

from collections import Counter
from dataclasses import dataclass
from statistics import fmean

from hsizoo.reports.study.rows import Row, Study, differing, grouped
from hsizoo.reports.study.settings import short, shown, split_name
from hsizoo.reports.study.significance import difference


@dataclass(frozen=True, eq=False)
class Task:
    study: Study
    rows: list[Row]
    name: str  # the scene and the split, as far as they tell it from the other tasks


@dataclass(frozen=True, eq=False)
class MethodSetting:
    """A method at one setting, with its scored row in each task that it ran."""

    label: str
    rows: dict[Task, Row]

    @property
    def name(self) -> str:
        return next(iter(self.rows.values())).name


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
    """With the scene and the split, if all the tasks share them."""
    scenes, splits = {task.study.title for task in tasks}, {task.rows[0].split for task in tasks}
    where = f": {scenes.pop()}" if len(scenes) == 1 else ""
    return f"{subject}{where} (split: {splits.pop()})." if len(splits) == 1 else f"{subject}{where}."


def entrants_of(tasks: list[Task]) -> list[MethodSetting]:
    """A setting makes another entrant only if it varied within a task: a paper may give each scene its own."""
    swept: dict[str, dict[str, None]] = {}
    for task in tasks:
        for name, rows in grouped(task.rows, lambda row: row.name).items():
            swept.setdefault(name, {}).update(dict.fromkeys(differing(rows, task.study.varied)))
    found: dict[tuple[object, ...], MethodSetting] = {}
    for task in tasks:
        for row in (row for row in task.rows if row.score("oa")):
            values = {key: row.settings.get(key) for key in swept[row.name]}
            label = ", ".join([row.title, *(f"{short(key)} {shown(value)}" for key, value in values.items())])
            found.setdefault((row.name, *values.values()), MethodSetting(label, {})).rows[task] = row
    return list(found.values())


def mean_ranks(entrants: list[MethodSetting], tasks: list[Task], score: str) -> dict[MethodSetting, float]:
    """Best first. Only those that ran every task take up a rank; any other gets the rank that it has among them.

    Two methods are compared on the splits that both ran, so that one with few seeds gains nothing from easy splits.
    """
    field = [entrant for entrant in entrants if len(entrant.rows) == len(tasks)] or entrants

    def behind(row: Row, rival: Row) -> float:
        paired = difference(rival, row, score)
        lead = round(paired.mean if paired else rival.mean(score) - row.mean(score), 9)
        return 1 if lead > 0 else 0.5 if lead == 0 else 0

    def rank(entrant: MethodSetting, task: Task) -> float:
        rivals = (other.rows[task] for other in field if other is not entrant and task in other.rows)
        return 1 + sum(behind(entrant.rows[task], rival) for rival in rivals)

    ranks = {entrant: fmean(rank(entrant, task) for task in entrant.rows) for entrant in entrants}
    means = {entrant: fmean(row.mean(score) for row in entrant.rows.values()) for entrant in entrants}
    return dict(sorted(ranks.items(), key=lambda item: (item[1], -means[item[0]])))
