"""Cubist's model text, as arrays that predict and as sentences to read.

Covariate i is named `v{i}` in that text, and its class j `c{j}`.
"""

import re
from typing import Any

import numpy as np
import pandas as pd

from sksoil._core.encoding import Encoding
from sksoil._kernels import rules


def _fields(line: str) -> list[tuple[str, str]]:
    return re.findall(r'(\w+)="(.*?)"(?= |$)', line)


def _as_sampled(cuts: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Move each cut onto the sampled value that it was, before single precision rounded it."""
    for column, values in zip(cuts.T, samples.T, strict=True):
        known, finite = np.unique(values[~np.isnan(values)]), np.isfinite(column)
        column[finite] = known[np.searchsorted((known[:-1] + known[1:]) / 2, column[finite])]
    return cuts


class RuleSet:
    """The rules of all committees, laid out for `rules.apply_rules`."""

    def __init__(self, text: str, n_classes: np.ndarray) -> None:
        lines = iter(text.splitlines()[1:])
        self.settings = {name: float(value) for name, value in _fields(next(lines))}
        self.settings.pop("maxd", None)  # a random estimate, which `SimilarSamples` replaces
        self.n_classes, self.first_class = n_classes, np.cumsum(n_classes) - n_classes
        self.typical, self.scales = np.zeros(len(n_classes), np.float32), np.zeros(len(n_classes))
        while "entries" not in (found := dict(_fields(next(lines)))):
            if found.get("att", "").startswith("v"):
                self._read_covariate(int(found["att"][1:]), found)
        parsed, ends = [], []
        for _ in range(int(found["entries"])):
            parsed += [self._read_rule(lines) for _ in range(int(_fields(next(lines))[0][1]))]
            ends.append(len(parsed))
        self.committee_ends = np.array(ends)
        self.lowest, self.highest, self.allowed, self.slopes, self.limits, self.covers = map(
            np.array, zip(*parsed, strict=True)
        )

    def _read_covariate(self, i: int, found: dict[str, str]) -> None:
        if self.n_classes[i]:
            self.typical[i], self.scales[i] = int(found["mode"][1:]), 2 / self.n_classes[i]
        else:
            self.typical[i] = float(found["mean"])
            self.scales[i] = 1 / (float(5 * np.float32(found["sd"])) or np.inf)

    def _read_rule(self, lines: Any) -> tuple:
        head, width = dict(_fields(next(lines))), len(self.n_classes)
        lowest, highest = np.full(width, -np.inf, np.float32), np.full(width, np.inf, np.float32)
        allowed, slopes = np.ones(self.n_classes.sum(), dtype=bool), np.zeros(width + 1)
        for _ in range(int(head["conds"])):
            condition = dict(_fields(next(lines)))
            i = int(condition["att"][1:])
            if self.n_classes[i]:
                members = re.findall(r"\d+", condition.get("elts", condition.get("val", "")))
                span = slice(self.first_class[i], self.first_class[i] + self.n_classes[i])
                allowed[span] &= np.isin(np.arange(self.n_classes[i]), list(map(int, members)))
                lowest[i] = np.nan
            elif condition["result"] == "<=":
                highest[i] = min(highest[i], float(condition["cut"]))
            else:
                lowest[i] = max(lowest[i], float(condition["cut"]))
        i = width
        for name, value in _fields(next(lines)):
            if name == "att":
                i = int(value[1:])
            else:
                slopes[i] = float(value)
        # A rule may pass the range of its samples by a margin, but keeps their sign.
        low, high = float(head["loval"]), float(head["hival"])
        margin = self.settings["extrap"] * (high - low)
        limits = (
            max(low - margin, 0 if low >= 0 else -np.inf),
            min(high + margin, 0 if high <= 0 else np.inf),
        )
        return lowest, highest, allowed, slopes, np.array(limits, dtype=float), int(head["cover"])

    def filled(self, coded: np.ndarray) -> np.ndarray:
        """Lay rows out for the kernels, with the mean or the commonest class in each gap."""
        values = np.array(coded.T, np.float32, order="C")
        np.copyto(values, self.typical[:, None], where=np.isnan(values))
        return values

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return rules.apply_rules(
            values,
            self.lowest,
            self.highest,
            self.allowed,
            self.first_class,
            self.slopes,
            self.limits,
            self.committee_ends,
            self.settings["globalmean"],
        )

    def usage(self, names: list[Any]) -> pd.DataFrame:
        """Return the share of the rules' samples for which each covariate is used."""
        tested = (self.lowest != -np.inf) | (self.highest != np.inf)
        used = {"conditions": tested, "models": self.slopes[:, :-1] != 0}
        shares = {kind: self.covers @ flags / self.covers.sum() for kind, flags in used.items()}
        return pd.DataFrame(shares, names)

    def table(
        self,
        encoding: Encoding,
        samples: np.ndarray,
        origins: np.ndarray,
        scales: np.ndarray,
        factor: float,
    ) -> pd.DataFrame:
        """Spell out each rule with the user's names, and in the units of the coded `samples`."""
        lowest = _as_sampled(origins + scales * self.lowest, samples)
        highest = _as_sampled(origins + scales * self.highest, samples)
        rows = []
        for rule, slopes in enumerate(self.slopes / np.r_[scales, 1] / factor):
            tests, model = [], f"{slopes[-1] - slopes[:-1] @ origins:.9g}"
            for i, (name, levels) in enumerate(encoding.levels.items()):
                low, high = lowest[rule, i], highest[rule, i]
                if levels is not None and np.isnan(low):
                    members = self.allowed[rule, self.first_class[i] :][: self.n_classes[i]]
                    tests.append(f"{name} in {levels.sampled[members].tolist()}")
                if low > -np.inf:
                    tests.append(f"{name} > {low:.9g}")
                if high < np.inf:
                    tests.append(f"{name} <= {high:.9g}")
                if slopes[i]:
                    model += f" {'-' if slopes[i] < 0 else '+'} {abs(slopes[i]):.7g} * {name}"
            committee = np.searchsorted(self.committee_ends, rule, "right") + 1
            rows.append((committee, " and ".join(tests) or "always", model, self.covers[rule]))
        return pd.DataFrame(rows, columns=["committee", "condition", "model", "n_samples"])


class SimilarSamples:
    """Corrects the rules' estimates by their errors at the most similar samples."""

    def __init__(self, rule_set: RuleSet, values: np.ndarray, y: np.ndarray, k: int) -> None:
        self.measure, self.k = (rule_set.scales, rule_set.n_classes), k
        self.bounds = rule_set.settings["floor"], rule_set.settings["ceiling"]
        splits = np.zeros(len(y) * max(rule_set.n_classes.max(), 2), rules.SPLIT)
        order, count = rules.search_order(values, *self.measure, splits)
        self.splits, self.values = splits[:count].copy(), values.take(order, axis=1)
        self.errors = y[order] - rule_set(self.values)
        self.max_distance = round(rules.mean_distance(values, *self.measure), 1)

    def correct(self, values: np.ndarray, estimates: np.ndarray) -> None:
        """Change the estimates in place."""
        rules.correct_by_neighbours(
            values,
            estimates,
            self.values,
            self.errors,
            *self.measure,
            self.splits,
            self.k,
            int(self.max_distance * rules.STEPS),
            *self.bounds,
        )
