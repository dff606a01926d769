"""Turn whatever users pass as X and y into one pandas frame and one float array."""

from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from sksoil._core.parameters import listing

Table: TypeAlias = Any  # a pandas, GeoPandas or polars frame, or a 2-D array
Label: TypeAlias = str | int


def _is_polars(X: Table) -> bool:
    return type(X).__module__.startswith("polars.") and hasattr(X, "columns")


def as_frame(X: Table) -> pd.DataFrame:
    """Return X as a pandas frame. Unnamed columns are labelled by their position."""
    if _is_polars(X):
        X = pd.DataFrame({name: X[name].to_numpy() for name in X.columns})
    elif not isinstance(X, pd.DataFrame):
        X = pd.DataFrame(check_array(X, dtype=None, ensure_all_finite=False), copy=False)
    if not len(X):
        raise ValueError("X has no rows, while at least 1 sample is required.")
    if not has_names(X):
        X = X.set_axis(range(X.shape[1]), axis=1)
    elif X.columns.has_duplicates:
        repeated = X.columns[X.columns.duplicated()].unique()
        raise ValueError(f"X has more than one column named {listing(repeated)}. Rename them.")
    return X.infer_objects() if any(dtype == np.object_ for dtype in X.dtypes) else X


def has_names(frame: pd.DataFrame) -> bool:
    """Say whether scikit-learn would take the columns' labels as feature names."""
    return all(isinstance(label, str) for label in frame.columns)


def same_kind(frame: pd.DataFrame, X: Table) -> Table:
    """Return a frame in the container that X came in."""
    if _is_polars(X):
        unchanged = as_frame(X)
        return type(X)(
            {
                name: X[name]
                if name in unchanged and column.equals(unchanged[name])
                else column.to_numpy()
                for name, column in frame.items()
            }
        )
    return frame if isinstance(X, pd.DataFrame) else frame.to_numpy()


def read_table(estimator: Any, X: Table, *, reset: bool) -> pd.DataFrame:
    """Record X's columns at fit, or check them against that record and label them alike."""
    if not reset:
        check_is_fitted(estimator)
    frame = as_frame(X)
    validate_data(
        estimator, X if isinstance(X, pd.DataFrame) else frame, skip_check_array=True, reset=reset
    )
    labels = list(getattr(estimator, "feature_names_in_", range(frame.shape[1])))
    return frame if list(frame.columns) == labels else frame.set_axis(labels, axis=1)


def read_labels(y: Any, n_rows: int) -> np.ndarray:
    """Return y as one value of any kind per row."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None.")
    if isinstance(y, list | tuple) and any(isinstance(value, str) for value in y):
        y = np.array(y, dtype=object)  # or NaN would become the text "nan"
    elif isinstance(y, pd.Series) and not is_numeric_dtype(y):
        y = np.asarray(y)
    if len(shape := list(getattr(y, "shape", ()))) == 2 and shape[1] > 1:
        raise ValueError(
            f"y should be a 1d array, got an array of shape {y.shape} instead. Give one target."
        )
    values = column_or_1d(y, warn=True)
    if len(values) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows:,} and {len(values):,}."
        )
    return values


def read_classes(y: Any, n_rows: int) -> np.ndarray:
    """Return a target with one class per row."""
    values = read_labels(y, n_rows)
    refuse_missing(np.where(pd.isna(values), np.nan, 0), "The target y")
    return values


def read_target(y: Any, n_rows: int) -> np.ndarray:
    """Return a numeric target with one finite value per row."""
    values = as_numbers(pd.Series(read_labels(y, n_rows)), "The target y")
    refuse_missing(values, "The target y")
    return values


def read_targets(y: Any, n_rows: int) -> np.ndarray:
    """Return one numeric target, shape (n,), or several, shape (n, t)."""
    if target_names(y) is None:
        return read_target(y, n_rows)
    return np.column_stack([read_target(column, n_rows) for _, column in as_frame(y).items()])


def target_names(y: Any) -> list[Label] | None:
    """Return the names of several targets, or their positions. One target has none."""
    shape = y.shape if hasattr(y, "shape") else np.asarray(y, dtype=object).shape
    return list(as_frame(y).columns) if len(shape) == 2 and shape[1] > 1 else None


def read_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """Return one weight of at least 0 per row, in an array of its own. None stays None."""
    if sample_weight is None:
        return None
    weights = np.asarray(sample_weight)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}. Give one per row."
        )
    weights = as_numbers(pd.Series(weights), "sample_weight").copy()
    refuse_missing(weights, "sample_weight")
    if (weights < 0).any():
        raise ValueError(
            "Negative values in data passed to `sample_weight`, at position "
            f"{listing(np.flatnonzero(weights < 0))}. Give a row the weight 0 to leave it out."
        )
    if not weights.any():
        raise ValueError("sample_weight must hold at least one non-zero weight; got all zero.")
    return weights


def read_error_variance(error_variance: Any, n_rows: int) -> np.ndarray | None:
    """Return one measurement-error variance per sample, or None."""
    if error_variance is None:
        return None
    errors = np.asarray(error_variance, dtype=float)
    if errors.shape not in ((), (n_rows,)) or not (np.isfinite(errors) & (errors >= 0)).all():
        raise ValueError(
            f"error_variance must be one number, or {n_rows:,} numbers, all finite and at least 0; "
            f"got shape {errors.shape} with minimum {errors.min():g}."
        )
    return np.broadcast_to(errors, n_rows)


def read_flags(name: str, flags: Any, n_rows: int) -> np.ndarray:
    """Return True or False for each row. None is False for all."""
    values = np.zeros(n_rows) if flags is None else np.asarray(flags)
    if values.shape != (n_rows,) or not pd.Series(values).isin([0, 1]).all():
        raise ValueError(
            f"{name} must be True or False for each of {n_rows:,} rows; got shape {values.shape} "
            f"with {listing(pd.unique(values.ravel()), 4)}."
        )
    return values.astype(bool)


def as_numbers(column: pd.Series, what: str) -> np.ndarray:
    """Return a column as floats, with NaN where it is missing."""
    try:
        return column.to_numpy(dtype=float, na_value=np.nan)
    except ValueError:
        values = column.astype(object)
        text = values[pd.to_numeric(values, errors="coerce").isna() & values.notna()].unique()
        raise ValueError(
            f"{what} must hold numbers; got {listing(text)}. Convert or drop those values."
        ) from None


def value_ranges(frame: pd.DataFrame) -> dict[Label, tuple[float, float]]:
    """Return the lowest and the highest value of each numeric column that varies."""
    numbers = frame.select_dtypes("number", exclude=["timedelta", "complex"])
    values = numbers.to_numpy(dtype=float, na_value=np.nan)
    finite = np.isfinite(values)
    lows = values.min(axis=0, where=finite, initial=np.inf).tolist()
    highs = values.max(axis=0, where=finite, initial=-np.inf).tolist()
    ranges = zip(numbers.columns, lows, highs, strict=True)
    return {name: (low, high) for name, low, high in ranges if low < high}


def refuse_missing(values: np.ndarray, what: str) -> None:
    """Name the rows that hold NaN or infinity."""
    finite = np.isfinite(values)
    if not finite.all():
        rows = np.flatnonzero(~finite.reshape(len(values), -1).all(axis=1))
        raise ValueError(
            f"{what} must not be missing (NaN) or infinite, but is in {len(rows):,} of "
            f"{len(values):,} rows, at position {listing(rows)}. Drop or fill those rows first."
        )


def refuse_infinite(values: np.ndarray, what: str) -> None:
    """Name the rows that hold infinity, for a model that can take NaN."""
    if (infinite := np.isinf(values)).any():
        refuse_missing(np.where(infinite, np.nan, 0), what)


def take_rows(X: Table, rows: np.ndarray) -> Table:
    """Select rows by position, from any kind of table."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.iloc[rows]
    return X[rows] if _is_polars(X) else np.asarray(X)[rows]


def find_column(frame: Any, name: Label, table: str = "The table", required: bool = True) -> Any:
    """Return the label of a column, whose letter case and outer spaces may differ from `name`."""
    matches = (
        [name]
        if name in frame
        else [c for c in frame if str(c).strip().lower() == str(name).lower()]
    )
    if len(matches) != 1 and required:
        raise ValueError(
            f"{table} needs one column named {name!r}; got {listing(list(frame), 30)}."
        )
    return matches[0] if len(matches) == 1 else None
