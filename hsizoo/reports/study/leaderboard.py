"""The methods over all tasks, best first, and each one's paired differences from a baseline."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import fmean

from hsizoo.errors import check_choice
from hsizoo.reports.formats import Cell, Line, Table
from hsizoo.reports.study.collect import counted
from hsizoo.reports.study.published import titles
from hsizoo.reports.study.rows import SCORES, MeanStd, Row, Task, caption, differing, grouped
from hsizoo.reports.study.settings import short, shown
from hsizoo.reports.study.significance import LEVEL, Difference, difference, mean_difference
from hsizoo.reports.study.tables import (
    COSTS,
    NONE,
    POSITION_ONLY,
    cost_cells,
    cost_notes,
    position_only,
    score_cell,
    score_column,
    score_notes,
)

MOST_MODELS = 6  # that fit side by side


@dataclass(frozen=True, eq=False)
class MethodSetting:
    """A method at one setting, with its scored row in each task that it ran."""

    label: str
    rows: dict[Task, Row]

    @property
    def name(self) -> str:
        return next(iter(self.rows.values())).name


def method_settings(tasks: list[Task]) -> list[MethodSetting]:
    """A method counts twice only if a setting varied within one task, since a paper may give each scene its own."""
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


def mean_ranks(methods: list[MethodSetting], tasks: list[Task], score: str) -> dict[MethodSetting, float]:
    """Best first. Only those that ran every task take up a rank; any other gets the rank that it has among them.

    Two methods are compared on the splits that both ran, so that one with few seeds gains nothing from easy splits.
    """
    contenders = [method for method in methods if len(method.rows) == len(tasks)] or methods

    def behind(row: Row, rival: Row) -> float:
        paired = difference(rival, row, score)
        lead = round(paired.mean if paired else rival.mean(score) - row.mean(score), 9)
        return 1 if lead > 0 else 0.5 if lead == 0 else 0

    def rank(method: MethodSetting, task: Task) -> float:
        rivals = (other.rows[task] for other in contenders if other is not method and task in other.rows)
        return 1 + sum(behind(method.rows[task], rival) for rival in rivals)

    ranks = {method: fmean(rank(method, task) for task in method.rows) for method in methods}
    means = {method: fmean(row.mean(score) for row in method.rows.values()) for method in methods}
    return dict(sorted(ranks.items(), key=lambda item: (item[1], -means[item[0]])))


class Leaderboard:
    """The scored tasks, the methods that ran them, and their ranks by OA and by AA."""

    def __init__(self, tasks: list[Task]) -> None:
        self.tasks = [task for task in tasks if any(row.score("oa") for row in task.rows)]
        self.methods = method_settings(self.tasks)
        # A reducer's further classifiers have rows in the summary, but would count one method thrice in the ranks.
        own = [method for method in self.methods if not all(row.variant for row in method.rows.values())]
        self.ranks = {score: mean_ranks(own, self.tasks, score) for score in ("oa", "aa")}
        self.ranked = list(self.ranks["oa"])
        self.complete = [method for method in self.ranked if len(method.rows) == len(self.tasks)]
        seeds = Counter(len(row.records) for method in own for row in method.rows.values())
        self.seeds = max(seeds, key=lambda count: (seeds[count], count), default=0)  # the usual number

    def tables(self, zoo: Iterable[str] = ()) -> list[Table]:
        """OA, AA and cost. For a single task they are the columns of one table."""
        oa, aa, costs = self.scores("oa", zoo), self.scores("aa"), self.costs()
        if len(self.tasks) > 1:
            return [oa, aa, costs]
        aa_of = {method: line.cells[1] for method, line in zip(self.ranks["aa"], aa.lines, strict=True)}
        more = [[aa_of[method], *line.cells[1:]] for method, line in zip(self.ranked, costs.lines, strict=True)]
        more += [[Cell("")] * len(costs.header)] * (len(oa.lines) - len(more))
        lines = [replace(line, cells=line.cells + cells) for line, cells in zip(oa.lines, more, strict=True)]
        header = ["Model", SCORES["oa"], SCORES["aa"], *costs.header[1:]]
        return [Table(caption("Leaderboard", self.tasks), header, lines, oa.notes + costs.notes)]

    def scores(self, score: str, zoo: Iterable[str] = ()) -> Table:
        """A column for each task. The table of OA also describes the tasks, and names the `zoo`'s absent models."""
        ranks = self.ranks[score]
        is_ranked = len(self.tasks) > 1 and len(self.complete) > 1
        columns = [
            score_column([each.rows[task].score(score) if task in each.rows else None for each in ranks], ".1f")
            for task in self.tasks
        ]
        lines = []
        for (method, rank), *cells in zip(ranks.items(), *columns, strict=True):
            label, marked = self._with_seeds(method, cells)
            shown = Cell(f"{rank:.1f}" if method in self.complete else f"({rank:.1f})")
            lines.append(Line([label, *marked, *([shown] if is_ranked else [])]))

        is_even = all(len(row.records) == self.seeds for method in ranks for row in method.rows.values())
        notes = [f"Each model has {counted(self.seeds, 'seed')}{'' if is_even else ', unless its row says otherwise'}."]
        if is_ranked:
            notes.append("For the mean rank, two models are compared on the splits that both ran.")
        if any(len(method.rows) < len(self.tasks) for method in ranks):
            notes.append("A dash was not run.")
            if is_ranked:
                notes.append("A rank in brackets is over the tasks that were run, among the models that ran all.")
        if score == "oa":
            facts = {POSITION_ONLY: [score_cell(position_only(task.rows), form=".1f") for task in self.tasks]}
            for part, name in (("train", "Training pixels"), ("test", "Test pixels")):
                sizes = (max(t.rows, key=lambda row: len(row.records)).figure("pixels", part) for t in self.tasks)
                facts[name] = [Cell(f"{size.mean:,.0f}") if size else NONE for size in sizes]
            facts = {name: cells for name, cells in facts.items() if set(cells) != {NONE}}
            for place, (name, cells) in enumerate(facts.items()):
                lines.append(Line([Cell(name), *cells, *([Cell("")] if is_ranked else [])], True, ruled=place == 0))
            notes = [*score_notes(self.tasks, overlap=False), *notes, *self._unequal_settings()]
            ran = {row.settings["model"] for method in ranks for row in method.rows.values()}
            if absent := [titles().get(name, name) for name in zoo if name not in ran]:
                notes.append(f"Not run: {', '.join(sorted(absent, key=str.casefold))}.")
        header = ["Model", *(task.name for task in self.tasks), *(["Mean rank"] if is_ranked else [])]
        return Table(caption(f"{SCORES[score]} on the test pixels", self.tasks), header, lines, notes, name=score)

    def _with_seeds(self, method: MethodSetting, cells: list[Cell]) -> tuple[Cell, list[Cell]]:
        """The label, and the cells of the tasks, with the number of seeds where it is not the usual one."""
        counts = {task: len(row.records) for task, row in method.rows.items()}
        distinct = set(counts.values())
        if len(distinct) == 1 and distinct != {self.seeds}:
            return Cell(f"{method.label} ({counted(distinct.pop(), 'seed')})"), cells
        return Cell(method.label), [
            cell
            if counts.get(task, self.seeds) == self.seeds
            else Cell(cell.text, f"{cell.spread} ({counted(counts[task], 'seed')})".lstrip(), cell.bold)
            for task, cell in zip(self.tasks, cells, strict=True)
        ]

    def _unequal_settings(self) -> list[str]:
        found = []
        for method in self.ranked:
            rows = list(method.rows.values())
            keys = sorted({key for row in rows for key in row.settings if key.startswith("model.")})
            if unequal := differing(rows, keys):
                found.append(f"{method.label} ({', '.join(map(short, unequal))})")
        return [f"Settings differ between the tasks for {', '.join(found)}."] if found else []

    def means(self) -> Table | None:
        """Every score as a mean over the tasks, for the methods that ran them all, as in the HMD paper's Table 5."""
        methods = [method for method in self.methods if len(method.rows) == len(self.tasks)]
        if len(self.tasks) < 2 or not methods:
            return None

        def mean(values: Iterable[float | None]) -> MeanStd | None:
            known = [value for value in values if value is not None]
            return MeanStd(fmean(known), None, 1) if len(known) == len(self.tasks) else None

        def own(method: MethodSetting, score: str) -> MeanStd | None:
            return mean(found.mean for row in method.rows.values() if (found := row.score(score)))

        methods.sort(key=lambda method: -fmean(row.mean("oa") for row in method.rows.values()))
        columns = [score_column([own(method, score) for method in methods]) for score in SCORES]
        lines = []
        for method, *cells in zip(methods, *columns, strict=True):
            lines.append(Line([Cell(method.label), *cells]))
            papers = [entry.values for row in method.rows.values() if (entry := row.published)]
            if len(papers) == len(self.tasks):
                published = (score_cell(mean(values.get(score) for values in papers)) for score in SCORES)
                lines.append(Line([Cell("  published"), *published], aside=True))
        words = caption(f"Means over the {len(self.tasks)} tasks, for the models that ran them all", self.tasks)
        return Table(words, ["Model", *SCORES.values()], lines, name="means")

    def costs(self) -> Table:
        """On the task that most methods ran and, of several such, on the largest."""

        def popularity(task: Task) -> tuple[int, int]:
            test_pixels = task.rows[0].records[0].result["pixels"]["test"]
            return sum(task in method.rows for method in self.ranked), test_pixels

        usual = max(self.tasks, key=popularity)
        rows = {}
        for method in self.ranked:
            task = usual if usual in method.rows else next(iter(method.rows))
            rows[method.label if task is usual else f"{method.label} (on {task.name})"] = method.rows[task]
        cells = dict(zip(rows, cost_cells(list(rows.values())), strict=True))
        keys = [key for key in COSTS if key != "extractor" and any(key in own for own in cells.values())]
        lines = [Line([Cell(label), *(own[key] for key in keys)]) for label, own in cells.items()]
        header = ["Model", *(COSTS[key] for key in keys)]
        return Table(caption("Cost", [usual]), header, lines, cost_notes(list(rows.values())), 1 + ("device" in keys))


def choose_baseline(board: Leaderboard, name: str | None) -> MethodSetting | None:
    """The method of that name or label, or else the one that ranks first. None if it has no rival."""
    ordered = list(dict.fromkeys([*board.complete, *board.ranked, *board.methods]))
    if name is not None:
        names = {method: (method.name, method.name.partition(" + ")[0], method.label) for method in ordered}
        ordered = [method for method in ordered if name in names[method]]
        if not ordered:
            check_choice("baseline", name, sorted({method.name for method in board.methods}))
    return ordered[0] if len(board.methods) > 1 else None


def differences_table(board: Leaderboard, baseline: MethodSetting) -> Table | None:
    """None if no other method ran on the baseline's splits."""
    tasks, lines, units = list(baseline.rows), [], set[str]()
    several_scenes = len({task.study for task in tasks}) > 1
    form = "+z.2f" if len(tasks) <= 3 else "+z.1f"
    for method in dict.fromkeys([*board.ranked, *board.methods]):
        shared = [task for task in tasks if task in method.rows and method is not baseline]
        found = {task: own for task in shared if (own := difference(method.rows[task], baseline.rows[task]))}
        if found:
            cells = [_cell(found.get(task), form) for task in tasks]
            if several_scenes:
                cells.append(_cell(_over_scenes(found), form) if len(found) == len(tasks) else NONE)
            lines.append(Line([Cell(method.label), *cells]))
            units |= {own.unit for own in found.values()}
    if not lines:
        return None
    notes = [
        f"In brackets is the {LEVEL:.0%} t interval of the mean difference, over the splits or folds that both models "
        "ran; a single pair has none. Bold intervals exclude 0, without a correction for the number of comparisons."
    ]
    if not any(cell.spread for line in lines for cell in line.cells):
        notes = ["A single pair of runs has no interval. Run several seeds to get one."]
    if "seeds" in units:
        notes.append("Where every seed has the same split, the interval covers only the randomness of training.")
    if several_scenes:
        notes.append("The last column counts each scene once, and its interval is over the scenes.")
    names = [task.name for task in tasks] if len(tasks) > 1 else ["Difference"]
    header = ["Model", *names, *(["All scenes"] if several_scenes else [])]
    words = caption(f"Difference in OA from {baseline.label}, in points", tasks)
    return Table(words, header, lines, notes, name="differences")


def leads_table(board: Leaderboard, baseline: MethodSetting) -> Table | None:
    """A line for each task. None unless a few methods, of which the baseline is one, all ran several tasks."""
    peers = [method for method in board.complete if method is not baseline]
    if (
        len(board.tasks) < 2
        or baseline not in board.complete
        or not 0 < len(peers) == len(board.ranked) - 1 < MOST_MODELS
    ):
        return None
    methods, lines, leads = [baseline, *peers], [], []
    for task in board.tasks:
        ours, *theirs = rows = [method.rows[task] for method in methods]
        best = max(round(row.mean("oa"), 1) for row in rows)
        scores = [Cell(f"{r.mean('oa'):.1f} / {r.mean('aa'):.1f}", bold=round(r.mean("oa"), 1) == best) for r in rows]
        own = [difference(ours, max(theirs, key=lambda row: row.mean(score)), score) for score in ("oa", "aa")]
        leads.append(own)
        position = position_only(task.rows)
        error = ours.figure("calibration", "error")
        calibration = score_cell(error and error.alone(), form=".3f")
        cells = [*scores, score_cell(position and position.alone(), form=".1f"), *map(_cell, own), calibration]
        lines.append(Line([Cell(task.name), *cells]))

    def mean(method: MethodSetting, score: str) -> str:
        return f"{fmean(row.mean(score) for row in method.rows.values()):.1f}"

    means = [Cell(f"{mean(method, 'oa')} / {mean(method, 'aa')}") for method in methods]
    mean_leads = [
        Cell(f"{fmean(lead.mean for lead in own if lead):+z.1f}") if all(own) else NONE
        for own in zip(*leads, strict=True)
    ]
    ranks = [Cell(f"{board.ranks['oa'][method]:.1f} / {board.ranks['aa'][method]:.1f}") for method in methods]
    lines.append(Line([Cell("Mean"), *means, Cell(""), *mean_leads, Cell("")], ruled=True))
    lines.append(Line([Cell("Mean rank"), *ranks, *[Cell("")] * 4]))
    seeds = sorted({len(row.records) for method in methods for row in method.rows.values()})
    table = Table(
        caption(
            f"OA / AA (%), as means over {' or '.join(map(str, seeds))} seed{'s' if seeds != [1] else ''}", board.tasks
        ),
        ["Task", *(method.label for method in methods), POSITION_ONLY, "OA lead", "AA lead", "Calibration error"],
        lines,
        [
            f"The leads and the calibration error are those of {baseline.label}. A lead is over the best other model "
            f"in that score, on the same splits, with its {LEVEL:.0%} interval."
        ],
    )
    return _without_empty_columns(table)


def _without_empty_columns(table: Table) -> Table:
    kept = [
        place for place in range(len(table.header)) if {line.cells[place] for line in table.lines} - {NONE, Cell("")}
    ]
    lines = [replace(line, cells=[line.cells[place] for place in kept]) for line in table.lines]
    return replace(table, header=[table.header[place] for place in kept], lines=lines)


def _over_scenes(found: dict[Task, Difference]) -> Difference:
    """The tasks of one scene are not independent, so they are averaged first."""
    scenes = grouped(found, lambda task: task.study).values()
    return mean_difference([fmean(found[task].mean for task in own) for own in scenes], "scenes")


def _cell(found: Difference | None, form: str = "+z.1f") -> Cell:
    if found is None:
        return NONE
    if (interval := found.interval) is None:
        return Cell(format(found.mean, form))
    low, high = interval
    return Cell(format(found.mean, form), f"({low:{form}}, {high:{form}})", bold=low > 0 or high < 0)
