import numpy as np
import pytest
import rasterio
import scipy.sparse
from numpy.testing import assert_array_equal
from rasterio import Affine, warp

from hsizoo.data.cube import Grid
from hsizoo.errors import InputError
from hsizoo.io.custom import open_scene
from hsizoo.io.raster import read_plane
from tests import forms
from tests.exports import read_labels

IDS = np.random.default_rng(0).choice(np.uint8([0, 1, 2, 7]), (6, 8))
GRID = Grid(6, 8, rasterio.CRS.from_string(forms.CRS).to_wkt(), forms.TRANSFORM[:6])
CUBE = np.arange(6 * 8 * 4, dtype=np.int16).reshape(6, 8, 4)


def ids_of(labels):
    return np.array([*labels.legend.ids, 0])[labels.index]


@pytest.mark.parametrize("form", forms.FORMS)
def test_labels_read_the_same_in_every_form(tmp_path, form):
    path = forms.FORMS[form](tmp_path, IDS[..., None])
    assert_array_equal(ids_of(read_labels(path, GRID)), IDS)
    assert_array_equal(read_plane(path, grid=GRID), IDS)


@pytest.mark.parametrize(
    ("dtype", "blank", "nodata"),
    [
        ("u1", 255, None),
        ("u2", 65535, None),
        ("i2", -1, None),
        ("u1", 9, 9),
        ("u4", 2**32 - 1, 2**32 - 1),
        ("f4", np.nan, None),
        ("f4", -3.4e38, None),
        ("f4", 9.9e36, 9.9e36),
        ("f8", -9999, -9999),
    ],
)
def test_the_usual_marks_for_unlabelled(tmp_path, dtype, blank, nodata):
    path = forms.raster(tmp_path, np.where(IDS, IDS.astype(dtype), blank).astype(dtype), nodata=nodata)
    assert_array_equal(ids_of(read_labels(path, GRID)), IDS)


@pytest.mark.parametrize("ids", [(255,), (85, 170, 255), (127, 255), (111, 255, 512)])
def test_255_can_be_a_class(tmp_path, ids):
    assert read_labels(forms.npy(tmp_path, np.resize([0, *ids], (6, 8))), GRID).legend.ids == ids


def test_0_is_a_class_on_request(tmp_path, caplog):
    path = forms.raster(tmp_path, np.where(IDS == 7, 255, IDS), nodata=0)
    assert read_labels(path, GRID).legend.ids == (1, 2)
    assert "If it is a class" in caplog.text
    assert read_labels(path, GRID, unlabelled=[255]).legend.ids == (0, 1, 2)
    assert read_labels(path, GRID, unlabelled=[]).legend.ids == (0, 1, 2, 255)


def test_names_and_ignored_classes(tmp_path):
    path = forms.envi(tmp_path, IDS, class_names="{Unclassified, Maïs,\n Soy bean}")
    assert read_labels(path, GRID).legend.names == ("Maïs", "Soy bean", "class 7")
    assert read_labels(path, GRID, names={7: "Wood"}, ignore=["soy bean"]).legend.names == ("Maïs", "Wood")
    labels = read_labels(path, GRID, names=["a", "b", "c"], ignore=1)
    assert labels.legend.names == ("b", "c")
    assert_array_equal(ids_of(labels), np.where(IDS == 1, 0, IDS))
    path.write_bytes(path.read_text(encoding="utf-8").encode("cp1252"))
    with pytest.raises(InputError, match="not UTF-8"):
        read_labels(path, GRID)


@pytest.mark.parametrize(
    "band",
    [
        "<CategoryNames><Category/><Category>Maïs</Category><Category>Soy</Category></CategoryNames>",
        '<Metadata><MDI key="CLASS_1">Maïs</MDI><MDI key="CLASS_2">Soy</MDI></Metadata>',
        """<GDALRasterAttributeTable>
        <FieldDefn index="0"><Name>Value</Name><Type>0</Type><Usage>5</Usage></FieldDefn>
        <FieldDefn index="1"><Name>Class_Name</Name><Type>2</Type><Usage>2</Usage></FieldDefn>
        <Row index="0"><F>2</F><F>Soy</F></Row><Row index="1"><F>1</F><F>Maïs</F></Row>
        </GDALRasterAttributeTable>""",
    ],
)
def test_names_in_a_sidecar(tmp_path, band):
    path = forms.raster(tmp_path, IDS)
    sidecar = f'<PAMDataset><PAMRasterBand band="1">{band}</PAMRasterBand></PAMDataset>'
    (tmp_path / "scene.tif.aux.xml").write_text(sidecar, encoding="utf-8")
    assert read_labels(path, GRID).legend.names == ("Maïs", "Soy", "class 7")


@pytest.mark.parametrize(
    ("array", "settings", "message"),
    [
        (IDS / 2, {}, "whole numbers"),
        (IDS.T, {}, "swapped"),
        (IDS[1:], {}, "5 x 8 pixels, but the cube is 6 x 8"),
        (np.dstack([IDS] * 3), {}, "one band"),
        (IDS * 0, {}, "labels no pixel"),
        (IDS * 1e12, {}, "too large"),
        (IDS, {"ignore": ["Wood"]}, "class 1, class 2, class 7"),
        (IDS, {"names": ["a", "b"]}, "lists 2 names"),
        (IDS, {"names": {"a": 1}}, "must be class ids"),
        (IDS, {"unlabelled": ["none"]}, "whole numbers"),
        (IDS, {"column": "crop"}, "does not apply"),
    ],
)
def test_bad_labels(tmp_path, array, settings, message):
    with pytest.raises(InputError, match=message):
        read_labels(forms.npy(tmp_path, array), GRID, **settings)


@pytest.mark.parametrize(
    ("array", "transform"),
    [
        (np.pad(IDS, 9, constant_values=3), Affine(20, 0, 499_820, 0, -20, 4_480_180)),
        (IDS.repeat(3, 0).repeat(3, 1), Affine(20 / 3, 0, 500_000, 0, -20 / 3, 4_480_000)),
        (IDS[::-1], Affine(20, 0, 500_000, 0, 20, 4_479_880)),
    ],
    ids=["larger", "finer", "south up"],
)
@pytest.mark.parametrize("crs", [forms.CRS, None])
def test_another_grid_is_aligned(tmp_path, array, transform, crs):
    assert_array_equal(read_plane(forms.raster(tmp_path, array, transform=transform, crs=crs), grid=GRID), IDS)


def test_the_same_size_is_not_the_same_grid(tmp_path):
    path = forms.raster(tmp_path, IDS, transform=Affine(20, 0, 500_040, 0, -20, 4_480_000))
    labels = read_labels(path, GRID, unlabelled=[])
    assert (labels.index[:, :2] == -1).all()
    assert_array_equal(ids_of(labels)[:, 2:], IDS[:, :-2])
    with pytest.raises(InputError, match="no data where the cube lies"):
        read_labels(forms.raster(tmp_path, IDS, crs="EPSG:32617"), GRID)


def test_another_crs_is_aligned(tmp_path):
    degrees = Affine(2e-5, 0, -87.0005, 0, -2e-5, 40.4712)
    fine = np.zeros((150, 150), np.uint8)
    warp.reproject(
        IDS, fine, src_transform=forms.TRANSFORM, src_crs=forms.CRS, dst_transform=degrees, dst_crs="EPSG:4326"
    )
    assert_array_equal(read_plane(forms.raster(tmp_path, fine, transform=degrees, crs="EPSG:4326"), grid=GRID), IDS)


def test_masks_of_booleans_and_sparse_matrices(tmp_path):
    assert_array_equal(read_plane(forms.npy(tmp_path, IDS > 0)), IDS > 0)
    assert_array_equal(read_plane(forms.mat(tmp_path, scipy.sparse.csc_matrix(IDS * 1.0))), IDS)


@pytest.mark.parametrize("write", [forms.mat, forms.mat73, forms.npz, forms.hdf5])
def test_cube_and_labels_in_one_file(tmp_path, write):
    path = write(tmp_path, CUBE.transpose(2, 0, 1), gt=IDS, height=IDS / 3, endmembers=np.ones((4, 3)))
    scene = open_scene(path, path)
    assert_array_equal(scene.cube.read(), CUBE)
    assert_array_equal(ids_of(scene.labels), IDS)


def test_several_label_rasters_are_listed(tmp_path):
    path = forms.mat(tmp_path, CUBE, TR=IDS, TE=IDS * 2)
    with pytest.raises(InputError, match=r"TR \(6 x 8 uint8\), TE .* data.labels_variable=NAME"):
        open_scene(path, path)
    assert open_scene(path, path, labels_variable="TE").labels.legend.ids == (2, 4, 14)
