"""Intervals, quantiles and exceedance probabilities of any fitted model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sksoil._core.parallel import by_chunk
from sksoil._core.tables import Table, take_rows
from sksoil.base import forecast, read_thresholds

_CHUNK_ROWS = 2**15  # each row takes some sixty quantiles


def predict_interval(model: Any, X: Table, coverage: float = 0.9) -> np.ndarray:
    """Return prediction limits, also from inside a Pipeline, a search or a target transformer.

    Parameters
    ----------
    model : fitted estimator
        It must end in one of sksoil's models with uncertainty, or in one that
        :func:`sksoil.base.forecast` finds it in.
    X : table of shape (n, n_features)
    coverage : float, default=0.9
        The share of new measurements that should fall between the limits.

    Returns
    -------
    ndarray of shape (n, 2)
        The lower and the upper limit. The prediction lies between them.
    """
    return forecast(model, X, uncertainty=True).interval(coverage)


def predict_quantiles(model: Any, X: Table, quantiles: ArrayLike) -> np.ndarray:
    """Return predictive quantiles of any model that :func:`predict_interval` accepts.

    Parameters
    ----------
    model : fitted estimator
    X : table of shape (n, n_features)
    quantiles : sequence of float
        Levels strictly between 0 and 1.

    Returns
    -------
    ndarray of shape (n, len(quantiles))
    """
    return forecast(model, X, uncertainty=True).at(quantiles)


def predict_exceedance(model: Any, X: Table, threshold: ArrayLike) -> np.ndarray:
    """Return the probability that a measurement is above a threshold.

    It is exact for a normal distribution, and otherwise read off the model's quantiles. A value
    that equals the threshold is not above it. See :doc:`/thresholds`.

    Parameters
    ----------
    model : fitted estimator
        Any that :func:`predict_interval` accepts.
    X : table of shape (n, n_features)
    threshold : float, or sequence of float
        In the target's unit.

    Returns
    -------
    ndarray of shape (n,), or (n, t) for t targets
        A sequence of thresholds adds a last axis.

    Examples
    --------
    >>> from sksoil import OrdinaryKriging, TransformedRegressor
    >>> from sksoil.datasets import load_meuse
    >>> meuse = load_meuse()
    >>> model = TransformedRegressor(OrdinaryKriging(), "log")
    >>> model = model.fit(meuse.samples[["x", "y"]], meuse.samples["zinc"])
    >>> predict_exceedance(model, meuse.grid[["x", "y"]], 500).mean().round(1).item()
    0.2
    """
    thresholds = read_thresholds(threshold, "threshold")
    if not thresholds:
        raise ValueError("threshold must be a number, or several; got none.")

    n_rows = np.shape(X)[0]

    def answer(part: slice) -> np.ndarray:
        rows = X if n_rows <= _CHUNK_ROWS else take_rows(X, np.arange(part.start, part.stop))
        return forecast(model, rows, uncertainty=True).above(thresholds)

    probabilities = by_chunk(answer, n_rows, _CHUNK_ROWS, 1)
    return probabilities if np.ndim(threshold) else probabilities[..., 0]
