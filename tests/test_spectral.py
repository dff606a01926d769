import warnings

import numpy as np
import pandas as pd
import pytest
import rasterio
import rioxarray
import xarray
from click.testing import CliRunner
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import sksoil
from sksoil import SpectralIndices, bare_soil_composite
from sksoil.cli import main
from tests.conftest import BANDS, DATES

COLOURS = pd.DataFrame(
    [[0.05, 0.1, 0.2, 0.4, 0.3, 0.25]], columns=["blue", "green", "red", "nir", "swir1", "swir2"]
)
EXPECTED = {
    "rvi": 2, "dvi": 0.2, "ndvi": 1 / 3, "evi": 0.5 / 2.225, "savi": 0.3 / 1.1,
    "msavi": (1.8 - 1.64**0.5) / 2, "satvi": 0.2 / 1.5 - 0.125, "sci": 1 / 3, "sri": 800,
    "soci": 2.5, "brightness": 0.025**0.5, "clay": 1.2, "nbr2": 1 / 11,
}  # fmt: skip


@pytest.mark.parametrize(
    ("names", "sensor"),
    [
        ("Blue GREEN red nir08 swir16 swir22", "auto"),
        ("B02 B03 B04 B08 B11 B12", "auto"),
        ("b2 b3 b4 b8 b11 b12", "auto"),
        ("SR_B2 SR_B3 SR_B4 SR_B5 SR_B6 SR_B7", "landsat-9"),
        ("B1 B2 B3 B4 B5 B7", "landsat-5"),
    ],
)
def test_formulas_under_any_band_names(names, sensor):
    found = SpectralIndices(sensor=sensor).fit_transform(COLOURS.set_axis(names.split(), axis=1))
    assert found.iloc[0, 6:].to_dict() == pytest.approx(EXPECTED)


def test_digital_numbers_and_ambiguous_bands():
    numbers = COLOURS * 10_000 + 1000
    found = SpectralIndices(scale=1e-4, offset=-0.1).fit_transform(numbers)
    assert found.iloc[0, 6:].to_dict() == pytest.approx(EXPECTED)
    for model, table, message in [
        (SpectralIndices(), numbers, "digital numbers"),
        (SpectralIndices(scale=1e-4), numbers, "both scale and offset"),
        (SpectralIndices(scale=1e-4, offset=-1000), numbers, "such as -0.1"),
        (SpectralIndices(scale=1e-4, offset=0), COLOURS, "reflectance already"),
        (SpectralIndices(), COLOURS.set_axis([f"B{i}" for i in range(3, 9)], axis=1), "sensor="),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(table)
    with pytest.raises(ValueError, match="digital numbers"):
        SpectralIndices().fit(COLOURS).transform(numbers)


def test_own_index_and_zero_denominators():
    model = SpectralIndices({"ratio": lambda nir, blue: nir / blue, "rvi": "rvi"})
    found = model.fit_transform(pd.concat([COLOURS, COLOURS.assign(red=0, blue=0)]))
    assert_allclose(found[["ratio", "rvi"]], [[8, 2], [np.nan, np.nan]])


def plain(numbers, percentiles=(50,), dates=slice(None), max_nbr2=1, min_count=1):
    stack = numbers[dates].astype(float)
    stack = stack[np.mean(stack[:, 4] == 9, axis=(1, 2)) <= 0.2]
    red, nir, swir1, swir2, scl = stack.swapaxes(0, 1)
    with warnings.catch_warnings(action="ignore"):
        ndvi = (nir - red) / (nir + red)
        bare = (
            np.isin(scl, [4, 5])
            & (ndvi >= 0.1)
            & (ndvi <= 0.4)
            & ((swir1 - swir2) / (swir1 + swir2) <= max_nbr2)
        )
        found = (
            np.nanpercentile(np.where(bare[:, None], stack[:, :4], np.nan), percentiles, axis=0)
            / 1e4
        )
    found = np.where(
        bare.sum(axis=0) >= min_count, found.swapaxes(0, 1).reshape(-1, 20, 24), np.nan
    )
    return np.concatenate([found, bare.sum(axis=0)[None]])


@pytest.mark.parametrize(
    ("options", "plainly"),
    [
        ({"percentiles": [50, 90], "tile_size": 7}, {"percentiles": [50, 90]}),
        ({"max_nbr2": 0.02, "min_count": 3}, {"max_nbr2": 0.02, "min_count": 3}),
        ({"start": "2019-03-21", "end": "2019-06"}, {"dates": slice(1, 7)}),
        ({"season": ("09-01", "03-21")}, {"dates": [0, 1, 10, 11]}),
    ],
)
def test_equal_to_plain_numpy(scenes, numbers, options, plainly):
    found = bare_soil_composite(scenes, scale=1e-4, offset=0, **options)
    assert_allclose(found.to_dataarray(), plain(numbers, **plainly), rtol=1e-6)


def test_band_files_at_two_resolutions_with_their_own_offsets(numbers, write_raster, tmp_path):
    for i, (date, scene) in enumerate(zip(DATES, numbers, strict=True)):
        for band, values in zip(BANDS, scene, strict=True):
            step, shift = 1 if band in BANDS[:2] else 2, 0 if band == "SCL" else 1000 * (i % 2)
            scaling = {} if band == "SCL" else {"scales": [1e-4], "offsets": [-shift / 1e4]}
            stored = np.where(values, values + shift, 0)[::step, ::step]
            write_raster(
                f"bands/T31_{date:%Y%m%d}T105022_{band}_{10 * step}m.tif",
                stored,
                10 * step,
                **scaling,
            )
    assert_allclose(
        bare_soil_composite(tmp_path / "bands").to_dataarray(), plain(numbers), rtol=1e-6
    )


@pytest.mark.parametrize("form", ["dataset", "lazy", "corners"])
def test_time_stacks(scenes, numbers, form):
    arrays = [rioxarray.open_rasterio(path).load() for path in sorted(scenes.iterdir())]
    stack = xarray.concat(arrays, pd.Index(DATES, name="time")).assign_coords(band=BANDS)
    stack.attrs = {}
    if form == "corners":
        stack = stack.drop_vars("spatial_ref").assign_coords(
            x=stack.x - 5, y=stack.y + 5, epsg=32631
        )
        stack.attrs["transform"] = arrays[0].rio.transform()
    else:
        stack = stack.to_dataset("band")
    found = bare_soil_composite(stack.chunk() if form == "lazy" else stack, scale=1e-4, offset=0)
    assert bool(found.chunks) == (form == "lazy")
    assert_allclose(found.to_dataarray(), plain(numbers), rtol=1e-6)
    assert (found.rio.transform(), found.rio.crs) == (arrays[0].rio.transform(), arrays[0].rio.crs)


def test_own_cloud_mask_and_refusals(scenes, numbers):
    options = {"scale": 1e-4, "offset": 0, "max_cloud": 35}
    found = bare_soil_composite(
        scenes, cloud_mask=lambda bands: ~np.isin(bands["SCL"], [4, 5]), **options
    )
    assert_allclose(found.to_dataarray(), plain(numbers), rtol=1e-6)
    with pytest.raises(ValueError, match="digital numbers"):
        bare_soil_composite(scenes)
    with pytest.raises(ValueError, match="the clearest has"):
        bare_soil_composite(scenes, **options | {"max_cloud": 0.2})


def test_from_the_command_line_to_a_map(scenes, numbers, tmp_path):
    options = ["--scale", "0.0001", "--offset", "0", "--percentile", "50", "--percentile", "90"]
    folder = tmp_path / "soil"
    assert (
        CliRunner()
        .invoke(main, ["composite", str(scenes), "--out", str(folder), *options])
        .exit_code
        == 0
    )
    X = sksoil.extract(folder, sksoil.domain_points(folder, 100))
    y = (X["B08_p90"] - X["B04_p90"]) / (X["B08_p90"] + X["B04_p90"])
    model = make_pipeline(
        sksoil.DropCoordinates(), SpectralIndices(["ndvi"]), LinearRegression()
    ).fit(X, y)
    red, nir = plain(numbers, [90])[:2]
    assert_allclose(
        sksoil.predict_raster(model, folder)["prediction"], (nir - red) / (nir + red), atol=1e-5
    )


def test_offsets_by_baseline_by_date_and_by_tag(write_raster, tmp_path):
    def scene(date, shift, **tags):
        values = np.array([2000 + shift, 3000 + shift, 5], "uint16")[:, None, None].repeat(
            2, axis=1
        )
        scales = tags.pop("scales", [1] * 3)
        path = write_raster(
            f"s/{date}.tif", values, descriptions=["B04", "B08", "SCL"], scales=scales
        )
        with rasterio.open(path, "r+") as dataset:
            dataset.update_tags(**tags)

    scene("20210501", 0, PROCESSING_BASELINE="03.00")
    scene("20220501", 1000, PROCESSING_BASELINE="05.09")
    scene("20230501", 1000, BOA_ADD_OFFSET="-1000", PROCESSING_BASELINE="05.09", scales=[1e-4] * 3)
    for offset in ("baseline", {"2015-01-01": 0, "2022-01-25": -0.1}):
        found = bare_soil_composite(tmp_path / "s", percentiles=[0, 100], scale=1e-4, offset=offset)
        assert_allclose(found.to_dataarray()[:, 0, 0], [0.2, 0.2, 0.3, 0.3, 3], rtol=1e-6)
    with pytest.raises(ValueError, match="share one offset"):
        bare_soil_composite(tmp_path / "s", scale=1e-4, offset=-0.1)
    with pytest.raises(ValueError, match="year first"):
        bare_soil_composite(tmp_path / "s", start="01/04/2021")
    with pytest.raises(ValueError, match="No pixel is clear and bare"):
        bare_soil_composite(tmp_path / "s", scale=1e-4, offset="baseline", ndvi=(0.8, 0.9))


def test_more_scenes_than_may_be_open_and_a_rerun_among_them(scenes, numbers, monkeypatch):
    monkeypatch.setattr("sksoil.covariates._bare_soil._MAX_OPEN_FILES", 3)
    arguments = [
        "composite",
        str(scenes),
        "--out",
        str(scenes / "out"),
        "--scale",
        "0.0001",
        "--offset",
        "0",
    ]
    for options in (["--percentile", "90"], ["--overwrite"]):
        assert CliRunner().invoke(main, arguments + options).exit_code == 0
    layers = [
        rioxarray.open_rasterio(path).load()[0] for path in sorted((scenes / "out").iterdir())
    ]
    assert_allclose(layers, plain(numbers), rtol=1e-6)
