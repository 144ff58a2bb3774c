# One end of each class trains; the test pixels keep their distance.
_target_: hsizoo.data.splits.SpatialSplit
train_fraction: 0.3
gap: 10 # pixels between the sets
val_fraction: 0.0 # the share of the training pixels that is set aside for validation
seed: ${seed}
