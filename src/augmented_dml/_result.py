"""What every result has: labelled estimates, their intervals and tests, and words."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy.stats import norm

from augmented_dml._core.effects import Effects
from augmented_dml._core.instruments import Moments, check_level
from augmented_dml._core.joint import joint_critical_value, step_down
from augmented_dml._files import FilePath
from augmented_dml._saved import write
from augmented_dml.errors import AugmentedDMLError, DeclinedError
from augmented_dml.report.column import Column, Term, estimates_section, p_value_text
from augmented_dml.report.journal import Table
from augmented_dml.report.summary import Summary
from augmented_dml.report.text import Section, number


@dataclass(frozen=True)
class Text:
    """A result's words.

    Attributes
    ----------
    terms, outcomes : list of str
        For each estimate, its row and its column in a table.
    details : dict
        The lower part of that column.
    models : list of str
        Notes on the models, which a table has too.
    null : float, optional
        The value that stands for no effect. Means have none.
    quantity : str
        What an axis calls the estimates, before the outcome's name.
    """

    title: str
    terms: list[str]
    outcomes: list[str]
    estimand: str
    rows: int
    details: dict[str, str | int]
    models: list[str]
    notes: list[str]
    null: float | None = 0.0
    quantity: str = "effect on"
    origin: dict[str, Any] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """Each estimate's, with its outcome if there are several."""
        if len({*self.outcomes}) == 1:
            return self.terms
        return [
            f"{outcome}: {term}" for outcome, term in zip(self.outcomes, self.terms, strict=True)
        ]


@dataclass(frozen=True)
class Ratio:
    """An estimate whose denominator is uncertain, and whose interval inverts a test.

    Without ``moments`` it has no interval. One that ``spans_usual`` holds the normal one too, and
    one that ``is_weak`` rests on weak instruments. It cannot be under ``least``.
    """

    moments: Moments | None
    spans_usual: bool = False
    is_weak: bool = False
    least: float = -np.inf


class Result:
    """Estimates with their covariance, and what they mean. Series and frames share one index."""

    _ratios: Sequence[Ratio | None] = ()
    # What a file keeps. For any of that which a loaded result lacks, it has the reason.
    _KEPT: ClassVar[tuple[str, ...]] = ("_effects", "_index", "_text", "_ratios")
    _declined: Mapping[str, str] = {}

    def __init__(
        self, effects: Effects, index: pd.Index, text: Text, ratios: Sequence[Ratio | None] = ()
    ) -> None:
        self._effects, self._index, self._text, self._ratios = effects, index, text, ratios

    def save(self, path: FilePath) -> None:
        """Write it as JSON, with no row of data. :func:`load` reads it.

        Parameters
        ----------
        path : str or Path
            Any earlier file is replaced only once the new one is whole.
        """
        write(self, self._text.origin, path)

    def _state(self) -> dict[str, Any]:
        state, declined = {}, {}
        for name in self._KEPT:
            try:
                state[name.lstrip("_")] = getattr(self, name)
            except AugmentedDMLError as error:
                declined[name.lstrip("_")] = str(error)
        return state | {"declined": declined}

    @classmethod
    def _restored(cls, declined: dict[str, str], **state: Any) -> "Result":
        result, names = object.__new__(cls), {name.lstrip("_"): name for name in cls._KEPT}
        kept = {name: state[key] for key, name in names.items() if key not in declined}
        vars(result).update(kept, _declined=declined)
        return result

    def _live(self, name: str, asked: str) -> Any:
        """An attribute that holds rows, for something that needs them."""
        if (found := vars(self).get(name)) is None:
            raise DeclinedError(
                self._declined.get(asked)
                or f"{asked} needs the rows, which a saved result does not hold. Run the analysis "
                "again; its options and seed are in origin."
            )
        return found

    @property
    def origin(self) -> dict[str, Any]:
        """The ``call`` that made it, with its ``options``, ``seed`` and ``versions``."""
        return deepcopy(self._text.origin)

    def _series(self, values: Any, name: str) -> pd.Series:
        return pd.Series(values, self._index, name=name, copy=True)

    @property
    def coef(self) -> pd.Series:
        """The estimates."""
        return self._series(self._effects.theta, "coef")

    @property
    def se(self) -> pd.Series:
        """Their standard errors, with the noise of any splits and any allowance for bias."""
        return self._series(self._effects.se, "se").where(self.coef.notna())

    @property
    def cov(self) -> pd.DataFrame:
        """Their covariance."""
        known = 0 * self._effects.theta
        return pd.DataFrame(self._effects.cov + known + known[:, None], self._index, self._index)

    @property
    def p_value(self) -> pd.Series:
        """Two-sided p-values for no effect, by the test that ``confint`` inverts."""
        null = self._text.null or 0.0
        p = 2 * norm.sf(((self.coef - null) / self.se).abs())
        for j, ratio in enumerate(self._ratios):
            if ratio is not None:
                own = np.nan if ratio.moments is None else ratio.moments.p_value(null)
                p[j] = max(own, p[j]) if ratio.spans_usual else own
        return self._series(p, "p_value")

    @property
    def adjusted_p_value(self) -> pd.Series:
        """The same, allowing for all the tests at once (Romano and Wolf, 2005)."""
        return self._series(step_down(self._effects, self.p_value.to_numpy()), "adjusted_p_value")

    @property
    def n_obs(self) -> int:
        """How many rows were used, counting each as often as it stands for."""
        return self._text.rows

    @property
    def estimand(self) -> str:
        """What the numbers estimate, and under which assumption."""
        return self._text.estimand

    @property
    def notes(self) -> list[str]:
        """What was done to the data, and anything else that a reader should know."""
        return [*self._text.notes]

    def confint(self, level: float = 0.95, joint: bool = False) -> pd.DataFrame:
        """The bounds ``lower`` and ``upper``.

        They are normal. But those of a lift or a ratio are Fieller's, and those of an effect with
        instruments span Anderson and Rubin's set, so both may be lopsided or infinite.

        Parameters
        ----------
        level : float
            The confidence, such as 0.95.
        joint : bool
            Whether all intervals are to hold at once.
        """
        check_level(level)
        effects, critical = self._effects, norm.ppf((1 + level) / 2)
        if joint:
            critical = joint_critical_value(effects, level)
            level = 1 - 2 * norm.sf(critical)
        ends = effects.theta[:, None] + np.outer(effects.se, [-critical, critical])
        for j, ratio in enumerate(self._ratios):
            if ratio is not None:
                own = ratio.moments.confset(level) if ratio.moments else [(-np.inf, np.inf)]
                found = [*np.ravel(own), *(ends[j] if ratio.spans_usual or not own else ())]
                ends[j] = max(min(found), ratio.least), max(found)
        return pd.DataFrame(ends, self._index, ["lower", "upper"])

    def to_frame(self, level: float = 0.95) -> pd.DataFrame:
        """``coef``, ``se``, ``p_value``, ``lower`` and ``upper``.

        Parameters
        ----------
        level : float
            The confidence, such as 0.95.
        """
        return pd.concat([self.coef, self.se, self.p_value, self.confint(level)], axis=1)

    def summary(self) -> Summary:
        """The estimates, what they mean and how they were made, as text."""
        return Summary.of(self._text.title, [*self._body(), *(f"Note: {n}" for n in self.notes)])

    def _body(self) -> list[str | Section]:
        return [self._table(), *self._at_once(), self.estimand, *self._text.models]

    def _table(self) -> Section:
        section = estimates_section(self._terms(self._text.names))
        if self._text.null is not None:
            return section
        return Section("", "", section.header[:-1], [row[:-1] for row in section.rows])

    def _at_once(self) -> list[Section]:
        """Joint intervals and adjusted p-values, if there are several tests."""
        if len(self._index) == 1 or self._text.null is None:
            return []
        parts = (
            self._text.names,
            self.confint(joint=True).to_numpy(),
            self.se,
            self.adjusted_p_value,
        )
        rows: list[tuple[str, ...]] = [
            (name, f"{number(low, se)} to {number(high, se)}", p_value_text(p))
            for name, (low, high), se, p in zip(*parts, strict=True)
        ]
        return [Section("", "", ("All at once", "Joint 95% interval", "Adjusted p-value"), rows)]

    def plot(self, ax: Any = None) -> Any:
        """Draw the estimates and their 95% intervals on a Matplotlib axis, and return it.

        Parameters
        ----------
        ax : Axes, optional
            By default, that of a new figure. Several outcomes share out its place.
        """
        return Table({column.outcome: column for column in self._columns()}).plot(ax)

    def _terms(self, names: list[str]) -> list[Term]:
        frame = self.to_frame()[[*Term._fields[1:]]]
        frame = frame.assign(p_value=np.nan) if self._text.null is None else frame
        return [
            Term(name, *row) for name, row in zip(names, frame.to_numpy().tolist(), strict=True)
        ]

    def _columns(self) -> list[Column]:
        """One for each outcome."""
        text, columns = self._text, []
        terms, notes = self._terms(text.terms), [*text.models, *text.notes]
        for outcome in dict.fromkeys(text.outcomes):
            own = [j for j, name in enumerate(text.outcomes) if name == outcome]
            weak = [
                text.terms[j] for j, r in enumerate(self._ratios) if j in own and r and r.is_weak
            ]
            shown = [terms[j] for j in own]
            columns.append(
                Column(outcome, shown, text.details, notes, weak, text.null, text.quantity)
            )
        return columns

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
