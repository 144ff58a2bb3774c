"""One fact about the bands reads the same wherever a program has put it."""

import h5py
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_allclose, assert_array_equal

from hsizoo.checkpoint.format_1 import earlier_readings
from hsizoo.io.raster import open_cube
from tests import forms

CUBE = np.arange(1, 6 * 7 * 4 + 1, dtype=np.int16).reshape(6, 7, 4)
NM = (450.5, 550.0, 650.0, 2200.0)


def braced(value):
    return "{" + ", ".join(map(str, value)) + "}" if isinstance(value, list) else value


def in_header(folder, facts):
    return forms.envi(folder, CUBE, **{key: braced(value) for key, value in facts.items()})


def in_tags(folder, facts, domain=None):
    with rasterio.open(path := forms.raster(folder, CUBE), "r+") as file:
        file.update_tags(ns=domain, **{key: braced(value) for key, value in facts.items()})
    return path


def in_attributes(folder, facts, owner="site/reflectance"):
    with h5py.File(path := forms.hdf5(folder, CUBE), "r+") as file:
        file[owner].attrs.update(facts)
    return path


def in_sidecar(folder, facts):
    items = "".join(f'<MDI key="{key}">{braced(value)}</MDI>' for key, value in facts.items())
    (folder / "scene.img.aux.xml").write_text(f"<PAMDataset><Metadata>{items}</Metadata></PAMDataset>")
    return forms.envi(folder, CUBE)


PLACES = {
    "header": in_header,
    "tags": in_tags,
    "ENVI domain": lambda folder, facts: in_tags(folder, facts, "ENVI"),
    "attributes": in_attributes,
    "file attributes": lambda folder, facts: in_attributes(folder, facts, "/"),
    "aux.xml": in_sidecar,
}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "centres",
    [
        {"wavelength": [0.4505, 0.55, 0.65, 2.2], "wavelength_units": "Micrometers"},
        {"wavelength": [4505, 5500, 6500, 22000], "wavelength_units": "Angstroms"},
        {"band_names": [f"{centre} Nanometers" for centre in NM]},
    ],
)
def test_lists_about_the_whole_file(tmp_path, place, centres):
    facts = {**centres, "bbl": [1, 0, 1, 1], "data_ignore_value": 3, "reflectance_scale_factor": 10000}
    cube = open_cube(PLACES[place](tmp_path, facts))
    assert (cube.wavelengths, cube.bad_bands, cube.scale_factor) == (NM, (1,), 10000)
    assert_allclose(cube.read()[0, 0], [1e-4, np.nan, np.nan, 4e-4], rtol=1e-6)
    assert_array_equal(earlier_readings(cube, np.ones(cube.bands, bool))[-1].read()[1:, :, 2:], CUBE[1:, :, 2:])
    assert_array_equal(cube.stored(slice(0, 6), slice(0, 7)), CUBE)


@pytest.mark.parametrize("driver", ["GTiff", "ENVI", "netCDF"])
def test_tags_of_each_band_as_gdal_copies_them(tmp_path, driver):
    with rasterio.open(source := forms.raster(tmp_path, CUBE), "r+") as file:
        for band, centre in enumerate(NM, 1):
            file.update_tags(band, wavelength=centre / 1000, wavelength_units="Micrometers")
        file.update_tags(3, bbl=0)
        file.scales = [1, 2, 3, 4]
    rasterio.shutil.copy(source, path := tmp_path / ("copy.nc" if driver == "netCDF" else "copy.img"), driver=driver)
    cube = open_cube(path)
    assert cube.wavelengths == NM
    assert_array_equal(cube.read(), CUBE * [1, 2, np.nan, 4])


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["Band_503", "Band_510", "Band_519", "Band_870"], (503, 510, 519, 870)),
        (["450.5", "550", "650", "2200"], NM),
        (["Band 1", "Band 2", "Band 3", "Band 4"], None),
        (["Band 401", "Band 402", "Band 403", "Band 404"], None),
        (["Band 100", "Band 120", "Band 150", "Band 190"], None),
    ],
)
def test_band_names_without_a_unit(tmp_path, names, expected):
    with rasterio.open(path := forms.raster(tmp_path, CUBE), "r+") as file:
        file.descriptions = names
    assert open_cube(path).wavelengths == expected


def test_lists_from_before_a_subset_are_passed_over(tmp_path):
    cube = open_cube(
        in_tags(tmp_path, {"bbl": [0, 1, 1, 1, 1], "data_gain_values": [2] * 5, "wavelength": [*NM, 2300]})
    )
    assert cube.wavelengths is None
    assert_array_equal(cube.read(), CUBE)


@pytest.mark.parametrize(("gain", "scale"), [(1e-4, 1e-4), (2, 2e-4)])
def test_a_scale_that_is_stated_twice_is_applied_once(tmp_path, gain, scale):
    cube = open_cube(in_header(tmp_path, {"data_gain_values": [gain] * 4, "reflectance_scale_factor": 10000}))
    assert_allclose(cube.read(), CUBE * scale, rtol=1e-6)
    assert_allclose(
        earlier_readings(cube, np.ones(cube.bands, bool))[1 if gain > 1e-3 else 0].read(), CUBE * gain, rtol=1e-6
    )


@pytest.mark.parametrize(
    ("facts", "scale"), [({"Scale_Factor": 100}, 0.01), ({"Scale_Factor": 0.01}, 0.01), ({"scale_factor": 100}, 100)]
)
def test_only_the_cf_scale_factor_may_enlarge(tmp_path, facts, scale):
    assert_allclose(open_cube(in_attributes(tmp_path, facts)).read(), CUBE * scale, rtol=1e-6)


def test_a_wavelength_of_0_marks_an_absent_band(tmp_path):
    cube = open_cube(forms.npy(tmp_path, CUBE), wavelengths=[0, 700, 600, 500])
    assert (cube.wavelengths[1:], cube.bad_bands) == ((700, 600, 500), (0,))


def test_a_grid_mapping_of_cf_parameters(tmp_path):
    rasterio.shutil.copy(forms.raster(tmp_path, CUBE), path := tmp_path / "cube.nc", driver="netCDF", format="NC4")
    with h5py.File(path, "r+") as file:
        for key in ("crs_wkt", "spatial_ref"):
            del file["transverse_mercator"].attrs[key]
    assert rasterio.CRS.from_wkt(open_cube(path).grid.crs).to_dict()["zone"] == 16


def test_a_lone_wavelength_of_the_file_does_not_hide_the_list(tmp_path):
    with h5py.File(path := forms.hdf5(tmp_path, CUBE, wavelengths=NM), "r+") as file:
        file.attrs["wavelength"] = 532  # a laser's
    assert open_cube(path).wavelengths == NM
