# @package _global_
# The D-Path-AE paper's Table 14: more and fewer paths, encoder layers and decoder layers
defaults:
  - dpath_paper

hydra:
  sweeper:
    params:
      model: dpath_ae
      model.paths: 1,2,3
      model.layers: 1,2
      model.decoder_layers: 1,2
