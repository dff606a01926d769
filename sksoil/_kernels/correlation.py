"""Correlation as a function of squared distance, in units of the range.

Points are stored one axis to a row, shape (n_axes, n_points), so that loops over them vectorise.
"""

import math
from collections.abc import Callable

import numpy as np

from sksoil._kernels import kernel, summing_kernel

SPHERICAL, EXPONENTIAL, GAUSSIAN, MATERN_3_2, TABULATED = range(5)
NO_TABLE = np.empty((0, 0))

_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(12, -1, -1))

# A table has one polynomial per segment of squared distance. The leading bits of a float number
# the segments, which spaces them logarithmically without taking a logarithm.
_SEGMENT_SHIFT = 47
_TABLE_START, _TABLE_END = 2.0**-80, 2.0**64
_FIRST_SEGMENT = int(np.float64(_TABLE_START).view(np.int64)) >> _SEGMENT_SHIFT
_LAST_SEGMENT = int(np.float64(_TABLE_END).view(np.int64)) >> _SEGMENT_SHIFT
_TABLE_TERMS = 6


def tabulate(correlation: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Approximate a costly function of distance to about 1e-13, for `correlate`."""
    edges = (np.arange(_FIRST_SEGMENT, _LAST_SEGMENT + 2) << _SEGMENT_SHIFT).view(np.float64)
    nodes = (np.polynomial.chebyshev.chebpts1(_TABLE_TERMS) + 1) / 2
    values = correlation(np.sqrt(edges[:-1] + np.outer(nodes, np.diff(edges))))
    values[values < 1e-40] = 0  # denormal numbers would stall the linear algebra
    return np.ascontiguousarray(np.linalg.solve(np.vander(nodes), values).T)


@kernel
def decay(x: float) -> float:
    """Return exp(-x) for x >= 0 to full precision. Unlike the C library's, it vectorises."""
    x = -min(x, 100.0)
    shifted = x * 1.4426950408889634 + _ROUNDER
    twos = shifted - _ROUNDER
    rest = x - twos * 0.6931471803691238 - twos * 1.9082149292705877e-10
    series = 0.0
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return series * np.int64((np.float64(shifted).view(np.int64) + 1023) << 52).view(np.float64)


@kernel
def correlate(kind: int, table: np.ndarray, squared: np.ndarray) -> None:
    """Replace squared distances by correlations."""
    if kind == SPHERICAL:
        for i in range(squared.size):
            capped = min(squared[i], 1.0)
            squared[i] = 1.0 - math.sqrt(capped) * (1.5 - 0.5 * capped)
    elif kind == EXPONENTIAL:
        for i in range(squared.size):
            squared[i] = math.sqrt(squared[i])
        for i in range(squared.size):
            squared[i] = decay(squared[i])
    elif kind == MATERN_3_2:
        for i in range(squared.size):
            squared[i] = math.sqrt(squared[i])
        for i in range(squared.size):
            squared[i] = (1.0 + squared[i]) * decay(squared[i])
    elif kind == GAUSSIAN:
        for i in range(squared.size):
            squared[i] = decay(squared[i])
    else:
        for i in range(squared.size):
            if squared[i] < _TABLE_START:
                squared[i] = 1.0
                continue
            bits = np.float64(min(squared[i], _TABLE_END)).view(np.int64)
            segment = np.uint64((bits >> _SEGMENT_SHIFT) - _FIRST_SEGMENT)
            position = (bits & ((1 << _SEGMENT_SHIFT) - 1)) / (1 << _SEGMENT_SHIFT)
            value = 0.0
            for term in range(_TABLE_TERMS):
                value = value * position + table[segment, term]
            squared[i] = value


@kernel
def squared_distances(origins: np.ndarray, index: int, points: np.ndarray, out: np.ndarray) -> None:
    """Measure from one of `origins` to the first `out.size` points."""
    first, second = origins[0, index], origins[1, index]
    for i in range(out.size):
        out[i] = (points[0, i] - first) ** 2 + (points[1, i] - second) ** 2
    # Four axes to a pass, for points in the space of many covariates.
    done = 2
    while done + 4 <= points.shape[0]:
        a, b, c, d = points[done], points[done + 1], points[done + 2], points[done + 3]
        p, q = origins[done, index], origins[done + 1, index]
        r, s = origins[done + 2, index], origins[done + 3, index]
        for i in range(out.size):
            out[i] += ((a[i] - p) ** 2 + (b[i] - q) ** 2) + ((c[i] - r) ** 2 + (d[i] - s) ** 2)
        done += 4
    for axis in range(done, points.shape[0]):
        position = origins[axis, index]
        for i in range(out.size):
            out[i] += (points[axis, i] - position) ** 2


@kernel
def fill_correlations(
    kind: int,
    table: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    lower: bool,
    out: np.ndarray,
) -> None:
    """Write the correlations between two point sets; with `lower`, up to the diagonal only."""
    for row in range(rows.shape[1]):
        line = out[row, : row + 1 if lower else columns.shape[1]]
        squared_distances(rows, row, columns, line)
        correlate(kind, table, line)


@summing_kernel
def dot(first: np.ndarray, second: np.ndarray) -> float:
    """Return the sum of products."""
    total = 0.0
    for i in range(first.size):
        total += first[i] * second[i]
    return total


@kernel
def weighted_correlations(
    kind: int, table: np.ndarray, targets: np.ndarray, points: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return correlations(targets, points) @ weights without ever holding the matrix."""
    out = np.empty(targets.shape[1])
    line = np.empty(points.shape[1])
    for target in range(out.size):
        squared_distances(targets, target, points, line)
        correlate(kind, table, line)
        out[target] = dot(line, weights)
    return out


@summing_kernel
def symmetric_product(lower: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """Multiply a vector by the symmetric matrix that has this lower triangle."""
    out = np.zeros(len(vector))
    for row in range(len(vector)):
        out[row] = dot(lower[row, : row + 1], vector[: row + 1])
        for i in range(row):
            out[i] += lower[row, i] * vector[row]
    return out
