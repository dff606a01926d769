import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn import ensemble, tree
from sklearn.base import clone, is_classifier

from sksoil.base import fast_predict, forecast


@pytest.mark.parametrize(
    "model",
    [
        tree.DecisionTreeRegressor(),
        tree.DecisionTreeClassifier(max_leaf_nodes=9),
        tree.ExtraTreeRegressor(),
        ensemble.RandomForestRegressor(20),
        ensemble.RandomForestRegressor(20, min_samples_leaf=20),
        ensemble.RandomForestClassifier(20),
        ensemble.ExtraTreesRegressor(5),
    ],
    ids=lambda model: type(model).__name__,
)
@settings(max_examples=8)
@given(
    seed=st.integers(0, 999),
    n_rows=st.sampled_from([1, 63, 65, 1024, 2500]),
    gaps=st.sampled_from([0, 0.2]),
)
def test_the_kernel_gives_scikit_learns_own_results(model, seed, n_rows, gaps):
    random = np.random.default_rng(seed)
    X = random.normal(size=(60, 4)).round(1)
    y = (
        np.array(["a", "b", "c"])[(X[:, :2] > 0).sum(axis=1)]
        if is_classifier(model)
        else X.sum(axis=1)
    )
    X[random.uniform(size=X.shape) < gaps] = np.nan
    model = clone(model).set_params(random_state=seed).fit(X, y)
    # Halfway values land on the thresholds, where float32 and float64 disagree.
    targets = (random.normal(size=(n_rows, 4)) * 20).round() / 20
    targets[random.uniform(size=targets.shape) < 0.1] = np.nan
    assert_array_equal(fast_predict(model, targets, n_jobs=2), model.predict(targets))
    if is_classifier(model):
        assert_array_equal(
            forecast(model, targets, uncertainty=True).probabilities, model.predict_proba(targets)
        )


def test_a_refit_is_noticed(landscape):
    model = ensemble.RandomForestRegressor(3)
    for y in (landscape.y, -landscape.y):
        assert_array_equal(
            fast_predict(model.fit(landscape.X, y), landscape.X), model.predict(landscape.X)
        )


def test_a_subclass_keeps_its_own_predict(landscape):
    class Doubled(ensemble.RandomForestRegressor):
        def predict(self, X):
            return 2 * super().predict(X)

    model = Doubled(3).fit(landscape.X, landscape.y)
    assert_array_equal(fast_predict(model, landscape.X), model.predict(landscape.X))
