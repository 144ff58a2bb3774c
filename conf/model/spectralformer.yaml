# SpectralFormer: a transformer with one token a band, and cross-layer fusion
# authors: Hong, Han, Yao, Gao, Zhang, Plaza and Chanussot
# title: SpectralFormer: Rethinking Hyperspectral Image Classification with Transformers
# venue: IEEE Transactions on Geoscience and Remote Sensing 60
# year: 2022
# doi: 10.1109/TGRS.2021.3130716
_target_: hsizoo.models.baselines.spectralformer.SpectralFormer
patch: 7 # 1 is the pixel-wise form, which its authors train for 290 epochs without weight decay
epochs: 300
batch_size: 64
lr: 5.0e-4
weight_decay: 5.0e-3
schedule: step
mixed_precision: true
