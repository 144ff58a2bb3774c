# SimPoolFormer: a stream of attention pooling beside a ResMLP stream
# authors: Roy, Jamali, Chanussot, Ghamisi, Ghaderpour and Shahabi
# title: SimPoolFormer: A two-stream vision transformer for hyperspectral image classification
# venue: Remote Sensing Applications: Society and Environment
# year: 2025
# doi: 10.1016/j.rsase.2025.101478
_target_: hsizoo.models.baselines.simpoolformer.SimPoolFormer
patch: 8 # may be even: the pixel then lies just below and to the right of the middle
token: 4 # the side of a token, which must divide the patch
components: 15 # principal components
whiten: false # true gives each component unit variance; false scales each pixel to [0, 1], as the authors do
epochs: 100
batch_size: 64
weight_decay: 1.0e-6
mixed_precision: true
