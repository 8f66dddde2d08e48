"""The result of ``did``, and its means by event time, cohort and period."""

from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.stats import norm

from augmented_dml._core.data import Array
from augmented_dml._core.instruments import check_level
from augmented_dml._core.joint import joint_critical_value, zero_test
from augmented_dml._did.models import Watch
from augmented_dml._did.plan import Plan
from augmented_dml._did.words import Account
from augmented_dml._estimands.differences import Weighed
from augmented_dml._result import Result, Text
from augmented_dml.errors import DeclinedError, InputError
from augmented_dml.report.text import Section, joined, time_text

Kind = Literal["event", "cohort", "time", "cell"]
_TITLES = {"event": "time since adoption", "cohort": "cohort", "time": "period", "cell": "cell"}


@dataclass(frozen=True, repr=False, eq=False)
class DiD(Result):
    """Effects of adopting a treatment. ``did`` gives their mean over all treated rows."""

    _cells: Weighed
    _account: Account
    _plan: Plan | None
    # The means that are taken in turn: each one's members, and whether they count equally.
    _pools: tuple[tuple[Array, bool], ...]
    _index: pd.Index
    _kind: Kind | None = None
    # The cells that a window has left, if there was one.
    _within: pd.Series | None = None

    @classmethod
    def _of(cls, plan: Plan, n_jobs: int | None, watch: Watch | None = None) -> "DiD":
        """The mean over all treated rows."""
        cells, account = plan.run(n_jobs, watch)
        members = 1.0 * (account.cells.event >= 0).to_numpy()[None]
        index = pd.Index([account.treatment], name="treatment")
        return cls(cells, account, plan, ((members, False),), index)

    @cached_property
    def _pooled(self) -> tuple[Weighed, Array]:
        """The effects, and each cell's share in each."""
        own, shares = self._cells, np.eye(len(self._account.cells))
        for members, equally in self._pools:
            shares = own.shares(members, equally=equally) @ shares
            own = own.pooled(members, equally=equally)
        return own, shares

    def __post_init__(self) -> None:
        vars(self).update(_effects=self._pooled[0].effects, _text=self._words())

    @property
    def _members(self) -> Any:
        """Which cells count in any effect."""
        return self._pooled[1].any(axis=0)

    @property
    def _steps(self) -> Array:
        """Each effect's mean number of periods from the base period. A trend's bias grows so."""
        return self._pooled[1] @ self._account.cells.steps.to_numpy()

    def _rows(self, need: str) -> Plan:
        plan: Plan = self._live("_plan", need)
        return plan

    def _from(self, origin: dict[str, Any]) -> "DiD":
        """The same, but made by another call."""
        return replace(self, _account=replace(self._account, origin=origin))

    def _state(self) -> dict[str, Any]:
        pools = [(members.astype(int), equally) for members, equally in self._pools]
        within = None if self._within is None else self._within.to_numpy()
        state = {"cells": self._cells, "account": replace(self._account, codes=[]), "pools": pools}
        return state | {"index": self._index, "kind": self._kind, "within": within}

    @classmethod
    def _restored(cls, **state: Any) -> "DiD":  # type: ignore[override]
        pools, within = tuple(state["pools"]), state["within"]
        own = pools, state["index"], state["kind"], None if within is None else pd.Series(within)
        return cls(state["cells"], state["account"], None, *own)

    def _words(self) -> Text:
        account, kind, estimand = self._account, self._kind, self._account.estimand
        if self._within is not None:
            cells = account.cells[self._within]
            cohorts = joined([*map(time_text, cells.cohort.unique())])
            estimand += (
                f" Of those, this describes event times {cells.event.min()} to "
                f"{cells.event.max()}, for those first treated in {cohorts}."
            )
        labels = [
            ", ".join(map(time_text, k if isinstance(k, tuple) else [k])) for k in self._index
        ]
        by = f", by {_TITLES[kind]}" if kind else ""
        return Text(
            f"Effect of {account.treatment} on {account.outcome}{by}",
            [f"{kind} {label}" if kind else label for label in labels],
            [account.outcome] * len(labels),
            estimand,
            account.rows,
            account.details,
            account.models,
            account.notes,
            origin=account.origin,
        )

    def by(
        self, kind: Kind, window: tuple[float, float] | None = None, balanced: bool = False
    ) -> "DiD":
        """The mean effect at each event time, in each cohort or period, or in each cell.

        Parameters
        ----------
        kind : {"event", "cohort", "time", "cell"}
            The first and last include placebo effects before adoption, but for the base period.
        window : (first, last), optional
            The event times to use, where adoption is at 0.
        balanced : bool
            Whether to use only the cohorts that are seen at all of those.
        """
        if kind not in tuple(_TITLES):
            raise InputError(f"kind must be one of {', '.join(map(repr, _TITLES))}, not {kind!r}.")
        cells = self._account.cells
        used = (cells.event >= 0) | (kind in ("event", "cell"))
        used &= True if self._within is None else self._within
        if window is not None:
            if np.shape(window) != (2,) or not all(isinstance(end, Real) for end in window):
                raise InputError(
                    f"window must be two event times, such as (-3, 5), not {window!r}."
                )
            used &= cells.event.between(*window)
        if balanced:
            used &= used.groupby(cells.cohort).transform("sum") == cells.event[used].nunique()
        if not used.any():
            raise InputError(
                f"No cohort is seen {'throughout' if balanced else 'in'} that window. Event times "
                f"run from {cells.event.min()} to {cells.event.max()}; choose a window among them."
            )
        groups = cells[used].groupby(
            ["cohort", "time"] if kind == "cell" else kind, sort=kind == "event"
        )
        codes = groups.ngroup().reindex(cells.index).to_numpy()
        members = 1.0 * (codes == np.arange(groups.ngroups)[:, None])
        within = used if window is not None or balanced else self._within
        pools, index = ((members, False),), groups.size().index
        return replace(self, _pools=pools, _index=index, _kind=kind, _within=within)

    @property
    def overall(self) -> "DiD":
        """The mean of these effects after adoption. Event times and periods count equally."""
        if self._kind is None:
            return self
        members = 1.0 * (self._steps > self._account.anticipation + 0.5)[None]
        if not members.any():
            raise InputError("These effects are all before adoption. Widen the window.")
        return replace(
            self,
            _pools=(*self._pools, (members, self._kind in ("event", "time"))),
            _index=pd.Index([f"mean by {_TITLES[self._kind]}"], name="treatment"),
            _kind=None,
        )

    @property
    def pretrends(self) -> pd.Series:
        """Wald's test that all event times before the base period show no effect."""
        statistic, df, p_value = zero_test(self._before().effects)
        return pd.Series({"statistic": statistic, "df": df, "p_value": p_value}, name="pretrends")

    def sensitivity(self, ratio: float = 1.0, level: float = 0.95) -> pd.DataFrame:
        """Bounds if trends are not parallel (Rambachan and Roth, 2023).

        Parameters
        ----------
        ratio : float
            How far they may part in each period, over the most that they did in an earlier one.
        level : float
            The confidence of ``ci_lower`` and ``ci_upper``, which are conservative.

        Returns
        -------
        DataFrame
            Also ``breakdown`` and ``ci_breakdown``: the ratios at which each reaches zero.
        """
        check_level(level)
        if not (isinstance(ratio, Real) and float(ratio) >= 0):
            raise InputError(f"ratio must be a number from 0, not {ratio!r}.")
        before, tail = self._before().effects, (1 - level) / 4
        # The base period's effect is 0.
        moves = before.along(np.eye(len(before.theta)) - np.eye(len(before.theta), k=1))
        seen = np.abs(moves.theta)
        most = np.max(seen + joint_critical_value(moves, 1 - 2 * tail) * moves.se)
        steps = pd.Series(self._steps, self._index)[self._steps > 0]
        coef, margin = self.coef[steps.index], norm.isf(tail) * self.se[steps.index]
        near, far = ratio * steps * seen.max(), ratio * steps * most + margin
        bounds = {"ci_lower": coef - far, "lower": coef - near, "coef": coef, "upper": coef + near}
        return pd.DataFrame(bounds).assign(
            ci_upper=coef + far,
            breakdown=coef.abs() / (steps * seen.max()),
            ci_breakdown=(coef.abs() - margin).clip(lower=0) / (steps * most),
        )

    def _before(self) -> Weighed:
        """The placebo effects, by their distance from the base period, the farthest first."""
        steps = self._account.cells.steps.to_numpy()
        if steps.min() > 0:
            raise DeclinedError("Earlier trends need two periods before some cohort's treatment.")
        return self._cells.pooled(1.0 * (steps == np.unique(steps[steps < 0])[:, None]))

    def _body(self) -> list[str | Section]:
        parts: list[str | Section] = [self._table(), self.estimand]
        if self._account.cells.steps.min() < 0 and np.isfinite(p := self.pretrends.p_value):
            parts.append(f"The test that earlier trends were parallel has a p-value of {p:.3f}.")
        return [*parts, *self._account.models]

    def plot(self, ax: Any = None) -> Any:
        """Draw the estimates with 95% intervals, and along time with a joint band too.

        Parameters
        ----------
        ax : Axes, optional
            By default, that of a new figure.
        """
        if self._kind is None or self._kind == "cell":
            return super().plot(ax)
        from augmented_dml.report.events import draw_events

        names = _TITLES[self._kind], self._account.outcome
        return draw_events(self.to_frame(), self.confint(joint=True), *names, ax)
