"""TabPFN, the transformer that was pretrained on synthetic tables."""

import os
import threading
import warnings
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags, check_random_state

from sksoil._core.optional import require
from sksoil._core.parallel import progress
from sksoil._core.parameters import check_choice, check_number
from sksoil._core.tables import Table
from sksoil.base import Forecast, QuantileMixin
from sksoil.learners._base import Learner

_CHUNK_ROWS = 2048
# These come with the mean. Any other level takes a second pass through the network.
_USUAL_LEVELS = np.union1d(np.arange(1, 20) / 20, [0.005, 0.025, 0.16, 0.84, 0.975, 0.995])
# PyTorch uses all cores itself, and tabpfn's models keep state while they predict.
_one_at_a_time = threading.Lock()


class TabPFNRegressor(QuantileMixin, Learner):
    """Predict with TabPFN, which needs no training and gives its own quantiles.

    It needs the extra `tabpfn`, and downloads its weights on first use. It never opens a browser.
    On a CPU it is too slow for a large map: see :class:`DistilledRegressor`.

    Parameters
    ----------
    version : str, default="v2"
        One of tabpfn's model versions. Only v2 may be used commercially and without an account;
        for the others, accept their licence and set `TABPFN_TOKEN`.
    model_path : path, optional
        A local checkpoint, in place of `version`.
    n_estimators : int, default=8
        Passes with differently prepared columns. The time grows in step.
    device : str, default="auto"
        As in PyTorch. "auto" takes a GPU if there is one.
    ignore_limits : bool, default=False
        Whether to go past the size that tabpfn accepts. For v2 that is 10,000 samples (1,000 on a
        CPU) and 500 columns.
    random_state : int, RandomState or None

    Attributes
    ----------
    model_ : tabpfn.TabPFNRegressor
    """

    def __init__(
        self,
        version: str = "v2",
        *,
        model_path: str | os.PathLike | None = None,
        n_estimators: int = 8,
        device: str = "auto",
        ignore_limits: bool = False,
        random_state: Any = None,
    ) -> None:
        self.version = version
        self.model_path = model_path
        self.n_estimators = n_estimators
        self.device = device
        self.ignore_limits = ignore_limits
        self.random_state = random_state

    def fit(self, X: Table, y: ArrayLike) -> Self:
        """Load the weights, and show the network the samples."""
        tabpfn = require("tabpfn", "tabpfn")
        versions = tabpfn.constants.ModelVersion
        check_choice("version", self.version, [version.value for version in versions])
        check_number("n_estimators", self.n_estimators, at_least=1, integer=True)
        frame, target = self._read_fit(X, y, at_least=2)
        local = {}
        if self.model_path is not None:
            local["model_path"] = path = Path(self.model_path).expanduser()
            if not path.is_file():
                raise FileNotFoundError(f"model_path must be a TabPFN checkpoint; got {path}.")
        levels = self.encoding_.levels.values()
        model = tabpfn.TabPFNRegressor.create_default_for_version(
            versions(self.version),
            n_estimators=self.n_estimators,
            categorical_features_indices=[i for i, classes in enumerate(levels) if classes],
            device=self.device,
            # This hash of a row's last digits would make its prediction depend on the other rows.
            inference_config={"FINGERPRINT_FEATURE": False},
            inference_precision=require(
                "torch", "tabpfn"
            ).float32,  # with less, rows affect each other
            ignore_pretraining_limits=self.ignore_limits,
            fit_mode="fit_with_cache",  # or every chunk would read the samples again
            random_state=int(check_random_state(self.random_state).randint(2**31 - 1)),
            **local,
        )
        os.environ["TABPFN_NO_BROWSER"] = "1"
        with _one_at_a_time, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Running on CPU with more than")
            try:
                self.model_ = model.fit(self.encoding_.coded(frame), target)
            except (RuntimeError, OSError, tabpfn.errors.TabPFNError) as error:
                raise self._explained(error, Path(model.model_path), frame.shape) from error
        return self

    def _explained(self, error: Exception, weights: Path, shape: tuple[int, int]) -> Exception:
        if not weights.exists():
            return OSError(
                f"The TabPFN {self.version} weights are not at {weights}, and could not be "
                "downloaded. Put them there, or give a checkpoint with model_path=. Versions "
                "after v2 also need an accepted licence, and its key in TABPFN_TOKEN."
            )
        if "ignore_pretraining_limits" in str(error):
            return ValueError(
                f"{shape[0]:,} samples and {shape[1]:,} columns are too many for TabPFN: "
                f"{str(error).splitlines()[0].partition(' Set `')[0]} Use SoilRegressor, a GPU, or "
                "ignore_limits=True."
            )
        return ValueError(f"TabPFN cannot fit this data: {error}")

    def _ask(self, values: np.ndarray, levels: np.ndarray | None) -> np.ndarray:
        """Return a column of means, then a column per level."""
        starts, found = range(0, len(values), _CHUNK_ROWS), []
        for start in progress(starts, len(starts), "TabPFN"):
            chunk = values[start : start + _CHUNK_ROWS]
            with _one_at_a_time:
                if levels is None:
                    found.append(self.model_.predict(chunk)[:, None])
                else:
                    both = self.model_.predict(chunk, output_type="main", quantiles=levels.tolist())
                    found.append(np.column_stack([both["mean"], *both["quantiles"]]))
        return np.vstack(found, dtype=float)

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X."""
        frame = self._read(X)
        values = self.encoding_.coded(frame)
        found = self._ask(values, _USUAL_LEVELS if uncertainty else None)

        def quantiles(levels: np.ndarray) -> np.ndarray:
            matches = np.abs(levels[:, None] - _USUAL_LEVELS) < 1e-9
            if matches.any(axis=1).all():
                return found[:, 1 + matches.argmax(axis=1)]
            return self._ask(values, levels)[:, 1:]

        return Forecast(found[:, 0], quantiles if uncertainty else None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
