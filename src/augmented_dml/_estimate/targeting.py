"""What ``targeting`` returns: each row's effect, and what ranking by it is worth."""

import warnings
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from augmented_dml._core.controls import Control, Layout
from augmented_dml._core.data import Array
from augmented_dml._core.effects import Effects
from augmented_dml._core.linalg import orthonormal_span
from augmented_dml._core.variance import held_out_residual
from augmented_dml._estimands.ranking import MIN_GROUP
from augmented_dml._estimands.targets import Targets
from augmented_dml._estimate.derived import retold
from augmented_dml._estimate.labels import Labels
from augmented_dml._estimate.overlap import plain_columns
from augmented_dml._estimate.policy import Policy, choose_policy
from augmented_dml._estimate.subject import Subject
from augmented_dml._progress import progress
from augmented_dml._result import Result, Text
from augmented_dml._tables.names import Header
from augmented_dml.errors import AugmentedDMLWarning, InputError
from augmented_dml.report.column import p_value_text
from augmented_dml.report.summary import Summary
from augmented_dml.report.text import Section, joined, number

_SHARES = np.linspace(0, 1, 21)[1:]
_JUDGED = "Each fifth of the rows but the first was ranked by a model of the fifths before it."


class Groups(Result):
    """The effect in groups that were ranked by their predicted effect, from the lowest up.

    Attributes
    ----------
    profile : DataFrame
        Each group's mean predicted effect, and its mean of each control.
    """

    _KEPT = (*Result._KEPT, "profile")
    _members: pd.Series | pd.DataFrame
    profile: pd.DataFrame

    @property
    def members(self) -> pd.Series | pd.DataFrame:
        """The group of each judged row; with arms, for each."""
        return self._live("_members", "members")


@dataclass(frozen=True, repr=False, eq=False)
class Targeting:
    """Whom a treatment helps most. With several arms, what is one series has a column for each."""

    _targets: Targets
    _subject: Subject
    _text: Text
    # Each row's position in the table.
    _rows: Any

    @property
    def _labels(self) -> Labels:
        return self._subject.labels

    def _by_arm(self, values: Array, index: Any, name: str) -> Any:
        frame = pd.DataFrame(values, index, self._labels.index, copy=True)
        return frame if frame.shape[1] > 1 else frame.iloc[:, 0].rename(name)

    def _by_row(self, values: Array, rows: Any, name: str) -> Any:
        """For these positions in the table, in its order and under its labels."""
        order = np.argsort(rows, kind="stable")
        return self._by_arm(values[order], self._subject.new_rows.labels(rows[order]), name)

    def _read(self, data: Any) -> tuple[Array, pd.Index, Any]:
        """Some rows' controls, their labels, and which of them the fit could have read."""
        targets = self._targets
        if data is None:
            order = np.argsort(self._rows, kind="stable")
            index = self._subject.new_rows.labels(self._rows[order])
            return targets.x[order], index, np.ones(len(order), bool)
        x, index = self._subject.new_rows.read(data, targets.on)
        is_new = np.isnan(x) & ~np.isin(np.arange(x.shape[1]), [*targets.layout.fill])
        if is_new.any():
            names = joined(
                [str(c.name) for c, own in zip(targets.on, is_new.T, strict=True) if own.any()]
            )
            warnings.warn(
                f"{is_new.any(axis=1).sum():,} rows lack {names}, which the fit always had, so "
                "they get no answer. To learn from such rows, estimate with fill_missing=True.",
                AugmentedDMLWarning,
                stacklevel=3,
            )
        return np.where(is_new, 0.0, x), index, ~is_new.any(axis=1)

    def predict(self, data: Any = None) -> pd.Series | pd.DataFrame:
        """Each row's effect, given the controls that it may depend on.

        Parameters
        ----------
        data : DataFrame or path, optional
            It is read as the fit's table was. By default the fit's own rows.
        """
        x, index, is_read = self._read(data)
        return self._by_arm(
            np.where(is_read[:, None], self._targets.predict(x), np.nan), index, "effect"
        )

    @property
    def scores(self) -> pd.Series | pd.DataFrame:
        """Each row's doubly robust score.

        It is noisy, but its mean over any rows chosen by their controls is their mean effect.
        """
        return self._by_row(self._targets.scores, self._rows, "score")

    def _result(
        self, kind: type[Any], effects: Effects, name: str, terms: list[Any], *words: str
    ) -> Any:
        """Of effects that run by arm, and then by some terms."""
        own = self._labels
        labels = replace(own, by=name, segments=terms)
        return kind(effects, labels.index, retold(self._text, labels, *words))

    def groups(self, count: int = 4) -> Groups:
        """The effects in equal groups by predicted effect, measured on rows that did not rank them.

        Parameters
        ----------
        count : int
            How many groups.
        """
        if not isinstance(count, Integral):
            raise InputError(f"count must be a whole number, not {count!r}.")
        with progress("Ranking"):
            rankings, data = self._targets.rankings, self._targets.data
        result: Groups = self._result(
            Groups,
            Effects.stack([ranking.groups(count) for ranking in rankings]),
            "group",
            [*range(1, count + 1)],
            f"{self._text.title}, in groups by predicted effect",
            "average in ranked groups",
            f"This estimates the mean effect in groups, from the lowest predicted up. {_JUDGED}",
        )
        rows, inside = rankings[0].rows, [ranking.members(count) for ranking in rankings]
        members = np.column_stack([1 + own.argmax(axis=1) for own in inside])
        result._members = self._by_row(members, self._rows[rows], "group")
        columns = pd.DataFrame(dict(plain_columns(data))).iloc[rows]
        tables = (columns.assign(**{"predicted effect": ranking.predicted}) for ranking in rankings)
        means = [
            (w := (own * data.w[rows, None]).T) @ table.fillna(0) / (w @ table.notna())
            for own, table in zip(inside, tables, strict=True)
        ]
        result.profile = pd.concat(means).set_axis(result.coef.index).T
        return result

    def projection(self, columns: Any = None) -> Result:
        """The best linear summary of the effect (Semenova and Chernozhukov, 2021).

        Parameters
        ----------
        columns : str or list of str, optional
            Any of the controls. By default, those that predictions depend on.
        """
        data, scores = self._targets.data, self._targets.scores
        controls = self._targets.on if columns is None else chosen(data, columns, "projection")
        blocks = [Layout.of([c]).encoded(c.values[:, None]) for c in controls]
        x, names = (
            np.hstack([own for own, _ in blocks]),
            [name for _, own in blocks for name in own],
        )
        root = np.sqrt(data.w)[:, None]
        span, to_span = orthonormal_span(x, root[:, 0], constant=True)
        if span.shape[1] <= x.shape[1]:
            raise InputError(
                f"Of {joined([*map(str, names)])}, some are constant or determine another. "
                "Name fewer columns."
            )
        loadings = span.T @ (scores * root)
        noise = held_out_residual(
            span.__getitem__, data.clusters, None, scores * root - span @ loadings
        )[0]
        influence = np.hstack([span @ to_span.T * own[:, None] for own in noise.T])
        return self._result(
            Result,
            Effects.of((to_span @ loadings).T.ravel(), influence, data.clusters),
            "term",
            ["constant", *names],
            f"{self._text.title}, as a line",
            "best linear summary",
            "This estimates the least-squares line through the rows' effects. A slope describes "
            "how the effect differs along a column, and not what changing that column would do.",
        )

    @property
    def rate(self) -> pd.Series | pd.DataFrame:
        """What the ranking is worth: an ``estimate``, ``se`` and one-sided ``p_value``.

        It is the area between the Qini curve and a random order's line, in the outcome's units.
        """
        with progress("Ranking"):
            found = Effects.stack([ranking.rate() for ranking in self._targets.rankings])
        p_value = norm.sf(found.theta / found.se.clip(min=1e-300))
        return self._by_arm(
            np.array([found.theta, found.se, p_value]), ["estimate", "se", "p_value"], "rate"
        )

    def plot(self, ax: Any = None) -> Any:
        """Draw each arm's Qini curve: what treating its top share adds to the mean outcome.

        Parameters
        ----------
        ax : Axes, optional
            By default, that of a new figure.
        """
        from augmented_dml.report.curves import draw_gains

        with progress("Ranking"):
            curves = [ranking.gains(_SHARES) for ranking in self._targets.rankings]
        named = dict(zip(self._labels.rows, ((c.theta, c.se) for c in curves), strict=True))
        return draw_gains(_SHARES, named, str(self._labels.outcomes[0]), ax)

    def policy(
        self, cost: Any = 0.0, budget: float | None = None, depth: int | None = None
    ) -> Policy:
        """A rule for whom to treat, and what it is worth over treating nobody or everybody.

        Parameters
        ----------
        cost : float or dict
            That of treating a row, in the outcome's units; or each arm's.
        budget : float, optional
            The largest share of the rows that may be treated.
        depth : {1, 2}, optional
            Makes the rule a tree with so many questions in a row.
        """
        with progress("Choosing"):
            index = self._subject.new_rows.labels(self._rows)
            return choose_policy(
                self._targets, self._subject, self._text, self._read, index, cost, budget, depth
            )

    def summary(self) -> Summary:
        """The test of the ranking, and the effects in up to four groups, as text."""
        rate, count = pd.DataFrame(self.rate).T, len(self._targets.rankings[0].rows) // MIN_GROUP
        groups = [self.groups(min(count, 4))._table()] if count > 1 else []
        rows: list[tuple[str, ...]] = [
            (name, number(area, se), number(se, se), p_value_text(p))
            for name, (area, se, p) in zip(self._labels.rows, rate.to_numpy(), strict=True)
        ]
        test = Section("", "", ("Worth of the ranking", "Area", "Std. error", "p-value"), rows)
        names = joined([str(control.name) for control in self._targets.on])
        parts: list[Any] = [test, *groups, f"Effects may depend on {names}. {_JUDGED}"]
        notes = [f"Note: {note}" for note in self._text.notes]
        return Summary.of(f"{self._text.title}, and for whom", [*parts, *notes])

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def chosen(data: Any, names: Any, role: str) -> list[Control]:
    """Those of the data's controls, in their own order."""
    controls = data.layout.controls(data.x)
    try:
        found = Header(control.name for control in controls).find_all(names)
    except InputError as error:
        raise InputError(
            f"{role} takes columns that are among the fit's controls. {error} Blocks are no "
            "controls: for effects that differ between them, estimate with by=."
        ) from error
    if not found:
        raise InputError(f"{role} is empty. Name some controls, or leave it out.")
    return [control for control in controls if control.name in found]
