"""Cubes and label rasters, in the formats that people save them in."""

from hsizoo.data.readers.cubes import open_cube
from hsizoo.data.readers.planes import read_plane

__all__ = ["open_cube", "read_plane"]
