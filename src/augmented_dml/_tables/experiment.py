"""The columns of ``estimate``, which may have arms, blocks, known chances and counts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.blocks import blocked
from augmented_dml._core.data import Array, Data, Indices, normalise_weights
from augmented_dml._core.identification import is_binary
from augmented_dml._tables.arms import ArmLabels, from_dummies, read_arms
from augmented_dml._tables.columns import Table
from augmented_dml._tables.design import Experiment
from augmented_dml._tables.limits import MAX_COUNT, check_written_out
from augmented_dml._tables.options import Reading
from augmented_dml._tables.roles import Roles
from augmented_dml._tables.selection import Columns
from augmented_dml.errors import DeclinedError, InputError
from augmented_dml.report.text import counted


class ExperimentColumns(Columns):
    """``arms`` is None unless the treatment was read as arms, rather than as numbers.

    ``words`` has what a yes-or-no treatment or instrument calls its 0 and its 1.
    """

    arms: ArmLabels | None = None

    def __init__(self, data: Any, roles: Roles, reading: Reading, design: Experiment) -> None:
        self.design, self._dummies, self.words = design, False, dict[Any, tuple[Any, ...]]()
        reading = replace(reading, fill_missing=True) if design.is_known else reading
        super().__init__(data, replace(roles, blocks=design.blocks, extras=design.columns), reading)
        if self.named.instruments:
            self._orient_offer()
        if self.named.blocks:
            self._drop_incomplete_blocks()
        for code, label in enumerate(self.arms.labels if self.arms else ()):
            if not (self._treatment_codes == code).any():
                raise InputError(
                    f"No row of the arm {label!r} is left. Fill in its gaps, or remove it."
                )
        if (counts := self.counts) is not None and self._looks_like_means(counts):
            self.notes.append(
                "Each row was taken for that many identical outcomes. If it is their mean, the "
                "errors are far too small: use the rows behind it."
            )

    def _looks_like_means(self, counts: Array) -> bool:
        """Whether no two rows differ in their outcome alone, and that has fractions."""
        if counts.min() < 2 or not (self.values[self.named.outcome] % 1).any():
            return False
        keys = [self.values[name] for name in self.named.treatments]
        keys += [*self.labels.values(), *(control.values for control in self.controls)]
        return not pd.DataFrame(dict(enumerate(keys))).duplicated().any()

    def _orient_offer(self) -> None:
        """Of a lone instrument's two words, the one under which more are treated counts as 1."""
        (name, *others), treatments = self.named.instruments, self.named.treatments
        if self.arms and len(self.arms.labels) > 2:
            raise DeclinedError(
                "Instruments take no treatment of over two arms. Give a dummy for each arm but the "
                "baseline, and as many instruments."
            )
        levels = self._instruments[name].levels if name in self._instruments else None
        if others or len(treatments) > 1 or len(levels or ()) != 2 or not np.ptp(self.values[name]):
            return
        data = self.plain_data(treatments)
        t, z, words = data.t[:, 0], self.values[name], tuple(levels or ())
        if data.mean((t - data.mean(t)) * z) < 0:
            self.values[name], words = 1 - z, words[::-1]
        self.words[name], how = words, f"{words[0]} as 0, {words[1]} as 1"
        self.readings = [(n, r, how if n == str(name) else h) for n, r, h in self.readings]

    def _read(self, table: Table, name: Any, role: str) -> Array:
        values = super()._read(table, name, role)
        if role == "treatment" and self.arms is None and is_binary(values[~np.isnan(values)]):
            self.words[name] = table.words(name, values)
        return values

    def _amounts(self) -> dict[Any, Array]:
        amounts = super()._amounts()
        if self.arms is None:
            return amounts
        codes = amounts.pop(self.arms.name)
        known = np.where(np.isnan(codes), np.nan, 1)
        return amounts | {
            f"share in {arm}": known * (codes == j) for j, arm in enumerate(self.arms.labels)
        }

    def yes_or_no(self, name: Any) -> ArmLabels:
        """The two values of such a column, in its own words."""
        return ArmLabels(name, self.words.get(name, (0, 1)), 0, (0, 1))

    def _treatment(self, table: Table, name: Any) -> Array:
        is_alone = len(self.named.treatments) == 1
        if is_alone and (found := read_arms(table, name, self.design.baseline)):
            self.arms = found[0]
            return found[1]
        return super()._treatment(table, name)

    @property
    def counts(self) -> Array | None:
        """How many observations each row stands for."""
        counts = self.extras.get("frequency")
        if counts is not None:
            known = counts[~np.isnan(counts)]
            if (known < 0).any() or (known % 1).any() or known.sum() > MAX_COUNT:
                raise InputError(
                    f"frequency must hold whole numbers from 0, which add up to at most "
                    f"{MAX_COUNT:,}. For sampling weights, say weights=."
                )
        return counts

    def _check_treatments(self) -> None:
        named, values = self.named, {name: self.values[name] for name in self.named.treatments}
        # In a panel they may be lags, which ``estimate`` allows if asked.
        if not (named.fixed_effects or named.instruments):
            if found := from_dummies(values, self.design.baseline):
                self.arms, self._dummies = found[0], True
                return
            super()._check_treatments()
        if self.design.baseline is not None and self.arms is None:
            raise InputError(
                "baseline needs one column of arms, or dummies that exclude each other."
            )

    @property
    def arm_codes(self) -> Indices:
        """Each row's position among the arms, or its value of a yes-or-no instrument."""
        return (
            self.instruments[0][1].astype(int) if self.named.instruments else self._treatment_codes
        )

    @property
    def _treatment_codes(self) -> Indices:
        named = self.named
        if self._dummies:
            assert self.arms is not None
            places = [self.arms.labels.index(name) for name in named.treatments]
            return (np.array(places) @ [self.values[name] for name in named.treatments]).astype(int)
        return self.values[named.treatments[0]].astype(int)

    @property
    def compared(self) -> ArmLabels | None:
        """The arms that an average compares: those read, a 0 and 1, or an instrument's."""
        named = self.named
        if self.arms and not named.instruments:
            return self.arms
        sources = self.instruments or [(name, self.values[name]) for name in named.treatments]
        is_plain = len(sources) == 1 and is_binary(sources[0][1])
        return self.yes_or_no(sources[0][0]) if is_plain else None

    def _block_codes(self) -> Indices:
        labels = np.column_stack([self.labels[name] for name in self.named.blocks])
        return (
            pd.DataFrame(labels).groupby([*range(labels.shape[1])], sort=False).ngroup().to_numpy()
        )

    def _drop_incomplete_blocks(self) -> None:
        if (arms := self.compared) is None:
            return
        codes, has = self._block_codes(), np.zeros((len(self.rows), len(arms.labels)), bool)
        has[codes, self.arm_codes] = True
        is_lacking = ~has[codes].min(axis=1)
        if not is_lacking.any():
            return
        rows = np.flatnonzero(is_lacking)[np.unique(codes[is_lacking], return_index=True)[1]]
        parts = [self.labels_of(name)[rows[:3]] for name in self.named.blocks]
        shown = "; ".join(", ".join(map(str, block)) for block in zip(*parts, strict=True))
        which = f"{counted(len(rows), 'block')} without some arm ({shown}{'; …' * (len(rows) > 3)})"
        if is_lacking.mean() > 0.5:
            raise InputError(
                f"Most rows are in the {which}. Merge blocks, or compare fewer arms. If whole "
                "groups were assigned, name those as the cluster."
            )
        self._drop(
            is_lacking, f"were in {which}, and were dropped. The estimate describes the rest"
        )

    def repeat_rows(self, why: str) -> None:
        """Write out the rows that stand for several."""
        if (counts := self.counts) is None:
            return
        check_written_out(why, counts.sum())
        del self.extras["frequency"], self.values[self.named.extras["frequency"]]
        self.keep(np.repeat(np.arange(len(counts)), counts.astype(int)))

    def plain_data(self, treatments: Sequence[Any]) -> Data:
        """With any arms as their indicators, and with the counts among the weights."""
        data, counts = super().plain_data(treatments), self.counts
        if self.arms and not self._dummies:
            data = replace(data, t=1.0 * (data.t == self.arms.order[1:]))
        if counts is None:
            return data
        weights = normalise_weights(data.w, len(counts), counts) * counts
        return replace(data, weights=weights, counts=counts)

    def arm_data(self) -> Data:
        """The data of an average, whose treatment is the arms that are ``compared``."""
        arms, data = self.compared, self.plain_data(self.named.treatments)
        assert arms is not None
        data = replace(data, t=1.0 * (self.arm_codes[:, None] == arms.order[1:]), z=None)
        if self.named.instruments:
            names = tuple(f"{arms.name}={word}" for word in arms.labels)
            data = replace(data, arm_names=names, treatments=(arms.name,))
        elif len(arms.labels) > 2:
            said = (repr(a) if isinstance(a, str) else f"{arms.name}={a}" for a in arms.in_order)
            data = replace(data, arm_names=tuple(said))
        if not self.named.blocks:
            return replace(data, chances=self.stated)
        if data.clusters is not None and data.clusters.shape[1] > 1:
            raise DeclinedError(
                "Beside blocks, name only the cluster that was assigned as a whole."
            )
        codes = self._block_codes()
        if self.stated is not None and (pd.DataFrame(self.stated).groupby(codes).std() > 1e-9).any(
            axis=None
        ):
            raise InputError(
                "propensity differs within a block. Leave it out, or split the blocks."
            )
        return blocked(data, codes)

    @property
    def stated(self) -> Array | None:
        """The chances that the user gave."""
        arms = self.compared
        return self.design.chances(arms, self.extras, len(self.rows)) if arms else None
