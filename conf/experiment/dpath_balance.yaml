# @package _global_
# D-Path-AE with and without balancing its training pixels, scored on the same unbalanced test pixels
defaults:
  - dpath_paper
  - override /split: random

split:
  train_fraction: 0.9

hydra:
  sweeper:
    params:
      model: dpath_ae
      model.balance: true,false
