"""Runs each benchmark in a process of its own: `make bench`, or `make bench ARGS='pooled --models hmd2'`."""

import subprocess
import sys

TOPICS = "pooled", "sweep", "large", "mdhanet", "baselines", "reducers", "readers"

if __name__ == "__main__":
    topic, *arguments = sys.argv[1:] or [None]
    if topic not in (None, *TOPICS):
        sys.exit(f"Choose from {', '.join(TOPICS)}.")
    for name in [topic] if topic else TOPICS:
        print(f"\n{name}", flush=True)
        subprocess.run([sys.executable, "-m", f"tests.benchmarks.{name}", *arguments], check=True)
