import numpy as np
from numpy.testing import assert_allclose

import sksoil


def test_a_skewed_prediction_lies_inside_its_own_limits(landscape):
    model = sksoil.TransformedRegressor(sksoil.OrdinaryKriging())
    model.fit(landscape.X, np.exp(3 * (landscape.y - 10)))
    prediction = model.predict(landscape.grid)
    quantiles = model.predict_quantiles(landscape.grid, [0.25, 0.75])
    assert (prediction > quantiles[:, 1]).any()
    lower, upper = model.predict_interval(landscape.grid, coverage=0.5).T
    assert_allclose(lower, quantiles[:, 0])
    assert_allclose(upper, np.maximum(quantiles[:, 1], prediction))
