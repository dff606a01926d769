"""The mean and spread of a model over bootstrap resamples."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import check_random_state

from sksoil._core.coordinates import Coords
from sksoil._core.folds import Split
from sksoil._core.parallel import in_threads
from sksoil._core.parameters import check_number
from sksoil._core.tables import Table, read_table, read_target, take_rows
from sksoil.base import (
    Description,
    Forecast,
    GaussianMixin,
    Samples,
    Wrapper,
    fast_predict,
    held_out,
    seeded_clone,
)
from sksoil.metrics import Comparison
from sksoil.model_selection import BootstrapOOB


def _with_prediction(fitted: Any, samples: Samples, split: Split) -> tuple[Any, pd.Series]:
    _, test = split
    return fitted, pd.Series(fast_predict(fitted, take_rows(samples.X, test)).ravel(), test)


class BootstrapRegressor(GaussianMixin, RegressorMixin, Wrapper):
    """Average a model over resamples of the locations, and score each out of bag.

    The spread between the models says how stable the map is, but is far smaller than its error.
    Intervals therefore add the out-of-bag error variance, and are scaled to match those errors.

    Parameters
    ----------
    estimator : regressor or Pipeline
    n_resamples : int, default=100
    include_noise : bool, default=True
        With False, uncertainty is the spread between the models alone.
    coords, crs
        See :ref:`coordinates`. By default the estimator's. X needs no coordinates.
    random_state : int, RandomState or None
    n_jobs : int, optional
        Processes for fitting, and threads for prediction.

    Attributes
    ----------
    estimators_ : list
    oob_scores_ : DataFrame
        A row per resample, and a column per metric.
    oob_prediction_ : ndarray of shape (n,)
        The mean of the models that did not see the sample, or NaN if all did.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> from sksoil.datasets import load_meuse
    >>> samples = load_meuse().samples
    >>> model = BootstrapRegressor(Ridge(), 20, random_state=0)
    >>> model.fit(samples[["dist", "elev"]], samples["zinc"]).oob_scores_["rmse"].shape
    (20,)
    """

    def __init__(
        self,
        estimator: Any,
        n_resamples: int = 100,
        *,
        include_noise: bool = True,
        coords: Coords = "auto",
        crs: Any = None,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.n_resamples = n_resamples
        self.include_noise = include_noise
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
        **params: Any,
    ) -> Self:
        """Fit to each resample. A group's rows stay together; `params` go to the estimator."""
        check_number("n_resamples", self.n_resamples, at_least=2, integer=True)
        samples = self.read_samples(X, y, groups, sample_weight, params, read_y=read_target)
        random = check_random_state(self.random_state)
        seeds = random.randint(2**31 - 1, size=self.n_resamples)
        models = [seeded_clone(self.estimator, seed) for seed in seeds]
        bundles = samples.bundles()
        splits = list(
            BootstrapOOB(self.n_resamples, random_state=random).split(
                bundles[:, None], None, bundles
            )
        )
        results = held_out(
            models, samples, splits, _with_prediction, n_jobs=self.n_jobs, label="Resampling"
        )
        self.estimators_ = [model for model, _ in results]
        self._score(samples, [prediction for _, prediction in results])
        return self

    def _score(self, samples: Samples, predictions: list[pd.Series]) -> None:
        """Score the out-of-bag predictions, and scale the deviation to their errors."""
        n_covariates = samples.layout.covariates(samples.frame).shape[1]
        weights = np.ones(len(samples)) if samples.weights is None else samples.weights
        self.oob_scores_ = pd.DataFrame(
            Comparison(samples.y[one.index], one.to_numpy(), weights[one.index]).scores(
                n_covariates
            )
            for one in predictions
        )
        by_row = pd.concat(predictions).groupby(level=0)
        means = by_row.mean()
        self.oob_prediction_ = np.full(samples.n_read, np.nan)
        self.oob_prediction_[samples.positions[means.index]] = means
        squares = (means - samples.y[means.index]) ** 2
        self.error_variance_ = float(np.average(squares, weights=weights[means.index]))
        stated = by_row.var().fillna(0) + self.error_variance_
        ratios = (squares / stated).fillna(0)
        self.calibration_ = float(np.sqrt(np.average(ratios, weights=weights[means.index])))

    def fitted_estimator(self) -> Any:
        """Return the first resample's model."""
        return self.estimators_[0]

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        # What one resample kriged says little of them all.
        return super().describe().stating(variogram=None, members=None, effect_scales=None)

    def predict_spread(self, X: Table) -> np.ndarray:
        """Return the standard deviation between the models' predictions."""
        return self.forecast(X).bands["spread"]()

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X."""
        n_rows = len(read_table(self, X, reset=False))
        mean, squares = np.zeros(n_rows), np.zeros(n_rows)

        def predict(model: Any) -> np.ndarray:
            return fast_predict(model, X).ravel()

        # Welford's update, so that the maps are never stacked.
        for count, prediction in enumerate(in_threads(predict, self.estimators_, self.n_jobs), 1):
            step = prediction - mean
            mean += step / count
            squares += step * (prediction - mean)
        variance = squares / (len(self.estimators_) - 1)
        std = np.sqrt(variance)
        if self.include_noise:
            std = self.calibration_ * np.sqrt(variance + self.error_variance_)
        return Forecast.gaussian(mean, std, spread=lambda: np.sqrt(variance))
