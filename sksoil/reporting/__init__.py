"""A report on a map, as one HTML file."""

from sksoil.reporting._write import write_report

__all__ = ["write_report"]
