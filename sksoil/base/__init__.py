"""The contract between estimators and everything that maps, validates or reports them.

An estimator answers two questions, with a :class:`Forecast` and a :class:`Description`. The
functions :func:`forecast` and :func:`describe` put them to any model. See :doc:`/extending`.
"""

from sksoil._core.coordinates import Coordinates
from sksoil._core.encoding import Encoding
from sksoil.base._asking import describe, fast_predict, forecast
from sksoil.base._description import Description
from sksoil.base._exceedance import read_thresholds
from sksoil.base._fitting import (
    fit_copy,
    lend_locations,
    seeded_clone,
    tuned,
    with_default_part,
    without_floor,
)
from sksoil.base._forecast import Bands, Forecast
from sksoil.base._held_out import held_out, held_out_predictions
from sksoil.base._mixins import (
    ContractMixin,
    CoordinatesMixin,
    EncodesClassesMixin,
    ForecastMixin,
    GaussianMixin,
    GroupsMixin,
    KeepsClassesMixin,
    ProbabilityMixin,
    QuantileMixin,
    SetMixin,
    SpatialMixin,
    SplitterMixin,
    WeightsMixin,
    WrapperMixin,
)
from sksoil.base._routing import takes_censored
from sksoil.base._samples import Samples
from sksoil.base._steps import (
    is_search,
    is_spatial,
    last_step,
    locating_options,
    steps,
    takes_classes,
)
from sksoil.base._wrapper import Wrapper

__all__ = [
    "Bands",
    "ContractMixin",
    "Coordinates",
    "CoordinatesMixin",
    "Description",
    "EncodesClassesMixin",
    "Encoding",
    "Forecast",
    "ForecastMixin",
    "GaussianMixin",
    "GroupsMixin",
    "KeepsClassesMixin",
    "ProbabilityMixin",
    "QuantileMixin",
    "Samples",
    "SetMixin",
    "SpatialMixin",
    "SplitterMixin",
    "WeightsMixin",
    "Wrapper",
    "WrapperMixin",
    "describe",
    "fast_predict",
    "fit_copy",
    "forecast",
    "held_out",
    "held_out_predictions",
    "is_search",
    "is_spatial",
    "last_step",
    "lend_locations",
    "locating_options",
    "read_thresholds",
    "seeded_clone",
    "steps",
    "takes_censored",
    "takes_classes",
    "tuned",
    "with_default_part",
    "without_floor",
]
