"""A class map as a PNG, with its key beside it."""

from importlib.util import find_spec
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hsizoo.io.write.coding import NODATA_COLOUR, Category
from hsizoo.io.write.scratch import Raster, ScratchRaster

if TYPE_CHECKING:
    from PIL import Image


_SMALLEST, _LARGEST = 512, 4096  # the map's longer side is brought between these by a whole factor
_LETTERS = 15  # the least height of the key's letters, in pixels
_LONGEST_NAME = 60
_INK = (40, 40, 40)


def save(path: Path, raster: Raster, scratch: ScratchRaster) -> None:
    from PIL import Image, ImageOps

    painted = ImageOps.expand(_paint(raster, scratch), 1, _INK)
    margin = max(_LETTERS, max(painted.size) // 70)
    key = _key(raster.categories, size=margin if len(raster.categories) <= 50 else _LETTERS, height=painted.height)
    size = (painted.width + key.width + 3 * margin, max(painted.height, key.height) + 2 * margin)
    page = Image.new("RGB", size, NODATA_COLOUR)
    page.paste(painted, (margin, margin))
    page.paste(key, (painted.width + 2 * margin, margin))
    page.save(path, "PNG", compress_level=3)


def _paint(raster: Raster, scratch: ScratchRaster) -> "Image.Image":
    from PIL import Image

    longer = max(raster.grid.rows, raster.grid.cols)
    step, zoom = ceil(longer / _LARGEST), ceil(_SMALLEST / longer)
    table = sorted([*raster.categories, Category(int(raster.nodata), "", NODATA_COLOUR)])
    values = np.array([item.value for item in table])
    colours = np.array([item.colour for item in table], np.uint8)
    lines = (scratch.row(row)[::step, 0] for row in range(0, raster.grid.rows, step))
    image = Image.fromarray(np.stack([colours.take(values.searchsorted(line), 0, mode="clip") for line in lines]))
    return image.resize((image.width * zoom, image.height * zoom), Image.Resampling.NEAREST)


def _key(categories: list[Category], size: int, height: int) -> "Image.Image":
    """Swatches and names in letters of `size` pixels, in as many columns as `height` calls for."""
    from PIL import Image, ImageDraw, ImageFont

    # Pillow's own font lacks most accents, Greek and Cyrillic; importing matplotlib would take a second.
    matplotlib = find_spec("matplotlib")
    assert matplotlib is not None
    font_file = Path(str(matplotlib.origin)).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf"
    font = ImageFont.truetype(font_file, size)
    names = [item.name for item in categories]
    texts = [name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + "…" for name in names]
    pitch = size * 3 // 2
    indent = pitch + ceil(max(font.getlength(str(item.value)) for item in categories))
    columns = ceil(len(texts) / max(height // pitch, 24, len(texts) // 10))
    rows = ceil(len(texts) / columns)
    width = ceil(max(map(font.getlength, texts))) + indent + 2 * size
    key = Image.new("RGB", (columns * width - size, rows * pitch), NODATA_COLOUR)
    draw = ImageDraw.Draw(key)
    for number, (item, text) in enumerate(zip(categories, texts, strict=True)):
        left, top = number // rows * width, number % rows * pitch
        draw.rectangle((left, top, left + size, top + size), item.colour, _INK)
        middle = top + size / 2 + 1
        draw.text((left + indent, middle), str(item.value), _INK, font, anchor="rm")
        draw.text((left + indent + size * 2 // 3, middle), text, _INK, font, anchor="lm")
    return key
