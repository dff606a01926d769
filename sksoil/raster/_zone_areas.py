"""The limits of a zone's area above a threshold."""

import numpy as np
from scipy import stats

from sksoil.raster._zone_cells import ZoneCells
from sksoil.raster._zone_errors import ZoneErrors

_N_SIMULATIONS = 500


def area_limits(cells: ZoneCells, errors: ZoneErrors, coverage: float, seed: int) -> np.ndarray:
    """Return the lower and the upper limit in hectares, a row per threshold.

    The simulations say only which cells are high together. How often each cell is above a threshold
    is set by the model's own probability, so the limits agree with its map.
    """
    simulated = errors.simulate(cells, _N_SIMULATIONS, seed)
    levels = _levels(simulated, np.random.default_rng(seed))
    limits = []
    for probabilities, area in zip(cells.probabilities.T, cells.area_above, strict=True):
        is_above = levels > 1 - probabilities[:, None]
        expected = np.clip(cells.weights @ probabilities, 1e-12, 1 - 1e-12)
        unknown = cells.weights @ _shape_variances(probabilities) / errors.n_locations
        shares = _share_limits(is_above, cells, expected, unknown, coverage)
        # The nodes' expected share becomes that of all cells, while none and all stay as they are.
        lower, upper = np.interp(shares, [0, expected, 1], [0, area, cells.area])
        limits.append([min(lower, area), max(upper, area)])
    return np.array(limits)


def _levels(simulated: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Replace each value by its level among its cell's simulations, evenly spread from 0 to 1."""
    # Of equal values, as at a floor, those of the higher maps count as higher.
    simulated = simulated[:, np.argsort(simulated.mean(axis=0))]
    order = np.argsort(simulated, axis=1, kind="stable")
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.arange(order.shape[1]), axis=1)
    # Without the jitter, a probability below one in all simulations would count as none.
    return (ranks + random.random((len(ranks), 1))) / simulated.shape[1]


def _share_limits(
    is_above: np.ndarray, cells: ZoneCells, expected: float, unknown: float, coverage: float
) -> np.ndarray:
    """Return the limits of the share of a zone that is above, with a further variance `unknown`."""
    shares = cells.weights @ is_above
    shares[is_above.all(axis=0)] = 1  # whatever the rounding
    tail = (1 - coverage) / 2
    lower = np.quantile(shares, tail, method="lower")
    upper = np.quantile(shares, 1 - tail, method="higher")
    limits = np.array([lower, upper])
    if not shares.var():
        return limits
    variance = _variance_of_all_cells(shares.var(), is_above, cells) + unknown
    rescaled = expected + np.sqrt(variance / shares.var()) * (limits - expected)
    return np.where(np.isin(limits, [0, 1]), limits, rescaled.clip(0, 1))


def _variance_of_all_cells(of_nodes: float, is_above: np.ndarray, cells: ZoneCells) -> float:
    """Take out the scatter of simulating only some cells, which two halves of those show."""
    n_nodes = len(is_above)
    simulated_share = n_nodes / cells.n_cells
    signs = np.where(np.arange(n_nodes) < n_nodes / 2, 1, -1)
    scatter = (1 - simulated_share) * np.var((signs * cells.weights) @ is_above)
    return max(of_nodes - scatter, simulated_share * of_nodes)


def _shape_variances(probabilities: np.ndarray) -> np.ndarray:
    """Return the variance of being above, less the part that is linear in a normal error.

    Simulations allow for an error in the map's level, but take the shape of the distribution as
    known. This is the remainder, which n samples can only reduce n times.
    """
    density = stats.norm.pdf(stats.norm.ppf(probabilities))
    return (probabilities * (1 - probabilities) - density**2).clip(min=0)
