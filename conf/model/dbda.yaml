# DBDA: a spectral and a spatial dense branch, each with its own attention
# authors: Li, Zheng, Duan, Yang and Wang
# title: Classification of Hyperspectral Image Based on Double-Branch Dual-Attention Mechanism Network
# venue: Remote Sensing 12
# year: 2020
# doi: 10.3390/rs12030582
_target_: hsizoo.models.baselines.dbda.DBDA
patch: 9
epochs: 200
batch_size: 16
lr: 5.0e-4
schedule: cosine
mixed_precision: true
