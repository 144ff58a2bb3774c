name: whu_hi_honghu
root: null
train_fraction: 0.01 # as in the MDHANet paper
