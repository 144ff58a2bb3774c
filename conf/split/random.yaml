# A random share of each class.
_target_: hsizoo.data.splits.RandomSplit
train_fraction: ${data.train_fraction}
val_fraction: 0.0 # the share of the training pixels that is set aside for validation
seed: ${seed}
