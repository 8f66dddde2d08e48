"""Chances of treatment that can be divided by, and the rows that have no counterpart."""

from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn.isotonic import IsotonicRegression

from augmented_dml._core.averages import NAMES, Estimand
from augmented_dml._core.data import Array, Data

# A row's chance of being in an arm is held above that arm's share of the rows, over this.
RARER = 50
# Overlap fails where the other arm is next to absent from over this share of the rows described.
SHARE = 0.05
_FEWEST = 20


def calibrated(data: Data, score: Array) -> Array:
    """The share treated among the rows with a like score, by isotonic regression.

    A flexible learner's own chances are too extreme in places, which inverse weights magnify.
    These are shares that the data show, so no weight exceeds the number of rows behind it.
    """
    return IsotonicRegression(out_of_bounds="clip").fit(score, data.t[:, 0], data.w).predict(score)


def limits(data: Data) -> tuple[float, float]:
    """The least and the greatest chance of treatment that a weight may rest on."""
    share = float(data.mean(data.t[:, 0]))
    return share / RARER, 1 - (1 - share) / RARER


def bounded(estimand: Estimand, data: Data, e: Array) -> Array:
    """The chances within their limits. The effect on the treated never divides by e."""
    low, high = limits(data)
    return e.clip(low if estimand == "ate" else 0.0, high)


class Gap(NamedTuple):
    """Rows that an estimand describes, and that have no counterpart in one arm.

    It is fatal if the absence is beyond chance. ``control`` is one that singles the rows out.
    """

    is_fatal: bool
    share: float
    rows: int
    arm: str
    control: str

    def __str__(self) -> str:
        which = f", at one end of {self.control}," * bool(self.control)
        rows = f"{self.rows:,} rows ({self.share:.0%}){which}"
        return f"{rows} have next to no {self.arm} rows like them"


def gaps(estimand: Estimand, data: Data, score: Array) -> list[Gap]:
    """The worst gap in each arm that the estimand needs, within any segment.

    Gaps are sought along the predicted chance of treatment, and along each control, since a
    rule of eligibility may escape the user's model.
    """
    assert data.layout is not None
    t, (x, names) = data.t[:, 0], data.layout.encoded(data.x)
    segments = [np.ones(len(t), bool)] if data.basis is None else [*(data.basis.T > 0)]
    described = t if estimand == "att" else np.ones(len(t))
    arms = [("untreated", 1 - t, -1), *[("treated", t, 1)] * (estimand == "ate")]
    found: dict[str, Gap] = {}
    for (name, values), s in product([("", score), *zip(names, x.T, strict=True)], segments):
        codes = np.unique(values[s], return_inverse=True)[1]
        for arm, in_arm, side in arms:
            parts = described[s], (data.w * described)[s], (data.w * in_arm)[s], data.w[s], s[s]
            by_value = np.array([np.bincount(codes, part) for part in parts])
            for direction in (1, -1) if name else (side,):
                tail = _tail(by_value[:, ::direction].cumsum(axis=1), float(data.mean(in_arm)))
                if tail and (tail[0] or not name):
                    gap = Gap(*tail, arm, name)
                    found[arm] = max(found.get(arm, gap), gap)
    return [*found.values()]


def _tail(sums: Array, rate: float) -> tuple[bool, float, int] | None:
    """The longest tail that all but lacks an arm: if that is beyond chance, its share, its rows.

    A tail with the share q of the rows described must have under min(q, 0.2) / 5 of the arm's
    overall ``rate``: the longer it is, the more stray rows a learner's errors put in it. That is
    beyond chance if its upper bound is too, or if as many rows just beside it hold far more.
    """
    rows, described, found, weight, count = sums
    shares, seen = described / max(described[-1], 1e-300), found / weight.clip(min=1e-300)
    # About the upper 99% bound of a Poisson count.
    at_most = seen + (2.3 * np.sqrt(seen * count) + 4.6) / count
    is_large, bar = (shares > SHARE) & (rows >= _FEWEST), rate * shares.clip(max=0.2) / 5
    inside = seen * count
    beside = np.interp(2 * count, count, inside) - inside
    is_sure = (at_most < bar) | (beside >= 25 + 10 * inside)
    for is_fatal, is_shown in ((True, is_sure), (False, True)):
        if len(ends := np.flatnonzero(is_large & is_shown & (seen < bar))):
            return is_fatal, float(shares[ends[-1]]), int(rows[ends[-1]])
    return None


def unidentified(estimand: Estimand, data: Data, score: Array) -> str | None:
    """Why the data cannot tell this average, and which they can; None if they can tell it."""
    fatal = [str(gap) for gap in gaps(estimand, data, score) if gap.is_fatal]
    if not fatal:
        return None
    other: Estimand = "weighted" if any(g.is_fatal for g in gaps("att", data, score)) else "att"
    return (
        f"The effect's {NAMES[estimand]} is not identified: {', and '.join(fatal)}. Its "
        f"{NAMES[other]} is: use estimand={other!r}. Or describe only the rows with overlap, by "
        "trim=0.1."
    )
