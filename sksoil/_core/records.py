"""Records whose fields each hold a value per row."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

Record = TypeVar("Record")


def joined(parts: Sequence[Record]) -> Record:
    """Put the rows of several dataclasses together. A field that is None stays so."""
    first: Any = parts[0]
    columns = ([getattr(part, field.name) for part in parts] for field in fields(first))
    return type(first)(*(None if own[0] is None else np.concatenate(own) for own in columns))
