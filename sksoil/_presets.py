"""The models that have a name. Each loads on first use, so that --help can list them at once."""

from collections.abc import Callable
from typing import Any

import sksoil


def _forest() -> Any:
    from sksoil._trees.packing import default_forest

    return _encoded(default_forest())


def _boosting() -> Any:
    from sklearn.ensemble import GradientBoostingRegressor

    settings = {
        "learning_rate": 0.02,
        "max_leaf_nodes": 6,
        "min_samples_leaf": 10,
        "subsample": 0.5,
    }
    return _encoded(GradientBoostingRegressor(n_estimators=400, max_depth=None, **settings))


def _encoded(learner: Any) -> Any:
    from sklearn.compose import make_column_selector, make_column_transformer
    from sklearn.preprocessing import OneHotEncoder

    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    classes = make_column_selector(dtype_include="category")
    return _on_covariates(
        make_column_transformer((encoder, classes), remainder="passthrough"), learner
    )


def _on_covariates(*steps: Any) -> Any:
    from sklearn.pipeline import make_pipeline

    return make_pipeline(sksoil.DropCoordinates(), *steps)


MODELS: dict[str, Callable[[], Any]] = {
    "soil": lambda: sksoil.SoilRegressor(),
    "regression-kriging": lambda: sksoil.RegressionKriging(),
    "ordinary-kriging": lambda: sksoil.OrdinaryKriging(),
    "universal-kriging": lambda: sksoil.UniversalKriging(),
    "gpgam": lambda: sksoil.GeographicalGPGAM(),
    "gwr": lambda: sksoil.GeographicallyWeightedRegressor(),
    "geographical-forest": lambda: sksoil.GeographicalRandomForest(),
    "forest": _forest,
    "boosting": _boosting,
    "cubist": lambda: _on_covariates(sksoil.CubistRegressor()),
    "brnn": lambda: _on_covariates(sksoil.BRNNRegressor()),
    "gam": lambda: _on_covariates(sksoil.GAMRegressor()),
    "pcr": lambda: _on_covariates(sksoil.StepwisePCR()),
    "cnn": lambda: _on_covariates(sksoil.CNNRegressor()),
    "tabpfn": lambda: _on_covariates(sksoil.TabPFNRegressor()),
}
