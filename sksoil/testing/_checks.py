"""The contract's rules, a function each. All take the arguments of `check_contract`."""

import pickle
from typing import Any

import numpy as np
from scipy.special import ndtri
from sklearn.base import is_classifier
from sklearn.utils.validation import has_fit_parameter

from sksoil.base import ForecastMixin, describe, forecast
from sksoil.testing._trial import COVERAGE, LEVELS, Trial, answers, bands, require, require_equal

_ROUNDING = 1e-9


def check_forecast_equals_predict(
    estimator: Any, survey: Any = None, *, rtol: float = _ROUNDING
) -> None:
    """Check that `forecast` gives what `predict` and its kin give, with uncertainty or without."""
    trial = Trial.of(estimator, survey)
    model, cells = trial.fitted(), trial.cells
    expected = model.predict(cells)
    for uncertainty in (False, True):
        if isinstance(model, ForecastMixin):
            result = model.forecast(cells, uncertainty=uncertainty)
        else:
            result = forecast(model, cells, uncertainty=uncertainty)
        message = f"forecast(X, {uncertainty=}) differs from predict(X)."
        require_equal(result.prediction, expected, message, rtol)
    if hasattr(model, "predict_proba"):
        message = "The forecast's probabilities differ from predict_proba(X)."
        require_equal(result.probabilities, model.predict_proba(cells), message, rtol)
    if hasattr(model, "predict_interval"):
        require(result.quantiles, "predict_interval needs the keyword coverage, and quantiles.")
        limits = model.predict_interval(cells, coverage=COVERAGE)
        message = "predict_interval(X) must give the forecast's limits, which hold the prediction."
        require_equal(result.interval(COVERAGE), limits, message, rtol)


def check_shapes(estimator: Any, survey: Any = None, *, rtol: float = _ROUNDING) -> None:
    """Check that each part of a forecast is finite and has its shape, also for a single row."""
    trial = Trial.of(estimator, survey)
    model = trial.fitted()
    n_classes = len(model.classes_) if is_classifier(model) else 0
    for cells in (trial.cells, trial.cells[:1]):
        shape = (len(cells), *trial.y.shape[1:])
        expected = {
            "prediction": shape,
            "std": shape,
            "quantiles": (*shape, len(LEVELS)),
            "limits": (*shape, 2),
            "probabilities": (len(cells), n_classes),
            "sets": (len(cells), n_classes),
        }
        for name, part in answers(model, cells).items():
            message = f"{name} must have the shape {expected[name]}; got {part.shape}."
            require(part.shape == expected[name], message)
            require(part.dtype.kind != "f" or np.isfinite(part).all(), f"{name} must be finite.")
            if name == "probabilities":
                message = "Each row's probabilities must sum to 1."
                require_equal(part.sum(axis=1), np.ones(len(cells)), message, max(rtol, 1e-6))


def check_quantiles(estimator: Any, survey: Any = None, *, rtol: float = _ROUNDING) -> None:
    """Check that quantiles rise with their level, and agree with `std` if there is one."""
    trial = Trial.of(estimator, survey)
    model = trial.fitted()
    found = answers(model, trial.cells)
    if "quantiles" not in found:
        return
    require((np.diff(found["quantiles"]) >= 0).all(), "Quantiles must rise with their level.")
    if stated := forecast(model, trial.cells, uncertainty=True).limits:
        require((np.diff(stated(COVERAGE)) >= 0).all(), "The lower limit must come first.")
    if "std" in found and isinstance(model, ForecastMixin):
        normal = found["prediction"][..., None] + found["std"][..., None] * ndtri(LEVELS)
        normal = normal.clip(*describe(model).bounds)
        message = "A forecast with std must have that normal distribution, cut off at its bounds."
        require_equal(found["quantiles"], normal, message, rtol)


def check_rows_are_independent(
    estimator: Any, survey: Any = None, *, rtol: float = _ROUNDING
) -> None:
    """Check that a row's answers do not depend on the other rows, as a tiled map needs."""
    trial = Trial.of(estimator, survey)
    model = trial.fitted()
    whole = answers(model, trial.cells) | bands(model, trial.cells)
    backwards = np.arange(len(trial.cells))[::-1]
    for rows in ([3], [5, 5, 0], backwards[::2], backwards):
        cells = trial.cells.iloc[rows]
        for name, part in (answers(model, cells) | bands(model, cells)).items():
            require_equal(part, whole[name][rows], f"The other rows change {name}.", rtol)


def check_bands(estimator: Any, survey: Any = None, *, rtol: float = _ROUNDING) -> None:
    """Check that each further band has a number per row, and a name of its own."""
    trial = Trial.of(estimator, survey)
    model, n_rows = trial.fitted(), len(trial.cells)
    names = set(forecast(model, trial.cells).bands)
    taken = names & {"prediction", "lower", "upper", "std"}
    require(not taken, f"A map has its own bands called {sorted(taken)}. Choose other names.")
    with_limits = set(forecast(model, trial.cells, uncertainty=True).bands)
    require(names <= with_limits, f"With uncertainty, the bands {names - with_limits} are lost.")
    for name, values in bands(model, trial.cells).items():
        message = f"Expected {n_rows} numbers in {name}; got {values.shape} of {values.dtype}."
        require(values.shape == (n_rows,) and values.dtype.kind in "biuf", message)


def check_description(estimator: Any, survey: Any = None, *, rtol: float = _ROUNDING) -> None:
    """Check that the description agrees with the samples and with the answers."""
    trial = Trial.of(estimator, survey)
    model = trial.fitted()
    description, found = describe(model), answers(model, trial.cells)
    if (located := description.coordinates) is not None:
        require(len(located.columns) in (1, 2), "coordinates must be two columns, or a geometry.")
    if (places := description.sample_coordinates) is not None:
        require(np.shape(places)[1:] == (2,), "sample_coordinates must have the shape (n, 2).")
    if description.residuals is not None:
        matched = places is not None and len(description.residuals) == len(places)
        require(matched, "residuals must have a value per row of sample_coordinates.")
    if (samples := description.samples) is not None:
        message = f"samples must hold the {len(trial.X)} rows that were fitted."
        require(len(samples) == len(samples.y) == len(trial.X), message)
    if description.targets is not None:
        n_targets = found["prediction"][0].size
        require(len(description.targets) == n_targets, f"targets must have {n_targets} name(s).")
    if is_classifier(model):
        return
    low, high = description.bounds
    for name in ("prediction", "quantiles"):
        values = found.get(name, np.array([]))
        inside = (values >= low) & (values <= high)
        require(inside.all(), f"The bounds {low:g} to {high:g} do not hold the {name}.")


def check_abilities(estimator: Any, survey: Any = None, *, rtol: float = _ROUNDING) -> None:
    """Check `zone_error`, `simulate` and `held_out`, as far as the description declares them."""
    trial = Trial.of(estimator, survey)
    description, cells = describe(trial.fitted()), trial.cells
    if description.zone_error:
        shares = np.full(len(cells), 1 / len(cells))
        variance = description.zone_error(cells, shares)
        is_variance = np.ndim(variance) == 0 and 0 <= variance < np.inf
        require(is_variance, f"zone_error must return one variance; got {variance!r}.")
        doubled = description.zone_error(cells, 2 * shares)
        message = "zone_error is a variance, so twice the weights must give four times as much."
        require_equal(doubled, 4.0 * variance, message, max(rtol, 1e-6))
    if description.simulate:
        maps = description.simulate(cells, 3, 0)
        require(np.shape(maps) == (len(cells), 3), "simulate must return a column per simulation.")
        require(np.ptp(maps, axis=1).any(), "simulate must return maps that differ.")
        message = "simulate must return the same maps for the same random_state."
        require_equal(description.simulate(cells, 3, 0), maps, message, rtol)
    if description.held_out:
        predictions = description.held_out(np.arange(len(trial.X)) // 2)
        require(np.shape(predictions) == trial.y.shape, "held_out must predict each sample.")
        require(np.isfinite(predictions).all(), "held_out must return finite predictions.")
        require(not np.allclose(predictions, trial.y), "held_out must not use a sample's own y.")


def check_pickling(estimator: Any, survey: Any = None, *, rtol: float = _ROUNDING) -> None:
    """Check that a fitted model can be stored or sent to a worker, and then answers the same."""
    trial = Trial.of(estimator, survey)
    model = trial.fitted()
    expected = answers(model, trial.cells)
    try:
        stored = pickle.dumps(model)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise AssertionError(f"The fitted model cannot be pickled: {error}") from error
    for name, part in answers(pickle.loads(stored), trial.cells).items():
        require_equal(part, expected[name], f"Pickling changes {name}.", rtol)


def check_zero_weights(estimator: Any, survey: Any = None, *, rtol: float = _ROUNDING) -> None:
    """Check that a `sample_weight` of 0 equals a dropped row, if `fit` takes weights."""
    if not has_fit_parameter(estimator, "sample_weight"):
        return
    trial = Trial.of(estimator, survey)
    weights = np.resize([0.0, 1, 2, 1, 0.5, 1, 3], len(trial.X))
    kept = weights > 0
    spoiled = trial.y.copy()
    spoiled[~kept] = trial.y[~kept][::-1]
    weighted = trial.fresh().fit(trial.X, spoiled, sample_weight=weights)
    dropped = trial.fresh().fit(trial.X[kept], trial.y[kept], sample_weight=weights[kept])
    expected = answers(dropped, trial.cells)
    for name, part in answers(weighted, trial.cells).items():
        require_equal(part, expected[name], f"Rows of weight 0 change {name}.", rtol)


#: Every check, as for ``pytest.mark.parametrize("check", CHECKS)``.
CHECKS = (
    check_shapes,
    check_forecast_equals_predict,
    check_quantiles,
    check_bands,
    check_rows_are_independent,
    check_description,
    check_abilities,
    check_pickling,
    check_zero_weights,
)


def check_contract(estimator: Any, survey: Any = None, *, rtol: float = _ROUNDING) -> None:
    """Run all of `CHECKS`, and raise an AssertionError at the first that fails.

    They complement scikit-learn's :func:`~sklearn.utils.estimator_checks.check_estimator`, and say
    nothing of accuracy or coverage.

    Parameters
    ----------
    estimator : regressor or classifier
        It is cloned and seeded, and itself stays unfitted.
    survey : object with `X`, `y` and `grid`, optional
        The samples, and cells with the same columns. By default 70 generated samples with the
        columns x, y, covariate_1 and covariate_2. A numeric y is cut into three classes for a
        classifier, and made into three percentages for a model that needs several targets.
    rtol : float, default=1e-9
        The rounding to allow. A model in single precision needs about 1e-4.

    Examples
    --------
    >>> from sksoil import OrdinaryKriging
    >>> check_contract(OrdinaryKriging())
    """
    for check in CHECKS:
        try:
            check(estimator, survey, rtol=rtol)
        except AssertionError as error:
            name = type(estimator).__name__
            raise AssertionError(f"{name} fails {check.__name__}: {error}") from error
