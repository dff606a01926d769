"""Groups stay together wherever they are accepted, and reach inner estimators with the weights."""

import inspect
from importlib.metadata import version
from typing import ClassVar

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import AdaBoostRegressor
from sklearn.feature_selection import RFECV
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sksoil
from sksoil import plot
from sksoil.base import GroupsMixin, WeightsMixin
from sksoil.datasets import make_landscape
from sksoil.metrics import get_scorer

SURVEY = make_landscape(90, shape=(30, 30), n_covariates=2, random_state=1)
RANDOM = np.random.default_rng(0)
# Thirty fields of three close samples. A field's value says nothing of any other field.
GROUPS = np.arange(90) // 3
X = SURVEY.X.iloc[GROUPS].reset_index(drop=True) + RANDOM.normal(0, [1, 1, 1e-3, 1e-3], (90, 4))
Y = RANDOM.normal(10, 1, 30)[GROUPS] + RANDOM.normal(0, 0.01, 90)
WEIGHTS = RANDOM.uniform(1, 2, 90)
LAST_COLUMN = X["covariate_2"].to_numpy()  # by which a row is recognised
NEAREST = KNeighborsRegressor(1)
each_routing = pytest.mark.parametrize("routing", [False, True], ids=["off", "on"])


class Spy(GroupsMixin, RegressorMixin, BaseEstimator):
    """Demands the groups and weights of its rows. Like Ridge, it has not requested weights."""

    fits: ClassVar[list] = []

    def __init__(self, alpha=1):
        self.alpha = alpha

    def fit(self, X, y, groups=None, sample_weight=None):
        column = np.asarray(X)[:, -1]
        rows = np.abs(column[:, None] - LAST_COLUMN).argmin(axis=1)
        assert_array_equal(groups, GROUPS[rows])
        assert_array_equal(sample_weight, WEIGHTS[rows])
        self.fits.append(rows)
        self.mean_ = np.mean(y)
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


class AskingSpy(WeightsMixin, Spy):
    pass


def search(model, **options):
    return GridSearchCV(model, {}, cv=GroupKFold(2), error_score="raise", **options)


INNER = {
    "bare": Spy(),
    "pipeline": make_pipeline(sksoil.DropCoordinates(), Spy()),
    "scaled": make_pipeline(StandardScaler(with_mean=False, with_std=False), Spy()),
    "search": search(Spy()),
    "scored search": search(Spy(), scoring="neg_mean_absolute_error"),
    "search of a pipeline": search(make_pipeline(sksoil.DropCoordinates(), Spy())),
    "scored search of a pipeline": search(make_pipeline(Spy()), scoring="r2"),
    "pipeline with a search": make_pipeline(sksoil.DropCoordinates(), search(Spy())),
    "target transformer": TransformedTargetRegressor(Spy()),
    "wrapper": sksoil.BootstrapRegressor(Spy(), 2),
    "search of a wrapper": search(sksoil.BootstrapRegressor(Spy(), 2)),
}


@each_routing
@pytest.mark.parametrize("inner", INNER)
def test_groups_and_weights_reach_any_inner_model(inner, routing):
    if inner == "search of a pipeline" and version("scikit-learn").startswith("1.6."):
        pytest.skip("Its searches cannot route weights to a Pipeline's own score.")
    Spy.fits.clear()
    with config_context(enable_metadata_routing=routing):
        model = sksoil.ConformalRegressor(INNER[inner], cv=2, adaptive=False, random_state=0)
        model.fit(X, Y, groups=GROUPS, sample_weight=WEIGHTS)
    assert len(Spy.fits) >= 3


OUTER = {
    "ConformalRegressor": lambda inner: sksoil.ConformalRegressor(inner, adaptive=False),
    "TransformedRegressor": sksoil.TransformedRegressor,
    "BootstrapRegressor": lambda inner: sksoil.BootstrapRegressor(inner, 2),
    "DistilledRegressor": lambda inner: sksoil.DistilledRegressor(
        inner, n_cells=100, student=Ridge()
    ),
    "RegressionKriging": sksoil.RegressionKriging,
}


@each_routing
@pytest.mark.parametrize("outer", OUTER)
def test_scikit_learn_hands_groups_and_weights_through(outer, routing):
    model = OUTER[outer](AskingSpy())
    params = {"groups": GROUPS, "sample_weight": WEIGHTS}
    Spy.fits.clear()
    with config_context(enable_metadata_routing=routing):
        # Without routing, scikit-learn keeps the groups for its splitter unless they are params.
        cv = GroupKFold(2) if routing else 2
        cross_validate(model, X, Y, cv=cv, params=params, error_score="raise")
        if routing:
            search(model, scoring=get_scorer("neg_rmse")).fit(X, Y, **params)
        else:
            named = {f"{outer.lower()}__{name}": values for name, values in params.items()}
            tuning = GridSearchCV(make_pipeline(model), {}, cv=2, error_score="raise")
            tuning.fit(X, Y, **named)
    assert max(map(len, Spy.fits)) > 60


@each_routing
@pytest.mark.parametrize("wrapped", [lambda model: model, search], ids=["bare", "search"])
def test_a_model_that_knows_no_routing_gets_its_weights(wrapped, routing):
    boost = AdaBoostRegressor(n_estimators=3, random_state=0)
    expected = clone(boost).fit(X, Y, sample_weight=WEIGHTS).predict(X)
    with config_context(enable_metadata_routing=routing):
        model = sksoil.ConformalRegressor(wrapped(boost), cv=2, adaptive=False)
        model.fit(X, Y, groups=GROUPS, sample_weight=WEIGHTS)
        assert_allclose(model.predict(X), expected)


@each_routing
def test_groups_reach_a_selector_on_the_covariates(routing):
    selector = sksoil.OnCovariates(RFECV(Ridge(), cv=GroupKFold(3)))
    expected = clone(selector.transformer).fit(X.iloc[:, 2:], Y, groups=GROUPS).cv_results_
    with config_context(enable_metadata_routing=routing):
        keyword = "groups" if routing else "oncovariates__groups"
        model = make_pipeline(selector, Ridge()).fit(X, Y, **{keyword: GROUPS})
    found = model[0].transformer_.cv_results_
    assert_allclose(found["mean_test_score"], expected["mean_test_score"])


def fitted(model, groups, y=Y):
    return model.set_params(random_state=0).fit(X, y, groups=groups)


def width(model, groups, y=Y):
    return np.ptp(fitted(model, groups, y).predict_interval(X, 0.8), axis=-1).mean()


def class_errors(groups):
    model = sksoil.ConformalClassifier(KNeighborsClassifier(1))
    return fitted(model, groups, Y > 10).conformity_scores_.mean()


def shuffling_gain(groups):
    model = make_pipeline(sksoil.DropCoordinates(), NEAREST)
    together = {"both": ["covariate_1", "covariate_2"]}
    table = sksoil.importance(model, X, Y, cv=5, groups=groups, together=together)
    return 1 / abs(table.loc["both", "importance"])


TEXTURE = np.column_stack([4 * Y, 80 - 4 * Y, np.full(90, 20)])
# Each measures a held-out error, which is far too small while a field's samples are parted.
HELD_OUT_ERRORS = {
    "ConformalRegressor.fit": lambda g: width(sksoil.ConformalRegressor(NEAREST), g),
    "TransformedRegressor.fit": lambda g: width(sksoil.TransformedRegressor(NEAREST), g),
    "TextureRegressor.fit": lambda g: width(sksoil.TextureRegressor(NEAREST), g, TEXTURE),
    "ConformalClassifier.fit": class_errors,
    "BootstrapRegressor.fit": lambda g: (
        fitted(sksoil.BootstrapRegressor(NEAREST, 10), g).error_variance_
    ),
    "RegressionKriging.fit": lambda g: fitted(
        sksoil.RegressionKriging(NEAREST, trend_weight=1), g
    ).residuals_.var(),
    "AreaOfApplicability.fit": lambda g: fitted(sksoil.AreaOfApplicability(None), g).threshold_,
    "evaluate": lambda g: sksoil.evaluate(NEAREST, X, Y, cv=5, groups=g).summary["mae"].item(),
    "importance": shuffling_gain,
    "KNNDM.distances": lambda g: (
        sksoil.KNNDM(X)
        .distances(X, g, sksoil.BootstrapOOB(3))
        .query("kind == 'test to train'")["distance"]
        .median()
    ),
}


@pytest.mark.parametrize("place", HELD_OUT_ERRORS)
def test_errors_are_held_out_by_group(place):
    error = HELD_OUT_ERRORS[place]
    assert error(GROUPS) > 2 * error(None)


SPLITTERS = [
    sksoil.KNNDM(),
    sksoil.SpatialKFold(),
    sksoil.BufferedLeaveOneOut(1),
    sksoil.BootstrapOOB(5),
    sksoil.KnownSiteKFold(),
]


@pytest.mark.parametrize("cv", SPLITTERS, ids=lambda cv: type(cv).__name__)
def test_splitters_part_no_group(cv):
    scattered = np.arange(90) % 15
    splits = list(cv.split(X, Y, scattered))
    assert len(splits) == cv.get_n_splits(X, Y, scattered)
    for train, test in splits:
        assert not set(scattered[train]) & set(scattered[test])


def test_cluster_folds_part_no_group():
    pairs = np.arange(90) % 45
    folds = sksoil.KNNDM(SURVEY.grid).cluster_folds(X, pairs)
    assert len(set(folds)) == 5
    assert_array_equal(folds[:45], folds[45:])


LEARNERS = [
    sksoil.SoilRegressor(),
    sksoil.GeographicalRandomForest(n_estimators=20),
    sksoil.CNNRegressor(max_epochs=10),
]


@pytest.mark.parametrize("model", LEARNERS, ids=lambda model: type(model).__name__)
def test_learners_heed_which_rows_share_a_group(model):
    if isinstance(model, sksoil.CNNRegressor):
        pytest.importorskip("torch")

    def answers(groups):
        result = sksoil.base.forecast(fitted(clone(model), groups), SURVEY.X, uncertainty=True)
        return result.interval(0.8) if result.quantiles else result.prediction

    expected = answers(GROUPS)
    assert_allclose(answers([f"field {group:02}" for group in GROUPS]), expected)
    assert not np.allclose(answers(None), expected)


class Watched(sksoil.KNNDM):
    """Notes the groups that it is given."""

    seen: ClassVar[list] = []

    def split(self, X, y=None, groups=None):
        self.seen.append(groups)
        return super().split(X, y, groups)


USERS_OF_SPLITTERS = {
    "plot.folds": lambda cv, folder: plot.folds(cv, X, groups=GROUPS),
    "plot.distances": lambda cv, folder: plot.distances(sksoil.KNNDM(), X, groups=GROUPS, cv=cv),
    "write_report": lambda cv, folder: sksoil.write_report(
        Ridge().fit(X, Y), X, Y, SURVEY.rasters, folder / "a.html", cv=cv, groups=GROUPS
    ),
}


@pytest.mark.parametrize("place", USERS_OF_SPLITTERS)
def test_pictures_and_reports_split_by_group(place, tmp_path):
    Watched.seen.clear()
    USERS_OF_SPLITTERS[place](Watched(), tmp_path)
    assert Watched.seen
    for groups in Watched.seen:
        assert_array_equal(groups, GROUPS)


def places_with_groups():
    functions = {f"plot.{name}": getattr(plot, name) for name in plot.__all__}
    for name in sksoil.__all__:
        member = getattr(sksoil, name)
        if inspect.isclass(member):
            methods = inspect.getmembers(member, inspect.isfunction)
            functions |= {f"{name}.{key}": method for key, method in methods if key[0] != "_"}
        elif inspect.isfunction(member):
            functions[name] = member
    for name, function in functions.items():
        hands_on = name.endswith(("_request", ".read_samples", ".get_n_splits"))
        if "groups" in inspect.signature(function).parameters and not hands_on:
            yield name


def test_no_place_that_accepts_groups_is_untested():
    tested = {*HELD_OUT_ERRORS, *USERS_OF_SPLITTERS, "KNNDM.cluster_folds"}
    tested |= {f"{type(cv).__name__}.split" for cv in SPLITTERS}
    tested |= {f"{name}.fit" for name in [*OUTER, *(type(model).__name__ for model in LEARNERS)]}
    assert set(places_with_groups()) == tested


def test_a_split_that_trains_only_on_its_test_groups_is_refused():
    cv = [(np.arange(0, 90, 3), np.arange(1, 90, 3))]
    with pytest.raises(ValueError, match="no training row"):
        sksoil.evaluate(Ridge(), X, Y, cv=cv, groups=GROUPS)
