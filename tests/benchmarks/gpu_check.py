"""What only a GPU can show, in one command: `make gpu-check`.

Each part runs in a process of its own and leaves a log, so one that fails costs no other. A second call skips what is
done and goes on with the rest. summary.md in the folder has the figures that the docs' tables are made from.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
TESTS = "tests/models/test_gpu.py", "tests/engine/test_replay.py", "tests/layers/test_hog.py"
# The networks that take a CPU too long, the quickest first.
SLOW = "simpoolformer,ssftt,cnn3d,hybridsn,lite_hcnet,lssan,spectralformer,ssrn,"
SLOW += "s2mamba,dbda,msdan,mdhanet,res_ae3d,cacftnet"
KEPT_FOR_SPEED = 110  # seconds that the leaderboard leaves for the speed table
HAS_GPU = "import sys, torch; sys.exit(not torch.cuda.is_available())"
LEAST_SECONDS = 20  # in which a part could get anywhere


def parts(folder, miniature):
    """Each part's arguments to Python, in order."""
    train, quiet = ("-m", "hsizoo", "train"), "trainer.enable_progress_bar=false"
    tests = "-m", "pytest", "-q", "-p", "no:cacheprovider", *TESTS
    mdhanet = *train, quiet, "experiment=mdhanet_paper", f"hydra.run.dir={folder / 'mdhanet'}"
    sweep = "-m", "tests.benchmarks.sweep"
    board = *train, "-m", quiet, "experiment=leaderboard", "seed=0", f"hydra.sweep.dir={folder / 'leaderboard'}"
    speed = "-m", "tests.benchmarks", "--scenes", "small", "--parts", "api", "--json", str(folder / "speed.json")
    if miniature:
        quick = "model.epochs=1", "split=count", "split.per_class=1"
        return {
            "tests": (*tests[:-2], "--collect-only"),
            "mdhanet": (*mdhanet, *quick, "model=svm", "map=labels"),
            "sweep": (
                *sweep,
                "--ways",
                "serial",
                "--ranks",
                "3",
                "--epochs",
                "1",
                "--seconds",
                "0.1",
                "--set",
                *quick[1:],
            ),
            "leaderboard": (*board, *quick, "model=hmd0"),
            "speed": (*speed, "--models", "mean_spectrum", "--seconds", "0.02"),
        }
    return {
        "tests": (*tests, "--numprocesses", "6"),
        "mdhanet": mdhanet,
        "sweep": (*sweep, "--ways", "default"),
        "leaderboard": (*board, "split=count,random,spatial", f"model={SLOW}", "side_by_side=4", "map=labels"),
        "speed": (*speed, "--seconds", "0.15"),
    }


def run(arguments, log, seconds):
    """The part's state: "done", "failed", or "paused" if the time ran out. A killed fit resumes."""
    with log.open("w", encoding="utf-8") as output:
        try:
            python = [sys.executable, "-u", *arguments]
            code = subprocess.run(python, stdout=output, stderr=subprocess.STDOUT, cwd=ROOT, timeout=seconds).returncode
        except subprocess.TimeoutExpired:
            return "paused"
    return "failed" if code else "done"


def summary(folder, states):
    lines = []
    for name, state in states.items():
        lines += [f"## {name}: {state['state']} after {state['seconds']:.0f} s", ""]
        if name == "leaderboard" and any(folder.glob("leaderboard/*/result.json")):
            lines.append(leaderboard(folder / name))
        else:
            shown = (folder / f"{name}.log").read_text("utf-8").splitlines()
            lines += [*shown[-1 if name == "tests" and state["state"] == "done" else -60 :], ""]
    return "\n".join(lines)


def leaderboard(runs):
    from hsizoo.reports.formats import text
    from hsizoo.reports.study.collect import collect
    from hsizoo.reports.study.leaderboard import Leaderboard
    from hsizoo.reports.study.rows import studies, tasks_of

    board = Leaderboard(tasks_of(studies(collect([runs]).records)))
    tables = board.tables()
    return "\n".join(f"{text(table)}\n" for table in tables)


def main(arguments):
    parser = argparse.ArgumentParser("make gpu-check ARGS=...", description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("outputs/gpu-check"))
    parser.add_argument("--minutes", type=float, default=7.75, help="what has not ended by then waits for another call")
    parser.add_argument("--miniature", action="store_true", help="a few seconds of each part, on any device")
    options = parser.parse_args(arguments)
    folder, ends = options.folder.absolute(), time.monotonic() + 60 * options.minutes
    if not options.miniature and subprocess.run([sys.executable, "-c", HAS_GPU]).returncode:
        sys.exit("torch finds no CUDA device, so there is nothing to check.")
    folder.mkdir(parents=True, exist_ok=True)
    record = folder / "states.json"
    states = json.loads(record.read_bytes()) if record.exists() else {}

    def is_done(name):
        return states.get(name, {}).get("state") == "done"

    todo = {name: part for name, part in parts(folder, options.miniature).items() if not is_done(name)}
    for name, part in todo.items():
        started = time.monotonic()
        seconds = ends - started - (KEPT_FOR_SPEED if name == "leaderboard" and "speed" in todo else 0)
        if seconds >= LEAST_SECONDS:
            state = run(part, folder / f"{name}.log", seconds)
            states[name] = {"state": state, "seconds": time.monotonic() - started}
            record.write_text(json.dumps(states, indent=1))
            (folder / "summary.md").write_text(summary(folder, states), "utf-8")
            print(f"{name}: {state} after {states[name]['seconds']:.0f} s", flush=True)
    if left := [name for name in todo if not is_done(name)]:
        print(f"Not done: {', '.join(left)}. Run it again to go on.")
    print(f"The figures are in {folder / 'summary.md'}.")
    return int(any(state["state"] == "failed" for state in states.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
