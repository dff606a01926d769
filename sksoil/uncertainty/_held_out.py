"""What the conformal wrappers share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sksoil._core.folds import Split
from sksoil._core.tables import Table, take_rows
from sksoil.base import (
    Forecast,
    Samples,
    Wrapper,
    fit_copy,
    forecast,
    held_out,
    seeded_clone,
    tuned,
)


class HoldsOut(Wrapper):
    """Fits the final model, and collects held-out answers."""

    cv: Any
    domain: Table
    nested: bool
    random_state: Any
    n_jobs: int | None

    def _fit_and_hold_out(self, samples: Samples, splits: list[Split], ask: Callable) -> list:
        """Return each split's answer."""
        tested = np.concatenate([test for _, test in splits])
        self.n_calibration_ = len(np.unique(samples.bundles()[tested]))
        model = seeded_clone(self.estimator, self.random_state)
        self.estimator_ = fit_copy(model, samples)
        model = model if self.nested else tuned(self.estimator_)
        return held_out(model, samples, splits, ask, n_jobs=self.n_jobs, label="Calibrating")


def each_row_once(splits: list[Split]) -> list[Split]:
    """Drop the second test of a row, which would pose as a second sample."""
    tested, kept = np.empty(0, dtype=np.intp), []
    for train, test in splits:
        if len(fresh := test[~np.isin(test, tested)]):
            tested = np.append(tested, fresh)
            kept.append((train, fresh))
    return kept


def forecast_test_rows(fitted: Any, samples: Samples, split: Split) -> Forecast:
    """Ask a refitted model about the rows that it did not see."""
    return forecast(fitted, take_rows(samples.X, split[1]), uncertainty=True)
