"""Polygons and points, in the formats that people save them in.

`features.read_features` picks the reader, each reader gives `shapes.Features`, and `rasterize` puts those on pixels.
"""
