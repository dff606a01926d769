"""Spectral indices."""

import inspect
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from sksoil._core.coordinates import Coords
from sksoil._core.parameters import check_choice, listing
from sksoil._core.tables import Label, Table, as_numbers, read_table, same_kind
from sksoil._spectral.bands import COLOURS, SENSORS, check_scaling, colours_of, reflectance
from sksoil._spectral.indices import INDICES, Formula
from sksoil.base import KeepsClassesMixin
from sksoil.preprocessing._base import CovariateTransformer


def _needs(formula: Formula) -> list[str]:
    parameters = inspect.signature(formula).parameters.values()
    return [parameter.name for parameter in parameters if parameter.default is parameter.empty]


class SpectralIndices(KeepsClassesMixin, CovariateTransformer):
    """Add indices that are computed from band columns. :doc:`/covariates` has the formulas.

    Bands may be named `B4`, `B04`, `SR_B4` or `red`, in any letter case. An index is NaN where its
    denominator is zero. All columns of X pass unchanged.

    Parameters
    ----------
    indices : sequence of str, or mapping of name to str or function, optional
        By default all that the bands allow. A function's parameters name its bands, as in
        ``{"ndre": lambda nir, rededge1: (nir - rededge1) / (nir + rededge1)}``.
    sensor : {"auto", "sentinel-2", "landsat-8", "landsat-7", ...}, default="auto"
        Says what the band numbers mean. "auto" takes them as Sentinel-2's, or asks where in doubt.
    suffix : str, optional
        Uses the bands whose names end so, and ends the indices' names alike. By default plain
        bands get their indices, and so does each percentile of a composite, such as "_p90".
    bands : mapping of colour to column, optional
        For other names, as in ``{"red": "r_665", "nir": 3}``.
    scale, offset : float, optional
        For digital numbers: reflectance is ``number * scale + offset``, and 0 is missing.
    coords
        See :ref:`coordinates`.

    Examples
    --------
    >>> table = pd.DataFrame({"B04": [0.1], "B08": [0.3]})
    >>> SpectralIndices(["ndvi"]).fit_transform(table).round(2)
       B04  B08  ndvi
    0  0.1  0.3   0.5
    """

    def __init__(
        self,
        indices: Sequence[str] | Mapping[str, Any] | None = None,
        *,
        sensor: str = "auto",
        suffix: str | None = None,
        bands: Mapping[str, Label] | None = None,
        scale: float | None = None,
        offset: float | None = None,
        coords: Coords = "auto",
    ) -> None:
        self.indices = indices
        self.sensor = sensor
        self.suffix = suffix
        self.bands = bands
        self.scale = scale
        self.offset = offset
        self.coords = coords

    def fit(self, X: Table, y: Any = None) -> Self:
        """Find the bands, and check their scale."""
        check_choice("sensor", self.sensor, SENSORS)
        check_scaling(self.scale, self.offset)
        frame, covariates = self._read_fit(X)
        names = [name for name in covariates if isinstance(name, str)]
        endings = [re.search(r"(_p[\d.]+)?$", name)[0] for name in names]  # type: ignore[index]
        suffixes = dict.fromkeys(endings) if self.suffix is None else [self.suffix]
        found = {suffix: self._find_bands(names, suffix) for suffix in suffixes}
        self.bands_ = {s: bands for s, bands in found.items() if set(bands) & set(COLOURS)}
        if self.bands or not self.bands_:
            self.bands_ = {self.suffix or "": self._find_bands(names, self.suffix or "")}
        formulas = self._formulas()
        for name, (formula, bands) in formulas.items():
            if absent := [c for c in _needs(formula) if c not in bands or bands[c] not in frame]:
                raise ValueError(
                    f"The index {name!r} needs the band {listing(absent)}, but X has "
                    f"{frame.shape[1]} feature(s): {listing(frame.columns, 20)}. Name the columns "
                    "with bands= or suffix=."
                )
        if taken := set(formulas) & set(frame.columns):
            raise ValueError(f"X already has the column {listing(taken)}. Rename or drop it.")
        self.columns_out_ = self._arrange(frame, [*frame.columns, *formulas])
        self._computed(frame)
        return self

    def _find_bands(self, names: list[str], suffix: str) -> dict[str, Label]:
        """Return the columns with a suffix, by their own stem and by their colour."""
        stems = {name.removesuffix(suffix): name for name in names if name.endswith(suffix)}
        colours = colours_of(list(stems), self.sensor, dict(self.bands or {}))
        return stems | {colour: stems.get(stem, stem) for colour, stem in colours.items()}

    def _formulas(self) -> dict[str, tuple[Formula, dict[str, Label]]]:
        """Return each new column's formula, and the bands that it chooses from."""
        formulas = {}
        for suffix, bands in self.bands_.items():
            wanted: Any = [self.indices] if isinstance(self.indices, str) else self.indices
            if wanted is None:
                wanted = [n for n, f in INDICES.items() if set(_needs(f)) <= set(bands)] or ["ndvi"]
            for name in wanted:
                formula = wanted[name] if isinstance(wanted, Mapping) else name
                if not callable(formula):
                    check_choice("An index", str(formula).lower(), INDICES)
                    formula = INDICES[formula.lower()]
                formulas[getattr(name, "__name__", name) + suffix] = formula, bands
        return formulas

    def _computed(self, frame: pd.DataFrame) -> pd.DataFrame:
        @cache
        def band(name: Label) -> np.ndarray:
            what = f"The column {name!r}"
            return reflectance(as_numbers(frame[name], what), self.scale, self.offset, what)

        found = {}
        for name, (formula, bands) in self._formulas().items():
            with np.errstate(all="ignore"):
                values = formula(**{colour: band(bands[colour]) for colour in _needs(formula)})
            found[name] = np.where(np.isinf(values), np.nan, values)
        return pd.DataFrame(found, frame.index, copy=False)

    def transform(self, X: Table) -> Table:
        """Return X with a column per index."""
        frame = read_table(self, X, reset=False)
        return same_kind(pd.concat([frame, self._computed(frame)], axis=1)[self.columns_out_], X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
