"""The colours and names of a class map."""

from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from sksoil._io.files import write_csv


def class_colours(n_classes: int) -> np.ndarray:
    """Return a distinct (red, green, blue) per class, from 0 to 255."""
    from matplotlib import colormaps

    table = np.vstack(
        [colormaps[name](np.arange(20))[:, :3] for name in ("tab20", "tab20b", "tab20c")]
    )
    table = np.vstack([table[0:20:2], table[1:20:2], table[20:]])  # the strong colours first
    more = np.random.default_rng(0).uniform(0.15, 0.95, (max(n_classes - len(table), 0), 3))
    return np.round(255 * np.vstack([table, more])[:n_classes]).astype(int)


def write_class_names(raster: Path, classes: list[Any]) -> None:
    """Write the sidecar file from which GDAL, and so QGIS, takes a class raster's legend."""
    root = ElementTree.Element("PAMDataset")
    names = ElementTree.SubElement(
        ElementTree.SubElement(root, "PAMRasterBand", band="1"), "CategoryNames"
    )
    for label in classes:
        ElementTree.SubElement(names, "Category").text = str(label)
    ElementTree.ElementTree(root).write(f"{raster}.aux.xml", encoding="utf-8")


def write_legend(path: Path, classes: list[Any]) -> None:
    """Write each class's code, label and colour."""
    colours = ["#{:02x}{:02x}{:02x}".format(*colour) for colour in class_colours(len(classes))]
    write_csv(pd.DataFrame({"label": classes, "colour": colours}).rename_axis("code"), path)
