"""What follows from a dose's fit: its curve, and its elasticity."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.averages import beside, scatter
from augmented_dml._core.data import Array
from augmented_dml._core.effects import Effects
from augmented_dml._core.variance import one_by_one
from augmented_dml._estimands.doses import DoseFit
from augmented_dml._estimate.derived import not_positive, relative, retold
from augmented_dml._estimate.fits import Fits
from augmented_dml._estimate.labels import Labels
from augmented_dml._result import Result, Text
from augmented_dml._tables.limits import check_effects
from augmented_dml.errors import DeclinedError, InputError
from augmented_dml.report.column import models_note
from augmented_dml.report.text import Section, joined

# The default is each dose seen, if there are no more than so many, or else so many evenly apart.
_GRID = 15
_ENDS = 0.02, 0.98


class Curve(Result):
    """The mean outcome at each dose. A dose that is withheld has NaN, and a note says why."""

    _KEPT = (*Result._KEPT, "_labels")

    def __init__(self, effects: Effects, labels: Labels, text: Text) -> None:
        super().__init__(effects, labels.index, text)
        self._labels = labels

    def _at_once(self) -> list[Section]:
        return []

    def plot(self, ax: Any = None) -> Any:
        """Draw the curve with its pointwise and joint 95% bands, and return the axis.

        Parameters
        ----------
        ax : Axes, optional
            By default, that of a new figure. Several outcomes share out its place.
        """
        from augmented_dml.report.curves import draw_doses

        labels, band = self._labels, self.confint(joint=True).add_prefix("joint_")
        places = pd.MultiIndex.from_product(
            [labels.outcomes, labels.terms, labels.segments or [""]]
        )
        table = self.to_frame().join(band).set_axis(places).rename_axis(["outcome", "t", "group"])
        return draw_doses(table.reset_index(), str(labels.name), ax)


def default_doses(t: Array) -> Array:
    """Where a curve is taken unasked."""
    if len(levels := np.unique(t)) <= _GRID:
        short = levels.astype(np.float32)
        return short.astype(str).astype(float) if (short == levels).all() else levels
    low, high = np.quantile(t, _ENDS, method="nearest")
    even = np.linspace(low, high, _GRID)
    # Round numbers read better, and a count's are whole.
    digits = 1 - int(np.floor(np.log10(even[1] - even[0] or np.ptp(t))))
    digits = min(digits, 0) if not (levels % 1).any() else digits
    return np.unique(even.round(digits).clip(levels[0], levels[-1]))


def curve(fits: list[DoseFit], at: Any, labels: Labels, text: Text) -> Curve:
    """From each outcome's fit."""
    first, name = fits[0], labels.terms[0]
    try:
        doses = default_doses(first.dose.t) if at is None else np.array(at, dtype=float, ndmin=1)
    except (TypeError, ValueError):
        doses = np.empty(0)
    if doses.ndim > 1 or not (0 < len(doses) == len(np.unique(doses)) and np.isfinite(doses).all()):
        raise InputError(f"at must be a list of different doses, not {at!r:.60}.")
    check_effects(len(first.dose.t), len(doses) * len(text.terms))
    own = labels.of([int(v) if v == int(v) else v for v in doses.tolist()], name)
    # A dose of 0.59 may have been stored in single precision.
    levels = np.unique(first.dose.t)
    nearest = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, doses)]
    doses = np.where(nearest == doses.astype(np.float32), nearest, doses)
    support = first.support(doses)
    shares, are_seen, is_kept = (part.ravel() for part in (*support, support.is_enough))
    reasons = [
        f"{row} is withheld: "
        + (
            f"only {int(100 * share)}% of the rows could have had it."
            if is_seen
            else "it lies outside the doses seen, or too few rows had one near it."
        )
        for row, share, is_seen, kept in zip(own.rows, shares, are_seen, is_kept, strict=True)
        if not kept
    ]
    if len(reasons) == len(shares):
        raise DeclinedError(f"No dose has support. {' '.join(reasons[:3])}")
    effects = Effects.stack([fit.curve(doses) for fit in fits])
    outcomes = joined([*map(str, labels.outcomes)])
    words = retold(
        text,
        own,
        f"Mean {outcomes} at each {name}",
        "mean at each dose",
        f"This estimates the mean {outcomes} had every row received each {name}. It is causal if "
        "the controls hold every confounder, and nothing that the dose affects.",
    )
    details: dict[str, str | int] = {**words.details, "Score": "AIPW", "Splits": 1}
    words = replace(words, details=details, models=[models_note(*first.models)])
    words = replace(words, notes=[*text.notes, *reasons], null=None, quantity="mean of")
    return Curve(effects.withheld(np.tile(is_kept, len(fits))), own, words)


def at_the_means(fits: Fits) -> Effects:
    """Each slope, then the mean dose of its rows, then their mean outcome."""
    parts: list[list[Effects]] = [[], []]
    for each in fits.outcomes:
        data = each.first.data
        shares = (weights := data.interact(data.w[:, None])) / weights.sum(axis=0)
        for found, values in zip(parts, (data.t[:, 0], data.y), strict=True):
            influence = one_by_one(data, beside([scatter(data, values, shares)]))
            found.append(Effects.of(values @ shares, influence, data.clusters))
    return Effects.stack([fits.effects, *parts[0], *parts[1]])


def elasticity(all_three: Effects, labels: Labels, text: Text) -> Result:
    """The slope times the mean dose, over the mean outcome."""
    slope, dose, _ = np.split(all_three.theta, 3)
    picks, name = np.split(np.eye(3 * len(slope)), 3), labels.terms[0]
    reasons = not_positive(all_three.along(picks[1]), labels, lambda _: f"The mean of {name}")
    reasons |= not_positive(all_three.along(picks[2]), labels, "The mean of {}".format)
    both = all_three.along(
        np.vstack([picks[0] * dose[:, None] + picks[1] * slope[:, None], picks[2]])
    )
    both = both.at(np.r_[slope * dose, both.theta[len(slope) :]])
    outcomes = joined([*map(str, labels.outcomes)])
    words = retold(
        text,
        labels,
        f"Elasticity of {outcomes} to {name}",
        "elasticity at the means",
        f"This estimates by how many percent {outcomes} changes if {name} rises by 1%, at their "
        f"means. It scales the {text.details['Estimand']}, and rests on the same assumptions.",
    )
    words = replace(words, quantity="elasticity of")
    return relative(both, labels, words, reasons, np.full(len(slope), -np.inf))
