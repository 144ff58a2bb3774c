from functools import partial

import numpy as np
import pytest
import rasterio.shutil
from numpy.testing import assert_array_equal

from hsizoo.checkpoint.format_1 import earlier_readings
from hsizoo.errors import InputError
from hsizoo.io.raster import open_cube
from tests import forms

CUBE = np.arange(1, 6 * 7 * 4 + 1, dtype=np.int16).reshape(6, 7, 4)
NM = (450.5, 550.0, 650.0, 2200.0)
SAVED_AS = {
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "cp1252": lambda text: text.encode("cp1252"),
    "capitals": lambda text: text.upper().encode(),
    "indented": lambda text: text.replace("\n", " \n\t").encode(),
    "no spaces": lambda text: text.replace(" = ", "=").encode(),
    "comments": lambda text: (text + "; bands = 9\n").replace("bil", "bil ; by line").encode(),
    "lists over several lines": lambda text: text.replace(", ", ",\n ").replace("= {", "=\n{\n").encode(),
}


@pytest.mark.parametrize("style", SAVED_AS)
def test_a_header_reads_the_same_however_it_was_saved(tmp_path, style):
    header = forms.envi(
        tmp_path,
        CUBE,
        interleave="bil",
        order=">",
        description="{Forêt,\nlines = 1}",
        wavelength="{0.4505, 0.55, 0.65, 2.2}",
        wavelength_units="µm",
        bbl="{1, 0, 1.0, 1}",
        data_ignore_value="1.00000000e+000",
    )
    header.write_bytes(SAVED_AS[style](header.read_text(encoding="utf-8")))
    cube = open_cube(header)
    assert (cube.wavelengths, cube.bad_bands, cube.nodata) == (NM, (1,), 1)
    assert cube.grid.transform == forms.TRANSFORM[:6]
    assert_array_equal(cube.read()[..., 2:], CUBE[..., 2:])


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"samples": None}, "no 'samples' line"),
        ({"lines": "-6"}, "'lines = -6'"),
        ({"lines": 10**15}, "cut short"),
        ({"lines": 5}, "Correct its samples, lines"),
        ({"data_type": 1}, "Correct its samples, lines"),
        ({"data_type": 6}, "'data type = 6'"),
        ({"byte_order": "big"}, "'byte order = big'"),
        ({"bbl": "{1, 1}"}, "list of 4 values"),
        ({"bbl": "{0, 0, 0, 0}"}, "every band as bad"),
        ({"wavelength": "{400, 500"}, "closing brace"),
        ({"wavelength": "{400; 500; 600; 700}"}, "made of numbers"),
        ({"data_ignore_value": "-1,5"}, "one number"),
        ({"map_info": "{UTM, 1, 1}"}, "map info"),
        ({"major_frame_offsets": "{4, 0}"}, "frame offsets"),
    ],
)
def test_a_wrong_header_is_refused(tmp_path, entries, message):
    with pytest.raises(InputError, match=message):
        open_cube(forms.envi(tmp_path, CUBE, **entries))


def test_one_missing_byte_is_noticed(tmp_path):
    data = forms.envi_data(tmp_path, CUBE, "scene.dat")
    data.write_bytes(data.read_bytes()[:-1])
    with pytest.raises(InputError, match="335 bytes, and its header describes 336"):
        open_cube(data)


@pytest.mark.parametrize("centres", ["{1, 2, 3, 4}", "{0, 0, 0, 0}", "{400, 500}", "{}"])
def test_placeholders_are_not_wavelengths(tmp_path, centres):
    assert open_cube(forms.envi(tmp_path, CUBE, wavelength=centres)).wavelengths is None


def test_finding_the_other_file(tmp_path):
    header = forms.envi(tmp_path, CUBE, "scene.rfl")
    (tmp_path / "scene.png").write_bytes(b"a preview")
    assert open_cube(header).files[1].name == "scene.rfl"
    forms.envi(tmp_path, CUBE, "scene.bsq")
    forms.envi(tmp_path, CUBE, "scene.img")
    with pytest.raises(InputError, match="Name the data file"):
        open_cube(header)
    header = header.rename(tmp_path / "scene.img.hdr")
    assert open_cube(header).files == open_cube(tmp_path / "scene.img").files[::-1]
    with pytest.raises(InputError, match="needs an ENVI header"):
        open_cube(tmp_path / "scene.bsq")
    with pytest.raises(InputError, match="only a header"):
        open_cube(header.rename(tmp_path / "alone.hdr"))


def test_a_header_beside_a_tiff(tmp_path):
    tiff = forms.raster(tmp_path, CUBE)
    forms.envi(tmp_path, CUBE + 1, wavelength="{400, 500, 600, 700}")
    assert open_cube(tiff).wavelengths is None
    header = forms.envi(tmp_path, CUBE + 1, wavelength="{400, 500, 600, 700}", file_type="TIFF")
    assert open_cube(tiff).wavelengths == (400, 500, 600, 700)
    assert_array_equal(open_cube(header).read(), CUBE)


def test_a_header_describes_a_file_of_any_format(tmp_path):
    stated = {"wavelength": "{400, 500, 600, 700}", "data_gain_values": "{0.5, 0.5, 0.5, 2}", "bbl": "{1, 0, 1, 1}"}
    for write in (forms.raster, forms.hdf5, forms.npy, partial(forms.raster, name="scene.img", driver="HFA")):
        (folder := tmp_path / str(len(list(tmp_path.iterdir())))).mkdir()
        forms.envi_data(folder, CUBE, "scene.bsq", **stated).unlink()
        for path in (write(folder, CUBE), folder / "scene.hdr"):
            cube = open_cube(path)
            assert (cube.wavelengths, cube.grid.transform) == ((400, 500, 600, 700), forms.TRANSFORM[:6])
            assert_array_equal(cube.read(), CUBE * [0.5, np.nan, 0.5, 2])
            assert_array_equal(earlier_readings(cube, np.ones(cube.bands, bool))[-1].read(), CUBE)


@pytest.mark.parametrize("name", ["EO1H.L1R", "EO1H.hdf", "EO1H.unusual"])
def test_raw_values_inside_hdf4_as_hyperion_has_them(tmp_path, name, caplog):
    data = forms.envi_data(tmp_path, CUBE, name, interleave="bil", order=">", offset=2502)
    data.write_bytes(b"\x0e\x03\x13\x01" + data.read_bytes()[4:] + bytes(56 * 3))
    for path in tmp_path.iterdir():
        assert_array_equal(open_cube(path).read(), CUBE)
    assert not caplog.text


def test_keys_after_an_open_brace_are_kept(tmp_path):
    entries = {"description": "{no end\nlines = 1", "data_ignore_value": 1, "wavelength": "{400, 500, 600, 700}"}
    cube = open_cube(forms.envi(tmp_path, CUBE, **entries))
    assert (cube.shape, cube.nodata, cube.wavelengths) == (CUBE.shape, 1, (400, 500, 600, 700))


def test_an_esri_header(tmp_path):
    data = forms.envi_data(tmp_path, CUBE, "scene.bil", interleave="bil")
    layout = "BYTEORDER I\nLAYOUT BIL\nNROWS 6\nNCOLS 7\nNBANDS 4\nNBITS 16\n"
    (tmp_path / "scene.hdr").write_text(layout + "\n".join(["WAVELENGTHS", *map(str, NM), "WAVELENGTHS_END"]))
    for path in (data, tmp_path / "scene.hdr"):
        assert open_cube(path).wavelengths == NM
        assert_array_equal(open_cube(path).read(), CUBE)
    data.write_bytes(data.read_bytes()[:-2])
    with pytest.raises(InputError, match="is cut short"):
        open_cube(data)


def test_a_vrt_does_not_hide_a_file_cut_short(tmp_path):
    data = forms.envi_data(tmp_path, CUBE, "scene.img")
    rasterio.shutil.copy(data, tmp_path / "view.vrt", driver="VRT")
    assert_array_equal(open_cube(tmp_path / "view.vrt").read(), CUBE)
    data.write_bytes(data.read_bytes()[:-2])
    with pytest.raises(InputError, match="is cut short"):
        open_cube(tmp_path / "view.vrt")
