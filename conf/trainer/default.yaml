defaults:
  - _self_
  - logger: null

# Arguments of Lightning's Trainer. Add any other with a plus: +trainer.max_time=00:01:00:00
max_epochs: ${model.epochs}
accelerator: auto
devices: 1
precision: 32-true
logger: false # trainer/logger=tensorboard or csv
callbacks: []
enable_progress_bar: true
