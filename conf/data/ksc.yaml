name: ksc
root: null
train_fraction: 0.9 # as in the D-Path-AE paper
