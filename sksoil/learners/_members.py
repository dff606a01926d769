"""The models that SoilRegressor blends."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sksoil._core.replicates import Replicates
from sksoil._gp.features import Rows
from sksoil._gp.patches import Patch, patches_of
from sksoil._gp.process import GaussianProcess
from sksoil._gp.terms import Inputs, Observations, Prior, fit_terms
from sksoil._trees.growing import SmallForest
from sksoil.learners._scale import Shortfall, TargetScale

_TREE_BUDGET = 6_000_000  # in values that the trees sort: wide or large surveys get fewer trees
_MANY_ROWS = 2000
_TREE_ROWS = 12_000
_NOISE_SHARE = 0.3  # of the target's variance, as a first guess beside stated errors


@dataclass(frozen=True)
class Training:
    """The samples, with weights of mean 1 and known error variances.

    Members predict each row without its bundle and, where the samples are clustered, also without
    its whole fold. Each `held_out` has a row for each of these `hold_outs`.
    """

    rows: Rows
    y: np.ndarray
    weights: np.ndarray
    error_variances: np.ndarray
    bundles: np.ndarray
    folds: np.ndarray | None
    seed: int

    @property
    def hold_outs(self) -> list[np.ndarray]:
        """The groups of rows that are left out together, for each way of doing so."""
        return [self.bundles] if self.folds is None else [self.bundles, self.folds]

    @cached_property
    def isolation(self) -> np.ndarray:
        """Each row's distance from the remaining samples, in each hold-out."""
        return np.array(
            [self.rows.features.isolation.held_out(groups) for groups in self.hold_outs]
        )

    @cached_property
    def trust(self) -> np.ndarray:
        """Each sample's weight, lowered by its known error."""
        noise = _NOISE_SHARE * np.average((self.y - np.median(self.y)) ** 2, weights=self.weights)
        return self.weights / (1 + self.error_variances / (noise or 1))

    @cached_property
    def sites(self) -> Replicates:
        """The rows that count as one sample."""
        return Replicates(
            self.rows.places, self.rows.by_rank.numbers, self.rows.classes, self.bundles
        )

    @cached_property
    def patches(self) -> list[Patch]:
        """The patches of the sites."""
        return patches_of(self.rows.places[self.sites.first])

    def scale(self, *, may_root: bool) -> TargetScale:
        """Return a scale for the target."""
        return TargetScale(self.y, self.rows.depths, self.trust, may_root=may_root)


class Member:
    """A model on a standardised scale.

    Attributes
    ----------
    held_out : the predictions of the samples, with a row per hold-out
    """

    scale: TargetScale

    def _keep_held_out(self, data: Training, standardised: np.ndarray) -> None:
        depths = data.rows.depths
        self.held_out = self.scale.back(standardised, depths)
        self.shortfall = None
        if not self.scale.is_linear:
            gaps = data.y - self.held_out
            squares = (self.scale.forward(data.y, depths) - standardised) ** 2
            self.shortfall = Shortfall(gaps, squares, depths, data.isolation, data.trust)
            self.held_out += self.shortfall(depths, data.isolation)

    @abstractmethod
    def _standardised(self, rows: Rows) -> np.ndarray: ...

    def predict(self, rows: Rows) -> np.ndarray:
        """Return the mean."""
        found = self.scale.back(self._standardised(rows), rows.depths)
        if self.shortfall is None:
            return found
        return found + self.shortfall(rows.depths, rows.isolation)


class Process(Member):
    """A Gaussian process on one form of the covariates, for y or its square root."""

    def __init__(self, data: Training, prior: Prior, inputs: Callable[[Rows], Inputs]) -> None:
        self.inputs = inputs
        self.scale = data.scale(may_root=True)
        sites, depths = data.sites, data.rows.depths
        self.site_rows = sites.first
        y = self.scale.forward(data.y, depths)
        known = self.scale.forward_variance(data.error_variances, data.y, depths)
        observations = Observations(
            inputs=self.inputs(data.rows)[sites.first],
            y=sites.mean(y, data.trust),
            noise=1 / sites.mean(data.weights),
            known=sites.sum(data.trust**2 * known) / sites.sum(data.trust) ** 2,
        )
        hold_outs = [groups[sites.first] for groups in data.hold_outs]
        terms = fit_terms(prior, observations)
        self.process = GaussianProcess(terms, observations, data.patches, hold_outs)
        self._keep_held_out(data, self.process.held_out[:, sites.ids])

    def _standardised(self, rows: Rows) -> np.ndarray:
        return self.process.predict(self.inputs(rows))


class Trees(Member):
    """Extremely randomised trees, which also split on the location along several directions."""

    def __init__(self, data: Training) -> None:
        self.scale = data.scale(may_root=False)
        y = self.scale.forward(data.y, data.rows.depths)
        # Many large classes are split faster, and as well, in the order of their means.
        self.class_means = {
            j: np.append(np.bincount(codes + 1, y)[1:] / (np.bincount(codes + 1)[1:] + 10), 0)
            for j, codes in enumerate(data.rows.classes.T)
            if 8 < codes.max() < len(y) / 100
        }
        features = data.rows.for_trees(self.class_means)
        n_rows, width = features.shape
        share = min(_TREE_ROWS / n_rows, 1)
        n_trees = int(np.clip(_TREE_BUDGET // (share * features.size), 60, 300))
        grown, voters = _left_out(data, n_trees)
        if share < 1:
            grown = grown & (np.random.default_rng(data.seed).random(grown.shape) < share)
        # Single samples as leaves would spread each one's noise around it, unless samples are few.
        min_leaf = int(np.clip(round((n_rows / 120) ** 0.5), 1, 3))
        n_tried = min(width, 30 + width // 3)
        if n_rows >= _MANY_ROWS:  # fewer columns to choose from smooth enough, and cost less
            min_leaf, n_tried = 2, round(0.45 * width)
        self.forest = SmallForest.grow(
            features,
            y,
            data.bundles,
            data.seed,
            n_trees=n_trees,
            min_leaf=min_leaf,
            n_tried=n_tried,
            weights=data.trust,
            random_cuts=True,
            counts=grown,
        )
        found = [self.forest.out_of_bag(features, data.bundles, among=own) for own in voters]
        self._keep_held_out(data, np.nan_to_num(found))

    def _standardised(self, rows: Rows) -> np.ndarray:
        return self.forest.predict(rows.for_trees(self.class_means))


def _left_out(data: Training, n_trees: int) -> tuple[np.ndarray, list[Any]]:
    """Return whether each tree may take each bundle, and per hold-out whether it votes on each row.

    A tree misses a quarter of the bundles, or one fold, so the same trees map and validate.
    """
    random = np.random.default_rng([data.seed, 1])
    n_bundles, trees = data.bundles.max() + 1, np.arange(n_trees)[:, None]
    quarters = [random.permutation(n_bundles) % 4 for _ in range(-(-n_trees // 4))]
    grown = np.array(quarters, np.uint8).repeat(4, axis=0)[:n_trees] != trees % 4
    if data.folds is None:
        return grown, [np.True_]
    fold_of = np.empty(n_bundles, dtype=int)
    fold_of[data.bundles] = data.folds
    by_fold = trees >= n_trees // 2
    missed = fold_of == trees % (fold_of.max() + 1)
    return np.where(by_fold, ~missed, grown), [~by_fold, (by_fold & missed)[:, data.bundles]]
