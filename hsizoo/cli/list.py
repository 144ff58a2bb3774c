"""Show the models, the experiments and the scenes, which scenes are on disk, and each model's paper."""

import argparse
from textwrap import TextWrapper

from hsizoo.configs import options
from hsizoo.io.benchmarks.catalog import CATALOG
from hsizoo.io.benchmarks.load import data_root, is_on_disk
from hsizoo.references import Reference, reference


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser("hsizoo list", description=__doc__)
    parser.add_argument("root", nargs="?", metavar="data.root=FOLDER", help="where to look for the scenes")
    given = parser.parse_args(arguments).root
    root = data_root(given and given.removeprefix("data.root="))

    scenes = {
        name: f"{'x'.join(map(str, entry.shape)):<14}{len(entry.classes):>2} classes  "
        + ("on disk" if is_on_disk(name, root) else "not on disk")
        for name, entry in CATALOG.items()
    }
    sections = {
        "Models (model=)": options("model"),
        "Experiments (experiment=)": options("experiment"),
        f"Scenes (data=), kept in {root}": scenes | {"custom": options("data")["custom"]},
    }
    blocks = ([title, *(f"  {name:<18}{text}" for name, text in rows.items())] for title, rows in sections.items())
    print("\n\n".join(map("\n".join, [*blocks, _references()])))


def _references() -> list[str]:
    papers: dict[Reference, list[str]] = {}
    for name in options("model"):
        if paper := reference(name):
            papers.setdefault(paper, []).append(name)
    cited = (f"{', '.join(names)}: {paper}" for paper, names in papers.items())
    wrapper = TextWrapper(120, "  ", "      ", break_long_words=False, break_on_hyphens=False)
    return ["Papers that describe the models, or compare with them", *map(wrapper.fill, cited)]
