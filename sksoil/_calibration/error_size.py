"""A smooth model of how large errors are, from the prediction, the location and the covariates."""

import numpy as np
from scipy import linalg

from sksoil._core.geometry import compact_groups
from sksoil._gp.smoothing import Products, smooth

_ROUNDS = 3
_MAX_ROWS = 6000
_LARGEST_PULL = 5  # an error of more times the expected size counts as this
_MIN_PENALTY = 10.0  # no term may swing the size by much more than a factor of 2 on little evidence


class Bumps:
    """Smooth bumps over a survey, which fade to nothing away from the samples."""

    def __init__(self, places: np.ndarray) -> None:
        groups = compact_groups(places, max(len(places) // 24, 12))
        self.centres = np.array([places[group].mean(axis=0) for group in groups])
        gaps = np.linalg.norm(self.centres[:, None] - self.centres, axis=2)
        # Each reaches its neighbours, so that no bump stands out as a ring.
        self.widths = np.sort(gaps, axis=1)[:, :4].max(axis=1).clip(0.03) if len(gaps) > 1 else 1.0

    def __call__(self, places: np.ndarray) -> np.ndarray:
        squares = np.zeros((len(self.centres), len(places)), np.float32)
        for along, centres in zip(places.T.astype(np.float32), self.centres.T, strict=True):
            gaps = along - centres[:, None].astype(np.float32)
            squares += gaps * gaps
        squares *= np.float32(-1 / np.reshape(self.widths, (-1, 1)) ** 2)
        return np.exp(squares.clip(-30, out=squares), out=squares).T


class ErrorSize:
    """The logarithm of the mean absolute error, as a sum of shrunken terms.

    Attributes
    ----------
    held_out : the size for each error, from a fit without its fold
    """

    def __init__(
        self, terms: list[np.ndarray], sizes: np.ndarray, weights: np.ndarray, folds: np.ndarray
    ) -> None:
        design = np.hstack([np.ones((len(sizes), 1)), *terms])
        widths = [1, *(term.shape[1] for term in terms)]
        members = np.eye(len(widths))[:, 1:].repeat(widths, axis=0)
        some = slice(None, None, -(-len(sizes) // _MAX_ROWS))
        rows, own_sizes, weights = (
            design[some],
            sizes[some],
            weights[some],
        )
        weighted = rows * weights[:, None]
        gram = weighted.T @ rows
        varies = np.ptp(rows, axis=0) > 1e-6  # a constant term has no penalty to estimate
        members = members[:, members[varies].any(axis=0)]
        unused = np.diag(~varies & (np.arange(len(varies)) > 0))
        gram = gram + unused
        logs = np.full(len(rows), np.log(np.average(own_sizes, weights=weights)))
        start = None
        for _ in range(_ROUNDS):  # as in a generalised linear model with a logarithmic link
            working = logs + np.minimum(own_sizes / np.exp(logs), _LARGEST_PULL) - 1
            products = Products(gram, working @ weighted, weights @ working**2, weights.sum())
            start = smooth(products, members, "reml", start).logs
            ridge = np.diag(members @ np.maximum(np.exp(start), _MIN_PENALTY))
            coefficients = linalg.solve(gram + ridge, products.moments, assume_a="pos")
            logs = rows @ coefficients
        self.intercept, *self.coefficients = np.split(coefficients, np.cumsum(widths)[:-1])
        self.held_out = np.exp(design @ coefficients)
        for fold in np.unique(folds):
            out = folds[some] == fold
            if 0 < out.sum() < len(out):
                others = gram - weighted[out].T @ rows[out] + ridge
                without = np.linalg.solve(others, products.moments - working[out] @ weighted[out])
                self.held_out[folds == fold] = np.exp(design[folds == fold] @ without)

    def __call__(self, terms: list[np.ndarray]) -> np.ndarray:
        logs = self.intercept
        for term, coefficients in zip(terms, self.coefficients, strict=True):
            logs = logs + np.einsum("ij,j->i", term, coefficients)
        return np.exp(logs)
