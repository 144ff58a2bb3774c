# An SVM on the scaled bands of one pixel: the usual baseline, and hard to beat on new ground
# authors: Melgani and Bruzzone
# title: Classification of hyperspectral remote sensing images with support vector machines
# venue: IEEE Transactions on Geoscience and Remote Sensing 42
# year: 2004
# doi: 10.1109/TGRS.2004.831865
_target_: hsizoo.models.classical.linear.PixelSVM
svm_c: 100.0 # the penalty on errors
epochs: 1
