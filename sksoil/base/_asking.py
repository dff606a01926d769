"""Put the contract's two questions to any fitted model, ours or not."""

import inspect
import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from sklearn.base import MetaEstimatorMixin, is_classifier
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from sksoil._core.tables import Table
from sksoil._trees.packing import is_forest, predict_packed, probabilities_packed
from sksoil.base._description import Description
from sksoil.base._forecast import Forecast
from sksoil.base._mixins import ContractMixin, ForecastMixin
from sksoil.base._steps import (
    before_last_step,
    chosen,
    last_step,
    overrides_answers,
    parameters_of,
)


def fast_predict(model: Any, X: Table, n_jobs: int | None = None) -> np.ndarray:
    """Return `model.predict(X)`, by a compiled loop if the model ends in scikit-learn's trees."""
    return predict_packed(*last_step(model, X), n_jobs)


def forecast(model: Any, X: Table, *, uncertainty: bool = False) -> Forecast:
    """Ask any fitted model for its forecast, also inside a Pipeline or a search.

    A model from another library needs only `predict`. Its uncertainty comes from
    ``predict_interval(X, coverage=)``, ``predict_quantiles(X, levels)``, `predict` with
    `return_std` or `quantiles`, and `predict_proba`, as far as it has them.

    Parameters
    ----------
    model : fitted estimator
    X : table
    uncertainty : bool, default=False
        Whether quantiles, deviations or probabilities are wanted too.

    Returns
    -------
    Forecast
    """
    model, X = last_step(model, X)
    overridden = overrides_answers(model)
    if isinstance(model, ForecastMixin) and not overridden:
        return model.forecast(X, uncertainty=uncertainty)
    if isinstance(model, TransformedTargetRegressor) and not overridden and uncertainty:
        return _back_transformed(model, X)
    result = _by_methods(model, X) if uncertainty else Forecast(predict_packed(model, X, None))
    if not overridden:
        return result
    inherited = _inherited(model, X, uncertainty=uncertainty)
    if isinstance(model, ForecastMixin):
        return replace(result, bands=inherited.bands)
    # Such a subclass has no limits of its own. Those inside hold only if it changed nothing.
    unchanged = np.array_equal(inherited.prediction, result.prediction)
    return inherited if unchanged and not is_classifier(model) else result


def _inherited(model: Any, X: Table, *, uncertainty: bool) -> Forecast:
    """Return what a model would answer if its class had overridden nothing."""
    if isinstance(model, ForecastMixin):
        return model.forecast(X)
    if isinstance(model, TransformedTargetRegressor):
        return _back_transformed(model, X)
    if isinstance(model, Pipeline):
        return forecast(model.steps[-1][1], before_last_step(model, X), uncertainty=uncertainty)
    return forecast(chosen(model), X, uncertainty=uncertainty)


def _by_methods(model: Any, X: Table) -> Forecast:
    """Gather a forecast with uncertainty from the customary methods."""
    if is_classifier(model):
        return Forecast(
            predict_packed(model, X, None),
            probabilities=probabilities_packed(model, X)
            if hasattr(model, "predict_proba")
            else None,
            sets=partial(model.predict_set, X) if hasattr(model, "predict_set") else None,
        )
    if _accepts(model, "predict", "return_std") and not isinstance(model, DummyRegressor):
        result = Forecast.gaussian(*map(np.asarray, model.predict(X, return_std=True)))
    else:  # a dummy's deviation is 0
        result = Forecast(predict_packed(model, X, None))
    prediction = result.prediction

    def limits(coverage: float) -> np.ndarray:
        return np.reshape(model.predict_interval(X, coverage=coverage), (*prediction.shape, 2))

    def from_limits(levels: np.ndarray) -> np.ndarray:
        columns = [
            limits(abs(2 * level - 1))[..., int(level > 0.5)] if level != 0.5 else prediction
            for level in levels
        ]
        return np.stack(columns, axis=-1)

    def from_quantiles(levels: np.ndarray) -> np.ndarray:
        if hasattr(model, "predict_quantiles"):
            found = model.predict_quantiles(X, levels)
        else:
            found = model.predict(X, quantiles=list(levels))
        return np.reshape(found, (*prediction.shape, len(levels)))

    if _accepts(model, "predict_interval", "coverage"):
        result = replace(result, quantiles=from_limits, limits=limits)
    if hasattr(model, "predict_quantiles") or _accepts(model, "predict", "quantiles"):
        result = replace(result, quantiles=from_quantiles)
    return result


def _accepts(model: Any, method: str, keyword: str) -> bool:
    return (
        hasattr(model, method) and keyword in inspect.signature(getattr(model, method)).parameters
    )


def _back_transformed(model: TransformedTargetRegressor, X: Table) -> Forecast:
    prediction = TransformedTargetRegressor.predict(model, X)
    inner = forecast(model.regressor_, X, uncertainty=True)
    if inner.quantiles is None or inner.prediction.ndim > 1:
        return Forecast(prediction)

    def back(values: np.ndarray) -> np.ndarray:
        column = model.transformer_.inverse_transform(values.reshape(-1, 1))
        return np.reshape(column, values.shape)

    low, high = back(inner.prediction.mean() + np.array([0, 1e-6]))
    return Forecast(
        prediction, lambda levels: back(inner.at(levels if high >= low else 1 - levels))
    )


def describe(model: Any) -> Description:
    """Ask any fitted model for its description.

    Of scikit-learn's Pipelines, searches, ensembles and encoders, it is gathered from their
    attributes, as are the classes of histogram boosting and LightGBM.
    Any other model from another library has an empty one.

    Parameters
    ----------
    model : fitted estimator

    Returns
    -------
    Description
    """
    description = _described(model)
    return description.without_answers() if overrides_answers(model) else description


def _described(model: Any) -> Description:
    if isinstance(model, FrozenEstimator):
        return describe(model.estimator).stating(frozen=True, held_out=None)
    if isinstance(model, ContractMixin):
        return model.describe()
    if isinstance(model, Pipeline):
        return _of_pipeline(model)
    if (winner := chosen(model)) is not None:
        return describe(winner)
    if isinstance(model, TransformedTargetRegressor):
        return describe(model.regressor_).without_answers().stating(samples=None)
    if classes := _foreign_classes(model):
        return Description(classes=classes)
    return _with_inputs_of(_members(model), Description())


def _foreign_classes(model: Any) -> Mapping:
    """Return the classes of each column that an encoder or a booster has learned."""
    names = getattr(model, "feature_names_in_", ())
    if isinstance(model, OneHotEncoder | OrdinalEncoder | TargetEncoder):
        return dict(zip(names, model.categories_, strict=False))
    if _is_from(model, "lightgbm", "LGBMModel") and len(names):
        positions = model.booster_.params.get("categorical_column", [])
        categories = model.booster_.pandas_categorical or []
        matched = len(positions) == len(categories)  # not so with ordered categories
        return dict(zip(names[positions], categories, strict=True)) if matched else {}
    if parameters_of(model).get("categorical_features") is None:
        return {}
    marks = getattr(model, "is_categorical_", None)
    if marks is None:
        return {}
    # Histogram boosting publishes only which columns hold classes, and takes an unknown class for
    # a missing one. Without its encoder, a model of codes would get labels and give a flat map.
    learned = describe(getattr(model, "_preprocessor", None)).classes
    return {name: learned.get(name, ()) for name, mark in zip(names, marks, strict=False) if mark}


def _is_from(model: Any, module: str, name: str) -> bool:
    """Say whether a model is of a class of an optional library, without importing that."""
    return isinstance(model, getattr(sys.modules.get(module), name, ()))


def _with_inputs_of(earlier: list[Any], description: Description) -> Description:
    return reduce(Description.after, map(describe, reversed(earlier)), description)


def _of_pipeline(pipeline: Pipeline) -> Description:
    *earlier, last = (step for _, step in pipeline.steps)
    final = describe(last)

    def on_raw_rows(ability: Any) -> Any:
        return ability and (lambda X, *rest: ability(before_last_step(pipeline, X), *rest))

    return _with_inputs_of(earlier, final).stating(
        zone_error=on_raw_rows(final.zone_error),
        simulate=on_raw_rows(final.simulate),
        held_out=None,  # the earlier steps saw all samples
        ranges={},  # they may change the columns too
    )


def _members(model: Any) -> list[Any]:
    """Return the fitted estimators inside one of scikit-learn's compound models."""
    if isinstance(model, ColumnTransformer):
        # A transformer that was given no column is not fitted.
        used = [name for name, span in model.output_indices_.items() if span.stop > span.start]
        return [model.named_transformers_[name] for name in used]
    if isinstance(model, FeatureUnion):
        return list(model.named_transformers.values())
    if not isinstance(model, MetaEstimatorMixin) or is_forest(model):
        return []
    if hasattr(model, "calibrated_classifiers_"):
        return [member.estimator for member in model.calibrated_classifiers_]
    return list(getattr(model, "estimators_", [getattr(model, "estimator_", None)]))
