"""Which column of a table is what, and the data that they make."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.absorption import absorb, local_levels, singleton_rows
from augmented_dml._core.controls import Control, Layout
from augmented_dml._core.data import Array, Data, Indices, cluster_codes, normalise_weights
from augmented_dml._core.identification import MIN_ROWS, check_rows
from augmented_dml._tables.columns import Table
from augmented_dml._tables.files import open_table
from augmented_dml._tables.limits import MAX_SEGMENTS, check_levels, check_size
from augmented_dml._tables.names import listed
from augmented_dml._tables.options import Names, Reading
from augmented_dml._tables.source import Source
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
    fixed_effects: Names | None = None
    by: str | None = None
    extras: dict[str, Any] = field(default_factory=dict)


class Columns:
    """The columns that an analysis uses, as arrays on the rows that it keeps.

    ``rows`` holds those rows' positions in the table, and ``notes`` what was done to the data.
    ``readings`` has the name and the role of each column, and how it was read.
    """

    def __init__(self, data: Any, roles: Roles, reading: Reading) -> None:
        is_file = isinstance(data, str | PathLike)
        wanted = [roles.outcome, *listed(roles.treatment)]
        opened = (
            open_table(Path(data), wanted, reading) if is_file else nullcontext(Source.of(data))
        )
        self.notes: list[str] = []
        with opened as source:
            table = Table(source, reading)
            extras = {k: table.find(v) for k, v in roles.extras.items() if isinstance(v, str)}
            self._find_roles(table, roles)
            named = self._roles(extras)
            controls = self._find_controls(table, roles, named, [*extras.values()])
            categorical = {self.by, *self.clusters, *table.find_all(reading.categorical)}
            labels = {*categorical, *self.fixed_effects, extras.get("fold")} - {self.outcome}
            n = self.table_rows = table.load([*named, *controls], labels)
        check_size(n, len(controls))
        check_rows(n)
        self.rows = np.arange(n)
        self.values = {
            name: table.labels(name).values if role == "fold" else table.numbers(name, role)
            for name, role in named.items()
            if role not in ("cluster", "fixed effect")
        }
        _check_totals([self.values[name] for name in (self.outcome, *self.treatments)])
        groupings = dict.fromkeys([*self.clusters, *self.fixed_effects])
        found = {name: table.labels(name) for name in groupings}
        self.labels = {name: control.values for name, control in found.items()}
        self.extras = {
            role: self.values[extras[role]] if role in extras else _vector(role, given, n)
            for role, given in roles.extras.items()
        }
        for name in controls:
            if (codes := table.identifiers(name)) is not None:
                ways = [pd.factorize(self.labels[way])[0] for way in self.clusters]
                check_levels(name, int((~local_levels(codes, ways)).sum()))
        read = (
            table.control(name, categorical=name in categorical, is_segments=name == self.by)
            for name in controls
        )
        read = (_as_cluster(c, [found[way] for way in self.clusters], table) for c in read)
        self.controls = [c for c in read if self._is_usable(c, table, roles.controls is None)]
        used = [*named.items(), *((control.name, "control") for control in self.controls)]
        self.readings = [(str(name), role, table.how[name]) for name, role in used]
        self._drop_incomplete(drop_missing=reading.drop_missing)
        self._drop_singletons()
        if self.segments is not None:
            _check_segments(self.segments)

    def _find_roles(self, table: Table, roles: Roles) -> None:
        self.outcome = table.find(roles.outcome)
        self.treatments = table.find_all(roles.treatment)
        self.clusters = list(dict.fromkeys(table.find_all(roles.cluster)))
        self.fixed_effects = list(dict.fromkeys(table.find_all(roles.fixed_effects)))
        self.weights = None if roles.weights is None else table.find(roles.weights)
        self.by, *more = table.find_all(roles.by) or [None]
        if more:
            raise InputError("by takes one column. Combine several into one, such as 'north, men'.")
        if self.weights is not None and self.weights in (self.outcome, *self.treatments):
            raise InputError(
                f"{self.weights!r} cannot be the weights too. Give each column one role."
            )
        if len(self.clusters) > 2 or not self.treatments:
            raise InputError("Name at least one treatment, and at most two cluster columns.")
        if len({self.outcome, *self.treatments}) <= len(self.treatments):
            raise InputError("The outcome and each treatment must be different columns.")
        if self.fixed_effects and not self.clusters:
            self.clusters = self.fixed_effects[:1]
            self.notes.append(
                f"Errors are clustered on {self.clusters[0]}, the first fixed effect."
            )

    def _roles(self, extras: dict[str, Any]) -> dict[Any, str]:
        """The first role of each column that is no control."""
        pairs = [(self.outcome, "outcome"), *((name, "treatment") for name in self.treatments)]
        pairs += [(self.weights, "weight")] * (self.weights is not None)
        pairs += [(name, role) for role, name in extras.items()]
        pairs += [(name, "fixed effect") for name in self.fixed_effects]
        first: dict[Any, str] = {}
        for name, role in [*pairs, *((name, "cluster") for name in self.clusters)]:
            first.setdefault(name, role)
        return first

    def _find_controls(
        self, table: Table, roles: Roles, named: dict[Any, str], extras: list[Any]
    ) -> list[Any]:
        if roles.controls is None:
            taken = {*named, *table.source.index}
            names = [table.find(name) for name in table.names if name not in taken]
        else:
            names = [n for n in table.find_all(roles.controls) if n not in self.fixed_effects]
        names = list(dict.fromkeys([*names, *[self.by] * (self.by is not None)]))
        check_size(0, len(names))
        for name in {self.outcome, *self.treatments, *extras}.intersection(names):
            role = "the segments" if name == self.by else "a control"
            raise InputError(f"{name!r} cannot be {role} too. Give each column one role.")
        return names

    def _is_usable(self, control: Control, table: Table, is_default: bool) -> bool:
        """Whether to keep a control. What a reader should know of it goes into the notes."""
        name, known = control.name, ~np.isnan(control.values)
        if name == self.by:
            _check_segments(control)
        if not known.any():
            self.notes.append(f"The column {name} is empty, and was left out.")
            return False
        if is_default and (cause := self._follows(control)) is not None:
            self.notes.append(
                f"{name} was left out, because it is zero unless {cause} is 1, as a result of "
                "the treatment would be. If it came first, name the controls to keep it."
            )
            return False
        if control.levels is None:
            self._check_row_numbers(control)
        elif len(np.unique(table.labels(name).values[known])) > len(control.levels):
            self.notes.append(f"Labels of {name} that differ only in case or spacing were merged.")
        return True

    def _check_row_numbers(self, control: Control) -> None:
        values = control.values
        if np.ptp(values) != len(values) - 1 or (np.diff(np.sort(values)) != 1).any():
            return
        for name in (self.outcome, *self.treatments):
            steps = np.diff(self.values[name][np.argsort(values)])
            if not ((steps < 0).any() and (steps > 0).any()):
                raise InputError(
                    f"The control {control.name!r} only numbers the rows, which are sorted by "
                    f"{name!r}, so it gives that column away. Name the controls without it."
                )
        self.notes.append(f"The control {control.name} only numbers the rows. Leave it out.")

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

    def _drop_singletons(self) -> None:
        """Drop the rows that a fixed effect fits exactly, and check the size of what is left."""
        ways = [self._codes(name) for name in self.clusters]
        factors, width = [self._codes(name) for name in self.fixed_effects], 0
        for control in self.controls:
            if control.levels is None:
                width += 1
                continue
            codes = pd.factorize(control.values, use_na_sentinel=False)[0]
            local = local_levels(codes, ways)
            factors += [codes] * bool(local.all())
            shared = int((~local).sum()) - bool(np.isnan(control.values).any())
            check_levels(control.name, shared)
            width += shared
        check_size(len(self.rows), width)
        alone = singleton_rows(factors, np.ones(len(self.rows), bool))
        if (~alone).sum() < MIN_ROWS <= len(alone):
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
        """The data of these treatments, with their fixed effects absorbed."""
        return absorb(self.plain_data(treatments), {f: self._codes(f) for f in self.fixed_effects})

    def plain_data(self, treatments: Sequence[Any]) -> Data:
        """The data of these treatments. Any others are among the controls."""
        n, clusters, weights, basis = len(self.rows), None, None, None
        others = [Control(t, self.values[t]) for t in self.treatments if t not in treatments]
        controls = [*self.controls, *others] or [Control("constant", np.ones(n))]
        if self.clusters:
            clusters = cluster_codes(np.column_stack([*map(self._codes, self.clusters)]))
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


def _check_segments(control: Control) -> None:
    if not 2 <= (count := len(control.levels or ())) <= MAX_SEGMENTS:
        raise InputError(
            f"by needs 2 to {MAX_SEGMENTS} segments, and {control.name!r} has {count:,}. Group a "
            "number into bands, or merge small segments."
        )


def _check_totals(values: list[Array]) -> None:
    """Refuse a last row that holds the sum of the others, in the outcome and each treatment."""
    if (
        all(np.isclose(v[-1], np.nansum(v[:-1]), rtol=1e-3, atol=0) for v in values)
        and values[0][-1]
    ):
        raise InputError("The last row holds the sums of the others. Remove that row of totals.")


def _as_cluster(control: Control, ways: list[Control], table: Table) -> Control:
    """A numeric control that repeats a cluster's labels is the clusters' category."""
    for way in ways if control.levels is None else ():
        first = way.levels[int(way.values[0])] if way.levels and way.values[0] >= 0 else None
        if pd.to_numeric(str(first), errors="coerce") != control.values[0]:
            continue
        labels = pd.to_numeric(pd.Series(way.levels).astype(str), errors="coerce").to_numpy()
        known = ~np.isnan(way.values)
        if np.array_equal(labels[way.values[known].astype(int)], control.values[known]):
            table.how[control.name] = f"{len(labels):,} categories"
            return replace(way, name=control.name)
    return control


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
