"""What ``estimate`` returns."""

from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from augmented_dml._core.effects import Effects
from augmented_dml._core.instruments import Interval, check_level
from augmented_dml._core.sensitivity import robustness_value
from augmented_dml._estimands.targets import Targets
from augmented_dml._estimate import doses, words
from augmented_dml._estimate.derived import ArmMeans, of_instrument
from augmented_dml._estimate.doses import Curve
from augmented_dml._estimate.fits import Facts, Fits
from augmented_dml._estimate.overlap import Overlap
from augmented_dml._estimate.targeting import Targeting, chosen
from augmented_dml._learning.foreign.folds import Folds
from augmented_dml._progress import progress
from augmented_dml._result import Result
from augmented_dml._tables.names import Header
from augmented_dml._tables.options import Names
from augmented_dml.errors import DeclinedError, InputError
from augmented_dml.report.column import models_note
from augmented_dml.report.text import Section


class Estimate(Result):
    """Effects with their standard errors, and how they came about.

    Series and frames are indexed by outcome, by treatment or arm, and by segment, as far as there
    are several of each.
    """

    _KEPT = (
        *Result._KEPT,
        *("_labels", "_facts", "_parts", "_means", "_of_instrument", "_at_the_means", "_bias"),
    )

    def __init__(self, fits: Fits) -> None:
        self._fits, self._labels = fits, fits.subject.labels
        super().__init__(fits.effects, self._labels.index, words.text(fits), fits.ratios)

    def _from(self, origin: dict[str, Any]) -> "Estimate":
        """The same, but made by another call."""
        return Estimate(replace(self._fits, subject=replace(self._fits.subject, origin=origin)))

    def _rows(self, asked: str) -> Fits:
        fits: Fits = self._live("_fits", asked)
        return fits

    @cached_property
    def _facts(self) -> Facts:
        return self._fits.facts

    @property
    def n_splits(self) -> int:
        """How many splits were averaged; 1 without folds."""
        return self._facts.n_splits

    @property
    def split_noise(self) -> pd.Series:
        """The standard deviation of ``coef`` across seeds; NaN after a single split."""
        return self._series(self._facts.split_noise, "split_noise")

    @property
    def allowance(self) -> pd.Series:
        """The allowance for the bias that learning leaves, which ``se`` includes."""
        return self._series(self._facts.allowance, "allowance")

    @property
    def folds(self) -> Folds:
        """The first split's (train, test) rows, as positions in the table; empty without."""
        rows = (fits := self._rows("folds")).subject.rows
        return [(rows[a], rows[b]) for a, b in fits.outcomes[0].first.folds]

    @property
    def pool_summary(self) -> pd.DataFrame | None:
        """Each learner's losses and role in the first split; None for a lone named one."""
        return None if (found := self._facts.pool_summary) is None else found.copy()

    @property
    def overlap(self) -> Overlap | dict[Any, Overlap]:
        """The chances of treatment, the balance that they achieve, and a plot.

        Over two arms give a dict, with each arm's against the baseline.
        """
        overlaps = self._rows("overlap").overlaps
        return overlaps if len(overlaps) > 1 else next(iter(overlaps.values()))

    @property
    def allocation(self) -> pd.Series | None:
        """The test that the arms' sizes agree with ``propensity``; None without one."""
        found = self._facts.allocation
        return None if found is None else pd.Series(found, ["statistic", "df", "p_value"])

    @property
    def equality(self) -> pd.DataFrame | None:
        """For each treatment, Wald's test that its segments' effects are equal; None without."""
        return words.equality(self._effects, self._labels)

    @cached_property
    def _means(self) -> ArmMeans:
        fits = self._rows("means")
        levels, subject = fits.levels, fits.subject
        assert subject.arms is not None
        amounts = [bool(each.first.data.y.min() >= 0) for each in fits.outcomes]
        return ArmMeans(
            levels, subject.arms, self._labels, self._text, words.whom(subject), amounts
        )

    @property
    def means(self) -> Result:
        """Each arm's mean outcome, over the rows that the effects describe."""
        return self._means.means()

    def contrast(self, arm: Any, baseline: Any = None) -> Result:
        """One arm's mean less another's.

        Parameters
        ----------
        arm, baseline
            Their labels. The second is by default the estimate's own baseline.
        """
        return self._means.contrast(arm, baseline)

    def lift(self, arm: Any = None, baseline: Any = None) -> Result:
        """Each arm's effect over the baseline's mean, so that 0.2 is 20% more.

        It is withheld where that mean may be zero or negative, and declined if all are.

        Parameters
        ----------
        arm, baseline : optional
            One arm alone, and another baseline than the estimate's.
        """
        return self._means.ratio(arm, baseline, is_lift=True)

    def ratio(self, arm: Any = None, baseline: Any = None) -> Result:
        """Each arm's mean over the baseline's. For a yes-or-no outcome it is the risk ratio.

        Parameters
        ----------
        arm, baseline : optional
            As in :meth:`lift`.
        """
        return self._means.ratio(arm, baseline, is_lift=False)

    @cached_property
    def _of_instrument(self) -> tuple[Result, Result]:
        fits = self._rows("of_instrument")
        levels, subject = fits.of_instrument, fits.subject
        assert subject.arms is not None
        names = subject.instruments[0], subject.arms.name
        return of_instrument(levels, self._labels, self._text, *names)

    @property
    def itt(self) -> Result:
        """Under ``estimand="late"``, the instrument's own effect: the intention to treat."""
        return self._of_instrument[0]

    @property
    def complier_share(self) -> Result:
        """Likewise, its effect on the treatment."""
        return self._of_instrument[1]

    @property
    def compliers(self) -> pd.DataFrame:
        """Each control's mean among the ``compliers``, with its ``se``, and among ``everyone``."""
        return self._rows("compliers").compliers.copy()

    def curve(self, at: Any = None) -> Curve:
        """The mean outcome had every row received each dose. Doses without support are withheld.

        Parameters
        ----------
        at : list of float, optional
            The doses. By default 15 that span those seen, or each of fewer.
        """
        with progress("Estimating"):
            return doses.curve(self._rows("curve").doses, at, self._labels, self._text)

    @cached_property
    def _at_the_means(self) -> Effects:
        fits = self._rows("at_the_means")
        if fits.subject.arms is not None or len(self._labels.terms) > 1 or any(self._ratios):
            raise DeclinedError(
                "An elasticity needs one treatment that is an amount, and no instruments. For a "
                "yes or no, or arms, use lift()."
            )
        return doses.at_the_means(fits)

    def elasticity(self) -> Result:
        """A dose's effect in percent of the mean outcome, for a rise by 1% of the mean dose."""
        return doses.elasticity(self._at_the_means, self._labels, self._text)

    def targeting(self, on: Names | None = None, outcome: Any = None) -> Targeting:
        """Whom a yes-or-no treatment, or each arm, helps most, and what knowing that is worth.

        Parameters
        ----------
        on : str or list of str, optional
            The controls that effects may depend on; by default, all.
        outcome : str, optional
            Which one, if there are several.
        """
        fits, outcomes = self._rows("targeting"), self._labels.outcomes
        if outcome is None and len(outcomes) > 1:
            raise InputError(f"Say which outcome to target, as in outcome={outcomes[0]!r}.")
        name = outcomes[0] if outcome is None else Header(outcomes).find(outcome)
        with progress("Estimating"):
            fit, rows = fits.average(outcomes.index(name))
        assert fit.data.layout is not None
        controls = chosen(fit.data, fit.data.layout.names if on is None else on, "on")
        labels = replace(self._labels, outcomes=[name], by=None, segments=[])
        notes = [*fits.subject.notes, *fit.notes]
        details: dict[str, str | int] = {**self._text.details, "Score": "AIPW", "Splits": 1}
        text = replace(self._text, **labels.places, details=details, notes=notes)
        text = replace(text, title=words.title(labels), models=[models_note(*fit.models)])
        targets = Targets(fit.stage, controls, fits.subject.seed, fits.splits.n_jobs)
        return Targeting(targets, replace(fits.subject, labels=labels), text, rows)

    def robust_confset(self, level: float = 0.95) -> list[Interval]:
        """The Anderson-Rubin set with the confidence ``level``, as (lower, upper) pieces.

        It holds however weak the instruments are, and so may be infinite, or even empty.

        Parameters
        ----------
        level : float
            The confidence, such as 0.95.
        """
        check_level(level)
        if len(self._ratios) != 1 or not (ratio := self._ratios[0]) or ratio.moments is None:
            raise DeclinedError("The robust set needs instruments, and a single effect.")
        return ratio.moments.confset(level)

    @property
    def first_stage(self) -> pd.Series | None:
        """The instruments' robust F for each effect; None without instruments."""
        if not (found := self._facts.diagnoses):
            return None
        strength = np.concatenate([each.strength for each in found])
        return self._series(strength.reshape(len(self._index), -1).min(axis=1), "first_stage")

    @property
    def overidentification(self) -> pd.Series | pd.DataFrame | None:
        """Hansen's ``statistic``, ``df`` and ``p_value``, by outcome if there are several.

        It is None without surplus instruments.
        """
        found = self._facts.diagnoses
        if not found or found[0].surplus < 1:
            return None
        rows = [(each.hansen_j, each.surplus, each.agreement) for each in found]
        frame = pd.DataFrame(rows, self._labels.outcomes, ["statistic", "df", "p_value"])
        return frame if len(found) > 1 else frame.iloc[0].rename(None)

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """``coef``, ``se``, ``p_value``, ``lower``, ``upper`` and ``split_noise``.

        Parameters
        ----------
        level : float
            The confidence, such as 0.95.
        """
        return pd.concat([super().to_frame(level), self.split_noise], axis=1)

    @cached_property
    def _bias(self) -> Effects:
        if self._facts.diagnoses:
            raise DeclinedError(
                "These bounds are for a confounder of the treatment, which instruments already "
                "allow for. They do not cover an invalid instrument."
            )
        return self._fits.with_bias_scales

    def sensitivity(
        self, cf_y: float = 0.03, cf_d: float = 0.03, rho: float = 1.0, level: float = 0.95
    ) -> pd.DataFrame:
        """Bounds on each effect if a confounder was left out (Chernozhukov et al., 2022).

        The bias is at most |ρ|·√(cf_y·cf_d / (1 − cf_d))·σν, where σ² is the mean squared
        residual and ν² that of the Riesz representer.

        Parameters
        ----------
        cf_y, cf_d : float
            The shares of the outcome's and the treatment's residual variance that it explains.
            With ``by``, they are shares within each segment.
        rho : float
            The correlation of those two parts; 1 is the worst case.
        level : float
            The one-sided confidence of ``ci_lower`` and ``ci_upper``.

        Returns
        -------
        DataFrame
            Also ``robustness_value``: the cf_y = cf_d at which a bound reaches zero.
        """
        both = self._bias
        check_level(level)
        for name, share in (("cf_y", cf_y), ("cf_d", cf_d)):
            if not (isinstance(share, Real) and 0 <= float(share) < 1):
                raise InputError(f"{name} must be a share between 0 and 1, not {share!r}.")
        if not (isinstance(rho, Real) and 0 < abs(float(rho)) <= 1):
            raise InputError(f"rho must lie between -1 and 1 and not be 0, but it is {rho!r}.")
        strength = abs(rho) * np.sqrt(cf_y * cf_d / (1 - cf_d))
        frame, count = pd.DataFrame({"coef": self.coef}), len(self._index)
        for side, sign in (("lower", -1), ("upper", 1)):
            bound = both.along(np.kron([[1, sign * strength]], np.eye(count)))
            frame[side] = bound.theta
            frame[f"ci_{side}"] = bound.theta + sign * norm.ppf(level) * bound.se
        ratio = self.coef.abs() / abs(rho) / both.theta[count:]
        frame["robustness_value"] = ratio.map(robustness_value)
        return frame[["ci_lower", "lower", "coef", "upper", "ci_upper", "robustness_value"]]

    def _body(self) -> list[str | Section]:
        return self._parts

    @cached_property
    def _parts(self) -> list[str | Section]:
        fits, table = self._fits, self._table()
        is_doubted = not fits.diagnoses and fits.outcomes[0].first.data.chances is None
        if is_doubted:
            pairs = zip(table.rows, self.sensitivity().robustness_value, strict=True)
            rows = [(*row, f"{share:.1%}") for row, share in pairs]
            table = Section("", "", (*table.header, "Robustness"), rows)
        is_family = len(self._labels.outcomes) > 1 or self._labels.are_arms
        further = self._at_once() if is_family else []
        if fits.subject.question.is_local:
            further += [_titled(self.itt, "Intention to treat")]
            further += [_titled(self.complier_share, "Share of compliers")]
        elif self._labels.are_arms and fits.outcomes[0].levels:
            further += [_titled(self.means, "Means")]
        return [table, *further, *words.explanation(fits, self._text, has_robustness=is_doubted)]


def _titled(result: Result, title: str) -> Section:
    table = result._table()
    return Section("", "", (title, *table.header[1:]), table.rows)
