"""The names of satellite bands, and their true reflectance."""

import re
from typing import Any

import numpy as np

from sksoil._core.nodata import USUAL_CODE
from sksoil._core.parameters import check_number

_NUMBERED = {
    "sentinel-2": {
        "1": "coastal",
        "2": "blue",
        "3": "green",
        "4": "red",
        "5": "rededge1",
        "6": "rededge2",
        "7": "rededge3",
        "8": "nir",
        "8a": "nir08",
        "11": "swir1",
        "12": "swir2",
    },
    "landsat-8": dict(
        zip("1234567", ("coastal", "blue", "green", "red", "nir", "swir1", "swir2"), strict=True)
    ),
    "landsat-7": dict(
        zip("123457", ("blue", "green", "red", "nir", "swir1", "swir2"), strict=True)
    ),
}
_ALIASES = {"landsat-9": "landsat-8", "landsat-5": "landsat-7", "landsat-4": "landsat-7"}
SENSORS = ("auto", *_NUMBERED, *_ALIASES)
COLOURS = tuple(_NUMBERED["sentinel-2"].values())
_SYNONYMS = {"swir16": "swir1", "swir22": "swir2"}
_BRIGHTEST = 10  # a saturated sensor reads 6.5; digital numbers are in the hundreds


def band_number(name: Any) -> str | None:
    """Return "4" for B4, B04 and SR_B4."""
    found = re.fullmatch(r"(?:sr_)?b0?(\d{1,2}a?)", str(name).strip().lower())
    return found[1] if found else None


def colours_of(
    names: list[Any], sensor: str, given: dict[str, Any] | None = None
) -> dict[str, Any]:
    """Say which of the names is the red band, the near infrared, and so on."""
    numbers = {name: number for name in names if (number := band_number(name))}
    if sensor == "auto" and numbers and not given:
        # B4 is red or near infrared, depending on the satellite.
        padded = any(re.fullmatch(r"b0\d", str(name).strip().lower()) for name in numbers)
        landsat = any(str(name).lower().startswith("sr_") for name in numbers)
        has = set(numbers.values())
        likely = "10" not in has and padded + ("8" in has) + ("5" not in has) >= 2
        if landsat or not (likely or has & {"8a", "12"}):
            raise ValueError(
                f"The bands {list(numbers)} mean different colours on different satellites. Name "
                'yours with sensor="sentinel-2", "landsat-8" or "landsat-7".'
            )
        sensor = "sentinel-2"
    table, found = _NUMBERED.get(_ALIASES.get(sensor, sensor), {}), dict[str, Any]()
    for name in names:
        plain = str(name).strip().lower()
        colour = table.get(numbers[name]) if name in numbers else _SYNONYMS.get(plain, plain)
        if colour in found and colour not in (given or {}):
            raise ValueError(
                f"Both {found[colour]!r} and {name!r} are the {colour} band. Drop one."
            )
        if colour in COLOURS:
            found[colour] = name
    if "nir08" in found:  # Landsat's only near infrared in STAC catalogues
        found.setdefault("nir", found["nir08"])
    return found | (given or {})


def check_scaling(scale: Any, offset: Any) -> None:
    """Refuse a scale without its offset, and either of them in digital numbers."""
    if (scale is None) != (offset is None):
        raise ValueError(
            "Give both scale and offset: reflectance = number * scale + offset. For Sentinel-2 "
            "that is scale=0.0001, with offset=-0.1 from processing baseline 04.00 unless the "
            "provider removed it, and otherwise offset=0."
        )
    check_number("scale, a factor such as 0.0001,", scale, above=0, at_most=1, also=[None])
    check_number("offset, a reflectance such as -0.1,", offset, above=-1, below=1, also=[None])


def reflectance(values: np.ndarray, scale: Any, offset: Any, what: str) -> np.ndarray:
    """Scale digital numbers, of which 0 is nodata. Refuse values that are on the wrong scale."""
    highest = np.fmax.reduce(values, axis=None, initial=0)
    lowest = np.fmin.reduce(values, axis=None, initial=0)
    if lowest <= USUAL_CODE or lowest * (scale or 1) < -_BRIGHTEST:
        raise ValueError(
            f"{what} holds {lowest:g}, which must be a nodata code. Declare it as such."
        )
    if scale is None or (scale, offset) == (1, 0):
        if highest > _BRIGHTEST:
            raise ValueError(
                f"{what} reaches {highest:g}, so it holds digital numbers and not reflectance. "
                f"Give scale= and offset=: for Sentinel-2, 0.0001 and either 0 or -0.1."
            )
        return values
    if 0 < highest < 2 and highest % 1:
        raise ValueError(
            f"{what} reaches only {highest:g}, so it is reflectance already. Leave scale and "
            f"offset out."
        )
    return np.where(values == 0, np.nan, values * scale + offset)
