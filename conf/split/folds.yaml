# Cross-validation by group. Each polygon or image is scored by a model that has not seen it; then every label trains.
_target_: hsizoo.data.splits.FoldSplit
folds: 5
by: null # polygon, image or a column; null: the table's column group, else images if there are enough, else polygons
gap: 10 # pixels between the sets
val_fraction: 0.0 # the share of each fold's training groups that is set aside for validation
seed: ${seed}
