# Lite-HCNet: two gated units of factorised convolutions, about 3,000 parameters
# paper: see mdhanet
_target_: hsizoo.models.baselines.lite_hcnet.LiteHCNet
patch: 19
components: 15 # whitened principal components
batch_size: 16
lr: 1.0e-2
weight_decay: 5.0e-4
schedule: step
decay: 0.1
decay_every: 0.8
