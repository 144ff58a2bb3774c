"""Whether a cube, a pixel or a polygon has been met before.

- `training` finds the pixels that a model has learnt from, also in a crop or on another flight, so that it is never
  scored on them. `labels` works out what it needs of a campaign.
- `cubes` finds whole cubes: a training cube, which then gets the radiometric correction that it had, and a copy within
  a campaign.
- `spectra` hashes spectra for both. Checkpoints hold these hashes, so their definitions cannot change.
"""
