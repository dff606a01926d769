"""Conditional simulation: the kriged mean, plus the kriging error of a field that is made up."""

from itertools import pairwise

import numpy as np
from scipy.spatial import KDTree

from sksoil._core.parallel import by_chunk, in_threads
from sksoil._core.parameters import check_number
from sksoil._core.replicates import Replicates
from sksoil._gp.covariance import Covariance
from sksoil._gp.sites import Sites
from sksoil._gp.solvers import GlobalSolver, LocalSolver, Solver
from sksoil._kernels.simulation import predecessor_weights, propagate

MAX_SIMULATED_VALUES = 500_000_000
_PREDECESSORS = 20
_POINT_COST = 60  # a point's weights take as much memory as this many simulated values
_POINTS_PER_TASK = 2**13


def check_simulation_size(n_points: int, n_simulations: int) -> None:
    """Refuse more than memory comfortably holds."""
    check_number("n_simulations", n_simulations, at_least=1, integer=True)
    most = MAX_SIMULATED_VALUES // (n_simulations + _POINT_COST)
    if n_points > most:
        raise ValueError(
            f"{n_simulations:,} simulations can have up to {most:,} cells; got {n_points:,}. Use a "
            "coarser grid or fewer simulations. For the error of an area's mean, use regional_mean."
        )


def _unconditional(
    covariance: Covariance,
    points: np.ndarray,
    n: int,
    random: np.random.Generator,
    n_jobs: int | None,
) -> tuple[np.ndarray, np.ndarray]:
    """Return `n` fields of variance 1, and the row of each point in them. All share one path."""
    places = Replicates(points)
    order = random.permutation(len(places))
    # Each level doubles the density. Within one the points keep their order, which suits the cache.
    ends = np.unique(len(order) >> np.arange(len(order).bit_length() + 1))
    for level in np.split(order, ends):
        level.sort()
    scaled = np.ascontiguousarray(covariance.scaled(points[places.first[order]]).T)
    # In a smooth field, near points screen the further ones off less well.
    variogram = covariance.variogram
    smooth = variogram.model == "gaussian" or (variogram.smoothness or 0) > 1.5
    k = _PREDECESSORS * (3 if smooth else 1)
    given = np.zeros((len(order), k), np.uint32)
    weights = np.zeros((len(order), k + 1), np.float32)
    field = np.empty((len(order), n), np.float32)
    seed = int(random.integers(2**62))
    for start, end in pairwise(ends):
        tree = KDTree(scaled[:end], balanced_tree=False, compact_nodes=False)

        def solve(first: int, tree: KDTree = tree) -> None:
            rows = slice(first, min(first + _POINTS_PER_TASK, tree.n))
            candidates = tree.query(scaled[rows], k + k // 3)[1]
            predecessor_weights(*covariance.kernel, 1e-7, scaled, first, candidates, given, weights)
            stream = np.random.default_rng([seed, first])
            stream.standard_normal(dtype=np.float32, out=field[rows])

        list(in_threads(solve, range(start, end, _POINTS_PER_TASK), n_jobs))
    propagate(given, weights, field)
    return field, np.argsort(order)[places.ids]


def conditional_fields(
    solver: Solver,
    sites: Sites,
    points: np.ndarray,
    drift: np.ndarray,
    n: int,
    *,
    level: np.ndarray,
    spread: np.ndarray,
    include_noise: bool,
    random: np.random.Generator,
    n_jobs: int | None,
) -> np.ndarray:
    """Return `n` fields that honour the sites, with a row per point, its level and its spread."""
    covariance = solver.covariance
    variances, axes = np.linalg.eigh(solver.coefficient_covariance * covariance.scale)
    n_terms = len(variances)
    coefficient_errors = (axes * np.sqrt(variances.clip(0))) @ random.normal(size=(n_terms, n))
    field = None
    if isinstance(solver, GlobalSolver | LocalSolver):  # a pure nugget has no field
        field, at = _unconditional(covariance, np.vstack([sites.points, points]), n, random, n_jobs)
        at_sites, at_points = np.split(at, [len(sites)])
        noise = random.normal(size=(len(sites), n)) * np.sqrt(covariance.noise)[:, None]
        solver = solver.with_columns(field[at_sites] + noise)
    out = np.zeros((len(points), n), np.float32)
    if include_noise:
        random.standard_normal(dtype=np.float32, out=out)
        out *= np.float32(np.sqrt(covariance.variogram.nugget))

    def condition(rows: slice) -> np.ndarray:
        columns = drift[rows] if field is None else np.hstack([drift[rows], field[at_points[rows]]])
        residual, _, unmet = solver.krige(points[rows], columns, with_variance=True)
        mean = residual + drift[rows] @ solver.coefficients
        out[rows] += unmet[:, :n_terms] @ coefficient_errors
        out[rows] += mean[:, None]
        if field is not None:
            out[rows] += np.sqrt(covariance.scale) * unmet[:, n_terms:]
        out[rows] *= spread[rows, None]
        out[rows] += level[rows, None]
        return np.empty(0)

    by_chunk(condition, len(points), max(2**22 // n, 1024), n_jobs)
    return out
