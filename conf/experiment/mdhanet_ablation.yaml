# @package _global_
# The MDHANet paper's Table 6: with and without the dense units and DHOGSA
defaults:
  - mdhanet_paper

hydra:
  sweeper:
    params:
      model: mdhanet
      model.dense: false,true
      model.attention: false,true
