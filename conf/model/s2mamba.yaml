# S2Mamba: state-space scans across the patch and along its channels, mixed by a gate
# authors: Wang, Zhang, Peng, Zhang and Jiao
# title: S2Mamba: A Spatial-spectral State Space Model for Hyperspectral Image Classification
# venue: IEEE Transactions on Geoscience and Remote Sensing 63
# year: 2025
# doi: 10.1109/TGRS.2025.3530993
_target_: hsizoo.models.baselines.s2mamba.S2Mamba
patch: 7 # its authors take 11 on Pavia University, and 9 on Houston 2013 and LongKou
width: 64
dropout: 0.4 # of each branch's values, and of a patch's whole mixture; 0.1 on Pavia University and Houston 2013
epochs: 400
batch_size: 64
optimizer: adamw
lr: 5.0e-4
weight_decay: 5.0e-3
schedule: step
decay: 0.99
decay_every: 1.0e-4 # which rounds up to every epoch
