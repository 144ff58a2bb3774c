# Rasters that mark the training and the test pixels.
_target_: hsizoo.data.splits.MaskSplit
train: ???
test: null # null: every other labelled pixel
train_variable: null # the name of the mask, in a file that holds several arrays
test_variable: null
val_fraction: 0.0 # the share of the training pixels that is set aside for validation
seed: ${seed}
