"""Regular grids of cells."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyproj
from rasterio import Affine
from rasterio.windows import Window

from sksoil._core.coordinates import Coordinates, read_crs


@lru_cache(maxsize=64)
def _transformer(source: pyproj.CRS, target: pyproj.CRS) -> pyproj.Transformer | None:
    if source.equals(target, ignore_axis_order=True):
        return None
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def reproject(
    x: np.ndarray, y: np.ndarray, source: Any, target: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Convert coordinates between two CRSs. An unknown CRS is taken to be the other one."""
    transformer = None if source is None or target is None else _transformer(source, target)
    return (x, y) if transformer is None else transformer.transform(x, y)


def crs_of(coordinates: Coordinates, raster_crs: Any) -> Any:
    """Return the CRS of coordinates that are to meet rasters."""
    if coordinates.crs is not None:
        return coordinates.crs
    if coordinates.geographic and raster_crs is not None and not raster_crs.is_geographic:
        return read_crs(4326)
    return raster_crs


def describe_crs(crs: Any) -> str:
    """Name a CRS for a message."""
    return "no CRS" if crs is None else ":".join(crs.to_authority() or [crs.name])


@dataclass(frozen=True)
class Grid:
    """The position, size and CRS of a raster."""

    transform: Affine
    height: int
    width: int
    crs: pyproj.CRS | None

    @classmethod
    def north_up(
        cls, west: float, north: float, cell: float, shape: tuple[int, int], crs: Any
    ) -> "Grid":
        """Return a grid of square cells."""
        return cls(
            Affine(cell, 0, west, 0, -cell, north), int(shape[0]), int(shape[1]), pyproj.CRS(crs)
        )

    @property
    def geographic(self) -> bool:
        """Whether the coordinates are longitude and latitude."""
        return self.crs is not None and self.crs.is_geographic

    def coordinates(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coordinates of positions that are counted in cells from the grid's corner."""
        t = self.transform
        return t.a * columns + t.b * rows + t.c, t.d * columns + t.e * rows + t.f

    def centres(self, window: Window, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the coordinates of some cells of a window, numbered row by row."""
        rows, columns = np.divmod(cells, window.width)
        return self.coordinates(rows + (window.row_off + 0.5), columns + (window.col_off + 0.5))

    def positions(self, x: np.ndarray, y: np.ndarray, crs: Any) -> tuple[np.ndarray, np.ndarray]:
        """Return the fractional rows and columns of points."""
        x, y = reproject(x, y, crs, self.crs)
        t = ~self.transform
        with np.errstate(invalid="ignore"):  # points that cannot be projected are infinite
            if self.geographic:
                west = self.bounds()[0] - 1e-9
                x = x - 360 * np.floor((x - west) / 360)
            return t.d * x + t.e * y + t.f, t.a * x + t.b * y + t.c

    def contains(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Say which positions are on the grid, its outer edge included."""
        return (np.abs(rows - self.height / 2) <= self.height / 2 + 1e-9) & (
            np.abs(columns - self.width / 2) <= self.width / 2 + 1e-9
        )

    def lattice(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return size x size points that span the grid."""
        rows, columns = np.meshgrid(
            np.linspace(0, self.height, size), np.linspace(0, self.width, size)
        )
        return self.coordinates(rows.ravel(), columns.ravel())

    def bounds(self, crs: Any = None) -> tuple[float, float, float, float]:
        """Return west, south, east and north, by default in the grid's own CRS."""
        x, y = reproject(*self.lattice(2 if crs is None else 21), self.crs, crs)
        finite = np.isfinite(x) & np.isfinite(y)
        if not finite.any():
            return np.inf, np.inf, -np.inf, -np.inf
        return x[finite].min(), y[finite].min(), x[finite].max(), y[finite].max()

    def overlaps(self, other: "Grid") -> bool:
        """Say whether two grids share any area."""
        return any(
            first.contains(*first.positions(*second.lattice(65), second.crs)).any()
            for first, second in ((self, other), (other, self))
        )

    def cell_area(self) -> float:
        """Return the rough area of a cell, in square metres where the CRS is known."""
        area = abs(self.transform.determinant)
        if self.crs is None:
            return area
        if self.geographic:
            return area * 111_195**2 * np.cos(np.radians(np.mean(self.bounds()[1::2])))
        return area * self.crs.axis_info[0].unit_conversion_factor ** 2

    def _ground_steps(self, rows: np.ndarray, column: float) -> tuple[np.ndarray, ...]:
        """Measure cells on the ellipsoid: their width, their height, and the sine between both."""
        assert self.crs is not None
        ends = self.coordinates(
            rows + np.array([[0], [0], [-0.01], [0.01]]),
            column + np.array([[-0.01], [0.01], [0], [0]]),
        )
        lon, lat = reproject(*ends, self.crs, pyproj.CRS(4326))
        bearings, _, lengths = pyproj.Geod(ellps="WGS84").inv(
            lon[::2], lat[::2], lon[1::2], lat[1::2]
        )
        return *lengths * 50, np.abs(np.sin(np.radians(bearings[1] - bearings[0])))

    def _nominal_sizes(self) -> np.ndarray:
        t, metres = self.transform, self.crs.axis_info[0].unit_conversion_factor if self.crs else 1
        return metres * np.hypot([t.a, t.b], [t.d, t.e])

    def ground_sizes(self) -> np.ndarray:
        """Return the width and the height in metres of each row's middle cell, shape (2, rows).

        A projection's own measure stands where it is within 1% of the truth.
        """
        nominal = self._nominal_sizes()[:, None].repeat(self.height, axis=1)
        if self.crs is None or self.crs.geodetic_crs is None:
            return nominal
        true = np.array(self._ground_steps(np.arange(self.height) + 0.5, self.width / 2)[:2])
        return true if self.geographic or (np.abs(true / nominal - 1) > 0.01).any() else nominal

    def ground_areas(self, window: Window) -> np.ndarray:
        """Return the area in square metres of a cell in each row of a window, by the same rule."""
        nominal = np.full(window.height, self._nominal_sizes().prod())
        if self.crs is None or self.crs.geodetic_crs is None:
            return nominal
        rows = window.row_off + np.arange(window.height) + 0.5
        true = np.prod(self._ground_steps(rows, window.col_off + window.width / 2), axis=0)
        return np.where(self.geographic | (np.abs(true / nominal - 1) > 0.01), true, nominal)

    def offset_in(self, other: "Grid") -> tuple[int, int] | None:
        """Return the row and column of our first cell in a grid that has the same cells."""
        rows, columns = np.array([0, 0, self.height]), np.array([0, self.width, 0])
        if self.crs is not None and other.crs is not None and _transformer(self.crs, other.crs):
            return None
        shifts = np.array(other.positions(*self.coordinates(rows, columns), None)) - (rows, columns)
        whole = np.round(shifts[:, :1])
        return (int(whole[0, 0]), int(whole[1, 0])) if np.abs(shifts - whole).max() < 1e-6 else None

    def lines_in(self, other: "Grid", window: Window) -> tuple[np.ndarray, np.ndarray] | None:
        """Return where a window's rows and columns lie in a grid whose axes run as ours do."""
        rotated = any(t.b or t.d for t in (self.transform, other.transform))
        if rotated or (self.crs and other.crs and _transformer(self.crs, other.crs)):
            return None
        down = self.centres(window, np.arange(window.height) * window.width)
        across = self.centres(window, np.arange(window.width))
        return other.positions(*down, None)[0], other.positions(*across, None)[1]

    def resized(self, height: int, width: int) -> "Grid":
        """Return a grid of the same area with another number of cells."""
        scale = Affine.scale(self.width / width, self.height / height)
        return Grid(self.transform @ scale, height, width, self.crs)

    def thinned(self, step: int) -> "Grid":
        """Return a coarser grid, centred on every `step`-th of our cells."""
        down, across = min(step, self.height), min(step, self.width)
        shift = Affine.translation((1 - across % 2) / 2, (1 - down % 2) / 2)
        height = math.ceil((self.height - down // 2) / down)
        width = math.ceil((self.width - across // 2) / across)
        return Grid(self.transform @ shift @ Affine.scale(across, down), height, width, self.crs)

    def step_to_fit(self, side: int) -> int:
        """Return the least step that leaves at most `side` cells along each edge."""
        return math.ceil(max(self.height, self.width) / side)

    def thinned_to(self, side: int) -> "Grid":
        """Return a thinned grid with at most `side` cells along each edge."""
        return self.thinned(self.step_to_fit(side))

    def extended(self, others: Iterable["Grid"]) -> "Grid":
        """Return the grid of our cells that covers other grids too."""
        corners = np.hstack([self.positions(*grid.lattice(9), grid.crs) for grid in others])
        top, left = np.floor(corners.min(axis=1) + 1e-6).astype(int).tolist()
        bottom, right = np.ceil(corners.max(axis=1) - 1e-6).astype(int).tolist()
        transform = self.transform @ Affine.translation(left, top)
        return Grid(transform, bottom - top, right - left, self.crs)

    def windows(self, height: int, width: int) -> Iterator[Window]:
        """Cover the grid with tiles, row by row."""
        for row in range(0, self.height, height):
            for column in range(0, self.width, width):
                yield Window(
                    column, row, min(width, self.width - column), min(height, self.height - row)
                )

    def __str__(self) -> str:
        west, south, east, north = self.bounds()
        return (
            f"x {west:.7g} to {east:.7g}, y {south:.7g} to {north:.7g} ({describe_crs(self.crs)})"
        )
