"""The time of a report on 540 copies of one HMD run, dressed as a sweep: python -m tests.benchmarks.report RUN"""

import json
import shutil
import subprocess
import sys
import time
import timeit
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from hsizoo.io.benchmarks.load import load_scene
from hsizoo.reports.run.preview import write_preview

GRID = ("hmd0", "hmd1", "hmd2", "cp", "tt"), range(2, 11), (False, True), range(6)


def clone(run, root):
    result = json.loads((run / "result.json").read_text(encoding="utf-8"))
    scene = load_scene(result["scene"]["name"], None)
    for number, (model, rank, refresh, seed) in enumerate(product(*GRID)):
        (folder := root / str(number)).mkdir()
        result.update(method=model, fingerprint=str(number), split_hash=str(seed))
        result["config"]["model"].update(rank=rank, refresh_batch_norm=refresh)
        result["config"]["seed"] = result["config"]["split"]["seed"] = seed
        (folder / "result.json").write_text(json.dumps(result, indent=1))
        for name in ("split.npz", "map.tif"):
            shutil.copy(run / name, folder)
    seconds = timeit.repeat(lambda: (write_preview(folder, scene), scene.labels_digest), number=1, repeat=9)
    print(f"A run's two pictures: {1000 * sorted(seconds)[4]:.0f} ms")


def main():
    with TemporaryDirectory() as name:
        clone(Path(sys.argv[1]), Path(name))
        parse = "import json, pathlib; [json.loads(p.read_bytes()) for p in pathlib.Path().glob('*/result.json')]"
        commands = {
            "Parsing the results and importing matplotlib": ["-c", f"import matplotlib.figure; {parse}"],
            "The report": ["-m", "hsizoo", "report", "runs=."],
        }
        for title, arguments in commands.items():
            started = time.perf_counter()
            subprocess.run([sys.executable, *arguments], cwd=name, check=True, stdout=subprocess.DEVNULL)
            print(f"{title}: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
