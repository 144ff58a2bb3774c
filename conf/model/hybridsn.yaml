# HybridSN: three 3-D convolutions and a 2-D one, then dense layers
_target_: hsizoo.models.hybridsn.HybridSN
patch: 25
components: 30 # whitened principal components; its authors keep 15 on scenes other than Indian Pines
epochs: 100
batch_size: 256
mixed_precision: true
