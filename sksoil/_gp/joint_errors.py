"""How a process's errors at different cells go together: for an area's mean, and in simulations."""

from collections.abc import Iterator
from functools import cache

import numpy as np
from scipy import special

from sksoil._core.geometry import row_ids
from sksoil._core.records import joined
from sksoil._gp.inverse import invert_lower, symmetric
from sksoil._gp.process import GaussianProcess
from sksoil._gp.terms import Inputs
from sksoil._kernels import process
from sksoil._kernels.process import JOINT, LINEAR, NOISE, PROFILE, SPACE

_N_WAVES = 256
_FIELDS_PER_DRAW = 10  # that share their waves
_CHUNK_ROWS = 4096


class JointErrors:
    """The errors of a process with a rough joint term, each divided by its deviation.

    What happens within one cell, its noise and its profile term, averages out over an area.
    """

    def __init__(self, fitted: GaussianProcess, sites: Inputs) -> None:
        self.fitted = fitted
        self.terms = fitted.terms
        self.sites = sites
        self.profiles = row_ids(sites.places)
        self.own_variance = self.terms.variances[[PROFILE, NOISE]].sum()

    def _inverse(self, rows: np.ndarray) -> np.ndarray:
        sites = self.sites[rows]
        matrix, _ = self.terms.matrix(sites, sites.linear @ sites.linear.T)
        matrix.flat[:: len(matrix) + 1] += self.fitted.noise_variances[rows]
        invert_lower(matrix)
        return symmetric(matrix)

    def _kriging(self, cells: Inputs) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield some cells, some sites, their weights, and the variance that those explain."""
        patches, variances = self.fitted.patches, self.terms.variances
        reaches = [patch.weights(cells.places) for patch in patches]
        totals = np.zeros(len(cells))
        for rows, shares in reaches:
            totals[rows] += shares
        for patch, solution, reach in zip(patches, self.fitted.solutions, reaches, strict=True):
            inverse = cache(lambda rows=patch.rows: self._inverse(rows))
            for start in range(0, len(reach[0]), _CHUNK_ROWS):
                rows, shares = (values[start : start + _CHUNK_ROWS] for values in reach)
                some = cells[rows]
                covariances = variances[LINEAR] * some.linear @ self.sites.linear[patch.rows].T + 1
                covariances += process.cross_covariances(
                    self.terms.laid_out(some, np.float32), solution.sites, self.fitted.settings
                )
                weights = covariances @ inverse() * (shares / totals[rows])[:, None]
                yield rows, patch.rows, weights, np.einsum("ij,ij->i", weights, covariances)

    def _deviations(self, cells: Inputs, explained: np.ndarray) -> np.ndarray:
        variances = self.terms.variances
        linear = variances[LINEAR] * np.einsum("ij,ij->i", cells.linear, cells.linear)
        prior = variances[SPACE] + variances[JOINT] + linear + 1
        return np.sqrt(np.maximum(prior - explained, 0) + self.own_variance)

    def variance(self, cells: Inputs, weights: np.ndarray) -> float:
        """Return the variance of the weighted sum of the cells' standardised errors."""
        parts = list(self._kriging(cells))
        explained = np.zeros(len(cells))
        for rows, _, _, own in parts:
            explained[rows] += own
        weights = weights / self._deviations(cells, explained)
        of_sites = np.zeros(len(self.sites))
        for rows, sites, kriging, _ in parts:
            of_sites[sites] -= weights[rows] @ kriging

        used = np.flatnonzero(of_sites)
        both = joined([cells, self.sites[used]])
        signed = np.append(weights, of_sites[used])
        laid_out = self.terms.laid_out(both, np.float32)
        smooth = process.predict_cells(
            laid_out, laid_out, self.fitted.settings, signed.astype(np.float32)
        )
        variances = self.terms.variances
        total = signed @ smooth + signed.sum() ** 2
        total += variances[LINEAR] * np.sum((signed @ both.linear) ** 2)
        total += variances[PROFILE] * np.sum(np.bincount(self.profiles, of_sites) ** 2)
        return max(float(total + of_sites**2 @ self.fitted.noise_variances), 0)

    def simulate(self, cells: Inputs, n: int, random: np.random.Generator) -> np.ndarray:
        """Return standard normal errors, a column per simulation."""
        prior = _PriorFields(self, n, random)
        at_sites = prior(self.sites)
        per_profile = random.normal(size=(self.profiles.max() + 1, n))
        at_sites += np.sqrt(self.terms.variances[PROFILE]) * per_profile[self.profiles]
        at_sites += random.normal(size=at_sites.shape) * self.fitted.noise_variances[:, None] ** 0.5
        errors, explained = prior(cells), np.zeros(len(cells))
        for start in range(0, len(cells), _CHUNK_ROWS):
            some = errors[start : start + _CHUNK_ROWS]
            some += np.sqrt(self.own_variance) * random.standard_normal(some.shape, np.float32)
        for rows, sites, kriging, own in self._kriging(cells):
            errors[rows] -= kriging @ at_sites[sites]
            explained[rows] += own
        errors /= self._deviations(cells, explained)[:, None]
        return errors


class _PriorFields:
    """Fields with the process's prior covariance, as sums of random waves."""

    def __init__(self, errors: JointErrors, n: int, random: np.random.Generator) -> None:
        self.terms = terms = errors.terms
        sites, variances = errors.sites, terms.variances
        self.constants = random.normal(size=n)
        self.slopes = np.sqrt(variances[LINEAR]) * random.normal(size=(sites.linear.shape[1], n))
        # Each class, and one more for those without samples, is a corner of a simplex.
        self.n_classes = sites.classes.max(axis=0, initial=0) + 2
        n_axes = len(self._joint_axes(sites[:1]))
        self.draws = []
        for start in range(0, n, _FIELDS_PER_DRAW):
            in_space, space_shares = _frequencies(3, random)
            in_depth = terms.depth_rates[0] * random.standard_cauchy((_N_WAVES, 1))
            joint, joint_shares = _frequencies(n_axes, random)
            shares = np.append(variances[SPACE] * space_shares, variances[JOINT] * joint_shares)
            amplitudes = random.normal(size=(2 * _N_WAVES, min(_FIELDS_PER_DRAW, n - start)))
            amplitudes *= np.sqrt(2 * shares)[:, None]
            phases = random.uniform(0, 2 * np.pi, (2 * _N_WAVES, 1))
            self.draws.append((np.hstack([in_space, in_depth]), joint, phases, amplitudes))

    def _joint_axes(self, rows: Inputs) -> np.ndarray:
        axes, caps = self.terms.laid_out(rows)[2], self.terms.caps(rows)
        of_classes = rows.numbers.shape[1] + np.arange(len(self.n_classes))
        corners = [
            np.sqrt(cap / 2) * np.eye(count)[:, codes]
            for cap, count, codes in zip(
                caps[of_classes], self.n_classes, rows.classes.T, strict=True
            )
        ]
        return np.vstack([np.delete(axes, of_classes, axis=0), *corners])

    def __call__(self, rows: Inputs) -> np.ndarray:
        out = np.empty((len(rows), len(self.constants)), np.float32)
        for start in range(0, len(rows), _CHUNK_ROWS):
            some = rows[start : start + _CHUNK_ROWS]
            spatial, joint = np.vstack(self.terms.laid_out(some)[:2]), self._joint_axes(some)
            fields = []
            for in_space, in_joint, phases, amplitudes in self.draws:
                angles = np.vstack([in_space @ spatial, in_joint @ joint], dtype=np.float32)
                angles += phases.astype(np.float32)
                fields.append(np.cos(angles, out=angles).T @ amplitudes.astype(np.float32))
            trend = some.linear @ self.slopes + self.constants
            out[start : start + _CHUNK_ROWS] = np.hstack(fields) + trend
        return out


def _frequencies(n_axes: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Draw the waves of an exponential correlation, and each one's share of its variance.

    The long waves, which an area's mean depends on, are drawn more often and count for less.
    """
    steps = (np.arange(_N_WAVES) + random.random(_N_WAVES)) / _N_WAVES
    lengths = np.sqrt(n_axes * special.fdtri(n_axes, 1, steps**2))
    directions = random.normal(size=(_N_WAVES, n_axes))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * lengths[:, None], steps / steps.sum()
