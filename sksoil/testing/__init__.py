"""Check any estimator against the contract of :mod:`sksoil.base`. See :doc:`/extending`."""

from sksoil.testing._checks import (
    CHECKS,
    check_abilities,
    check_bands,
    check_contract,
    check_description,
    check_forecast_equals_predict,
    check_pickling,
    check_quantiles,
    check_rows_are_independent,
    check_shapes,
    check_zero_weights,
)

__all__ = [
    "CHECKS",
    "check_abilities",
    "check_bands",
    "check_contract",
    "check_description",
    "check_forecast_equals_predict",
    "check_pickling",
    "check_quantiles",
    "check_rows_are_independent",
    "check_shapes",
    "check_zero_weights",
]
