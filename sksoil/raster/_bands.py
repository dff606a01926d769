"""What a model's answer looks like as the bands of a map."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from sksoil._core.forecast import forecast
from sksoil._core.models import last_step
from sksoil._core.parameters import listing
from sksoil._core.tables import Table
from sksoil._trees.packing import fast_predict_proba
from sksoil.raster._class_maps import per_class, summaries

Bands = dict[str, np.ndarray]


def model_bands(
    model: Any, X: Table, coverage: float | None, extras: list[str], n_ranks: int = 3
) -> Bands:
    """Return the prediction, its limits if there is a coverage, and the extras."""
    model, X = last_step(model, X)
    result = forecast(model, X, spread=coverage is not None or "std" in extras)
    parts: dict[str, Callable[[], Any]] = dict(result.parts)
    if result.std is not None:
        parts["std"] = lambda: result.std
    if is_classifier(model):
        bands = {"prediction": pd.Index(model.classes_).get_indexer(result.prediction)}
        if extras and hasattr(model, "predict_proba"):
            probabilities = (
                fast_predict_proba(model, X)
                if result.probabilities is None
                else result.probabilities
            )
            parts |= summaries(probabilities, bands["prediction"], X, model.classes_, n_ranks)
    elif result.prediction.size == len(X):
        bands = {"prediction": result.prediction.ravel()}
    else:
        targets = getattr(model, "target_names_", range(result.prediction.shape[1]))
        bands = per_class("prediction", result.prediction, targets)

    if coverage is not None and hasattr(model, "predict_set"):
        members = model.predict_set(X, coverage)
        bands |= {"set_size": members.sum(axis=1)} | per_class("in_set", members, model.classes_)
    elif coverage is not None:
        limits = np.moveaxis(result.interval(coverage), -1, 0)
        for side, values in zip(("lower", "upper"), limits, strict=True):
            bands |= {side: values} if values.ndim == 1 else per_class(side, values, targets)

    for name in extras:
        if name not in parts:
            raise ValueError(
                f"This model has no band {name!r}. It has {listing(parts) or 'no others'}."
            )
        values = parts[name]()
        bands |= {name: values} if isinstance(values, np.ndarray) else dict(values.items())
    return bands


def applicability_bands(area: Any, X: Table) -> Bands:
    """Return the dissimilarity index and the mask."""
    bands = model_bands(area, X, None, ["dissimilarity"])
    return {"dissimilarity": bands["dissimilarity"], "applicable": bands["prediction"]}
