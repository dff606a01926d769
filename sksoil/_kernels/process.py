"""The covariance of a Gaussian process over space, depth and covariates.

Rows are stored one axis to a row. `places` are in units of the spatial range. `axes` are those of
the joint term, and an axis adds at most its `caps` to the squared distance, which makes any two
classes equally far apart.
"""

import math

import numpy as np

from sksoil._kernels import kernel, summing_kernel
from sksoil._kernels.correlation import decay, squared_distances

SPACE, JOINT, LINEAR, PROFILE, NOISE = range(5)

_ROUNDER = np.float32(1.5 * 2.0**23)  # adding it leaves the nearest integer in the low bits
_HALVING_SERIES = tuple(
    np.float32(math.log(2) ** power / math.factorial(power)) for power in range(6, -1, -1)
)


@kernel
def _capped_distances(
    origins: np.ndarray, index: int, axes: np.ndarray, caps: np.ndarray, out: np.ndarray
) -> None:
    """Measure from one of `origins` to the first `out.size` rows."""
    out[:] = 0
    done = 0
    while done + 4 <= len(caps):  # four axes to a pass
        a, b, c, d = axes[done], axes[done + 1], axes[done + 2], axes[done + 3]
        p, q = origins[done, index], origins[done + 1, index]
        r, s = origins[done + 2, index], origins[done + 3, index]
        t, u, v, w = caps[done], caps[done + 1], caps[done + 2], caps[done + 3]
        for i in range(out.size):
            first = min((a[i] - p) * (a[i] - p), t) + min((b[i] - q) * (b[i] - q), u)
            second = min((c[i] - r) * (c[i] - r), v) + min((d[i] - s) * (d[i] - s), w)
            out[i] += first + second
        done += 4
    for axis in range(done, len(caps)):
        a, p, t = axes[axis], origins[axis, index], caps[axis]
        for i in range(out.size):
            out[i] += min((a[i] - p) * (a[i] - p), t)
    for i in range(out.size):
        out[i] = np.sqrt(out[i])


@kernel
def add_covariances(
    places: np.ndarray,
    depths: np.ndarray,
    axes: np.ndarray,
    caps: np.ndarray,
    smooth: bool,
    variances: np.ndarray,
    depth_rates: np.ndarray,
    terms: np.ndarray,
    matrix: np.ndarray,
) -> None:
    """Add the spatial, joint and profile terms to the lower triangle of `matrix`.

    `terms` gets the spatial and the joint correlation, and the two distances behind them.
    """
    space, joint, profile = variances[SPACE], variances[JOINT], variances[PROFILE]
    for row in range(len(depths)):
        near, alike = terms[0, row, : row + 1], terms[1, row, : row + 1]
        apart, unlike = terms[2, row, : row + 1], terms[3, row, : row + 1]
        line, depth = matrix[row, : row + 1], depths[row]
        squared_distances(places, row, places, apart)
        _capped_distances(axes, row, axes, caps, unlike)
        for i in range(row + 1):
            apart[i] = math.sqrt(apart[i])
        for i in range(row + 1):
            near[i] = decay(apart[i] + depth_rates[0] * abs(depths[i] - depth))
        for i in range(row + 1):
            alike[i] = (1.0 + smooth * unlike[i]) * decay(unlike[i])
        for i in range(row + 1):
            line[i] += space * near[i] + joint * alike[i]
        for i in range(row + 1):
            if apart[i] == 0:
                line[i] += profile * decay(depth_rates[1] * abs(depths[i] - depth))


@summing_kernel
def covariance_slopes(
    depths: np.ndarray,
    axes: np.ndarray,
    caps: np.ndarray,
    smooth: bool,
    depth_rates: np.ndarray,
    terms: np.ndarray,
    gram: np.ndarray,
    inverse: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Return how the deviance changes with each term, for a variance of 1.

    First come the four terms' own variances. Then, in their logarithms: the spatial range, the
    spatial and the profile term's depth rates, and the scale of each axis.
    """
    out = np.zeros(7 + len(caps))
    pull, line = np.empty(len(depths)), np.empty(len(depths))
    base = 1.0 if smooth else 1e-30
    for row in range(len(depths)):
        near, alike, apart, unlike = terms[0, row], terms[1, row], terms[2, row], terms[3, row]
        depth, weight = depths[row], weights[row]
        for i in range(row + 1):
            pull[i] = 2 * (inverse[row, i] - weight * weights[i])
        pull[row] /= 2
        space, joint, linear, by_range, by_depth = 0.0, 0.0, 0.0, 0.0, 0.0
        for i in range(row + 1):
            spatial = pull[i] * near[i]
            space += spatial
            by_range += spatial * apart[i]
            by_depth -= spatial * abs(depths[i] - depth)
            joint += pull[i] * alike[i]
            linear += pull[i] * gram[row, i]
            line[i] = pull[i] * alike[i] / (base + unlike[i])
        out[SPACE] += space
        out[JOINT] += joint
        out[LINEAR] += linear
        out[4] += by_range
        out[5] += by_depth * depth_rates[0]
        for i in range(row + 1):
            if apart[i] == 0:
                gap = depth_rates[1] * abs(depths[i] - depth)
                shared = pull[i] * math.exp(-gap)
                out[PROFILE] += shared
                out[6] -= shared * gap
        for axis in range(len(caps)):
            values, own, cap, total = axes[axis], axes[axis, row], caps[axis], 0.0
            for i in range(row):
                total += line[i] * min((values[i] - own) * (values[i] - own), cap)
            out[7 + axis] -= total
    return out


@kernel
def _single_decay(x: np.float32) -> np.float32:
    """Return exp(-x) in single precision, which is twice as wide in a vector."""
    x = max(x * np.float32(-1.4426950408889634), np.float32(-60))
    shifted = x + _ROUNDER
    rest = x - (shifted - _ROUNDER)
    series = np.float32(0)
    for coefficient in _HALVING_SERIES:
        series = series * rest + coefficient
    exponent = np.int32((np.float32(shifted).view(np.int32) + np.int32(127)) << np.int32(23))
    return series * np.int32(exponent).view(np.float32)


@kernel
def _covariances(
    cells: tuple,
    cell: int,
    sites: tuple,
    settings: tuple,
    scratch: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write one cell's spatial plus joint covariance with each site, all in single precision."""
    cell_places, cell_depths, cell_axes = cells
    places, depths, axes = sites
    caps, smooth, variances, depth_rate = settings
    space, joint, depth = variances[SPACE], variances[JOINT], cell_depths[cell]
    east, north, up = cell_places[0, cell], cell_places[1, cell], cell_places[2, cell]
    for i in range(out.size):
        a, b, c = places[0, i] - east, places[1, i] - north, places[2, i] - up
        apart = np.sqrt(a * a + b * b + c * c)
        out[i] = space * _single_decay(apart + depth_rate * abs(depths[i] - depth))
    if joint:
        slope = joint * np.float32(smooth)
        _capped_distances(cell_axes, cell, axes, caps, scratch)
        for i in range(out.size):
            out[i] += (joint + slope * scratch[i]) * _single_decay(scratch[i])


@summing_kernel
def _weighted_sum(values: np.ndarray, weights: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(values.size):
        total += values[i] * weights[i]
    return float(total)


@kernel
def cross_covariances(cells: tuple, sites: tuple, settings: tuple) -> np.ndarray:
    """Return a row of covariances with the sites for each cell."""
    out = np.empty((len(cells[1]), len(sites[1])), np.float32)
    scratch = np.empty(len(sites[1]), np.float32)
    for cell in range(len(out)):
        _covariances(cells, cell, sites, settings, scratch, out[cell])
    return out


@kernel
def predict_cells(cells: tuple, sites: tuple, settings: tuple, weights: np.ndarray) -> np.ndarray:
    """Return `cross_covariances` times `weights`, without ever holding the matrix."""
    out = np.empty(len(cells[1]))
    line, scratch = np.empty(len(weights), np.float32), np.empty(len(weights), np.float32)
    for cell in range(len(out)):
        _covariances(cells, cell, sites, settings, scratch, line)
        out[cell] = _weighted_sum(line, weights)
    return out
