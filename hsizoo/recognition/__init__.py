"""Whether a cube, a pixel or a polygon has been met before.

| Module | Recognises | So that |
|---|---|---|
| `cubes` | A training cube, its crops and its copies | It is corrected as before, and a copy is no new location |
| `labels` | A campaign's labelled pixels, polygons and layout | `training` can look them up |
| `training` | What a model has learnt from | It is never scored on that |

Every spectrum is hashed by `spectra`. Checkpoints hold these hashes, so their definitions cannot change.
"""
