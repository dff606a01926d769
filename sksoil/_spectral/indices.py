"""The formulas of spectral indices."""

from collections.abc import Callable

import numpy as np

Formula = Callable[..., np.ndarray]


def _over(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide, taking a denominator that only rounding keeps from zero as zero."""
    return numerator / np.where(np.abs(denominator) < 1e-15, np.nan, denominator)


# A formula's parameters name the bands that it needs.
INDICES: dict[str, Formula] = {
    "rvi": lambda nir, red: _over(nir, red),
    "dvi": lambda nir, red: nir - red,
    "ndvi": lambda nir, red: _over(nir - red, nir + red),
    "evi": lambda nir, red, blue: _over(2.5 * (nir - red), nir + 6 * red - 7.5 * blue + 1),
    "savi": lambda nir, red: _over(1.5 * (nir - red), nir + red + 0.5),
    "msavi": lambda nir, red: (2 * nir + 1 - np.sqrt((2 * nir + 1) ** 2 - 8 * (nir - red))) / 2,
    "satvi": lambda swir1, swir2, red: _over(2 * (swir1 - red), swir1 + red + 1) - swir2 / 2,
    "sci": lambda red, green: _over(red - green, red + green),
    "sri": lambda red, green, blue: _over(red**2, blue * green**3),
    "soci": lambda blue, green, red: _over(blue, green * red),
    "brightness": lambda red, green: np.sqrt((red**2 + green**2) / 2),
    "clay": lambda swir1, swir2: _over(swir1, swir2),
    "nbr2": lambda swir1, swir2: _over(swir1 - swir2, swir1 + swir2),
}
