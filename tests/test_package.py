import ast
import importlib
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import sksoil
from sksoil.datasets import make_landscape

ROOT = Path(sksoil.__file__).parent
FILES_AND_PICTURES = {"raster", "covariates", "survey", "plot", "inspection", "datasets"}
ESTIMATORS = {
    "classification",
    "geographical",
    "kriging",
    "learners",
    "metrics",
    "model_selection",
    "preprocessing",
    "uncertainty",
}
# A package may import from its own layer and from those after it.
LAYERS = [
    {"cli", "__main__"},
    {"workflow"},
    {"reporting", "testing"},
    {"_report", "_presets"},
    FILES_AND_PICTURES,
    {"_io", "_drawing"},
    ESTIMATORS,
    {"_calibration", "_legacy_maps"},
    {"base"},
    {"_gp", "_trees", "_spectral"},
    {"_core"},
    {"_kernels"},
]


def package_of(module):
    return module.partition(".")[0]


@pytest.fixture(scope="module")
def imports():
    """Pairs of a module and one that it imports, also inside a function, without "sksoil."."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in sorted(ROOT.rglob("*.py"))
        if path != ROOT / "__init__.py"
    }

    def imported_by(node):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        if not isinstance(node, ast.ImportFrom):
            return []
        assert not node.level, "Imports are absolute."
        names = [f"{node.module}.{alias.name}" for alias in node.names]
        return [name if name.removeprefix("sksoil.") in paths else node.module for name in names]

    return {
        (module, name.removeprefix("sksoil."))
        for module, path in paths.items()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        for name in imported_by(node)
        if name.startswith("sksoil.")
    }


@pytest.fixture(scope="module")
def crossings(imports):
    """The imports of another package."""
    return {(a, b) for a, b in imports if package_of(a) != package_of(b)}


def test_imports_point_down_the_layers(crossings):
    depth = {name: i for i, layer in enumerate(LAYERS) for name in layer}
    assert not {(a, b) for a, b in crossings if depth[package_of(a)] > depth[package_of(b)]}


def test_a_public_package_is_imported_only_through_its_face(crossings):
    assert not {(a, b) for a, b in crossings if "." in b and not b.startswith("_")}


def test_reading_and_writing_know_no_model(crossings):
    assert {package_of(b) for a, b in crossings if package_of(a) == "_io"} == {"_core"}


def test_there_is_no_import_circle(imports, crossings):
    between_packages = {(package_of(a), package_of(b)) for a, b in crossings}
    for pairs in (imports, between_packages):
        graph = TopologicalSorter()
        for importer, imported in pairs:
            graph.add(importer, imported)
        graph.prepare()  # raises a CycleError that lists the circle
        assert graph.is_active()


def test_estimators_load_no_gis_or_plotting_library():
    code = "import sys; from sksoil import SoilRegressor, RegressionKriging; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"rasterio", "geopandas", "pyproj", "xarray", "matplotlib", "torch"} & set(
        loaded.stdout.split()
    )


@pytest.mark.parametrize(
    "package",
    sorted(
        (ESTIMATORS | FILES_AND_PICTURES | {"reporting", "workflow"})
        - {"metrics", "plot", "datasets"}
    ),
)
def test_public_names_are_at_the_top_level(package):
    module = importlib.import_module(f"sksoil.{package}")
    assert all(getattr(sksoil, name) is getattr(module, name) for name in module.__all__)


def test_a_missing_extra_names_its_install_command(monkeypatch, landscape):
    monkeypatch.setitem(sys.modules, "pykrige", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[pykrige\]"'):
        sksoil.PyKrigeRegressor().fit(landscape.X, landscape.y)


def test_meuse_rasters_are_its_grid(meuse):
    assert_frame_equal(sksoil.extract(meuse.rasters, meuse.grid), meuse.grid, check_dtype=False)
    assert "General Public License" in meuse.notice


def test_sampling_designs_differ_in_their_gaps():
    def mean_gap(sampling):
        survey = make_landscape(200, sampling=sampling, random_state=0)
        assert len(np.unique(survey.sampled_cells)) == 200
        return (
            sksoil.KNNDM(survey.grid)
            .distances(survey.X)
            .query("kind == 'map to sample'")["distance"]
            .mean()
        )

    assert mean_gap("regular") < mean_gap("random") < mean_gap("clustered") / 2
