import gc
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
import rasterio
from hypothesis import settings

from sksoil.datasets import load_meuse, make_landscape
from tests.random_tabpfn import write_checkpoint

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


def pytest_configure():
    write_checkpoint()


@pytest.fixture(autouse=True)
def seeded():
    """Make models without a `random_state` repeatable."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture(autouse=True)
def unfrozen():
    """Undo the command line's `gc.freeze`, which hides objects from Hypothesis."""
    gc.unfreeze()


@pytest.fixture
def meuse():
    return load_meuse()


@pytest.fixture(scope="session")
def landscape():
    return make_landscape(150, shape=(40, 50), random_state=0)


@pytest.fixture(scope="session")
def reference():
    """Read a table that another program wrote."""
    return lambda name: pd.read_csv(Path(__file__).with_name("references") / f"{name}.csv")


@pytest.fixture
def write_raster(tmp_path):
    """Write a GeoTIFF under tmp_path. The default grid is that of `make_landscape`."""

    def write(name, values, cell=30, corner=(500_000, 5_600_000), crs="EPSG:32631", **options):
        bands = np.array(values, ndmin=3)
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        metadata = {
            k: options.pop(k) for k in ("scales", "offsets", "descriptions") if k in options
        }
        options.setdefault("transform", rasterio.Affine(cell, 0, corner[0], 0, -cell, corner[1]))
        count, height, width = bands.shape
        with rasterio.open(
            path, "w", "GTiff", width, height, count, crs=crs, dtype=bands.dtype, **options
        ) as dataset:
            dataset.write(bands)
            for key, value in metadata.items():
                setattr(dataset, key, value)
        return path

    return write


@pytest.fixture
def covariate_folder(landscape, write_raster):
    paths = [
        write_raster(f"covariates/{k}.tif", v.to_numpy()) for k, v in landscape.rasters.items()
    ]
    return paths[0].parent


DATES = pd.date_range("2019-03-01", periods=12, freq="20D")
BANDS = ["B04", "B08", "B11", "B12", "SCL"]


@pytest.fixture
def numbers():
    """Date, band, row, column. The last three bands are alike in each square of four pixels."""
    random = np.random.default_rng(0)
    coarse = random.integers(1500, 2000, (12, 3, 10, 12))
    coarse[:, 2] = random.choice([3, 4, 5, 9], (12, 10, 12), p=[0.1, 0.2, 0.65, 0.05])
    coarse[4, 2, :5] = 9
    fine = np.stack(
        [random.integers(900, 1300, (12, 20, 24)), random.integers(1000, 3200, (12, 20, 24))],
        axis=1,
    )
    fine[:, :, 0, 0] = 0
    return np.concatenate([fine, coarse.repeat(2, axis=2).repeat(2, axis=3)], axis=1).astype(
        "uint16"
    )


@pytest.fixture
def scenes(numbers, write_raster):
    for date, scene in zip(DATES, numbers, strict=True):
        path = write_raster(f"scenes/S2_{date:%Y%m%d}.tif", scene, 10, descriptions=BANDS)
    return path.parent
