"""The regression forest that sksoil grows for its own use.

scikit-learn spends a millisecond on a tree before growing it, which is most of the time for the
hundreds of small forests of a geographical model. It also cannot bootstrap whole locations.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sksoil._kernels.growing import grow_trees
from sksoil._kernels.trees import NODE
from sksoil._trees.packing import PackedTrees


def _bootstrap(n_trees: int, n_bundles: int, random: np.random.Generator) -> np.ndarray:
    draws = random.integers(n_bundles, size=(n_trees, n_bundles))
    draws += n_bundles * np.arange(n_trees)[:, None]
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape)


@dataclass(frozen=True)
class SmallForest:
    """A random forest that resamples whole bundles of rows. Missing values rank above all others.

    Attributes
    ----------
    importances : each column's share of the drop in squared error
    bundles : the distinct bundles of the training rows
    in_bag : (n_trees, n_bundles) whether a tree was grown on a bundle
    """

    trees: PackedTrees
    importances: np.ndarray
    bundles: np.ndarray
    in_bag: np.ndarray

    @classmethod
    def grow(
        cls,
        X: np.ndarray,
        y: np.ndarray,
        bundles: np.ndarray,
        seed: int,
        *,
        n_trees: int,
        min_leaf: int,
        n_tried: int | None = None,
        weights: np.ndarray | float = 1.0,
        random_cuts: bool = False,
        counts: np.ndarray | None = None,
    ) -> "SmallForest":
        """Grow the trees. A split tries `n_tried` columns, by default a third.

        `counts` says how often each tree takes each bundle; by default that is a bootstrap.
        """
        columns = np.array(X.T if X.shape[1] else np.zeros((1, len(X))), np.float32, order="C")
        columns[np.isnan(columns)] = np.inf
        distinct, bundles = np.unique(bundles, return_inverse=True)
        n_bundles, random = len(distinct), np.random.default_rng(seed)
        if counts is None:
            counts = _bootstrap(n_trees, n_bundles, random)
        tree_weights = np.ascontiguousarray(counts[:, bundles] * weights, dtype=float)

        capacity = int(np.count_nonzero(tree_weights)) // min_leaf + n_trees
        nodes, leaf_values = np.empty(capacity, NODE), np.empty(capacity)
        roots, n_leaves = np.empty(n_trees, np.uint32), np.empty(n_trees, np.intp)
        importances = np.zeros(len(columns))
        grow_trees(
            columns,
            np.argsort(columns, kind="stable").astype(np.uint32),
            np.array(y, dtype=float),
            tree_weights,
            n_tried or max(len(columns) // 3, 1),
            min_leaf,
            random_cuts,
            random,
            nodes,
            leaf_values,
            roots,
            n_leaves,
            importances,
        )
        n_nodes = n_leaves.sum() - n_trees
        trees = PackedTrees(
            nodes[:n_nodes].copy(),
            np.zeros(n_nodes, dtype=bool),
            leaf_values[: n_leaves.sum(), None].copy(),
            roots,
            n_leaves,
        )
        return cls(
            trees, importances[: X.shape[1]] / (importances.sum() or 1), distinct, counts > 0
        )

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Average all trees."""
        return self.trees.total(X)[:, 0] / len(self.in_bag)

    def out_of_bag(self, X: np.ndarray, bundles: np.ndarray, among: Any = True) -> np.ndarray:
        """Predict rows by the trees that saw nothing of their bundle. NaN where all trees did."""
        at = np.searchsorted(self.bundles, bundles).clip(max=len(self.bundles) - 1)
        votes = np.ascontiguousarray(~(self.in_bag[:, at] & (self.bundles[at] == bundles)))
        votes &= among  # which broadcasts to (tree, row)
        counts = votes.sum(axis=0)
        return self.trees.total(X, votes)[:, 0] / np.where(counts, counts, np.nan)
