"""How alike the treated and the untreated are, before and after weighting."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.averages import Estimand, arm_weights
from augmented_dml._core.data import Array, Data, Indices
from augmented_dml.report.overlap import draw_overlap
from augmented_dml.report.text import Section, joined, number

_SHOWN = 5


class Overlap:
    """The chances of treatment behind an estimate, on its first split, and what they balance."""

    def __init__(self, estimand: Estimand, data: Data, e: Array, rows: Indices, arm: int) -> None:
        self._data, self._e, self._rows, self._pair = data, e[arm], rows, [arm, 0]
        self._before = tuple((data.w * data.arms)[self._pair])
        self._after = tuple(arm_weights(estimand, data, e)[1][self._pair])

    @property
    def chances(self) -> pd.Series:
        """Each row's chance of treatment, by its position in the table."""
        return pd.Series(self._e, self._rows, name="chance", copy=True).sort_index()

    @property
    def effective_rows(self) -> pd.DataFrame:
        """Each arm's ``rows``, and the ``effective`` number (Σw)² / Σw² that its weights leave."""
        repeats, names = self._data.repeats, [self._data.arm_names[arm] for arm in self._pair]
        counts = [int(repeats @ (w > 0)) for w in self._before]
        effective = [w.sum() ** 2 / (w @ (w / repeats)) for w in self._after]
        return pd.DataFrame({"rows": counts, "effective": effective}, names)

    @property
    def balance(self) -> pd.DataFrame:
        """Each control's mean in the two arms, and their gap, before and after weighting.

        Both gaps are in units of √((s₁² + s₀²) / 2) before weighting. Under 0.1 is customary.
        """
        rows = {}
        for name, values in plain_columns(self._data):
            treated, untreated, spread = _compared(values, *self._before)
            after = _compared(values, *self._after)[:2]
            rows[name] = (
                treated,
                untreated,
                (treated - untreated) / spread,
                *after,
                (after[0] - after[1]) / spread,
            )
        names = ["treated", "untreated", "gap"]
        return pd.DataFrame(rows, [*names, *(f"weighted_{name}" for name in names)]).T

    def plot(self, ax: Any = None) -> Any:
        """Draw each arm's chances, before and after weighting, on an axis, and return it.

        Parameters
        ----------
        ax : Axes, optional
            By default, that of a new figure.
        """
        return draw_overlap(self._e, self._before, self._after, ax)

    def __repr__(self) -> str:
        return f"{self.effective_rows.round()}\n\n{self.balance.round(3).to_string()}"


def largest_gaps(overlaps: list[Overlap]) -> Section:
    """The controls in which some arm is furthest from the baseline, for a summary."""
    gaps = pd.concat([each.balance[["gap", "weighted_gap"]].dropna() for each in overlaps])
    table = gaps.groupby(level=0, sort=False).agg(lambda own: max(own, key=abs))
    order = table.abs().rank(ascending=False).min(axis=1).sort_values(kind="stable")
    rows: list[tuple[str, ...]] = [
        (str(name), f"{table.gap[name]:.2f}", f"{table.weighted_gap[name]:.2f}")
        for name in order.index[:_SHOWN]
    ]
    title = "Largest gaps between the arms, in deviations"
    return Section("", "", (title, "Before weighting", "After"), rows)


def contrast_in_words(data: Data, kept: Any, dropped: Any) -> str:
    """A sentence on the controls in which two sets of rows differ most; empty if one is."""
    if not (kept.any() and dropped.any()):
        return ""
    found = {name: _compared(v, data.w * kept, data.w * dropped) for name, v in plain_columns(data)}
    gaps = pd.Series({name: abs(a - b) / spread for name, (a, b, spread) in found.items()})
    phrases = [
        f"{name} ({number(found[name][0], found[name][2])} against "
        f"{number(found[name][1], found[name][2])})"
        for name in gaps.dropna().nlargest(3).index
    ]
    return f" They differ from the dropped most in their mean {joined(phrases)}." if phrases else ""


def plain_columns(data: Data) -> Iterator[tuple[str, Array]]:
    """Each amount, each level of a category, and each pattern of gaps."""
    assert data.layout is not None
    for control in data.layout.controls(data.x):
        if control.levels is None:
            yield str(control.name), control.values
        for code, level in enumerate(control.levels or ()):
            yield f"{control.name}={level}", 1.0 * (control.values == code)
        if np.isnan(control.values).any():
            yield f"{control.name} missing", 1.0 * np.isnan(control.values)


def _compared(values: Array, *weights: Array) -> tuple[float, float, float]:
    """The known values' mean under two sets of weights, and their pooled deviation."""
    known, means, variances = ~np.isnan(values), [], []
    for w in weights:
        shares = w[known] / (w[known].sum() or np.nan)
        means.append(float(shares @ values[known]))
        variances.append(shares @ (values[known] - means[-1]) ** 2)
    return means[0], means[1], float(np.sqrt(np.mean(variances))) or np.nan
