"""Chances of treatment that can be divided by, and the rows that have no counterpart."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.isotonic import IsotonicRegression

from augmented_dml._core.averages import Estimand
from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._core.variance import standard_error

# A row's chance of being in an arm is held above that arm's share of the rows, over this.
RARER = 50
# Overlap fails where the other arm is next to absent from over this share of the rows described.
SHARE = 0.05
_FEWEST = 20
# Rows all but lack an arm if they have under this share of its overall rate.
_SCARCE = 0.04
# As many rows beside those have this many more of the arm, where a gap is sure or possible.
_CLIFF, _SLOPE = 25, 12


def calibrated(data: Data, score: Array) -> Array:
    """The shares untreated and treated among the rows with a like score, by isotonic regression.

    A flexible learner's own chances are too extreme in places, which inverse weights magnify.
    These are shares that the data show, so no weight exceeds the number of rows behind it.
    """
    e = IsotonicRegression(out_of_bounds="clip").fit(score, data.t[:, 0], data.w).predict(score)
    return np.array([1 - e, e])


def limits(estimand: Estimand, data: Data) -> tuple[Array, Array]:
    """The least and the greatest chance of each arm that a weight may rest on, each (arms, 1).

    The effect on the treated never divides by their chance.
    """
    low = data.mean(data.arms.T)[:, None] / RARER
    low[1:] *= estimand != "att"
    return low, 1 - low.sum() + low


def bounded(estimand: Estimand, data: Data, e: Array) -> Array:
    """Each arm's chances within their limits."""
    return e.clip(*limits(estimand, data))


class Gap(NamedTuple):
    """Rows that an estimand describes, and that have next to no counterpart in one arm.

    It is fatal if the absence is beyond doubt. ``control`` is one that singles the rows out.
    """

    is_fatal: bool
    share: float
    rows: int
    arm: str
    control: str

    def __str__(self) -> str:
        which = f", at one end of {self.control}," if self.control else ""
        rows = f"{self.rows:,} rows ({self.share:.0%}){which}"
        return f"{rows} have next to no {self.arm} rows like them"


class Gaps(NamedTuple):
    """The worst gap in each arm that an estimand needs, and which rows are in any gap."""

    worst: list[Gap]
    alone: NDArray[np.bool_]

    @classmethod
    def of(cls, estimand: Estimand, data: Data, score: Array) -> "Gaps":
        """Sought in each segment, along each arm's predicted chance and along each control.

        A rule of eligibility may escape the user's model, but not its own column.
        """
        assert data.layout is not None
        (x, names), n = data.layout.encoded(data.x), len(data.y)
        segments = [slice(None)] if data.basis is None else [*map(np.flatnonzero, data.basis.T)]
        described = data.arms[1] if estimand == "att" else np.ones(n)
        found, alone, w, repeats = dict[str, Gap](), np.zeros(n, bool), data.w, data.repeats
        arms = {
            arm: _Arm(data, arm, [repeats * described, w * described, w * in_arm, w, repeats])
            for arm, in_arm in enumerate(data.arms[: 1 if estimand == "att" else None])
        }
        columns = [*zip(names, x.T, strict=True)]
        lines = [("", score[arm], [arm]) for arm in arms]
        lines += [(*column, [*arms]) for column in (*columns, *_lone_codes(columns, data))]
        for (name, values, some), segment in product(lines, segments):
            order = np.arange(n)[segment][np.argsort(values[segment])]
            for arm, rows in product(some, (order, order[::-1]) if name else (order,)):
                if tail := arms[arm].tail(rows, values, name):
                    gap, end = tail
                    found[gap.arm] = max(found.get(gap.arm, gap), gap)
                    alone[rows[:end]] = True
        return cls([found[name] for name in data.arm_names if name in found], alone)

    @property
    def fatal(self) -> list[Gap]:
        """Those under which the effect is not identified."""
        return [gap for gap in self.worst if gap.is_fatal]


def _lone_codes(columns: list[tuple[str, Array]], data: Data) -> Iterator[tuple[str, Array]]:
    """An indicator of each inner value of a control that all but lacks an arm, as a site may."""
    arms = data.arms * data.repeats
    overall = arms.sum(axis=1, keepdims=True) / arms.sum()
    for name, values in columns:
        levels = np.unique(values)
        if len(levels) + _FEWEST - 1 > arms.sum():
            continue
        codes = np.searchsorted(levels, values)
        counts = np.array([np.bincount(codes, arm) for arm in arms])
        totals = counts.sum(axis=0)
        is_lone = (totals >= _FEWEST) & (counts < _SCARCE * overall * totals).any(axis=0)
        for code in np.flatnonzero(is_lone[1:-1]) + 1:
            yield f"{name}={levels[code]:g}", 1.0 * (codes == code)


class _Arm:
    """Looks for an arm's absence.

    The ``parts`` are each row's count and weight if it is described, its weight if it is in the
    arm, its weight and its count.
    """

    def __init__(self, data: Data, arm: int, parts: list[Array]) -> None:
        self.name, self.parts = data.arm_names[arm], parts
        self.rate = float(data.mean(data.arms[arm]))
        self.surplus = parts[2] - _SCARCE * self.rate * parts[3]
        # Where clusters share their treatment, several rows are worth one draw of it.
        centred = data.arms[arm] - np.average(data.arms[arm], weights=data.repeats)
        clustered = (
            0 if data.clusters is None else standard_error(centred * parts[4], data.clusters)
        )
        self.worth = min(parts[4] @ centred**2 / clustered**2, 1) if clustered else 1.0

    def tail(self, order: Indices, values: Array, control: str) -> tuple[Gap, int] | None:
        """The longest run of first rows that all but lacks the arm, and its length.

        One with the share q of the rows described is empty if it has under min(q, 0.2) / 5 of the
        arm's overall rate: the longer it is, the more stray rows a learner's errors put in it. A
        shorter one counts if it ends in a cliff, with far more of the arm in as many next rows.
        """
        scarce = np.flatnonzero(self.surplus[order].cumsum() < 0)
        if not len(scarce) or self.parts[4][order[: scarce[-1] + 1]].sum() < _SLOPE:
            return None
        ends = np.flatnonzero(np.diff(values[order], append=np.nan) != 0)
        rows, described, found, weight, count = (part[order].cumsum()[ends] for part in self.parts)
        shares, seen = described / max(described[-1], 1e-300), found / weight.clip(min=1e-300)
        count, rate = count * self.worth, self.rate
        inside, bar = seen * count, rate * shares.clip(max=0.2) / 5
        # About the upper 99% bound of a Poisson count.
        at_most = seen + (2.3 * np.sqrt(inside) + 4.6) / count
        cliff = np.interp(2 * count, count, inside) - 11 * inside
        is_empty = (shares > SHARE) & (rows >= _FEWEST) & (count >= _FEWEST) & (seen < bar)
        is_fatal = is_empty & ((at_most < bar) | (cliff >= _CLIFF))
        is_fatal |= (cliff >= _CLIFF) & (at_most < _SCARCE * rate)
        is_weak = is_empty & (not control)
        is_weak |= (cliff >= _SLOPE) & (seen < _SCARCE * rate) & (rows > 0)
        for level, is_gap in ((True, is_fatal), (False, is_weak)):
            for end in np.flatnonzero(is_gap)[-1:]:
                return Gap(level, shares[end], int(rows[end]), self.name, control), ends[end] + 1
        return None
