"""A digest of any object's contents, the same in every process.

A pickle would not do: it also records padding bytes, memory layout, timings and shared references.
"""

import hashlib
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

# Threads, and the timings that scikit-learn's searches keep.
_IRRELEVANT = ("n_jobs", "cv_results_", "refit_time_")


def digest(value: Any) -> str:
    """Return a hash of what a value holds, but for the attributes that its class calls `_dated`."""
    total = hashlib.sha256()
    for token in _tokens(value, ()):
        total.update(token + b"\0")
    return total.hexdigest()


def _tokens(value: Any, parents: tuple[int, ...]) -> Iterator[bytes]:
    if isinstance(value, bytes):
        yield value
    elif isinstance(value, np.ndarray) and value.dtype.kind not in "OV":
        yield f"{value.dtype}{value.shape}".encode() + value.tobytes()
    elif isinstance(value, str | int | float | type | ModuleType | np.generic | np.dtype | None):
        yield repr(value).encode()
    elif id(value) not in parents:
        yield type(value).__name__.encode()
        for part in _parts(value):
            yield from _tokens(part, (*parents, id(value)))


def _parts(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return [value[name] for name in value.dtype.names] if value.dtype.names else value.tolist()
    if isinstance(value, pd.DataFrame | pd.Series | pd.Index):
        table = pd.DataFrame(value)
        return [(name, column.to_numpy()) for name, column in table.items()]
    if isinstance(value, Mapping):
        return [(k, value[k]) for k in sorted(value, key=repr) if k not in _IRRELEVANT]
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, list | tuple | Iterator):
        return value
    if isinstance(value, FunctionType):
        captured = [cell.cell_contents for cell in value.__closure__ or ()]
        named = [value.__globals__.get(name) for name in value.__code__.co_names]
        constants = [item for item in named if isinstance(item, int | float | str | np.ndarray)]
        return value.__code__, value.__defaults__, captured, constants
    if isinstance(value, KDTree):
        return [value.data]
    if isinstance(value, CodeType):
        return value.co_code, value.co_consts, value.co_names
    if getattr(value, "__dask_graph__", lambda: None)() is not None:
        from dask.base import tokenize

        return [tokenize(value)]
    if dated := getattr(type(value), "_dated", ()):
        return [{name: part for name, part in vars(value).items() if name not in dated}]
    if hasattr(value, "to_wkt"):
        return [value.to_wkt()]
    return [value.__name__] if isinstance(value, np.ufunc) else [value.__reduce_ex__(4)]
