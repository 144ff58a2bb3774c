"""Polygons and points, in the formats that people save them in."""
