# @package _global_
# The D-Path-AE paper's Table 13: Gaussian noise on the training inputs
defaults:
  - dpath_paper

hydra:
  sweeper:
    params:
      model: dpath_ae
      model.noise: 0.0,0.01,0.05,0.1
