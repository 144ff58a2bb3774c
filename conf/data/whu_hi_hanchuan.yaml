name: whu_hi_hanchuan
root: null
train_fraction: 0.02 # as in the MDHANet paper
