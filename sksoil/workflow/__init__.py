"""Whole jobs: from a lab sheet and rasters to a validated map and its report."""

from sksoil.workflow._map_survey import map_survey

__all__ = ["map_survey"]
