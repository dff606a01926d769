"""Conditional simulation: the kriged mean, plus the kriging error of a field that is made up."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from sklearn.utils import check_random_state

from sksoil._core.geometry import first_rows, row_ids
from sksoil._core.parallel import by_chunk, in_threads
from sksoil._core.parameters import check_number
from sksoil._core.tables import Table
from sksoil._gp.covariance import Covariance
from sksoil._kernels.simulation import predecessor_weights, propagate

MAX_SIMULATED_VALUES = 500_000_000
_PREDECESSORS = 20
_POINT_COST = 60  # a point's weights take as much memory as this many simulated values
_POINTS_PER_TASK = 2**13


def check_simulation_size(n_points: int, n_simulations: int) -> None:
    """Refuse more than memory comfortably holds."""
    check_number("n_simulations", n_simulations, at_least=1, integer=True)
    if n_points > (most := MAX_SIMULATED_VALUES // (n_simulations + _POINT_COST)):
        raise ValueError(
            f"{n_simulations:,} simulations can have up to {most:,} cells; got {n_points:,}. Use a "
            "coarser grid or fewer simulations. For the error of an area's mean, use regional_mean."
        )


def _unconditional(
    covariance: Covariance, points: np.ndarray, n: int, random: np.random.Generator, n_jobs: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return `n` fields of variance 1, and the row of each point in them. All share one path."""
    ids = row_ids(points)
    order = random.permutation(ids.max() + 1)
    # Each level doubles the density. Within one the points keep their order, which suits the cache.
    ends = np.unique(len(order) >> np.arange(len(order).bit_length() + 1))
    for level in np.split(order, ends):
        level.sort()
    scaled = np.ascontiguousarray(covariance.scaled(points[first_rows(ids)[order]]).T)
    # In a smooth field, near points screen the further ones off less well.
    smooth = (
        covariance.variogram.model == "gaussian" or (covariance.variogram.smoothness or 0) > 1.5
    )
    k = _PREDECESSORS * (3 if smooth else 1)
    given = np.zeros((len(order), k), np.uint32)
    weights = np.zeros((len(order), k + 1), np.float32)
    field, streams = np.empty((len(order), n), np.float32), int(random.integers(2**62))
    for start, end in pairwise(ends):
        tree = KDTree(scaled[:end], balanced_tree=False, compact_nodes=False)

        def solve(first: int, tree: KDTree = tree) -> None:
            rows = slice(first, min(first + _POINTS_PER_TASK, tree.n))
            candidates = tree.query(scaled[rows], k + k // 3)[1]
            predecessor_weights(*covariance.kernel, 1e-7, scaled, first, candidates, given, weights)
            np.random.default_rng([streams, first]).standard_normal(
                dtype=np.float32, out=field[rows]
            )

        list(in_threads(solve, range(start, end, _POINTS_PER_TASK), n_jobs))
    propagate(given, weights, field)
    return field, np.argsort(order)[ids]


class SimulationMixin:
    """Gives `simulate` to the kriging of one variable."""

    def simulate(
        self: Any, X: Table, n_simulations: int = 100, random_state: Any = None
    ) -> np.ndarray:
        """Draw maps that honour the samples and the variogram: float32, shape (n, n_simulations).

        Their mean and deviation are those of `predict`, so they hold the nugget's noise unless
        `include_noise` is False. The rows of one call are simulated together, so unlike a
        prediction, a simulation cannot be made tile by tile.
        """
        points, drift = self._read_points(X)
        check_simulation_size(len(points), n_simulations)
        if self.block is not None:
            raise ValueError(
                "simulate draws points. Use block=None, and average the simulated cells."
            )
        random = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
        solver, covariance, n_sites = self.solver_, self.solver_.covariance, len(self.sites_)
        values, vectors = np.linalg.eigh(solver.coefficient_covariance * covariance.scale)
        wander = (vectors * np.sqrt(values.clip(0))) @ random.normal(
            size=(len(values), n_simulations)
        )
        if self.has_spatial_structure_:
            both = np.vstack([self.sites_.points, points])
            field, at = _unconditional(covariance, both, n_simulations, random, self.n_jobs)
            noise = (
                random.normal(size=(n_sites, n_simulations)) * np.sqrt(covariance.noise)[:, None]
            )
            solver = solver.with_columns(field[at[:n_sites]] + noise)
        out = np.zeros((len(points), n_simulations), np.float32)
        if self.include_noise:
            random.standard_normal(dtype=np.float32, out=out)
            out *= np.float32(np.sqrt(self.variogram_.nugget))

        def condition(rows: slice) -> np.ndarray:
            made_up = [field[at[n_sites:][rows]]] if self.has_spatial_structure_ else []
            residual, _, unmet = solver.krige(
                points[rows], np.hstack([drift[rows], *made_up]), True
            )
            out[rows] += unmet[:, : len(wander)] @ wander
            out[rows] += (residual + drift[rows] @ solver.coefficients + self._known_mean())[
                :, None
            ]
            if made_up:
                out[rows] += np.sqrt(covariance.scale) * unmet[:, len(wander) :]
            return np.empty(0)

        by_chunk(condition, len(points), max(2**22 // n_simulations, 1024), self.n_jobs)
        return out
