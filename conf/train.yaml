defaults:
  - _self_
  - model: hmd2
  - split: random
  - data: indian_pines
  - trainer: default
  - experiment: null
  - override hydra/job_logging: plain
  - override hydra/launcher: side_by_side

seed: 0 # of the split, the weights, the order of the pixels and dropout
refit: false # after scoring, train the saved model on every label
patience: null # stop after this many epochs without a lower validation loss, and keep the best epoch
map: scene # scene, or labels to map only the labelled pixels, which is quicker
init_from: null # fine-tune this checkpoint, which then gives the method and its settings
scale: null # with init_from, multiply the cube by this to bring it to the checkpoint's unit
match: true # bring several cubes, or with init_from the cube and the checkpoint, to one gain and offset
overwrite: false # true lets the run move files of yours that are in its way into earlier/
tsne: null # train or test: draw t-SNE of those pixels before and after the model, which takes some seconds
side_by_side: auto # how many of a sweep's jobs run at once. auto: as many small ones as the cores or the GPU take

# Another scene to score the saved model on: a benchmark by its name, or files as under data=custom.
test:
  name: null
  root: null # the benchmark's folder; null: data.root
  cube: null
  labels: null
  table: null
  scale: null # multiply its cube by this to bring it to the training scene's unit
  include_seen: null # true also scores the polygons that were trained on, on another flight

# The training recipe. Each model's file changes what its paper sets differently.
model:
  epochs: 50
  batch_size: 32 # what batch norm sees
  accumulate: 1 # batches to an optimiser step
  optimizer: adam # adam, adamw, nadam or rmsprop
  lr: 1.0e-3
  weight_decay: 0.0
  schedule: constant # constant, cosine or step
  decay: 0.9 # the step schedule multiplies lr by this...
  decay_every: 0.1 # ...after each such share of the epochs
  class_weights: false # weigh each class in the loss by the inverse of its size
  augment: false # flip and turn each training patch at random, in one of its eight ways
  refresh_batch_norm: true # recompute batch-norm statistics over the training pixels after training
  mixed_precision: false # bfloat16 where the device has it
  cuda_graph: true # on CUDA, replay each step as a graph

hydra:
  output_subdir: .hydra/new-${now:%H-%M-%S.%f} # its files move up into .hydra; see HydraFiles in cli/sweep/jobs.py
  callbacks:
    checks:
      _target_: hsizoo.cli.sweep.checks.SweepChecks
  job:
    name: train
  run:
    dir: outputs/${now:%Y-%m-%d}/${now:%H-%M-%S.%f} # runs started in the same second stay apart
