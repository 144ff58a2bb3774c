name: botswana
root: null
train_fraction: 0.1
