# The same number of random pixels from each class.
_target_: hsizoo.data.splits.CountSplit
per_class: 30
val_fraction: 0.0 # the share of the training pixels that is set aside for validation
seed: ${seed}
