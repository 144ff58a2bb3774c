"""Which reader a file needs."""

import re
from pathlib import Path

from hsizoo.errors import InputError
from hsizoo.io.raster.arrays import open_npy, open_npz
from hsizoo.io.raster.envi import DATA_SUFFIXES, data_beside, describes, header_beside, open_envi, with_header
from hsizoo.io.raster.envi_header import EnviHeader
from hsizoo.io.raster.gdal import open_gdal
from hsizoo.io.raster.hdf5 import HDF4, open_hdf5, open_matlab
from hsizoo.io.raster.metadata import Metadata, described
from hsizoo.io.raster.variable import Variable, reading
from hsizoo.io.sensors.with_sidecars import as_image_product, image_beside

CONTAINERS = {
    ".npy": open_npy,
    ".npz": open_npz,
    ".mat": open_matlab,
    **dict.fromkeys((".h5", ".hdf5", ".he5", ".hdf", ".nc", ".nc4"), open_hdf5),
}
# These are never raw values, whatever an ENVI header beside them says.
SELF_DESCRIBING = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".bmp", ".jp2", ".vrt", ".lan", ".gis", ".pix")
SIGNATURES = (b"EHFA_HEADER_TAG", b"HEAD74")
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
SUPPORTED = (
    "Cubes and label rasters may be ENVI, GeoTIFF or another GDAL raster, PNG, HDF5, NetCDF, MATLAB or NumPy files. "
    "Labels may also be a GeoPackage, a shapefile (zipped or not), GeoJSON, KML, CSV points, "
    "ENVI ROIs saved as XML or text, or a training file of the Semi-Automatic Classification Plugin."
)


def existing_file(path: str | Path) -> Path:
    found = Path(path).expanduser()
    with reading(found):
        if not found.is_file():
            raise InputError(f"{found} is a folder, not a file." if found.is_dir() else f"{found} does not exist.")
        if not found.stat().st_size:
            raise InputError(f"{found} is empty.")
    return found


def open_variables(path: Path) -> list[Variable]:
    """Every array of real numbers in a file; at least one."""
    with reading(path):
        opened = _open(image_beside(path))
    variables = [each for each in opened if each.dtype.kind in "biuf" and each.shape and all(each.shape)]
    if not variables:
        raise InputError(f"{path} holds no array of real numbers.")
    return variables


def _open(path: Path) -> list[Variable]:
    header = EnviHeader(path) if path.suffix.lower() == ".hdr" else None
    data = data_beside(header) if header else path
    suffix = data.suffix.lower()
    with data.open("rb") as file:
        start = file.read(16)
    if start[:1] == b"\x80" and suffix in (".pkl", ".pickle", ".p", ".joblib"):
        raise InputError(f"{data} is a pickle, which is never loaded. Save the array with numpy.save.")
    own_format = (suffix in (*CONTAINERS, *SELF_DESCRIBING) or start.startswith(SIGNATURES)) and start[:4] != HDF4
    header = header or header_beside(data, thorough=not own_format)
    if header and header.is_envi and start.startswith(TIFF_SIGNATURES):
        own_format = own_format or not header.numbers("header offset") or header.text("file type") == "tiff"
    if header and header.is_envi and not own_format:
        return [as_image_product(data, image) for image in open_envi(header, data)]
    variables = CONTAINERS.get(suffix, _open_with_gdal)(data)
    if header and header.is_envi:
        fitting = [each for each in variables if describes(header, data, each)]
        if path == header.path and not fitting:
            raise InputError(f"{path} does not describe {data}: their samples, lines or bands differ.")
        variables = [with_header(each, header) if each in fitting else each for each in variables]
    return variables if suffix in CONTAINERS else [as_image_product(data, image) for image in variables]


def _open_with_gdal(path: Path) -> list[Variable]:
    unsupported = InputError(f"The format of {path} is unsupported for an image. {SUPPORTED}")
    if path.suffix.lower() in (".csv", ".tsv"):  # GDAL would take points on a regular grid for a raster
        raise unsupported
    try:
        variables = open_gdal(path)
    except OSError as error:
        if path.suffix.lower() in SELF_DESCRIBING or "not recognized as" not in str(error):
            if "scanline" in str(error.__cause__):
                raise InputError(f"{path} is cut short: it is smaller than its header says. Copy it again.") from error
            raise
        if path.suffix.lower() in DATA_SUFFIXES:
            raise InputError(
                f"{path} needs an ENVI header beside it: {path.stem}.hdr, a UTF-8 text whose first line is ENVI."
            ) from error
        raise unsupported from error
    for image in variables:
        for source in image.files[1:] if path.suffix.lower() == ".vrt" else ():
            # Through a VRT too, GDAL reads an ENVI file that is cut short as zeros.
            if source.suffix.lower() in DATA_SUFFIXES and source.is_file() and header_beside(source, thorough=False):
                _open(source)
    return [_with_esri_header(each) for each in variables]


def _with_esri_header(image: Variable) -> Variable:
    """Imaging software adds a block of wavelengths to the header of an ESRI BIL file."""
    for header in (each for each in image.files if each.suffix.lower() == ".hdr"):
        if block := re.search(r"(?im)^WAVELENGTHS\s([-+.,\de\s]*)WAVELENGTHS_END", header.read_text("latin-1")):
            image = described(image, Metadata({"wavelength": block[1]}))
    return image
