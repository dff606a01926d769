"""The report's sentences and tables."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from sksoil._core.percent import is_percent
from sksoil._report.study import OURS, Study, Target
from sksoil.model_selection import KNNDM

_SCORES = {
    "rmse": "RMSE",
    "mae": "MAE",
    "me": "Mean error",
    "r2": "R²",
    "concordance": "Concordance",
    "picp": "Interval coverage",
    "interval_width": "Interval width",
    "accuracy": "Accuracy",
    "kappa": "Kappa",
}
_IN_UNIT = ("rmse", "mae", "me", "interval_width")
_FIFTHS = {"prediction": "Prediction", "distance": "Distance"}


def number(value: Any) -> str:
    """Write a number with about three digits, and anything else as it is."""
    if isinstance(value, int | np.integer):
        return f"{value:,}"
    if not isinstance(value, float | np.floating):
        return str(value)
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(float(value)) >= 99.95 or not value else f"{value:#.3g}"


def with_unit(name: str, unit: str) -> str:
    """Label a quantity, as in "clay (%)"."""
    return f"{name} ({unit})" if unit else name


def length_unit(crs: Any) -> str:
    """Name the unit of distances between coordinates."""
    if not crs:
        return "map units"
    return "m" if crs.is_geographic else crs.axis_info[0].unit_name.replace("metre", "m")


def verdict(study: Study, unit: str, length: str, applicable: float | None) -> list[str]:
    """Say how good the map is: in two sentences per target, and one on where they hold."""
    if study.frozen:
        return _verdict_if_frozen(applicable)
    sentences = []
    for target in study.targets:
        if study.classes is not None:
            sentences += _about_classes(target)
        else:
            sentences.append(_about_errors(target, unit))
            sentences.append(_about_intervals(study, target, unit, length))
    if applicable is None:
        return [*sentences, "These figures hold only where the land resembles the sampled places."]
    share = np.floor(100 * applicable)
    where = f"These figures apply to the {share:.0f}% of the map that resembles the sampled places"
    return [*sentences, where + ("; elsewhere the error may be larger." if share < 100 else ".")]


def _verdict_if_frozen(applicable: float | None) -> list[str]:
    sentences = [
        "This report cannot say how good the map is, because the model, or a part of it, is frozen "
        "and may have been fitted to these very samples.",
        "The scores below only show its agreement with them; the map's error may be far larger.",
    ]
    if applicable is not None:
        sentences.append(
            f"{np.floor(100 * applicable):.0f}% of the map resembles the sampled places."
        )
    return sentences


def _opening(target: Target) -> str:
    return f"At samples that it had not seen, the map of {target.name}"


def _difference(value: float, unit: str) -> str:
    return f"{number(value)} {'percentage points' if is_percent(unit) else unit}".strip()


def _about_classes(target: Target) -> list[str]:
    ours, guess = target.evaluation.summary["accuracy"]
    return [
        f"{_opening(target)} was right {ours:.0%} of the time.",
        f"Always guessing the commonest class was right {guess:.0%} of the time.",
    ]


def _about_errors(target: Target, unit: str) -> str:
    scores = target.evaluation.summary.loc[OURS]
    worth = "did hardly better than their average, or worse"
    if scores["r2"] >= 0.05:
        worth = f"explained {scores['r2']:.0%} of their variation"
    return (
        f"{_opening(target)} was typically off by {_difference(scores['rmse'], unit)}, and {worth}."
    )


def _about_intervals(study: Study, target: Target, unit: str, length: str) -> str:
    if not study.has_limits:
        return "It has no intervals, so it cannot say where it is more wrong than elsewhere."
    scores = target.evaluation.summary.loc[OURS]
    asked = study.coverage
    width = _difference(scores["interval_width"], unit)
    tolerance = max(0.03, 2 * np.sqrt(asked * (1 - asked) / len(target.y)))
    if not study.validates_limits:
        return _about_unvalidated(study, scores["picp"], tolerance)
    judgement = "about as they should"
    if scores["picp"] < asked - tolerance:
        judgement = "so they are too narrow"
    elif scores["picp"] > asked + tolerance:
        judgement = "so they are cautious"
    if study.n_censored and scores["picp"] >= asked - tolerance:  # it is only an upper bound
        judgement = f"giving {study.n_censored:,} non-detects the benefit of the doubt"
    if failures := _failures(target, unit, length):
        link = "above all" if scores["picp"] < asked - tolerance else "but they are too narrow"
        judgement += f", {link} {' and '.join(failures)}"
    return (
        f"Its {asked:.0%} intervals were {width} wide on average and held {scores['picp']:.0%} "
        f"of those samples, {judgement}."
    )


def _about_unvalidated(study: Study, held: float, tolerance: float) -> str:
    warning = ""
    if held < study.coverage - tolerance:
        warning = f"; they held only {held:.0%} of those samples, so they are probably too narrow"
    return (
        f"Its {study.coverage:.0%} limits are model-based and could not be validated, as that "
        f"takes {study.n_to_validate:,} sampled locations and there are {study.n_locations:,}"
        f"{warning}."
    )


def _failures(target: Target, unit: str, length: str) -> list[str]:
    """Say where the intervals are too narrow. Fifths that follow each other are named as one."""
    phrases = []
    for by, fifths in target.local_coverage.groupby("by", sort=False):
        fails = fifths["too_narrow"]
        if fails.all():  # then the overall coverage says it all
            continue
        for _, run in fifths[fails].groupby((~fails).cumsum()):
            smallest, largest = number(run["smallest"].min()), number(run["largest"].max())
            span = f"{smallest} to {largest}"
            if run.index[-1] == fifths.index[-1]:
                span = f"at least {smallest}"
            elif run.index[0] == fifths.index[0]:
                span = f"at most {largest}"
            place = f"the prediction is {span} {unit}".strip()
            if by == "distance":
                place = f"the nearest sample is {span} {length} away"
            held = np.average(run["picp"], weights=run["n"])
            phrases.append(f"where {place} ({held:.0%} held)")
    return phrases


def local_coverage_tables(target: Target, unit: str, length: str) -> dict[str, pd.DataFrame]:
    """Return the coverage in each fifth, by the name of what orders the fifths."""
    tables = {}
    for by, fifths in target.local_coverage.groupby("by", sort=False):
        spans = fifths["smallest"].map(number) + " to " + fifths["largest"].map(number)
        marks = np.where(fifths["too_narrow"], ", too narrow", "")
        columns = {
            "Samples": fifths["n"],
            "Coverage": fifths["picp"].map("{:.0%}".format) + marks,
            with_unit("Width", unit): fifths["interval_width"],
        }
        name = with_unit(_FIFTHS[str(by)], length if by == "distance" else unit)
        tables[name] = pd.DataFrame(columns).set_axis(spans)
    return tables


def about_folds(study: Study, length: str) -> str:
    """Say how the folds were made, and whether they are as hard as the map."""
    text = f"The samples were split into {len(study.splits)} folds, and each fold was predicted "
    text += "by a model fitted without it. "
    if study.knndm is None:
        return (
            text + "The samples have no coordinates, so the folds could not be matched to the map."
        )
    if isinstance(study.cv, KNNDM):
        text += (
            "The folds were chosen (by kNNDM) so that a held-out sample is about as far from the "
            "remaining samples as a cell of the map is from all of them. "
        )
    means = study.distances.groupby("kind")["distance"].mean()
    to_map, tested = means["map to sample"], means["test to train"]
    judgement = "a fair test of the map"
    if tested < to_map / 1.5:
        judgement = "an easier task than the map, whose true error is probably larger"
    elif tested > 1.5 * to_map:
        judgement = "a harder task than the map, whose true error is probably smaller"
    return text + (
        f"The mean distance to the nearest sample is {number(to_map)} {length} for the map and "
        f"{number(tested)} {length} in the folds, which makes them {judgement}."
    )


def score_table(target: Target, unit: str) -> pd.DataFrame:
    """Return the main scores, a row per model."""
    table = target.evaluation.summary.filter(list(_SCORES))
    for name in table.filter(["r2", "concordance", "accuracy", "kappa"]):
        table[name] = table[name].map("{:z.2f}".format, na_action="ignore")
    if "picp" in table:
        table["picp"] = table["picp"].map("{:.0%}".format, na_action="ignore")
    return table.rename(
        columns=lambda name: with_unit(_SCORES[name], unit if name in _IN_UNIT else "")
    )


def statistics(y: np.ndarray, mapped: np.ndarray) -> pd.DataFrame:
    """Describe the values of the samples and of the map."""

    def of(values: pd.Series) -> dict[str, float]:
        return {
            "Minimum": values.min(),
            "Lower quartile": values.quantile(0.25),
            "Median": values.median(),
            "Upper quartile": values.quantile(0.75),
            "Maximum": values.max(),
            "Mean": values.mean(),
            "Standard deviation": values.std(),
            "Skewness": values.skew(),
            "Excess kurtosis": values.kurt(),
        }

    return pd.DataFrame({"Samples": of(pd.Series(y)), "Map": of(pd.Series(mapped, dtype=float))})


def class_shares(y: np.ndarray, mapped: np.ndarray) -> pd.DataFrame:
    """Give each class's percentage of the samples and of the map."""
    counts = pd.DataFrame(
        {"Samples (%)": pd.Series(y).value_counts(), "Map (%)": pd.Series(mapped).value_counts()}
    )
    return 100 * counts.fillna(0) / counts.sum()


def normality(y: np.ndarray) -> str:
    """Say whether the samples could be normally distributed."""
    name, test = "Shapiro-Wilk", stats.shapiro
    if len(y) > 5000:  # where that test's p is not accurate
        name, test = "D'Agostino-Pearson", stats.normaltest
    p = test(y).pvalue
    finding = "are not normally distributed" if p < 0.05 else "could be normally distributed"
    evidence = "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
    return f"The samples {finding} ({name} test, {evidence})."


def components(numbers: pd.DataFrame) -> pd.DataFrame | None:
    """Describe the leading principal components of the standardised covariates."""
    if numbers.shape[1] < 2:
        return None
    standard = ((numbers - numbers.mean()) / numbers.std()).fillna(0).to_numpy()
    variances, axes = (part[..., ::-1] for part in np.linalg.eigh(standard.T @ standard))
    shares = variances / variances.sum()
    n_leading = int(np.searchsorted(shares.cumsum(), 0.9)) + 1
    rows = {}
    for i in range(min(n_leading, 8)):
        main = np.argsort(-np.abs(axes[:, i]))[:3]
        loadings = axes[main, i] * np.sign(axes[main[0], i])
        rows[f"PC{i + 1}"] = {
            "Variance": f"{shares[i]:.0%}",
            "Cumulative": f"{shares[: i + 1].sum():.0%}",
            "Largest loadings": ", ".join(
                f"{n} {v:+.2f}" for n, v in zip(numbers.columns[main], loadings, strict=True)
            ),
        }
    return pd.DataFrame(rows).T
