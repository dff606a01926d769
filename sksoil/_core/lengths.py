"""Units of length."""

METRES_PER = {"m": 1.0, "ft": 0.3048, "us-ft": 1200 / 3937, "cm": 0.01, "dm": 0.1, "km": 1000.0}
