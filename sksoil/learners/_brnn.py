"""A neural network with Bayesian regularisation."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from sksoil._core.parallel import by_chunk, single_threaded_blas
from sksoil._core.parameters import check_number
from sksoil._core.tables import Table
from sksoil.base import Forecast, GaussianMixin
from sksoil.learners._base import Learner, Scaling, without_replicates

MAX_JACOBIAN = 50_000_000
_INPUT_SCALE = 0.5  # puts most inputs within 1, where tanh is not saturated


@dataclass(frozen=True)
class _Network:
    """One hidden tanh layer. `weights` holds the hidden layer, the output layer, and its bias."""

    weights: np.ndarray
    n_neurons: int

    def _hidden(self, inputs: np.ndarray) -> np.ndarray:
        return np.tanh(inputs @ self.weights[: -self.n_neurons - 1].reshape(self.n_neurons, -1).T)

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        return self._hidden(inputs) @ self.weights[-self.n_neurons - 1 : -1] + self.weights[-1]

    def jacobian(self, inputs: np.ndarray) -> np.ndarray:
        hidden = self._hidden(inputs)
        slopes = (1 - hidden**2) * self.weights[-self.n_neurons - 1 : -1]
        first = (slopes[:, :, None] * inputs[:, None, :]).reshape(len(inputs), -1)
        return np.column_stack([first, hidden, np.ones(len(inputs))])


def _spectrum(jacobian: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the eigenpairs of J'J that are not zero, through the smaller of J'J and JJ'."""
    wide = jacobian.shape[1] > len(jacobian)
    values, vectors = np.linalg.eigh(jacobian @ jacobian.T if wide else jacobian.T @ jacobian)
    kept = values > 1e-12 * values[-1]
    values, vectors = values[kept], vectors[:, kept]
    return values, jacobian.T @ vectors / np.sqrt(values) if wide else vectors


@dataclass(frozen=True)
class _Posterior:
    network: _Network
    alpha: float
    beta: float
    gamma: float
    values: np.ndarray
    vectors: np.ndarray
    log_evidence: float
    n_iter: int

    def variance(self, inputs: np.ndarray) -> np.ndarray:
        """Return j' (beta J'J + alpha I)^-1 j / 2 for each row's gradient j."""
        jacobian = self.network.jacobian(inputs)
        along = (jacobian @ self.vectors) ** 2
        beyond = np.maximum(np.einsum("ij,ij->i", jacobian, jacobian) - along.sum(axis=1), 0)
        return (along @ (1 / (self.beta * self.values + self.alpha)) + beyond / self.alpha) / 2


def _train(network: _Network, inputs: np.ndarray, y: np.ndarray, max_iter: int) -> _Posterior:
    """Alternate Levenberg-Marquardt steps with MacKay's updates of the two precisions."""
    alpha, beta, damping, gamma = 0.1, 1.0, 1.0, 0.0
    errors = network(inputs) - y
    for n_iter in range(1, max_iter + 1):
        jacobian, weights = network.jacobian(inputs), network.weights
        values, vectors = _spectrum(jacobian)
        gradient = beta * errors @ jacobian + alpha * weights
        along, before = gradient @ vectors, beta * errors @ errors + alpha * weights @ weights
        while damping < 1e12:
            ridge = alpha + damping
            step = vectors @ (along / (beta * values + ridge) - along / ridge) + gradient / ridge
            trial = _Network(weights - step, network.n_neurons)
            trial_errors = trial(inputs) - y
            after = beta * trial_errors @ trial_errors + alpha * trial.weights @ trial.weights
            if after < before:
                network, errors, damping = trial, trial_errors, damping / 5
                break
            damping *= 5
        earlier, gamma = gamma, float(np.sum(beta * values / (beta * values + alpha)))
        # Before the weights have found the signal, an update would shrink them to nothing.
        if n_iter > 3:
            alpha = min(gamma / (2 * network.weights @ network.weights + 1e-12), 1e8)
            beta = min(max(len(y) - gamma, 1) / (2 * errors @ errors + 1e-12), 1e8)
            if damping >= 1e12 or (before - after < 1e-5 * before and abs(gamma - earlier) < 0.01):
                break
    objective = beta * errors @ errors + alpha * network.weights @ network.weights
    evidence = len(y) / 2 * np.log(beta) - objective - np.log1p(beta * values / alpha).sum() / 2
    return _Posterior(network, alpha, beta, gamma, values, vectors, evidence, n_iter)


class BRNNRegressor(GaussianMixin, Learner):
    """A network with one hidden tanh layer, whose weight decay is estimated from the data.

    It minimises ``beta * sum(errors**2) + alpha * sum(weights**2)`` on scaled values, and updates
    both precisions after each Levenberg-Marquardt step (MacKay 1992; Foresee and Hagan 1997).
    Samples times weights may be up to 50 million.

    Parameters
    ----------
    n_neurons : int, default=3
    n_init : int, default=3
        Random starts, of which the one with the highest evidence is kept.
    max_iter : int, default=200
    include_noise : bool, default=True
        Whether uncertainty describes a new measurement, or else only the weights' posterior.
    random_state : int, RandomState or None
    n_jobs : int, optional
        Threads for prediction.

    Attributes
    ----------
    effective_parameters_ : float
        How many of the `n_parameters_` weights the data determines. If it nears that number,
        add neurons.
    alpha_, beta_ : float
    noise_variance_ : float
    n_iter_ : int

    Examples
    --------
    >>> x = np.linspace(-3, 3, 100)[:, None]
    >>> y = np.sin(x[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 100)
    >>> round(BRNNRegressor(random_state=0).fit(x, y).noise_variance_ ** 0.5, 1)
    0.1
    """

    def __init__(
        self,
        n_neurons: int = 3,
        *,
        n_init: int = 3,
        max_iter: int = 200,
        include_noise: bool = True,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neurons = n_neurons
        self.n_init = n_init
        self.max_iter = max_iter
        self.include_noise = include_noise
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Table, y: ArrayLike) -> Self:
        """Train the network."""
        for name in ("n_neurons", "n_init", "max_iter"):
            check_number(name, getattr(self, name), at_least=1, integer=True)
        frame, target = self._read_fit(X, y, at_least=3)
        values, target, within = without_replicates(
            frame, self.encoding_.complete_matrix(frame), target
        )
        self.n_parameters_ = self.n_neurons * (values.shape[1] + 2) + 1
        if len(values) * self.n_parameters_ > MAX_JACOBIAN:
            raise ValueError(
                f"{len(values):,} samples times {self.n_parameters_:,} weights exceed the limit of "
                f"{MAX_JACOBIAN:,}. Use fewer neurons or covariates, or a forest."
            )
        self.scaling_, self.target_scaling_ = Scaling.of(values, self.encoding_), Scaling.of(target)
        inputs, random = self._inputs(values), check_random_state(self.random_state)
        starts = random.normal(0, 0.5, (self.n_init, self.n_parameters_))
        starts[:, : -self.n_neurons - 1] *= 2 / np.sqrt(inputs.shape[1])
        with single_threaded_blas():
            fits = [
                _train(
                    _Network(start, self.n_neurons),
                    inputs,
                    self.target_scaling_(target),
                    self.max_iter,
                )
                for start in starts
            ]
        self.posterior_ = best = max(fits, key=lambda fit: fit.log_evidence)
        self.alpha_, self.beta_, self.n_iter_ = best.alpha, best.beta, best.n_iter
        self.effective_parameters_ = best.gamma
        self.noise_variance_ = float(self.target_scaling_.scale**2 / (2 * best.beta)) + within
        return self

    def _inputs(self, values: np.ndarray) -> np.ndarray:
        return np.column_stack([_INPUT_SCALE * self.scaling_(values), np.ones(len(values))])

    def forecast(self, X: Table, *, uncertainty: bool = False) -> Forecast:
        """Answer for the rows of X."""
        frame = self._read(X)
        values, posterior = self.encoding_.complete_matrix(frame), self.posterior_

        def solve(rows: slice) -> np.ndarray:
            inputs = self._inputs(values[rows])
            variances = [posterior.variance(inputs)] if uncertainty else []
            return np.column_stack([posterior.network(inputs), *variances])

        found = by_chunk(solve, len(values), max(2**18 // self.n_parameters_, 64), self.n_jobs)
        noise = self.noise_variance_ if self.include_noise else 0
        std = np.sqrt(found[:, 1] * self.target_scaling_.scale**2 + noise) if uncertainty else None
        return Forecast.gaussian(self.target_scaling_.undo(found[:, 0]), std)
