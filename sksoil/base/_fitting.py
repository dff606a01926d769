"""Copy any model, and fit it with the groups and weights that it has a use for."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import PredefinedSplit
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state

from sksoil._core.coordinates import Coords
from sksoil._core.folds import Split
from sksoil._core.layout import Layout
from sksoil.base._mixins import SplitterMixin
from sksoil.base._routing import fit_to
from sksoil.base._samples import Samples
from sksoil.base._steps import has_search, is_search, overrides_answers, parameters_of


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


def tuned(fitted: Any) -> Any:
    """Return an unfitted copy of a model, with each of its searches replaced by the winner."""
    # The winner alone would not answer as a subclass does that overrides predict.
    if not has_search(fitted) or (is_search(fitted) and overrides_answers(fitted)):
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
    splitters inside the model learn where the samples are, and its lists of splits follow the rows.
    """
    if isinstance(model, FrozenEstimator):
        return model
    model = clone(model)
    if (located := samples.layout.coordinates) is not None:
        lend_locations(model, samples.frame, located.as_option(), located.crs)
    lists = _lists_of_splits(model)
    if not lists or np.array_equal(samples.positions, np.arange(samples.n_read)):
        return fit_to(model, samples)
    model.set_params(**{name: _usable_splits(cv, samples) for name, cv in lists.items()})
    # A clone of the fitted model may be fitted to other rows, so it gets the old positions back.
    return fit_to(model, samples).set_params(**lists)


def _lists_of_splits(model: Any) -> dict[str, Any]:
    """Return each `cv` inside a model that names rows by their positions."""
    return {
        name: cv
        for name, cv in model.get_params().items()
        if name.rpartition("__")[2] == "cv" and isinstance(cv, list | tuple | PredefinedSplit)
    }


def _usable_splits(cv: Any, samples: Samples) -> list[Split]:
    return [(train, test) for train, test in samples.renumbered(cv) if len(train) and len(test)]


def lend_locations(model: Any, frame: pd.DataFrame, coords: Coords, crs: Any = None) -> None:
    """Give a table's coordinates to our splitters inside a model, which may get bare arrays."""
    splitters = [part for part in model.get_params().values() if isinstance(part, SplitterMixin)]
    located = Layout.of(frame, coords, crs).coordinates if splitters else None
    if located is not None:
        for splitter in splitters:
            splitter.locations = located.as_table(frame)
