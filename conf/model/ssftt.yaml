# SSFTT: two convolutions, four tokens pooled by attention, and one transformer layer
_target_: hsizoo.models.ssftt.SSFTT
patch: 13
components: 30 # whitened principal components
epochs: 100
batch_size: 64
mixed_precision: true
