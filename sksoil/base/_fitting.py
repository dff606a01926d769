"""Copy any model, and fit it with the groups and weights that it has a use for."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object, process_routing
from sklearn.utils.validation import has_fit_parameter

from sksoil._core.coordinates import Coords
from sksoil._core.layout import Layout
from sksoil.base._mixins import SplitterMixin
from sksoil.base._samples import Samples
from sksoil.base._steps import is_search, parameters_of


def seeded_clone(model: Any, random_state: Any) -> Any:
    """Clone a model, and seed those of its parts that have no seed of their own."""
    model = clone(model)
    if random_state is None or isinstance(model, FrozenEstimator):
        return model
    seed = int(check_random_state(random_state).randint(2**31 - 1))
    unseeded = [
        name
        for name, value in model.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    return model.set_params(**dict.fromkeys(unseeded, seed))


def without_floor(model: Any) -> Any:
    """Lift a model's automatic floor at 0, which a transformed target does not have."""
    floors = [
        name
        for name, value in model.get_params().items()
        if name.endswith("bounds") and isinstance(value, str) and value == "auto"
    ]
    return model.set_params(**dict.fromkeys(floors)) if floors else model


def with_default_part(model: Any, params: dict, part: str, default: Callable[[], Any]) -> dict:
    """Add a model's default part to `params` if they tune it, as None has no parameters to set."""
    is_tuned = any(name.startswith(f"{part}__") for name in params)
    is_default = params.get(part, getattr(model, part)) is None
    return params | {part: default()} if is_tuned and is_default else params


def has_search(model: Any) -> bool:
    """Say whether there is a search anywhere among a model's parameters."""
    if not isinstance(model, BaseEstimator) or isinstance(model, FrozenEstimator):
        return False
    return any(map(is_search, [model, *model.get_params().values()]))


def tuned(fitted: Any) -> Any:
    """Return an unfitted copy of a model, with each of its searches replaced by the winner."""
    if not has_search(fitted):
        return clone(fitted)
    if is_search(fitted):
        return tuned(fitted.best_estimator_)
    if isinstance(fitted, Pipeline):
        parts = dict(fitted.steps[-1:])
    else:  # by scikit-learn's convention, the fitted copy of the parameter `trend` is `trend_`
        parts = {name: getattr(fitted, f"{name}_", None) for name in parameters_of(fitted)}
    winners = {name: tuned(part) for name, part in parts.items() if has_search(part)}
    return clone(fitted).set_params(**winners)


def fit_copy(model: Any, samples: Samples) -> Any:
    """Fit a clone of any model, and return it.

    Groups and weights reach the parts that take them, whether metadata routing is on or off. Our
    splitters inside the model learn where the samples are.
    """
    if isinstance(model, FrozenEstimator):
        return model
    model = clone(model)
    if (located := samples.layout.coordinates) is not None:
        lend_locations(model, samples.frame, located.as_option(), located.crs)
    params = {name: value for name, value in samples.params.items() if value is not None}
    metadata: dict[str, Any] = {"groups": samples.groups, "sample_weight": samples.weights}
    keywords = {
        name: _keyword(model, name) for name, values in metadata.items() if values is not None
    }
    # Only by routing can a search hand groups to its estimator as well as to its splitter.
    if get_config()["enable_metadata_routing"] or (keywords and has_search(model)):
        with config_context(enable_metadata_routing=True):
            requested = get_routing_for_object(model).consumes("fit", keywords)
            routed = params | {name: metadata[name] for name in requested}
            none_missed = all(name in requested for name in keywords if keywords[name])
            if none_missed and _can_route(model, routed):
                return model.fit(samples.X, samples.named_y, **routed)
    if keywords.get("sample_weight", "") is None and np.ptp(metadata["sample_weight"]):
        warnings.warn(
            f"{type(model).__name__} takes no sample_weight, so it is fitted to all samples of a "
            "weight above 0 alike. The weights still count for its errors and limits.",
            stacklevel=3,
        )
    params |= {keyword: metadata[name] for name, keyword in keywords.items() if keyword}
    with config_context(enable_metadata_routing=False):
        return model.fit(samples.X, samples.named_y, **params)


def lend_locations(model: Any, frame: pd.DataFrame, coords: Coords, crs: Any = None) -> None:
    """Give a table's coordinates to our splitters inside a model, which may get bare arrays."""
    for splitter in model.get_params().values():
        if isinstance(splitter, SplitterMixin) and (
            found := Layout.of(frame, coords, crs).coordinates
        ):
            splitter.locations = found.as_table(frame)


def _can_route(model: Any, params: dict) -> bool:
    """Say whether every part has settled whether it wants these arguments."""
    if isinstance(get_routing_for_object(model), MetadataRequest):
        return True
    try:
        process_routing(model, "fit", **params)
    except (UnsetMetadataPassedError, TypeError):  # the latter for a name that nothing requests
        return False
    return True


def _keyword(model: Any, name: str) -> str | None:
    """Return the keyword by which `fit` takes some metadata without routing.

    It is None if the model has no use for it, and empty if it declines it.
    """
    if isinstance(model, FrozenEstimator):
        return ""
    if isinstance(model, Pipeline):
        label, final = model.steps[-1]
        inner = _keyword(final, name)
        return inner and f"{label}__{inner}"
    if is_search(model) and name == "groups":
        return name if get_routing_for_object(model.cv).consumes("split", [name]) else None
    if is_search(model):
        return _keyword(model.estimator, name)
    if isinstance(model, TransformedTargetRegressor):
        return _keyword(model.regressor, name)
    if not has_fit_parameter(model, name):
        return None
    request = get_routing_for_object(model)
    declined = isinstance(request, MetadataRequest) and request.fit.requests.get(name) is False
    return "" if declined else name
