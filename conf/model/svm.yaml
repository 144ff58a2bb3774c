# An SVM on the scaled bands of one pixel: the usual baseline, and hard to beat on new ground
_target_: hsizoo.models.linear.PixelSVM
svm_c: 100.0 # the penalty on errors
epochs: 1
