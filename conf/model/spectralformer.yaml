# SpectralFormer: a transformer with one token a band, and cross-layer fusion
_target_: hsizoo.models.spectralformer.SpectralFormer
patch: 7 # 1 is the pixel-wise form, which its authors train for 290 epochs without weight decay
epochs: 300
batch_size: 64
lr: 5.0e-4
weight_decay: 5.0e-3
schedule: step
mixed_precision: true
