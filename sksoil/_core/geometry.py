"""Locations: arrays in which straight-line distance is the distance that sksoil uses.

Planar locations have two columns. Longitude and latitude become three, in metres from the centre
of the Earth, so that covariances stay valid and neither the date line nor a pole is an edge.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

EARTH_RADIUS = 6_371_008.8


def on_sphere(degrees: np.ndarray) -> np.ndarray:
    """Turn (longitude, latitude) rows into locations."""
    # Rounding after the wrap makes 350.1 and -9.9 degrees the very same place.
    longitude = np.radians(np.round((degrees[:, 0] + 180) % 360, 11) - 180)
    latitude = np.radians(degrees[:, 1])
    across = np.cos(latitude)
    axes = [across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)]
    return EARTH_RADIUS * np.column_stack(axes)


@dataclass(frozen=True)
class LocalFrame:
    """Axes that start at a survey's centre and point east, north and, on the sphere, up."""

    origin: np.ndarray
    axes: np.ndarray

    @classmethod
    def around(cls, locations: np.ndarray) -> "LocalFrame":
        """Centre a frame on some locations."""
        origin = locations.mean(axis=0)
        if len(origin) == 2:
            return cls(origin, np.eye(2))
        longitude = np.arctan2(origin[1], origin[0])
        latitude = np.arctan2(origin[2], np.hypot(origin[0], origin[1]))
        east = np.array([-np.sin(longitude), np.cos(longitude), 0])
        up = np.r_[np.cos(latitude) * np.array([east[1], -east[0]]), np.sin(latitude)]
        return cls(origin, np.column_stack([east, np.cross(up, east), up]))

    def __call__(self, locations: np.ndarray) -> np.ndarray:
        """Shift and turn locations into the frame. Distances do not change."""
        shifted = locations - self.origin
        return shifted if len(self.origin) == 2 else shifted @ self.axes

    def lift(self, east_north: np.ndarray) -> np.ndarray:
        """Complete local east and north to the points of the surface that lie over them."""
        if len(self.origin) == 2:
            return east_north
        height = np.sqrt(EARTH_RADIUS**2 - np.sum(east_north**2, axis=1))
        return np.column_stack([east_north, height - np.linalg.norm(self.origin)])

    def tangents(self, points: np.ndarray) -> np.ndarray:
        """Return the unit steps east and north at local points, shape (n, 2, n_axes)."""
        if len(self.origin) == 2:
            return np.eye(2)[None]
        up = (points + self.origin @ self.axes) / EARTH_RADIUS
        east = np.cross(self.axes[2], up)
        east /= np.linalg.norm(east, axis=1, keepdims=True).clip(1e-300)
        return np.stack([east, np.cross(up, east)], axis=1)

    def can_lift(self, points: np.ndarray) -> bool:
        """Say whether the points are within 37° of the centre, where `lift` is smooth."""
        if len(self.origin) == 2:
            return True
        return bool(points[:, 2].min() + np.linalg.norm(self.origin) > 0.8 * EARTH_RADIUS)


@dataclass(frozen=True)
class ScaledFrame:
    """Local axes in diagonals of a survey, rounded so that unit and origin do not matter."""

    local: LocalFrame
    diagonal: float

    @classmethod
    def around(cls, locations: np.ndarray) -> "ScaledFrame":
        """Fit a frame to some locations."""
        local = LocalFrame.around(locations)
        return cls(local, diagonal(local(locations)) or 1)

    def __call__(self, locations: np.ndarray) -> np.ndarray:
        """Shift, turn, scale and round locations."""
        return np.round(self.local(locations) * (2**22 / self.diagonal)) / 2**22


def oblique(points: np.ndarray, n_angles: int) -> np.ndarray:
    """Return the position of local points along directions that are spread evenly from north."""
    angles = np.linspace(0, np.pi, n_angles, endpoint=False)
    return points[:, :1] * np.sin(angles) + points[:, 1:2] * np.cos(angles)


def centred(locations: np.ndarray) -> np.ndarray:
    """Return locations in their own local frame."""
    return LocalFrame.around(locations)(locations)


def diagonal(points: np.ndarray) -> float:
    """Return the length of the bounding box's diagonal."""
    return float(np.linalg.norm(np.ptp(points, axis=0)))


def scale_free(points: np.ndarray) -> np.ndarray:
    """Scale points to a diagonal of 1 and round them.

    Discrete choices made from the result, such as clusters or tied neighbours, are the same for
    metres and kilometres and for any origin.
    """
    return np.round((points - points.min(axis=0)) / (diagonal(points) or 1) * 2**22) / 2**22


def compact_groups(
    points: np.ndarray, most: int, rows: np.ndarray | None = None
) -> list[np.ndarray]:
    """Halve points along their longer side until no group exceeds `most`. Return their rows."""
    rows = np.arange(len(points)) if rows is None else rows
    if len(rows) <= most:
        return [rows]
    axes = points[rows].T.copy()
    order, half = np.argsort(axes[np.ptp(axes, axis=1).argmax()], kind="stable"), len(rows) // 2
    return [
        *compact_groups(points, most, rows[order[:half]]),
        *compact_groups(points, most, rows[order[half:]]),
    ]


def row_ids(values: np.ndarray | pd.DataFrame) -> np.ndarray:
    """Give equal rows one number, counting up in order of first appearance."""
    frame = pd.DataFrame(values)
    ids = np.zeros(len(frame), dtype=np.intp)
    for _, column in frame.items():
        codes, levels = pd.factorize(column, use_na_sentinel=False)
        ids, distinct = pd.factorize(ids * len(levels) + codes)
        if len(distinct) == len(ids):
            break
    return ids


def square_ids(points: np.ndarray, side: float) -> np.ndarray:
    """Give ids to the occupied squares of a lattice that starts at the origin."""
    # The nudge keeps a row of gridded samples on a square's edge together, despite rounding.
    return row_ids(np.floor((points + diagonal(points) * 2.0**-22) / side))


def first_rows(ids: np.ndarray) -> np.ndarray:
    """Return the first row of each id."""
    return np.unique(ids, return_index=True)[1]


def linked_ids(ids: np.ndarray, groups: Any) -> np.ndarray:
    """Merge ids that share a group, through any chain of rows. A missing group links nothing."""
    if groups is None:
        return ids
    codes = pd.factorize(np.asarray(groups).ravel())[0]
    if len(codes) != len(ids):
        raise ValueError(f"groups must have one value per row, {len(ids):,}; got {len(codes):,}.")
    known = codes >= 0
    links = coo_array(
        (np.ones(known.sum()), (ids[known], len(ids) + codes[known])), shape=(2 * len(ids),) * 2
    )
    return pd.factorize(connected_components(links, directed=False)[1][ids])[0]
