"""HDF5, and the formats built on it: NetCDF-4 and MATLAB v7.3."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hsizoo.errors import InputError
from hsizoo.io.raster.metadata import Metadata
from hsizoo.io.raster.netcdf import Described, interpret, open_classic
from hsizoo.io.raster.variable import CACHE_BYTES, Variable
from hsizoo.io.sensors import products

HDF4 = b"\x0e\x03\x13\x01"


def open_hdf5(path: Path) -> list[Variable]:
    import h5py

    with path.open("rb") as stream:
        signature = stream.read(6)
    if signature.startswith(b"CDF"):
        return open_classic(path)
    if signature.startswith(HDF4):
        raise InputError(f"{path} is HDF4, which is not supported. Convert it to GeoTIFF with gdal_translate.")
    file = h5py.File(path, "r", rdcc_nbytes=CACHE_BYTES, rdcc_nslots=100_003)
    items: list[Any] = []
    file.visititems(lambda _, item: items.append(item))
    datasets = [item for item in items if isinstance(item, h5py.Dataset) and item.shape is not None]
    if signature == b"MATLAB" or any("MATLAB_class" in each.attrs for each in datasets):
        return [
            _as_in_matlab(_variable(each))
            for each in datasets
            if not each.name.startswith("/#")
            and "MATLAB_empty" not in each.attrs
            and each.attrs.get("MATLAB_class") != b"char"
        ]
    arrays = [
        Described(_variable(each), _dimensions(each), Metadata(each.attrs))
        for each in datasets
        # NetCDF stores a dimension without coordinates as an array of zeros.
        if "not a netCDF variable" not in str(each.attrs.get("NAME"))
    ]
    return products.as_hdf5_product(file, interpret(path, arrays, Metadata(file.attrs)))


def _variable(dataset: Any) -> Variable:
    return Variable(dataset.name[1:], dataset.shape, dataset.dtype, dataset.__getitem__, dataset.chunks)


def _dimensions(dataset: Any) -> tuple[str, ...]:
    return tuple(axis[0].name[1:] if len(axis) else axis.label for axis in dataset.dims)


def _as_in_matlab(stored: Variable) -> Variable:
    """MATLAB is column-major, so HDF5 lists its axes backwards."""
    return replace(
        stored,
        shape=stored.shape[::-1],
        chunks=stored.chunks and stored.chunks[::-1],
        read=lambda window: stored.read(window[::-1]).T,
    )
