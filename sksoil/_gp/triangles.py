"""Products with triangular matrices, at half the cost of full ones."""

import numpy as np

_PANEL = 96


def times_triangle(values: np.ndarray, upper: np.ndarray) -> np.ndarray:
    """Multiply by panels, which skip the zeros as SciPy's routine does, but free the GIL."""
    out = np.empty(values.shape)
    for first in range(0, len(upper), _PANEL):
        end = first + _PANEL
        np.matmul(values[:, :end], upper[:end, first:end], out=out[:, first:end])
    return out


class QuadraticForm:
    """Evaluates v' M v for many rows v. Only the upper triangle of the symmetric M is read."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.upper = np.triu(matrix) * 2
        self.upper.flat[:: len(matrix) + 1] /= 2

    def __call__(self, rows: np.ndarray, part: slice = slice(None)) -> np.ndarray:
        return np.einsum("ij,ij->i", times_triangle(rows, self.upper[part, part]), rows)
