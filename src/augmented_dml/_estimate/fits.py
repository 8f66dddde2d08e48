"""Each outcome's fits, and all that a result computes from their rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.averages import Levels
from augmented_dml._core.data import Array, Data, Indices, take
from augmented_dml._core.effects import Effects
from augmented_dml._core.identification import is_binary
from augmented_dml._core.instruments import Diagnosis, ratios
from augmented_dml._core.rare import Rare
from augmented_dml._estimands.compliers import ComplierFit
from augmented_dml._estimands.doses import DoseFit
from augmented_dml._estimands.means import AverageFit
from augmented_dml._estimands.repeat import Repeated
from augmented_dml._estimate.designs import check_dose
from augmented_dml._estimate.overlap import Overlap, plain_columns
from augmented_dml._estimate.splits import Splits
from augmented_dml._estimate.subject import Subject
from augmented_dml._result import Ratio
from augmented_dml._tables.limits import check_written_out
from augmented_dml.errors import DeclinedError, InputError
from augmented_dml.report.pool import pool_table


@dataclass(frozen=True)
class Facts:
    """What a result tells of its fits, and a file keeps. :class:`Estimate` explains each."""

    n_splits: int
    split_noise: Array
    allowance: Array
    allocation: tuple[float, int, float] | None
    diagnoses: list[Diagnosis]
    pool_summary: pd.DataFrame | None


@dataclass(frozen=True)
class Fits:
    """Every array runs by outcome first."""

    outcomes: list[Repeated]
    subject: Subject
    plan: Splits | None = None

    @cached_property
    def effects(self) -> Effects:
        """With their joint covariance."""
        return Effects.stack([each.average for each in self.outcomes])

    @property
    def facts(self) -> Facts:
        """Those that hold no rows."""
        noise = np.concatenate([each.average.noise for each in self.outcomes])
        tests = self.subject.allocation, self.diagnoses
        return Facts(self.n_splits, noise, self.effects.allowed, *tests, self.pool_summary)

    @property
    def n_splits(self) -> int:
        """The most that any outcome had."""
        return max(len(each.average.thetas) for each in self.outcomes)

    @property
    def diagnoses(self) -> list[Diagnosis]:
        """What each outcome's splits say about any instruments."""
        return [found for each in self.outcomes if (found := each.instruments)]

    @property
    def ratios(self) -> list[Ratio | None]:
        """How each effect's interval allows for weak instruments, if there are instruments."""
        found: list[Ratio | None] = []
        for each, diagnosis in zip(self.outcomes, self.diagnoses, strict=False):
            count = len(each.average.theta)
            # The audit's challenger reports one average, as weak as its weakest coefficient.
            is_weak = diagnosis.is_weak.reshape(count, -1).max(axis=1).tolist()
            moments: list[Any] = [diagnosis.moments] * count
            if isinstance(each.first, ComplierFit) and each.levels and count > 1:
                both = each.levels.along(np.kron(np.eye(2), np.kron([[-1, 1]], np.eye(count))))
                moments = ratios(both)[1]
            found += [
                Ratio(own, own is not None and diagnosis.surplus > 0, weak) if own or weak else None
                for own, weak in zip(moments, is_weak, strict=True)
            ]
        return found

    @property
    def with_bias_scales(self) -> Effects:
        """The effects, and then the scale of the bias that a confounder could give each."""
        scales = [each.bias_scale for each in self.outcomes]
        own = (Effects.of(s.theta, s.influence, self.effects.clusters) for s in scales)
        return Effects.stack([self.effects, *own])

    @property
    def of_instrument(self) -> Levels:
        """Each outcome's means, and the treatment's, under a yes-or-no instrument's values."""
        if not isinstance(self.outcomes[0].first, ComplierFit):
            raise DeclinedError("This needs a yes-or-no instrument, and estimand='late'.")
        return Levels.stack([each.levels for each in self.outcomes if each.levels])

    @property
    def levels(self) -> Levels:
        """Each arm's mean, among the rows that the effects describe."""
        if self.subject.arms is None or self.outcomes[0].first.data.fixed_effects:
            raise DeclinedError(
                "Means, lifts and contrasts compare arms, so they need a treatment of 0 and 1 or "
                "of categories, and no fixed effects. For an experiment's strata, say blocks=."
            )
        if any(found.is_weak.any() for found in self.diagnoses):
            raise DeclinedError("The instruments are too weak to show the compliers' own means.")
        return Levels.stack([self._levels(each) for each in self.outcomes])

    def _levels(self, each: Repeated) -> Levels:
        """A coefficient has no means of its own. But T's effect on (1 − T)·Y is the baseline's,
        negated, over the same rows (Abadie, 2003)."""
        fit = each.first
        if each.levels and not isinstance(fit, ComplierFit):
            return each.levels
        y, t = (
            fit.data.y,
            fit.of_take_up.data.y if isinstance(fit, ComplierFit) else fit.data.t[:, 0],
        )
        centre = 0.0 if is_binary(y) else float(np.median(y))
        both = Effects.stack([fit.on((1 - t) * (y - centre)).solution, each.average])
        means = both.along(np.kron([[-1, 0], [-1, 1]], np.eye(len(each.average.theta))))
        return Levels(means.at(means.theta + centre), Rare.none(len(means.theta)))

    def written_out(self, asked: str) -> list[Data]:
        """Each outcome's data, with a row for each observation."""
        data = self.outcomes[0].first.data
        ys = [each.first.data.y for each in self.outcomes]
        if data.counts is not None:
            check_written_out(f"{asked} needs", data.counts.sum())
            rows = np.repeat(np.arange(len(data.y)), data.counts.astype(int))
            data = take(replace(data, weights=data.w / data.counts, counts=None), rows)
            data = replace(data, blocks=data.blocks and replace(data.blocks, weights=data.w))
            ys = [y[rows] for y in ys]
        data = replace(data, treatments=data.treatments or tuple(self.subject.labels.terms))
        return [data.on(y) for y in ys]

    @property
    def splits(self) -> Splits:
        """How another question of the same data is fitted."""
        return self.plan or Splits("auto", "auto", None, None, self.subject.seed, None)

    @cached_property
    def doses(self) -> list[DoseFit]:
        """Each outcome's models at any dose, on the first split."""
        first = self.outcomes[0].first
        if self.subject.question.is_slope:
            return [each.first for each in self.outcomes if isinstance(each.first, DoseFit)]
        check_dose("A curve", first.data, has_arms=self.subject.arms is not None)
        own, *others = self.written_out("A curve")
        fit = next(self.splits.doses(own, self.splits.first_draw(first, own)))
        return [fit, *(fit.on(data.y) for data in others)]

    def average(self, outcome: int) -> tuple[AverageFit, Indices]:
        """An outcome's fit for the effect on everyone, and its rows' positions in the table."""
        fit, rows = self.outcomes[outcome].first, self.subject.rows
        if self.subject.arms is None or self.subject.instruments or fit.data.fixed_effects:
            raise DeclinedError(
                "Targeting needs a yes-or-no treatment or arms, and no instruments or fixed "
                "effects. For a dose, see augmented_dml.learners.RLearner."
            )
        if not self.subject.controls:
            raise DeclinedError("Targeting needs controls, by which the rows' effects may differ.")
        if isinstance(fit, AverageFit) and fit.estimand == "ate" and fit.data.counts is None:
            return fit, rows
        data = replace(self.written_out("Targeting")[outcome], basis=None)
        own = next(
            self.splits.averages(data, self.splits.first_draw(fit, data), "ate", "population")
        )
        if own.gaps.fatal and not self.subject.question.extrapolate:
            raise InputError(
                f"Not every row's effect can be seen: {', and '.join(map(str, own.gaps.fatal))}. "
                "Estimate with estimand='ate' and either trim or extrapolate=True, and target that."
            )
        return own, np.repeat(rows, fit.data.repeats.astype(int))

    @cached_property
    def compliers(self) -> pd.DataFrame:
        """Each control's mean among the compliers, with its error, and among all rows."""
        fit, labels = self.outcomes[0].first, self.subject.labels
        if not isinstance(fit, ComplierFit):
            raise DeclinedError("This needs a yes-or-no instrument, and estimand='late'.")
        data, rows = fit.data, {}
        for name, values in plain_columns(data) if self.subject.controls else ():
            own, w = fit.mean_among_compliers(values), data.w * ~np.isnan(values)
            shares = data.interact(w[:, None])
            everyone = np.nan_to_num(values) @ shares / shares.sum(axis=0)
            for j, segment in enumerate(labels.segments or [None]):
                rows[name if segment is None else (segment, name)] = (
                    own.theta[j],
                    own.se[j],
                    everyone[j],
                )
        return pd.DataFrame(rows, ["compliers", "se", "everyone"]).T

    @property
    def pool_summary(self) -> pd.DataFrame | None:
        """Each learner's losses and role in the first split."""
        if len(self.outcomes) == 1:
            return pool_table({(): self.outcomes[0].first.members}, [])
        pairs = zip(self.subject.labels.outcomes, self.outcomes, strict=True)
        return pool_table({(name,): each.first.members for name, each in pairs}, ["outcome"])

    @property
    def overlaps(self) -> dict[Any, Overlap]:
        """Each arm's with the baseline."""
        first, subject = self.outcomes[0].first, self.subject
        if subject.arms is None or first.data.is_panel or first.data.z is not None:
            raise DeclinedError(
                "Overlap compares the treated with the untreated, so it needs one treatment of 0 "
                "and 1, and no fixed effects or instruments."
            )
        estimand, e = subject.question.estimand, first.propensity
        return {
            label: Overlap(estimand, first.data, e, subject.rows, arm)
            for arm, label in enumerate(subject.arms.in_order[1:], 1)
        }
