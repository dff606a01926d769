"""What a fitted model says of itself."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from sksoil._core.coordinates import Coordinates
from sksoil._core.encoding import Encoding
from sksoil._core.tables import Label, Table
from sksoil.base._samples import Samples


@dataclass(frozen=True, kw_only=True)
class Description:
    """All that maps, validation and reports read from a fitted model, beside its forecasts.

    Every field is optional.

    Attributes
    ----------
    coordinates : Coordinates
        The columns that locate a row, and their CRS.
    sample_coordinates : ndarray of shape (n, 2)
        East and north of the samples, for a model that measures distances to them.
    depth : str or int
        The column of depths.
    classes : mapping of column to its classes
        None marks a column of numbers, and an empty list one that takes any classes.
    unsampled : mapping of column to those of its classes that no sample is in
    ranges : mapping of column to its lowest and highest sampled value
        For the numeric columns, as this very model is given them. A Pipeline has none.
    layers : sequence of str
        The raster layers that the model reads by itself.
    frozen : bool
        Whether refitting leaves a part as it is, which may then have seen a held-out sample.
    samples : Samples
        What the model was fitted to; in a Pipeline, its last step.
    outliers : ndarray of int
        The positions in X of the samples that it left out as gross errors.
    targets : sequence of str
        The names of several targets.
    bounds : (float, float)
        The lowest and the highest possible value.
    variogram, residuals
        What the model kriges: the Variogram, and a value per row of `sample_coordinates`.
    members : DataFrame
        A row per member of a blend.
    effect_scales : Series
        The factors that standardise a model's varying coefficients.
    zone_error : function of (X, weights)
        Returns the error variance of the weighted sum of the predictions at the rows of X.
    simulate : function of (X, n_simulations, random_state)
        Returns equally likely maps, a column each.
    held_out : function of (bundles)
        Returns each sample's prediction without the samples of its bundle, faster than refits.
    """

    # What the model takes.
    coordinates: Coordinates | None = None
    sample_coordinates: np.ndarray | None = None
    depth: Label | None = None
    classes: Mapping[Label, Sequence | None] = field(default_factory=dict)
    unsampled: Mapping[Label, Sequence] = field(default_factory=dict)
    ranges: Mapping[Label, tuple[float, float]] = field(default_factory=dict)
    layers: Sequence[str] = ()
    frozen: bool = False
    # What it predicts.
    samples: Samples | None = None
    outliers: np.ndarray | None = None
    targets: Sequence[Label] | None = None
    bounds: tuple[float, float] = (-np.inf, np.inf)
    # What a report or a plot shows.
    variogram: Any = None
    residuals: np.ndarray | None = None
    members: pd.DataFrame | None = None
    effect_scales: pd.Series | None = None
    # What else it can do.
    zone_error: Callable[[Table, np.ndarray], float] | None = None
    simulate: Callable[[Table, int, Any], np.ndarray] | None = None
    held_out: Callable[[np.ndarray], np.ndarray] | None = None

    def stating(self, encoding: Encoding | None = None, **fields: Any) -> "Description":
        """Return a copy with other fields. An `encoding` gives those on classes and ranges."""
        if encoding is not None:
            fields["ranges"] = encoding.ranges
            columns = encoding.levels.items()
            fields["classes"] = {name: levels and levels.declared for name, levels in columns}
            fields["unsampled"] = {
                name: levels.declared.difference(levels.sampled, sort=False)
                for name, levels in columns
                if levels
            }
        return replace(self, **fields)

    def after(self, earlier: "Description") -> "Description":
        """Add the inputs of a step that comes before this one, and so sees X first."""
        found = [step.coordinates for step in (earlier, self) if step.coordinates is not None]
        with_crs = [coordinates for coordinates in found if coordinates.crs is not None]
        return replace(
            self,
            coordinates=next(iter(with_crs + found), None),
            sample_coordinates=_first(earlier.sample_coordinates, self.sample_coordinates),
            depth=_first(earlier.depth, self.depth),
            classes={**self.classes, **earlier.classes},
            unsampled={**self.unsampled, **earlier.unsampled},
            layers=(*earlier.layers, *self.layers),
            frozen=earlier.frozen or self.frozen,
        )

    def without_answers(self) -> "Description":
        """Drop what no longer holds once the model's predictions are changed."""
        return replace(
            self, bounds=(-np.inf, np.inf), zone_error=None, simulate=None, held_out=None
        )


def _first(preferred: Any, other: Any) -> Any:
    return other if preferred is None else preferred
