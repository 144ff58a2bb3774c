"""Label the pixels of hyperspectral scenes."""

__version__ = "0.1.0"
