# LSSAN: MobileNetV3's blocks, gated by channel or by likeness to the centre pixel
# paper: see mdhanet
_target_: hsizoo.models.baselines.lssan.LSSAN
patch: 19
components: 16 # whitened principal components
epochs: 200
optimizer: adamw
lr: 3.0e-4
weight_decay: 5.0e-3
schedule: cosine
mixed_precision: true
