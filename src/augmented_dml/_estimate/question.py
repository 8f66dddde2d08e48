"""Which average is asked for, and whether these data can tell it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, combinations
from numbers import Real
from typing import Any, get_args

import numpy as np

from augmented_dml._core.averages import Estimand, Scope
from augmented_dml._core.data import Data
from augmented_dml._core.identification import is_binary
from augmented_dml._core.weights import in_words
from augmented_dml._core.within import TOLERATED
from augmented_dml._estimands.means import AverageFit, SampleFit
from augmented_dml._estimands.protocol import Fitted
from augmented_dml._estimate.overlap import contrast_in_words
from augmented_dml._estimate.splits import Splits
from augmented_dml._tables.screening import check_arms
from augmented_dml._tables.selection import Columns
from augmented_dml.errors import DeclinedError, InputError


@dataclass(frozen=True)
class Question:
    """The estimand, its scope, and what is done about rows without counterparts."""

    estimand: Estimand = "weighted"
    scope: Scope = "population"
    trim: Any = None
    extrapolate: bool = False
    is_named: bool = field(default=True, compare=False)

    def __post_init__(self) -> None:
        for name, kind in (("estimand", Estimand), ("scope", Scope)):
            if not isinstance(value := getattr(self, name), str) or value not in get_args(kind):
                choices = ", ".join(map(repr, get_args(kind)))
                raise InputError(f"Invalid {name} {value!r}. Choose one of {choices}.")
        if not isinstance(self.extrapolate, bool | np.bool_):
            raise InputError(f"extrapolate must be True or False, not {self.extrapolate!r}.")
        if self.estimand == "weighted" and (self.trim is not None or self.extrapolate):
            raise InputError(
                "The weighted average already gives next to no weight to rows without overlap. "
                f"Leave out {'extrapolate' if self.extrapolate else 'trim'}, or ask for "
                "estimand='att' or 'ate'."
            )
        if self.trim is None:
            return
        if not (isinstance(self.trim, Real) and 0 < float(self.trim) < 0.5):
            raise InputError(
                f"trim must be a chance between 0 and 0.5, such as 0.1, not {self.trim!r}."
            )

    def fits(self, columns: Columns, splits: Splits) -> tuple[Data, Iterator[Fitted]]:
        """The data, and each split's fit to them. Trimming drops rows from ``columns``."""
        data = columns.data(columns.named.treatments)
        if np.ptp(data.within(data.y)) == 0:
            within = " within the fixed effects" if data.fixed_effects else ""
            raise InputError(f"The outcome is constant{within}, so there is no effect to estimate.")
        # Without fixed effects, reading the table has checked this.
        if columns.named.fixed_effects and data.z is None and not self.is_named:
            check_arms({name: columns.values[name] for name in columns.named.treatments})
        if not self.is_named and data.absorbed and data.absorbed.negative_weights > TOLERATED:
            raise InputError(
                f"{in_words(data.absorbed.negative_weights)} For the effect on the treated, run "
                f"{_call_of_did(columns)}. For the coefficient all the same, name "
                "estimand='weighted'."
            )
        if self == Question():
            _check_two_by_two(columns, splits)
            return data, splits.coefficients(columns, data)
        self._check_programme(columns, data)
        data = columns.plain_data(columns.named.treatments)
        if self.estimand == "weighted":
            average = next(splits.averages(columns, data, "att", self.scope))
            return data, (SampleFit(fit, average) for fit in splits.coefficients(columns, data))
        if self.trim is not None:
            self._trim(columns, next(splits.averages(columns, data, self.estimand, "population")))
            data = columns.plain_data(columns.named.treatments)
        fits = splits.averages(columns, data, self.estimand, self.scope)
        first = next(fits)
        if not self.extrapolate and (reason := first.unidentified):
            raise InputError(reason)
        return data, chain([first], fits)

    def _check_programme(self, columns: Columns, data: Data) -> None:
        asked = (
            f"scope={self.scope!r}"
            if self.estimand == "weighted"
            else f"estimand={self.estimand!r}"
        )
        if data.z is not None:
            raise DeclinedError(
                f"{asked} is not offered with instruments, which show the effect only on those "
                "whose treatment they move. Use the defaults. If nobody takes part without an "
                "offer, those are the treated, so the default estimates the effect on them."
            )
        if columns.named.fixed_effects or data.is_panel:
            raise DeclinedError(
                f"{asked} needs each row's chance of treatment, which fixed effects "
                f"({', '.join(data.fixed_effects)}) do not give: a unit's own level cannot be "
                "learnt from others. Use the defaults or, for a treatment that is adopted for "
                f"good, {_call_of_did(columns)}."
            )
        if data.t.shape[1] > 1:
            raise DeclinedError(
                f"{asked} compares one treatment with its absence. Estimate each in turn, with "
                "the others among the controls."
            )
        if len(np.unique(data.t)) == 2 and not is_binary(data.t):
            raise InputError(
                f"{asked} must know which value is the treated one. Code it as 1, and the other as "
                f"0."
            )
        if not is_binary(data.t):
            raise DeclinedError(
                f"{asked} needs a treatment of 0 and 1, but {columns.named.treatments[0]!r} is a "
                "dose, for which nobody is simply treated or not. Use the defaults, recode it, or "
                "trace its effect with augmented_dml.learners.ResponseCurve."
            )

    def _trim(self, columns: Columns, fit: AverageFit) -> None:
        """By one fit's chances, so that all splits describe the same rows."""
        e, t, trim = fit.stage.chances.values[1], fit.data.t[:, 0], float(self.trim)
        rule = f"over {1 - trim:.3g}" + (f" or under {trim:.3g}" if self.estimand == "ate" else "")
        dropped = (e > 1 - trim) | ((e < trim) & (self.estimand == "ate"))
        if len(np.unique(t[~dropped])) < 2:
            raise InputError(f"Nearly every row's chance of treatment is {rule}. Trim less.")
        if (segments := columns.segments) is not None:
            for code in np.setdiff1d(segments.values, segments.values[~dropped]):
                raise InputError(
                    f"Trimming drops all of {segments.name} = "
                    f"{(segments.levels or ())[int(code)]}, whose chances of treatment are {rule}. "
                    f"Trim less, or leave that segment out."
                )
        if not dropped.any():
            columns.notes.append(f"Trimming dropped no row: no chance of treatment is {rule}.")
            return
        described = (t == 1) | (self.estimand == "ate")
        columns.notes.append(
            f"Trimming dropped the {dropped.sum():,} of {len(t):,} rows whose chance of treatment "
            f"is {rule}, {t[dropped].sum():,.0f} of them treated. The estimate describes only the "
            f"rest.{contrast_in_words(fit.data, described & ~dropped, described & dropped)}"
        )
        columns.keep(np.flatnonzero(~dropped))


def _call_of_did(columns: Columns, **roles: Any) -> str:
    """The same question as a difference in differences, whose time may be left to fill in."""
    named, effects = columns.named, [*columns.named.fixed_effects, ..., ...]
    roles = roles or {"unit": effects[0], "time": effects[1]}
    if "unit" in roles and len(named.fixed_effects) == 2:
        pairs = np.column_stack([columns.labels[name] for name in named.fixed_effects])
        if len(np.unique(pairs, axis=0)) < len(pairs):
            roles = {"group": effects[0], "time": effects[1]}
    given = {"outcome": named.outcome, "treatment": named.treatments[0], **roles}
    given["controls"] = [c.name for c in columns.controls if c.name not in roles.values()]
    if named.weights is not None:
        given["weights"] = named.weights
    if named.clusters and not named.wants_clusters:
        given["cluster"] = named.clusters
    words = (f"{name}={'...' if v is ... else repr(v)}" for name, v in given.items())
    return f"did(data, {', '.join(words)})"


def _check_two_by_two(columns: Columns, splits: Splits) -> None:
    """Only least squares tells a treatment from the two indicators whose product it is."""
    t = columns.values[columns.named.treatments[0]]
    if splits.is_least_squares or columns.named.instruments or columns.named.fixed_effects:
        return
    if not (is_binary(t) and t.any()):
        return
    # Each of the two has one value among the treated.
    sides = [
        (c.name, c.values == c.values[t.argmax()])
        for c in columns.controls
        if np.ptp(c.values[t == 1]) == 0 and len(np.unique(c.values)) == 2
    ]
    for (group, first), (time, second) in combinations(sides, 2):
        if np.array_equal(first & second, t) and min(first.sum(), second.sum()) > t.sum():
            raise InputError(
                f"The controls determine the treatment: it is {group!r} times {time!r}. That is a "
                f"difference in differences; run {_call_of_did(columns, group=group, time=time)}, "
                "with the period as time."
            )
