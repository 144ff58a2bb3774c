"""Small files in the layout of each sensor's product open by their name alone."""

import json

import h5py
import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.warp import transform

from hsizoo.checkpoint.format_1 import earlier_readings
from hsizoo.errors import InputError
from hsizoo.io.raster import open_cube
from hsizoo.io.sensors import in_hdf5
from tests import forms

CUBE = np.arange(1, 6 * 7 * 4 + 1, dtype=np.int16).reshape(6, 7, 4)
NM = (450.5, 1400.0, 1650.0, 2200.0)
X, Y = np.meshgrid(500_010 + 20 * np.arange(7), 4_479_990 - 20 * np.arange(6))
LONGITUDE, LATITUDE = np.reshape(transform(forms.CRS, "EPSG:4326", X.ravel(), Y.ravel()), (2, 6, 7))


def product(path, arrays, **attributes):
    """`arrays` maps names to values, or to values and their attributes."""
    with h5py.File(path, "w") as file:
        file.attrs.update(attributes)
        for name, array in arrays.items():
            values, own = array if isinstance(array, tuple) else (array, {})
            file.create_dataset(name, data=values).attrs.update(own)
    return path


def assert_on_grid(cube):
    assert_allclose(cube.grid.transform, forms.TRANSFORM[:6], rtol=0, atol=1e-3)
    assert rasterio.CRS.from_wkt(cube.grid.crs).to_epsg() == 32616


def assert_on_swath(cube):
    assert cube.grid.transform is None
    assert_allclose(cube.grid.gcps.points[-1][:4], (6.5, 5.5, LONGITUDE[-1, -1], LATITUDE[-1, -1]))


def test_emit(tmp_path, monkeypatch):
    monkeypatch.setattr(in_hdf5, "LINES_A_READ", 2)
    lines, samples = np.random.default_rng(0).integers(0, [[[7]], [[8]]], (2, 9, 8))
    arrays = {
        "reflectance": (CUBE.astype("f4"), {"_FillValue": -9999}),
        "location/glt_x": samples,
        "location/glt_y": lines,
        "location/lon": LONGITUDE,
        "location/lat": LATITUDE,
        "sensor_band_parameters/wavelengths": np.float32(NM),
        "sensor_band_parameters/good_wavelengths": np.uint8([1, 0, 1, 1]),
    }
    place = {"geotransform": forms.TRANSFORM.to_gdal(), "spatial_ref": rasterio.CRS.from_epsg(32616).to_wkt()}
    cube = open_cube(path := product(tmp_path / "EMIT_L2A_RFL.nc", arrays, **place))
    expected = np.where((lines * samples > 0)[..., None], CUBE[lines - 1, samples - 1] * [1, np.nan, 1, 1], np.nan)
    for window in (np.s_[:, :], np.s_[2:5, 3:], np.s_[4:4, :]):
        assert_array_equal(cube.read(*window), expected[window])
    assert cube.wavelengths == NM
    assert_on_grid(cube)
    assert_on_swath(open_cube(path, label_shape=(6, 7)))


@pytest.mark.parametrize("level", ["L2D", "L2D without corners", "L2C"])
def test_prisma(tmp_path, level):
    swath = f"HDFEOS/SWATHS/PRS_{level[:3]}_HCO"
    counts = np.pad(CUBE, ((0, 0), (0, 0), (0, 1))).astype("u2")
    counts[0, 0] = 0
    vnir, swir = counts[..., [4, 2, 0]].swapaxes(1, 2), counts[..., [3, 1, 4]].swapaxes(1, 2)
    arrays = {
        f"{swath}/Data Fields/VNIR_Cube": vnir,
        f"{swath}/Data Fields/SWIR_Cube": swir,
        f"{swath}/Data Fields/VNIR_PIXEL_L2_ERR_MATRIX": vnir * 0,
        f"{swath}/Geolocation Fields/Longitude": LONGITUDE,
        f"{swath}/Geolocation Fields/Latitude": LATITUDE,
    }
    stated = {"List_Cw_Vnir": [0, 970, 400], "List_Cw_Swir": [2400, 940, 0], "Epsg_Code": 32616}
    stated |= {"L2ScaleVnirMin": 0, "L2ScaleVnirMax": 65535, "L2ScaleSwirMin": 1, "L2ScaleSwirMax": 131071}
    if level == "L2D":
        for corner, end in (("UL", 0), ("LR", -1)):
            stated |= {f"Product_{corner}corner_easting": X[end, end], f"Product_{corner}corner_northing": Y[end, end]}
    cube = open_cube(path := product(tmp_path / "PRS.he5", arrays, **stated), label_shape=(6, 7))
    assert cube.wavelengths == (400, 940, 970, 2400)
    assert_array_equal(cube.read(slice(1, 5), slice(2, 6)), CUBE[1:5, 2:6] * [1, 2, 1, 2] + [0, 1, 0, 1])
    assert np.isnan(cube.read()[0, 0]).all()
    (assert_on_swath if level == "L2C" else assert_on_grid)(cube)
    alone = open_cube(path, variable="VNIR_Cube", wavelengths=stated["List_Cw_Vnir"])
    assert (alone.wavelengths[1:], alone.bad_bands) == ((970, 400), (0,))
    assert_array_equal(
        earlier_readings(open_cube(path, variable="SWIR_Cube"), np.ones(3, bool))[-1].read()[1:],
        swir.swapaxes(1, 2)[1:],
    )


def test_neon(tmp_path):
    arrays = {
        "Reflectance_Data": (CUBE, {"Scale_Factor": 10000.0, "Data_Ignore_Value": 1.0}),
        "Metadata/Spectral_Data/Wavelength": np.float32(NM),
        "Metadata/Coordinate_System/EPSG Code": "32616",
        "Metadata/Coordinate_System/Map_Info": forms.MAP_INFO.strip("{}") + ", units=Meters, 0",
        "Metadata/Ancillary_Imagery/Weather_Quality_Indicator": CUBE[..., :3],
    }
    path = product(tmp_path / "NEON.h5", {f"SJER/Reflectance/{name}": each for name, each in arrays.items()})
    with h5py.File(path, "r+") as file:
        file["SJER/Reflectance"].attrs.update(
            Band_Window_1_Nanometers=[1340, 1445], Band_Window_2_Nanometers=[1790, 1955]
        )
    cube = open_cube(path)
    assert cube.wavelengths == NM
    assert_allclose(cube.read()[0, 0], [np.nan, np.nan, 3e-4, 4e-4], rtol=1e-6)
    assert_array_equal(earlier_readings(cube, np.ones(cube.bands, bool))[-1].read()[1:], CUBE[1:])
    assert_on_grid(cube)


@pytest.mark.parametrize("kind", ["GRIDS", "SWATHS"])
def test_tanager(tmp_path, kind):
    fields, stored = f"HDFEOS/{kind}/HYP/Data Fields", CUBE.transpose(2, 0, 1).astype("f4")
    grid = "\tUpperLeftPointMtrs=(500000.00,4480000.00)\n\tLowerRightMtrs=(500140.00,4479880.00)\n\tZoneCode=16\n"
    arrays = {
        f"{fields}/surface_reflectance": (stored, {"wavelengths": NM, "good_wavelengths": [1, 0, 1, 1]}),
        f"{fields}/surface_reflectance_uncertainty": (stored / 9, {"wavelengths": NM}),
        f"HDFEOS/{kind}/HYP/Geolocation Fields/Longitude": LONGITUDE,
        f"HDFEOS/{kind}/HYP/Geolocation Fields/Latitude": LATITUDE,
        "HDFEOS INFORMATION/StructMetadata.0": np.bytes_(grid if kind == "GRIDS" else "GROUP=SwathStructure\n"),
    }
    cube = open_cube(product(tmp_path / "ortho_sr_hdf5.h5", arrays))
    assert (cube.wavelengths, cube.nodata) == (NM, -9999)
    assert_array_equal(cube.read(), CUBE * [1, np.nan, 1, 1])
    (assert_on_grid if kind == "GRIDS" else assert_on_swath)(cube)


def test_pace(tmp_path):
    packing = {"scale_factor": np.float32(2e-6), "add_offset": np.float32(0.05), "_FillValue": np.int16(1)}
    arrays = {
        "geophysical_data/Rrs": (CUBE, packing),
        "geophysical_data/Rrs_unc": (CUBE, packing),
        "sensor_band_parameters/wavelength": np.arange(400, 407),
        "sensor_band_parameters/wavelength_3d": np.array(NM),
        "navigation_data/longitude": LONGITUDE,
        "navigation_data/latitude": LATITUDE,
    }
    cube = open_cube(product(tmp_path / "PACE_OCI.L2.nc", arrays))
    assert cube.wavelengths == NM
    assert_allclose(cube.read(), np.where(CUBE > 1, CUBE * 2e-6 + 0.05, np.nan), rtol=1e-6)
    assert_on_swath(cube)


@pytest.mark.parametrize(
    ("image", "sidecar", "band", "gain", "offset"),
    [
        ("ENMAP01-L2A-SPECTRAL_IMAGE_COG.TIF", "ENMAP01-L2A-METADATA.XML", "bandID", "GainOfBand", "OffsetOfBand"),
        ("DESIS-HSI-L2A-SPECTRAL_IMAGE.tif", "DESIS-HSI-L2A-METADATA.xml", "band", "gainOfBand", "offsetOfBand"),
    ],
)
def test_enmap_and_desis(tmp_path, image, sidecar, band, gain, offset):
    centre = "wavelengthCenterOfBand"
    bands = "".join(
        f"<{band}><{centre}>{nm}</{centre}><{gain}>{number}</{gain}><{offset}>0.5</{offset}></{band}>"
        for number, nm in enumerate(NM, 1)
    )
    (tmp_path / sidecar).write_text(f"<x><specific><bandCharacterisation>{bands}</bandCharacterisation></specific></x>")
    forms.raster(tmp_path, np.where(CUBE > 1, CUBE, -32768), image)
    for name in (image, sidecar):
        cube = open_cube(tmp_path / name)
        assert (cube.wavelengths, set(cube.files)) == (NM, set(tmp_path.iterdir()))
        assert_array_equal(cube.read(), np.where(CUBE > 1, CUBE * [1, 2, 3, 4] + 0.5, np.nan))
        assert_array_equal(earlier_readings(cube, np.ones(cube.bands, bool))[-1].read()[1:], CUBE[1:])
        assert_on_grid(cube)
    assert open_cube(forms.raster(tmp_path, CUBE[..., :3], image.replace("IMAGE", "IMAGE_SWIR"))).wavelengths == NM[1:]
    with pytest.raises(InputError, match="describes 4 bands"):
        open_cube(forms.raster(tmp_path, CUBE[..., :3], image))


def test_wyvern(tmp_path):
    with rasterio.open(path := forms.raster(tmp_path, CUBE, "wyvern_dragonette-001.tiff"), "r+") as file:
        file.descriptions = ["Band_503", "Band_510", "Band_519", "Band_535"]
    asset = {"href": f"./{path.name}", "raster:bands": [{"scale": 0.5, "nodata": 1}] * 4}
    path.with_suffix(".json").write_text(json.dumps({"assets": {"Cloud optimized GeoTiff": asset}}))
    cube = open_cube(path)
    assert cube.wavelengths == (503, 510, 519, 535)
    assert_array_equal(cube.read()[0, 0], [np.nan, 1, 1.5, 2])


def test_aviris_classic(tmp_path):
    header = forms.envi(tmp_path, np.where(CUBE > 4, CUBE, -50), "f201013t01p00r10rdn_e_sc01_ort_img", "bip", ">")
    np.savetxt(tmp_path / "f201013t01p00r10rdn_e.gain", [[300, 1], [300, 2], [600, 3], [1200, 4]])
    np.savetxt(tmp_path / "f201013t01p00r10rdn_e.spc", np.column_stack([NM, [10] * 4]))
    cube = open_cube(header)
    assert cube.wavelengths == NM
    assert_allclose(cube.read(), np.where(CUBE > 4, CUBE / [300, 300, 600, 1200], np.nan), rtol=1e-6)


def test_aviris_netcdf(tmp_path):
    arrays = {
        "reflectance/reflectance": (CUBE.transpose(2, 0, 1), {"grid_mapping": "transverse_mercator"}),
        "reflectance/wavelength": (np.array(NM), {"units": "nm"}),
        "northing": Y[:, 0],
        "easting": X[0],
        "transverse_mercator": (0, {"spatial_ref": rasterio.CRS.from_epsg(32616).to_wkt()}),
    }
    with h5py.File(path := product(tmp_path / "AV5_RFL_ORT.nc", arrays), "r+") as file:
        for axis, name in zip(file["reflectance/reflectance"].dims, list(arrays)[1:4], strict=True):
            file[name].make_scale()
            axis.attach_scale(file[name])
    cube = open_cube(path)
    assert cube.wavelengths == NM
    assert_array_equal(cube.read(), CUBE)
    assert_on_grid(cube)
