"""A one-dimensional convolutional network over each row's covariates."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_random_state

from sksoil._core.folds import deal
from sksoil._core.layout import Layout
from sksoil._core.optional import require
from sksoil._core.parallel import by_chunk
from sksoil._core.parameters import check_number
from sksoil._core.tables import Table
from sksoil.base import GroupsMixin
from sksoil.learners._base import Learner, Scaling

_VALIDATION_FOLDS = 6
_POOLED_LENGTH = 16  # longer rows, such as spectra, are averaged down to this


class CNNRegressor(GroupsMixin, Learner):
    """Convolutions along the columns of X, then a dense layer. It needs the extra `cnn`.

    The order of the columns matters, so it suits bands and spectra. A sixth of the locations is
    kept aside to stop the training. It has no uncertainty of its own.

    Parameters
    ----------
    channels : sequence of int, default=(16, 32)
        The filters of each convolution.
    kernel_size : int, default=3
    n_hidden : int, default=64
    learning_rate, weight_decay : float, default=0.003 and 0.01
        For AdamW.
    batch_size : int, default=32
        It grows for large surveys, so that an epoch has at most 64 steps.
    max_epochs, patience : int, default=200 and 20
        Training stops after `patience` epochs without a lower validation error.
    device : str, default="cpu"
        Where PyTorch trains. The fitted network is kept on the CPU.
    random_state : int, RandomState or None

    Attributes
    ----------
    network_ : torch.nn.Sequential
        With the weights of its best epoch.
    validation_errors_ : list of float
        The RMSE after each epoch.
    """

    def __init__(
        self,
        channels: tuple[int, ...] = (16, 32),
        kernel_size: int = 3,
        n_hidden: int = 64,
        *,
        learning_rate: float = 0.003,
        weight_decay: float = 0.01,
        batch_size: int = 32,
        max_epochs: int = 200,
        patience: int = 20,
        device: str = "cpu",
        random_state: Any = None,
    ) -> None:
        self.channels = channels
        self.kernel_size = kernel_size
        self.n_hidden = n_hidden
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.patience = patience
        self.device = device
        self.random_state = random_state

    def fit(self, X: Table, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train the network. The rows of one of `groups` are validated together."""
        torch = require("torch", "cnn")
        for name in ("kernel_size", "n_hidden", "batch_size", "max_epochs", "patience"):
            check_number(name, getattr(self, name), at_least=1, integer=True)
        for count in self.channels:
            check_number("Each of channels", count, at_least=1, integer=True)
        check_number("learning_rate", self.learning_rate, above=0)
        check_number("weight_decay", self.weight_decay, at_least=0)
        frame, target = self._read_fit(X, y, at_least=3)
        values, random = (
            self.encoding_.complete_matrix(frame),
            check_random_state(self.random_state),
        )
        self.scaling_, self.target_scaling_ = Scaling.of(values, self.encoding_), Scaling.of(target)
        bundles = Layout.of(frame, "auto", None).bundles(frame, groups, cells=True)
        if not bundles.max():
            raise ValueError(
                f"CNNRegressor needs 2 locations; got {len(bundles)} sample(s) at one."
            )
        aside = deal(bundles, _VALIDATION_FOLDS, random) == 1
        inputs, wanted = (
            torch.tensor(array, dtype=torch.float32, device=self.device)
            for array in (self.scaling_(values)[:, None], self.target_scaling_(target)[:, None])
        )
        network = self._network(torch, values.shape[1], random).to(self.device)
        optimiser = torch.optim.AdamW(
            network.parameters(), self.learning_rate, weight_decay=self.weight_decay, fused=True
        )
        train, loss = np.flatnonzero(~aside), torch.nn.functional.mse_loss
        self.validation_errors_: list[float] = []
        for epoch in range(self.max_epochs):
            n_steps = min(-(-len(train) // self.batch_size), 64)
            for rows in np.array_split(random.permutation(train), n_steps):
                optimiser.zero_grad()
                loss(network(inputs[rows]), wanted[rows]).backward()
                optimiser.step()
            with torch.no_grad():
                error = loss(network(inputs[aside]), wanted[aside]).item() ** 0.5
            self.validation_errors_.append(error * float(self.target_scaling_.scale))
            best_epoch = int(np.argmin(np.nan_to_num(self.validation_errors_, nan=np.inf)))
            if best_epoch == epoch:
                best = {name: weights.clone() for name, weights in network.state_dict().items()}
            elif epoch - best_epoch >= self.patience:
                break
        network.load_state_dict(best)
        self.network_ = (
            network.cpu().double().requires_grad_(False)
        )  # or rounding depends on the batch
        return self

    def _network(self, torch: Any, length: int, random: np.random.RandomState) -> Any:
        nn, layers, width = torch.nn, [], 1

        def layer(kind: Any, *sizes: int, **options: Any) -> Any:
            """Draw the weights from our generator, as PyTorch's is shared between threads."""
            made = nn.utils.skip_init(kind, *sizes, **options)
            bound = made.weight[0].numel() ** -0.5
            for weights in made.parameters():
                weights.data.copy_(torch.tensor(random.uniform(-bound, bound, weights.shape)))
            return made

        for count in self.channels:
            padding = self.kernel_size // 2
            layers += [layer(nn.Conv1d, width, count, self.kernel_size, padding=padding), nn.ReLU()]
            width, length = count, length + 1 - self.kernel_size % 2
        if length > _POOLED_LENGTH:
            layers.append(nn.AdaptiveAvgPool1d(length := _POOLED_LENGTH))
        layers += [nn.Flatten(), layer(nn.Linear, width * length, self.n_hidden), nn.ReLU()]
        return nn.Sequential(*layers, layer(nn.Linear, self.n_hidden, 1))

    def predict(self, X: Table) -> np.ndarray:
        """Predict the target at each row of X."""
        frame, torch = self._read(X), require("torch", "cnn")
        values = self.encoding_.complete_matrix(frame)

        def run(rows: slice) -> np.ndarray:
            return self.network_(torch.tensor(self.scaling_(values[rows])[:, None])).numpy()[:, 0]

        return self.target_scaling_.undo(
            by_chunk(run, len(values), max(2**15 // values.shape[1], 64), None)
        )
