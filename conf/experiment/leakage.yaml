# @package _global_
# The same models and the same share of the labels under a random and a spatial split
split:
  train_fraction: 0.3
hydra:
  sweeper:
    params:
      split: random,spatial
      model: hmd2,cnn2d,mean_spectrum,svm
      seed: 0,1,2
