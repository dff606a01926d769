"""Splitters for spatial validation, and the comparison of models."""

from sksoil.model_selection._evaluate import Evaluation, evaluate
from sksoil.model_selection._folds import make_folds, validation_folds
from sksoil.model_selection._knndm import KNNDM
from sksoil.model_selection._known_sites import KnownSiteKFold
from sksoil.model_selection._resampling import BootstrapOOB, BufferedLeaveOneOut
from sksoil.model_selection._spatial_kfold import SpatialKFold

__all__ = [
    "KNNDM",
    "BootstrapOOB",
    "BufferedLeaveOneOut",
    "Evaluation",
    "KnownSiteKFold",
    "SpatialKFold",
    "evaluate",
    "make_folds",
    "validation_folds",
]
