# Optuna maximises the validation accuracy. Needs the extra hsizoo[optuna] and split.val_fraction.
defaults:
  - optuna

direction: maximize
n_trials: 20
n_jobs: 1
max_failure_rate: 1.0 # failed jobs are counted at the end
sampler:
  seed: 0 # the same trials again, so that a restarted search skips those that are finished
