"""Class maps, float layers and area tables, written tile by tile and whole or not at all."""

from hsizoo.data.maps.areas import write_areas
from hsizoo.data.maps.coding import NODATA, UNCLASSIFIED, MapCoding, palette
from hsizoo.data.maps.outputs import check_outputs
from hsizoo.data.maps.writers import Write, write_bands, write_map

__all__ = [
    "NODATA",
    "UNCLASSIFIED",
    "MapCoding",
    "Write",
    "check_outputs",
    "palette",
    "write_areas",
    "write_bands",
    "write_map",
]
