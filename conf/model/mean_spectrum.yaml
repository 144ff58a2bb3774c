# The mean spectrum of the patch, a control for the tensor layers
_target_: hsizoo.models.tensor.MeanSpectrumNet
patch: 11
