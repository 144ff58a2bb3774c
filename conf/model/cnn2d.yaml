# Two small 2-D convolutions, with the bands as channels
# paper: see hmd2
_target_: hsizoo.models.baselines.cnn.CNN2D
patch: 11
