"""What any model predicts, and its own idea of the error."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sksoil._core.folds import Split
from sksoil._core.tables import Table, take_rows
from sksoil.base import Samples, forecast, held_out, tuned


def centre_and_spread(model: Any, X: Table) -> np.ndarray:
    """Return two rows. A model without a deviation has a spread of 1."""
    result = forecast(model, X, uncertainty=True)
    spread = np.ones(len(result.prediction)) if result.std is None else result.std
    return np.array([result.prediction.ravel(), spread.ravel()])


def held_out_centres(fitted: Any, samples: Samples, splits: Sequence[Split]) -> np.ndarray:
    """Return those two rows for the test rows of one split after another, from refits."""
    return np.hstack(held_out(tuned(fitted), samples, splits, _ask))


def _ask(fitted: Any, samples: Samples, split: Split) -> np.ndarray:
    return centre_and_spread(fitted, take_rows(samples.X, split[1]))
