"""Variogram models."""

from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from sksoil._core.parameters import check_choice, check_number
from sksoil._kernels import correlation

MODELS = ("spherical", "exponential", "gaussian", "matern", "stable", "nugget")
_GSTAT_NAMES = dict(zip(("Sph", "Exp", "Gau", "Mat", "Exc", "Nug"), MODELS, strict=True))
_KINDS = {
    "spherical": correlation.SPHERICAL,
    "exponential": correlation.EXPONENTIAL,
    "gaussian": correlation.GAUSSIAN,
    "nugget": correlation.SPHERICAL,
}
_MAX_SMOOTHNESS = {"matern": 10, "stable": 2}
_PYKRIGE_RANGE = {"spherical": 1.0, "exponential": 3.0, "gaussian": 7 / 4}


@dataclass(frozen=True)
class Variogram:
    """A variogram model, with gstat's meaning for every parameter.

    The semivariance at a distance h above zero is
    ``nugget + partial_sill * (1 - correlation(h / range))``.

    Parameters
    ----------
    model : {"spherical", "exponential", "gaussian", "matern", "stable", "nugget"}
        With d = h / range, the exponential correlation is ``exp(-d)``, the Gaussian
        ``exp(-d**2)`` and the stable ``exp(-d**smoothness)``. gstat's names "Sph", "Exp", "Gau",
        "Mat", "Exc" and "Nug" are accepted too.
    partial_sill : float
        The variance of the spatially correlated part. It does not include the nugget.
    range : float
        In the unit of the coordinates, or metres for longitude and latitude. It is not the
        :attr:`effective_range`; for PyKrige's ranges see :meth:`from_pykrige`.
    nugget : float, default=0
        The variance of what does not carry over from one location to the next.
    smoothness : float, optional
        gstat's `kappa`. The Matérn model needs one up to 10, the stable model one up to 2.
    angle : float, default=0
        The direction of the longest range, in degrees clockwise from north.
    ratio : float, default=1
        The shortest range divided by the longest, which is `range`.
    shared_nugget : float, default=0
        The part of the nugget that replicates at one location have in common, and that their
        mean therefore keeps.
    depth_range : float, optional
        The range downwards, in the unit of the depths, for kriging with `depth=`.

    Examples
    --------
    >>> variogram = Variogram("exponential", partial_sill=0.7, range=450, nugget=0.05)
    >>> variogram([0, 450]).round(3)
    array([0.   , 0.492])
    >>> round(variogram.effective_range)
    1348
    """

    model: str
    partial_sill: float
    range: float
    nugget: float = 0.0
    _: KW_ONLY
    smoothness: float | None = None
    angle: float = 0.0
    ratio: float = 1.0
    shared_nugget: float = 0.0
    depth_range: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", model_name(self.model))
        is_nugget = self.model == "nugget"
        check_number("partial_sill", self.partial_sill, at_least=0)
        check_number("range", self.range, at_least=0, above=None if is_nugget else 0)
        check_number("nugget", self.nugget, at_least=0)
        check_number("angle", self.angle)
        check_number("depth_range", self.depth_range, above=0, also=[None])
        check_number("ratio", self.ratio, above=0, at_most=1)
        check_number("shared_nugget", self.shared_nugget, at_least=0, at_most=self.nugget)
        if self.model in _MAX_SMOOTHNESS:
            check_number(
                "smoothness", self.smoothness, above=0, at_most=_MAX_SMOOTHNESS[self.model]
            )
        elif self.smoothness is not None:
            raise ValueError(f"smoothness is for the matern and stable models; got {self.model!r}.")
        if is_nugget:  # gstat writes a pure nugget as the partial sill of "Nug"
            object.__setattr__(self, "nugget", self.nugget + self.partial_sill)
            object.__setattr__(self, "partial_sill", 0.0)

    @property
    def sill(self) -> float:
        """The total variance: partial sill plus nugget."""
        return self.partial_sill + self.nugget

    @property
    def effective_range(self) -> float:
        """The distance where correlation falls to 0.05, or to 0 for the spherical model."""
        return self.range * _reach(self.model, self.smoothness) if self.partial_sill else 0.0

    def __call__(self, distance: ArrayLike, direction: ArrayLike | None = None) -> np.ndarray:
        """Return the semivariance, along the longest range or in degrees clockwise from north."""
        lags = np.asarray(distance, dtype=float)
        turn = 0 if direction is None else np.radians(np.asarray(direction) - self.angle)
        scale = np.hypot(np.cos(turn), np.sin(turn) / self.ratio) / (self.range or 1)
        values = np.ravel(lags * scale) ** 2
        correlation.correlate(*correlation_kernel(self.model, self.smoothness), values)
        return np.where(lags == 0, 0, self.sill - self.partial_sill * values.reshape(lags.shape))

    def __repr__(self) -> str:
        names = ["partial_sill", "range", "nugget"]
        unset = {"smoothness": None, "ratio": 1, "shared_nugget": 0, "depth_range": None}
        names += [name for name, default in unset.items() if getattr(self, name) != default]
        if "ratio" in names:
            names.insert(names.index("ratio"), "angle")
        values = ", ".join(f"{name}={getattr(self, name):.6g}" for name in names)
        return f"Variogram({self.model!r}, {values})"

    @classmethod
    def from_pykrige(
        cls,
        variogram_model: str,
        variogram_parameters: dict[str, float] | list[float],
        anisotropy_scaling: float = 1.0,
        anisotropy_angle: float = 0.0,
    ) -> "Variogram":
        """Convert the arguments of PyKrige's kriging classes.

        As there, a list is ``[sill, range, nugget]`` with the full sill, and a dict holds
        "range", "nugget", and either "sill" or "psill".
        """
        check_choice("variogram_model", variogram_model, _PYKRIGE_RANGE)
        given = variogram_parameters
        if not isinstance(given, dict):
            given = dict(zip(("sill", "range", "nugget"), given, strict=True))
        partial_sill = given["sill"] - given["nugget"] if "sill" in given else given["psill"]
        longest, angle = given["range"] / _PYKRIGE_RANGE[variogram_model], 90 - anisotropy_angle
        ratio = 1 / anisotropy_scaling
        if ratio > 1:
            longest, angle, ratio = longest * ratio, angle + 90, anisotropy_scaling
        angle = angle % 180 if ratio < 1 else 0.0
        return cls(
            variogram_model, partial_sill, longest, given["nugget"], angle=angle, ratio=ratio
        )

    def to_pykrige(self) -> dict[str, Any]:
        """Return the keyword arguments that give PyKrige's kriging classes this variogram."""
        check_choice("For PyKrige, model", self.model, _PYKRIGE_RANGE)
        return {
            "variogram_model": self.model,
            "variogram_parameters": {
                "psill": self.partial_sill,
                "range": self.range * _PYKRIGE_RANGE[self.model],
                "nugget": self.nugget,
            },
            "anisotropy_scaling": 1 / self.ratio,
            "anisotropy_angle": 90 - self.angle if self.ratio < 1 else 0.0,
        }


def model_name(model: Any) -> str:
    """Return our name for a model."""
    if isinstance(model, str):
        model = _GSTAT_NAMES.get(model, model.lower())
    check_choice("The variogram model", model, MODELS)
    return model


def in_ranges(points: np.ndarray, longest: float, angle: float, ratio: float) -> np.ndarray:
    """Rescale local points so that the range is 1 in all directions, and lay them out by axis."""
    scaled = np.divide(points.T, longest or 1, order="C")
    if ratio != 1:
        sine, cosine = np.sin(np.radians(angle)), np.cos(np.radians(angle))
        east, north = scaled[:2]
        scaled[:2] = east * sine + north * cosine, (east * cosine - north * sine) / ratio
    return scaled


@lru_cache(maxsize=32)
def correlation_kernel(model: str, smoothness: Any) -> tuple[int, np.ndarray]:
    """Return the two arguments by which the compiled kernels know a model."""
    if model in _KINDS:
        return _KINDS[model], correlation.NO_TABLE
    if model == "matern" and smoothness == 1.5:
        return correlation.MATERN_3_2, correlation.NO_TABLE
    if model == "stable":
        return correlation.TABULATED, correlation.tabulate(lambda d: np.exp(-(d**smoothness)))

    def matern(d: np.ndarray) -> np.ndarray:
        d = np.minimum(d, 500)
        return 2 * (d / 2) ** smoothness * special.kv(smoothness, d) / special.gamma(smoothness)

    return correlation.TABULATED, correlation.tabulate(matern)


@lru_cache(maxsize=32)
def _reach(model: str, smoothness: float | None) -> float:
    """Return the effective range in units of the range."""
    if model == "spherical":
        return 1.0
    unit = Variogram(model, 1, 1, smoothness=smoothness)
    return float(np.exp(optimize.brentq(lambda log: unit(np.exp(log)) - 0.95, -40, 40)))
