"""What a model's answer looks like as the bands of a map."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from sksoil._core.parameters import listing
from sksoil._core.tables import Table
from sksoil.base import describe, forecast
from sksoil.raster._class_maps import per_class, summaries

Bands = dict[str, np.ndarray]


def exceedance_name(threshold: float) -> str:
    """Return a name such as `above_5.5`, with all the digits of the threshold."""
    return f"above_{np.format_float_positional(threshold, trim='-')}"


def model_bands(
    model: Any,
    X: Table,
    coverage: float | None,
    extras: list[str],
    n_ranks: int = 3,
    thresholds: tuple[float, ...] = (),
) -> Bands:
    """Return the prediction, its limits if there is a coverage, exceedances, and the extras."""
    of_classes = is_classifier(model)
    uncertain_extras = bool(extras) if of_classes else "std" in extras
    uncertainty = coverage is not None or bool(thresholds) or uncertain_extras
    result = forecast(model, X, uncertainty=uncertainty)
    offered: dict[str, Callable[[], Any]] = dict(result.bands)
    targets = describe(model).targets if result.prediction.size > len(X) else None

    def per_target(name: str, values: Any) -> Bands:
        if values.size == len(X):
            return {name: values.ravel()}
        return per_class(name, values, targets or range(values.shape[1]))

    if result.std is not None:
        offered["std"] = lambda: per_target("std", result.std)
    if of_classes:
        best = pd.Index(model.classes_).get_indexer(result.prediction)
        bands = {"prediction": best}
        if result.probabilities is not None:
            offered |= summaries(result.probabilities, best, X, model.classes_, n_ranks)
    else:
        bands = per_target("prediction", result.prediction)

    if coverage is not None and result.sets is not None:
        members = result.sets(coverage)
        bands |= {"set_size": members.sum(axis=1)} | per_class("in_set", members, model.classes_)
    elif coverage is not None:
        limits = result.interval(coverage)
        bands |= per_target("lower", limits[..., 0]) | per_target("upper", limits[..., 1])

    if thresholds:
        probabilities = result.above(thresholds)
        for position, threshold in enumerate(thresholds):
            bands |= per_target(exceedance_name(threshold), probabilities[..., position])

    for name in extras:
        if name not in offered:
            raise ValueError(
                f"This model has no band {name!r}. It has {listing(offered) or 'no others'}."
            )
        values = offered[name]()
        bands |= {name: values} if isinstance(values, np.ndarray) else dict(values.items())
    return bands


def applicability_bands(area: Any, X: Table) -> Bands:
    """Return the dissimilarity index and the mask."""
    bands = model_bands(area, X, None, ["dissimilarity"])
    return {"dissimilarity": bands["dissimilarity"], "applicable": bands["prediction"]}
