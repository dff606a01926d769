"""Invert a covariance matrix with LAPACK, without the GIL that SciPy's wrappers hold."""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address


@cache
def _routine(name: str) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(address)


def _in_place(name: str, matrix: np.ndarray) -> None:
    size, failed = ctypes.byref(ctypes.c_int(len(matrix))), ctypes.c_int()
    # Our lower triangle is the upper one in LAPACK's column order.
    _routine(name)(b"U", size, matrix.ctypes.data, size, ctypes.byref(failed))
    if failed.value:
        raise np.linalg.LinAlgError("The covariance matrix is singular.")


def invert_lower(matrix: np.ndarray) -> float:
    """Replace the lower triangle by that of the inverse, and return the log determinant."""
    assert matrix.flags.c_contiguous
    assert matrix.dtype == np.float64
    _in_place("dpotrf", matrix)
    log_determinant = 2 * np.log(matrix.diagonal()).sum()
    _in_place("dpotri", matrix)
    return log_determinant


def symmetric(lower: np.ndarray) -> np.ndarray:
    """Return the whole matrix of a lower triangle."""
    return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)
