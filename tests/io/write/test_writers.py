import os
import signal
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from io import BytesIO
from itertools import product
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from PIL import Image
from rasterio.crs import CRS

from hsizoo.data.cube import Grid
from hsizoo.data.labels import Legend
from hsizoo.errors import InputError
from hsizoo.io.write import NODATA, UNCLASSIFIED, MapCoding, palette, scratch, write_bands, write_map

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

GRID = Grid(270, 300, CRS.from_epsg(32616).to_wkt(), (20.0, 0.0, 5e5, 0.0, -30.0, 4e6))
LEGEND = Legend((1, 10, 14), ("Blé <dur> & $x^$", "a, b}\nbands = 9 {", "水"))
INDEX = np.random.default_rng(0).integers(UNCLASSIFIED, 3, (270, 300))
ALL = slice(None)


def in_tiles(write, array):
    for top, left in product(range(0, 270, 100)[::-1], range(0, 300, 77)):
        window = slice(top, top + 100), slice(left, left + 77)
        write(*window, array[window])


def save_map(path, grid=GRID, legend=LEGEND, index=INDEX):
    with write_map(path, grid, legend, thresholded=True) as write:
        in_tiles(write, index)
    return path


def read(path):
    if path.suffix == ".npy":
        return np.load(path)
    with rasterio.open(path) as file:
        return file.read().transpose(1, 2, 0).squeeze()


def band_as_gdal_sees_it(path):
    """rasterio has no call for category names or attribute tables, but a VRT copy spells them out."""
    rasterio.shutil.copy(path, path.with_suffix(".vrt"), driver="VRT")
    return ElementTree.parse(path.with_suffix(".vrt")).find("VRTRasterBand")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("ids", [(1, 10, 14), (0, 1, 2), (111, 523, 9000), (-4, 2, 9), (1, 2, 70000)])
@pytest.mark.parametrize("name", ["map.tif", "CARTE É.TIFF", "map.img", "MAP.BIL", "map.npy"])
def test_a_map_reads_back_with_the_users_ids(tmp_path, name, ids):
    legend = replace(LEGEND, ids=ids)
    coding = MapCoding.of(legend)
    path = save_map(tmp_path / "new folder" / name, legend=legend)
    values = read(path)
    np.testing.assert_array_equal(values, coding.encode(INDEX))
    assert values.dtype == coding.dtype
    if path.suffix != ".npy":
        with rasterio.open(path) as file:
            assert (file.crs.to_epsg(), file.transform[:6], file.nodata) == (
                32616,
                GRID.transform,
                coding.nodata,
            )
            if values.dtype.kind == "u":
                assert [list(file.colormap(1)[id_][:3]) for id_ in ids] == palette(legend).tolist()


@pytest.mark.parametrize(("name", "awkward"), [("map.tif", "a, b} bands = 9 {"), ("map.img", "a; b) bands - 9 (")])
def test_gdal_finds_the_class_names(tmp_path, name, awkward):
    names = [item.text for item in band_as_gdal_sees_it(save_map(tmp_path / name)).iter("Category")]
    expected = ["No data", LEGEND.names[0], awkward, "水", "Unclassified"]
    assert [names[value] for value in (0, 1, 10, 14, 255)] == expected


def test_a_geotiff_is_compressed_and_has_an_attribute_table(tmp_path):
    path = save_map(tmp_path / "map.tif")
    rows = [[cell.text for cell in row][:2] for row in band_as_gdal_sees_it(path).iter("Row")]
    assert rows[2:] == [["14", "水"], ["255", "Unclassified"]]
    assert path.stat().st_size < INDEX.size / 2


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("map.hdr", {"map.hdr", "map.img"}),
        ("MAP.DAT", {"MAP.HDR", "MAP.DAT"}),
        ("map.bsq.hdr", {"map.bsq.hdr", "map.bsq"}),
        ("map.tif", {"map.tif", "map.tif.aux.xml"}),
    ],
)
def test_which_files_appear(tmp_path, name, files):
    for _ in range(2):
        save_map(tmp_path / name)
        assert set(contents(tmp_path)) == files


@pytest.mark.parametrize("name", ["map.tif", "map.img"])
@pytest.mark.parametrize(
    ("epsg", "transform"),
    [
        (None, None),
        (None, (2, 0, 10, 0, -2, 50)),
        (4326, (1e-5, 0, 23.5, 0, -1e-5, 38.1)),
        (2222, (10, 0, 1e6, 0, -10, 2e5)),  # in feet
        (32616, (4, 3, 5e5, 3, -4, 4e6)),
    ],
)
def test_a_map_lies_where_its_scene_does(tmp_path, name, epsg, transform):
    grid = Grid(270, 300, epsg and CRS.from_epsg(epsg).to_wkt(), transform)
    with rasterio.open(save_map(tmp_path / name, grid)) as file:
        assert file.transform[:6] == pytest.approx(transform or (1, 0, 0, 0, 1, 0))
        assert (file.crs.to_epsg() if file.crs else None) == epsg


@pytest.mark.parametrize("name", ["p.tif", "p.bsq", "p.bil", "p.bip", "p.npy"])
def test_layers_read_back_and_unwritten_pixels_are_nan(tmp_path, name):
    layers = np.random.default_rng(0).random((270, 300, 3)).astype(np.float32)
    layers[:, 290:] = np.nan
    with write_bands(tmp_path / name, GRID, ["a", "b", "水"]) as write:
        write(slice(0, 99), slice(0, 290), layers[:99, :290])
        write(slice(99, None), ALL, layers[99:].astype(np.float64))
    np.testing.assert_array_equal(read(tmp_path / name), layers)
    if name != "p.npy":
        with rasterio.open(tmp_path / name) as file:
            assert file.descriptions == ("a", "b", "水")
            assert np.isnan(file.nodata)
            assert file.transform[:6] == GRID.transform


def test_a_png_shows_every_pixel_and_a_key(tmp_path):
    picture = np.asarray(Image.open(save_map(tmp_path / "map.png")))
    colours = np.array([*palette(LEGEND), (40, 40, 40), (255, 255, 255)])
    np.testing.assert_array_equal(picture[16:556:2, 16:616:2], colours[INDEX])
    assert all((picture[:, 620:] == colour).all(axis=-1).any() for colour in colours)


def test_a_png_of_a_long_strip_with_many_classes_stays_a_sensible_size(tmp_path):
    legend = Legend(tuple(range(300)), ("long " * 500,) + ("class",) * 299)
    with write_map(tmp_path / "map.png", Grid(2, 50_000), legend):
        pass
    assert np.prod(Image.open(tmp_path / "map.png").size) < 10e6


def test_memory_does_not_grow_with_the_scene(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "HELD_BYTES", 2**20)  # so that this scene counts as large
    grid, tile = Grid(2000, 2000), np.ones((100, 100, 2), np.float32)
    tracemalloc.start()
    with write_bands(tmp_path / "p.tif", grid, ["a", "b"]) as write:
        for top, left in product(range(0, 2000, 100), repeat=2):
            write(slice(top, top + 100), slice(left, left + 100), tile)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000 * 2000 * 2 * 4 / 5


def test_what_cannot_be_written_is_refused_before_any_work(tmp_path):
    skewed = replace(GRID, transform=(20, 5, 5e5, 0, -30, 4e6))
    for writer, message in [
        (write_map(tmp_path / "map.jpg", GRID, LEGEND), "must end in"),
        (write_bands(tmp_path / "p.png", GRID, ["a"]), "must end in"),
        (write_map(tmp_path / "map.img", skewed, LEGEND), r"Write a \.tif"),
    ]:
        with pytest.raises(InputError, match=message), writer:
            pytest.fail("The work began.")
    assert not contents(tmp_path)


def test_sidecars_of_an_earlier_map_do_not_describe_the_new_one(tmp_path, caplog):
    path = save_map(tmp_path / "map.tif")
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open(path, "r+") as file:
        file.build_overviews([2])
    (tmp_path / "map.tfw").write_text("1\n0\n0\n-1\n5\n5\n")
    assert len(contents(tmp_path)) == 4
    with write_bands(path, GRID, ["confidence"]):
        pass
    assert set(contents(tmp_path)) == {"map.tif"}
    assert "Removed map.tif.aux.xml, map.tif.ovr, map.tfw" in caplog.text


@pytest.mark.parametrize("name", ["map.tif", "map.img", "map.png", "map.npy"])
def test_an_error_leaves_the_earlier_map_whole(tmp_path, name):
    save_map(tmp_path / name)
    before = contents(tmp_path)
    with pytest.raises(ValueError, match="does not fit"), write_map(tmp_path / name, GRID, LEGEND) as write:
        write(ALL, ALL, np.full((270, 299), NODATA))
    assert contents(tmp_path) == before


def run(script, *arguments):
    preamble = (
        "import os, resource, sys; import numpy as np; from pathlib import Path\n"
        "from hsizoo.data.cube import Grid; from hsizoo.data.labels import Legend\n"
        "from hsizoo.io.write import write_map; from hsizoo.errors import InputError\n"
        "grid, legend = Grid(300, 300), Legend((1, 2), ('a', 'b'))\n"
        "index = np.random.default_rng(1).integers(0, 2, (300, 300))\n"
    )
    return subprocess.run([sys.executable, "-c", preamble + script, *arguments], capture_output=True, text=True)


FULL_DISK = """
ample = resource.getrlimit(resource.RLIMIT_FSIZE)
for path in map(Path, sys.argv[2:]):
    with write_map(Path(sys.argv[1]) / path.name, grid, legend) as write:
        write(slice(None), slice(None), index)
    size = (Path(sys.argv[1]) / path.name).stat().st_size
    for room in (0, size // 2, size - 1):
        for from_the_start in (True, False):
            try:
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, ample[1]) if from_the_start else ample)
                with write_map(path, grid, legend) as write:
                    write(slice(None), slice(None), index)
                    write(slice(0, 1), slice(None), index[:1])
                    resource.setrlimit(resource.RLIMIT_FSIZE, (room, ample[1]))
            except InputError as error:
                print(error)
            resource.setrlimit(resource.RLIMIT_FSIZE, ample)
assert "torch" not in sys.modules and "matplotlib" not in sys.modules
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX limits")
def test_a_full_disk_is_reported_and_leaves_earlier_maps_whole(tmp_path):
    paths = [save_map(tmp_path / "out" / f"map.{suffix}") for suffix in ("tif", "img", "png", "npy")]
    before = contents(tmp_path / "out")
    result = run(FULL_DISK, tmp_path, *paths)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Cannot write") == 4 * 3 * 2
    assert result.stdout.count("came out incomplete") >= 2  # those that got as far as GDAL
    assert contents(tmp_path / "out") == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("kill", ["os.kill(os.getpid(), 9)", "os.fsync = lambda _: os.kill(os.getpid(), 9)"])
def test_a_kill_leaves_the_earlier_map_whole(tmp_path, kill):
    path = save_map(tmp_path / "map.tif")
    before = contents(tmp_path)
    script = f"with write_map(sys.argv[1], grid, legend) as write: write(*[slice(None)] * 2, index); {kill}"
    assert run(script, path).returncode == -signal.SIGKILL
    assert {file.name: file.read_bytes() for file in tmp_path.glob("[!.]*")} == before


@pytest.mark.parametrize("name", ["map.tif", "map.hdr"])
def test_at_no_moment_does_a_sidecar_describe_the_other_map(tmp_path, monkeypatch, name):
    def visible():
        return {(file.name, file.read_bytes()) for file in tmp_path.glob("[!.]*")}

    save_map(tmp_path / name)
    old, moments, rename = visible(), [], os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: (moments.append(visible()), rename(*paths)))
    with write_map(tmp_path / name, GRID, Legend.of([7, 8])):
        pass
    new = visible()
    assert (len(moments), len(new - old)) == (2, 2)
    assert all(moment and (moment <= old or moment <= new) for moment in moments)


@pytest.mark.parametrize("held", [0, 2**20])
def test_scratch_windows_show_the_latest_values_whether_or_not_their_rows_are_held(monkeypatch, held):
    monkeypatch.setattr(scratch, "HELD_BYTES", held)
    store = scratch.ScratchRaster(BytesIO(), scratch.Raster(Grid(5, 7), ["a", "b"], np.dtype("f4"), 0))
    for values in np.arange(140, dtype="f4").reshape(2, 5, 7, 2):
        store.write(slice(None), slice(None), values)
        for window in (np.s_[1:4, 0:3], np.s_[1:4, 3:9], np.s_[3:9, 2:5], np.s_[1:4, :]):
            np.testing.assert_array_equal(store.read(*window), values[window])
