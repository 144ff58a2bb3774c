# Whole images train or test. They are dealt into parts, and successive seeds take each part in turn.
_target_: hsizoo.data.splits.ImageSplit
parts: 3
train_on: rest # rest: the part is tested; one: the part trains, and all the others are tested
val_fraction: 0.0 # the share of the training pixels that is set aside for validation
seed: ${seed}
