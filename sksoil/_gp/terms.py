"""The covariance of a process over space, depth and covariates, and the fit of its settings.

It is the sum of an exponential term in space, a joint Matérn term with one length per covariate and
one for location, a linear term, a constant, a term per profile, and noise. The spatial and the
profile term fade with the difference in depth.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import optimize

from sksoil._core.geometry import compact_groups, row_ids
from sksoil._gp.inverse import invert_lower
from sksoil._kernels import process
from sksoil._kernels.correlation import symmetric_product
from sksoil._kernels.process import JOINT, LINEAR, NOISE, PROFILE, SPACE

_ONE_BLOCK = 400
_BLOCK_SITES = 200
_MAX_BLOCKS = 8
_MAX_STEPS = 25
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
        relevances = np.exp(prior.common_spread * parameters[8] + prior.own_spread * own)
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
        scales = np.r_[self.relevances[:-1], [self.relevances[-1]] * n_places]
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
            prior.own_spread * np.append(by_axis[:n_covariates], by_axis[n_covariates:].sum()),
        ]
    )
    return weights @ block.y + log_determinant, gradient


def fit_terms(prior: Prior, sites: Observations) -> Terms:
    """Return the most probable settings. In a large survey some blocks of sites stand for all."""
    blocks = [sites[rows] for rows in _blocks(sites.inputs.places)]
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

    start = np.zeros(10 + sites.inputs.numbers.shape[1] + sites.inputs.classes.shape[1])
    best = optimize.minimize(
        objective,
        start,
        jac=True,
        bounds=[(-5, 5)] * len(start),
        options={"maxiter": _MAX_STEPS, "ftol": 1e-9, "gtol": 0.5 / size},
    )
    return Terms.of(prior, best.x)


def _blocks(places: np.ndarray) -> list[np.ndarray]:
    """Return compact blocks of sites: dense ones for short distances, and sparse ones for long."""
    if len(places) <= _ONE_BLOCK:
        return [np.arange(len(places))]
    random = np.random.default_rng(0)
    profiles = row_ids(places)
    lots = random.random(profiles.max() + 1)[profiles]
    if len(places) <= _MAX_BLOCKS * _BLOCK_SITES:
        return compact_groups(places, 2 * _BLOCK_SITES * 4 // 5)
    blocks = []
    for share in np.geomspace(_BLOCK_SITES / len(places), 2, _MAX_BLOCKS):
        rows = np.flatnonzero(lots <= max(share, lots.min()))
        centre = places[random.choice(rows)]
        nearest = np.argsort(np.linalg.norm(places[rows] - centre, axis=1), kind="stable")
        blocks.append(rows[nearest[:_BLOCK_SITES]])
    return blocks
