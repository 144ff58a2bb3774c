"""Files that other programs wrote, against what GDAL, h5py and SciPy read in them."""

import hashlib
import json

import numpy as np
import pytest
import rasterio
import scipy.io

from hsizoo.data.cube import Grid
from hsizoo.io.custom import open_scene
from hsizoo.io.raster import open_cube, read_plane
from hsizoo.io.raster.formats import open_variables
from hsizoo.io.raster.variable import named
from tests.exports import read_labels


def test_every_sample_has_its_expected_values(real_data):
    for name, expected in json.loads((real_data / "formats/expected.json").read_text()).items():
        path = real_data / "formats" / name
        if len(expected["shape"]) == 2:
            values = named(open_variables(path), expected["variable"], path, "").whole()
        else:
            cube = open_cube(
                path,
                variable="swath/reflectance" if "EMIT" in name else None,
                band_axis=-1 if "variable" in expected else None,
            )
            values = cube.stored(slice(0, cube.grid.rows), slice(0, cube.grid.cols))
        shape = [size for size in expected["shape"] if size > 1 or len(expected["shape"]) < 4]
        assert (list(values.shape), values.dtype.name) == (shape, expected["dtype"]), name
        digest = hashlib.sha256(values.astype("<f8").tobytes()).hexdigest()
        assert digest == expected["sha256_float64_le_c_order"], name
        if "crs" in expected:
            assert cube.nodata == expected["nodata"], name
            assert len(cube.wavelengths or ()) == expected.get("n_wavelengths", 0), name
        if expected.get("crs") and not name.startswith("erdas"):
            with rasterio.open(path) as dataset:
                assert rasterio.CRS.from_wkt(cube.grid.crs) == dataset.crs, name
                assert cube.grid.transform == dataset.transform[:6], name


def test_band_lists(real_data):
    assert open_cube(real_data / "formats/envi/EnMAP_BerlinUrbanGradient.hdr").wavelengths[:2] == (460, 465)
    assert open_cube(real_data / "formats/envi/envi_wl_fwhm.hdr").bad_bands == (0,)
    emit = open_cube(real_data / "formats/hdf5_netcdf/fake_EMIT_L2A_with_good_wavelengths.nc")
    assert (emit.bad_bands, emit.nodata, emit.grid.transform) == ((1,), -9999, (1, 0, 1, 0, -1, 4))
    np.testing.assert_array_equal(emit.read()[..., 0], [[np.nan] * 3, [np.nan, 30, 40], [np.nan, 10, 20]])
    described = open_cube(real_data / "formats/hdf5_netcdf/fwhm.h5")
    assert (described.wavelengths, described.bad_bands) == ((300, 400), (0,))


def test_a_matrix_of_spectra_is_folded_down_the_columns(real_data):
    path = real_data / "samson/samson_1.mat"
    cube = open_cube(path)
    assert cube.shape == (95, 95, 156)
    np.testing.assert_array_equal(cube.read()[3, 7], scipy.io.loadmat(path)["V"][:, 7 * 95 + 3].astype("f4"))


def test_label_files(real_data):
    assert np.count_nonzero(read_plane(real_data / "formats/erdas/92AV3GT.GIS", grid=Grid(145, 145))) == 10366
    legend = read_labels(real_data / "formats/envi/raster.hdr", Grid(1, 4)).legend
    assert legend.names == ("class 1", "class 2", "class 3")
    scene = open_scene(real_data / "salinas_a/SalinasA_corrected.mat", real_data / "salinas_a/SalinasA_gt.mat")
    assert (scene.cube.shape, scene.labels.legend.ids) == ((83, 86, 204), (1, 10, 11, 12, 13, 14))
    assert np.count_nonzero(scene.labels.index >= 0) == 5348


@pytest.mark.parametrize("given", ["indian_pines/indianpines_ds_raw.hdr", "whu_hi_longkou/wavelengths_nm.txt"])
def test_wavelengths_from_another_file(real_data, tmp_path, given):
    bands = 220 if given.endswith("hdr") else 270
    np.save(tmp_path / "cube.npy", np.zeros((bands, 2, 3)))
    cube = open_cube(tmp_path / "cube.npy", wavelengths=real_data / given)
    assert cube.shape == (2, 3, bands)
    assert 400 < cube.wavelengths[0] < 402
