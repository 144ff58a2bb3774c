# CACFTNet: covariance attention, then a transformer over the bands with cross-layer fusion
# authors: Cheng, Chan and Du
# title: CACFTNet: A Hybrid Cov-Attention and Cross-Layer Fusion Transformer Network for Hyperspectral Image Classification
# venue: IEEE Transactions on Geoscience and Remote Sensing 62
# year: 2024
# doi: 10.1109/TGRS.2024.3374081
_target_: hsizoo.models.baselines.cacftnet.CACFTNet
patch: 7
epochs: 1500
batch_size: 64
lr: 5.0e-4
weight_decay: 5.0e-3
schedule: step
mixed_precision: true
