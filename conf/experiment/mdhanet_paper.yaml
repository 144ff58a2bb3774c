# @package _global_
# The MDHANet paper's patch, HOG window and training share for the scene; with -m, its six methods and five runs
defaults:
  - override /model: mdhanet

paper:
  scenes:
    indian_pines: {patch: 19, window: 5, train_fraction: 0.1}
    whu_hi_longkou: {patch: 9, window: 3, train_fraction: 0.001}
    whu_hi_honghu: {patch: 19, window: 3, train_fraction: 0.01}
    whu_hi_hanchuan: {patch: 19, window: 9, train_fraction: 0.02}
  # Any other scene is treated like Indian Pines. mdhanet and msdan read these; the other methods keep their own.
  patch: ${oc.select:paper.scenes.${data.name}.patch,19}
  window: ${oc.select:paper.scenes.${data.name}.window,5}

data:
  train_fraction: ${oc.select:paper.scenes.${data.name}.train_fraction,0.1}

hydra:
  sweeper:
    params:
      seed: range(5)
      model: cacftnet,lite_hcnet,lssan,msdan,simpoolformer,mdhanet
