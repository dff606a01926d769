"""Samples as kriging sees them: replicates merged into sites."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg
from scipy.spatial import KDTree

from sksoil._core.geometry import compact_groups, row_ids, scale_free
from sksoil._core.replicates import Replicates, distinct_rows

_JOINT_SITES = 400
_FIRST_LEVEL = 200
_BLOCK_SITES = 64
_GIVEN_SITES = 48


@dataclass(frozen=True)
class Block:
    """One factor of the likelihood: the last sites of `rows`, given the first `n_given`."""

    rows: np.ndarray
    n_given: int
    level: int


def nearest_first(neighbours: np.ndarray) -> np.ndarray:
    """List the sites in a table of neighbours, every row's nearest before any row's second."""
    return pd.unique(neighbours.T.ravel())


class Sites:
    """The distinct combinations of location and drift, each with the mean of its samples.

    A sample's noise variance is the nugget over its weight, plus its entry in `errors`.

    Attributes
    ----------
    points, drift, values : one row per site
    places : the points without their last axis, if that is a depth
    replicate_variance, replicate_freedom : the pooled spread within sites, less the stated errors
    """

    def __init__(
        self,
        points: np.ndarray,
        drift: np.ndarray,
        values: np.ndarray,
        *,
        errors: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        has_depth: bool = False,
    ) -> None:
        self.replicates = replicates = Replicates(points, drift)
        self.sample_values = values
        self.sample_weights = weights = np.ones(len(values)) if weights is None else weights
        self.errors = errors if errors is not None and errors.any() else None
        self.points, self.drift = points[replicates.first], drift[replicates.first]
        self.values = self.mean(values)
        self.weights = replicates.sum(weights)
        self.has_depth = has_depth
        self.places = self.points[:, :-1] if has_depth else self.points
        self.share_locations = len(distinct_rows(self.points)) < len(replicates)
        self.replicate_freedom = len(values) - len(replicates)
        squares = np.sum(weights * (values - self.values[replicates.ids]) ** 2)
        if self.errors is not None:
            leverages = weights / self.weights[replicates.ids]
            squares = max(squares - (weights * self.errors) @ (1 - leverages), 0)
        self.replicate_variance = squares / max(self.replicate_freedom, 1)

    def __len__(self) -> int:
        return len(self.values)

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return each site's weighted mean, from one value per sample."""
        return self.replicates.mean(values, self.sample_weights)

    def observed(self, nugget: float, shared_nugget: float) -> tuple[np.ndarray, np.ndarray]:
        """Return each site's precision-weighted mean, and the noise variance of that mean."""
        own = nugget - shared_nugget
        shared = shared_nugget * (self.replicates.counts / self.weights)
        if self.errors is None:
            return self.values, shared + own / self.weights
        variances = own / self.sample_weights + self.errors
        precisions = 1 / np.maximum(variances, 1e-14 * self.errors.max())
        means = self.replicates.mean(self.sample_values, precisions)
        return means, shared + 1 / self.replicates.sum(precisions)

    @cached_property
    def residuals(self) -> np.ndarray:
        """The values less their least-squares drift."""
        if not self.drift.shape[1]:
            return self.values
        return self.values - self.drift @ linalg.lstsq(self.drift, self.values)[0]

    @cached_property
    def blocks(self) -> list[Block]:
        """Factor the joint density into small conditional ones (Vecchia's approximation).

        A sparse first level spans the survey and carries the long distances. Each later level is
        four times as dense, and its blocks depend only on nearby sites of the levels before.
        A small survey is one block, which is exact.
        """
        if len(self) <= _JOINT_SITES:
            return [Block(np.arange(len(self)), 0, 0)]
        return _conditional_blocks(scale_free(self.places))

    def blocks_across_profiles(self) -> list[Block]:
        """Deal each profile's depths into different sets, and factor each set's density.

        The depths of one profile resemble each other far more than close profiles do, above all
        once they are splined. A likelihood that compared them would find no nugget.
        """
        order = np.lexsort(self.points.T)[np.random.RandomState(0).permutation(len(self))]
        profiles = pd.Series(row_ids(self.places)[order])
        turns = profiles.groupby(profiles).cumcount().to_numpy()
        places, blocks = scale_free(self.places), []
        for turn in range(turns.max() + 1):
            rows = order[turns == turn]
            blocks += [
                replace(block, rows=rows[block.rows]) for block in _conditional_blocks(places[rows])
            ]
        return sorted(blocks, key=lambda block: block.level)


def _conditional_blocks(points: np.ndarray) -> list[Block]:
    order = np.lexsort(points.T)[np.random.RandomState(0).permutation(len(points))]
    blocks, done, level = [Block(order[:_FIRST_LEVEL], 0, 0)], _FIRST_LEVEL, 1
    while done < len(points):
        earlier, current = order[:done], order[done : 4 * done]
        nearest = KDTree(points[earlier]).query(points[current], 12)[1]
        for members in compact_groups(points[current], _BLOCK_SITES):
            given = earlier[nearest_first(nearest[members])[:_GIVEN_SITES]]
            blocks.append(Block(np.r_[given, current[members]], len(given), level))
        done, level = 4 * done, level + 1
    return blocks
