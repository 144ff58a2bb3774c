"""Class maps, float layers and area tables, written tile by tile and whole or not at all."""

from hsizoo.io.write.coding import NODATA, UNCLASSIFIED, MapCoding, palette
from hsizoo.io.write.outputs import check_outputs
from hsizoo.io.write.tables import AreaCounter, Cover, write_areas
from hsizoo.io.write.writers import Write, write_bands, write_map

__all__ = [
    "NODATA",
    "UNCLASSIFIED",
    "AreaCounter",
    "Cover",
    "MapCoding",
    "Write",
    "check_outputs",
    "palette",
    "write_areas",
    "write_bands",
    "write_map",
]
