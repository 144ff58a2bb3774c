"""A study's maps and t-SNE panels, from the files that its runs left."""

from collections.abc import Iterator
from dataclasses import replace
from math import ceil
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from PIL import Image

from hsizoo.data.cube import Grid
from hsizoo.data.labels import Legend
from hsizoo.io.write import palette
from hsizoo.io.write.coding import NODATA_COLOUR
from hsizoo.io.write.geotiff import gdal
from hsizoo.reports.figures import TSNE_POINTS, map_figure, tsne_figure
from hsizoo.reports.run.preview import FALSE_COLOUR, GROUND_TRUTH, paint, thinning
from hsizoo.reports.study.charts import Chart
from hsizoo.reports.study.collect import FinishedRun
from hsizoo.reports.study.rows import Row, Study
from hsizoo.runs.folder import rival_map


def map_grids(study: Study, rows: list[Row]) -> Iterator[Chart]:
    """The whole maps and then, as most papers print them, only their labelled pixels."""
    first = {row: next((record for record in row.records if _has(record, _map_name(record))), None) for row in rows}
    records = {row: record for row, record in first.items() if record}
    maps = {_title(study.label(row, rows), record): _map(record) for row, record in records.items()}
    if not (drawn := {title: picture for title, picture in maps.items() if picture is not None}):
        return
    everything = [record for row in study.rows for record in row.records]
    scene = {}
    for title, name in (("False colour", FALSE_COLOUR), ("Ground truth", GROUND_TRUTH)):
        paths = [record.folder / name for record in everything if _has(record, name)]
        if (picture := _picture(paths)) is not None:
            scene[title] = picture
    legend = next((record.legend for record in everything if record.legend), None)
    seeds = ", ".join(map(str, sorted({record.seeds[1] for record in records.values()})))
    caption = f"Each model's map from its first run (seed {seeds}), with that run's OA."
    yield Chart("maps", caption, map_figure(scene | drawn, legend))
    if "Ground truth" in scene and any(record.settings.get("map") != "labels" for record in records.values()):
        blank = (scene["Ground truth"] == NODATA_COLOUR).all(-1, keepdims=True)
        masked = {title: np.where(blank, np.uint8(255), picture) for title, picture in drawn.items()}
        caption = "The same maps at the labelled pixels, including any that were trained on."
        yield Chart("labelled maps", caption, map_figure(scene | masked, legend))


def _title(label: str, record: FinishedRun) -> str:
    return label + (f", {record.metrics['oa']:.2%}" if record.metrics else "")


def _picture(paths: list[Path]) -> np.ndarray | None:
    for path in paths:
        try:
            with Image.open(path) as image:
                return np.asarray(image.convert("RGB"))
        except OSError:  # another run may have it
            continue
    return None


def _has(record: FinishedRun, name: str) -> bool:
    """A file of that name which the run does not list is the user's."""
    return name in record.result.get("files", [name]) and (record.folder / name).exists()


def _map_name(record: FinishedRun) -> str:
    return rival_map(record.variant) if record.variant else "map.tif"


def _map(record: FinishedRun) -> np.ndarray | None:
    import rasterio

    rows, cols, _ = record.result["scene"]["shape"]
    step = thinning(rows, cols)
    try:
        with gdal(Grid(rows, cols)), rasterio.open(record.folder / _map_name(record), driver="GTiff") as file:
            ids, nodata = file.read(1, out_shape=(ceil(rows / step), ceil(cols / step))), file.nodata
    except OSError:
        return None
    present, index = np.unique(ids, return_inverse=True)
    colours = palette(replace(Legend.of(present), colours=record.colours))
    return paint(np.where(ids == nodata, -1, index.reshape(ids.shape)), colours)[..., :3]


def tsne_chart(study: Study, rows: list[Row]) -> Chart | None:
    """From the first run of each row that was given `tsne=`."""
    saved = {row: next(filter(None, map(_saved_points, row.records)), None) for row in rows if not row.variant}
    labels = {row: study.label(row, rows).replace(row.title, row.title.partition(" + ")[0], 1) for row in saved}
    found = {labels[row]: points for row, points in saved.items() if points}  # the classifier plays no part
    legend = next((row.records[0].legend for row, points in saved.items() if points), None)
    if not legend:
        return None
    title, first = next(iter(found.items()))
    panels = {f"Input of {title}": (first["before"], first["targets"])}
    panels |= {title: (points["after"], points["targets"]) for title, points in found.items()}
    pixels = " or ".join(dict.fromkeys(str(points["pixels"]) for points in found.values()))
    return Chart("tsne", f"t-SNE of the {pixels}: the spectra, and each model's features.", tsne_figure(panels, legend))


def _saved_points(record: FinishedRun) -> dict[str, np.ndarray] | None:
    try:
        with np.load(record.folder / TSNE_POINTS) as file:
            return {name: file[name] for name in ("before", "after", "targets", "pixels")}
    except (OSError, EOFError, ValueError, KeyError, BadZipFile):
        return None
