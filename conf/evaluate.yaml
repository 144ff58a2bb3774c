defaults:
  - base/no_folder
  - _self_
  - model: null # data=custom chooses one, which only training uses
  - split: all
  - data: indian_pines
  - override hydra/job_logging: plain

checkpoint: ??? # a model.safetensors
output: null # also write all scores, per class too, to this .json
overwrite: false # true replaces a file that exists, unless it is an input
seed: 0 # of the split, if one is given
scale: null # multiply the cube by this to bring it to the model's unit
match: true # correct the input's gain and offset, and refuse one that cannot fit; false uses it as it is
include_seen: false # true also scores the labels that the model has learnt from
device: auto # auto, cpu, cuda or cuda:1
progress: true
