"""The `simulate` method of the kriging estimators."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sksoil._core.tables import Table
from sksoil._gp.simulation import check_simulation_size, conditional_fields
from sksoil.base import ContractMixin, Description, WeightsMixin


class SimulationMixin(WeightsMixin, ContractMixin):
    """Gives `simulate` to the kriging of one variable."""

    def describe(self) -> Description:
        """Return what maps, validation and reports need to know of the fitted model."""
        return super().describe().stating(simulate=self.simulate)

    def simulate(
        self: Any, X: Table, n_simulations: int = 100, random_state: Any = None
    ) -> np.ndarray:
        """Draw maps that honour the samples and the variogram: float32, shape (n, n_simulations).

        Their mean and deviation are those of `predict`, so they hold the nugget's noise unless
        `include_noise` is False. The rows of one call are simulated together, so unlike a
        prediction, a simulation cannot be made tile by tile.
        """
        points, drift = self._read_points(X)
        check_simulation_size(len(points), n_simulations)
        if self.block is not None:
            raise ValueError(
                "simulate draws points. Use block=None, and average the simulated cells."
            )
        seed = check_random_state(random_state).randint(2**31 - 1)
        return conditional_fields(
            self.solver_,
            self.sites_,
            points,
            drift,
            n_simulations,
            level=self._level(points),
            spread=self.depth_scale_.spread(points),
            include_noise=self.include_noise,
            random=np.random.default_rng(seed),
            n_jobs=self.n_jobs,
        )
