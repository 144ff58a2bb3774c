# Principal components, then a classifier
# paper: see dpath_ae
_target_: hsizoo.models.classical.linear.PrincipalComponents
code_size: ${oc.select:paper.code_size,null} # null: a quarter of the bands; experiment=dpath_paper sets the paper's
classifier: knn # knn, svm or tree
compare: true # also score the other classifiers on the same codes
neighbours: 5 # that vote, for knn
svm_c: 100.0 # the SVM's penalty on errors
balance: true # cut the training pixels of each class to the smallest class's size...
balance_floor: 100 # ...but not below this many
epochs: 1
