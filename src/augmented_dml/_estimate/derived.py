"""Results that follow from the arms' means."""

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


@dataclass(frozen=True)
class ArmMeans:
    """Each outcome's means, with the baseline's first, and the words of the effects.

    ``whom`` is the rows that they describe.
    """

    levels: Levels
    arms: ArmLabels
    labels: Labels
    text: Text
    whom: str

    def _map(self, weights: Array) -> Array:
        """From weights on the arms to weights on the means, in each outcome and segment."""
        outcomes, segments = len(self.labels.outcomes), len(self.labels.segments) or 1
        return np.kron(np.eye(outcomes), np.kron(weights, np.eye(segments)))

    def _result(
        self, effects: Effects, labels: Labels, title: str, meaning: str, **text: Any
    ) -> Result:
        outcomes = joined([*map(str, labels.outcomes)])
        meaning = f"{meaning}, among {self.whom}. It rests on the same assumptions as the effects."
        details = self.text.details | {"Estimand": f"{title.lower()}, among {self.whom}"}
        details = {k: v for k, v in details.items() if not k.startswith("Equal effects")}
        own = replace(
            self.text,
            **labels.places,
            **text,
            title=f"{title} of {outcomes}, by {self.arms.name}",
            estimand=meaning,
            details=details,
        )
        return Result(effects, labels.index, own)

    def means(self) -> Result:
        """Of every arm."""
        labels = self.labels.of(self.arms.in_order, self.arms.name)
        effects = self.levels.along(self._map(np.eye(len(labels.terms))))
        meaning = "This estimates the mean outcome had everyone been in each arm"
        return self._result(effects, labels, "Means", meaning, null=None, quantity="mean of")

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
        return self._result(self.levels.along(self._map(own - other)), labels, "Contrast", meaning)

    def ratio(self, arm: Any, baseline: Any, *, is_lift: bool) -> Result:
        """Each arm's mean over the baseline's, less 1 for a lift."""
        own, other, labels, base = self._pairs(arm, baseline)
        means = self.levels.along(np.eye(len(self.levels.effects.theta)))
        below = means.along(self._map(other))
        for j in np.flatnonzero(below.theta <= _POSITIVE * below.se):
            mean, se = (number(v, below.se[j]) for v in (below.theta[j], below.se[j]))
            outcome, term = (labels.places[key][j] for key in ("outcomes", "terms"))
            where = "" if labels.by is None else f", for {term},"
            raise DeclinedError(
                f"The baseline's mean of {outcome}{where} is {mean}, with an error of {se}. "
                "It may be zero or negative, so a change relative to it has no bound, or the wrong "
                "sign. Report the difference."
            )
        both = means.along(np.vstack([self._map(own - is_lift * other), self._map(other)]))
        effects, moments = ratios(both)
        title, over = "Lift" if is_lift else "Ratio", f"over that in {base}"
        meaning = f"This estimates each arm's mean outcome {over}"
        meaning += ", less 1, so that 0.2 is 20% more" if is_lift else ""
        words = {"null": 1.0 - is_lift, "quantity": f"{title.lower()} of"}
        result = self._result(effects, labels, title, meaning, **words)
        return Result(effects, labels.index, result._text, [*map(Ratio, moments)])


def of_instrument(
    levels: Levels, labels: Labels, text: Text, instrument: Any, treatment: Any
) -> tuple[Result, Result]:
    """A yes-or-no instrument's effect on the outcomes, and that on the treatment."""
    count, segments = len(labels.outcomes), np.eye(len(labels.segments) or 1)
    own = Labels(labels.outcomes, "instrument", [instrument], labels.by, labels.segments)
    details = {k: v for k, v in text.details.items() if not k.startswith("Equal effects")}

    def result(picks: Array, outcomes: list[Any], name: str, meaning: str) -> Result:
        effects = levels.along(np.kron(picks, np.kron([[-1, 1]], segments)))
        shown = replace(own, outcomes=outcomes)
        title = f"Effect of {instrument} on {joined([*map(str, outcomes)])}"
        estimand = f"This estimates the change from {instrument} being 1 rather than 0, {meaning}."
        words: dict[str, Any] = {"title": title, "estimand": estimand, **shown.places}
        words |= {"details": details | {"Estimand": name}, "models": text.models[:1]}
        return Result(effects, shown.index, replace(text, **words))

    picks = np.eye(2 * count)
    return (
        result(picks[::2], labels.outcomes, "intention to treat", "whether or not it moves anyone"),
        result(picks[1:2], [treatment], "share of compliers", "which is the share whom it moves"),
    )
