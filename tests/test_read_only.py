"""An installation without a writable package folder or home."""

import os
import shutil
import subprocess
import sys

import pyflwdir
import pytest

import sksoil

FIT = """
import sksoil
from sksoil.datasets import make_landscape

survey = make_landscape(60, shape=(20, 20), random_state=0)
model = sksoil.OrdinaryKriging(survey.variogram).fit(survey.X, survey.y)
assert model.score(survey.X, survey.y) > 0.5
"""
TERRAIN_AND_PLOT = """
import sksoil.plot
from sksoil.datasets import make_landscape

survey = make_landscape(60, shape=(20, 20), random_state=0)
wetness = sksoil.terrain(survey.rasters["covariate_1"], "twi")["twi"]
assert wetness.notnull().all()
sksoil.plot.map(wetness).figure.canvas.draw()
"""
NO_TEMPORARY_FOLDER = "import tempfile; tempfile.tempdir = 'home'"


@pytest.fixture
def run_read_only(tmp_path):
    """Run a program where files stand in the place of the cache folders, which stops root too."""
    for package in (sksoil, pyflwdir):
        copy = tmp_path / package.__name__
        shutil.copytree(package.__path__[0], copy, ignore=shutil.ignore_patterns("__pycache__"))
        for module in list(copy.rglob("__init__.py")):
            module.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "temporary").mkdir()
    cache_settings = ("NUMBA_CACHE", "XDG_", "MPLCONFIG")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(cache_settings)}
    environment |= {
        "HOME": str(tmp_path / "home"),
        "TMPDIR": str(tmp_path / "temporary"),
        "PYTHONPATH": str(tmp_path),
        "MPLBACKEND": "Agg",
    }

    def run(program):
        command = [sys.executable, "-c", program]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    return run


def test_a_model_fits_where_nothing_is_writable(run_read_only):
    run_read_only(NO_TEMPORARY_FOLDER + FIT)


def test_terrain_and_plots_need_only_a_temporary_folder(run_read_only, tmp_path):
    run_read_only(TERRAIN_AND_PLOT)
    assert not list((tmp_path / "temporary").iterdir())
