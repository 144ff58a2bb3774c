# Two small 2-D convolutions, with the bands as channels
_target_: hsizoo.models.cnn.CNN2D
patch: 11
