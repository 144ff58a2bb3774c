"""What a checkpoint's header says, as `hsizoo inspect` prints it and a model card repeats it."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import yaml

from hsizoo.checkpoint.header import Header
from hsizoo.reports.formats import Cell, Line, Table, markdown
from hsizoo.reports.inspect.contents import Facts, bands_text, sheet
from hsizoo.reports.run.summary import detail_lines
from hsizoo.text import markdown_text, printable

# What `save` was given as `training` is free-form, so any part of it may be missing or of another kind.
MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError)


def describe_checkpoint(header: Header) -> str:
    metadata = header.metadata
    classes = [(str(id_), name) for id_, name in zip(metadata["class_ids"], metadata["class_names"], strict=True)]
    title = f"{header.name}: an hsizoo checkpoint of {header.path.stat().st_size:,} bytes"
    damage = [] if header.is_intact() else ["The file does not fit its checksum: it is damaged, or has been edited."]
    lines = "\n".join(
        map(printable, [*damage, *scores(header), reveals(header, metadata.get("holds_training_spectra"))])
    )
    return "\n\n".join([sheet(title, facts(header)), sheet("Classes", classes), lines])


def facts(header: Header) -> Facts:
    metadata = header.metadata
    arguments = {key: value for key, value in metadata["arguments"].items() if key not in ("bands", "classes")}
    rows = [
        ("Method", metadata["method"]),
        ("Settings", _settings(arguments)),
        ("Bands", bands_text(metadata["arguments"]["bands"], metadata["wavelengths"])),
        ("Typical value", f"{metadata['magnitude']:.4g}"),
    ]
    for label, text in _RECORDED.items():
        try:
            rows.append((label, text(metadata["training"])))
        except MALFORMED:
            continue
    if corrections := metadata.get("corrections"):
        rows.append(("Input needs", ", ".join(f"{role}=" for role in corrections)))
    if origin := metadata.get("origin"):
        rows.append(("Fine-tuned from", f"the checkpoint with SHA-256 {origin}"))
    return [*rows, ("Saved by", f"hsizoo {metadata['hsizoo']}, format {metadata['format']}")]


def _settings(values: dict[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in values.items())


_RECORDED = {
    "Parameters": lambda training: f"{training['parameters']['total']:,}",
    "Trained on": lambda training: "{name}, {train:,} pixels".format(**training["scene"], **training["pixels"]),
    "Split": lambda training: _settings(training["split"]).removeprefix("rule="),
}


def scores(header: Header) -> list[str]:
    """The run's summary: its scores and, beside them, how much the split gave away."""
    training = header.metadata["training"]
    try:
        kept = {key: training[key] for key in ("metrics", "pixels", "leakage", "refit")}
        kept |= {key: training.get(key) for key in ("folds", "specimens")}
        return detail_lines(kept | {"scene": {}})
    except MALFORMED:
        return ["No scores are recorded."]


def reveals(header: Header, spectra: object) -> str:
    pixels = f"the {header.seen_pixels:,} pixels that it learnt from"
    if header.metadata["format"] == 1:
        listed = f"The file lists the row, column and class of {pixels}, which `hsizoo push` leaves out"
    else:
        listed = f"The file holds hashes that recognise {pixels}, but not their positions or a table of their classes"
    return listed + (
        ". It holds training spectra, with their classes." if spectra else ". It stores no pixel's spectrum."
    )


def model_card(header: Header, repository: str, *, spectra: bool, licence: str | None = None) -> str:
    """`spectra` says whether the model holds training spectra."""
    front: dict[str, object] = {
        "library_name": "hsizoo",
        "pipeline_tag": "image-segmentation",
        "tags": ["hyperspectral", "remote-sensing", printable(header.metadata["method"])],
    }
    if licence:
        front["license"] = printable(licence)
    blocks = [
        f"---\n{yaml.safe_dump(front, sort_keys=False, width=2**31)}---",
        f"# {_text(repository)}",
        "A model that labels the pixels of hyperspectral scenes, trained with hsizoo.",
        _table(("", ""), facts(header)),
        "## Scores",
        "\n".join(f"- {_item(line)}" for line in scores(header)),
        _classes(header),
        "## Use",
        f"```sh\nhsizoo predict checkpoint=hf://{repository} input=scene.hdr output=map.tif\n```",
        "The input must cover the bands above. Expect lower scores on another sensor, season or place.",
        "## What the file holds",
        f"It is one safetensors file, and loading it runs no code. {reveals(header, spectra)}",
    ]
    return "\n\n".join(blocks) + "\n"


def _classes(header: Header) -> str:
    classes = list(zip(header.metadata["class_ids"], header.metadata["class_names"], strict=True))
    try:
        scored = zip(classes, header.metadata["training"]["metrics"]["per_class"], strict=True)
        rows = [
            (*named, f"{row['test_pixels']:,}", "not scored" if row["recall"] is None else f"{row['recall']:.1%}")
            for named, row in scored
        ]
    except MALFORMED:
        return _table(("Id", "Class"), classes)
    return _table(("Id", "Class", "Test pixels", "Recall"), rows)


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [Line([Cell(printable(value)) for value in row]) for row in rows]
    return markdown(Table("", list(heads), lines, labels=len(heads)))


def _text(value: object) -> str:
    return markdown_text(printable(value))


def _item(line: str) -> str:
    """Also defuse what opens a list or a rule, since a line break in a class name starts a line of its own."""
    return re.sub(r"^(\d*)([-+=.)])", r"\1\\\2", _text(line.strip()))
