# SimPoolFormer: a stream of attention pooling beside a ResMLP stream
_target_: hsizoo.models.simpoolformer.SimPoolFormer
patch: 8 # may be even: the pixel then lies just below and to the right of the middle
token: 4 # the side of a token, which must divide the patch
components: 15 # principal components, scaled to [0, 1] within each pixel
epochs: 100
batch_size: 64
weight_decay: 1.0e-6
mixed_precision: true
