"""Conformal limits with their finite-sample guarantee, from MAPIE."""

import numpy as np
from sklearn.dummy import DummyRegressor


def conformal_quantiles(scores: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Return quantiles of equally weighted scores. Those in the tails are order statistics."""
    from mapie.conformity_scores import AbsoluteConformityScore
    from mapie.regression import SplitConformalRegressor

    coverages = np.round(np.abs(2 * levels - 1), 12)
    quantiles = np.quantile(scores, levels)
    in_tail = coverages >= 0.5
    if in_tail.any():
        nothing = np.zeros((len(scores), 1))
        calibrator = SplitConformalRegressor(
            DummyRegressor().fit(nothing, nothing[:, 0]),
            (coverages[in_tail] - 1e-10).tolist(),  # or rounding costs MAPIE a rank
            AbsoluteConformityScore(sym=False),
        ).conformalize(nothing, scores)
        lower, upper = calibrator.predict_interval(nothing[:1])[1][0]
        quantiles[in_tail] = np.where(levels[in_tail] < 0.5, lower, upper)
    return quantiles
