"""The default model."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from operator import attrgetter
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_random_state, gen_batches

from sksoil._calibration.limits import Calibration, Distribution, Situation
from sksoil._calibration.novelty import Novelty
from sksoil._core.bounds import read_bounds
from sksoil._core.coordinates import Coords
from sksoil._core.depths import depth_column, read_depths
from sksoil._core.folds import deal
from sksoil._core.geometry import ScaledFrame
from sksoil._core.outliers import gross_errors
from sksoil._core.parallel import by_chunk, in_threads, single_threaded_blas
from sksoil._core.records import joined
from sksoil._core.tables import Table, read_error_variance, read_flags
from sksoil._gp.features import Features, Rows
from sksoil._gp.joint_errors import JointErrors
from sksoil._gp.simulation import check_simulation_size
from sksoil._gp.terms import Prior
from sksoil._gp.variogram import Variogram
from sksoil.base import (
    Description,
    Forecast,
    GroupsMixin,
    QuantileMixin,
    Samples,
    SpatialMixin,
    WeightsMixin,
)
from sksoil.learners._censoring import below_limits
from sksoil.learners._members import Process, Training, Trees
from sksoil.learners._scale import DepthAxis
from sksoil.model_selection import KNNDM

_MIN_LOCATIONS = 4
_MEMBERS = ("joint process", "additive process", "extra trees")
_ROUGH = Prior(smooth=False, variances=(0.2, 1, 0.1, 0.05, 0.1), relevance=0.35)
_LINEAR = Prior(True, (0.15, 0, 0.6, 0.03, 0.25), variance_spreads=(1.5, 1, 2, 1.5, 1.5))
_SPECTRAL = Prior(True, (0.15, 0.3, 0.4, 0.03, 0.2), variance_spreads=(1.5, 1.5, 2, 1.5, 1.5))
# The members' prior weights, and the number of held-out errors that those count as.
_PRIOR_WEIGHTS = np.array([0.35, 0.3, 0.35]), 150
_WIDE_PRIOR_WEIGHTS = np.array([0.15, 0.6, 0.25]), 20


class SoilRegressor(
    SpatialMixin, QuantileMixin, GroupsMixin, WeightsMixin, RegressorMixin, BaseEstimator
):
    """A blend that needs no tuning, with calibrated intervals. Start with this.

    It averages two Gaussian processes over space, depth and covariates, and trees that also see the
    location. The weights start at fixed values and move as far as the held-out errors support.
    Gross errors are left out. See :doc:`/default-model`.

    Parameters
    ----------
    depth : str or int, optional
        The column of mid-depths, for one model of all depths.
    domain : table of locations, optional
        Where the map will be used; by default the samples' convex hull. If its cells are further
        from the samples than those are from each other, whole clusters are held out too.
    bounds : "auto", (float, float) or None, default="auto"
        The possible values, such as (0, 100). "auto" allows nothing negative if no sample is.
    drop_outliers : bool, default=True
        Whether to look for gross errors.
    coords, crs
        See :ref:`coordinates`.
    random_state : int, RandomState or None
    n_jobs : int, optional
        Threads.

    Attributes
    ----------
    outliers_ : ndarray of int
        The positions in X of the samples that were left out as gross errors.
    summary_ : DataFrame
        Each member's `weight` and held-out `rmse`, and the blend's. The members' settings saw all
        samples, so report the error that :func:`~sksoil.model_selection.evaluate` measures.
    variogram_ : Variogram
    residuals_ : ndarray
        What a linear trend in the covariates leaves of the samples that were used, and its
        variogram.

    Examples
    --------
    >>> from sksoil.datasets import load_meuse
    >>> meuse, columns = load_meuse(), ["x", "y", "dist", "soil", "ffreq"]
    >>> model = SoilRegressor(random_state=0).fit(meuse.samples[columns], meuse.samples["zinc"])
    >>> model.predict_interval(meuse.grid[columns]).shape
    (3103, 2)
    """

    def __init__(
        self,
        *,
        depth: Any = None,
        domain: Table = None,
        bounds: Any = "auto",
        drop_outliers: bool = True,
        coords: Coords = "auto",
        crs: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.depth = depth
        self.domain = domain
        self.bounds = bounds
        self.drop_outliers = drop_outliers
        self.coords = coords
        self.crs = crs
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        error_variance: ArrayLike | None = None,
        censored: ArrayLike | None = None,
    ) -> Self:
        """Fit, weigh and calibrate the members.

        Parameters
        ----------
        X : table with coordinate and covariate columns
        y : array-like of shape (n,)
        groups : array-like of shape (n,), optional
            Rows to hold out together, beside those of one location.
        sample_weight : array-like of shape (n,), optional
            Only their ratios count. A row of weight 0 is left out.
        error_variance : float or array-like of shape (n,), optional
            Each sample's known measurement-error variance. It lowers that sample's weight, and is
            not part of the limits.
        censored : array-like of bool, shape (n,), optional
            Where it is true, y is a detection limit, and the value lies below it.

        Returns
        -------
        self
        """
        samples = Samples.read(
            X, y, groups=groups, sample_weight=sample_weight, coords=self.coords, crs=self.crs
        )
        errors = read_error_variance(error_variance, samples.n_read)
        errors = np.zeros(samples.n_read) if errors is None else errors
        flags = read_flags("censored", censored, samples.n_read)
        samples = self._without_outliers(samples, flags[samples.positions])
        errors, flags = errors[samples.positions], flags[samples.positions]
        frame, locations = self.locate_samples(samples.X)
        self.bounds_ = read_bounds(self.bounds, samples.y)
        bundles = samples.bundles()
        if bundles.max() + 1 < _MIN_LOCATIONS:
            raise ValueError(
                f"SoilRegressor needs {_MIN_LOCATIONS} separate locations or groups; got "
                f"{bundles.max() + 1} in {len(bundles)} sample(s)."
            )
        covariates = self.coordinates_.covariates(frame)
        if self.depth is not None:
            self.depth_axis_ = DepthAxis(read_depths(frame, self.depth))
            covariates = covariates.drop(columns=depth_column(frame, self.depth))
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        weights = np.ones(len(samples)) if samples.weights is None else samples.weights

        with single_threaded_blas():
            self.features_ = Features(covariates, locations)
            self.encoding_ = self.features_.encoding
            rows = self._rows(frame, locations)
            target, drawn = _with_non_detects(samples.y, flags, rows, seed)
            self.samples_ = replace(samples, y=target)
            folds = self._cluster_folds(frame, bundles, seed)
            data = Training(rows, target, weights / weights.mean(), errors, bundles, folds, seed)
            self._fit_members(data)
            self._summarise_residuals(data)
            self._calibrate(data, drawn)
        return self

    def _without_outliers(self, samples: Samples, censored: np.ndarray) -> Samples:
        frame, locations = self.locate_samples(samples.X)
        found = np.zeros(len(samples), dtype=bool)
        if self.drop_outliers:
            depths = None if self.depth is None else read_depths(frame, self.depth)
            places = ScaledFrame.around(locations)(locations)
            found = gross_errors(samples.y, places, depths) & ~censored
        self.outliers_ = samples.positions[found]
        return samples.take(np.flatnonzero(~found)) if found.any() else samples

    def _cluster_folds(self, frame: pd.DataFrame, bundles: np.ndarray, seed: int) -> Any:
        splitter = KNNDM(self.domain, coords=self.coords, crs=self.crs, random_state=seed)
        return splitter.cluster_folds(frame, bundles)

    def _rows(self, frame: pd.DataFrame, locations: np.ndarray) -> Rows:
        if self.depth is None:
            return self.features_(frame, locations, None)
        return self.features_(frame, locations, self.depth_axis_(read_depths(frame, self.depth)))

    def _fit_members(self, data: Training) -> None:
        wide = self.features_.is_wide
        second = (_SPECTRAL, attrgetter("by_value")) if wide else (_LINEAR, attrgetter("additive"))
        recipes = [
            lambda: Process(data, _ROUGH, attrgetter("by_rank")),
            lambda: Process(data, *second),
            lambda: Trees(data),
        ]
        self.members_: list[Any] = list(in_threads(lambda fit: fit(), recipes, self.n_jobs))
        self.scale_ = data.scale(may_root=False)
        errors = np.stack([member.held_out - data.y for member in self.members_], axis=-1)
        # Each depth, and each location, has the same say.
        say = np.sqrt(data.trust / np.bincount(data.bundles)[data.bundles] / len(errors))
        standard = errors * (say / self.scale_.spread(data.rows.depths))[:, None]
        prior = _WIDE_PRIOR_WEIGHTS if wide else _PRIOR_WEIGHTS
        self.weights_ = _weights(np.vstack(standard), data.bundles.max() + 1, *prior)
        errors = np.column_stack([errors[-1], errors[-1] @ self.weights_])
        rmse = np.sqrt(np.average(errors**2, axis=0, weights=data.weights))
        self.summary_ = pd.DataFrame(
            {"weight": [*self.weights_, 1], "rmse": rmse},
            pd.Index([*_MEMBERS, "blend"], name="member"),
        )

    def _calibrate(self, data: Training, observed: np.ndarray) -> None:
        blend = np.stack([member.held_out for member in self.members_], axis=-1) @ self.weights_
        errors = observed - blend
        if data.error_variances.any():  # the limits are for a sample without a stated error
            overall = np.average(np.mean(errors**2, axis=0), weights=data.trust)
            stated = np.average(data.error_variances, weights=data.trust)
            own = max(overall - stated, 0.1 * overall) or 1
            borne_out = (overall - own) / stated  # below 1 if the errors are overstated
            errors *= np.sqrt(own / (own + max(borne_out, 0) * data.error_variances))
        repeated = np.tile(np.arange(len(observed)), len(blend))
        held_out = joined(
            [self._situation(data.rows, *own) for own in zip(blend, data.isolation, strict=True)]
        )
        folds = deal(data.bundles, 10, data.seed) if data.folds is None else data.folds
        self.calibration_ = Calibration(
            (blend + errors).ravel(),
            held_out,
            bundles=data.bundles[repeated],
            folds=folds[repeated],
            weights=data.trust[repeated],
            bounds=self.bounds_,
        )
        self.novelty_ = Novelty(data.rows.numbers, data.y)

    def _situation(self, rows: Rows, centre: np.ndarray, isolation: np.ndarray) -> Situation:
        # What the variogram says of a sample at that distance.
        variance = self.variogram_(isolation * self.features_.frame.diagonal)
        spread = np.sqrt(variance / self.variogram_.sill) * self.scale_.spread(rows.depths)
        return Situation.of(rows, centre, spread, isolation)

    def _answer(self, rows: Rows, *, uncertainty: bool) -> np.ndarray:
        """Return a column of predictions and, with uncertainty, their scales and ranks."""
        centre = np.einsum("i,ij->j", self.weights_, [m.predict(rows) for m in self.members_])
        if not uncertainty:
            return np.clip(centre, *self.bounds_)[:, None]
        situation = self._situation(rows, centre, rows.isolation)
        return self.calibration_.around(situation, self.novelty_(rows.numbers))

    def _cells(self, X: Table) -> Rows:
        frame, locations = self.locate_cells(X)
        self.encoding_.warn_of_gaps(frame)
        return self._rows(frame, locations)

    def _answers(self, cells: Rows, *, uncertainty: bool) -> np.ndarray:
        return by_chunk(
            lambda part: self._answer(cells[part], uncertainty=uncertainty),
            len(cells),
            max(2**21 // (cells.numbers.shape[1] + 60), 2**10),
            self.n_jobs,
        )

    def _distribution(self, cells: Rows) -> Distribution:
        return self.calibration_.distribution(self._answers(cells, uncertainty=True))

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X."""
        cells = self._cells(X)
        if not uncertainty:
            return Forecast(self._answers(cells, uncertainty=False)[:, 0])
        found = self._distribution(cells)
        return Forecast(found.centre, found.quantiles)

    def simulate(self, X: Table, n_simulations: int = 100, random_state: Any = None) -> np.ndarray:
        """Draw equally likely maps of new measurements.

        Each cell's values follow its own quantiles, and the cells' errors go together as those of
        the joint process do. The rows of one call are simulated together.

        Parameters
        ----------
        X : table with the columns seen at fit
        n_simulations : int, default=100
        random_state : int, RandomState or None

        Returns
        -------
        ndarray of float32, shape (n, n_simulations)
        """
        cells = self._cells(X)
        check_simulation_size(len(cells), n_simulations)
        random = np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
        found = self._distribution(cells)
        values = self._joint_errors().simulate(cells.by_rank, n_simulations, random)
        for rows in gen_batches(len(cells), max(2**18 // n_simulations, 1)):
            values[rows] = found[rows].at_scores(values[rows])
        return values

    def _joint_errors(self) -> JointErrors:
        member = self.members_[0]
        samples = self._rows(*self.locate_cells(self.samples_.X))
        return JointErrors(member.process, samples[member.site_rows].by_rank)

    def _zone_error(self) -> Callable[[Table, np.ndarray], float]:
        errors = cache(self._joint_errors)

        def variance(X: Table, weights: np.ndarray) -> float:
            cells = self._cells(X)
            return errors().variance(cells.by_rank, weights * self._distribution(cells).deviation)

        return variance

    def _summarise_residuals(self, data: Training) -> None:
        """Describe the spatial term of the process whose trend is linear, in the target's unit."""
        member = self.members_[1]
        slopes = np.mean([solution.slopes for solution in member.process.solutions], axis=0)
        residuals = (
            member.scale.forward(data.y, data.rows.depths)
            - member.inputs(data.rows).linear @ slopes
        )
        deviation = float(self.scale_.spread(data.rows.depths).mean())
        self.residuals_ = deviation * residuals
        terms = member.process.terms
        space, joint, _, profile, noise = deviation**2 * terms.variances
        reach = float(terms.range * self.features_.frame.diagonal)
        self.variogram_ = Variogram("exponential", space + joint, reach, profile + noise)

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        return (
            super()
            .describe()
            .stating(
                self.encoding_,
                depth=self.depth,
                samples=self.samples_,
                outliers=self.outliers_,
                bounds=self.bounds_,
                members=self.summary_,
                zone_error=self._zone_error(),
                simulate=self.simulate,
                variogram=self.variogram_,
                residuals=self.residuals_,
            )
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _with_non_detects(
    y: np.ndarray, censored: np.ndarray, rows: Rows, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return y with each non-detect's expected value, and y with one likely value for each."""
    expected, drawn = y.copy(), y.copy()
    if censored.any():
        likely = below_limits(y, censored, rows.by_rank)
        expected[censored] = likely.mean(axis=1)
        drawn[censored] = np.random.default_rng(seed).permuted(likely, axis=1)[:, 0]
    return expected, drawn


def _weights(errors: np.ndarray, n_locations: int, prior: np.ndarray, worth: float) -> np.ndarray:
    """Return weights of at least 0 that sum to 1, by least squares with a pull to the prior."""
    squares = np.sum(errors**2, axis=0) + 1e-300
    prior = prior * (squares.min() / squares) ** 2  # a far worse member should not linger
    prior /= prior.sum()
    errors = errors / (np.sqrt(np.sum((errors @ prior) ** 2) / n_locations) or 1)
    pull, firm = np.sqrt(worth), 1e3 * np.sqrt(len(errors))
    design = np.vstack([errors, pull * np.eye(len(prior)), np.full(len(prior), firm)])
    weights = optimize.nnls(design, np.r_[np.zeros(len(errors)), pull * prior, firm])[0]
    return weights / weights.sum()
