"""Writers of the same two fields in each form that people save labels in."""

import zipfile
from dataclasses import replace
from functools import partial

import numpy as np
import rasterio
from PIL import Image
from rasterio.warp import transform, transform_geom

from hsizoo.data import campaign
from hsizoo.data.cube import Cube, Grid
from hsizoo.io.labels.campaign import CampaignLabels
from hsizoo.io.labels.files import LabelSettings
from hsizoo.io.raster.formats import existing_file, open_variables
from hsizoo.io.vector.features import is_vector
from tests import forms

GRID = Grid(6, 8, rasterio.CRS.from_string(forms.CRS).to_wkt(), forms.TRANSFORM[:6])
ESRI_WKT = rasterio.CRS.from_string(forms.CRS).to_wkt(version="WKT1_ESRI")
RED, BLUE = (255, 0, 0), (0, 0, 255)


def place(row, col):
    return 500_000 + 20 * col, 4_480_000 - 20 * row


def degrees(row, col):
    return np.ravel(transform(forms.CRS, "EPSG:4326", *np.reshape(place(row, col), (2, 1)))).tolist()


def box(top, left, bottom, right, place=place):
    corners = [(top, left), (top, right), (bottom, right), (bottom, left), (top, left)]
    return {"type": "Polygon", "coordinates": [[place(*corner) for corner in corners]]}


CORNERS = [(0, 0, 2, 3), (3, 4, 9, 9)]
FIELDS = [box(*each) for each in CORNERS]
NAMES, COLOURS = ["Soy", "Maïs"], [RED, BLUE]
EXPECTED = np.full((6, 8), -1)
EXPECTED[:2, :3], EXPECTED[3:, 4:] = 1, 0
PIXELS = [np.argwhere(position == EXPECTED)[:, ::-1] for position in (1, 0)]  # columns and rows


def saved(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def zipped(folder, name, inside="fields/"):
    """All the files of the folder, as macOS packs them."""
    parts = sorted(folder.iterdir())
    with zipfile.ZipFile(folder / name, "w") as archive:
        for part in parts:
            archive.write(part, inside + part.name)
            archive.writestr(f"__MACOSX/._{part.name}", "attributes")
            part.unlink()
    return folder / name


def vector(folder, name):
    """pyogrio cannot write to every name that a user may give a file later."""
    forms.vector((folder / "plain").with_suffix((folder / name).suffix), FIELDS, crop=NAMES)
    for part in list(folder.glob("plain.*")):
        part.rename((folder / name).with_suffix(part.suffix))
    return folder / name


def csv(folder):
    rows = [
        "{},{},{}".format(*place(row + 0.5, col + 0.5), name)
        for name, pixels in zip(NAMES, PIXELS, strict=True)
        for col, row in pixels
    ]
    return saved(folder / "plots.csv", "\n".join(["x,y,class", *rows]))


def kml_polygon(outer, *holes):
    def ring(tag, shape):
        points = " ".join(f"{x},{y},0" for x, y in shape["coordinates"][0])
        return f"<{tag}><LinearRing><coordinates>\n\t{points}\n</coordinates></LinearRing></{tag}>"

    return (
        f"<Polygon>{ring('outerBoundaryIs', outer)}{''.join(ring('innerBoundaryIs', each) for each in holes)}</Polygon>"
    )


def kml(folder):
    body = "".join(
        f'<Style id="s{n}"><PolyStyle><color>80{bytes(colour[::-1]).hex()}</color></PolyStyle></Style>'
        f'<StyleMap id="m{n}"><Pair><key>normal</key><styleUrl>#s{n}</styleUrl></Pair></StyleMap>'
        f"<Placemark><name>field {n}</name><styleUrl>#m{n}</styleUrl>"
        f'<ExtendedData><SchemaData><SimpleData name="class">{name}</SimpleData></SchemaData></ExtendedData>'
        f"{kml_polygon(transform_geom(forms.CRS, 'EPSG:4326', shape))}</Placemark>"
        for n, (name, colour, shape) in enumerate(zip(NAMES, COLOURS, FIELDS, strict=True))
    )
    return saved(folder / "doc.kml", f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>')


def roi_xml(folder, pixels, on_map):
    def definition(n):
        if pixels:
            reference = f"coordSys={{{ESRI_WKT}}} tiePoint=0,0,500000,4480000 pixelSize=20,20 dims=8,6 rotation=0"
            return (
                f"<PixelDef><SpatialRef>{reference if on_map else 'none'}</SpatialRef>"
                f"<Coordinates>{' '.join(map(str, PIXELS[n].ravel()))}</Coordinates></PixelDef>"
            )
        ring = box(*CORNERS[n], place if on_map else lambda row, col: (col, row))["coordinates"]
        return (
            f"<GeometryDef><CoordSysStr>{ESRI_WKT if on_map else 'none'}</CoordSysStr><Polygon><Exterior><LinearRing>"
            f"<Coordinates>{' '.join(map(str, np.ravel(ring)))}</Coordinates></LinearRing>"
            "</Exterior></Polygon></GeometryDef>"
        )

    regions = (f'<Region name="{NAMES[n]}" color="{str(COLOURS[n])[1:-1]}">{definition(n)}</Region>' for n in (0, 1))
    return saved(folder / "rois.xml", f'<RegionsOfInterest version="1.1">{"".join(regions)}</RegionsOfInterest>')


def roi_text(folder, classic):
    lines = ["; ENVI Output of ROIs (4.8)", "; Number of ROIs: 2", "; File Dimension: 8 x 6"]
    for name, colour, pixels in zip(NAMES, COLOURS, PIXELS, strict=True):
        lines += [";", f"; ROI name: {name}", f"; ROI rgb value: {{{str(colour)[1:-1]}}}", f"; ROI npts: {len(pixels)}"]
    lines.append(";   ID   X   Y   Map X   Map Y   B1" if classic else "File X, File Y, Map X, Map Y, B1")
    for pixels in PIXELS:
        for number, (col, row) in enumerate(pixels, 1):
            cells = [number, col + 1, row + 1] if classic else [col, row]
            lines.append("  " + ("   " if classic else ", ").join(map(str, [*cells, *place(row, col), 7])))
        lines.append("")
    return saved(folder / ("rois.txt" if classic else "rois.csv"), "\n".join(lines))


def scpx(folder):
    forms.vector(folder / "geometry.gpkg", FIELDS, roi_id=["a", "b"], class_id=[1, 2], macroclass_id=[2, 1])
    classes = '<macroclass id="1" name="Maïs" color="#0000ff"/><macroclass id="2" name="Soy" color="#ff0000"/>'
    saved(folder / "macroclasses.xml", f'<signatures macroclass_field="macroclass_id">{classes}</signatures>')
    return zipped(folder, "training.scpx", "")


def scp(folder):
    forms.vector(folder / "training.shp", FIELDS, MC_ID=[2, 1], MC_info=NAMES, C_ID=[1, 2], C_info=["a", "b"])
    return zipped(folder, "training.scp", "")


def painted(folder):
    Image.fromarray(np.uint8([BLUE, RED, (0, 0, 0)])[EXPECTED]).save(folder / "painted.png")
    return folder / "painted.png"


def classification(folder):
    legend = {"class_names": "{Unclassified, Maïs, Soy}", "class_lookup": "{0, 0, 0, 0, 0, 255, 255, 0, 0}"}
    return forms.envi(folder, np.uint8(EXPECTED + 1), **legend)


EXPORTS = {
    "geojson": partial(vector, name="a.geojson"),
    "geopackage": partial(vector, name="a; b!.gpkg"),
    "shapefile": partial(vector, name="a; b!.shp"),
    "zipped_shapefile": lambda folder: zipped(vector(folder, "a.shp").parent, "a.zip"),
    "csv": csv,
    "kml": kml,
    "kmz": lambda folder: zipped(kml(folder).parent, "a.kmz", ""),
    "roi_polygons": partial(roi_xml, pixels=False, on_map=False),
    "roi_polygons_on_map": partial(roi_xml, pixels=False, on_map=True),
    "roi_pixels": partial(roi_xml, pixels=True, on_map=False),
    "roi_pixels_on_map": partial(roi_xml, pixels=True, on_map=True),
    "roi_text": partial(roi_text, classic=True),
    "roi_csv": partial(roi_text, classic=False),
    "scpx": scpx,
    "scp": scp,
    "painted": painted,
    "classification": classification,
}


def labelled(path, grid, **settings):
    """The campaign of one blank cube on this grid, with these labels."""
    path = existing_file(path)
    cube = replace(Cube.from_array(np.ones((grid.rows, grid.cols, 1))), grid=grid)
    reader = CampaignLabels(LabelSettings(**settings), [path], 1)
    reader.read(0, path, grid, [] if is_vector(path) else open_variables(path))
    return reader.campaign("labels", [campaign.Image("labels", cube, cube)])


def read_labels(path, grid, **settings):
    return labelled(path, grid, **settings).scene().labels
