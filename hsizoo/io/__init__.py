"""Files in and out.

`custom` opens the user's own files, and `benchmarks/` the scenes of the catalog. They read through `raster/`,
`sensors/`, `vector/`, `tables/` and `labels/`. Everything that is written goes through `write/`.
"""
