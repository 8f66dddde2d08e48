"""Results that follow from the arms' means."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from augmented_dml._core.averages import Levels
from augmented_dml._core.data import Array
from augmented_dml._core.effects import Effects
from augmented_dml._core.instruments import ratios
from augmented_dml._estimate.labels import Labels
from augmented_dml._result import Ratio, Result, Text
from augmented_dml._tables.arms import ArmLabels
from augmented_dml.errors import DeclinedError, InputError
from augmented_dml.report.text import joined, number

# A baseline's mean counts as positive if it is so many standard errors above zero.
_POSITIVE = 1.96


def retold(text: Text, labels: Labels, title: str, name: str, estimand: str) -> Text:
    """The words of the effects, for other estimates. ``name`` is their estimand in a table."""
    details = {k: v for k, v in text.details.items() if not k.startswith("Equal effects")}
    details["Estimand"] = name
    return replace(text, **labels.places, title=title, estimand=estimand, details=details)


def not_positive(means: Effects, labels: Labels, subject: Callable[[str], str]) -> dict[int, str]:
    """Why some means cannot be divided by, by their positions. ``subject`` names an outcome's."""
    reasons = {}
    for j in np.flatnonzero(means.theta <= _POSITIVE * means.se).tolist():
        mean, se = (number(value, means.se[j]) for value in (means.theta[j], means.se[j]))
        where = "" if labels.by is None else f", for {labels.places['terms'][j]},"
        reasons[j] = (
            f"{subject(labels.places['outcomes'][j])}{where} is {mean}, with an error of {se}. On "
            "a mean that may be zero or negative, a relative change has no bound, or the wrong "
            "sign. Report the effect itself."
        )
    return reasons


def relative(
    both: Effects, labels: Labels, text: Text, reasons: dict[int, str], least: Array
) -> Result:
    """The first half of some estimates over the second, but for those withheld for some reason."""
    if len(reasons) == len(text.terms):
        raise DeclinedError(reasons[0])
    effects, moments = ratios(both)
    is_kept = ~np.isin(np.arange(len(moments)), [*reasons])
    own = [
        Ratio(m, least=low) if kept else None
        for m, low, kept in zip(moments, least, is_kept, strict=True)
    ]
    notes = [*text.notes, *dict.fromkeys(reasons.values())]
    return Result(effects.withheld(is_kept), labels.index, replace(text, notes=notes), own)


@dataclass(frozen=True)
class ArmMeans:
    """Each outcome's means, with the baseline's first, and the words of the effects.

    ``whom`` is the rows that they describe. Outcomes that are never negative ``are_amounts``.
    """

    levels: Levels
    arms: ArmLabels
    labels: Labels
    text: Text
    whom: str
    are_amounts: list[bool]

    def _map(self, weights: Array) -> Array:
        """From weights on the arms to weights on the means, in each outcome and segment."""
        outcomes, segments = len(self.labels.outcomes), len(self.labels.segments) or 1
        return np.kron(np.eye(outcomes), np.kron(weights, np.eye(segments)))

    def _text(self, labels: Labels, title: str, meaning: str, **text: Any) -> Text:
        whole = f"{title} of {joined([*map(str, labels.outcomes)])}, by {self.arms.name}"
        meaning = f"{meaning}. It describes {self.whom}, under the same assumptions as the effects."
        name = f"{title.lower()}, for {self.whom}"
        return replace(retold(self.text, labels, whole, name, meaning), **text)

    def means(self) -> Result:
        """Of every arm."""
        labels = self.labels.of(self.arms.in_order, self.arms.name)
        effects = self.levels.along(self._map(np.eye(len(labels.terms))))
        meaning = "This estimates the mean outcome under each arm"
        text = self._text(labels, "Means", meaning, null=None, quantity="mean of")
        return Result(effects, labels.index, text)

    def _pairs(self, arm: Any, baseline: Any) -> tuple[Array, Array, Labels, Any]:
        """Weights that pick some arms, and the baseline of each; their labels, and its."""
        arms = self.arms if baseline is None else self.arms.against(baseline)
        chosen = arms.order[1:] if arm is None else [arms.position(arm)]
        if arms.baseline in chosen:
            raise InputError(f"{arm!r} cannot be compared with itself. Name two different arms.")
        picks, base = np.eye(len(arms.labels))[:, self.arms.order], arms.labels[arms.baseline]
        labels = self.labels
        if arm is not None or arms != self.arms:
            labels = labels.of([f"{arms.labels[j]} against {base}" for j in chosen], arms.name)
        return picks[chosen], picks[[arms.baseline] * len(chosen)], labels, base

    def contrast(self, arm: Any, baseline: Any) -> Result:
        """One arm's mean less another's."""
        own, other, labels, base = self._pairs(arm, baseline)
        meaning = f"This estimates the mean outcome in the arm {arm}, less that in {base}"
        effects = self.levels.along(self._map(own - other))
        return Result(effects, labels.index, self._text(labels, "Contrast", meaning))

    def ratio(self, arm: Any, baseline: Any, *, is_lift: bool) -> Result:
        """Each arm's mean over the baseline's, less 1 for a lift."""
        own, other, labels, base = self._pairs(arm, baseline)
        means = self.levels.along(np.eye(len(self.levels.effects.theta)))
        reasons = not_positive(
            means.along(self._map(other)), labels, "The baseline's mean of {}".format
        )
        both = means.along(np.vstack([self._map(own - is_lift * other), self._map(other)]))
        title, over = "Lift" if is_lift else "Ratio", f"over that in {base}"
        meaning = f"This estimates each arm's mean outcome {over}"
        meaning += ", less 1, so that 0.2 is 20% more" if is_lift else ""
        words = {"null": 1.0 - is_lift, "quantity": f"{title.lower()} of"}
        least = np.repeat(np.where(self.are_amounts, -1.0 * is_lift, -np.inf), len(labels.rows))
        return relative(both, labels, self._text(labels, title, meaning, **words), reasons, least)


def of_instrument(
    levels: Levels, labels: Labels, text: Text, instrument: Any, treatment: Any
) -> tuple[Result, Result]:
    """A yes-or-no instrument's effect on the outcomes, and that on the treatment."""
    count, segments = len(labels.outcomes), np.eye(len(labels.segments) or 1)
    own = Labels(labels.outcomes, "instrument", [instrument], labels.by, labels.segments)

    def result(picks: Array, outcomes: list[Any], name: str, meaning: str) -> Result:
        effects = levels.along(np.kron(picks, np.kron([[-1, 1]], segments)))
        shown = replace(own, outcomes=outcomes)
        title = f"Effect of {instrument} on {joined([*map(str, outcomes)])}"
        estimand = f"This estimates the change from {instrument} being 1 rather than 0, {meaning}."
        words = retold(text, shown, title, name, estimand)
        return Result(effects, shown.index, replace(words, models=text.models[:1]))

    picks = np.eye(2 * count)
    return (
        result(picks[::2], labels.outcomes, "intention to treat", "whether or not it moves anyone"),
        result(picks[1:2], [treatment], "share of compliers", "which is the share whom it moves"),
    )
