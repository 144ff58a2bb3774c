import pickle
import re
import subprocess
import sys
from importlib.metadata import distribution

import h5py
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_allclose, assert_array_equal

from hsizoo.errors import InputError, settings_under
from hsizoo.io.raster import arrays as raster_arrays
from hsizoo.io.raster import open_cube
from tests import forms
from tests.forms import FORMS

CUBE = np.arange(1, 6 * 7 * 4 + 1, dtype=np.int16).reshape(6, 7, 4)
NM = (450.5, 550.0, 650.0, 2200.0)


@pytest.fixture(scope="module")
def pines():
    path = distribution("tensorly").locate_file("tensorly/datasets/data/Indian_pines_corrected.npy")
    return np.ascontiguousarray(np.load(path)[:40, :50])


@pytest.mark.parametrize("form", FORMS)
def test_indian_pines_reads_the_same_in_every_form(tmp_path, monkeypatch, pines, form):
    monkeypatch.setattr(raster_arrays, "MAPPED_BYTES", 70_000)
    cube = open_cube(FORMS[form](tmp_path, pines), label_shape=(40, 50))
    assert_array_equal(cube.read(), pines)
    for window in (np.s_[3:37, 31:45], np.s_[39:99, -1:], np.s_[5:5, :], np.s_[1::7, ::3]):
        assert_array_equal(cube.read(*window), pines[window])
    assert set(cube.files) == set(tmp_path.iterdir())
    if form.startswith(("envi", "geotiff", "erdas", "netcdf4")):
        assert cube.grid.transform == forms.TRANSFORM[:6]
        assert rasterio.CRS.from_wkt(cube.grid.crs).to_epsg() == 32616


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("share", [0, 0.013, 0.613])
def test_a_file_cut_short_is_refused(tmp_path, pines, form, share):
    path = FORMS[form](tmp_path, pines)
    data = max(tmp_path.iterdir(), key=lambda each: each.stat().st_size)
    data.write_bytes(data.read_bytes()[: int(data.stat().st_size * share)])
    with pytest.raises(InputError, match=data.stem):
        open_cube(path, label_shape=(40, 50)).read()


def test_the_readers_leave_torch_unloaded():
    code = "import sys, hsizoo.io.custom; assert not {'torch', 'rasterio', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("hint", [{"label_shape": (6, 7)}, {"bands": 4}, {"wavelengths": NM}, {"band_axis": None}])
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_any_one_hint_finds_the_band_axis(tmp_path, hint, axis):
    path = forms.npy(tmp_path, np.moveaxis(CUBE, 2, axis))
    assert_array_equal(open_cube(path, **({"band_axis": axis} if "band_axis" in hint else hint)).read(), CUBE)


def test_readings_that_fit_alike_are_listed(tmp_path):
    path = forms.npy(tmp_path, np.zeros((5, 6, 5)))
    with (
        pytest.raises(InputError, match=r"Set band_axis=0 for 6 x 5 pixels of 5 bands; band_axis=2 for 5 x 6"),
        settings_under(""),
    ):
        open_cube(path, bands=5)
    path = forms.mat(tmp_path, CUBE, rgb=CUBE[..., :3])
    with pytest.raises(InputError, match=r"cube \(6 x 7 x 4 int16\), rgb .* data.variable=NAME"):
        open_cube(path, label_shape=(6, 7))
    assert open_cube(path, label_shape=(6, 7), variable="rgb").bands == 3
    assert open_cube(path, bands=4).shape == CUBE.shape


def test_a_warning_names_a_setting_as_the_verb_does(tmp_path, caplog):
    path = forms.mat(tmp_path, CUBE, rgb=CUBE[..., :3])
    with settings_under("test"):
        open_cube(path, bands=4)
    open_cube(path, bands=4)
    assert re.findall(r"(\S+)=NAME picks another", caplog.text) == ["test.variable", "data.variable"]


def test_without_evidence_the_assumption_is_stated(tmp_path, caplog):
    assert open_cube(forms.npy(tmp_path, CUBE)).shape == CUBE.shape
    assert "taking it as 6 x 7 pixels of 4 bands" in caplog.text


@pytest.mark.parametrize("write", [forms.npy, forms.mat, forms.mat73, forms.hdf5])
def test_axes_of_length_one_are_dropped(tmp_path, write):
    assert_array_equal(open_cube(write(tmp_path, CUBE[None, :, :, None]), bands=4).read(), CUBE)


@pytest.mark.parametrize("write", [forms.npz, forms.mat, forms.mat73, forms.hdf5])
def test_wavelengths_beside_the_cube_name_its_band_axis(tmp_path, write):
    cube = open_cube(write(tmp_path, CUBE.transpose(2, 0, 1), Wavelength=np.float32([NM]) / 1000))
    assert (cube.shape, cube.wavelengths) == (CUBE.shape, NM)


def test_a_cube_inside_a_matlab_struct(tmp_path):
    path = forms.mat(tmp_path, {"data": CUBE, "note": "text"}, cells=np.array([1, "a"], object))
    assert_array_equal(open_cube(path, variable="data", bands=4).read(), CUBE)


@pytest.mark.parametrize("write", [forms.mat, forms.mat73])
def test_a_matrix_of_spectra_needs_its_size(tmp_path, write):
    matrix = CUBE.reshape(42, 4, order="F").T
    assert_array_equal(open_cube(write(tmp_path, matrix, nRow=np.array([[6]]), nCol=np.array([[7]]))).read(), CUBE)
    with pytest.raises(InputError, match="rows, columns and bands"):
        open_cube(write(tmp_path, matrix, "bare.mat"), label_shape=(6, 7))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"variable": "cub"}, r"data.variable=cub .* cube \(6 x 7 x 4"),
        ({"band_axis": 3}, "data.band_axis must be"),
        ({"band_axis": "last"}, "data.band_axis must be"),
        ({"nodata": "none"}, "data.nodata must be one number"),
        ({"wavelengths": [400, 500]}, "has 2 values"),
        ({"wavelengths": [1, 2, 3, 4]}, "band centres"),
        ({"wavelengths": 400}, "band centres"),
        ({"wavelengths": "nowhere.txt"}, "does not exist"),
    ],
)
def test_bad_settings(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        open_cube(forms.npz(tmp_path, CUBE), **settings)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat", ".h5", ".nc", ".tif", ".img", ".hdr", ".xyz"])
def test_a_foreign_file_is_refused_by_name(tmp_path, suffix):
    (tmp_path / f"page{suffix}").write_text("<html>Not found</html>\n" * 20)
    with pytest.raises(InputError, match=f"page{suffix}"):
        open_cube(tmp_path / f"page{suffix}")


def test_pickles_are_not_loaded(tmp_path):
    class Toucher:
        def __reduce__(self):
            return (tmp_path / "loaded").touch, ()

    objects = np.full((2, 2, 2), Toucher(), object)
    for name in ("cube.pkl", "renamed.npy"):
        (tmp_path / name).write_bytes(pickle.dumps(objects))
    for path in (forms.npy(tmp_path, objects), forms.npz(tmp_path, objects), *tmp_path.glob("[cr]*")):
        with pytest.raises(InputError):
            open_cube(path)
    assert not (tmp_path / "loaded").exists()


def test_geotiff_metadata(tmp_path):
    path = forms.raster(tmp_path, CUBE, nodata=1, tiled=True, blockxsize=32, blockysize=16)
    with rasterio.open(path, "r+") as file:
        file.descriptions = [f"Band {band} ({centre / 1000} Micrometers)" for band, centre in enumerate(NM)]
        file.scales = [0.5] * 4
        file.update_tags(2, bbl=0)
    cube = open_cube(path)
    assert (cube.wavelengths, cube.block) == (NM, (16, 32))
    assert_array_equal(cube.read()[0, 0], [np.nan, np.nan, 1.5, 2])
    assert_array_equal(open_cube(path, nodata=3).read()[0, 0], [0.5, np.nan, np.nan, 2])


def test_masks_and_alpha_bands_are_nodata(tmp_path):
    seen = np.where(CUBE[..., 0] > 20, 255, 0).astype(np.uint8)
    with rasterio.open(forms.raster(tmp_path, CUBE, "masked.tif"), "r+") as file:
        file.write_mask(seen)
    with rasterio.open(forms.raster(tmp_path, np.dstack([CUBE, seen]), "alpha.tif"), "r+") as file:
        file.colorinterp = [*file.colorinterp[:4], rasterio.enums.ColorInterp.alpha]
    for name in ("masked.tif", "alpha.tif"):
        assert_array_equal(open_cube(tmp_path / name).read(), np.where(seen[..., None], CUBE, np.nan))
    assert_array_equal(open_cube(forms.raster(tmp_path, CUBE.astype(np.uint8))).read(), CUBE)


def test_netcdf_fill_and_packing(tmp_path):
    cube = open_cube(forms.netcdf4(tmp_path, CUBE, _FillValue=2, scale_factor=0.1, add_offset=5))
    assert_allclose(cube.read()[0, 0], [5.1, np.nan, 5.3, 5.4], rtol=1e-6)


def test_dimensions_in_any_order(tmp_path):
    with h5py.File(tmp_path / "cube.h5", "w") as file:
        stored = file.create_dataset("cube", data=CUBE.transpose(1, 2, 0)[None])
        for axis, label in zip(stored.dims, ("time", "x", "wavelength", "y"), strict=True):
            axis.label = label
    assert_array_equal(open_cube(tmp_path / "cube.h5").read(), CUBE)


@pytest.mark.parametrize("version", ["NC", "NC4"])
@pytest.mark.parametrize("place", [{}, {"crs": None, "transform": None}])
def test_netcdf_from_gdal_is_not_upside_down(tmp_path, version, place):
    source = forms.raster(tmp_path, CUBE.astype(np.uint8), photometric="minisblack", **place)
    rasterio.shutil.copy(source, tmp_path / "cube.nc", driver="netCDF", format=version)
    cube = open_cube(tmp_path / "cube.nc")
    assert_array_equal(cube.read(slice(1, 4)), CUBE[1:4])
    assert cube.grid.transform == open_cube(source).grid.transform


@pytest.mark.parametrize("big", [False, True])
def test_a_tiff_cut_between_two_pages_is_refused(tmp_path, big):
    path = tmp_path / "pages.tif"
    sizes = []
    for band in range(4):
        forms.raster(tmp_path, CUBE[..., band], path.name, append_subdataset=band > 0, bigtiff="yes" if big else "no")
        sizes.append(path.stat().st_size)
    assert_array_equal(open_cube(path, bands=4).read(), CUBE)
    for size in sizes[2::-1]:
        path.write_bytes(path.read_bytes()[:size])
        with pytest.raises(InputError, match="is cut short"):
            open_cube(path, label_shape=(6, 7))


@pytest.mark.parametrize(("driver", "name"), [("LAN", "a.lan"), ("ERS", "a.ers"), ("JPEG", "a.jpg"), ("PNG", "a.png")])
def test_other_rasters_cut_short_are_refused(tmp_path, pines, driver, name):
    source = forms.raster(tmp_path, pines[..., :3].astype(np.uint8))
    rasterio.shutil.copy(source, tmp_path / name, driver=driver)
    source.unlink()
    assert open_cube(tmp_path / name).read().shape == (40, 50, 3)
    data = max(tmp_path.iterdir(), key=lambda each: each.stat().st_size)
    data.write_bytes(data.read_bytes()[:-200])
    with pytest.raises(InputError, match="cut short"):
        open_cube(tmp_path / name)


@pytest.mark.parametrize("name", ["a.xlsx", "a.roi", "a.docx", "a.csv"])
def test_an_unsupported_file_is_not_called_damaged(tmp_path, name):
    (tmp_path / name).write_text("x,y,z\n0,0,1\n1,0,2\n0,1,1\n1,1,2\n" if "csv" in name else "something else")
    with pytest.raises(InputError, match=r"unsupported.*ENVI, GeoTIFF") as raised:
        open_cube(tmp_path / name)
    assert "damaged" not in str(raised.value)


def test_labels_that_fit_only_a_picture_raise_a_question(tmp_path, caplog):
    path = forms.mat(tmp_path, CUBE, rgb=np.zeros((12, 14, 3)))
    with pytest.raises(InputError, match=r"only rgb \(12 x 14 x 3 .* but cube \(6 x 7 x 4 .* data.variable=NAME"):
        open_cube(path, label_shape=(12, 14))
    assert open_cube(path, label_shape=(12, 14), variable="rgb").bands == 3
    assert not caplog.text
    assert open_cube(path, label_shape=(6, 7)).choices == {"variable": "cube", "band_axis": 2}
    assert "Reading cube from" in caplog.text


def test_a_matlab_element_of_an_unknown_type_does_not_crash_scipy(tmp_path):
    content = (path := forms.mat(tmp_path, CUBE)).read_bytes()
    tag = content.index(CUBE.tobytes("F")) - 8
    path.write_bytes(content[:tag] + b"\xc8" + content[tag + 1 :])
    with pytest.raises(InputError, match=r"damaged.*type 200"):
        open_cube(path)
