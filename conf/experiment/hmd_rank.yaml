# @package _global_
# The HMD paper's Figures 3-5: HMD and CP at ranks 2 to 10 (tucker would repeat hmd0)
data:
  train_fraction: 0.8
hydra:
  sweeper:
    params:
      data: indian_pines,pavia_university,loukia
      model: hmd0,hmd1,hmd2,cp
      model.rank: range(2,11)
