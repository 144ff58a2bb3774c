"""Cubes and label rasters, in the formats that people save them in."""

from hsizoo.io.raster.cubes import open_cube
from hsizoo.io.raster.planes import read_plane

__all__ = ["open_cube", "read_plane"]
