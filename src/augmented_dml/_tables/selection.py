"""The columns and rows of a table that an analysis uses, and the data that they make."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.absorption import absorb, absorbed_levels, singleton_rows
from augmented_dml._core.controls import Control, Layout
from augmented_dml._core.data import Array, Data, Indices, cluster_codes, normalise_weights
from augmented_dml._core.identification import MIN_ROWS, check_outcome, check_rows
from augmented_dml._tables.again import NewRows
from augmented_dml._tables.columns import Table
from augmented_dml._tables.files import opened
from augmented_dml._tables.gaps import differences, incomplete_rows
from augmented_dml._tables.limits import check_levels, check_size
from augmented_dml._tables.names import listed
from augmented_dml._tables.options import Reading
from augmented_dml._tables.roles import Named, Roles
from augmented_dml._tables.screening import (
    check_arms,
    check_segments,
    check_totals,
    read_controls,
)
from augmented_dml.errors import InputError


class Columns:
    """The columns that an analysis uses, as arrays on the rows that it keeps.

    ``rows`` holds those rows' positions in the table, and ``notes`` what was done to the data.
    ``readings`` has the name and the role of each column, and how it was read.
    """

    def __init__(self, data: Any, roles: Roles, reading: Reading) -> None:
        with opened(data, [roles.outcome, *listed(roles.treatment)], reading) as source:
            table = Table(source, reading)
            named = self.named = Named.of(roles, table)
            n = self.table_rows = table.load([*named.roles, *named.controls], named.labelled)
        check_size(n, len(named.controls))
        self.rows, self.notes, self.extras = np.arange(n), list[str](), dict[str, Array]()
        check_rows(n, 1 if "frequency" in named.extras else MIN_ROWS)
        self.values = {
            name: self._read(table, name, role)
            for name, role in named.roles.items()
            if role not in ("cluster", "fixed effect", "block", "instrument")
        }
        self._instruments = {
            name: table.control(name, categorical=name in named.labelled)
            for name, role in named.roles.items()
            if role == "instrument"
        }
        for name, instrument in self._instruments.items():
            check_levels(name, len(instrument.levels or ()))
            self.values[name] = instrument.values
        if "frequency" not in named.extras:
            check_totals([self.values[name] for name in (*named.outcomes, *named.treatments)])
        grouped = dict.fromkeys([*named.clusters, *named.fixed_effects, *named.blocks])
        groupings = {name: table.labels(name) for name in grouped}
        self.labels = {name: labels.values for name, labels in groupings.items()}
        self._levels = {name: labels.levels for name, labels in groupings.items()}
        self.extras = {
            role: self.values[named.extras[role]]
            if role in named.extras
            else _vector(role, given, n)
            for role, given in roles.extras.items()
        }
        named = self.named = self._in_order(groupings)
        ways = [groupings[name] for name in named.clusters]
        self.controls = read_controls(table, named, self.values, ways, self.notes)
        used = [*named.roles.items(), *((control.name, "control") for control in self.controls)]
        self.readings = [(str(name), role, table.how[name]) for name, role in used]
        table.check_used()
        self.new_rows = NewRows(
            reading, table.memory, data.index if isinstance(data, pd.DataFrame) else None
        )
        self._drop_incomplete(reading)
        self._drop_singletons()
        self._check_treatments()
        if self.segments is not None:
            check_segments(self.segments)

    def _read(self, table: Table, name: Any, role: str) -> Array:
        if role == "treatment":
            return self._treatment(table, name)
        return table.labels(name).values if role == "fold" else table.numbers(name, role)

    def _treatment(self, table: Table, name: Any) -> Array:
        return table.numbers(name, "treatment")

    def _check_treatments(self) -> None:
        if not (self.named.fixed_effects or self.named.instruments):
            check_arms({name: self.values[name] for name in self.named.treatments})

    @property
    def counts(self) -> Array | None:
        """Each row is one observation."""
        return None

    def _size(self, rows: Any) -> int:
        """How many observations some rows hold."""
        return int(rows.sum() if self.counts is None else np.nansum(self.counts[rows]))

    def _in_order(self, groupings: Mapping[Any, Control]) -> Named:
        """With the fixed effect that has the most levels first, as the clusters' default."""
        sizes = {name: len(groupings[name].levels or ()) for name in self.named.fixed_effects}
        effects = sorted(sizes, key=lambda name: (-sizes[name], str(name)))
        if not (effects and self.named.wants_clusters):
            return replace(self.named, fixed_effects=effects)
        self.notes.append(f"Errors are clustered on {effects[0]}, the largest fixed effect.")
        return replace(self.named, fixed_effects=effects, clusters=effects[:1])

    def _amounts(self) -> dict[Any, Array]:
        """The columns whose means say something."""
        amounts = {k: self.values[k] for k in (*self.named.outcomes, *self.named.treatments)}
        return amounts | {c.name: c.values for c in self.controls if c.levels is None}

    def _drop_incomplete(self, reading: Reading) -> None:
        checked = [c for c in self.controls if not reading.fill_missing or c.name == self.named.by]
        dropped, notes = incomplete_rows(
            self.values | self.labels, {c.name: c.values for c in checked}, reading
        )
        self.notes += notes + differences(self._amounts(), dropped)
        check_rows(self._size(~dropped))
        if (counts := self.counts) is not None:
            dropped |= counts == 0
        if dropped.any():
            self.keep(np.flatnonzero(~dropped))
        if self.named.weights is not None:
            normalise_weights(self.values[self.named.weights], len(self.rows))
            self._drop(self.values[self.named.weights] == 0, "had no weight and were dropped")
        if gaps := [str(c.name) for c in self.controls if np.isnan(c.values).any()]:
            self.notes.append(
                f"Rows with missing controls were kept, marked by an indicator: {', '.join(gaps)}."
            )

    def _drop_singletons(self) -> None:
        """Drop the rows that a fixed effect fits exactly, and check the size of what is left."""
        ways = [self.labels[name].astype(int) for name in self.named.clusters]
        factors, width = [self.labels[name].astype(int) for name in self.named.fixed_effects], 0
        for control in self.controls:
            if control.levels is None:
                width += 1
                continue
            codes = pd.factorize(control.values, use_na_sentinel=False)[0]
            local = absorbed_levels(codes, ways)
            if local.all():
                factors.append(codes)
            shared = int((~local).sum()) - bool(np.isnan(control.values).any())
            check_levels(control.name, shared)
            width += shared
        check_size(len(self.rows), width)
        alone = singleton_rows(factors, np.ones(len(self.rows), bool))
        if self._size(~alone) < MIN_ROWS:
            raise InputError(
                "Nearly every row is alone in its fixed effect, so nothing is left to compare. "
                "Leave out of the fixed effects and the controls any column that identifies a row."
            )
        self._drop(alone, "were singletons, alone in a fixed effect, and were dropped")

    def _codes(self, name: Any) -> Indices:
        """A grouping's labels, numbered in order of appearance."""
        return pd.factorize(self.labels[name])[0]

    def _drop(self, dropped: Any, why: str) -> None:
        if dropped.any():
            check_rows(self._size(~dropped))
            self.notes.append(f"{dropped.sum():,} of {len(dropped):,} rows {why}.")
            self.keep(np.flatnonzero(~dropped))

    def keep(self, rows: Indices) -> None:
        """Keep these rows, in this order."""
        self.rows = self.rows[rows]
        for arrays in (self.values, self.labels, self.extras):
            arrays.update({name: values[rows] for name, values in arrays.items()})
        self.controls = [_on_rows(control, rows) for control in self.controls]

    @property
    def segments(self) -> Control | None:
        """The column that ``by`` names."""
        return next(
            (c for c in self.controls if self.named.by is not None and c.name == self.named.by),
            None,
        )

    def labels_of(self, name: Any) -> Any:
        """The rows' labels in a grouping, as the table has them."""
        return np.asarray(pd.Index(self._levels[name]))[self.labels[name].astype(int)]

    @property
    def panel(self) -> dict[str, Any]:
        """Those in each fixed effect."""
        return {str(name): self.labels_of(name) for name in self.named.fixed_effects}

    @property
    def instruments(self) -> list[tuple[Any, Array]]:
        """Each under its column's name. A category has one for each level but the first."""
        found: list[tuple[Any, Array]] = []
        for name in self.named.instruments:
            values = self.values[name]
            is_category = name in self._instruments and self._instruments[name].levels
            others = np.unique(values)[1:] if is_category else ()
            found += [(name, 1.0 * (values == level)) for level in others] or [(name, values)]
        return found

    def data(self, treatments: Sequence[Any]) -> Data:
        """The data of these treatments, with their fixed effects absorbed."""
        factors = {name: self._codes(name) for name in self.named.fixed_effects}
        data = absorb(self.plain_data(treatments), factors, may_cluster=False)
        check_outcome(data)
        return data

    def plain_data(self, treatments: Sequence[Any]) -> Data:
        """The data of these treatments. Any others are among the controls."""
        n, clusters, weights, basis = len(self.rows), None, None, None
        others = [Control(t, self.values[t]) for t in self.named.treatments if t not in treatments]
        controls = [*self.controls, *others] or [Control("constant", np.ones(n))]
        if self.named.clusters:
            clusters = cluster_codes(np.column_stack([*map(self._codes, self.named.clusters)]))
        if self.named.weights is not None:
            weights = normalise_weights(self.values[self.named.weights], n)
        if (segments := self.segments) is not None:
            basis = np.eye(len(segments.levels or ()))[segments.values.astype(int)]
        instruments = [values for _, values in self.instruments]
        return Data(
            self.values[self.named.outcome].copy(),
            np.column_stack([self.values[t] for t in treatments]),
            np.column_stack([control.values for control in controls]),
            basis,
            weights,
            clusters,
            layout=Layout.of(controls),
            z=np.column_stack(instruments) if instruments else None,
            treatments=tuple(treatments),
        )


def _on_rows(control: Control, rows: Indices) -> Control:
    """The control on some rows, without the levels that they lack."""
    values = control.values[rows]
    if control.levels is None:
        return replace(control, values=values)
    codes, used = pd.factorize(values, sort=True)
    levels = tuple(control.levels[int(code)] for code in used)
    return replace(control, values=np.where(codes < 0, np.nan, codes), levels=levels)


def _vector(role: str, given: Any, n: int) -> Array:
    values = np.asarray(given, dtype=float).squeeze()
    if values.shape != (n,) or not np.isfinite(values).all():
        raise InputError(
            f"{role} must name a column, or hold {n} finite numbers, one for each row."
        )
    return values
