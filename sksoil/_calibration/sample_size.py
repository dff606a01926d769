"""How many held-out errors a coverage needs."""

import math

MODEL_BASED_COVERAGE = 0.9  # the widest that too few samples still get, from Student's t


def require_samples(n_locations: int, tail: float, coverage: float) -> None:
    """Refuse a tail that is thinner than one location's share."""
    needed = math.ceil(1 / tail - 1e-9)
    if n_locations < needed:
        raise ValueError(
            f"A coverage of {coverage:g} needs held-out errors at {needed:,} separate locations; "
            f"there are only {n_locations:,}. Ask for a lower coverage, or add samples."
        )
