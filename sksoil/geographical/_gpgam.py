"""The geographical Gaussian-process GAM."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from sksoil._core.coordinates import Coords
from sksoil._core.parallel import by_chunk, in_threads, single_threaded_blas
from sksoil._core.parameters import check_choice, check_number, listing
from sksoil._core.replicates import Replicates
from sksoil._core.tables import Table
from sksoil._gp.smoothing import PenalisedFit, Products
from sksoil._gp.triangles import QuadraticForm
from sksoil.geographical._base import VaryingCoefficients
from sksoil.geographical._basis import COVARIANCES, Basis, choose_knots, shape
from sksoil.geographical._terms import Term, TermProducts, process_terms, spline_term

MAX_COLUMNS = 5000
_MGCV_KNOTS, _AUTO_KNOTS = 2000, 800
_AUTO_COVARIANCES = ("exponential", "matern52")
_AUTO_REACHES = (0.1, 0.2, 0.4, 0.8, 2.0)  # effective ranges, over the largest knot distance
_CHUNK_ROWS = 512


@dataclass(frozen=True)
class _Candidate:
    """A fit, with the covariates measured from `origin` in the standardised design."""

    origin: np.ndarray
    terms: list[Term]
    fit: PenalisedFit


class GeographicalGPGAM(VaryingCoefficients):
    """A linear model whose every coefficient is a Gaussian-process spline of location (GGP-GAM).

    By default each term gets the covariance and range that the data favour, and stays constant
    unless there is evidence that it varies. With `n_knots`, `covariance` and `range` all given, it
    is mgcv's ``y ~ s(u, v, bs="gp") + s(u, v, bs="gp", by=x1) + ...``.

    Parameters
    ----------
    n_knots : "auto", int, sequence or mapping, default="auto"
        The size of each term's basis, mgcv's `k`: at least 4, or 1 for a constant. A sequence
        starts with the intercept's; a mapping goes by covariate name and "intercept". "auto" allows
        a covariate a third of the locations, up to 80, and the intercept two thirds, up to 200, and
        leaves the rest to the smoothing. All terms together may have 5,000.
    covariance : {"auto", "spherical", "exponential", "matern32", "matern52", "matern72"}
        mgcv's `m` 1 to 5, which are accepted too. "auto" chooses exponential or Matérn 5/2.
    range : "auto", "max" or float, default="auto"
        "max" is mgcv's rule, the largest distance between knots. A number has the meaning that it
        has in :class:`~sksoil.kriging.Variogram`.
    method : {"reml", "gcv"}, default="reml"
        How the smoothing parameters are chosen. Covariances and ranges are always chosen by REML.
    power : float, default=1
        Makes the exponential covariance ``exp(-d**power)``, up to 2.
    constant : sequence of str, optional
        Terms that may not vary. Class covariates vary only if `n_knots` names them.
    include_noise : bool, default=True
        Whether uncertainty describes a new measurement, or else the smooth surface.
    coords, crs
        See :ref:`coordinates`.
    n_jobs : int, optional
        Threads.

    Attributes
    ----------
    edf_ : Series
        Effective degrees of freedom per term; 1 for a constant. The intercept's includes the one
        that mgcv lists apart.
    noise_variance_ : float
    effect_scales_ : Series
        Turns a coefficient into standard deviations of y per standard deviation of its covariate.

    Examples
    --------
    >>> from sksoil.datasets import load_meuse
    >>> meuse, columns = load_meuse(), ["x", "y", "dist"]
    >>> model = GeographicalGPGAM().fit(meuse.samples[columns], np.log(meuse.samples["zinc"]))
    >>> list(model.coefficients(meuse.grid[columns]))
    ['intercept', 'dist']
    """

    def __init__(
        self,
        n_knots: Any = "auto",
        covariance: str | int = "auto",
        range: float | str = "auto",  # noqa: A002
        method: str = "reml",
        *,
        power: float = 1.0,
        constant: Sequence[str] | None = None,
        include_noise: bool = True,
        coords: Coords = "auto",
        crs: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_knots = n_knots
        self.covariance = covariance
        self.range = range
        self.method = method
        self.power = power
        self.constant = constant
        self.include_noise = include_noise
        self.coords = coords
        self.crs = crs
        self.n_jobs = n_jobs

    def fit(self, X: Table, y: ArrayLike) -> Self:
        """Choose each term's form and smoothness, and estimate the surfaces."""
        check_choice("covariance", self.covariance, ["auto", *COVARIANCES, 1, 2, 3, 4, 5])
        check_number("range", self.range, above=0, also=("auto", "max"))
        check_choice("method", method := str(self.method).lower(), ("reml", "gcv"))
        check_number("power", self.power, above=0, at_most=2)
        points, design, values = self._read_fit(X, y)
        self.offset_ = values.mean()
        given = not any(
            isinstance(s, str) and s == "auto" for s in (self.n_knots, self.covariance, self.range)
        )
        with single_threaded_blas():
            fit = self._fit_as_given if given else self._fit_automatic
            self._keep(fit(points, design, values - self.offset_, method))
        return self

    def _fit_as_given(
        self, points: np.ndarray, design: np.ndarray, values: np.ndarray, method: str
    ) -> _Candidate:
        knots, diameter = choose_knots(points, _MGCV_KNOTS)
        [(name, variogram)] = self._shapes(diameter)
        sizes = self._set_basis(knots, variogram, interpolate=False)
        terms = [spline_term(self.basis_, size, name) for size in sizes]
        if (n_free := sum(term.n_free for term in terms)) >= len(values):
            raise ValueError(
                f"The terms have {n_free} unpenalised coefficients, too many for {len(values)} "
                'sample(s). Make some constant, or use range="auto".'
            )
        origin = self._zero()
        products = self._products(points, design - origin, values, np.ones(len(values)), sizes)
        return _Candidate(origin, terms, products.fit(terms, method, warm=False))

    def _fit_automatic(
        self, points: np.ndarray, design: np.ndarray, values: np.ndarray, method: str
    ) -> _Candidate:
        knots, diameter = choose_knots(points, _AUTO_KNOTS)
        sizes = self._set_basis(knots, shape("exponential", diameter / 2, 1), interpolate=True)
        candidates = process_terms(self.basis_, sizes, self._shapes(diameter))
        # Counted in full, replicates would pass for evidence of fine detail.
        weights = Replicates(points, design).shares

        def fit_from(origin: np.ndarray) -> _Candidate:
            products = self._products(points, design - origin, values, weights, sizes)
            terms = products.select(candidates)
            return _Candidate(origin, terms, products.fit(terms, method, warm=True))

        # A varying slope pivots about its covariate's mean or about zero; the data say which.
        fits = [fit_from(np.zeros(len(sizes)))]
        if any(len(term.mix) > 1 for term in fits[0].terms[1:]):
            fits.append(fit_from(self._zero()))
        return min(fits, key=lambda candidate: round(candidate.fit.deviance, 6))

    def _zero(self) -> np.ndarray:
        """Return where the covariates' own zeros lie in the standardised design."""
        return np.r_[0, self.design_.to_original_units[0, 1:]]

    def _shapes(self, diameter: float) -> list[tuple[str, Any]]:
        """List the covariances and ranges that the parameters leave open."""
        given = self.covariance
        name = given if isinstance(given, str) else list(COVARIANCES)[given - 1]
        shapes = []
        for covariance in _AUTO_COVARIANCES if name == "auto" else [name]:
            if self.range == "auto":
                unit = shape(covariance, 1, self.power).effective_range
                lengths = [reach * diameter / unit for reach in _AUTO_REACHES]
            else:
                lengths = [diameter if self.range == "max" else float(self.range)]
            shapes += [(covariance, shape(covariance, length, self.power)) for length in lengths]
        return shapes

    def _set_basis(self, knots: np.ndarray, variogram: Any, interpolate: bool) -> list[int]:
        """Build the basis, and return how much of it each term uses."""
        sizes = self._sizes(len(knots))
        if sum(sizes) > MAX_COLUMNS:
            raise ValueError(
                f"The terms have {sum(sizes):,} knots in all, above the limit of {MAX_COLUMNS:,}. "
                "Lower n_knots, make terms constant, or select covariates first."
            )
        self.basis_ = Basis(knots, variogram, max(sizes), interpolate)
        return [min(size, self.basis_.size) for size in sizes]

    def _sizes(self, n_sites: int) -> list[int]:
        sources = ["intercept", *self.design_.sources]
        known, classes = ["intercept", *self.encoding_.levels], self.encoding_.levels
        constant = [self.constant] if isinstance(self.constant, str) else list(self.constant or ())
        given = self.n_knots
        if isinstance(given, Mapping | pd.Series):
            given = dict(given)
        elif np.ndim(given) == 1:
            if len(given) != len(known):
                raise ValueError(
                    f"n_knots needs one count for each of {listing(known)}; got {given!r}."
                )
            given = dict(zip(known, given, strict=True))
        else:
            check_number("n_knots", given, at_least=1, integer=True, also=["auto"])
            given = (
                {} if given == "auto" else {name: given for name in known if not classes.get(name)}
            )
        if unknown := [name for name in [*given, *constant] if name not in known]:
            raise ValueError(
                f"n_knots and constant can name {listing(known)}; got {listing(unknown)}."
            )
        for name, size in given.items():
            check_number(
                f"n_knots for {name!r}", size, at_least=1 if size == 1 else 4, integer=True
            )
            if size > n_sites:
                raise ValueError(
                    f"n_knots={size} needs as many locations; got {n_sites} sample(s). Lower it."
                )

        most = max(n_sites // 3, 4)
        automatic = {
            name: 1 if classes[name] else min(most, 80, max(1600 // len(sources), 4))
            for name in classes
        }
        chosen = automatic | {"intercept": min(2 * most, 200)} | given | dict.fromkeys(constant, 1)
        return [int(chosen[source]) for source in sources]

    def _expanded(self, basis: np.ndarray, design: np.ndarray, sizes: list[int]) -> np.ndarray:
        """Multiply each covariate by its term's functions."""
        out, start = np.empty((len(basis), sum(sizes))), 0
        for column, size in zip(design.T, sizes, strict=True):
            np.multiply(basis[:, :size], column[:, None], out=out[:, start : start + size])
            start += size
        return out

    def _products(
        self,
        points: np.ndarray,
        design: np.ndarray,
        values: np.ndarray,
        weights: np.ndarray,
        sizes: list[int],
    ) -> TermProducts:
        def block(start: int) -> np.ndarray:
            rows = slice(start, start + 4 * _CHUNK_ROWS)
            roots = np.sqrt(weights[rows, None])
            basis = self.basis_(points[rows], max(sizes))
            columns = self._expanded(basis, design[rows] * roots, sizes)
            columns = np.hstack([columns, values[rows, None] * roots])
            return columns.T @ columns

        total: Any = sum(in_threads(block, range(0, len(values), 4 * _CHUNK_ROWS), self.n_jobs))
        products = Products(total[:-1, :-1], total[:-1, -1], total[-1, -1], weights.sum())
        return TermProducts(products, sizes)

    def _keep(self, candidate: _Candidate) -> None:
        """Store the chosen fit as weights on the basis."""
        fit, terms, names = candidate.fit, candidate.terms, self.design_.names
        inverse = fit.inverse()
        squares, edf = fit.residuals(inverse)
        self.noise_variance_ = float(squares / max(fit.products.n - edf.sum(), 1))
        self.origin_, self.sizes_ = candidate.origin, [len(term.mix) for term in terms]
        starts = np.cumsum([0, *self.sizes_])
        self.edf_ = pd.Series(np.add.reduceat(edf, starts[:-1]), names, name="edf")
        self.terms_ = pd.DataFrame(
            {
                "n_knots": self.sizes_,
                "covariance": [t.covariance for t in terms],
                "range": [t.range for t in terms],
            },
            names,
        )
        self.weights_ = TermProducts.mixed(terms, fit.coefficients, transposed=False)
        half = TermProducts.mixed(terms, inverse, transposed=False)
        covariance = TermProducts.mixed(terms, half.T, transposed=False)
        self.variance_ = QuadraticForm(self.noise_variance_ * covariance)
        # Detail finer than the basis is noise to a prediction, but an error in a coefficient.
        penalties = np.where(np.diff(starts) > 1, fit.penalties[starts[1:] - 1], np.inf)
        unresolved = np.array([term.unresolved for term in terms])
        self.unresolved_ = self.noise_variance_ * unresolved / penalties

    def summary(self) -> pd.DataFrame:
        """Return a row per term: its form, and its coefficient over the sampled locations.

        The columns are `edf`, `n_knots`, `covariance`, `range`, the coefficient's `min`, `median`
        and `max`, and the share of locations where it is `significant` at the 5% level.
        """
        check_is_fitted(self)
        values, variances = self._coefficients(self.basis_.knots).transpose(1, 0, 2)
        return pd.concat([self.edf_, self.terms_], axis=1).assign(
            min=values.min(axis=0),
            median=np.median(values, axis=0),
            max=values.max(axis=0),
            significant=np.mean(values**2 > 1.96**2 * variances, axis=0),
        )

    def _predict(self, points: np.ndarray, design: np.ndarray, with_variance: bool) -> np.ndarray:
        def chunk(rows: slice) -> np.ndarray:
            basis = self.basis_(points[rows], max(self.sizes_))
            columns = self._expanded(basis, design[rows] - self.origin_, self.sizes_)
            mean = columns @ self.weights_ + self.offset_
            return (
                np.column_stack([mean, self.variance_(columns)]) if with_variance else mean[:, None]
            )

        return by_chunk(chunk, len(points), _CHUNK_ROWS, self.n_jobs)

    def _coefficients(self, points: np.ndarray) -> np.ndarray:
        to_original, starts = self.design_.to_original_units, np.cumsum([0, *self.sizes_])

        def chunk(rows: slice) -> np.ndarray:
            basis = self.basis_(points[rows], max(self.sizes_))
            out = np.empty((len(basis), 2, len(self.sizes_)))
            # The intercept is the prediction where all covariates are zero.
            columns = self._expanded(basis, (to_original[0] - self.origin_)[None], self.sizes_)
            out[:, 0, 0] = columns @ self.weights_ + self.offset_
            out[:, 1, 0] = self.variance_(columns)
            for i, size in enumerate(self.sizes_[1:], 1):
                own, columns = slice(starts[i], starts[i + 1]), basis[:, :size] * to_original[i, i]
                out[:, 0, i] = columns @ self.weights_[own]
                out[:, 1, i] = self.variance_(columns, own)
            out[:, 1, 0] += (to_original[0] - self.origin_) ** 2 @ self.unresolved_
            out[:, 1, 1:] += (to_original.diagonal() ** 2 * self.unresolved_)[1:]
            return out

        return by_chunk(chunk, len(points), _CHUNK_ROWS, self.n_jobs)
