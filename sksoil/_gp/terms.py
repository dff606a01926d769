"""The covariance of a process over space, depth and covariates, and the fit of its settings.

It is the sum of an exponential term in space, a joint Matérn term with one length per covariate and
one for location, a linear term, a constant, a term per profile, and noise. The spatial and the
profile term fade with the difference in depth.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize
from scipy.spatial import KDTree

from sksoil._core.geometry import compact_groups, row_ids
from sksoil._core.replicates import distinct_rows
from sksoil._gp.inverse import invert_lower
from sksoil._kernels import process
from sksoil._kernels.correlation import symmetric_product
from sksoil._kernels.process import JOINT, LINEAR, NOISE, PROFILE, SPACE

_ONE_BLOCK = 400
_ROWS_PER_PROFILE = 2
_BLOCK_SITES = 220
_MAX_BLOCKS = 16
_MAX_STEPS = 25
_NEGLIGIBLE = 0.15  # deviance gained per block in two steps
_LOCATION_SCALE = 4  # gives the survey's diagonal the span of a standardised covariate
_CLASS_GAP = 2.0  # between two classes, in deviations of a numeric covariate


Axes = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Inputs:
    """Rows as a process sees them.

    Attributes
    ----------
    places : (n, 2 or 3) locations, in diagonals of the survey
    depths : (n,) standardised depths, or zeros
    numbers, classes : the joint term's standardised covariates, and its whole class numbers
    linear : the linear term's columns, whose squares sum to about 1 in a row
    """

    places: np.ndarray
    depths: np.ndarray
    numbers: np.ndarray
    classes: np.ndarray
    linear: np.ndarray

    def __getitem__(self, rows: Any) -> "Inputs":
        return Inputs(
            self.places[rows],
            self.depths[rows],
            self.numbers[rows],
            self.classes[rows],
            self.linear[rows],
        )

    def __len__(self) -> int:
        return len(self.places)


@dataclass(frozen=True)
class Prior:
    """Normal priors on the settings' logarithms, for a target of variance 1.

    They keep a few hundred samples from overfitting a length per covariate. `variances` are those
    of the spatial, joint, linear and profile term, and of the noise; 0 leaves a term out.
    """

    smooth: bool
    variances: tuple[float, ...] = (0.25, 0.4, 0.1, 0.05, 0.25)
    variance_spreads: tuple[float, ...] = (1.5, 1.5, 1.5, 1.5, 1.5)
    range: float = 0.08
    range_spread: float = 1.2
    relevance: float = 0.7
    common_spread: float = 1.0
    own_spread: float = 0.7
    location_spread: float = 0.7

    def suited_to(self, places: np.ndarray) -> "Prior":
        """Admit the short ranges that dense or clustered samples can show."""
        distinct = distinct_rows(places)
        spacing = np.median(KDTree(distinct).query(distinct, [2])[0])
        room = np.log(max(self.range / (5 * spacing), 1))
        return replace(
            self,
            range=self.range * np.exp(-room / 2),
            range_spread=self.range_spread + room / 3,
            location_spread=self.location_spread + room / 4,
        )

    def own_spreads(self, count: int) -> np.ndarray:
        """Return the spread of each relevance. The last is the location's."""
        return np.append(np.full(count - 1, self.own_spread), self.location_spread)


@dataclass(frozen=True)
class Terms:
    """The settings of a covariance. `relevances` are of the numbers, classes and the location."""

    smooth: bool
    variances: np.ndarray
    range: float
    depth_rates: np.ndarray
    relevances: np.ndarray

    @classmethod
    def of(cls, prior: Prior, parameters: np.ndarray) -> "Terms":
        """Read parameters that count prior deviations from the prior mean."""
        own = parameters[9:]
        relevances = np.exp(prior.common_spread * parameters[8] + prior.own_spreads(len(own)) * own)
        return cls(
            smooth=prior.smooth,
            variances=np.exp(parameters[:5] * prior.variance_spreads) * prior.variances,
            range=prior.range * np.exp(prior.range_spread * parameters[5]),
            depth_rates=0.3 * np.exp(parameters[6:8]),
            relevances=relevances * prior.relevance / np.sqrt(len(own)),
        )

    def laid_out(self, inputs: Inputs, dtype: Any = float) -> Axes:
        """Return the places, depths and joint axes as the kernels take them."""
        n_places = inputs.places.shape[1]
        places = np.zeros((3, len(inputs)), dtype)
        places[:n_places] = inputs.places.T / self.range
        columns = [inputs.numbers.T, 2 * _CLASS_GAP * inputs.classes.T]
        axes = np.vstack([*columns, _LOCATION_SCALE * inputs.places.T], dtype=dtype)
        axes = np.multiply(axes, self._scales(n_places)[:, None].astype(dtype), order="C")
        return places, inputs.depths.astype(dtype), axes

    def caps(self, inputs: Inputs) -> np.ndarray:
        """Return the most that each joint axis adds to a squared distance."""
        scales = self._scales(inputs.places.shape[1])
        classes = inputs.numbers.shape[1] + np.arange(inputs.classes.shape[1])
        caps = np.full(len(scales), 1e30)
        caps[classes] = (_CLASS_GAP * scales[classes]) ** 2
        return caps

    def _scales(self, n_places: int) -> np.ndarray:
        scales = np.append(self.relevances, self.relevances[-1:].repeat(n_places - 1))
        return scales * np.sqrt(3) if self.smooth else scales

    def matrix(self, inputs: Inputs, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower triangle of the covariance without noise, and the kernel's terms."""
        matrix = self.variances[LINEAR] * gram + 1
        parts = np.empty((4, *matrix.shape))
        process.add_covariances(
            *self.laid_out(inputs),
            self.caps(inputs),
            self.smooth,
            self.variances,
            self.depth_rates,
            parts,
            matrix,
        )
        return matrix, parts


@dataclass(frozen=True)
class Observations:
    """Standardised values at sites. Each has `noise` times the common noise, plus `known`."""

    inputs: Inputs
    y: np.ndarray
    noise: np.ndarray
    known: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Observations":
        return Observations(self.inputs[rows], self.y[rows], self.noise[rows], self.known[rows])

    def noise_variances(self, terms: Terms) -> np.ndarray:
        """Return each site's whole noise variance."""
        return terms.variances[NOISE] * self.noise + self.known + 1e-6


def deviance(
    prior: Prior, terms: Terms, block: Observations, gram: np.ndarray
) -> tuple[float, np.ndarray]:
    """Return twice the negative log likelihood, and its gradient in the parameters."""
    matrix, parts = terms.matrix(block.inputs, gram)
    matrix.flat[:: len(matrix) + 1] += block.noise_variances(terms)
    log_determinant = invert_lower(matrix)
    weights = symmetric_product(matrix, block.y)
    _, depths, axes = terms.laid_out(block.inputs)
    slopes = process.covariance_slopes(
        depths,
        axes,
        terms.caps(block.inputs),
        terms.smooth,
        terms.depth_rates,
        parts,
        gram,
        matrix,
        weights,
    )
    variances = terms.variances
    by_noise = (matrix.diagonal() - weights**2) @ block.noise
    by_axis = variances[JOINT] * slopes[7:]
    n_covariates = len(terms.relevances) - 1
    gradient = np.concatenate(
        [
            prior.variance_spreads * variances * np.append(slopes[:4], by_noise),
            [prior.range_spread * variances[SPACE] * slopes[4]],
            [variances[SPACE] * slopes[5], variances[PROFILE] * slopes[6]],
            [prior.common_spread * by_axis.sum()],
            prior.own_spreads(n_covariates + 1)
            * np.append(by_axis[:n_covariates], by_axis[n_covariates:].sum()),
        ]
    )
    return weights @ block.y + log_determinant, gradient


def fit_terms(prior: Prior, sites: Observations) -> Terms:
    """Return the most probable settings. In a large survey some blocks of sites stand for all."""
    sites = sites[_thinned_profiles(sites.inputs.places)]
    # Without a joint term there are few settings, which fewer sites settle.
    most = _MAX_BLOCKS if prior.variances[JOINT] else _MAX_BLOCKS // 2
    prior = prior.suited_to(sites.inputs.places)
    blocks = [sites[rows] for rows in _blocks(sites.inputs.places, most)]
    grams = [block.inputs.linear @ block.inputs.linear.T for block in blocks]
    # The first step of the search is as long as the gradient, so that must not grow with the sites.
    size = sum(len(block.y) for block in blocks) ** 0.5

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        terms = Terms.of(prior, parameters)
        value, gradient = parameters @ parameters, 2 * parameters
        for block, gram in zip(blocks, grams, strict=True):
            own_value, own_gradient = deviance(prior, terms, block, gram)
            value += own_value
            gradient += own_gradient
        return value / size, gradient / size

    values = [np.inf] * 2

    def stop_when_flat(intermediate_result: optimize.OptimizeResult) -> None:
        values.append(size * intermediate_result.fun)
        if values[-3] - values[-1] < _NEGLIGIBLE * len(blocks):
            raise StopIteration

    start = np.zeros(10 + sites.inputs.numbers.shape[1] + sites.inputs.classes.shape[1])
    best = optimize.minimize(
        objective,
        start,
        jac=True,
        callback=stop_when_flat,
        bounds=[(-5, 5)] * len(start),
        options={"maxiter": _MAX_STEPS, "ftol": 0, "gtol": 0.5 / size},
    )
    return Terms.of(prior, best.x)


def _thinned_profiles(places: np.ndarray) -> np.ndarray:
    """Keep a few rows of each profile. The map depends on how profiles differ, not their layers."""
    order = np.random.default_rng(0).permutation(len(places))
    profiles = row_ids(places)[order]
    earlier = pd.Series(profiles).groupby(profiles).cumcount().to_numpy()
    return np.sort(order[earlier < _ROWS_PER_PROFILE])


def _blocks(places: np.ndarray, most: int) -> list[np.ndarray]:
    """Return compact blocks of sites for the short distances, and sparse ones for the long."""
    if len(places) <= _ONE_BLOCK:
        return [np.arange(len(places))]
    if len(places) <= 4 * _BLOCK_SITES:
        return compact_groups(places, 3 * _BLOCK_SITES // 2)
    dense = compact_groups(places, _BLOCK_SITES)
    chosen = np.linspace(0, len(dense) - 1, min(len(dense), most)).astype(int)
    lots = np.random.default_rng(0).permutation(len(places))[row_ids(places)]
    shuffled = np.argsort(lots, kind="stable")  # a profile's rows stay together
    blocks = [*(dense[i] for i in chosen), shuffled[:_BLOCK_SITES]]
    if len(dense) > _MAX_BLOCKS:
        middling = shuffled[_BLOCK_SITES : 9 * _BLOCK_SITES]
        blocks += compact_groups(places, _BLOCK_SITES, middling)[::3]
    return blocks
