import numpy as np
import pandas as pd
import pykrige
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from sksoil import OrdinaryKriging, PyKrigeRegressor, SimpleKriging, UniversalKriging, Variogram
from sksoil._kernels.neighbours import nearest_by_patch
from sksoil.datasets import make_landscape

GSTAT_MODELS = {
    "spherical": Variogram("Sph", 0.8, 400, 0.1),
    "exponential": Variogram("Exp", 0.8, 150, 0.1),
    "gaussian": Variogram("Gau", 0.8, 200, 0.1),
    "matern": Variogram("Mat", 0.8, 100, 0.1, smoothness=1.3),
    "stable": Variogram("Exc", 0.8, 200, 0.1, smoothness=1.5),
    "anisotropic": Variogram("Exp", 0.8, 250, 0.1, angle=30, ratio=0.4),
}
EXPONENTIAL = GSTAT_MODELS["exponential"]
COLUMNS = ["x", "y", "a", "b"]


def mean_and_variance(model, targets):
    mean, std = model.predict(targets, return_std=True)
    return np.column_stack([mean, std**2])


@pytest.mark.parametrize("name", GSTAT_MODELS)
@pytest.mark.parametrize("kind", ["ordinary", "simple", "universal", "surface", "errors"])
@pytest.mark.parametrize("neighbours", [0, 20])
def test_equals_gstat(reference, name, kind, neighbours):
    samples, targets = reference("samples"), reference("targets")
    model = {
        "simple": SimpleKriging(mean=5),
        "universal": UniversalKriging(),
        "surface": UniversalKriging(degree=1),
    }.get(kind, OrdinaryKriging())
    model.set_params(variogram=GSTAT_MODELS[name], n_neighbors=neighbours or None)
    model.fit(samples[COLUMNS], samples["z"], samples["error"] if kind == "errors" else None)
    rows = reference("gstat_kriging").query(
        "model == @name and kind == @kind and neighbours == @neighbours"
    )
    assert_allclose(
        mean_and_variance(model, targets), rows[["mean", "variance"]], rtol=0, atol=1e-8
    )
    assert_allclose(model.predict(targets), rows["mean"], rtol=0, atol=1e-8)


@pytest.mark.parametrize("name", ["spherical", "exponential", "gaussian"])
@pytest.mark.parametrize(
    ("method", "neighbours", "scaling"),
    [
        ("ordinary", None, 1),
        ("ordinary", 15, 1),
        ("universal", None, 1),
        ("ordinary", None, 2.5),
        ("universal", None, 0.5),
    ],
)
def test_equals_pykrige(reference, name, method, neighbours, scaling):
    samples, targets = reference("samples"), reference("targets")
    arguments = (samples["x"], samples["y"], samples["z"])
    settings = {"variogram_model": name, "variogram_parameters": [0.9, 400, 0.1]}
    settings |= {"anisotropy_scaling": scaling, "anisotropy_angle": 25}
    if method == "ordinary":
        peer = pykrige.OrdinaryKriging(*arguments, **settings)
        options = {"n_closest_points": neighbours, "backend": "loop"}
    else:
        drift = {
            "drift_terms": ["specified"],
            "specified_drift": list(samples[["a", "b"]].to_numpy().T),
        }
        peer = pykrige.UniversalKriging(*arguments, **settings, **drift)
        options = {"specified_drift_arrays": list(targets[["a", "b"]].to_numpy().T)}
    expected = np.column_stack(peer.execute("points", targets["x"], targets["y"], **options))

    variogram = Variogram.from_pykrige(**settings)
    ours = (OrdinaryKriging if method == "ordinary" else UniversalKriging)(
        variogram, n_neighbors=neighbours
    )
    for model in (ours, PyKrigeRegressor(variogram, method=method, n_neighbors=neighbours)):
        model.fit(samples[COLUMNS], samples["z"])
        assert_allclose(mean_and_variance(model, targets), expected, rtol=0, atol=1e-8)


def test_pykrige_fits_its_own_variogram(reference):
    samples, targets = reference("samples"), reference("targets")
    peer = pykrige.OrdinaryKriging(samples["x"], samples["y"], samples["z"], "exponential")
    model = PyKrigeRegressor("exponential").fit(samples[COLUMNS], samples["z"])
    expected = peer.execute("points", targets["x"], targets["y"])[0]
    assert_allclose(model.predict(targets), expected, rtol=1e-6)
    assert_allclose(model.variogram_.range * 3, peer.variogram_model_parameters[1], rtol=1e-6)


@pytest.mark.parametrize("method", ["ordinary", "universal"])
def test_pykrige_gives_a_sane_map_where_it_fits_a_gaussian_model_without_a_nugget(method):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.uniform(0, 1000, (600, 3)), columns=["x", "y", "a"])
    truth = np.sin(X["x"] / 200) + np.cos(X["y"] / 300) / 2
    y = truth + random.normal(0, 0.05, 600)
    with pytest.warns(UserWarning, match="without a nugget"):
        model = PyKrigeRegressor("gaussian", method=method).fit(X[:100], y[:100])
    assert_allclose(model.predict(X[100:]), truth[100:], atol=0.25)
    assert model.variogram_.nugget == pytest.approx(0.05**2, rel=0.5)


def plain_kriging(samples, y, drift, target, target_drift, variogram, errors=0):
    """Solve the bordered system for one target, with every row as its own sample."""
    covariance = lambda a, b: variogram.partial_sill * np.exp(-cdist(a, b) / variogram.range)  # noqa: E731
    matrix = covariance(samples, samples) + np.eye(len(y)) * (variogram.nugget + errors)
    system = np.block([[matrix, drift], [drift.T, np.zeros((drift.shape[1],) * 2)]])
    right = np.r_[covariance(samples, [target])[:, 0], target_drift]
    weights = np.linalg.solve(system, right)
    return weights[: len(y)] @ y, variogram.sill - weights @ right


@pytest.mark.parametrize("k", [3, 12, 40])
def test_shared_neighbourhoods_on_a_dense_grid_equal_plain_kriging(reference, k):
    samples = reference("samples")
    points, y = samples[["x", "y"]].to_numpy(), samples["z"].to_numpy()
    grid = pd.DataFrame(np.mgrid[-100:1100:8, 0:800:8].reshape(2, -1).T, columns=["x", "y"])
    grid["a"] = np.sin(grid["x"])
    model = UniversalKriging(EXPONENTIAL, n_neighbors=k).fit(samples[["x", "y", "a"]], y)
    found = mean_and_variance(model, grid)
    for row in range(0, len(grid), 97):
        *target, a = grid.iloc[row]
        near = np.argsort(cdist([target], points)[0])[:k]
        drift = np.column_stack([np.ones(k), samples["a"].to_numpy()[near]])
        assert_allclose(
            found[row],
            plain_kriging(points[near], y[near], drift, target, [1, a], EXPONENTIAL),
            rtol=1e-7,
        )


@given(st.integers(0, 10**6), st.integers(1, 30), st.sampled_from([2, 3]), st.booleans())
def test_neighbours_are_the_nearest_and_ties_go_to_the_first(seed, k, n_axes, gridded):
    random = np.random.default_rng(seed)
    samples, targets = random.normal(size=(80, n_axes)) ** 3, random.normal(size=(700, n_axes))
    if gridded:
        samples, targets = np.round(2 * samples), np.round(2 * targets)
    order, bounds, neighbours = nearest_by_patch(samples.T.copy(), targets.T.copy(), k, 10)
    expected = np.argsort(cdist(targets[order], samples, "sqeuclidean"), kind="stable")[:, :k]
    assert_array_equal(np.sort(neighbours), np.sort(expected))
    assert max(len(np.unique(patch)) for patch in np.split(neighbours, bounds[1:-1])) <= k + 10


@pytest.mark.parametrize("with_errors", [False, True])
def test_merged_replicates_equal_separate_rows(reference, with_errors):
    samples = reference("samples").iloc[np.r_[0:40, 0:10, 0:3]]
    random = np.random.default_rng(0)
    y, errors = random.normal(size=53), random.uniform(0, 0.5, 53) * with_errors
    points, target = samples[["x", "y"]].to_numpy(), [400.0, 300.0]
    model = OrdinaryKriging(EXPONENTIAL, coords=(0, 1)).fit(points, y, errors)
    expected = plain_kriging(points, y, np.ones((53, 1)), target, [1], EXPONENTIAL, errors)
    assert_allclose(mean_and_variance(model, [target])[0], expected)


@pytest.mark.parametrize("name", ["spherical", "exponential", "gaussian"])
@pytest.mark.parametrize("neighbours", [None, 10])
def test_without_a_nugget_samples_are_honoured(reference, name, neighbours):
    samples = reference("samples")
    X = pd.concat([samples[["x", "y"]], samples[["x", "y"]][:1]])
    y = np.r_[samples["z"], samples["z"][0] + 1]
    model = OrdinaryKriging(Variogram(name, 1, 40), n_neighbors=neighbours).fit(X, y)
    for offset in (0, 1e-9):
        mean, std = model.predict(X[:120] + offset, return_std=True)
        assert_allclose(mean, np.r_[y[0] + 0.5, y[1:120]], atol=1e-3)
        assert ((std >= 0) & (std < 1e-3)).all()


def test_a_class_absent_from_the_neighbourhood_keeps_its_global_effect():
    survey = make_landscape(300, trend_std=0, random_state=0)
    east = survey.X["x"] > survey.X["x"].quantile(0.7)
    X = survey.X[["x", "y"]].assign(soil=np.where(east, "peat", "sand"))
    model = UniversalKriging(survey.variogram, n_neighbors=12).fit(X, survey.y + 5 * east)
    west = X.nsmallest(5, "x")
    mean, std = model.predict(west, return_std=True)
    peat_mean, peat_std = model.predict(west.assign(soil="peat"), return_std=True)
    assert_allclose(mean - peat_mean, model.coef_["soil_sand"])
    assert model.coef_["soil_sand"] == pytest.approx(-5, abs=0.8)
    assert ((peat_std > std) & (peat_std < 2 * std)).all()


def test_collinear_and_constant_covariates_are_ignored(reference):
    samples = reference("samples")
    X = samples[COLUMNS]
    padded = X.assign(twice=2 * X["a"] + 1, constant=7.0)
    expected = mean_and_variance(UniversalKriging(EXPONENTIAL).fit(X, samples["z"]), X)
    assert_allclose(
        mean_and_variance(UniversalKriging(EXPONENTIAL).fit(padded, samples["z"]), padded), expected
    )


def test_missing_covariates_are_named(reference):
    samples = reference("samples")
    model = UniversalKriging(EXPONENTIAL).fit(samples[COLUMNS], samples["z"])
    with pytest.raises(ValueError, match=r"covariate \('b'\) must not be missing"):
        model.predict(samples[COLUMNS].assign(b=np.nan))


def test_the_automatic_neighbourhood_stays_close_to_global_kriging():
    survey = make_landscape(2100, random_state=0)
    local = UniversalKriging(survey.variogram).fit(survey.X, survey.y)
    exact = UniversalKriging(survey.variogram, n_neighbors=None).fit(survey.X, survey.y)
    assert (local.n_neighbors_, exact.n_neighbors_) == (64, None)
    assert_allclose(
        mean_and_variance(local, survey.grid[::9]),
        mean_and_variance(exact, survey.grid[::9]),
        atol=0.05,
    )


def test_constant_target(landscape):
    mean, std = (
        OrdinaryKriging()
        .fit(landscape.X, np.full(150, 3.0))
        .predict(landscape.grid, return_std=True)
    )
    assert_allclose(mean, 3)
    assert_allclose(std, 0, atol=1e-12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": None}, 'Use n_neighbors="auto"'),
        ({"n_neighbors": 5000}, "nearest 1,000"),
        ({"n_neighbors": 0}, "n_neighbors must be an integer of at least 1"),
        ({"variogram": "Ste"}, "must be one of 'spherical'"),
        ({"variogram": {"range": 3}}, "or a Variogram"),
    ],
)
def test_refusals(options, message):
    points = np.random.default_rng(0).uniform(size=(16_000, 2))
    with pytest.raises(ValueError, match=message):
        OrdinaryKriging(coords=(0, 1), **options).fit(points, points[:, 0])


@pytest.mark.parametrize("name", GSTAT_MODELS)
@pytest.mark.parametrize("degrees", [False, True])
def test_a_dense_map_equals_its_cells_predicted_alone(name, degrees):
    """A map's distant sites become polynomials; a handful of cells is solved plainly."""
    random = np.random.default_rng(0)
    samples = np.column_stack([random.uniform(0, 2000, (500, 2)), random.normal(size=500)])
    cells = np.mgrid[600:900:2, 0:300:2].reshape(2, -1).T
    cells = np.column_stack([cells, random.normal(size=len(cells))])
    if degrees:
        samples, cells = (table / (5e4, 1e5, 1) + (179.99, 60, 0) for table in (samples, cells))
    model = UniversalKriging(GSTAT_MODELS[name], coords=(0, 1), crs=4326 if degrees else None)
    alone = mean_and_variance(model.fit(samples, random.normal(size=500)), cells[::331])
    assert_allclose(mean_and_variance(model, cells)[::331], alone, rtol=0, atol=1e-9)
    assert_allclose(model.predict(cells)[::331], alone[:, 0], rtol=0, atol=1e-9)
