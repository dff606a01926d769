"""Growing trees, and evaluating them in a packed form."""
