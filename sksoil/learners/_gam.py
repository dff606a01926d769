"""Generalised additive models, on pyGAM."""

from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.interpolate import BSpline
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from sksoil._core.encoding import Levels
from sksoil._core.optional import require
from sksoil._core.parallel import by_chunk, single_threaded_blas
from sksoil._core.parameters import check_choice, check_number
from sksoil._core.tables import Label, Table
from sksoil._gp.smoothing import PenalisedFit, Products, smooth
from sksoil._gp.triangles import QuadraticForm
from sksoil.base import Forecast, GaussianMixin
from sksoil.learners._base import Learner, Scaling, without_replicates

MAX_DESIGN = 50_000_000
_MIN_SPLINES = 5


@dataclass(frozen=True)
class _Term:
    """One covariate's effect: a cubic spline, a slope if `size` is 1, or a value per class."""

    name: Label
    columns: slice  # of the encoded table
    levels: Levels | None
    low: float
    high: float
    size: int

    def value(self, encoded: np.ndarray) -> np.ndarray:
        """Return the column that pyGAM gets: class numbers, or values from 0 to 1."""
        if self.levels is not None:
            return encoded[:, self.columns].argmax(axis=1)
        return (encoded[:, self.columns.start] - self.low) / (self.high - self.low)

    def for_pygam(self, pygam: Any, feature: int, smoothing: float) -> Any:
        if self.levels is not None:
            return pygam.f(feature, lam=smoothing, penalties="l2")
        if self.size == 1:
            return pygam.l(feature, lam=smoothing, penalties="l2")
        # A faint ridge on top of the curvature lets strong smoothing remove the line as well.
        ridge = 0.1 * (4.7 / self.size) ** 4
        return pygam.s(
            feature, self.size, lam=[smoothing, ridge * smoothing], penalties=["derivative", "l2"]
        )

    def __call__(self, encoded: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return pyGAM's basis times coefficients, without its slow recursion."""
        if self.levels is not None:
            return encoded[:, self.columns] @ coefficients
        value = self.value(encoded)
        if self.size == 1:
            return value[:, None] * coefficients
        spline = BSpline(np.arange(-3, self.size + 1) / (self.size - 3), coefficients, 3)
        inside = value.clip(0, 1)
        found, beyond = spline(inside), np.flatnonzero(value != inside)
        found[beyond] += (value - inside)[beyond, None] * spline(inside[beyond], 1)
        return found


@dataclass
class _LibraryModel:
    """The same model as pyGAM's own object. Its slow fit is made on first use, and never stored."""

    terms: list[_Term]
    smoothing: np.ndarray
    features: np.ndarray
    target: np.ndarray

    def __reduce__(self) -> tuple:
        return _LibraryModel, (self.terms, self.smoothing, self.features, self.target)

    @cached_property
    def fitted(self) -> Any:
        pygam = require("pygam", "gam")
        terms = [term.for_pygam(pygam, i, self.smoothing[i]) for i, term in enumerate(self.terms)]
        model = pygam.LinearGAM(pygam.terms.TermList(*terms), callbacks=[])
        # Of a perfect fit, its statistics divide by zero, and it prints a complaint.
        quiet = nullcontext() if self.target.any() else redirect_stdout(None)
        with np.errstate(all="ignore"), quiet:
            return model.fit(self.features, self.target)


class GAMRegressor(GaussianMixin, Learner):
    """A sum of one smooth effect per column, from pyGAM's terms. It needs the extra `gam`.

    A numeric column gets a penalised cubic spline, which continues as a line beyond the samples,
    and a class column a shrunken value per class. Each term has its own smoothing parameter, and
    one without an effect shrinks to nothing. Intervals use the Bayesian covariance.

    Parameters
    ----------
    n_splines : int, default=10
        Per column. There are fewer, or only a slope, if the column has few values or there would
        be more coefficients than samples.
    smoothing : {"reml", "gcv"} or float, default="reml"
        The criterion that chooses the smoothing parameters, or pyGAM's `lam` for all terms.
    include_noise : bool, default=True
        Whether uncertainty describes a new measurement, or else only the curves' error.
    n_jobs : int, optional
        Threads for prediction.

    Attributes
    ----------
    gam_ : pygam.LinearGAM
        The same model, of the standardised target and each column scaled from 0 to 1. pyGAM
        fits it when it is first read; predictions do not need it.
    edf_, smoothing_ : Series
        Each term's effective degrees of freedom, and its `lam`.
    noise_variance_ : float
    """

    def __init__(
        self,
        n_splines: int = 10,
        smoothing: str | float = "reml",
        *,
        include_noise: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.n_splines = n_splines
        self.smoothing = smoothing
        self.include_noise = include_noise
        self.n_jobs = n_jobs

    def fit(self, X: Table, y: ArrayLike) -> Self:
        """Build the terms, choose their smoothing, and fit."""
        pygam = require("pygam", "gam")
        check_number("n_splines", self.n_splines, at_least=_MIN_SPLINES, integer=True)
        check_number("smoothing", self.smoothing, above=0, also=("reml", "gcv"))
        frame, target = self._read_fit(X, y, at_least=3)
        encoded, target, within = without_replicates(
            frame, self.encoding_.complete_matrix(frame), target
        )
        self.terms_, self.target_scaling_ = self._terms(encoded), Scaling.of(target)
        target, names = self.target_scaling_(target), [term.name for term in self.terms_]
        features = np.column_stack([term.value(encoded) for term in self.terms_])
        design = self._design(encoded)
        self.column_means_ = design.mean(axis=0)

        # In these coordinates every penalty is a plain ridge, and the intercept has none.
        penalties = [
            term.for_pygam(pygam, i, 1.0).compile(features).build_penalties().toarray()
            for i, term in enumerate(self.terms_)
        ]
        roots = linalg.block_diag(*(np.linalg.inv(linalg.cholesky(p)) for p in penalties), 1)
        members = np.eye(len(names) + 1)[:, :-1].repeat([*map(len, penalties), 1], axis=0)
        white = design @ roots
        products = Products(white.T @ white, target @ white, target @ target, len(target))
        with single_threaded_blas():
            if isinstance(self.smoothing, str):
                fit = smooth(products, members, self.smoothing, None)
            else:
                fit = PenalisedFit(products, members, np.full(len(names), np.log(self.smoothing)))
        self.coefficients_ = roots @ fit.coefficients
        self.smoothing_ = pd.Series(np.exp(fit.logs), names)
        self.library_model_ = _LibraryModel(self.terms_, np.exp(fit.logs), features, target)
        inverse = fit.inverse()
        squares, edf = fit.residuals(inverse)
        self.edf_ = pd.Series(edf @ members, names)
        self.noise_variance_ = float(
            self.target_scaling_.scale**2 * squares / max(len(target) - edf.sum(), 1)
        )
        self.covariance_ = self.noise_variance_ * roots @ inverse @ roots.T
        self.noise_variance_ += within
        return self

    @property
    def gam_(self) -> Any:
        """The same model as a fitted `pygam.LinearGAM`."""
        return self.library_model_.fitted

    def _terms(self, encoded: np.ndarray) -> list[_Term]:
        terms, n_values, start = [], {}, 0
        for name, levels in self.encoding_.levels.items():
            width = 1 if levels is None else len(levels.sampled)
            values = np.unique(encoded[:, start])
            if len(values) > 1:
                terms.append(
                    _Term(name, slice(start, start + width), levels, values[0], values[-1], width)
                )
                n_values[name] = len(values) if levels is None else 0
            start += width
        # pyGAM's solution is wrong once there are more coefficients than samples.
        most = min(len(encoded), MAX_DESIGN // len(encoded))
        spare = most - 1 - sum(term.size for term in terms)
        if spare < 0 or not terms:
            raise ValueError(
                f"A GAM of {len(encoded):,} sample(s) takes 1 to {most - 1:,} varying columns and "
                f"classes; got {most - 1 - spare:,}. Select some, as with CorrelationSelector."
            )
        n_curves = sum(count >= _MIN_SPLINES for count in n_values.values())
        size = min(self.n_splines, 1 + spare // max(n_curves, 1))
        sizes = [min(size, n_values[term.name]) for term in terms]
        return [
            replace(term, size=size) if size >= _MIN_SPLINES else term
            for term, size in zip(terms, sizes, strict=True)
        ]

    def _design(self, encoded: np.ndarray) -> np.ndarray:
        bases = (term(encoded, np.eye(term.size)) for term in self.terms_)
        return np.column_stack([*bases, np.ones(len(encoded))])

    def _spans(self) -> dict[Label, tuple[_Term, slice]]:
        ends = np.cumsum([term.size for term in self.terms_])
        return {
            term.name: (term, slice(end - term.size, end))
            for term, end in zip(self.terms_, ends, strict=True)
        }

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X."""
        frame = self._read(X)
        encoded, coefficients = self.encoding_.complete_matrix(frame), self.coefficients_
        variance = QuadraticForm(self.covariance_) if uncertainty else None

        def solve(rows: slice) -> np.ndarray:
            if variance is not None:
                design = self._design(encoded[rows])
                return np.column_stack([design @ coefficients, variance(design)])
            effects = (t(encoded[rows], coefficients[at, None]) for t, at in self._spans().values())
            return sum(effects, coefficients[-1])

        found = by_chunk(solve, len(encoded), 2**12 if uncertainty else 2**15, self.n_jobs)
        noise = self.noise_variance_ if self.include_noise else 0
        std = np.sqrt(np.maximum(found[:, 1], 0) + noise) if uncertainty else None
        return Forecast.gaussian(self.target_scaling_.undo(found[:, 0]), std)

    def partial_effect(self, column: Label, coverage: float = 0.95) -> pd.DataFrame:
        """Return one column's `effect` with its `lower` and `upper` limit, indexed by its values.

        The effect is in the target's unit, and averages 0 over the samples.
        """
        check_is_fitted(self)
        check_choice("column", column, self._spans())
        check_number("coverage", coverage, above=0, below=1)
        term, span = self._spans()[column]
        values = (
            np.linspace(term.low, term.high, 100) if term.levels is None else term.levels.sampled
        )
        encoded = np.zeros((len(values), term.columns.stop))
        encoded[:, term.columns] = values[:, None] if term.levels is None else np.eye(term.size)
        basis = term(encoded, np.eye(term.size)) - self.column_means_[span]
        effect = self.target_scaling_.scale * basis @ self.coefficients_[span]
        margin = ndtri((1 + coverage) / 2) * np.sqrt(
            np.maximum(QuadraticForm(self.covariance_)(basis, span), 0)
        )
        return pd.DataFrame(
            {"effect": effect, "lower": effect - margin, "upper": effect + margin},
            pd.Index(values, name=column),
        )
