# CACFTNet: covariance attention, then a transformer over the bands with cross-layer fusion
_target_: hsizoo.models.cacftnet.CACFTNet
patch: 7
epochs: 1500
batch_size: 64
lr: 5.0e-4
weight_decay: 5.0e-3
schedule: step
mixed_precision: true
