"""Which average is asked for, and whether these data can tell it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from numbers import Real
from typing import Any, get_args

import numpy as np

from augmented_dml._core.averages import Estimand, Scope
from augmented_dml._core.data import Array, Data
from augmented_dml._core.identification import check_outcome, is_binary
from augmented_dml._estimands.compliers import ComplierFit
from augmented_dml._estimands.doses import DoseFit
from augmented_dml._estimands.means import AverageFit, SampleFit
from augmented_dml._estimands.protocol import Fitted
from augmented_dml._estimate.designs import call_of_did, check_dose, check_panel, check_two_by_two
from augmented_dml._estimate.overlap import contrast_in_words
from augmented_dml._estimate.splits import Splits
from augmented_dml._tables.experiment import ExperimentColumns
from augmented_dml.errors import DeclinedError, InputError


@dataclass(frozen=True)
class Question:
    """The estimand, its scope, and what is done about rows without counterparts.

    One that ``is_local`` is a ratio of a yes-or-no instrument's effects, each that ``estimand``.
    One that ``is_slope`` is a dose's effect on everyone.
    """

    estimand: Estimand = "weighted"
    scope: Scope = "population"
    trim: Any = None
    extrapolate: bool = False
    is_local: bool = False
    is_slope: bool = False
    is_named: bool = field(default=True, compare=False)

    @classmethod
    def of(cls, asked: Any, columns: ExperimentColumns, *options: Any) -> "Question":
        """With the default filled in. Arms and known chances call for the effect on everyone."""
        has_arms = columns.arms is not None and len(columns.arms.labels) > 2
        estimand = "ate" if has_arms or columns.design.is_known else "weighted"
        has_instruments = bool(columns.named.instruments)
        if asked == "late" and not has_instruments:
            raise InputError(
                "estimand='late' needs a yes-or-no instrument. Name it as instruments=."
            )
        if asked == "ate" and has_instruments:
            raise DeclinedError(
                "estimand='ate' is not offered with instruments, which show the effect only on "
                "those whose treatment they move. For a yes-or-no instrument, say estimand='late'."
            )
        if asked == "weighted" and estimand == "ate":
            raise DeclinedError(
                "A regression's weighted average mixes the effects of several arms, and has no "
                "use for known chances. Leave out estimand, for the effect on everyone."
            )
        own: Any = estimand if asked is None else "ate" if asked in ("late", "slope") else asked
        scope, trim, extrapolate = options
        is_local = has_instruments and own != "weighted"
        return cls(own, scope, trim, extrapolate, is_local, asked == "slope", asked is not None)

    def __post_init__(self) -> None:
        for name, kind in (("estimand", Estimand), ("scope", Scope)):
            if not isinstance(value := getattr(self, name), str) or value not in get_args(kind):
                choices = ", ".join(
                    map(repr, [*get_args(kind), *["late", "slope"] * (kind is Estimand)])
                )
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

    def fits(self, columns: ExperimentColumns, splits: Splits) -> Iterator[Fitted]:
        """Each split's fit to the first outcome. Trimming drops rows from ``columns``."""
        named = columns.named
        data = columns.data(named.treatments)
        for name in named.outcomes:
            _check_outcome(data, columns.values[name], name, named.outcomes)
        if self == Question():
            if not self.is_named:
                check_panel(columns, data)
            if not splits.is_least_squares:
                check_two_by_two(columns)
            return splits.coefficients(columns, data)
        if self.is_slope:
            return self._slopes(columns, data, splits)
        self._check_programme(columns, data)
        if self.estimand == "weighted":
            data = columns.arm_data()
            average = next(splits.averages(data, splits.draws(columns, data), "att", self.scope))
            data = columns.plain_data(named.treatments)
            return (SampleFit(fit, average) for fit in splits.coefficients(columns, data))
        if self.trim is not None:
            self._trim(columns, next(self._averages(columns, splits)))
        fits = self._averages(columns, splits)
        first = next(fits)
        if not self.extrapolate and (reason := first.unidentified):
            raise InputError(reason)
        if not self.is_local:
            return chain([first], fits)
        t = columns.plain_data(named.treatments).t[:, 0]
        return (ComplierFit.of(fit, t) for fit in chain([first], fits))

    def _slopes(self, columns: ExperimentColumns, data: Data, splits: Splits) -> Iterator[DoseFit]:
        check_dose("estimand='slope'", data, has_arms=columns.arms is not None)
        if self.trim is not None or self.scope == "sample" or columns.design.is_known:
            raise DeclinedError("estimand='slope' takes no trim, scope, propensity or blocks.")
        columns.repeat_rows("A dose's models need")
        data = columns.plain_data(columns.named.treatments)
        fits = splits.doses(data, splits.draws(columns, data))
        first = next(fits)
        if not self.extrapolate and (reason := first.unidentified):
            raise InputError(reason)
        return chain([first], fits)

    def _averages(self, columns: ExperimentColumns, splits: Splits) -> Iterator[AverageFit]:
        data = columns.arm_data()
        if data.counts is not None and data.clusters is not None and not columns.named.clusters:
            columns.repeat_rows("Blocks with a single observation in an arm need")
            data = columns.arm_data()
        if not data.arms.any(axis=1).all():
            role = "instrument" if self.is_local else "treatment"
            raise InputError(f"The {role} is constant, so it has no effect to estimate.")
        return splits.averages(data, splits.draws(columns, data), self.estimand, self.scope)

    def _check_local(self, asked: str, columns: ExperimentColumns, data: Data) -> None:
        assert data.z is not None
        if self.estimand == "weighted":
            raise DeclinedError(f"{asked} is not offered with instruments, but under 'late'.")
        if columns.compared is None or data.t.shape[1] > 1 or not is_binary(data.t):
            raise DeclinedError(
                f"{asked} needs one instrument and one treatment, each of 0 and 1. For any other "
                "instruments, use the defaults, and name no propensity or blocks."
            )
        if self.estimand == "att" and (count := data.repeats @ (data.t * (1 - data.z))[:, 0]):
            raise DeclinedError(
                f"{asked} is not offered with instruments, unless nobody takes part without an "
                f"offer. But {count:,.0f} rows are treated where {columns.named.instruments[0]!r} "
                "is 0, and no instrument shows the effect on them. Say estimand='late'."
            )

    def _check_programme(self, columns: ExperimentColumns, data: Data) -> None:
        asked = (
            f"estimand={'late' if self.is_local and self.estimand == 'ate' else self.estimand!r}"
        )
        if self.estimand == "weighted":
            asked = f"scope={self.scope!r}"
        elif not self.is_named:
            asked = "A known design" if columns.design.is_known else "A comparison of arms"
        if data.z is not None:
            self._check_local(asked, columns, data)
        if columns.named.fixed_effects or (data.is_panel and not columns.design.is_known):
            raise DeclinedError(
                f"{asked} needs each row's chance of treatment, which fixed effects "
                f"({', '.join(data.fixed_effects)}) do not give: a unit's own level cannot be "
                "learnt from others. Use the defaults; for an experiment's strata, blocks=; or, "
                f"for a treatment that is adopted for good, {call_of_did(columns)}."
            )
        if columns.arms is not None:
            if self.estimand == "att" and len(columns.arms.labels) > 2:
                raise DeclinedError(
                    f"Under {asked} each arm's effect would describe other rows. Leave out "
                    "estimand, or keep only the rows of one arm and the baseline."
                )
            return
        if data.t.shape[1] > 1:
            raise DeclinedError(
                f"{asked} compares one treatment with its absence. Estimate each in turn, with "
                "the others among the controls, or give their combinations as one column of arms."
            )
        if len(np.unique(data.t)) == 2 and not is_binary(data.t):
            raise InputError(
                f"{asked} must know which value is the treated one. Code it as 1, and the other as "
                f"0."
            )
        if not is_binary(data.t):
            raise DeclinedError(
                f"{asked} needs a treatment of 0 and 1, but {columns.named.treatments[0]!r} is a "
                "dose, for which nobody is simply treated or not. Use the defaults, or "
                "estimand='slope' and its curve. If its values are arms, name the baseline among "
                "them."
            )

    def _trim(self, columns: ExperimentColumns, fit: AverageFit) -> None:
        """By one fit's chances, so that all splits describe the same rows."""
        e, t, trim = fit.stage.chances.values, 1 - fit.data.arms[0], float(self.trim)
        rule = f"over {1 - trim:.3g}" + (f" or under {trim:.3g}" if self.estimand == "ate" else "")
        rule = rule if len(e) == 2 else f"under {trim:.3g} for some arm"
        dropped, counts = (
            (e[: None if self.estimand == "ate" else 1] < trim).any(axis=0),
            fit.data.repeats,
        )
        if not fit.data.arms[:, ~dropped].any(axis=1).all():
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
            f"Trimming dropped the {counts @ dropped:,.0f} of {counts.sum():,.0f} rows whose "
            f"chance of treatment is {rule}, {counts @ (t * dropped):,.0f} of them treated. "
            "The estimate describes only the rest."
            f"{contrast_in_words(fit.data, described & ~dropped, described & dropped)}"
        )
        columns.keep(np.flatnonzero(~dropped))


def _check_outcome(data: Data, y: Array, name: Any, names: list[Any]) -> None:
    which = f" {name!r}" if len(names) > 1 else ""
    if np.ptp(data.within(y)) == 0:
        within = " within the fixed effects" if data.fixed_effects else ""
        raise InputError(
            f"The outcome{which} is constant{within}, so there is no effect to estimate."
        )
    if name != names[0]:
        check_outcome(data.on(y))
