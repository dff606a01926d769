"""Solve the kriging equations, with all sites or with the nearest."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from sksoil._core.geometry import LocalFrame
from sksoil._core.parallel import by_chunk
from sksoil._gp.covariance import Covariance
from sksoil._gp.far_field import N_TERMS, Expansion, patches
from sksoil._gp.sites import Sites
from sksoil._gp.support import Support
from sksoil._gp.triangles import QuadraticForm, times_triangle
from sksoil._kernels.correlation import weighted_correlations
from sksoil._kernels.local_kriging import krige_patches
from sksoil._kernels.neighbours import nearest_by_patch

_TARGETS_IN_CACHE = 512
_MAX_INVERTED = 6000


def generalised_least_squares(products: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the drift coefficients and their unscaled covariance, from data' K^-1 data."""
    covariance = np.linalg.inv(products[:-1, :-1])
    return covariance @ products[:-1, -1], covariance


def blockwise_products(sites: Sites, covariance: Covariance) -> np.ndarray:
    """Return data' K^-1 data in time that grows in step with the sites."""
    return covariance.whiten(sites.blocks, np.ones(len(sites.blocks)))[0]


class Solver(ABC):
    """The drift's generalised least-squares fit, and the kriging of what it leaves."""

    chunk_rows = 2**15

    def __init__(self, covariance: Covariance, products: np.ndarray) -> None:
        self.covariance = covariance
        self.coefficients, self.coefficient_covariance = generalised_least_squares(products)
        self.residuals = covariance.data @ np.r_[-self.coefficients, 1]

    def predict(
        self,
        points: np.ndarray,
        drift: np.ndarray,
        with_variance: bool,
        n_jobs: int | None,
        block: Support | None = None,
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the mean and, on request, the error variance of the smooth surface."""

        def solve(rows: slice) -> np.ndarray:
            if block is None:
                residual, variance, gap = self.krige(points[rows], drift[rows], with_variance)
            else:
                residual, variance, gap = self.krige_blocks(points[rows], drift[rows], block)
            mean = residual + np.einsum("ij,j->i", drift[rows], self.coefficients)
            if not with_variance:
                return mean[:, None]
            variance = variance + np.einsum("ij,ij->i", gap @ self.coefficient_covariance, gap)
            return np.column_stack([mean, self.covariance.scale * np.maximum(variance, 0)])

        solved = by_chunk(solve, len(points), self.chunk_rows if block is None else 2**12, n_jobs)
        return solved[:, 0], solved[:, 1] if with_variance else None

    @abstractmethod
    def krige(self, targets: np.ndarray, drift: np.ndarray, with_variance: bool) -> tuple:
        """Return the kriged residual, its variance, and the drift that the weights leave unmet."""

    @abstractmethod
    def krige_blocks(self, centres: np.ndarray, drift: np.ndarray, block: Support) -> tuple:
        """Return the same for the means of blocks."""

    def _averaged_out(self, block: Support) -> float:
        """Return the share of a point's variance that a block's mean does not have."""
        flat = np.zeros((len(block.weights), len(self.covariance.points)))
        flat[:, :2] = block.offsets
        nodes = self.covariance.scaled(flat)
        return 1 - block.weights @ self.covariance.correlations(nodes, nodes) @ block.weights


class DriftSolver(Solver):
    """For a pure nugget, where no sample says anything about its surroundings."""

    def __init__(self, sites: Sites, covariance: Covariance) -> None:
        super().__init__(covariance, blockwise_products(sites, covariance))

    def krige(self, targets: np.ndarray, drift: np.ndarray, with_variance: bool) -> tuple:
        return 0.0, 0.0, drift

    def krige_blocks(self, centres: np.ndarray, drift: np.ndarray, block: Support) -> tuple:
        return self.krige(centres, drift, with_variance=True)


class _Inverses:
    """Only variances need these, so they are computed on first use and never pickled."""

    def __init__(self, factor: np.ndarray) -> None:
        self.factor = factor

    def __reduce__(self) -> tuple:
        return _Inverses, (self.factor,)

    @cached_property
    def of_factor(self) -> np.ndarray:
        return lapack.dtrtri(self.factor)[0]

    @cached_property
    def of_matrix(self) -> np.ndarray:
        lower = lapack.dpotri(self.factor)[0].T
        return lower + np.tril(lower, -1).T


class GlobalSolver(Solver):
    """Factors the whole matrix once, and shares the distant sites' work among adjacent targets."""

    chunk_rows = 2**17

    def __init__(self, sites: Sites, covariance: Covariance, frame: LocalFrame) -> None:
        factor = covariance.factor(np.arange(len(sites)))
        white = linalg.solve_triangular(factor, covariance.data, trans=1, check_finite=False)
        super().__init__(covariance, white.T @ white)
        self.frame, self.sites = frame, sites.points[:, :2].T.copy()
        # Correlations times these give the kriged residual, then the weighted drift.
        columns = np.column_stack([self.residuals, sites.drift])
        self.weights = linalg.cho_solve((factor, False), columns, check_finite=False)
        self.inverses = _Inverses(factor)
        # A nearly singular matrix would magnify the polynomials' error, and its inverse's.
        well_conditioned = lapack.dpocon(factor, 1.0)[0] > 1e-5
        self.may_expand = (
            2 * N_TERMS < len(sites) <= _MAX_INVERTED and well_conditioned and not sites.has_depth
        )

    def with_columns(self, columns: np.ndarray) -> Self:
        """Return a solver that treats more columns like drift, and so gives their errors."""
        solver, solved = copy(self), linalg.cho_solve((self.inverses.factor, False), columns)
        solver.weights = np.hstack([self.weights, solved])
        return solver

    def krige_blocks(self, centres: np.ndarray, drift: np.ndarray, block: Support) -> tuple:
        def solve(nodes: np.ndarray) -> np.ndarray:
            correlations = np.zeros((len(nodes), len(self.weights)))
            for i, weight in enumerate(block.weights):
                correlations += weight * self.covariance.correlations(
                    self.covariance.scaled(nodes[:, i])
                )
            return self._explained(correlations)

        parts = np.array_split(block.nodes(centres), len(centres) // 128 + 1)
        solved = np.vstack([solve(nodes) for nodes in parts])
        return solved[:, 0], 1 - self._averaged_out(block) - solved[:, -1], drift - solved[:, 1:-1]

    def _explained(self, correlations: np.ndarray) -> np.ndarray:
        white = times_triangle(correlations, self.inverses.of_factor)
        return np.column_stack([correlations @ self.weights, np.einsum("ij,ij->i", white, white)])

    def krige(self, targets: np.ndarray, drift: np.ndarray, with_variance: bool) -> tuple:
        n_sites = len(self.weights)

        def cost(n_near: float) -> tuple[float, float]:
            setup = 2e7 + 3e4 * n_sites + with_variance * 2 * N_TERMS * n_sites**2
            return setup, 100 * (N_TERMS + n_near) + with_variance * (N_TERMS + n_near) ** 2

        everything, plain_cost = np.arange(len(targets)), 100 * n_sites + with_variance * n_sites**2
        groups: Iterable[tuple[np.ndarray, bool]] = [(everything, False)]
        if self.may_expand and self.frame.can_lift(targets):
            groups = patches(targets[:, :2].T.copy(), self.sites, cost, plain_cost, everything)
        solved = np.zeros((len(targets), 1 + self.weights.shape[1]))
        plain = self._plain(with_variance)
        for rows, expand in groups:
            solve = self._expanded(targets[rows], with_variance) if expand else plain
            step = _TARGETS_IN_CACHE if with_variance else 16 * _TARGETS_IN_CACHE
            for some in np.split(rows, range(step, len(rows), step)):
                found = solve(targets[some])
                solved[some, : found.shape[1]] = found
        return solved[:, 0], 1 - solved[:, -1], drift - solved[:, 1:-1]

    def _plain(self, with_variance: bool) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from targets to c' weights and, with variance, c' K^-1 c."""
        covariance, first = self.covariance, self.weights[:, 0].copy()

        def solve(targets: np.ndarray) -> np.ndarray:
            scaled = covariance.scaled(targets)
            if not with_variance:
                found = weighted_correlations(*covariance.kernel, scaled, covariance.points, first)
                return found[:, None]
            return self._explained(covariance.correlations(scaled))

        return solve

    def _expanded(
        self, patch: np.ndarray, with_variance: bool
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Return the same function as `_plain`, valid within one patch."""
        covariance = self.covariance
        expansion = Expansion.around(patch, covariance, self.frame.lift)
        near, weights = expansion.near, expansion.reduce(self.weights)
        points, first = covariance.points.take(near, axis=1), weights[N_TERMS:, 0].copy()
        if with_variance:
            inverse = np.zeros((len(weights), len(weights)))
            whole = self.inverses.of_matrix
            inverse[:N_TERMS] = expansion.reduce(whole @ expansion.far.T).T
            inverse[N_TERMS:, N_TERMS:] = whole.take(near, axis=0).take(near, axis=1)
            explained = QuadraticForm(inverse)

        def solve(targets: np.ndarray) -> np.ndarray:
            terms, scaled = expansion.polynomials(targets), covariance.scaled(targets)
            if not with_variance:
                close = weighted_correlations(*covariance.kernel, scaled, points, first)
                return (close + terms @ weights[:N_TERMS, 0])[:, None]
            reduced = np.hstack([terms, covariance.correlations(scaled, points)])
            return np.column_stack([reduced @ weights, explained(reduced)])

        return solve


class LocalSolver(Solver):
    """Kriges from the nearest sites, and with `local_drift` refits the drift among them."""

    def __init__(
        self, sites: Sites, covariance: Covariance, n_neighbors: int, local_drift: bool
    ) -> None:
        super().__init__(covariance, blockwise_products(sites, covariance))
        self.n_neighbors = n_neighbors
        # As in gstat, anisotropy does not change who is nearest, and each variable has its own.
        points = covariance.stretched(sites.points)
        kinds = covariance.kinds if len(covariance.kinds) else np.zeros(len(sites))
        members = [np.flatnonzero(kinds == kind).astype(np.uint32) for kind in np.unique(kinds)]
        self.pools = [(rows, points[rows].T.copy()) for rows in members]
        self.n_free = sites.drift.shape[1] if local_drift else 0
        self.data = np.ascontiguousarray(np.column_stack([sites.drift, self.residuals]))

    def with_columns(self, columns: np.ndarray) -> Self:
        """Return a solver that treats more columns like drift, and so gives their errors."""
        solver = copy(self)
        solver.data = np.ascontiguousarray(
            np.hstack([self.data[:, :-1], columns, self.data[:, -1:]])
        )
        return solver

    def _patches(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
        """Return the targets' order, the patches' bounds, the neighbours, and a patch's most."""
        targets, found, capacity = self.covariance.stretched(targets).T.copy(), [], 0
        for rows, points in self.pools:
            k = min(self.n_neighbors, len(rows))
            spare = int(5 * np.sqrt(k))
            found.append(nearest_by_patch(points, targets, k, spare))
            capacity += k + spare
        if len(found) == 1:
            return *found[0], capacity
        # A joint patch is what a patch of each variable has in common.
        patch_of, neighbours = np.zeros(targets.shape[1], np.int64), []
        for (rows, _), (order, bounds, nearest) in zip(self.pools, found, strict=True):
            own_patch = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
            patch_of[order] = patch_of[order] * len(bounds) + own_patch
            neighbours.append(rows[nearest[np.argsort(order)]])
        order = np.argsort(patch_of, kind="stable")
        bounds = np.flatnonzero(np.diff(patch_of[order], prepend=-1, append=-1))
        return order, bounds, np.hstack(neighbours)[order], capacity

    def krige(self, targets: np.ndarray, drift: np.ndarray, with_variance: bool) -> tuple:
        return self.krige_blocks(targets, drift, None)

    def krige_blocks(self, centres: np.ndarray, drift: np.ndarray, block: Support | None) -> tuple:
        covariance, nodes = self.covariance, np.empty((0, 0, 0))
        order, bounds, neighbours, capacity = self._patches(centres)
        if block is not None:
            scaled = covariance.scaled(block.nodes(centres[order]).reshape(-1, centres.shape[1]))
            nodes = scaled.reshape(len(scaled), len(order), -1).swapaxes(0, 1).copy()
        solved = np.empty((len(order), self.data.shape[1] + 1))
        solved[order] = krige_patches(
            *covariance.kernel,
            covariance.points,
            covariance.noise,
            covariance.kinds,
            covariance.sills,
            covariance.cross_nugget,
            self.data,
            self.n_free,
            covariance.scaled(centres[order]),
            nodes,
            np.empty(0) if block is None else block.weights,
            np.ascontiguousarray(drift[order]),
            bounds,
            neighbours,
            capacity,
        )
        lost = 0 if block is None else self._averaged_out(block)
        # The kernel gives the weighted drift less the target's.
        return solved[:, -2], solved[:, -1] - lost, -solved[:, :-2]
