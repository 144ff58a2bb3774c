name: dioni
root: null
train_fraction: 0.8 # as in the HMD paper
