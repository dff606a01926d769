"""The models that SoilRegressor blends."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sksoil._core.geometry import row_ids
from sksoil._core.replicates import Replicates
from sksoil._gp.patches import Patch, patches_of
from sksoil._gp.process import GaussianProcess
from sksoil._gp.terms import Inputs, Observations, Prior, fit_terms
from sksoil._trees.growing import SmallForest
from sksoil.learners._features import Rows
from sksoil.learners._scale import DepthCurve, TargetScale

_TREE_BUDGET = 6_000_000  # in values that the trees sort: wide or large surveys get fewer trees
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
    def trust(self) -> np.ndarray:
        """Each sample's weight, lowered by its known error."""
        noise = _NOISE_SHARE * np.average((self.y - np.median(self.y)) ** 2, weights=self.weights)
        return self.weights / (1 + self.error_variances / (noise or 1))

    @cached_property
    def sites(self) -> Replicates:
        """The rows that count as one sample."""
        return Replicates(self.rows.places, self.rows.for_trees, self.bundles)

    @cached_property
    def patches(self) -> list[Patch]:
        """The patches of the sites."""
        return patches_of(self.rows.places[self.sites.first])

    def scale(self, *, may_root: bool) -> TargetScale:
        """Return a scale for the target."""
        return TargetScale(self.y, self.rows.depths, self.trust, may_root=may_root)


class Process:
    """A Gaussian process on the covariates' ranks or values, for y or its square root."""

    def __init__(self, data: Training, prior: Prior, *, by_rank: bool, spread: bool = False):
        self.by_rank = by_rank
        self.scale = data.scale(may_root=True)
        sites, depths = data.sites, data.rows.depths
        y = self.scale.forward(data.y, depths)
        known = self.scale.forward_variance(data.error_variances, data.y, depths)
        self.sites = Observations(
            inputs=self.inputs(data.rows)[sites.first],
            y=sites.mean(y, data.trust),
            noise=1 / sites.mean(data.weights),
            known=sites.sum(data.trust**2 * known) / sites.sum(data.trust) ** 2,
        )
        hold_outs = [groups[sites.first] for groups in data.hold_outs]
        terms = fit_terms(prior, self.sites)
        self.process = GaussianProcess(terms, self.sites, data.patches, hold_outs, spread=spread)
        found = self.process.held_out[:, sites.ids]
        self.scale.error_variance = DepthCurve(
            np.mean((y - found) ** 2, axis=0), depths, data.trust
        )
        self.held_out = self.scale.back(found, depths)
        self.held_out_spread = self.process.held_out_spread[:, sites.ids]

    def inputs(self, rows: Rows) -> Inputs:
        """Return rows as the process takes them."""
        return rows.by_rank if self.by_rank else rows.by_value

    def predict(self, rows: Rows, *, spread: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and, on request, the deviation on the standardised scale."""
        mean, deviation = self.process.predict(self.inputs(rows), spread=spread)
        return self.scale.back(mean, rows.depths), deviation


class Trees:
    """Extremely randomised trees, which also split on the location along several directions."""

    def __init__(self, data: Training) -> None:
        self.scale = data.scale(may_root=False)
        features, depths = data.rows.for_trees, data.rows.depths
        n_rows, width = features.shape
        n_trees = int(np.clip(_TREE_BUDGET // features.size, 60, 300))
        ways, counts = _left_out(data, n_trees)
        self.forest = SmallForest.grow(
            features,
            self.scale.forward(data.y, depths),
            data.bundles,
            data.seed,
            n_trees=n_trees,
            # In a large survey, single samples as leaves would spread each one's noise around it.
            min_leaf=max(round((n_rows / 120) ** 0.5), 1),
            n_tried=min(width, 30 + width // 3),
            weights=data.trust,
            random_cuts=True,
            counts=counts,
        )
        found = [
            self.forest.out_of_bag(features, data.bundles, among=ways == way)
            for way in range(len(data.hold_outs))
        ]
        self.held_out = self.scale.back(np.nan_to_num(found), depths)

    def predict(self, rows: Rows) -> np.ndarray:
        """Return the mean."""
        return self.scale.back(self.forest.predict(rows.for_trees), rows.depths)


def _left_out(data: Training, n_trees: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each tree's way of holding out, and whether it is grown on each bundle.

    A tree misses a quarter of the bundles, or one fold, so the same trees map and validate.
    """
    random = np.random.default_rng(data.seed)
    n_bundles = data.bundles.max() + 1
    quarters = [random.permutation(n_bundles) % 4 for _ in range(-(-n_trees // 4))]
    grown = np.array([quarters[tree // 4] != tree % 4 for tree in range(n_trees)])
    ways = np.zeros(n_trees, dtype=int)
    if data.folds is not None:
        fold_of = np.empty(n_bundles, dtype=int)
        fold_of[data.bundles] = row_ids(data.folds)
        ways[n_trees // 2 :] = 1
        for tree in np.flatnonzero(ways):
            grown[tree] = fold_of != tree % (fold_of.max() + 1)
    return ways, grown.astype(np.uint8)
