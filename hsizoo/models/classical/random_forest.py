"""A random forest on the bands of one pixel, grown by scikit-learn and kept as arrays.

Breiman (2001), https://doi.org/10.1023/A:1010933404324
"""

from typing import Any

import numpy as np
import torch

from hsizoo.data.samples import Samples
from hsizoo.errors import check_range
from hsizoo.layers.classifiers import MAX_DEPTH, Forest
from hsizoo.layers.preprocess import Standardise
from hsizoo.models.classical.classifiers import rounded_down
from hsizoo.models.classical.pixel import PixelClassifier


class RandomForest(PixelClassifier):
    name = "random_forest"

    def __init__(self, bands: int, classes: int, trees: int = 100, **recipe: Any) -> None:
        check_range("model.trees", trees, at_least=1, at_most=10_000, whole=True)
        super().__init__(Standardise(bands), classes, **recipe)
        self.save_hyperparameters()
        self.trees, self.head = trees, Forest(bands, classes, trees)

    def fit_arrays(self, spectra: np.ndarray, samples: Samples) -> dict[str, np.ndarray]:
        from sklearn.ensemble import RandomForestClassifier

        forest = RandomForestClassifier(
            self.trees,
            max_depth=MAX_DEPTH,
            class_weight="balanced" if self.recipe.class_weights else None,
            random_state=self.seed,
            n_jobs=torch.get_num_threads(),
        ).fit(spectra, samples.targets)
        trees = [each.tree_ for each in forest.estimators_]
        counts = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *counts[:-1]])

        def joined(name: str) -> np.ndarray:
            return np.concatenate([getattr(tree, name) for tree in trees])

        # The nodes are numbered anew: first the roots, then the two children of each fork side by side.
        forks = joined("children_left") >= 0
        children = np.stack([joined(side) + roots.repeat(counts) for side in ("children_left", "children_right")], 1)
        order = np.concatenate([roots, children[forks].ravel()])
        child = np.where(forks, self.trees + 2 * (forks.cumsum() - 1), order.argsort())
        arrays = {
            "child": child.astype(np.int32),
            "feature": joined("feature").clip(min=0).astype(np.int32),
            "threshold": np.where(forks, rounded_down(joined("threshold")), np.finfo(np.float32).max),
            "target": forest.classes_[np.concatenate([tree.value[:, 0].argmax(1) for tree in trees])].astype(np.int32),
        }
        return {name: array[order] for name, array in arrays.items()}
