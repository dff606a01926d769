"""Semivariances by class of distance and direction."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksoil._core.geometry import diagonal
from sksoil._kernels.pairs import bin_pairs

_MAX_PAIRS = 50_000_000


def semivariances(
    points: np.ndarray,
    values: np.ndarray,
    *,
    n_lags: int = 15,
    max_distance: float | None = None,
    directions: ArrayLike | None = None,
    tolerance: float | None = None,
    estimator: str = "classical",
) -> pd.DataFrame:
    """Compute the empirical variogram of checked, local points."""
    angles = np.atleast_1d(np.asarray(0 if directions is None else directions, dtype=float))
    tolerance = tolerance or (90 / len(angles) if len(angles) > 1 else 22.5)
    n_anchors = min(len(points), 2 * _MAX_PAIRS // len(points))
    sums = bin_pairs(
        np.ascontiguousarray(points.T),
        np.array(values),
        np.linspace(0, len(points) - 1, n_anchors).round().astype(np.intp),
        float(max_distance or diagonal(points) / 3),
        n_lags,
        np.column_stack([np.sin(np.radians(angles)), np.cos(np.radians(angles))]),
        0.0 if directions is None else np.cos(np.radians(tolerance)),
    ).reshape(-1, 4)
    filled = sums[:, 0] > 0
    counts, distances, squares, roots = sums[filled].T
    if estimator == "robust":
        semivariance = (roots / counts) ** 4 / (0.457 + 0.494 / counts) / 2
    else:
        semivariance = squares / counts / 2
    table = pd.DataFrame(
        {
            "distance": distances / counts,
            "semivariance": semivariance,
            "n_pairs": counts.astype(int),
        }
    )
    return table if directions is None else table.assign(direction=angles.repeat(n_lags)[filled])
