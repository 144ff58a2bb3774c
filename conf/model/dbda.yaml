# DBDA: a spectral and a spatial dense branch, each with its own attention
_target_: hsizoo.models.dbda.DBDA
patch: 9
epochs: 200
batch_size: 16
lr: 5.0e-4
schedule: cosine
mixed_precision: true
