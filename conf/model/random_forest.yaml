# A random forest on the bands of one pixel
# authors: Breiman
# title: Random Forests
# venue: Machine Learning 45
# year: 2001
# doi: 10.1023/A:1010933404324
_target_: hsizoo.models.classical.random_forest.RandomForest
trees: 100
epochs: 1
