# One job on each GPU of this machine at a time. Needs the extra hsizoo[joblib].
defaults:
  - joblib

n_jobs: ${gpus:}
batch_size: 1
