"""The linear model of coregionalisation of two variables, and its fit."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from sksoil._core.geometry import diagonal
from sksoil._core.parallel import single_threaded_blas
from sksoil._gp.covariance import Covariance
from sksoil._gp.fitting import RestrictedLikelihood, descend, fit_variogram
from sksoil._gp.sites import Sites
from sksoil._gp.variogram import Variogram


@dataclass(frozen=True)
class Coregionalization:
    """A nugget and one spatial structure that two variables share.

    Parameters
    ----------
    model, range, smoothness, angle, ratio
        As for :class:`Variogram`.
    partial_sill, nugget : symmetric 2 x 2 matrices
        The target's value first, the secondary variable's last, and that of their cross-variogram
        between. The model is valid only if neither implies a correlation beyond 1.

    Examples
    --------
    >>> model = Coregionalization("spherical", [[1, 1.6], [1.6, 4]], 900, [[0.1, 0], [0, 0.2]])
    >>> model.correlation
    0.8
    """

    model: str
    partial_sill: Any
    range: float
    nugget: Any = ((0.0, 0.0), (0.0, 0.0))
    _: KW_ONLY
    smoothness: float | None = None
    angle: float = 0.0
    ratio: float = 1.0

    def __post_init__(self) -> None:
        for name in ("partial_sill", "nugget"):
            matrix = np.asarray(getattr(self, name), dtype=float)
            if not (
                matrix.shape == (2, 2)
                and np.isclose(matrix[0, 1], matrix[1, 0], atol=0)
                and (
                    matrix.diagonal() > 0 if name == "partial_sill" else matrix.diagonal() >= 0
                ).all()
                and matrix[0, 1] ** 2 <= matrix[0, 0] * matrix[1, 1] * (1 + 1e-12)
            ):
                raise ValueError(
                    f"{name} must be [[a, c], [c, b]] with positive a and b, and c * c at most "
                    f"a * b; got {matrix.tolist()}."
                )
            object.__setattr__(self, name, tuple(map(tuple, matrix.tolist())))
        object.__setattr__(self, "model", self.variogram(0).model)

    @property
    def correlation(self) -> float:
        """The correlation between the two variables' spatial parts."""
        (first, cross), (_, second) = self.partial_sill
        return float(cross / np.sqrt(first * second))

    def variogram(self, variable: int) -> Variogram:
        """Return the variogram of the target (0) or of the secondary variable (1)."""
        sill, nugget = (matrix[variable][variable] for matrix in (self.partial_sill, self.nugget))
        shape: dict = {name: getattr(self, name) for name in ("smoothness", "angle", "ratio")}
        return Variogram(self.model, sill, self.range, nugget, **shape)

    def rescaled(self, factors: Any) -> "Coregionalization":
        """Return the model of the variables times their factors."""
        products = np.outer(factors, factors)
        return replace(
            self, partial_sill=products * self.partial_sill, nugget=products * self.nugget
        )


class JointCovariance(Covariance):
    """The covariance of both variables' sites. The second drift column marks the secondary's."""

    def __init__(self, sites: Sites, model: Coregionalization) -> None:
        super().__init__(sites, model.variogram(0))
        self.kinds = sites.drift[:, 1].astype(np.uint8)
        self.sills, nuggets = np.divide([model.partial_sill, model.nugget], self.scale)
        self.cross_nugget = float(nuggets[0, 1])
        self.noise = (nuggets.diagonal() + 1e-11 * self.sills.diagonal())[self.kinds]

    def _combine(self, matrix: np.ndarray, rows: np.ndarray) -> None:
        kinds = self.kinds[rows]
        together = np.nonzero(matrix == 1)
        matrix *= self.sills[:, kinds][kinds]
        matrix[together] += self.cross_nugget * (kinds[together[0]] != kinds[together[1]])


def candidate_models(sites: Sites, name: str) -> list[Coregionalization]:
    """Return the target's own model with no tie, and a joint fit from each variable's own model.

    One structure cannot suit two variables of different smoothness, so any of them may be best.
    """
    marks = [sites.drift[:, variable] == 1 for variable in (0, 1)]
    alone = [Sites(sites.points[m], np.ones((m.sum(), 1)), sites.values[m]) for m in marks]
    deviations, shapes = np.array([own.values.std() or 1 for own in alone]), []
    for variable in alone:
        shape = fit_variogram(variable, name, "reml", anisotropy=False)
        faint = Variogram(
            "exponential", 1e-4 * shape.sill or 1e-30, diagonal(sites.points) / 10, shape.sill
        )
        shapes.append(shape if shape.partial_sill else faint)
    own, variances = shapes[0], np.diag((deviations / deviations[0]) ** 2)
    untied = Coregionalization(
        own.model,
        own.partial_sill * variances,
        own.range,
        own.nugget * variances,
        smoothness=own.smoothness,
    )
    starts = {(shape.model, shape.smoothness): shape for shape in shapes}.values()
    return [untied, *(_fit_jointly(sites, shape, deviations) for shape in starts)]


def _fit_jointly(sites: Sites, shape: Variogram, deviations: np.ndarray) -> Coregionalization:
    """Fit by REML. Every matrix that the search can reach is valid."""
    unit = Sites(sites.points, sites.drift, sites.values / (sites.drift @ deviations))
    likelihood = RestrictedLikelihood(unit)

    def score(x: np.ndarray) -> tuple[float, Coregionalization]:
        shares, totals = special.expit(x[1:3]), np.exp([0, x[3]])
        spatial, noise = (
            np.sqrt(np.outer(part, part)) * [[1, r], [r, 1]]
            for part, r in (
                (totals * (1 - shares), np.tanh(x[4])),
                (totals * shares, np.tanh(x[5:].sum())),
            )
        )
        reach = float(shape.range * np.exp(x[0]))
        model = Coregionalization(shape.model, spatial, reach, noise, smoothness=shape.smoothness)
        deviance, scale = likelihood.deviance(JointCovariance(unit, model))
        return deviance, model.rescaled(deviations * np.sqrt(scale / spatial[0, 0]))

    # Only samples of both variables at one place say anything about the cross nugget.
    n_parameters = 5 + sites.share_locations
    bounds = np.array([[-3, 3], [-9, 4.5], [-9, 4.5], [-4, 4], [-3, 3], [-2, 2]])[:n_parameters]
    share = special.logit(np.clip(shape.nugget / shape.sill, 0.02, 0.9))
    starts = [np.array([0, max(share, -2), share, 0, r, 0])[:n_parameters] for r in (-1, 0, 1)]
    with single_threaded_blas():
        return descend(score, min(starts, key=lambda x: score(x)[0]), bounds)[0][1]
