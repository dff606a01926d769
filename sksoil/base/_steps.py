"""See through Pipelines, searches and wrappers to the estimators inside."""

from collections.abc import Iterable, Iterator
from inspect import getattr_static
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from sksoil._core.coordinates import Coords
from sksoil._core.tables import Table
from sksoil.base._mixins import (
    ContractMixin,
    CoordinatesMixin,
    ForecastMixin,
    GaussianMixin,
    SetMixin,
    SpatialMixin,
    WrapperMixin,
)

_ANSWERS = ("predict", "predict_proba", "predict_interval", "predict_quantiles", "predict_set")
# The families whose answers can be had by a faster way, with the classes that define those answers.
_FAMILIES: dict[Any, tuple[type, ...]] = {
    ForecastMixin: (SetMixin, GaussianMixin),
    Pipeline: (Pipeline,),
    FrozenEstimator: (FrozenEstimator,),
    TransformedTargetRegressor: (TransformedTargetRegressor,),
    GridSearchCV.__base__: (GridSearchCV,),
}


def overrides_answers(model: Any) -> bool:
    """Say whether a subclass has replaced `predict` or its kin, so that no shortcut is safe."""
    for family, originals in _FAMILIES.items():
        if isinstance(model, family):
            return any(
                getattr_static(model, name, None)
                not in [getattr_static(original, name, None) for original in originals] + [None]
                for name in _ANSWERS
            )
    return False


def parameters_of(model: Any) -> dict[str, Any]:
    """Return a model's own parameters. One that is no scikit-learn estimator has none."""
    return model.get_params(deep=False) if isinstance(model, BaseEstimator) else {}


def is_search(model: Any) -> bool:
    """Say whether a model has the parameters of GridSearchCV and its kin."""
    return {"estimator", "refit", "cv", "scoring"} <= parameters_of(model).keys()


def has_search(model: Any) -> bool:
    """Say whether there is a search anywhere among a model's parameters."""
    if not isinstance(model, BaseEstimator) or isinstance(model, FrozenEstimator):
        return False
    return any(map(is_search, [model, *model.get_params().values()]))


def chosen(model: Any) -> Any:
    """Return the estimator inside a frozen model or a search, or None for any other model."""
    if isinstance(model, FrozenEstimator):
        return model.estimator
    return getattr(model, "best_estimator_", model.estimator) if is_search(model) else None


def before_last_step(pipeline: Pipeline, X: Table) -> Table:
    """Return X as a fitted Pipeline's last step receives it."""
    for _, step in pipeline.steps[:-1]:
        # A resampler, which has no transform, acts only in fit.
        X = step.transform(X) if hasattr(step, "transform") else X
    return X


def last_step(model: Any, X: Table) -> tuple[Any, Table]:
    """Return the estimator whose answers a fitted model repeats, and X as that one receives it."""
    if overrides_answers(model):
        return model, X
    if isinstance(model, Pipeline):
        return last_step(model.steps[-1][1], before_last_step(model, X))
    inner = chosen(model)
    return (model, X) if inner is None else last_step(inner, X)


def steps(model: Any) -> Iterator[Any]:
    """Yield the estimators that X passes through, in order. They need not be fitted."""
    if isinstance(model, Pipeline):
        for _, step in model.steps:
            yield from steps(step)
    elif (inner := chosen(model)) is not None:
        yield from steps(inner)
    elif isinstance(model, TransformedTargetRegressor):
        yield from steps(model.regressor)
    elif isinstance(model, WrapperMixin):
        yield model
        yield from steps(model.estimator)
    elif model is not None and not isinstance(model, str):
        yield model


def is_spatial(model: Any) -> bool:
    """Say whether a step of a model needs locations."""
    return any(isinstance(step, SpatialMixin) for step in steps(model))


def takes_classes(model: Any) -> bool:
    """Say whether a model encodes text and category columns itself."""
    for step in steps(model):
        if not isinstance(step, ContractMixin):
            return _foreign_takes_classes(step)
        if (answer := step.takes_classes()) is not None:
            return answer
    return False


def _foreign_takes_classes(step: Any) -> bool:
    if not isinstance(step, BaseEstimator):
        return False
    if isinstance(step, ColumnTransformer):
        return True
    tags = get_tags(step).input_tags
    has_class_columns = parameters_of(step).get("categorical_features") is not None
    return has_class_columns or tags.categorical or tags.string


def locating_options(models: Iterable[Any], coords: Coords, crs: Any) -> tuple[Coords, Any]:
    """Fill in `coords` and `crs` from the first step or splitter among `models` that has them."""
    for model in models:
        for step in steps(model):
            if not isinstance(step, CoordinatesMixin):
                break  # a step that knows nothing of coordinates may rename or move them
            coords = step.coords if isinstance(coords, str) else coords
            crs = step.crs if crs is None else crs
    return coords, crs
