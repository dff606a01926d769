"""The default model."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_random_state

from sksoil._calibration.quantiles import Calibration, read_bounds
from sksoil._core.coordinates import Coords
from sksoil._core.encoding import Encoding
from sksoil._core.geometry import ScaledFrame
from sksoil._core.parallel import by_chunk, in_threads, single_threaded_blas
from sksoil._core.tables import Table, refuse_infinite
from sksoil._gp.process import ROUGH, SMOOTH
from sksoil.base import (
    Description,
    Forecast,
    GroupsMixin,
    QuantileMixin,
    Samples,
    SpatialMixin,
    WeightsMixin,
)
from sksoil.kriging import OrdinaryKriging
from sksoil.learners._members import Forest, KrigedForest, Kriging, Process, Rows, Training
from sksoil.model_selection import make_folds

MAX_PROCESS_SAMPLES = 3000
_MIN_LOCATIONS = 5
_TREE_BUDGET = 30_000_000  # wide or large surveys get fewer trees
_KRIGED = "kriged forest"
_PRIOR_SAMPLES = 100  # the prior weights count as much as this many held-out errors


class SoilRegressor(
    SpatialMixin, QuantileMixin, GroupsMixin, WeightsMixin, RegressorMixin, BaseEstimator
):
    """A blend that needs no tuning, with calibrated intervals. Start with this.

    It averages Gaussian processes over space and covariates, forests that also see the location,
    and regression kriging. The weights start at fixed values and move as far as the held-out errors
    support. Beyond 3,000 samples kriging replaces the processes. See :doc:`/choosing-a-model`.

    Parameters
    ----------
    domain : table of locations, optional
        Where the map will be used. Weights and intervals then come from the folds of
        :class:`~sksoil.model_selection.KNNDM`, and not from single locations. Give it if the
        samples are clustered.
    bounds : "auto", (float, float) or None, default="auto"
        The possible values, such as (0, 100). "auto" allows nothing negative if no sample is.
    coords, crs
        See :ref:`coordinates`.
    random_state : int, RandomState or None
    n_jobs : int, optional
        Threads.

    Attributes
    ----------
    summary_ : DataFrame
        Each member's `weight` and held-out `rmse`, and the blend's. The members' settings saw all
        samples, so report the error that :func:`~sksoil.model_selection.evaluate` measures.
    variogram_ : Variogram
    residuals_ : ndarray of shape (n,)
        What the covariates leave to be kriged, and its variogram.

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
        domain: Table = None,
        bounds: Any = "auto",
        coords: Coords = "auto",
        crs: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.domain = domain
        self.bounds = bounds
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
    ) -> Self:
        """Fit, weigh and calibrate the members. Rows of one of `groups` are held out together."""
        samples = Samples.read(
            X, y, groups=groups, sample_weight=sample_weight, coords=self.coords, crs=self.crs
        )
        frame, locations = self.locate_samples(samples.X)
        target, layout = samples.y, samples.layout
        self.bounds_, bundles = read_bounds(self.bounds, target), samples.bundles()
        if bundles.max() + 1 < _MIN_LOCATIONS:
            raise ValueError(
                f"SoilRegressor needs {_MIN_LOCATIONS} separate locations or groups; got "
                f"{bundles.max() + 1} in {len(bundles)} sample(s)."
            )
        self.encoding_ = Encoding.of(layout.covariates(frame))
        self.samples_, self.scaled_frame_ = samples, ScaledFrame.around(locations)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        folds = None if self.domain is None else self._folds(samples, seed)
        rows = self._rows(frame, locations)
        n_trees = int(np.clip(_TREE_BUDGET // (rows.values.size + 30 * len(target)), 100, 300))
        data = Training(rows, target, bundles, folds, seed, n_trees)

        recipes = self._recipes(data)
        with single_threaded_blas():
            fitted = list(in_threads(lambda recipe: recipe[1](), recipes.values(), self.n_jobs))
        self.members_ = dict(zip(recipes, fitted, strict=True))
        held_out = np.column_stack([member.held_out for member in fitted])
        prior = np.array([weight for weight, _ in recipes.values()])
        self.weights_ = _weights(held_out - target[:, None], bundles, prior / prior.sum())
        blend, kriged = held_out @ self.weights_, self.members_[_KRIGED]
        errors = np.column_stack([held_out, blend]) - target[:, None]
        self.summary_ = pd.DataFrame(
            {"weight": [*self.weights_, 1], "rmse": np.sqrt(np.mean(errors**2, axis=0))},
            pd.Index([*recipes, "blend"], name="member"),
        )
        self.variogram_, self.residuals_ = kriged.kriging.variogram_, kriged.kriging.residuals_
        # Kriging can be sure of itself at a sample, but the blend does not pass through it.
        spread, least = kriged.held_out_std, float(np.quantile(kriged.held_out_std, 0.05))
        self.calibration_ = Calibration(
            target, blend, spread, self.bounds_, bundles.max() + 1, least, samples.weights
        )
        self.calibration_.adapt(layout, frame, blend, data.groups, seed)
        return self

    def _folds(self, samples: Samples, seed: int) -> np.ndarray:
        splits = make_folds(None, samples, domain=self.domain, random_state=seed)
        folds = np.empty(len(samples), dtype=np.intp)
        for fold, (_, test) in enumerate(splits):
            folds[test] = fold
        return folds

    def _recipes(self, data: Training) -> dict[str, tuple[float, Any]]:
        """Return each member's prior weight, and the function that fits it."""
        process, recipes = partial(Process, data, self.encoding_), dict[str, Any]()
        if small := len(data.y) <= MAX_PROCESS_SAMPLES:
            recipes = {
                "rough process on ranks": (0.35, partial(process, ROUGH, True, True)),
                "smooth process on ranks": (0.15, partial(process, SMOOTH, True, False)),
                "smooth process on values": (0.15, partial(process, SMOOTH, False, True)),
            }
        columns = self.coordinates_.columns
        kriging = OrdinaryKriging(
            coords=(0, 1) if len(columns) == 2 else "auto",
            crs=self.coordinates_.crs,
        )
        if not small:
            recipes = {"ordinary kriging": (0.15, partial(Kriging, data, kriging))}
        return recipes | {
            _KRIGED: (0.02 if small else 0.25, partial(KrigedForest, data, kriging)),
            "forest with location": (0.08, partial(Forest, data, True)),
            "extra trees with location": (0.25, partial(Forest, data, True, True)),
        }

    def _rows(self, frame: pd.DataFrame, locations: np.ndarray) -> Rows:
        values = self.encoding_.matrix(frame)
        refuse_infinite(values, "A covariate")
        return Rows(frame[list(self.coordinates_.columns)], self.scaled_frame_(locations), values)

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        return (
            super()
            .describe()
            .stating(
                self.encoding_,
                samples=self.samples_,
                bounds=self.bounds_,
                variogram=self.variogram_,
                residuals=self.residuals_,
                members=self.summary_,
            )
        )

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X."""
        frame, locations = self.locate_cells(X)
        self.encoding_.warn_of_gaps(frame)
        cells = self._rows(frame, locations)

        def blend(part: slice) -> np.ndarray:
            rows = cells[part]
            kriged, std = self.members_[_KRIGED].answer(rows, uncertainty)
            total = sum(
                weight * (kriged if name == _KRIGED else member(rows))
                for (name, member), weight in zip(self.members_.items(), self.weights_, strict=True)
                if weight
            )
            return np.column_stack([total, std] if uncertainty else [total])

        found = by_chunk(
            blend, len(frame), max(2**22 // (cells.values.shape[1] + 26), 2**12), self.n_jobs
        )
        quantiles = self.calibration_.around(frame, *found.T) if uncertainty else None
        return Forecast(np.clip(found[:, 0], *self.bounds_), quantiles)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _weights(errors: np.ndarray, bundles: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return weights of at least 0 that sum to 1, by least squares with a pull to the prior."""
    errors = errors / np.sqrt(np.bincount(bundles))[bundles, None]
    errors = errors / (np.sqrt(np.sum((errors @ prior) ** 2) / (bundles.max() + 1)) or 1)
    pull, firm = np.sqrt(_PRIOR_SAMPLES), 1e3 * np.sqrt(len(errors))
    design = np.vstack([errors, pull * np.eye(len(prior)), np.full(len(prior), firm)])
    weights = optimize.nnls(design, np.r_[np.zeros(len(errors)), pull * prior, firm])[0]
    return weights / weights.sum()
