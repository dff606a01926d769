"""From held-out errors to limits."""
