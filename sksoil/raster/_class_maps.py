"""The maps that describe a classifier's answer."""

from typing import Any

import numpy as np
from scipy.special import entr

from sksoil._core.tables import Table, as_frame
from sksoil._core.ties import count_ties, without_ties

NOISE_PROBABILITY = 0.1  # a class counts as predicted from here on
SUMMARIES = ("ranks", "probabilities", "gap", "confusion", "entropy", "n_classes", "ties")


def summaries(
    probabilities: np.ndarray, best: np.ndarray, X: Table, classes: Any, n_ranks: int
) -> dict[str, Any]:
    """Return a function per name in `SUMMARIES`, which gives a band or a mapping of bands."""
    rows = np.arange(len(best))

    def gap() -> np.ndarray:
        others = probabilities.copy()
        others[rows, probabilities.argmax(axis=1)] = 0
        return probabilities.max(axis=1) - others.max(axis=1)

    def ranks() -> dict[str, np.ndarray]:
        bands, remaining, chosen = {}, without_ties(probabilities, as_frame(X)), best
        for rank in range(1, min(n_ranks, len(classes)) + 1):
            found = probabilities[rows, chosen]
            # A class that has no chance is not the runner-up.
            bands[f"class_{rank}"] = np.where((found > 0) | (rank == 1), chosen, np.nan)
            bands[f"rank_probability_{rank}"] = found
            remaining[rows, chosen] = -1
            chosen = remaining.argmax(axis=1)
        return bands

    return {
        "ranks": ranks,
        "probabilities": lambda: per_class("probability", probabilities, classes),
        "gap": gap,
        "confusion": lambda: 1 - gap(),
        "entropy": lambda: entr(probabilities).sum(axis=1) / np.log(2),
        "n_classes": lambda: np.sum(probabilities >= NOISE_PROBABILITY - 1e-12, axis=1),
        "ties": lambda: count_ties(probabilities) - 1,
    }


def per_class(prefix: str, values: np.ndarray, classes: Any) -> dict[str, np.ndarray]:
    """Name the columns of an (n, n_classes) array."""
    return {f"{prefix}_{label}": column for label, column in zip(classes, values.T, strict=True)}
