"""The map figure."""

from typing import Any

import numpy as np
import pyproj
from matplotlib import patheffects
from matplotlib.axes import Axes
from matplotlib.transforms import Affine2D
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from sksoil._core.coordinates import find_coordinates
from sksoil._core.tables import Table, as_frame
from sksoil._drawing import as_map, axes_or_new, literal
from sksoil._io.grid import Grid, crs_of, reproject
from sksoil._io.preview import read_preview
from sksoil._io.sources import Rasters

_HALO = [patheffects.withStroke(linewidth=3, foreground="white")]


def map(  # noqa: A001
    raster: Rasters,
    band: str | None = None,
    *,
    samples: Table = None,
    label: str | None = None,
    title: str | None = None,
    cmap: str = "viridis",
    limits: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one band with a colour legend, a scale bar and an arrow to true north.

    Parameters
    ----------
    raster : file or xarray Dataset
        Such as the result of :func:`~sksoil.raster.predict_raster`.
    band : str, optional
        By default the first. "width" is `upper` less `lower`, and "width_clay" the same for
        one of several targets.
    samples : table with coordinates, optional
        Drawn as dots.
    label, title : str, optional
        For the legend, such as "Clay (%)", and for the figure.
    cmap : str, default="viridis"
    limits : (float, float), optional
        The ends of the colour scale; by default the 1st and the 99th percentile.
    ax : matplotlib Axes, optional
    """
    band, image, grid = read_preview(raster, band)
    ax = axes_or_new(ax, (6.5, 6))
    west, south, east, north = grid.bounds()
    low, high = limits or np.nanpercentile(image, [1, 99])
    t = grid.transform
    drawn = ax.imshow(
        image,
        cmap,
        vmin=low,
        vmax=high,
        extent=(0, grid.width, grid.height, 0),
        transform=Affine2D.from_values(t.a, t.d, t.b, t.e, t.c, t.f) + ax.transData,
        interpolation="nearest",
    )
    if samples is not None:
        frame = as_frame(samples)
        coordinates = find_coordinates(frame, "auto")
        x, y = coordinates.east_north(frame).T
        x, y = reproject(x, y, crs_of(coordinates, grid.crs), grid.crs)
        size = np.clip(1500 / len(x), 0.5, 9)
        ax.scatter(x, y, size, "black", edgecolors="white", linewidths=size / 25)
    # The margin below the map keeps the scale bar off the data.
    ax.set(
        xlim=(west, east), ylim=(south - 0.09 * (north - south), north), title=literal(title or "")
    )
    as_map(ax, grid.geographic)
    beyond = int(np.nanmin(image) < low) + 2 * int(np.nanmax(image) > high)
    ax.figure.colorbar(
        drawn,
        cax=ax.inset_axes((1.03, 0.1, 0.04, 0.8)),
        label=literal(band if label is None else label),
        extend=("neither", "min", "max", "both")[beyond],
    )
    metres_per_unit, bearing = _scale_and_north(grid)
    _add_scale_bar(ax, east - west, metres_per_unit)
    _add_north_arrow(ax, bearing)
    return ax


def _scale_and_north(grid: Grid) -> tuple[float | None, float]:
    """Measure, at the centre, the ground length of a unit along x and the bearing of true north."""
    if grid.crs is None or grid.crs.geodetic_crs is None:
        return None, 0.0
    west, south, east, north = grid.bounds()
    step = (east - west) / 1000
    x, y = (west + east) / 2 + np.array([0, step, 0]), (south + north) / 2 + np.array([0, 0, step])
    lon, lat = reproject(x, y, grid.crs, pyproj.CRS(4326))
    azimuths, _, lengths = pyproj.Geod(ellps="WGS84").inv(
        lon[[0, 0]], lat[[0, 0]], lon[1:], lat[1:]
    )
    return lengths[0] / step, -azimuths[1]


def _add_scale_bar(ax: Axes, width: float, metres_per_unit: float | None) -> None:
    most = width * (metres_per_unit or 1) / 3
    power = 10 ** np.floor(np.log10(most))
    length = max(digit * power for digit in (1, 2, 5) if digit * power <= most)
    text = f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"
    bar = AnchoredSizeBar(
        ax.transData,
        length / (metres_per_unit or 1),
        text if metres_per_unit else f"{length:g} map units",
        "lower left",
        frameon=False,
        label_top=True,
        sep=2,
        size_vertical=np.ptp(ax.get_ylim()) / 120,
        fontproperties={"size": "small"},
    )
    ax.add_artist(bar)


def _add_north_arrow(ax: Axes, bearing: float) -> None:
    tail: Any = -30 * np.sin(np.radians(bearing)), -30 * np.cos(np.radians(bearing))
    ax.annotate(
        "N",
        (0.93, 0.15),
        tail,
        xycoords="axes fraction",
        textcoords="offset points",
        ha="center",
        va="center",
        path_effects=_HALO,
        arrowprops={"arrowstyle": "-|>", "color": "black", "path_effects": _HALO},
    )
