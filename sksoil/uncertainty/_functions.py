"""Intervals and quantiles of any fitted model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sksoil._core.tables import Table
from sksoil.base import forecast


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
        The lower and the upper limit.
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
