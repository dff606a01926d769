"""Satellite bands, their reflectance and their indices."""
