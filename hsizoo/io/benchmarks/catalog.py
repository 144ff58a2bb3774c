"""The benchmark scenes, a row each. Checksums are those of copies that third parties hold."""

from dataclasses import dataclass, replace

# The flight's 220 centres less bands 104-108, 150-163 and 220, counted from 1; tensorly's list drops others.
# AVIRIS's four spectrometers overlap, so the list does not always ascend.
INDIAN_PINES = (
    400.02, 409.82, 419.62, 429.43, 439.25, 449.07, 458.90, 468.73, 478.57, 488.41, 498.26, 508.12, 517.98,
    527.85, 537.72, 547.60, 557.49, 567.38, 577.28, 587.18, 597.09, 607.01, 616.93, 626.85, 636.78, 646.72,
    656.67, 666.61, 676.57, 686.53, 696.50, 686.91, 696.55, 706.19, 715.83, 725.47, 735.11, 744.74, 754.38,
    764.01, 773.64, 783.27, 792.91, 802.53, 812.21, 821.79, 831.41, 841.04, 850.66, 860.28, 869.91, 879.53,
    889.14, 898.76, 908.38, 917.99, 927.61, 937.22, 946.83, 956.45, 966.06, 975.66, 985.27, 994.88, 1004.48,
    1014.09, 1023.69, 1033.29, 1042.89, 1052.49, 1062.09, 1071.69, 1081.29, 1090.88, 1100.48, 1110.07,
    1119.66, 1129.25, 1138.84, 1148.43, 1158.02, 1167.61, 1177.19, 1186.77, 1196.36, 1205.94, 1215.52,
    1225.10, 1234.68, 1244.26, 1253.83, 1263.41, 1272.98, 1282.55, 1273.00, 1282.96, 1292.93, 1302.89,
    1312.85, 1322.81, 1332.77, 1342.73, 1352.68, 1412.39, 1422.34, 1432.28, 1442.23, 1452.17, 1462.11,
    1472.05, 1481.99, 1491.92, 1501.86, 1511.79, 1521.73, 1531.66, 1541.59, 1551.52, 1561.44, 1571.37,
    1581.30, 1591.22, 1601.14, 1611.06, 1620.98, 1630.90, 1640.81, 1650.73, 1660.64, 1670.56, 1680.47,
    1690.38, 1700.28, 1710.19, 1720.10, 1730.00, 1739.90, 1749.81, 1759.71, 1769.60, 1779.50, 1789.40,
    1799.29, 1809.19, 1943.27, 1953.26, 1963.25, 1973.24, 1983.23, 1993.22, 2003.20, 2013.18, 2023.16,
    2033.13, 2043.10, 2053.07, 2063.04, 2073.00, 2082.97, 2092.92, 2102.88, 2112.83, 2122.78, 2132.73,
    2142.68, 2152.62, 2162.56, 2172.50, 2182.43, 2192.37, 2202.30, 2260.22, 2270.15, 2232.07, 2241.99,
    2251.90, 2261.82, 2271.73, 2281.64, 2291.54, 2301.45, 2311.35, 2321.25, 2331.14, 2341.03, 2350.92,
    2360.81, 2370.70, 2380.58, 2390.46, 2400.33, 2410.21, 2420.08, 2429.95, 2439.81, 2449.68, 2459.54,
    2469.40, 2479.25, 2489.11,
)  # fmt: skip

LONGKOU = tuple(round(401.81 + band * (999.28 - 401.81) / 269, 2) for band in range(270))
HOUSTON_2013 = tuple(round(364.0 + band * (1046.1 - 364.0) / 143, 1) for band in range(144))  # to within 0.2 nm


_EHU_PAGE = "https://www.ehu.eus/ccwintco/index.php/Hyperspectral_Remote_Sensing_Scenes"
_NO_LICENCE = "The publisher states no licence."

_HYBRIDSN = "https://github.com/gokriznastic/HybridSN/raw/master/data/"
_LFS = "https://media.githubusercontent.com/media/"
_HXL = _LFS + "hxlnwpu/Hyperspectral_image_classification/master/Data/matData/"
_UNMIXING = _LFS + "cu4oral6/hsi_datasets_unmixing/main/"
_SSTN = "https://github.com/zilongzhong/SSTN/raw/HEAD/datasets/KSC/"
_MHAUT = "https://github.com/mhaut/HSI-datasets/raw/HEAD/Classification/"
_GRAPHCONV = "https://github.com/AngryCai/GraphConvSC/raw/HEAD/HSI_Datasets/"
_HUB = "https://huggingface.co/datasets/danaroth/{}/resolve/main/".format


_SALINAS = (
    "Brocoli_green_weeds_1, Brocoli_green_weeds_2, Fallow, Fallow_rough_plow, Fallow_smooth, Stubble, "
    "Celery, Grapes_untrained, Soil_vinyard_develop, Corn_senesced_green_weeds, Lettuce_romaine_4wk, "
    "Lettuce_romaine_5wk, Lettuce_romaine_6wk, Lettuce_romaine_7wk, Vinyard_untrained, "
    "Vinyard_vertical_trellis"
)

_CONTEST = "2013_IEEE_GRSS_DF_Contest_"


@dataclass(frozen=True)
class File:
    name: str
    checksum: str | None = None  # "algorithm:digest"
    urls: tuple[str, ...] = ()  # the publisher's, then mirrors
    variable: str | None = None  # its array, if the file holds several of its kind
    copies: tuple["File", ...] = ()  # the other names under which it circulates
    in_archive: bool = True  # if its scene has one


@dataclass(frozen=True)
class Benchmark:
    title: str
    shape: tuple[int, int, int]  # rows, cols, bands
    classes: dict[int, str]
    labelled: int  # pixels in the published label map
    cube: File
    labels: File
    rgb: tuple[int, int, int]
    terms: str
    credit: str
    page: str  # where a person gets the files
    masks: tuple[File, File] | None = None  # of an official split, which together stand in for the label map
    advice: str = ""  # on getting the files
    archive: File | None = None  # a zip that holds the files
    folder: str | None = None  # the folder they are in once it is unpacked
    wavelengths: tuple[float, ...] | None = None
    wrapped: bool = False  # negative values are stored as unsigned 16-bit ones


def _numbered(names: str, only: tuple[int, ...] | None = None) -> dict[int, str]:
    return {id_: name for id_, name in enumerate(names.split(", "), 1) if only is None or id_ in only}


def _ehu(path: str, sha256: str, *mirrors: str) -> File:
    name = path.rpartition("/")[2]
    urls = (f"https://www.ehu.eus/ccwintco/uploads/{path}", *(mirror + name for mirror in mirrors))
    return File(name, f"sha256:{sha256}", urls)


def _hyrank(site: str, shape: tuple[int, int, int], labelled: int, ids: tuple[int, ...] | None = None) -> Benchmark:
    names = (
        "Dense urban fabric, Mineral extraction sites, Non-irrigated arable land, Fruit trees, Olive groves, "
        "Broad-leaved forest, Coniferous forest, Mixed forest, Dense sclerophyllous vegetation, "
        "Sparse sclerophyllous vegetation, Sparsely vegetated areas, Rocks and sand, Water, Coastal water"
    )
    url = "https://zenodo.org/record/1222202/files/HyRANK_satellite.zip?download=1"
    return Benchmark(
        title=f"HyRANK {site}",
        shape=shape,
        classes=_numbered(names, ids),
        labelled=labelled,
        cube=File(f"{site}.tif"),
        labels=File(f"{site}_GT.tif"),
        rgb=(23, 11, 7),
        terms="Reported to be CC BY 4.0; its Zenodo record has the last word.",
        credit="Karantzalos, Karakizi, Kandylakis and Antoniou 2018, doi:10.5281/zenodo.1222202",
        page="https://zenodo.org/record/1222202",
        archive=File("HyRANK_satellite.zip", "md5:a940e79ffa65a6b28174b0d2b3ce8836", (url,)),
        folder="TrainingSet",
    )


def _whu_hi(
    site: str,
    shape: tuple[int, int, int],
    labelled: int,
    names: str,
    cube_sha256: str,
    labels_sha256: str,
    wavelengths: tuple[float, ...] | None = None,
) -> Benchmark:
    return Benchmark(
        title=f"WHU-Hi {site}",
        shape=shape,
        classes=_numbered(names),
        labelled=labelled,
        cube=File(f"WHU_Hi_{site}.mat", f"sha256:{cube_sha256}"),
        labels=File(f"WHU_Hi_{site}_gt.mat", f"sha256:{labels_sha256}"),
        rgb=(107, 67, 26),
        terms="Academic use only, no commercial use; the publisher asks you to fill in a form.",
        credit="Zhong et al. 2020, doi:10.1016/j.rse.2020.112012",
        page="https://rsidea.whu.edu.cn/e-resource_WHUHi_sharing.htm",
        archive=File("Matlab_data_format.zip"),
        folder=f"WHU-Hi-{site}",
        wavelengths=wavelengths,
    )


_MUUFL = File(
    "muufl_gulfport_campus_1_hsi_220_label.mat",
    "sha256:69420a72866dff4a858ae503e6e2981af46f406a4ad8f4dd642efa43feb59edc",
    (
        "https://github.com/GatorSense/MUUFLGulfport/raw/v0.1/MUUFLGulfportSceneLabels/"
        "muufl_gulfport_campus_1_hsi_220_label.mat",
    ),
)

CATALOG: dict[str, Benchmark] = {
    "indian_pines": Benchmark(
        title="Indian Pines",
        shape=(145, 145, 200),
        classes=_numbered(
            "Alfalfa, Corn-notill, Corn-mintill, Corn, Grass-pasture, Grass-trees, Grass-pasture-mowed, "
            "Hay-windrowed, Oats, Soybean-notill, Soybean-mintill, Soybean-clean, Wheat, Woods, "
            "Buildings-Grass-Trees-Drives, Stone-Steel-Towers"
        ),
        labelled=10249,
        cube=_ehu(
            "6/67/Indian_pines_corrected.mat",
            "ec2f8808710919d566f70f0d4aa885aae1ddfd42b734aba71c5e12ca65450939",
            _HYBRIDSN,
            _HXL,
        ),
        labels=_ehu(
            "c/c4/Indian_pines_gt.mat",
            "65c4687a8ab04f6da4789799bc3bc4f6e88bccac3ed6a2e6ae367e5e6b9e429c",
            _HYBRIDSN,
            _HXL,
        ),
        rgb=(43, 21, 11),
        terms="CC BY 3.0.",
        credit="Baumgardner, Biehl and Landgrebe 2015, doi:10.4231/R7RX991C",
        page=_EHU_PAGE,
        wavelengths=INDIAN_PINES,
    ),
    "pavia_university": Benchmark(
        title="Pavia University",
        shape=(610, 340, 103),
        classes=_numbered(
            "Asphalt, Meadows, Gravel, Trees, Painted metal sheets, Bare Soil, Bitumen, Self-Blocking Bricks, Shadows"
        ),
        labelled=42776,
        cube=_ehu(
            "e/ee/PaviaU.mat",
            "28447fa87f7a5797845e9a189c0da85e23b1d06a4ba7361e5ff44efbf834d2fb",
            _HYBRIDSN,
            _HXL,
            _HUB("pavia"),
        ),
        labels=_ehu(
            "5/50/PaviaU_gt.mat",
            "23f6a426928f9b32984adffe659e29f554f9fb6c93b5a107528d308d5087a829",
            _HYBRIDSN,
            _HXL,
            _HUB("pavia"),
        ),
        rgb=(55, 41, 12),
        terms=_NO_LICENCE,
        credit="Paolo Gamba, University of Pavia",
        page=_EHU_PAGE,
    ),
    "pavia_center": Benchmark(
        title="Pavia Centre",
        shape=(1096, 715, 102),
        classes=_numbered("Water, Trees, Asphalt, Self-Blocking Bricks, Bitumen, Tiles, Shadows, Meadows, Bare Soil"),
        labelled=148152,
        cube=_ehu(
            "e/e3/Pavia.mat",
            "b60341da323fd271cd97dd6d7a69514d385ccd7fdfc5a60c4ff5994b047f152e",
            _HXL,
            _HUB("pavia"),
        ),
        labels=_ehu(
            "5/53/Pavia_gt.mat",
            "7eb54ab81b404dd3ae572e6d0ec211595029e5a847bec2cfb8f9e72d07066b69",
            _HXL,
            _HUB("pavia"),
        ),
        rgb=(55, 41, 12),
        terms=_NO_LICENCE,
        credit="Paolo Gamba, University of Pavia",
        page=_EHU_PAGE,
    ),
    "salinas": Benchmark(
        title="Salinas",
        shape=(512, 217, 204),
        classes=_numbered(_SALINAS),
        labelled=54129,
        cube=_ehu(
            "a/a3/Salinas_corrected.mat",
            "5ec1c0d22f56d18ecd336f8e35735863c0f160682e04e0c18ef3f89a3334d87d",
            _HYBRIDSN,
            _UNMIXING + "Salinas/raw/",
            _HUB("salinas"),
        ),
        labels=_ehu(
            "f/fa/Salinas_gt.mat",
            "ecfab4d31ef5553f097943235d8ea502038eb4a2067b2ad10b33e37c949955e2",
            _HYBRIDSN,
            _HUB("salinas"),
        ),
        rgb=(43, 21, 11),
        terms=_NO_LICENCE,
        credit="NASA/JPL AVIRIS",
        page=_EHU_PAGE,
    ),
    "salinas_a": Benchmark(
        title="Salinas-A",
        shape=(83, 86, 204),
        classes=_numbered(_SALINAS, only=(1, 10, 11, 12, 13, 14)),
        labelled=5348,
        cube=_ehu(
            "1/1a/SalinasA_corrected.mat",
            "d75684ed3ab71a1024cee0f9db9061f50a3523a92ff5edfbbb1eed976b9f1721",
            _GRAPHCONV,
            _HUB("salinas"),
        ),
        labels=_ehu(
            "a/aa/SalinasA_gt.mat",
            "17814c1d3296c0e29b27f320f2c4174d2a68adb87e376abe78f02923e2c2e454",
            _GRAPHCONV,
            _HUB("salinas"),
        ),
        rgb=(43, 21, 11),
        terms=_NO_LICENCE,
        credit="NASA/JPL AVIRIS",
        page=_EHU_PAGE,
    ),
    "ksc": Benchmark(
        title="Kennedy Space Center",
        shape=(512, 614, 176),
        classes=_numbered(
            "Scrub, Willow swamp, Cabbage palm hammock, Cabbage palm/oak hammock, Slash pine, Oak/broadleaf"
            " hammock, Hardwood swamp, Graminoid marsh, Spartina marsh, Cattail marsh, Salt marsh, Mud "
            "flats, Water"
        ),
        labelled=5211,
        cube=_ehu(
            "2/26/KSC.mat",
            "b1ad011cfdb65c853e4f9f6108ca4774467d87f90a5c23b74ff3a2984a3b4786",
            _SSTN,
            _UNMIXING + "Kennedy_Space_Center/raw/",
            _HUB("kennedy_space_center"),
        ),
        labels=_ehu("a/a6/KSC_gt.mat", "a1d6ab9293691006bd4d9742d1a1e1c141b1aaa5fbc5fa128b33c1d09038510b", _SSTN),
        rgb=(43, 21, 11),
        terms=_NO_LICENCE,
        credit="NASA/JPL AVIRIS",
        page=_EHU_PAGE,
        wrapped=True,
    ),
    "botswana": Benchmark(
        title="Botswana",
        shape=(1476, 256, 145),
        classes=_numbered(
            "Water, Hippo grass, Floodplain grasses 1, Floodplain grasses 2, Reeds, Riparian, Firescar, "
            "Island interior, Acacia woodlands, Acacia shrublands, Acacia grasslands, Short mopane, Mixed "
            "mopane, Exposed soils"
        ),
        labelled=3248,
        cube=_ehu(
            "7/72/Botswana.mat",
            "f1603903c844cdc2980550b0180688e8e1a72d4292595d1120e1dec2a80a91c7",
            _MHAUT,
            _UNMIXING + "Botswana/raw/",
            _HUB("botswana"),
        ),
        labels=_ehu(
            "5/58/Botswana_gt.mat",
            "668394905e10e629c16584bfd02b0f533b96d6ba18a63274a94ff3a77126a887",
            _MHAUT,
            _HUB("botswana"),
        ),
        rgb=(75, 33, 15),
        terms=_NO_LICENCE,
        credit="NASA EO-1",
        page=_EHU_PAGE,
    ),
    "loukia": _hyrank("Loukia", (249, 945, 176), 13503),
    "dioni": _hyrank("Dioni", (250, 1376, 176), 20024, ids=(1, 2, 3, 4, 5, 7, 9, 10, 11, 12, 13, 14)),
    "whu_hi_longkou": _whu_hi(
        "LongKou",
        (550, 400, 270),
        204542,
        "Corn, Cotton, Sesame, Broad-leaf soybean, Narrow-leaf soybean, Rice, Water, Roads and houses, Mixed weed",
        "4ef90f2222128245b8fc5c9c6003dfc37f43569991190eb32fcc8a3753430634",
        "b5a3634dc31a907ea6e60192ad7cd2b7946453ec57526ea7724941d8c1078178",
        LONGKOU,
    ),
    "whu_hi_honghu": _whu_hi(
        "HongHu",
        (940, 475, 270),
        386693,
        "Red roof, Road, Bare soil, Cotton, Cotton firewood, Rape, Chinese cabbage, Pakchoi, Cabbage, "
        "Tuber mustard, Brassica parachinensis, Brassica chinensis, Small Brassica chinensis, Lactuca "
        "sativa, Celtuce, Film covered lettuce, Romaine lettuce, Carrot, White radish, Garlic sprout, "
        "Broad bean, Tree",
        "394eebb36e70931711b02d127f73c641ad67a83a5bbfc5294b695b2f7336dfce",
        "afb4b455e078e308b64a51e4e1a9552ddffd2f8519eaa311ded94d74a96c2a41",
    ),
    "whu_hi_hanchuan": _whu_hi(
        "HanChuan",
        (1217, 303, 274),
        257530,
        "Strawberry, Cowpea, Soybean, Sorghum, Water spinach, Watermelon, Greens, Trees, Grass, Red "
        "roof, Gray roof, Plastic, Bare soil, Road, Bright object, Water",
        "0325fec99c6a010c30caaf2a8ed5355f7032fcfdd9daf7581226dfa92f233798",
        "48d28286269799a6247333907beeb03eb0c1f394bf240e5f64feb4954cd8d4dc",
    ),
    "houston2013": Benchmark(
        title="Houston 2013",
        shape=(349, 1905, 144),
        classes=_numbered(
            "Healthy grass, Stressed grass, Synthetic grass, Trees, Soil, Water, Residential, Commercial, Road, "
            "Highway, Railway, Parking lot 1, Parking lot 2, Tennis court, Running track"
        ),
        labelled=15029,
        cube=File(
            f"{_CONTEST}CASI.tif",
            "sha256:1440f38594e8e82cc1944c084fc138ef55a70af54122828e999c4fb438574c14",
            copies=(File("Houston.mat"), File("HSI.mat")),
        ),
        labels=File("Houston_gt.mat", in_archive=False),
        masks=(
            File(f"{_CONTEST}Samples_TR.txt", copies=(File("TRLabel.mat"), File("Houston.mat", variable="TR"))),
            File(
                f"{_CONTEST}Samples_VA.txt",
                copies=(File("TSLabel.mat"), File("Houston.mat", variable="TE")),
                in_archive=False,
            ),
        ),
        rgb=(59, 40, 23),
        terms="Those of the 2013 IEEE GRSS Data Fusion Contest, on its page.",
        credit="Debes et al. 2014, doi:10.1109/JSTARS.2014.2305441",
        page="https://machinelearning.ee.uh.edu/?page_id=459",
        advice=(
            f"The publisher's {_CONTEST}Samples_VA.zip holds a binary .roi file: export that from ENVI as text. "
            "The masks may also be .tif files of the same names, TRLabel.mat and TSLabel.mat, or the arrays TR and TE "
            "of Houston.mat."
        ),
        archive=File("2013_DFTC.zip"),
        folder="2013_DFTC",
        wavelengths=HOUSTON_2013,
    ),
    "trento": Benchmark(
        title="Trento",
        shape=(166, 600, 63),
        classes=_numbered("Apple trees, Buildings, Ground, Woods, Vineyard, Roads"),
        labelled=30214,
        cube=File(
            "Italy_hsi.mat",
            "sha256:7b965fd405314b5c91451042e547a1923be6f5a38c6da83969032cff79729280",
            copies=(File("HSI_Trento.mat"),),
        ),
        labels=File(
            "allgrd.mat",
            "sha256:7e3fb2a2ea22c2661dfc768db3cb93c9643b324e7e64fadedfa57f5edbf1818f",
            copies=(File("GT_Trento.mat"),),
        ),
        rgb=(25, 14, 5),
        terms="No licence is known, and the page is a third party's copy.",
        credit="the Remote Sensing Laboratory, University of Trento",
        page="https://github.com/tyust-dayu/Trento",
    ),
    "muufl": Benchmark(
        title="MUUFL Gulfport",
        shape=(325, 220, 64),
        classes=_numbered(
            "Trees, Mostly grass, Mixed ground surface, Dirt and sand, Road, Water, Building shadow, Buildings, "
            "Sidewalk, Yellow curb, Cloth panels"
        ),
        labelled=53687,
        cube=replace(_MUUFL, variable="hsi/Data"),
        labels=replace(_MUUFL, variable="hsi/sceneLabels/labels"),
        rgb=(29, 18, 9),
        terms="MIT licence.",
        credit="Gader, Zare, Close, Aitken and Tuell 2013, and for the labels Du and Zare 2017",
        page="https://github.com/GatorSense/MUUFLGulfport",
        folder="MUUFLGulfportSceneLabels",
    ),
}
