"""Reading weights, and merging replicates."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sksoil._core.replicates import Replicates
from sksoil._core.tables import read_weights


@pytest.mark.parametrize("kind", [list, np.array, pd.Series])
def test_weights_are_read_as_floats_of_their_own(kind):
    given = kind([1.0, 0.0, 3.0])
    weights = read_weights(given, 3)
    weights *= 2
    assert_array_equal(weights, [2, 0, 6])
    assert_array_equal(given, [1, 0, 3])
    assert read_weights(None, 3) is None


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 2], "expected \\(3,\\)"),
        (np.ones((3, 2)), "expected \\(3,\\)"),
        ([1, -1, 1], "Negative values .* position 1"),
        ([1, np.nan, 1], "must not be missing"),
        ([1, np.inf, 1], "or infinite"),
        (["a", "b", "c"], "must hold numbers"),
        ([0, 0, 0], "non-zero weight"),
    ],
)
def test_unusable_weights_are_refused(weights, message):
    with pytest.raises(ValueError, match=message):
        read_weights(weights, 3)


def test_replicates_are_rows_equal_in_every_key():
    places, depths = np.array([[0.0, 1], [2, 3], [0, 1], [0, 1]]), np.array([5, 5, 5, 20])
    replicates = Replicates(places, depths)
    values, weights = np.array([1.0, 7, 3, 9]), np.array([3.0, 1, 1, 2])
    assert sorted(replicates.first) == [0, 1, 3]
    assert_allclose(replicates.mean(values)[replicates.ids], [2, 7, 2, 9])
    assert_allclose(replicates.mean(values, weights)[replicates.ids], [1.5, 7, 1.5, 9])
    assert_allclose(replicates.shares, [0.5, 1, 0.5, 1])
