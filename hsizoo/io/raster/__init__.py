"""Cubes and label rasters, in the formats that people save them in.

`formats.open_variables` picks a file's reader, which gives its arrays as `Variable`s. `cubes` then finds the cube
among them, and `planes` the raster of labels.
"""

from hsizoo.io.raster.cubes import open_cube
from hsizoo.io.raster.planes import read_plane

__all__ = ["open_cube", "read_plane"]
