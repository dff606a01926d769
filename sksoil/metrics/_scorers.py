"""The metrics as scorers for scikit-learn."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metadata_routing import MetadataRequest

from sksoil._core.coordinates import coordinate_columns
from sksoil._core.parameters import check_choice, check_number
from sksoil._core.tables import Table, as_frame, read_targets, read_weights
from sksoil.base import forecast, locating_options
from sksoil.metrics._comparison import INTERVAL_METRICS, POINT_METRICS, Comparison

_LOSSES = ("mae", "rmse", "rsr", "interval_width", "interval_score", "crps", "quantile_error")


@dataclass(frozen=True)
class _Scorer:
    name: str
    coverage: float

    def __call__(
        self, model: Any, X: Table, y: Any, sample_weight: ArrayLike | None = None
    ) -> float:
        metric = self.name.removeprefix("neg_").removeprefix("abs_").removesuffix("_gap")
        needs_limits = metric in INTERVAL_METRICS
        result = forecast(model, X, uncertainty=needs_limits)
        if needs_limits and result.quantiles is None:
            result.interval(self.coverage)  # says how to give the model some
        frame = as_frame(X)
        coords, _ = locating_options([model], "auto", None)
        n_covariates = frame.shape[1] - len(coordinate_columns(frame, coords))
        observed = read_targets(y, len(frame))
        weights = read_weights(sample_weight, len(frame))
        if not needs_limits:
            comparison = Comparison(observed, result.prediction.reshape(observed.shape), weights)
        else:
            comparison = Comparison.of(result, observed, weights, self.coverage)
        values = np.array(
            [one.metrics(n_covariates, self.coverage)[metric]() for one in comparison.by_target()]
        )
        if self.name.startswith("neg_"):
            ideal = self.coverage if metric == "picp" else 0
            values = -np.abs(values - ideal)
        return float(values.mean())

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner=self.name)
        request.score.add_request(param="sample_weight", alias=True)
        return request

    def _accept_sample_weight(self) -> bool:
        """Answer a weighted search without routing, which fails on a dict of scorers otherwise."""
        return True


def get_scorer_names() -> list[str]:
    """List the names that :func:`get_scorer` takes."""
    metrics = (*POINT_METRICS, *INTERVAL_METRICS)
    names = [f"neg_{name}" if name in _LOSSES else name for name in metrics]
    return sorted([*names, "neg_abs_me", "neg_picp_gap"])


def get_scorer(name: str, coverage: float = 0.9) -> Callable[..., float]:
    """Return a metric as `scoring=` for scikit-learn. It sees through Pipelines and searches.

    As in scikit-learn, greater is better, so losses are negated: "neg_rmse", "neg_interval_score".
    "me" and "picp" are for reporting; to tune on them use "neg_abs_me" and "neg_picp_gap", the
    distance from 0 and from `coverage`. A scorer takes `sample_weight`, and averages the scores of
    several targets.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from sksoil import OrdinaryKriging, SpatialKFold
    >>> from sksoil.datasets import make_landscape
    >>> survey = make_landscape(100, random_state=0)
    >>> scoring, cv = get_scorer("neg_interval_score"), SpatialKFold(3)
    >>> cross_val_score(OrdinaryKriging(), survey.X, survey.y, scoring=scoring, cv=cv).shape
    (3,)
    """
    check_choice("name", name, get_scorer_names())
    check_number("coverage", coverage, above=0, below=1)
    return _Scorer(name, coverage)
