"""Find satellite scenes, their dates and their bands."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rasterio

from sksoil._core.parameters import listing
from sksoil._io.jobs import portable
from sksoil._io.sources import SUFFIXES

_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)[-_]?(0[1-9]|1[0-2])[-_]?([0-3]\d)(?:\d{6})?(?!\d)")
_BAND = re.compile(
    r"(?:^|[_.-])((?:SR_)?B\d{1,2}A?|SCL|QA_PIXEL|blue|green|red|rededge\d|nir(?:08)?|swir\d{1,2})"
    r"(?:_\d+m|_\(Raw\))?$",
    re.IGNORECASE,
)
# Thermal bands, the masks of a SAFE folder, and what a composite itself consists of.
_NO_SCENE = re.compile(r"_ST_|^MSK_|^B?\w{1,8}_p[\d.]+$|^n_bare$")
_BASELINE = "s2:processing_baseline"
_DATE_TAGS = ("datetime", "SENSING_TIME", "PRODUCT_START_TIME", "DATE_ACQUIRED")


@dataclass(frozen=True)
class Scene:
    """One acquisition. `source` is valid `rasters`; `cloud` is the provider's percentage."""

    name: str
    date: pd.Timestamp
    source: Any
    cloud: float | None = None
    baseline: float | None = None


def day_of(moment: Any) -> pd.Timestamp:
    """Return the calendar day of a date, a time or their text."""
    return pd.Timestamp(moment).tz_localize(None).normalize()


def find_scenes(scenes: Any, mask_band: str | None) -> list[Scene]:
    """List the scenes by date, without reading their pixels."""
    if hasattr(scenes, "dims"):
        found = list(_of_stack(scenes))
    elif isinstance(scenes, Mapping):
        found = [Scene(str(key), day_of(key), portable(source)) for key, source in scenes.items()]
    else:
        paths = portable([scenes] if isinstance(scenes, str | os.PathLike) else scenes)
        found = list(_of_files([file for path in paths for file in _files_in(path)], mask_band))
    if not found:
        raise ValueError(f"scenes holds no scene: {scenes!r}.")
    return sorted(found, key=lambda scene: scene.date)


def _of_stack(stack: Any) -> Iterator[Scene]:
    if "time" not in stack.dims:
        raise ValueError(f"A stack of scenes needs the dimension time; got {tuple(stack.dims)}.")
    if "epsg" in stack.coords and "spatial_ref" not in stack.coords:  # as stackstac gives it
        import rioxarray  # noqa: F401

        stack = stack.copy(deep=False).rio.write_crs(int(stack["epsg"]), inplace=True)
    for i, moment in enumerate(stack["time"].to_numpy()):
        scene = stack.isel(time=i)
        cloud = float(scene["eo:cloud_cover"]) if "eo:cloud_cover" in scene.coords else np.nan
        yield Scene(
            str(day_of(moment).date()),
            day_of(moment),
            scene,
            None if np.isnan(cloud) else cloud,
            float(scene[_BASELINE].item()) if _BASELINE in scene.coords else None,
        )


def _files_in(path: Path) -> list[Path]:
    if not path.exists():
        raise FileNotFoundError(f"There is no scene file or folder at {path}.")
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [
        f
        for f in files
        if f.suffix.lower() in SUFFIXES
        and not f.name.startswith(".")
        and not _NO_SCENE.search(f.stem)
    ]


def _of_files(files: list[Path], mask_band: str | None) -> Iterator[Scene]:
    """Take files whose names differ only in the band as one scene, and any other as a whole one."""
    by_scene: dict[Path, dict[str, Path]] = {}
    others = []
    for file in files:
        found = _BAND.search(file.stem) or re.search(
            rf"(?:^|[_.-])({re.escape(mask_band or 'SCL')})$", file.stem
        )
        if found:
            folder = file.parent.parent if re.fullmatch(r"R\d+m", file.parent.name) else file.parent
            # Of a band's several resolutions, the finest sorts first.
            by_scene.setdefault(folder / file.stem[: found.start()], {}).setdefault(found[1], file)
        else:
            others.append(file)
    for file in list(others):  # a further layer of a scene, such as the user's own mask
        prefix, _, layer = file.stem.rpartition("_")
        if (bands := by_scene.get(file.parent / prefix)) is not None:
            bands[layer] = others.pop(others.index(file))
    for stem, bands in by_scene.items():
        yield _dated(stem.name, next(iter(bands.values())), bands)
    for file in others:
        with rasterio.open(file) as dataset:
            is_scene = not by_scene or (dataset.count > 1 and all(dataset.descriptions))
        if is_scene:  # and not a preview or another extra beside the bands
            yield _dated(file.stem, file, file)


def _dated(name: str, file: Path, source: Any) -> Scene:
    with rasterio.open(file) as dataset:
        tags = dataset.tags()
    dates = [tags[tag] for tag in _DATE_TAGS if tag in tags]
    dates += [
        "-".join(found.groups()) for part in file.parts[:-3:-1] if (found := _DATE.search(part))
    ]
    if not dates:
        raise ValueError(
            f"{file} has no date: expected one such as 20190415 in its name or its folder's, or "
            f"one of the tags {listing(_DATE_TAGS)}. Rename it, or give a mapping of date to scene."
        )
    cloud = tags.get("CLOUDY_PIXEL_PERCENTAGE", tags.get("eo:cloud_cover"))
    in_path = re.search(r"_N(\d\d)(\d\d)_R\d{3}_", str(file))  # as in a SAFE folder's name
    baseline = tags.get(
        "PROCESSING_BASELINE", tags.get(_BASELINE, in_path and ".".join(in_path.groups()))
    )
    numbers = (None if text is None else float(text) for text in (cloud, baseline))
    return Scene(name, day_of(dates[0]), source, *numbers)
