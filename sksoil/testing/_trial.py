"""The survey that an estimator is tried on, and the answers that the checks compare."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from sksoil.base import forecast, seeded_clone
from sksoil.datasets import make_landscape

LEVELS = np.array([0.05, 0.3, 0.7, 0.95])
COVERAGE = 0.9  # of the outer two levels
_N_CELLS = 60


@dataclass(frozen=True)
class Trial:
    """An unfitted estimator, samples with the kind of target that it takes, and cells to ask of."""

    estimator: Any
    X: pd.DataFrame
    y: np.ndarray
    cells: pd.DataFrame

    @classmethod
    def of(cls, estimator: Any, survey: Any) -> "Trial":
        """Use a survey with `X`, `y` and `grid`, or else generate one."""
        if survey is None:
            survey = make_landscape(70, shape=(30, 30), n_covariates=2, random_state=1)
        rows = np.linspace(0, len(survey.grid) - 1, _N_CELLS).astype(int)
        y = _target_for(estimator, np.asarray(survey.y))
        return cls(estimator, survey.X, y, survey.grid.iloc[rows])

    def fresh(self) -> Any:
        """Return an unfitted copy. All copies have the same seed."""
        return seeded_clone(self.estimator, 0)

    def fitted(self) -> Any:
        """Return a copy that is fitted to all samples."""
        return self.fresh().fit(self.X, self.y)


def _target_for(estimator: Any, y: np.ndarray) -> np.ndarray:
    """Turn one numeric target into three classes or three percentages, where those are needed."""
    if y.ndim > 1 or y.dtype.kind != "f":
        return y
    if is_classifier(estimator):
        return np.digitize(y, np.quantile(y, [1 / 3, 2 / 3]))
    tags = get_tags(estimator).target_tags
    if tags.multi_output and not tags.single_output:
        scaled = (y - y.min()) / np.ptp(y)
        return np.array([70, 20, 10]) + np.outer(scaled, [-50, 15, 35])
    return y


def answers(model: Any, cells: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return every part of a forecast as an array, by name."""
    result = forecast(model, cells, uncertainty=True)
    quantiles = result.at(LEVELS) if result.quantiles else None
    if quantiles is not None:  # no limits can be taken from another shape
        shape = (*result.prediction.shape, len(LEVELS))
        message = f"quantiles must have the shape {shape}; got {quantiles.shape}."
        require(quantiles.shape == shape, message)
    parts = {
        "prediction": result.prediction,
        "std": result.std,
        "probabilities": result.probabilities,
        "quantiles": quantiles,
        "limits": result.interval(COVERAGE) if result.quantiles else None,
        "sets": result.sets(COVERAGE) if result.sets else None,
    }
    return {name: np.asarray(part) for name, part in parts.items() if part is not None}


def bands(model: Any, cells: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the further bands, asked for as a map without limits does."""
    found: dict[str, np.ndarray] = {}
    for name, band in forecast(model, cells).bands.items():
        values = band()
        layers = values if hasattr(values, "items") else {name: values}
        found |= {f"the band {label!r}": np.asarray(layer) for label, layer in layers.items()}
    return found


def require(condition: Any, message: str) -> None:
    """Fail a check, also where Python runs without `assert`."""
    if not condition:
        raise AssertionError(message)


def require_equal(found: Any, expected: Any, message: str, rtol: float) -> None:
    """Fail a check unless two arrays hold the same classes, or the same numbers up to rounding."""
    found, expected = np.asarray(found), np.asarray(expected)
    require(found.shape == expected.shape, f"{message} Shapes: {found.shape}, {expected.shape}.")
    if expected.dtype.kind == "f":
        size = np.abs(expected[np.isfinite(expected)]).max(initial=0)
        np.testing.assert_allclose(found, expected, rtol=rtol, atol=rtol * size, err_msg=message)
    else:
        np.testing.assert_array_equal(found, expected, err_msg=message)
