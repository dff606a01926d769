"""Evaluate fitted scikit-learn trees and forests with the compiled kernel."""

import sys
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_array, get_tags
from sklearn.utils.validation import validate_data

from sksoil._core.parallel import by_chunk
from sksoil._core.tables import Table
from sksoil._kernels.trees import BLOCK, LEAF, NODE, sum_leaves

_FAMILIES = {
    "sklearn.tree": ("DecisionTree", "ExtraTree"),
    "sklearn.ensemble": ("RandomForest", "ExtraTrees"),
}
_EVERY_TREE = np.empty((0, 0), dtype=bool)
_SORTING_TREES = 4
_CHUNK_ROWS = 2**17
_THREADED_FIT_ROWS = 1000  # smaller trees spend their time in Python, under the GIL


@dataclass(frozen=True)
class PackedTrees:
    """Trees as flat arrays."""

    nodes: np.ndarray
    missing_go_left: np.ndarray
    leaf_values: np.ndarray
    roots: np.ndarray
    n_leaves: np.ndarray

    @classmethod
    def of(cls, trees: list[Any], classes: list[np.ndarray] | None = None) -> "PackedTrees":
        """Pack the `tree_` attributes of fitted estimators.

        With each tree's `classes`, a leaf keeps only the class that it votes for.
        """
        n_leaves = np.array([tree.n_leaves for tree in trees])
        first_leaf = np.cumsum([0, *n_leaves])
        nodes = np.empty(first_leaf[-1] - len(trees), NODE)
        missing_go_left = np.empty(len(nodes), dtype=bool)
        leaf_values = np.empty((first_leaf[-1], 1 if classes else trees[0].value[0].size))
        roots = np.empty(len(trees), np.uint32)
        for i, tree in enumerate(trees):
            is_leaf = tree.children_left < 0
            forks, leaves = np.flatnonzero(~is_leaf), np.flatnonzero(is_leaf)
            span = slice(first_leaf[i] - i, first_leaf[i + 1] - i - 1)
            address = np.empty(tree.node_count, np.uint32)
            address[forks] = np.arange(span.start, span.stop)
            address[leaves] = LEAF + np.arange(first_leaf[i], first_leaf[i + 1])
            nodes["left"][span] = address[tree.children_left[forks]]
            nodes["right"][span] = address[tree.children_right[forks]]
            nodes["feature"][span] = tree.feature[forks]
            nodes["threshold"][span] = _round_down(tree.threshold[forks])
            missing_go_left[span] = tree.missing_go_to_left[forks]
            values = tree.value[leaves].reshape(len(leaves), -1)
            if classes:
                # scikit-learn would give every tied leaf to the earlier class.
                values = values + 1e-12 * np.random.default_rng(i).random(values.shape)
                values = classes[i][values.argmax(axis=1), None]
            leaf_values[first_leaf[i] : first_leaf[i + 1]] = values
            roots[i] = address[0]
        return cls(nodes, missing_go_left, leaf_values, roots, n_leaves)

    def total(
        self, X: np.ndarray, votes: np.ndarray = _EVERY_TREE, n_classes: int = 0
    ) -> np.ndarray:
        """Sum the leaf values of all trees, or of those where `votes[tree, row]` is set.

        With `n_classes`, count the votes of trees that were packed with their classes.
        """
        X = np.require(X, np.float32, ["C", "W"])
        order = np.arange(len(X))
        if len(self.roots) > 4 * _SORTING_TREES and len(X) > 2 * BLOCK:
            # Rows that end together in a few trees travel together in the others. Summed over
            # those trees, these digits spell out a row's leaves.
            sizes, first = self.n_leaves[:_SORTING_TREES].astype(float), self.roots[:_SORTING_TREES]
            digits = [np.arange(n) / unit for n, unit in zip(sizes, sizes.cumprod(), strict=True)]
            keys = self._sum(X, order, np.concatenate(digits)[:, None], first, _EVERY_TREE)
            order = np.argsort(keys[:, 0])
        return self._sum(X, order, self.leaf_values, self.roots, votes, n_classes)

    def _sum(
        self,
        X: np.ndarray,
        order: np.ndarray,
        values: np.ndarray,
        roots: np.ndarray,
        votes: np.ndarray,
        n_classes: int = 0,
    ) -> np.ndarray:
        out = np.zeros((len(X), n_classes or values.shape[1]))
        sum_leaves(
            X, order, self.nodes, self.missing_go_left, values, roots, votes, n_classes > 0, out
        )
        return out


def _round_down(thresholds: np.ndarray) -> np.ndarray:
    """Round so that float32 values fall on the same side as they do of the float64 threshold."""
    rounded = thresholds.astype(np.float32)
    return np.where(rounded > thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)


def is_tree_model(model: Any) -> bool:
    """Say whether a model is a scikit-learn tree or forest. A subclass may predict otherwise."""
    return getattr(model, "categorical_features", None) is None and any(
        type(model) is getattr(sys.modules.get(module), family + task, None)
        for module, families in _FAMILIES.items()
        for family in families
        for task in ("Regressor", "Classifier")
    )


def is_forest(model: Any) -> bool:
    """Say whether a model is a scikit-learn forest."""
    return is_tree_model(model) and hasattr(model, "n_estimators")


def _is_boosted(model: Any) -> bool:
    boosting = getattr(sys.modules.get("sklearn.ensemble"), "GradientBoostingRegressor", None)
    return type(model) is boosting and hasattr(model, "estimators_")


# Kept beside the models, not on them, so that predicting changes no model and bloats no pickle.
_packed: WeakKeyDictionary[Any, tuple[list[Any], PackedTrees]] = WeakKeyDictionary()


def _members(model: Any) -> Any:
    return model.estimators_[:, 0] if _is_boosted(model) else getattr(model, "estimators_", [model])


def packed(model: Any) -> PackedTrees:
    """Return the packed form of a fitted tree or forest, packing anew after each fit."""
    trees = [member.tree_ for member in _members(model)]
    entry = _packed.get(model)
    if entry is None or entry[0] != trees:
        entry = _packed[model] = trees, PackedTrees.of(trees)
    return entry[1]


def _uses_kernel(model: Any, X: Table) -> bool:
    fitted_to_one_target = getattr(model, "n_outputs_", None) == 1
    supported = _is_boosted(model) or (is_tree_model(model) and fitted_to_one_target)
    return supported and not hasattr(X, "nnz")


def _combine_leaves(model: Any, X: Table, n_jobs: int | None) -> np.ndarray:
    finite = "allow-nan" if get_tags(model).input_tags.allow_nan else True
    values = validate_data(model, X, dtype=np.float32, ensure_all_finite=finite, reset=False)
    trees = packed(model)
    totals = by_chunk(lambda rows: trees.total(values[rows]), len(values), _CHUNK_ROWS, n_jobs)
    if not _is_boosted(model):
        return totals / len(trees.roots)
    start = 0 if model.init_ == "zero" else np.reshape(model.init_.predict(values), (-1, 1))
    return start + model.learning_rate * totals


def predict_packed(model: Any, X: Table, n_jobs: int | None) -> np.ndarray:
    """Return `model.predict(X)`, through the kernel if the model is made of trees."""
    if not _uses_kernel(model, X):
        return np.asarray(model.predict(X))
    means = _combine_leaves(model, X, getattr(model, "n_jobs", None) if n_jobs is None else n_jobs)
    return model.classes_[means.argmax(axis=1)] if is_classifier(model) else means[:, 0]


def probabilities_packed(model: Any, X: Table) -> np.ndarray:
    """Return `model.predict_proba(X)`, through the kernel if the model is made of trees."""
    return _combine_leaves(model, X, None) if _uses_kernel(model, X) else model.predict_proba(X)


def out_of_bag(forest: Any, X: Table, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Predict each training row by the trees that saw none of its group, and count those trees."""
    votes = np.ones((len(forest.estimators_), groups.max() + 1), dtype=bool)
    for tree, rows in enumerate(forest.estimators_samples_):
        votes[tree, groups[rows]] = False
    votes = np.ascontiguousarray(votes[:, groups])
    counts = votes.sum(axis=0)
    return packed(forest).total(np.asarray(X), votes)[:, 0] / np.maximum(counts, 1), counts


def default_forest(random_state: Any = None) -> Any:
    """Return the forest that sksoil uses where the user names no learner."""
    from sklearn.ensemble import RandomForestRegressor

    return RandomForestRegressor(
        200, max_features=1 / 3, min_samples_leaf=3, random_state=random_state
    )


def gains_from_threads(model: Any, n_rows: int) -> bool:
    """Say whether a model is a forest without `n_jobs` that would grow faster with some."""
    return is_forest(model) and model.n_jobs is None and n_rows >= _THREADED_FIT_ROWS


def tree_inputs(values: np.ndarray) -> np.ndarray:
    """Return numbers as trees take them. They may be missing, but not infinite."""
    return check_array(
        values, dtype=np.float32, order="C", ensure_all_finite="allow-nan", ensure_min_features=0
    )
