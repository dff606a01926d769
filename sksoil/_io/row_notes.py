"""The account of what happened to a file's rows, as `read_samples` gives it."""

import pandas as pd

from sksoil._core.parameters import listing

BELOW_A_LIMIT = "below a limit"
DROPPED = "row dropped"
GROSS_ERROR = "a gross error"
REPLICATE = "kept as a replicate"


def summary(notes: pd.DataFrame) -> list[str]:
    """Say in a line per kind what the notes hold, replicates aside."""
    kinds = notes[notes["action"] != REPLICATE].groupby(["column", "problem", "action"], sort=False)
    return [
        f"{problem}{column and f' in {column!r}'}, {action}: line {listing(rows['line'])}"
        for (column, problem, action), rows in kinds
    ]
