"""The shortcuts: the fast loop, its steps replayed as CUDA graphs, and a map's pass that all patches share."""
