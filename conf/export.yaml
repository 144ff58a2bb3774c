defaults:
  - base/no_folder
  - _self_
  - override hydra/job_logging: plain

checkpoint: ??? # a model.safetensors, a run's folder, an https URL or hf://user/repo
output: ??? # a .onnx file
overwrite: false # true replaces a file that exists, unless it is an input
