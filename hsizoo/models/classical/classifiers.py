"""Classifiers fitted by scikit-learn, of which only the arrays are kept."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hsizoo.data.splits.parts import thinned
from hsizoo.errors import check_range
from hsizoo.layers.classifiers import MAX_DEPTH, Fitted, Neighbours, SupportVectors, Tree

CLASSIFIERS = ("knn", "svm", "tree")
MAX_SVM_SAMPLES = 20_000  # its time grows with their square, or faster
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Classifiers:
    """The settings of all three. Those not named here are scikit-learn's defaults."""

    width: int
    classes: int
    neighbours: int = 5
    svm_c: float = 100.0

    def __post_init__(self) -> None:
        check_range("model.neighbours", self.neighbours, at_least=1, at_most=1000, whole=True)
        check_range("model.svm_c", self.svm_c, above=0)

    def empty(self, kind: str) -> Fitted:
        if kind == "knn":
            return Neighbours(self.width, self.classes, self.neighbours)
        return {"svm": SupportVectors, "tree": Tree}[kind](self.width, self.classes)

    def fit(self, kind: str, codes: Tensor, targets: Tensor, seed: int = 0) -> Fitted:
        """A classifier of `codes` (n, width), on their device."""
        if kind == "svm":
            kept = thinned(targets.cpu().numpy(), MAX_SVM_SAMPLES, seed, "The SVM")
            codes, targets = codes[kept], targets[kept]
        x, y = codes.float().cpu().numpy(), targets.cpu().numpy()
        if kind == "knn":
            arrays = {"codes": x, "targets": y}  # all that a brute-force search keeps
        else:
            arrays = self._svm(x, y) if kind == "svm" else self._tree(x, y, seed)
        fitted = self.empty(kind).to(codes.device)
        fitted.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        return fitted

    def _svm(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        from sklearn.svm import SVC

        gamma = 1 / (self.width * x.var(dtype=np.float64) or 1)  # scikit-learn's "scale"
        svm = SVC(C=self.svm_c, gamma=gamma).fit(x, y)
        present, owners = svm.classes_, y[svm.support_]
        weights = np.zeros((len(owners), self.classes))
        # libsvm lists a vector's weights against the other classes that are present, in order.
        rivals = np.isin(np.arange(self.classes), present) & (np.arange(self.classes) != owners[:, None])
        weights[rivals] = np.abs(svm.dual_coef_.T).ravel()

        absent = ~np.isin(np.arange(self.classes), present)
        bias = np.zeros((self.classes, self.classes))
        first, second = np.triu_indices(len(present), 1)
        # For two classes scikit-learn turns libsvm's sign round.
        bias[present[first], present[second]] = svm.intercept_ if len(present) > 2 else -svm.intercept_
        bias[:, absent] = SupportVectors.certain
        return {
            "vectors": x[svm.support_],
            "weights": weights,
            "counts": np.bincount(owners, minlength=self.classes),
            "bias": bias - bias.T + SupportVectors.certain * np.eye(self.classes),
            "gamma": np.array(gamma),
        }

    def _tree(self, x: np.ndarray, y: np.ndarray, seed: int) -> Arrays:
        from sklearn.tree import DecisionTreeClassifier

        fitted = DecisionTreeClassifier(max_depth=MAX_DEPTH, random_state=seed).fit(x, y)
        tree = fitted.tree_
        branches = np.stack([tree.children_left, tree.children_right], 1)
        shares = np.zeros((tree.node_count, self.classes))
        shares[:, fitted.classes_] = tree.value[:, 0]
        return {
            "branches": np.where(branches < 0, np.arange(tree.node_count)[:, None], branches),
            "feature": tree.feature.clip(min=0),
            "threshold": rounded_down(tree.threshold),
            "shares": shares,
        }


def rounded_down(thresholds: np.ndarray) -> np.ndarray:
    """Float64 thresholds as float32 ones that divide float32 values in exactly the same way."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)
