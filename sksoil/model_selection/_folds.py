"""Turn a `cv` argument into a fixed list of splits."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit

from sksoil._core.folds import Split, deal, splits_of
from sksoil._core.geometry import row_ids
from sksoil._core.parameters import check_number
from sksoil._core.tables import Table
from sksoil.base import Samples, SplitterMixin
from sksoil.model_selection._knndm import KNNDM

DEFAULT_FOLDS = 5


def make_folds(
    cv: Any,
    samples: Samples,
    *,
    domain: Table = None,
    cells: bool = False,
    random_state: Any = None,
) -> list[Split]:
    """Split samples once, so that an unseeded splitter cannot give two answers.

    Whatever the splitter, a test row's replicates and group are taken out of its training rows.

    Parameters
    ----------
    cv : splitter, int, list of splits or None
        None or a count means random folds, or those of :class:`KNNDM` if there is a `domain`.
    samples : :class:`~sksoil.base.Samples`
    domain : table of locations, optional
    cells : bool, default=False
        Whether the samples of one raster cell stay together too.
    random_state : int, RandomState or None

    Returns
    -------
    list of (train, test)
        Positions among the samples.
    """
    bundles = samples.bundles(cells=cells)
    if cv is None or isinstance(cv, Integral):
        n_splits = DEFAULT_FOLDS if cv is None else int(cv)
        check_number("cv", n_splits, at_least=2, integer=True)
        if domain is not None:
            splitter = matched_to(domain, samples, n_splits, random_state)
            return list(splitter.split(samples.X, None, bundles))
        if bundles.max() + 1 < n_splits:
            raise ValueError(
                f"{n_splits} folds need as many separate locations or groups; got "
                f"{bundles.max() + 1} in {len(bundles)} sample(s)."
            )
        return splits_of(deal(row_ids(bundles), n_splits, random_state))
    if domain is not None:
        raise ValueError(
            "Give either a splitter as cv or a domain, from which kNNDM folds are made."
        )
    splits = [
        (train[~np.isin(bundles[train], bundles[test])], test)
        for train, test in _own_splits(cv, samples)
        if len(test)
    ]
    if not all(len(train) for train, _ in splits):
        raise ValueError(
            "A split of cv has no training row of a weight above 0 outside the locations and "
            "groups of its test rows. Use folds that keep those together, such as SpatialKFold."
        )
    return splits


def matched_to(domain: Table, samples: Samples, n_splits: int, random_state: Any) -> KNNDM:
    """Return the kNNDM splitter for these samples' coordinates."""
    splitter = KNNDM(domain, n_splits, random_state=0 if random_state is None else random_state)
    if (located := samples.layout.coordinates) is not None:
        splitter.coords = located.as_option()
        splitter.crs = located.crs
    return splitter


def _own_splits(cv: Any, samples: Samples) -> list[Split]:
    if isinstance(cv, PredefinedSplit) or not hasattr(cv, "split"):
        return samples.renumbered(cv)  # these count the rows of weight 0 too
    table = samples.frame if isinstance(cv, SplitterMixin) else samples.X
    rows = np.arange(len(samples))
    return [(rows[train], rows[test]) for train, test in cv.split(table, samples.y, samples.groups)]


def validation_folds(cv: Any, samples: Samples) -> list[Split]:
    """Return the folds of a score: by default kNNDM over the samples' hull, if X has locations."""
    if cv is None and samples.layout.coordinates is not None:
        cv = matched_to(None, samples, DEFAULT_FOLDS, 0)
    return make_folds(cv, samples)
