"""Choose the smoothing parameters of a penalised regression, from its cross-products alone."""

from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.linalg import lapack

_RIDGE = 1e-11  # keeps collinear unpenalised columns solvable
_LOG_SPAN = 25.0


@dataclass(frozen=True)
class Products:
    """X'X, X'y and y'y, and the number of samples."""

    gram: np.ndarray
    moments: np.ndarray
    squares: float
    n: float


def factor(gram: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """Return the lower Cholesky factor of ``gram + diag(penalties)``."""
    matrix = np.array(gram, order="F")
    matrix.flat[:: len(gram) + 1] += penalties + _RIDGE * gram.diagonal() + 1e-300
    lower, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError(
            "The model's terms are collinear. Use fewer knots or covariates."
        )
    return lower


class PenalisedFit:
    """The solution for given log smoothing parameters.

    `members[i, j]` is 1 if parameter j penalises column i. A column without any is free.
    """

    def __init__(self, products: Products, members: np.ndarray, logs: np.ndarray) -> None:
        self.products, self.members, self.logs = products, members, logs
        self.penalties = members @ np.exp(logs)
        self.lower = factor(products.gram, self.penalties)
        self.coefficients = lapack.dpotrs(self.lower, products.moments, lower=True)[0]
        explained = self.coefficients @ products.moments
        self.misfit = max(products.squares - explained, 1e-14 * products.squares, 1e-300)
        self.freedom = products.n - len(members) + members.sum()
        self.deviance = (
            self.freedom * np.log(self.misfit)
            + 2 * np.log(self.lower.diagonal()).sum()
            - members.sum(axis=0) @ logs
        )

    def inverse(self) -> np.ndarray:
        """Return the coefficients' posterior covariance, over the noise variance."""
        lower = lapack.dpotri(self.lower, lower=True)[0]
        return lower + np.tril(lower, -1).T

    def residuals(self, inverse: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the residual sum of squares, and each column's effective degrees of freedom."""
        squares = max(self.misfit - self.penalties @ self.coefficients**2, 1e-3 * self.misfit)
        return squares, 1 - self.penalties * inverse.diagonal()

    def newton_step(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient of the REML deviance, and a step that goes downhill."""
        inverse, weighted = self.inverse(), self.members * np.exp(self.logs)
        pulls = weighted * self.coefficients[:, None]
        shares, traces = self.coefficients @ pulls / self.misfit, inverse.diagonal() @ weighted
        gradient = self.freedom * shares + traces - self.members.sum(axis=0)
        hessian = np.diag(self.freedom * shares + traces) - weighted.T @ inverse**2 @ weighted
        hessian -= self.freedom * (
            2 * pulls.T @ inverse @ pulls / self.misfit + np.outer(shares, shares)
        )
        values, vectors = np.linalg.eigh(hessian)
        step = -vectors @ (vectors.T @ gradient / np.maximum(np.abs(values), 1e-8))
        # Where a penalty runs off to infinity, Newton's step is 1 however far there is to go.
        step[(np.abs(step - 1) < 0.1) & (np.abs(gradient) < 0.1)] = 4
        return gradient, step * min(1, 5 / np.abs(step).max(initial=1))

    def gcv(self) -> tuple[float, np.ndarray]:
        """Return n times the log of the GCV score, and its gradient."""
        inverse, weighted, n = self.inverse(), self.members * np.exp(self.logs), self.products.n
        squares, edf = self.residuals(inverse)
        left = max(n - edf.sum(), 1e-3)
        squares_slope = (
            2 * (inverse @ (self.penalties * self.coefficients) * self.coefficients) @ weighted
        )
        edf_slope = (inverse**2 @ self.penalties - inverse.diagonal()) @ weighted
        return n * np.log(squares / left**2), n * (squares_slope / squares + 2 * edf_slope / left)


def smooth(
    products: Products, members: np.ndarray, method: str, start: np.ndarray | None
) -> PenalisedFit:
    """Minimise the REML deviance by Newton's method, and from there the GCV score if asked."""
    sizes = members.sum(axis=0)
    typical = np.log(products.gram.diagonal() + 1e-300) @ members / sizes
    low, high = typical - _LOG_SPAN / 2, typical + _LOG_SPAN
    fit = PenalisedFit(
        products, members, np.clip(typical + 1 if start is None else start, low, high)
    )
    for _ in range(100 if len(sizes) else 0):
        gradient, step = fit.newton_step()
        if np.abs(gradient).max() < 1e-4:
            break
        trials = (
            PenalisedFit(products, members, np.clip(fit.logs + step / 2**i, low, high))
            for i in range(12)
        )
        better = next((trial for trial in trials if trial.deviance < fit.deviance - 1e-9), None)
        if better is None:
            break
        fit = better
    if method == "reml" or not len(sizes):
        return fit
    # The score is flat where REML has switched a term off, so also start from within its reach.
    results = [
        optimize.minimize(
            lambda logs: PenalisedFit(products, members, logs).gcv(),
            np.clip(logs, low, high),
            jac=True,
            bounds=np.column_stack([low, high]),
            options={"ftol": 1e-13, "gtol": 1e-5},
        )
        for logs in (np.minimum(fit.logs, typical + 4), typical)
    ]
    return PenalisedFit(products, members, min(results, key=lambda result: result.fun).x)
