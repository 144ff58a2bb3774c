"""Opening several cubes with their labels, references and masks."""

import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.warp import transform

from hsizoo.data import cache
from hsizoo.errors import InputError
from hsizoo.io.custom import open_campaign
from hsizoo.io.tables.manifest import image_names, list_files, pair
from hsizoo.preprocessing import harmonise as common
from tests import campaigns, forms
from tests.campaigns import CENTRES, NAMES, at, box, cube_file, fields, spectra


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def harmonise(campaign):
    return [each.cube for each in common.harmonise(campaign, match=False)]


def rasters(campaign):
    return [campaign.label_raster(image).index for image, _ in campaign.samples.by_image()]


@pytest.mark.parametrize("labels", ["crowns.gpkg", "masks", "masks/*.tif"])
@pytest.mark.parametrize("cubes", ["plots", "plots/*", ["plots/plot_1.tif", "plots/plot_[23].tif"]])
def test_every_way_to_name_the_files_gives_the_same_labels(cubes, labels):
    truths = campaigns.plots(Path(), 3)
    campaign = open_campaign(cubes, labels)
    assert (campaign.name, [image.name for image in campaign.images]) == ("plots", ["plot_1", "plot_2", "plot_3"])
    assert_array_equal(rasters(campaign), truths)
    if labels == "crowns.gpkg":
        assert campaign.legend.names == NAMES
        assert np.bincount(campaign.samples.groups).tolist() == [16] * 27
        assert_array_equal(campaign.column("SITE", campaign.samples), campaign.samples.images)
        assert campaign.describe(campaign.samples[-1:]) == "Feature 27 (at row 11, column 11 of plot_3)"


def test_a_folder_lists_each_cube_once_in_the_order_of_its_numbers():
    for name in ("b10.img", "b10.hdr", "b9.img.hdr", "b9.img", "c", "c.hdr", "a.TIF", "a.TIF.ovr", "a.png", "._a.tif"):
        Path(name).touch()
    assert [file.name for file in list_files(".")] == ["a.TIF", "b9.img", "b10.img", "c.hdr"]
    assert image_names([Path("x/cap/a.tif"), Path("y/cap/A.tif"), Path("b.img.hdr")]) == ["x_cap_a", "y_cap_A", "b"]
    with pytest.raises(InputError, match=r"No file matches .*mat"):
        list_files("*.mat")


@pytest.mark.parametrize(
    ("cubes", "labels", "expected"),
    [
        ("t1 t10 t2", "T10 T1", [1, 0, None]),
        ("scan_01 scan_02", "2_labels 1_labels", [1, 0]),
        ("multispectral_day01 multispectral_day06", "labels_day06", [None, 0]),
        ("north north_east", "north_east_gt north_gt", [1, 0]),
    ],
)
def test_files_pair_by_name(cubes, labels, expected):
    cubes, labels = ([Path(f"{name}.tif") for name in names.split()] for names in (cubes, labels))
    assert pair(cubes, labels) == [None if number is None else labels[number] for number in expected]


def test_a_label_file_without_a_cube_is_named_and_a_cube_without_labels_is_kept(caplog):
    campaigns.plots(Path(), 3)
    Path("masks/plot_2_gt.tif").rename("masks/plot_7_gt.tif")
    with pytest.raises(InputError, match=r"plot_7_gt.tif has no cube"):
        open_campaign("plots", "masks")
    Path("masks/plot_7_gt.tif").unlink()
    campaign = open_campaign("plots", "masks")
    assert (len(campaign.images), np.unique(campaign.samples.images).tolist()) == (3, [0, 2])
    assert "only mapped: plot_2.tif" in caplog.text


def two_label_files(first, second, names=(None, None), **settings):
    for name, ids, classes in zip("ab", (first, second), names, strict=True):
        np.save(f"{name}.npy", np.ones((2, 3, 5)))
        forms.envi(Path(), np.uint8([ids, ids]), f"{name}_gt.img", class_names=classes, map_info=None)
    campaign = open_campaign(["a.npy", "b.npy"], "*_gt.hdr", **settings)
    return [[(*campaign.legend.names, None)[position] for position in index[0]] for index in rasters(campaign)]


def test_classes_are_joined_by_name():
    names = "{Unclassified, oak, ash}", "{Background, Ash, elm}"
    assert two_label_files([0, 1, 2], [0, 1, 2], names) == [[None, "oak", "ash"], [None, "ash", "elm"]]
    assert two_label_files([0, 1, 2], [0, 1, 2], names, ignore="elm") == [[None, "oak", "ash"], [None, "ash", None]]
    with pytest.raises(InputError, match=r"b_gt.hdr gives class 3 no name"):
        two_label_files([0, 1, 2], [1, 2, 3], names)


def test_given_ids_do_not_rename_the_classes_of_a_file_that_numbers_them_otherwise():
    two_label_files([0, 1, 2], [0, 1, 2], ("{Unclassified, oak, ash}", "{Unclassified, Ash, oak}"))
    campaign = open_campaign(["a.npy", "b.npy"], "*_gt.hdr", names={1: "oak", 2: "ash"})
    assert campaign.legend.names == ("oak", "ash")
    assert [index[0].tolist() for index in rasters(campaign)] == [[-1, 0, 1], [-1, 1, 0]]


def test_what_a_value_means_is_decided_over_all_files():
    assert two_label_files([1, 2, 255], [255] * 3) == [["class 1", "class 2", None]]
    assert two_label_files([1, 1, 0], [0, 2, 2], names=(None, None), ignore=[]) == [
        ["class 1", "class 1", None],
        [None, "class 2", "class 2"],
    ]
    assert open_campaign(["a.npy", "b.npy"], "*_gt.hdr", names=["oak", "ash"]).legend.names == ("oak", "ash")


def test_overlapping_lines_share_their_ground_in_another_crs_and_pixel_size():
    cube_file(Path("lines/a.tif"), spectra(fields(12, 24)))
    (x,), (y,) = transform(forms.CRS, "EPSG:32617", *zip(campaigns.corner(-2, 10), strict=True))
    cube_file(Path("lines/b.tif"), spectra(fields(32, 48)), rasterio.Affine(10, 0, x, 0, -10, y), crs="EPSG:32617")
    cube_file(Path("lines/c.tif"), spectra(fields()), at(5000, 0))
    shapes = [box(2, 2, 5, 5), box(4, 14, 8, 20), box(6, 27, 8, 29), box(5001, 1, 5003, 3)]
    campaign = open_campaign("lines", forms.vector(Path("f.geojson"), shapes, label=list("abba")))
    samples = campaign.samples
    first, second, far = (samples[samples.images == image] for image in range(3))
    assert_array_equal(first.near(second, 0), first.groups == 1)
    assert second.near(first, 1)[second.groups == 1].all()
    assert not second.near(first, 5)[second.groups == 2].any()
    assert not far.near(first + second, 100).any()


def test_a_region_that_two_tiles_cut_is_one_group():
    for name, col in (("a", 0), ("b", 4)):
        cube_file(Path(f"tiles/{name}.tif"), spectra(fields(4, 4)), at(0, col))
    forms.raster(Path(), np.uint8([[1, 0, 2, 2, 2, 2, 0, 2]] * 4), "mosaic.tif")
    assert np.bincount(open_campaign("tiles", "mosaic.tif").samples.groups).tolist() == [4, 16, 4]


def test_cubes_are_brought_to_the_bands_that_most_have():
    truths = campaigns.plots(Path(), 3)
    finer = np.linspace(380, 920, 19)
    cube_file(Path("plots/plot_1.tif"), spectra(truths[0], finer, noise=1e-4), centres=finer)
    assert_allclose(harmonise(open_campaign("plots", "masks"))[0].read(), spectra(truths[0], noise=0), atol=1e-3)

    cube_file(Path("plots/plot_1.tif"), spectra(truths[0], finer[:12], noise=0), centres=finer[:12])
    with pytest.raises(InputError, match=r"plot_1.tif cannot be brought to the bands of .*plot_2.tif.*data.keep"):
        harmonise(open_campaign("plots", "masks"))
    assert {cube.bad_bands for cube in harmonise(open_campaign("plots", "masks", keep=[[0, 700]]))} == {(4, 5)}

    cube_file(Path("plots/plot_1.tif"), 10_000 * spectra(truths[0]))
    with pytest.raises(InputError, match=r"values of .*plot_2.tif are about .*plot_1.tif"):
        harmonise(open_campaign("plots", "masks"))
    forms.raster(Path("plots"), spectra(truths[0])[..., :5], "plot_1.tif")
    with pytest.raises(InputError, match=r"plot_1.tif has 5 bands, but .*plot_2.tif has 6"):
        harmonise(open_campaign("plots", "masks"))


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="counts open files as Linux lists them")
def test_large_cubes_are_not_kept_open(monkeypatch):
    monkeypatch.setattr(cache, "SMALL_VALUES", 0)
    truths = campaigns.plots(Path(), 8)
    before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    campaign = open_campaign("plots", "masks")
    for number, image in enumerate(campaign.images):
        assert_array_equal(image.cube.read(), spectra(truths[number], seed=number))
    assert len(os.listdir("/proc/self/fd")) <= before + 1  # noqa: PTH208


def test_references_and_masks_give_each_specimens_reflectance():
    inside = campaigns.tray(Path(), 4)
    campaign = open_campaign(table="samples.csv")
    assert (campaign.group_kind, campaign.corrections) == ("specimen", ("white", "dark", "mask"))
    for number, (image, index) in enumerate(zip(campaign.images, rasters(campaign), strict=True)):
        expected = np.where(inside[..., None], spectra(np.where(inside, number % 2, 2), seed=number), np.nan)
        assert_allclose(image.cube.read(), expected, rtol=1e-4)
        assert_allclose(image.cube.read(slice(3, 5), slice(1, 4)), expected[3:5, 1:4], rtol=1e-4)
        assert_array_equal(index, np.where(inside, number % 2, -1))
    assert np.bincount(open_campaign(table="samples.csv", specimen_pixels=7).samples.images).tolist() == [7] * 4


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace(",", ";").replace("\n", "\r\n"),
        lambda text: "Tray 4,,,,\n\n" + text.replace("\n", ",,\n,,,,\n"),
        lambda text: text.replace("cube,class", " Cube , CLASS").replace(",", "\t"),
        lambda text: text.replace("class,white,dark,mask", "label,White reference,dark_ref,Masks"),
        lambda text: "sep=;\n" + text.replace(",", '";"').replace("\n", '"\n"').join('""').replace("scan", ".\\scan"),
    ],
)
def test_a_table_as_a_spreadsheet_saves_it(save):
    campaigns.tray(Path(), 3)
    Path("saved.csv").write_bytes(save(Path("samples.csv").read_text("utf-8")).encode())
    clean, saved = open_campaign(table="samples.csv"), open_campaign(table="saved.csv")
    assert (saved.legend, saved.files[:6]) == (clean.legend, clean.files[:6])
    assert_array_equal(rasters(saved), rasters(clean))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("scan1.hdr", "scan9.hdr", r"Row 3 of samples.csv: scan9.hdr does not exist"),
        ("scan1.hdr", "scan0.raw", r"Row 3 of samples.csv: scan0.raw is listed twice"),
        ("soil", "", r"Row 3 of samples.csv has neither a label file nor a class"),
        ("soil", "soil, wet", r"Row 3 of samples.csv has more cells"),
        ("soil", "Grass", r"both 'Grass' and 'grass'"),
        ("white1.hdr", "", r"Row 3 of samples.csv names no file in the column white"),
        ("white1.hdr,dark1.hdr", "dark1.hdr,white1.hdr", r"Row 3 .* not brighter"),
        ("white1.hdr", "narrow.npy", r"Row 3 .*narrow.npy is 4 pixels wide"),
        ("cube,", "file,", r"needs a column called cube"),
        ("class,", "kind,", r"data.column="),
    ],
)
def test_a_fault_in_the_table_is_named(old, new, message):
    campaigns.tray(Path(), 3)
    np.save("narrow.npy", np.ones((2, 4, 6)))
    Path("samples.csv").write_text(Path("samples.csv").read_text("utf-8").replace(old, new), "utf-8")
    with pytest.raises(InputError, match=message):
        open_campaign(table="samples.csv")


def test_a_mask_marks_what_to_use_and_exclude_what_to_leave_out():
    campaigns.plots(Path(), 2)
    forms.vector(Path("aoi.geojson"), [box(0, 0, 6, 12), box(0, 1000, 12, 1012)])
    forms.raster(Path(), np.uint8(np.indices((12, 12))[1] < 3), "clouds.tif")
    campaign = open_campaign("plots", "masks", mask="aoi.geojson", exclude="clouds.tif")
    assert [np.isfinite(image.cube.read()).all(-1).sum() for image in campaign.images] == [6 * 9, 144]


@pytest.mark.parametrize("keep", [[[900, 400]], [1, 2, 3], "red", [[0.4, 0.9]]])
def test_wrong_ranges_are_refused(keep):
    campaigns.plots(Path(), 1)
    with pytest.raises(InputError, match=r"data.keep"):
        open_campaign("plots", "masks", keep=keep)


TARGETS = np.array([2, 0, 1, 0, 2])


def write_rows():
    lines = [["id", "material", *CENTRES], *([n, NAMES[t], *spectra(TARGETS)[n]] for n, t in enumerate(TARGETS))]
    Path("s.csv").write_text("\n".join(";".join(map(str, line)).replace(".", ",") for line in lines), "utf-8")
    return {"spectra": "s.csv", "column": "material"}


def write_columns():
    heading = "Wavelength (nm),a,b,c,d,e"
    np.savetxt("s.csv", np.c_[CENTRES, spectra(TARGETS).T], delimiter=",", header=heading, comments="")
    np.save("y.npy", TARGETS)
    return {"spectra": "s.csv", "labels": "y.npy"}


def write_arrays():
    np.savez("s.npz", X=spectra(TARGETS), y=TARGETS, rc=np.ones((5, 2)), wavelengths=CENTRES)
    return {"spectra": "s.npz"}


def write_library_with_a_sorted_table():
    campaigns.library(Path(), TARGETS)
    heading, *rows = Path("library.csv").read_text("utf-8").splitlines()
    Path("library.csv").write_text("\n".join([heading, *sorted(rows)]), "utf-8")
    return {"spectra": "library.hdr", "column": "material"}


@pytest.mark.parametrize("write", [write_rows, write_columns, write_arrays, write_library_with_a_sorted_table])
def test_lists_of_spectra(write):
    campaign = open_campaign(**write())
    assert not campaign.samples.located
    assert_array_equal(campaign.samples.targets, TARGETS)
    assert_allclose(campaign.images[0].cube.read()[0], spectra(TARGETS), rtol=1e-6)
    assert_allclose(campaign.images[0].cube.wavelengths, CENTRES)


def test_a_library_takes_the_bands_of_a_cube():
    finer = np.linspace(380, 920, 28)
    cube_file(Path("c.tif"), 100 * spectra(fields()))
    settings = {"cube": "c.tif", "spectra": campaigns.library(Path(), TARGETS, finer), "column": "material"}
    with pytest.raises(InputError, match=r"data.spectra_scale"):
        harmonise(open_campaign(**settings))
    listed, _ = harmonise(open_campaign(**settings, spectra_scale=100))
    assert_allclose(listed.read()[0], 100 * spectra(TARGETS, noise=0), atol=8)


def test_specimens_share_ground_only_as_copies_of_each_other():
    for name, seed in zip("abc", (0, 1, 0), strict=True):
        np.save(f"{name}.npy", spectra(fields(), seed=seed))
        cube_file(Path(f"{name}.tif"), spectra(fields(), seed=ord(name)))
    for suffix, groups in ((".npy", 2), (".tif", 3)):
        Path("t.csv").write_text("cube,class\na?,x\nb?,y\nc?,x".replace("?", suffix), "utf-8")
        assert len(np.unique(open_campaign(table="t.csv", band_axis=2).samples.groups)) == groups


def test_a_table_of_spectra_as_people_type_it():
    text = "class,4.5e2,550 nm,650\nred oak,1,2,3\nred\u00a0 oak,1,n/a,3\nelm,3,2,1\n,5,4,7\n"
    Path("s.csv").write_text(text, "utf-8")
    campaign = open_campaign(spectra="s.csv")
    assert (campaign.legend.names, campaign.images[0].cube.wavelengths) == (("elm", "red oak"), (450, 550, 650))
    assert_array_equal(np.isnan(campaign.images[0].cube.read()[0]).sum(1), [0, 1, 0, 3])
    for old, new, message in [("550 nm", "55O", "'55O' .* among the bands"), ("n/a", "2..1", r"Row 3 .* '2..1'")]:
        Path("s.csv").write_text(text.replace(old, new), "utf-8")
        with pytest.raises(InputError, match=message):
            open_campaign(spectra="s.csv")


def test_a_specimen_that_alone_has_no_mask_is_named(tmp_path, caplog):
    campaigns.tray(tmp_path)
    table = tmp_path / "samples.csv"
    table.write_text(table.read_text().replace("mask3.npy", ""))
    open_campaign(table=table)
    assert "background is learnt as their class: scan3." in caplog.text
