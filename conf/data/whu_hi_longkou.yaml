name: whu_hi_longkou
root: null
train_fraction: 0.001 # as in the MDHANet paper
