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
from augmented_dml._tables.limits import MAX_COUNT, MAX_ROWS
from augmented_dml._tables.options import Reading
from augmented_dml._tables.roles import Roles
from augmented_dml._tables.selection import Columns
from augmented_dml.errors import DeclinedError, InputError
from augmented_dml.report.text import counted


class ExperimentColumns(Columns):
    """``arms`` is None unless the treatment was read as arms, rather than as numbers."""

    arms: ArmLabels | None = None

    def __init__(self, data: Any, roles: Roles, reading: Reading, design: Experiment) -> None:
        self.design, self._dummies = design, False
        reading = replace(reading, fill_missing=True) if design.is_known else reading
        super().__init__(data, replace(roles, blocks=design.blocks, extras=design.columns), reading)
        if self.named.blocks:
            self._drop_incomplete_blocks()
        for code, label in enumerate(self.arms.labels if self.arms else ()):
            if not (self.arm_codes == code).any():
                raise InputError(
                    f"No row of the arm {label!r} is left. Fill in its gaps, or remove it."
                )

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
        named = self.named
        if named.instruments:
            return self.instruments[0][1].astype(int)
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
        return ArmLabels(sources[0][0], (0, 1)) if is_plain else None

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
        if counts.sum() > MAX_ROWS:
            raise DeclinedError(
                f"{why} each observation in a row of its own, and {counts.sum():,.0f} are over the "
                f"limit of {MAX_ROWS:,} rows. Do without, or take a sample."
            )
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
            data = replace(data, arm_names=tuple(f"{arms.name}={j}" for j in (0, 1)))
        elif len(arms.labels) > 2:
            data = replace(data, arm_names=tuple(map(repr, arms.in_order)))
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
