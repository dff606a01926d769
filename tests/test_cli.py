import shutil
import subprocess
import sys
from functools import partial

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from click.testing import CliRunner

import sksoil
from sksoil._core.percent import is_percent
from sksoil._presets import MODELS
from sksoil.cli import main
from sksoil.datasets import make_landscape


@pytest.fixture
def run(covariate_folder, tmp_path):
    def invoke(samples, *options):
        samples.to_csv(tmp_path / "samples.csv", index=False)
        arguments = [
            tmp_path / "samples.csv",
            covariate_folder,
            "--out",
            tmp_path / "out",
            "--jobs",
            1,
        ]
        return CliRunner().invoke(
            main, ["map", *map(str, [*arguments, *options])], catch_exceptions=False
        )

    return invoke


def test_help_loads_no_numerical_library():
    code = "import sys, sksoil.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "pandas", "sklearn"} & set(loaded)


def test_map(run, landscape, tmp_path):
    samples = landscape.X[["x", "y"]].assign(carbon=np.exp(landscape.y - 10), twin=landscape.y)
    samples.loc[0, "carbon"], samples.loc[1, "x"], samples.loc[2, "y"] = np.nan, np.nan, 0
    samples.loc[3, "carbon"] = -9999
    result = run(samples, "--target", "Carbon", "--folds", 2)
    assert result.exit_code == 0
    assert "Using 146 of 150 samples and 4 covariates" in result.output

    out = tmp_path / "out"
    assert pd.read_csv(out / "dropped.csv")[["line", "reason"]].to_numpy().tolist() == [
        [2, "no target value"],
        [3, "no coordinates"],
        [4, "no value in any layer"],
        [5, "no target value"],
    ]
    held_out, scores = (
        pd.read_csv(out / "held_out.csv"),
        pd.read_csv(out / "scores.csv", index_col=0),
    )
    np.testing.assert_allclose(held_out["observed"], samples["carbon"][held_out["line"] - 2])
    errors = held_out["prediction"] - held_out["observed"]
    assert scores.loc["rmse", "value"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    mapped = sksoil.extract(out / "map.tif", landscape.grid)
    assert mapped["lower"].min() >= 0
    assert np.corrcoef(mapped["prediction"], np.exp(landscape.truth))[0, 1] > 0.5
    assert (out / "map.png").read_bytes().startswith(b"\x89PNG")
    assert "Add --overwrite" in run(samples, "--target", "carbon").output


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.rename(columns={"x": "s1", "y": "s2"}), "with --coords EAST NORTH"),
        (lambda t: t.rename(columns={"x": "y", "y": "x"}), "axes swapped"),
        (lambda t: t.rename(columns={"om": "soc"}), "needs one column named 'om'"),
        (lambda t: t.assign(om="high"), "must hold numbers; got 'high'"),
        (lambda t: t[:12], "15 sampled locations; got 12. Add samples at 3 or more"),
    ],
)
def test_bad_input_gets_one_line_and_no_files(run, landscape, tmp_path, change, message):
    result = run(change(landscape.X.assign(om=landscape.y)), "--target", "om")
    assert result.exit_code == 1
    assert message in result.output.splitlines()[-1]
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize("name", sorted(set(MODELS) - {"soil", "cnn", "tabpfn"}))
def test_each_model_name_maps_the_truth_away_from_the_samples(name):
    survey = make_landscape(300, random_state=0)

    def with_classes(table):
        side = pd.Categorical(np.where(table["covariate_1"] > 0, "high", "low"))
        return table.assign(side=side)

    model = MODELS[name]().fit(with_classes(survey.X), survey.y)
    away = np.setdiff1d(np.arange(0, len(survey.grid), 7), survey.sampled_cells)
    score = model.score(with_classes(survey.grid.iloc[away]), survey.truth[away])
    assert score > (0.3 if name == "pcr" else 0.5)  # which is linear, and knows no locations


def test_map_survey_prints_nothing_and_returns_what_it_wrote(landscape, tmp_path, capsys):
    samples = landscape.X[["x", "y"]].assign(om=landscape.y)
    samples.loc[4, "om"] = np.nan
    job = partial(sksoil.map_survey, samples, landscape.rasters, "om", tmp_path, folds=2, n_jobs=1)
    result = job(model=sksoil.UniversalKriging())
    assert capsys.readouterr() == ("", "")
    assert set(result.paths.values()) == set(tmp_path.iterdir())
    assert result.dropped["line"].tolist() == [5]
    written = pd.read_csv(result.paths["scores.csv"], index_col="metric")["value"]
    assert result.scores.loc["this map", "rmse"] == pytest.approx(written["rmse"])
    mapped = sksoil.extract(result.paths["map.tif"], landscape.grid)["prediction"]
    np.testing.assert_allclose(mapped, result.models["om"].predict(landscape.grid), rtol=1e-4)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        job()


def test_terrain_and_zones(run, landscape, write_raster, tmp_path):
    dem = write_raster("dem.tif", 100 + 20 * landscape.rasters["covariate_1"].to_numpy())
    farm = shapely.box(500_300, 5_599_100, 500_900, 5_599_700)
    geopandas.GeoDataFrame({"farm": ["=1+1"]}, geometry=[farm], crs=landscape.crs).to_file(
        tmp_path / "farms.gpkg"
    )
    options = [
        "--dem",
        dem,
        "--zones",
        tmp_path / "farms.gpkg",
        "--zone-name",
        "farm",
        "--folds",
        2,
    ]
    result = run(landscape.X.assign(om=landscape.y), "--target", "om", "--model", "pcr", *options)
    assert "16 covariates" in result.output
    zones, mapped = (
        pd.read_csv(tmp_path / "out" / "zones.csv"),
        sksoil.extract(tmp_path / "out" / "map.tif", landscape.grid),
    )
    assert zones["farm"].item() == "'=1+1"
    inside = shapely.contains_xy(farm, mapped["x"], mapped["y"])
    assert zones["mean"].item() == pytest.approx(mapped["prediction"][inside].mean())

    arguments = ["terrain", str(dem), "--out", str(tmp_path / "terrain"), "--metrics", "slope, twi"]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    written = sksoil.extract(tmp_path / "terrain", landscape.X)
    pd.testing.assert_frame_equal(
        written, sksoil.extract(sksoil.terrain(dem, ["slope", "twi"]), landscape.X)
    )
    assert "--overwrite" in CliRunner().invoke(main, arguments).output


def test_the_report_in_a_browser(run, landscape, tmp_path):
    from playwright.sync_api import sync_playwright

    if (browser := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        pytest.skip("Neither chromium nor google-chrome is installed.")
    name, value = "<script>document.title=1</script>$x^$", "<img src=missing.png>"
    samples = landscape.X[["x", "y"]].assign(**{name: [value, *landscape.y[1:]]})
    assert run(samples, "--target", name, "--unit", "g/kg", "--folds", 2).exit_code == 0
    with sync_playwright() as playwright:
        page, requests = playwright.chromium.launch(executable_path=browser).new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := (tmp_path / "out" / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert page.title() == f"Soil map of {name} (g/kg)"
        assert page.inner_text("#verdict").count(". ") == 2
        assert value in page.inner_text("body")
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 10
        assert min(widths) > 400
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


@pytest.mark.parametrize(("n", "folds"), [(15, 5), (39, 2)])
def test_a_small_survey_is_mapped_and_its_limits_are_called_unvalidated(
    run, landscape, tmp_path, n, folds
):
    samples = landscape.X[["x", "y"]].assign(om=landscape.y)[:n]
    result = run(samples, "--target", "om", "--folds", folds)
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    for text in (result.output, page):
        assert "limits are model-based and could not be validated" in text
        assert "was typically off by" in text
    assert "should fall inside" not in page
    mapped = sksoil.extract(tmp_path / "out" / "map.tif", landscape.X[n:])
    assert sksoil.metrics.picp(landscape.y[n:], mapped[["lower", "upper"]]) > 0.7


@pytest.mark.parametrize(
    ("largest", "bounds", "is_capped"),
    [(100, None, True), (9950, None, True), (101, None, False), (100, (0, 200), False)],
)
def test_a_percentage_is_at_most_100(landscape, tmp_path, largest, bounds, is_capped):
    values = np.minimum(96 + 3 * (landscape.y - landscape.y.mean()), 100)[:60]
    values[values.argmax()] = largest
    samples = landscape.X[["x", "y"]][:60].assign(sand=values)
    options = {"unit": "wt%", "bounds": bounds, "folds": 2, "n_jobs": 1}
    result = sksoil.map_survey(samples, landscape.rasters, "sand", tmp_path, **options)
    upper = sksoil.extract(result.paths["map.tif"], landscape.grid)["upper"]
    assert (upper.max() <= 100) == is_capped
    assert (pd.read_csv(result.paths["held_out.csv"])["upper"].max() <= 100) == is_capped


def test_spellings_of_percent():
    alike = ["%", "Percent", "per cent", "wt%", "wt.-%", "% w/w", "% (v/v)", "% by mass", "g/100 g"]
    assert all(map(is_percent, alike))
    assert not any(map(is_percent, ["", "g/kg", "%/year", "% change", "‰", "percentile", "m"]))


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        (["--folds", 2], "Use --folds 5."),
        (["--folds", 30], "Use --folds 5."),
        (["--model", "pcr", "--coverage", 0.95], "Use --coverage 0.9,"),
    ],
)
def test_the_advice_to_a_small_survey_works(run, landscape, options, advice):
    samples = landscape.X[["x", "y"]].assign(om=landscape.y)[:15]
    assert advice in run(samples, "--target", "om", *options).output
    assert run(samples, "--target", "om", *options, *advice[:-1].split()[1:]).exit_code == 0
