"""The figures as Markdown."""

from tests.benchmarks.commands import LABELS
from tests.benchmarks.measure import CUDA
from tests.benchmarks.plain import MAP_BATCHES, WORKERS

KEY = f"""\
Fit and Map are pixels a second through the Python API: labelled pixels learnt from, and pixels labelled. They are
steady-state medians, taken after warm-up (on CUDA, after the eager steps and the capture of the graph). Plain is the
literal float32 network at the same batch size in a stock Trainer, with a per-item Dataset and {WORKERS} workers;
it maps preprocessed patches at the better of the batch sizes {MAP_BATCHES}. Reducers classify beside scikit-learn,
and those without gradient steps are timed by their whole fit. GFLOP/s counts our products, convolutions and attention.
`train` is one epoch on 80% of {LABELS:,} labels and their map, `predict` the whole scene; both include start-up.
The last column says where our work was cut to the budget; the plain side always runs only for its budget."""


def figure(value):
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def cuts(row):
    ours, cli, whole = row["ours"], row.get("cli"), row["scene_pixels"]
    notes = {
        f"batch {row['batch']} of {row['own_batch']}": row["batch"] < row["own_batch"],
        f"plain batch {row['plain_batch']} of {row['batch']}": row["plain_batch"] < row["batch"],
        f"fit {ours['fit_pixels']:,} px": ours["fit_pixels"] < ours["epoch_pixels"],
        f"map {ours['map_pixels']:,} px": ours["map_pixels"] < whole,
    }
    if cli:
        notes[f"`train` {cli['labels']:,} labels"] = cli["labels"] < LABELS
        notes[f"`predict` {cli['pixels']:,} px"] = cli["pixels"] < whole
    return ", ".join(note for note, applies in notes.items() if applies)


def columns(parts):
    """Each column's heading, and its cell as a function of a row."""

    def cell(side, key):
        return lambda row: figure(row.get(side, {}).get(key))

    def gain(key):
        return lambda row: f"{figure(row['ours'][key] / row['plain'][key])}x" if "plain" in row else ""

    found = {"Model": lambda row: f"`{row['model']}`", "Scene": lambda row: row["scene"]}
    if "api" in parts:
        for key in ("fit", "map"):
            found[f"{key.title()}: plain"], found[f"{key.title()}: ours"] = cell("plain", key), cell("ours", key)
            found[f"{key.title()}: gain"], found[f"{key.title()}: GFLOP/s"] = gain(key), cell("ours", f"{key}_gflops")
        found["Precision"] = lambda row: row["ours"]["precision"]
        if CUDA:
            found["GPU MB: plain"], found["GPU MB: ours"] = cell("plain", "gpu_mb"), cell("ours", "gpu_mb")
    if "cli" in parts:
        for verb in ("train", "predict"):
            found[f"`{verb}`: s"], found[f"`{verb}`: MB"] = cell("cli", f"{verb}_s"), cell("cli", f"{verb}_mb")
    return found | {"Cut to": cuts}


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(headings):
    print()
    print_row(headings)
    print_row("---" for _ in headings)
