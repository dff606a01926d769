"""The terms of a GGP-GAM: which prior each coefficient surface gets."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from sksoil._gp.smoothing import PenalisedFit, Products, factor, smooth
from sksoil._gp.variogram import Variogram
from sksoil.geographical._basis import Basis, correlations

_PASSES = 3
_LOG_PENALTIES = np.arange(-16, 5, 0.25)  # relative to the largest eigenvalue of a term


@dataclass(frozen=True)
class Term:
    """A surface whose weights on the basis are ``mix @ b``, with b penalised from `n_free` on."""

    mix: np.ndarray
    n_free: int
    covariance: str | None = None
    range: float = np.nan
    unresolved: float = 0.0  # the process's variance that is finer than the basis, per unit of b's
    log_penalty: float = 0.0


CONSTANT = Term(np.ones((1, 1)), 1)


def spline_term(basis: Basis, size: int, covariance: str) -> Term:
    """Return mgcv's smooth: a free plane, and penalised eigenfunctions."""
    if size == 1:
        return CONSTANT
    return Term(basis.originals[:size, :size], basis.n_plane, covariance, basis.variogram.range)


def process_terms(
    basis: Basis, sizes: list[int], shapes: list[tuple[str, Variogram]]
) -> dict[int, list[Term]]:
    """Return, per size, a free constant plus each Gaussian process as the basis can show it."""
    terms: dict[int, list[Term]] = {size: [] for size in sizes}
    for name, variogram in shapes:
        varying = basis.at_knots[:, 1:]
        process = correlations(variogram, basis.knots, basis.knots)
        prior, variance = varying.T @ process @ varying, process.size - process.sum()
        # The leading part of a Cholesky factor is the factor of the leading part.
        root = factor(prior / prior.trace(), np.full(len(prior), 1e-13))
        for size in terms.keys() - {1}:
            mix = linalg.block_diag(1, root[: size - 1, : size - 1])
            unresolved = (variance - prior.diagonal()[: size - 1].sum()) / prior.trace()
            terms[size].append(Term(mix, 1, name, variogram.range, max(unresolved, 0)))
    return terms


class TermProducts:
    """The cross-products of each covariate times the basis, which all choices of terms share."""

    def __init__(self, products: Products, sizes: list[int]) -> None:
        self.products, self.sizes = products, sizes
        self.starts = np.cumsum([0, *sizes])

    def _columns(self, terms: list[Term]) -> np.ndarray:
        return np.concatenate(
            [start + np.arange(len(t.mix)) for start, t in zip(self.starts, terms, strict=False)]
        )

    @staticmethod
    def mixed(terms: list[Term], matrix: np.ndarray, transposed: bool = True) -> np.ndarray:
        """Multiply a matrix from the left by the terms' block-diagonal mix, or its transpose."""
        out, start = np.array(matrix), 0
        for term in terms:
            rows = slice(start, start + len(term.mix))
            if term is not CONSTANT:
                out[rows] = (term.mix.T if transposed else term.mix) @ out[rows]
            start = rows.stop
        return out

    def _system(self, terms: list[Term]) -> tuple[Products, np.ndarray]:
        """Return the products of the terms' own columns, and which term penalises each column."""
        columns = self._columns(terms)
        gram = self.mixed(terms, self.mixed(terms, self.products.gram[columns][:, columns]).T)
        owners = np.concatenate(
            [np.where(np.arange(len(t.mix)) < t.n_free, -1, i) for i, t in enumerate(terms)]
        )
        moments = self.mixed(terms, self.products.moments[columns])
        return replace(self.products, gram=gram, moments=moments), owners

    def fit(self, terms: list[Term], method: str, warm: bool) -> PenalisedFit:
        """Optimise all smoothing parameters together, with `warm` from the terms' own."""
        products, owners = self._system(terms)
        varying = np.unique(owners[owners >= 0])
        start = np.array([terms[i].log_penalty for i in varying]) if warm else None
        return smooth(products, (owners[:, None] == varying).astype(float), method, start)

    def select(self, candidates: dict[int, list[Term]]) -> list[Term]:
        """Give each term in turn its most likely process, or none, given all the others."""
        terms = [CONSTANT] * len(self.sizes)
        free = [i for i, size in enumerate(self.sizes) if size > 1]
        evidence = 2 * np.log(len(free) + 1)  # the more terms are tried, the more pass by chance
        system = None
        for _ in range(_PASSES):
            before = [(term.covariance, term.range) for term in terms]
            for i in free:
                if terms[i] is not CONSTANT or system is None:
                    terms[i] = CONSTANT
                    products, owners = self._system(terms)
                    logs = np.array([*(term.log_penalty for term in terms), -np.inf])
                    lower = factor(products.gram, np.exp(logs[owners]))
                    system = lower, linalg.solve_triangular(lower, products.moments, lower=True)
                gain, best = self._best_process(i, terms, *system, candidates[self.sizes[i]])
                if gain > evidence:
                    terms[i], system = best, None
            if before == [(term.covariance, term.range) for term in terms]:
                break
        return terms

    def _best_process(
        self,
        i: int,
        terms: list[Term],
        lower: np.ndarray,
        white_y: np.ndarray,
        candidates: list[Term],
    ) -> tuple[float, Term]:
        """Return the largest drop in REML deviance from letting the constant term i vary."""
        products, own = self.products, slice(self.starts[i] + 1, self.starts[i + 1])
        shared = self.mixed(terms, products.gram[self._columns(terms), own])
        white = linalg.solve_triangular(lower, shared, lower=True, check_finite=False)
        gram = products.gram[own, own] - white.T @ white
        moments = products.moments[own] - white.T @ white_y
        misfit, best = products.squares - white_y @ white_y, (0.0, CONSTANT)
        if misfit <= 1e-9 * products.squares:
            return best
        for term in candidates:
            root = term.mix[1:, 1:]
            values, vectors = np.linalg.eigh(root.T @ gram @ root)
            values = np.maximum(values, 0)
            if values[-1] < 1e-9 * products.n:
                continue
            penalties = values[-1] * np.exp(_LOG_PENALTIES)[:, None]
            explained = np.sum((moments @ root @ vectors) ** 2 / (values + penalties), axis=1)
            gains = -(products.n - len(terms)) * np.log(np.maximum(1 - explained / misfit, 1e-12))
            gains -= np.log1p(values / penalties).sum(axis=1)
            if gains.max() > best[0] + 1e-6:
                best = gains.max(), replace(term, log_penalty=np.log(penalties[gains.argmax(), 0]))
        return best
