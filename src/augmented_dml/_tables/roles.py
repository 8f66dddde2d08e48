"""Which column of a table is what, and the data that they make."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.controls import Control, Layout
from augmented_dml._core.data import Array, Data, Indices, cluster_codes, normalise_weights
from augmented_dml._core.identification import check_rows
from augmented_dml._tables.columns import Table, listed
from augmented_dml._tables.files import read_table
from augmented_dml._tables.limits import MAX_SEGMENTS, check_levels, check_size
from augmented_dml._tables.options import Names, Reading
from augmented_dml.errors import InputError

# In smaller groups a column could look like take-up by chance.
MIN_GROUP = 30


@dataclass(frozen=True)
class Roles:
    """Which column is what. ``extras`` names further numeric columns, or gives their values."""

    outcome: str
    treatment: Names
    controls: Names | None = None
    cluster: Names | None = None
    weights: str | None = None
    by: str | None = None
    extras: dict[str, Any] = field(default_factory=dict)


class Columns:
    """The columns that an analysis uses, as arrays on the rows that it keeps.

    ``rows`` holds those rows' positions in the table, and ``notes`` what was done to the data.
    """

    def __init__(self, data: Any, roles: Roles, reading: Reading) -> None:
        if isinstance(data, str | PathLike):
            data = read_table(Path(data), [roles.outcome, *listed(roles.treatment)], reading)
        table = Table(data, reading)
        n = len(table.frame)
        check_size(n, 1)
        check_rows(n)
        self.outcome = table.find(roles.outcome)
        self.treatments = table.find_all(roles.treatment)
        self.clusters = list(dict.fromkeys(table.find_all(roles.cluster)))
        self.weights = None if roles.weights is None else table.find(roles.weights)
        self.by = None if roles.by is None else table.find(roles.by)
        if len(self.clusters) > 2 or not self.treatments:
            raise InputError("Name at least one treatment, and at most two cluster columns.")
        extras = {k: table.find(v) for k, v in roles.extras.items() if isinstance(v, str)}
        self.rows, self.table_rows = np.arange(n), n
        self.notes: list[str] = []

        self.values = {self.outcome: table.numbers(self.outcome, "outcome")}
        self.values |= {name: table.numbers(name, "treatment") for name in self.treatments}
        if len(self.values) <= len(self.treatments):
            raise InputError("The outcome and each treatment must be different columns.")
        if self.weights is not None:
            self.values[self.weights] = table.numbers(self.weights, "weight")
        for role, name in extras.items():
            is_label = role == "fold"
            self.values[name] = table.labels(name).values if is_label else table.numbers(name, role)
        self.labels = {name: table.labels(name).values for name in self.clusters}
        self.extras = {
            role: self.values[extras[role]] if role in extras else _vector(role, given, n)
            for role, given in roles.extras.items()
            if given is not None
        }
        self.controls = self._read_controls(table, roles, forbidden=[*extras.values()])
        self._drop_incomplete(drop_missing=reading.drop_missing)

    def _read_controls(self, table: Table, roles: Roles, forbidden: list[Any]) -> list[Control]:
        if roles.controls is None:
            taken = {*self.values, *self.labels}
            names = [name for name in table.names if name not in taken]
        else:
            names = table.find_all(roles.controls)
        check_size(len(self.rows), len(names))
        names = list(dict.fromkeys(map(table.find, [*names, *listed(self.by)])))
        for name in names:
            if name in (self.outcome, *self.treatments, *forbidden):
                role = "the segments" if name == self.by else "a control"
                raise InputError(f"{name!r} cannot be {role} too. Give each column one role.")
        categorical = {self.by, *table.find_all(table.reading.categorical)}
        controls, empty = [], []
        for name in names:
            control = table.control(name, categorical=name in categorical)
            known = ~np.isnan(control.values)
            if not known.any() and name != self.by:
                empty.append(str(name))
                continue
            if roles.controls is None and (cause := self._follows(control)) is not None:
                self.notes.append(
                    f"{name} was left out, because it is zero unless {cause} is 1, as a result of "
                    "the treatment would be. If it came first, name the controls to keep it."
                )
                continue
            controls.append(control)
            if control.levels is None:
                if np.array_equal(np.sort(control.values) - control.values.min(), self.rows):
                    self.notes.append(f"The control {name} only numbers the rows. Leave it out.")
                continue
            if name == self.by and not 2 <= len(control.levels) <= MAX_SEGMENTS:
                raise InputError(
                    f"by needs 2 to {MAX_SEGMENTS} segments, and {name!r} has "
                    f"{len(control.levels):,}. Group a number into bands, or merge small segments."
                )
            check_levels(name, len(control.levels))
            if len(np.unique(table.labels(name).values[known])) > len(control.levels):
                self.notes.append(f"Labels of {name} that differ only in case were merged.")
        if empty:
            self.notes.append(f"Empty columns were left out: {', '.join(empty)}.")
        check_size(len(self.rows), sum(len(c.levels or "x") for c in controls))
        return controls

    def _follows(self, control: Control) -> Any:
        """The binary treatment, if any, of which this looks like the take-up.

        Take-up is zero for all the untreated, and not for most of the treated. Were it not zero
        for any of the treated, it would be the treatment's copy, which is refused later.
        """
        taken = np.nan_to_num(control.values) != 0
        for name in self.treatments if control.levels is None else ():
            t = self.values[name]
            treated, others = taken[t == 1], taken[t == 0]
            is_two_groups = len(treated) + len(others) == np.isfinite(t).sum()
            is_clear = min(len(treated), len(others)) >= MIN_GROUP and not others.any()
            if is_two_groups and is_clear and 0.5 < treated.mean() < 1:
                return name
        return None

    def _drop_incomplete(self, *, drop_missing: bool) -> None:
        required = self.values | self.labels
        required |= {c.name: c.values for c in self.controls if drop_missing or c.name == self.by}
        missing = {name: np.isnan(values) for name, values in required.items()}
        dropped = np.any(list(missing.values()), axis=0)
        if dropped.any() and not drop_missing:
            name, rows = next((name, rows) for name, rows in missing.items() if rows.any())
            raise InputError(
                f"Column {name!r} has {rows.sum():,} missing values, the first in data row "
                f"{np.argmax(rows) + 1}. Fill them in, or drop incomplete rows with "
                "--drop-missing (drop_missing=True)."
            )
        self._drop(dropped, "were incomplete and dropped")
        if self.weights is not None:
            normalise_weights(self.values[self.weights], len(self.rows))
            self._drop(self.values[self.weights] == 0, "had no weight and were dropped")
        if gaps := [str(c.name) for c in self.controls if np.isnan(c.values).any()]:
            self.notes.append(
                f"Rows with missing controls were kept, marked by an indicator: {', '.join(gaps)}."
            )

    def _drop(self, dropped: Any, why: str) -> None:
        if dropped.any():
            check_rows(int((~dropped).sum()))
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
        return next((c for c in self.controls if self.by is not None and c.name == self.by), None)

    def data(self, treatments: Sequence[Any]) -> Data:
        """The data of these treatments. Any others are among the controls."""
        n, clusters, weights, basis = len(self.rows), None, None, None
        others = [Control(t, self.values[t]) for t in self.treatments if t not in treatments]
        controls = [*self.controls, *others] or [Control("constant", np.ones(n))]
        if self.clusters:
            ways = [pd.factorize(self.labels[name])[0] for name in self.clusters]
            clusters = cluster_codes(np.column_stack(ways))
        if self.weights is not None:
            weights = normalise_weights(self.values[self.weights], n)
        if (segments := self.segments) is not None:
            basis = np.eye(len(segments.levels or ()))[segments.values.astype(int)]
        return Data(
            self.values[self.outcome].copy(),
            np.column_stack([self.values[t] for t in treatments]),
            np.column_stack([control.values for control in controls]),
            basis,
            weights,
            clusters,
            layout=Layout.of(controls),
        )


def _on_rows(control: Control, rows: Indices) -> Control:
    """The control on some rows, without the levels that they lack."""
    values = control.values[rows]
    if control.levels is None:
        return replace(control, values=values)
    codes, used = pd.factorize(values, sort=True)
    levels = tuple(control.levels[int(code)] for code in used)
    return Control(control.name, np.where(codes < 0, np.nan, codes), levels)


def _vector(role: str, given: Any, n: int) -> Array:
    values = np.asarray(given, dtype=float).squeeze()
    if values.shape != (n,) or not np.isfinite(values).all():
        raise InputError(
            f"{role} must name a column, or hold {n} finite numbers, one for each row."
        )
    return values
