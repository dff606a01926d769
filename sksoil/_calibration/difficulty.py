"""A small forest that learns where a model's errors are large."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from sksoil._core.encoding import Encoding
from sksoil._core.geometry import ScaledFrame
from sksoil._core.layout import Layout
from sksoil._core.parallel import by_chunk
from sksoil._trees.growing import SmallForest

_N_TREES = 150
_FLOOR = 0.25  # of the mean error, added everywhere: a noisy estimate must not pinch the interval


class Difficulty:
    """Predicts the size of an error from the covariates, the location and the prediction.

    Attributes
    ----------
    held_out : the size for each training row, from trees that saw nothing of its group
    """

    def __init__(
        self,
        layout: Layout,
        frame: pd.DataFrame,
        prediction: np.ndarray,
        errors: np.ndarray,
        groups: np.ndarray,
        weights: np.ndarray | None,
        random_state: Any,
    ) -> None:
        self.coordinates = layout.coordinates
        self.encoding = Encoding.of(layout.covariates(frame), skip_unusable=True)
        if self.coordinates is not None:
            self.scaled_frame = ScaledFrame.around(self.coordinates.locate(frame))
        features, sizes = self._features(frame, prediction), np.abs(errors)
        self.floor = _FLOOR * sizes.mean() or 1
        seed = check_random_state(0 if random_state is None else random_state).randint(2**31 - 1)
        min_leaf = max(10, len(sizes) // 500)
        self.forest = SmallForest.grow(
            features,
            sizes,
            groups,
            seed,
            n_trees=_N_TREES,
            min_leaf=min_leaf,
            weights=1.0 if weights is None else weights,
        )
        held_out = self.forest.out_of_bag(features, groups)
        self.held_out = self.floor + np.where(np.isnan(held_out), sizes.mean(), held_out)

    def __call__(self, frame: pd.DataFrame, prediction: np.ndarray) -> np.ndarray:
        features = self._features(frame, prediction)
        return self.floor + by_chunk(
            lambda rows: self.forest.predict(features[rows]), len(features), 2**17, None
        )

    def _features(self, frame: pd.DataFrame, prediction: np.ndarray) -> np.ndarray:
        columns = [self.encoding.matrix(frame, warn=False), prediction]
        if self.coordinates is not None:
            columns.append(self.scaled_frame(self.coordinates.locate(frame))[:, :2])
        return np.column_stack(columns).astype(np.float32)
