"""Whether a model has met a cube, a pixel or a polygon before."""
