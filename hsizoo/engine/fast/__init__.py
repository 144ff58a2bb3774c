"""Shortcuts for training: the fast loop, and its steps replayed as CUDA graphs."""
