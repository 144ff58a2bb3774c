"""Plain modules and ops that work in any network. They need no Lightning and no scene."""

from hsizoo.layers.dhogsa import DHOGSA, LDRConv
from hsizoo.layers.hog import HOGOrder, hog_sort
from hsizoo.layers.mdfe import MDFE, Gates
from hsizoo.layers.tensor import CP, HMD, TT

__all__ = ["CP", "DHOGSA", "HMD", "MDFE", "TT", "Gates", "HOGOrder", "LDRConv", "hog_sort"]
