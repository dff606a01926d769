"""Spell a class raster's classes the way a fitted model knows them."""

import re
from dataclasses import replace
from typing import Any

import pandas as pd

from sksoil._core.encoding import spelling
from sksoil._core.parameters import listing
from sksoil._io.layer import Layer


def in_models_terms(layer: Layer, classes: Any) -> Layer:
    """Return the layer with the legend that gives a model its own classes, or else numbers."""
    legend = layer.legend or {}
    if classes is None:
        numeric = legend and not any(isinstance(label, str) for label in legend.values())
        return replace(layer, legend=legend if numeric else None)
    if not len(classes):  # the model takes any
        return layer
    known = {spelling(level): level for level in pd.Index(classes).dropna().tolist()}
    if any(spelling(label) in known for label in legend.values()):
        respelled = {code: known.get(spelling(label), label) for code, label in legend.items()}
        return replace(layer, legend=respelled)
    if codes := {int(text): level for text, level in known.items() if re.fullmatch(r"-?\d+", text)}:
        return replace(layer, legend=codes)
    raise ValueError(
        f"The model knows {layer.name!r} by the classes {listing(known)}, but that raster holds "
        "codes with no such labels. Put a legend.csv with the columns raster, code "
        "and label beside it."
    )
