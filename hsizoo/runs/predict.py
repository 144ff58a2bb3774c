"""`predict` and `encode`: cubes of any size, classified or reduced tile by tile and written as they go."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hsizoo.checkpoint.sources import local_file
from hsizoo.checkpoint.training_info import describe
from hsizoo.checkpoint.weights import load
from hsizoo.data.campaign import Image
from hsizoo.data.cube import Cube
from hsizoo.data.labels import Legend
from hsizoo.engine.devices import idle_card_advice, start_on
from hsizoo.engine.method import Method
from hsizoo.engine.predictor import Predictor
from hsizoo.errors import InputError, check_choice, check_range, settings_under
from hsizoo.hashing import digest
from hsizoo.io.custom import ImageOpener
from hsizoo.io.labels.classes import recoloured
from hsizoo.io.tables.manifest import ImageFiles, Paths
from hsizoo.io.write import NODATA, UNCLASSIFIED, AreaCounter, Cover, write_areas, write_bands, write_map
from hsizoo.io.write.atomic import BeforePlacing
from hsizoo.io.write.outputs import LAYERS, check_still_free, checked_output
from hsizoo.io.write.tables import HECTARE, write_verdicts
from hsizoo.notices import preprocessing_notices_once
from hsizoo.runs.fingerprint import fingerprint
from hsizoo.runs.predict_files import OutputFiles, image_opener, is_several, list_cubes
from hsizoo.text import printable

log = logging.getLogger(__name__)

_EMPTY = "No pixel of the input holds data in the bands that the model uses."
_NO_NOVELTY = "This checkpoint cannot give novelty=: it is too old, or learnt from fewer than six pixels. Train again."


@dataclass(frozen=True)
class MappedImage:
    """What `predict` made of one cube."""

    name: str
    files: dict[str, Path]  # its rasters, by the setting that names each; none if a mask leaves nothing of the cube
    legend: Legend
    cover: Cover
    without_data: int  # pixels
    is_specimen: bool  # whether the model has learnt one class for each whole image
    novel_share: float | None = None  # of its pixels, those with a novelty over 1; None if it was not measured
    finished_before: bool = False

    @property
    def pixels(self) -> dict[int, int]:
        """By class id. The unclassified pixels are `cover.pixels[-1]`."""
        return dict(zip(self.legend.ids, self.cover.pixels, strict=False))

    @property
    def hectares(self) -> dict[int, float | None]:
        """By class id. They are None for a cube without a CRS."""
        areas = zip(self.legend.ids, self.cover.square_metres, strict=False)
        return {id_: None if area is None else area / HECTARE for id_, area in areas}


@settings_under("")
def predict(
    checkpoint: str | Path | Method,
    input: Paths,  # noqa: A002
    output: str | Path,
    *,
    confidence: str | Path | None = None,
    probabilities: str | Path | None = None,
    novelty: str | Path | None = None,
    areas: str | Path | None = None,
    verdicts: str | Path | None = None,
    overwrite: bool = False,
    threshold: float = 0.0,
    sieve: int = 0,
    colours: Mapping[Any, Any] | Sequence[Any] | None = None,
    mask: Paths | bool | None = None,
    exclude: Paths | None = None,
    white: Paths | bool | None = None,
    dark: Paths | bool | None = None,
    scale: float | None = None,
    match: bool = True,
    variable: str | None = None,
    band_axis: int | None = None,
    nodata: float | None = None,
    wavelengths: str | Path | Sequence[float] | None = None,
    device: str = "auto",
    progress: bool = True,
    on_image: Callable[[MappedImage], None] | None = None,
) -> dict[str, MappedImage]:
    """Map one cube or several, as `hsizoo predict` does, and return what was made of each by its name.

    `hsizoo predict --help` explains the settings. `on_image` is called as each cube is finished. If some of several
    cubes cannot be mapped, the others still are, and an `InputError` names them at the end.
    """
    check_choice("overwrite", overwrite, (True, False))
    check_range("threshold", threshold, at_least=0, at_most=1)
    check_range("sieve", sieve, at_least=0, whole=True)
    rasters = {"output": output, "confidence": confidence, "probabilities": probabilities, "novelty": novelty}
    outputs = OutputFiles(input, rasters | {"areas": areas, "verdicts": verdicts}, overwrite)

    model = model_on(checkpoint, device)
    if novelty and model.novelty is None:
        raise InputError(_NO_NOVELTY)
    if model.info.of_specimens and outputs.several:
        outputs.tables.setdefault("verdicts", outputs.folder / "verdicts.csv")
    legend = recoloured(model.legend, colours, "colours")
    mapper = Mapper(model, legend, threshold, sieve, scale, match, progress=progress and not outputs.several)

    entries = list_cubes(model, input, {"white": white, "dark": dark, "mask": mask, "exclude": exclude})
    hints = {"variable": variable, "band_axis": band_axis, "nodata": nodata, "wavelengths": wavelengths}
    job = mapper.fingerprint(hints)
    outputs.check(entries, [] if isinstance(checkpoint, Method) else [local_file(checkpoint)], job)
    opener = image_opener(model, **hints)

    images, failed = {}, []
    with preprocessing_notices_once():
        for entry in entries:
            try:
                with settings_under(""):
                    images[entry.name] = _map_unless_finished(mapper, opener, entry, outputs, job)
            except (InputError, OSError) as error:
                if not outputs.several:
                    raise
                log.warning("%s", printable(f"{entry.cube} is not mapped. {error}"))
                failed.append(str(entry.cube))
                continue
            if on_image:
                on_image(images[entry.name])
    opener.report_masks()

    covers = {name: image.cover for name, image in images.items() if image.files}
    if covers:
        mapped = [entry for entry in entries if entry.name in covers]
        outputs.check_tables(mapped, job)
        _write_tables(outputs, legend, covers, outputs.before_placing(mapped, job))
    if failed:
        raise InputError(
            f"{len(covers):,} of {len(entries):,} cubes are mapped in {outputs.folder}. "
            f"Not mapped, for the reasons above: {', '.join(failed)}."
        )
    return images


@dataclass(frozen=True)
class Mapper:
    """A model with the settings that decide its maps."""

    model: Method
    legend: Legend  # the model's, in the colours that the maps get
    threshold: float
    sieve: int
    scale: float | None
    match: bool
    progress: bool

    def fingerprint(self, hints: dict[str, Any]) -> str:
        """Equal where the same maps are made, wherever the checkpoints came from. The cubes are read with `hints`."""
        model = self.model
        settings = {"threshold": self.threshold, "sieve": self.sieve, "scale": self.scale, "match": self.match}
        weights = digest(tensor.cpu().numpy().tobytes() for tensor in model.state_dict().values())
        info = describe(replace(model.info, legend=self.legend, summary={}))
        return fingerprint(settings | hints, model.name, dict(model.hparams), weights, info)

    def write(self, cube: Cube, files: Mapping[str, Path], before_placing: BeforePlacing) -> Cover:
        """Write the rasters of a matched cube, and return how much of it each class covers."""
        model, legend, grid = self.model, self.legend, cube.grid
        band_names = {"confidence": ["confidence"], "probabilities": legend.names, "novelty": ["novelty"]}
        needs_novelty = self.threshold > 0 or not files.keys().isdisjoint(band_names)
        detector = model.novelty if needs_novelty else None
        predictor = Predictor(model, progress=self.progress)
        counter, pixels = AreaCounter(grid), 0
        with ExitStack() as open_files:
            map_file = write_map(
                files["output"],
                grid,
                legend,
                thresholded=self.threshold > 0,
                sieve=self.sieve,
                counter=counter,
                before_placing=before_placing,
            )
            write_classes = open_files.enter_context(map_file)
            layer_writers = {
                setting: open_files.enter_context(
                    write_bands(files[setting], grid, names, before_placing=before_placing)
                )
                for setting, names in band_names.items()
                if setting in files
            }
            for tile, logits in predictor.predict_tiles(cube):
                novelty = detector.of_tile(cube, tile) if detector and len(logits) else logits.new_zeros(len(logits))
                probabilities = predictor.probabilities(logits.expand(-1, len(legend)), novelty)
                confidence = probabilities.amax(1, keepdim=True)
                index = logits.argmax(1).masked_fill(confidence[:, 0] < self.threshold, UNCLASSIFIED)
                pixels += len(index)
                write_classes(tile.rows, tile.cols, tile.to_image(index, NODATA))
                layers = {"confidence": confidence, "probabilities": probabilities, "novelty": novelty[:, None]}
                for setting, write_layer in layer_writers.items():
                    write_layer(tile.rows, tile.cols, tile.to_image(layers[setting], np.nan))
            if not pixels:
                raise InputError(_EMPTY)
        return counter.cover(legend)

    def describe(self, image: Image, files: dict[str, Path], cover: Cover, **more: Any) -> MappedImage:
        without_data = image.cube.grid.rows * image.cube.grid.cols - sum(cover.pixels)
        return MappedImage(image.name, files, self.legend, cover, without_data, self.model.info.of_specimens, **more)


def _map_unless_finished(
    mapper: Mapper, opener: ImageOpener, entry: ImageFiles, outputs: OutputFiles, whole_job: str
) -> MappedImage:
    """`whole_job` is the fingerprint of all that decides a map, apart from the cube's files."""
    image, files = opener.open(entry), outputs.rasters(entry)
    if outputs.several and opener.last_is_masked_away:
        if files["output"].exists():
            log.warning("%s is from before: the mask now leaves nothing of its cube.", printable(files["output"]))
        return mapper.describe(image, {}, AreaCounter(image.cube.grid).cover(mapper.legend))

    # A cube is too large to read twice, so its files are known by their sizes and times.
    stamps = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in image.cube.files]
    job = digest([whole_job, repr([*entry.files, *stamps])])
    if cover := outputs.areas_if_finished(entry, job):
        return mapper.describe(image, files, cover, finished_before=True)

    outputs.check_cube(entry, image.cube.files, job)
    cube = Predictor(mapper.model).match(image.cube, mapper.scale, mapper.match)
    cover = mapper.write(cube, files, outputs.before_placing([entry], job))
    outputs.record_finished(entry, job, cover)
    detector = mapper.model.novelty
    return mapper.describe(image, files, cover, novel_share=detector.share(cube) if detector else None)


def _write_tables(
    outputs: OutputFiles, legend: Legend, covers: dict[str, Cover], before_placing: BeforePlacing
) -> None:
    if path := outputs.tables.get("areas"):
        # The table of a single cube has no column for its name.
        write_areas(path, legend, covers if outputs.several else next(iter(covers.values())), before_placing)
    if path := outputs.tables.get("verdicts"):
        counts = {name: np.array(cover.pixels) for name, cover in covers.items()}
        write_verdicts(path, legend, counts, before_placing=before_placing)


@settings_under("")
def encode(
    checkpoint: str | Path,
    input: str | Path,  # noqa: A002
    output: str | Path,
    *,
    overwrite: bool,
    scale: float | None,
    match: bool,
    device: str,
    progress: bool,
    white: Paths | bool | None,
    dark: Paths | bool | None,
    mask: Paths | bool | None,
    exclude: Paths | None,
    **hints: Any,
) -> tuple[int, int, int]:
    """Write a model's features of each pixel. Returns the numbers of pixels, of bands and of features."""
    if is_several(input):
        raise InputError(f"input= must be one cube here, not {input}.")
    model = model_on(checkpoint, device)
    (entry,) = list_cubes(model, input, {"white": white, "dark": dark, "mask": mask, "exclude": exclude})
    opener = image_opener(model, **hints)
    source = opener.open(entry).cube
    opener.report_masks()
    path = checked_output(output, LAYERS, [*source.files, local_file(checkpoint)], overwrite)

    predictor = Predictor(model, progress=progress)
    cube = predictor.match(source, scale, match)
    pixels = width = 0
    with ExitStack() as open_files:
        for tile, codes in predictor.predict_tiles(cube, embed=True):
            if not len(codes):
                continue
            if not pixels:  # only the first features tell how many bands the file needs
                width = codes.shape[1]
                names = [f"code {number + 1}" for number in range(width)]
                codes_file = write_bands(path, cube.grid, names, before_placing=None if overwrite else check_still_free)
                write = open_files.enter_context(codes_file)
            write(tile.rows, tile.cols, tile.to_image(codes, np.nan))
            pixels += len(codes)
    if not pixels:
        raise InputError(_EMPTY)
    return pixels, cube.bands, width


def model_on(checkpoint: str | Path | Method, device: str) -> Method:
    """The checkpoint's model on a device. One that is loaded stays where it is, and another device gets a copy."""
    if isinstance(checkpoint, Method):
        if device == "auto" or _device(device) == checkpoint.device:
            return checkpoint
        checkpoint.novelty  # noqa: B018  # it is fitted at its first use, and a copy has no training pixels for that
        return deepcopy(checkpoint).to(_device(device))
    model = load(checkpoint, _device(device))
    start_on(model.device, "Mapping", chosen=device != "auto")
    return model


def _device(name: str) -> torch.device:
    if str(name).startswith("mps"):
        raise InputError("Apple's GPU lacks some operations that hsizoo's models need. Use device=cpu.")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"The device {name!r} is not available. {idle_card_advice() or 'Try device=cpu.'}") from error
