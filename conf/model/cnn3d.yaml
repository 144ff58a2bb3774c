# Two small 3-D convolutions over rows, columns and bands
# paper: see hmd2
_target_: hsizoo.models.baselines.cnn.CNN3D
patch: 11
