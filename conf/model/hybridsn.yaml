# HybridSN: three 3-D convolutions and a 2-D one, then dense layers
# authors: Roy, Krishna, Dubey and Chaudhuri
# title: HybridSN: Exploring 3-D–2-D CNN Feature Hierarchy for Hyperspectral Image Classification
# venue: IEEE Geoscience and Remote Sensing Letters 17
# year: 2020
# doi: 10.1109/LGRS.2019.2918719
_target_: hsizoo.models.baselines.hybridsn.HybridSN
patch: 25
components: 30 # whitened principal components; its authors keep 15 on scenes other than Indian Pines
epochs: 100
batch_size: 256
mixed_precision: true
