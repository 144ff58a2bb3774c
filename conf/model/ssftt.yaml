# SSFTT: two convolutions, four tokens pooled by attention, and one transformer layer
# authors: Sun, Zhao, Zheng and Wu
# title: Spectral–Spatial Feature Tokenization Transformer for Hyperspectral Image Classification
# venue: IEEE Transactions on Geoscience and Remote Sensing 60
# year: 2022
# doi: 10.1109/TGRS.2022.3144158
_target_: hsizoo.models.baselines.ssftt.SSFTT
patch: 13
components: 30 # whitened principal components
epochs: 100
batch_size: 64
mixed_precision: true
