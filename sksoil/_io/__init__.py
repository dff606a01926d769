"""Grids, layers, stacks, vectors, tile jobs and safe output. Nothing here knows a model."""
