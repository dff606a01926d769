"""The limits of a zone's area above a threshold."""

import numpy as np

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
        shares = _share_limits(is_above, probabilities, cells, coverage)
        # The nodes' expected share becomes that of all cells, while none and all stay as they are.
        at_nodes = np.clip(cells.weights @ probabilities, 1e-12, 1 - 1e-12)
        lower, upper = np.interp(shares, [0, at_nodes, 1], [0, area, cells.area])
        limits.append([min(lower, area), max(upper, area)])
    return np.array(limits)


def _levels(simulated: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Replace each value by its level among its cell's simulations, evenly spread from 0 to 1."""
    # Of equal values, as at a floor, those of the higher maps count as higher.
    simulated = simulated[:, np.argsort(simulated.mean(axis=0))]
    ranks = np.argsort(np.argsort(simulated, axis=1, kind="stable"), axis=1)
    # Without the jitter, a probability below one in all simulations would count as none.
    return (ranks + random.random((len(ranks), 1))) / simulated.shape[1]


def _share_limits(
    is_above: np.ndarray, probabilities: np.ndarray, cells: ZoneCells, coverage: float
) -> np.ndarray:
    """Return the limits of the share of a zone that is above a threshold."""
    weights = cells.weights
    shares = weights @ is_above
    shares[is_above.all(axis=0)] = 1  # whatever the rounding
    tail = (1 - coverage) / 2
    limits = np.array(
        [np.quantile(shares, tail, method="lower"), np.quantile(shares, 1 - tail, method="higher")]
    )
    simulated_share = len(weights) / cells.n_cells
    if simulated_share == 1 or not shares.var():
        return limits
    # The nodes' share varies more than that of all cells. The gap between two halves of the nodes
    # shows by how much.
    signs = np.where(np.arange(len(weights)) < len(weights) / 2, 1, -1)
    excess = (1 - simulated_share) * np.var((signs * weights) @ is_above)
    narrowing = np.sqrt(max(1 - excess / shares.var(), simulated_share))
    expected = weights @ probabilities
    narrowed = expected + narrowing * (limits - expected)
    return np.where(np.isin(limits, [0, 1]), limits, narrowed)
