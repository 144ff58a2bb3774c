# SSRN: residual blocks along the bands, then across the patch
# authors: Zhong, Li, Luo and Chapman
# title: Spectral–Spatial Residual Network for Hyperspectral Image Classification: A 3-D Deep Learning Framework
# venue: IEEE Transactions on Geoscience and Remote Sensing 56
# year: 2018
# doi: 10.1109/TGRS.2017.2755542
_target_: hsizoo.models.baselines.ssrn.SSRN
patch: 7
epochs: 200
batch_size: 16
optimizer: rmsprop
lr: 3.0e-4
weight_decay: 2.0e-4
mixed_precision: true
