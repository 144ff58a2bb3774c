# The D-Path-AE paper's protocol: cut every class to the smallest one's size, then divide at random.
_target_: hsizoo.data.splits.BalancedSplit
train_fraction: 0.9
floor: 100 # never cut a class below this many pixels; 1 is the paper's rule to the letter
val_fraction: 0.0 # the share of the training pixels that is set aside for validation
seed: ${seed}
