"""Principal-component regression with stepwise selection."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from sksoil._core.parameters import check_number
from sksoil._core.tables import Table
from sksoil.base import Forecast, GaussianMixin
from sksoil.learners._base import Learner, Scaling, landscape_rows


def stepwise(scores: np.ndarray, y: np.ndarray) -> tuple[list[int], float]:
    """Drop or add one column at a time while the AIC falls. Return the columns, and their AIC."""
    scores, y, n = scores - scores.mean(axis=0), y - y.mean(), len(y)
    gram, moments, total = scores.T @ scores, y @ scores, y @ y

    def aic(squares: Any, n_columns: Any) -> Any:
        squares = np.maximum(squares, max(1e-14 * total, 1e-300))
        return np.where(n_columns > n - 3, np.inf, n * np.log(squares / n) + 2 * (n_columns + 1))

    # The full model is the usual start, unless it would leave the errors hardly any freedom.
    chosen, visited = np.full(len(gram), len(gram) <= n / 2), set()
    while True:
        inverse = np.linalg.pinv(gram[np.ix_(chosen, chosen)], hermitian=True)
        slopes, cross = inverse @ moments[chosen], gram[chosen]
        squares = total - slopes @ moments[chosen]
        # What adding or dropping each column would do to the sum of squares.
        own = gram.diagonal() - np.sum(cross * (inverse @ cross), axis=0)
        own = np.where(own > 1e-10 * gram.diagonal(), own, np.inf)
        changes = -((moments - slopes @ cross) ** 2) / own
        changes[chosen] = slopes**2 / inverse.diagonal().clip(1e-300)
        now = aic(squares, chosen.sum())
        trials = aic(squares + changes, chosen.sum() + 1 - 2 * chosen)
        if trials.min(initial=np.inf) >= now - 1e-9 or chosen.tobytes() in visited:
            return np.flatnonzero(chosen).tolist(), float(now)
        visited.add(chosen.tobytes())
        chosen[trials.argmin()] ^= True


class StepwisePCR(GaussianMixin, Learner):
    """Regress on the principal components of the standardised covariates, chosen stepwise by AIC.

    Parameters
    ----------
    variance : float, default=0.9
        The leading components that together explain this share are the candidates.
    landscape : table, optional
        Cells of the whole area, with the columns of X. The components then describe the area and
        not just the samples. Other columns and incomplete rows are ignored.
    include_noise : bool, default=True
        Whether uncertainty describes a new measurement, or else only the coefficients' error.

    Attributes
    ----------
    components_ : DataFrame
        The loadings: a row per candidate, `PC1` first, and a column per covariate or class.
    explained_variance_ratio_ : Series
    coef_ : Series
        The `intercept`, and the slopes of the components that were kept.
    aic_ : float

    Examples
    --------
    >>> from sksoil.datasets import make_landscape
    >>> survey = make_landscape(100, random_state=0)
    >>> model = StepwisePCR(landscape=survey.grid).fit(survey.X.iloc[:, 2:], survey.y)
    >>> model.components_.shape
    (4, 4)
    """

    def __init__(
        self, variance: float = 0.9, *, landscape: Any = None, include_noise: bool = True
    ) -> None:
        self.variance = variance
        self.landscape = landscape
        self.include_noise = include_noise

    def fit(self, X: Table, y: ArrayLike) -> Self:
        """Find the components, and choose among them."""
        check_number("variance", self.variance, above=0, at_most=1)
        frame, target = self._read_fit(X, y, at_least=3)
        values = cells = self.encoding_.complete_matrix(frame)
        if self.landscape is not None:
            cells = self.encoding_.matrix(landscape_rows(self.landscape, frame, X), warn=False)
        self.scaling_ = Scaling.of(cells, self.encoding_)
        standard = self.scaling_(cells)
        variances, axes = (part[..., ::-1] for part in np.linalg.eigh(standard.T @ standard))
        shares = variances / (variances.sum() or 1)
        count = np.sum((shares.cumsum() - shares < self.variance - 1e-9) & (shares > 1e-10))
        axes, names = axes[:, :count].T, [f"PC{i + 1}" for i in range(count)]
        axes = axes * np.sign(axes[range(count), np.abs(axes).argmax(axis=1)])[:, None]
        self.components_ = pd.DataFrame(axes, names, self.encoding_.names)
        self.explained_variance_ratio_ = pd.Series(shares[:count], names)

        self.selected_, self.aic_ = stepwise(self.scaling_(values) @ axes.T, target)
        design = self._design(values)
        inverse = np.linalg.pinv(design)
        self.coef_ = pd.Series(inverse @ target, ["intercept", *(names[i] for i in self.selected_)])
        errors = target - design @ self.coef_.to_numpy()
        self.noise_variance_ = float(errors @ errors / (len(errors) - design.shape[1]))
        self.coef_covariance_ = self.noise_variance_ * inverse @ inverse.T
        return self

    def _design(self, values: np.ndarray) -> np.ndarray:
        scores = self.scaling_(values) @ self.components_.to_numpy()[self.selected_].T
        return np.column_stack([np.ones(len(values)), scores])

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X."""
        frame = self._read(X)
        design, std = self._design(self.encoding_.complete_matrix(frame)), None
        if uncertainty:
            variance = np.einsum("ij,ij->i", design @ self.coef_covariance_, design)
            std = np.sqrt(variance + self.include_noise * self.noise_variance_)
        return Forecast.gaussian(design @ self.coef_.to_numpy(), std)
