# @package _global_
# The MDHANet paper's Figure 4: HOG windows of 3 to 11 pixels
defaults:
  - mdhanet_paper

hydra:
  sweeper:
    params:
      model: mdhanet
      model.window: 3,5,7,9,11
