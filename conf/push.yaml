defaults:
  - base/no_folder
  - _self_
  - override hydra/job_logging: plain

checkpoint: ??? # a model.safetensors, or a run's folder
repo: ??? # user/name
public: false # true creates a public repository, or allows the upload to one
license: null # for the card, such as cc-by-4.0 or mit
training_spectra: false # true allows spreadnet, a KNN or an SVM, whose file holds spectra of its training pixels
replace: false # true replaces the model and the card that the repository has
dry_run: false # print the card and upload nothing
