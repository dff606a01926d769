"""Hand groups and weights to the parts of a model that take them, with routing on or off."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object, process_routing
from sklearn.utils.validation import has_fit_parameter

from sksoil.base._mixins import WrapperMixin
from sksoil.base._samples import Samples
from sksoil.base._steps import has_search, is_search


def fit_to(model: Any, samples: Samples) -> Any:
    """Fit a model that is ours to change, and return it."""
    if samples.censored is not None and not takes_censored(model):
        samples = _at_half_the_limit(samples)
    params = _without_none(samples.params)
    metadata = _without_none(
        {"groups": samples.groups, "sample_weight": samples.weights, "censored": samples.censored}
    )
    # Only by routing can a search hand groups to its estimator as well as to its splitter.
    needs_routing = bool(metadata) and has_search(model)
    if needs_routing or get_config()["enable_metadata_routing"]:
        with config_context(enable_metadata_routing=True):
            routed = _routed_arguments(model, metadata, params)
            if routed is not None:
                return model.fit(samples.X, samples.named_y, **routed)
    with config_context(enable_metadata_routing=False):
        return model.fit(samples.X, samples.named_y, **params, **_plain_arguments(model, metadata))


def takes_censored(model: Any) -> bool:
    """Tell whether a model can be told of non-detects. Any other is fitted to half their limits."""
    return bool(_keyword(model, "censored"))


def _at_half_the_limit(samples: Samples) -> Samples:
    is_halved = samples.censored & (samples.y > 0)  # half a negative limit would lie above it
    return replace(samples, y=np.where(is_halved, samples.y / 2, samples.y), censored=None)


def _without_none(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if value is not None}


def _routed_arguments(model: Any, metadata: dict, params: dict) -> dict[str, Any] | None:
    """Return the arguments of `fit` under routing, or None if routing would lose or refuse one."""
    try:
        if "sample_weight" in metadata:
            _request_weights(model, wanted=True)
        routing = get_routing_for_object(model)
        if isinstance(routing, MetadataRequest):  # it has no parts to route to
            return None
        requested = routing.consumes("fit", metadata)
        if any(_keyword(model, name) for name in metadata if name not in requested):
            return None
        arguments = params | {name: metadata[name] for name in requested}
        process_routing(model, "fit", **arguments)
    except (UnsetMetadataPassedError, NotImplementedError):
        return None
    except TypeError:  # for a name that nothing requests
        return None
    return arguments


def _request_weights(model: Any, *, wanted: bool) -> None:
    """Let each part that has not said whether it wants weights get them as without routing."""
    if isinstance(model, FrozenEstimator):
        return
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            _request_weights(step, wanted=False)
        _request_weights(model.steps[-1][1], wanted=wanted)
    elif is_search(model):
        _request_weights(model.estimator, wanted=wanted)
        if isinstance(model.scoring, str):
            model.scoring = get_scorer(model.scoring).set_score_request(sample_weight=wanted)
    elif isinstance(model, WrapperMixin):
        _request_weights(model.estimator, wanted=wanted)
    elif isinstance(model, TransformedTargetRegressor):
        _request_weights(model.regressor, wanted=wanted)
    for method in ("fit", "score"):
        if _requests(model, method).get("sample_weight", False) is None:
            getattr(model, f"set_{method}_request")(sample_weight=wanted)


def _requests(model: Any, method: str) -> dict[str, Any]:
    """Return what a model without parts has said of each argument; None where it has not."""
    try:
        routing = get_routing_for_object(model)
    except NotImplementedError:  # as from AdaBoost
        return {}
    return getattr(routing, method).requests if isinstance(routing, MetadataRequest) else {}


def _plain_arguments(model: Any, metadata: dict) -> dict[str, Any]:
    """Return the metadata that a model takes, under its keywords without routing."""
    keywords = {name: _keyword(model, name) for name in metadata}
    weights = metadata.get("sample_weight")
    if weights is not None and keywords["sample_weight"] is None and np.ptp(weights):
        warnings.warn(
            f"{type(model).__name__} takes no sample_weight, so it is fitted to all samples of a "
            "weight above 0 alike. The weights still count for its errors and limits.",
            stacklevel=5,
        )
    return {keyword: metadata[name] for name, keyword in keywords.items() if keyword}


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
    return "" if _requests(model, "fit").get(name) is False else name
