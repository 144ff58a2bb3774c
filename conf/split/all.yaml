# Every label trains, and nothing is scored.
_target_: hsizoo.data.splits.AllSplit
val_fraction: 0.0 # the share of the training pixels that is set aside for validation
seed: ${seed}
