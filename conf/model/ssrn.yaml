# SSRN: residual blocks along the bands, then across the patch
_target_: hsizoo.models.ssrn.SSRN
patch: 7
epochs: 200
batch_size: 16
optimizer: rmsprop
lr: 3.0e-4
weight_decay: 2.0e-4
mixed_precision: true
