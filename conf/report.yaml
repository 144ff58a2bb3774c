defaults:
  - base/no_folder
  - _self_
  - override hydra/job_logging: plain

runs: ??? # a folder, or several as a,b; runs are found at any depth
output: null # the report's folder; null: `report` inside the first of runs
baseline: null # the model from which the others' differences are taken; null: the one that ranks first
detail: 12 # up to this many rows all get per-class tables and maps; beyond it, one row for each method
overwrite: false # true also replaces files that you have edited, or that are not from an earlier report
