# @package _global_
# For verbs that write only the files they are asked for.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: .
    subdir: .
