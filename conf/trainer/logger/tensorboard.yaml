# Needs the extra hsizoo[tensorboard].
_target_: lightning.pytorch.loggers.TensorBoardLogger
save_dir: ${hydra:runtime.output_dir}
name: tensorboard
