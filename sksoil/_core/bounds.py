"""The values that a target can take."""

from typing import Any

import numpy as np


def read_bounds(
    bounds: Any, target: np.ndarray, *, refuse_outside: bool = True
) -> tuple[float, float]:
    """Return the lowest and the highest value that a target can take."""
    if isinstance(bounds, str) and bounds == "auto":
        return 0.0 if target.min() >= 0 else -np.inf, np.inf
    pair: Any = (None, None) if bounds is None else bounds
    if np.shape(pair) != (2,):
        raise ValueError(
            f'bounds must be "auto", None, or a pair such as (0, 100); got {bounds!r}.'
        )
    low, high = -np.inf if pair[0] is None else pair[0], np.inf if pair[1] is None else pair[1]
    if refuse_outside and (target.min() < low or target.max() > high):
        raise ValueError(
            f"y runs from {target.min():g} to {target.max():g}, outside bounds={bounds!r}."
        )
    return low, high
