# One model on every GPU of this machine. Each takes model.batch_size pixels a step.
defaults:
  - default
  - _self_

strategy: ddp
devices: auto
