"""Which column of a table is what, and the data that they make."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from augmented_dml._core.data import Array, Control, Indices, cluster_codes, normalise_weights
from augmented_dml._core.identification import check_rows
from augmented_dml._tables.columns import Table
from augmented_dml.errors import InputError

MAX_ROWS = 2_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 100_000_000

Names = str | Sequence[str]


@dataclass(frozen=True)
class Arrays:
    """A table as numbers. ``clusters`` and ``weights`` are None unless they were named."""

    y: Array
    t: Array
    x: Array
    clusters: Indices | None
    weights: Array | None


@dataclass(frozen=True)
class Roles:
    """Which column is what. ``extras`` names further numeric columns, or gives their values."""

    outcome: str
    treatment: Names
    controls: Names | None = None
    cluster: Names | None = None
    weights: str | None = None
    categorical: Names = ()
    drop_missing: bool = False
    extras: dict[str, Any] = field(default_factory=dict)


def _listed(names: Any) -> list[Any]:
    return [] if names is None else [names] if isinstance(names, str | int) else list(names)


class Columns:
    """The columns that an analysis uses, as arrays on the rows that it keeps."""

    def __init__(self, table: Table, roles: Roles) -> None:
        n = len(table.frame)
        if n > MAX_ROWS:
            raise InputError(f"The table has {n:,} rows; the limit is {MAX_ROWS:,}. Take a sample.")
        check_rows(n)
        self.outcome = table.find(roles.outcome)
        self.treatments = [table.find(name) for name in _listed(roles.treatment)]
        self.clusters = [table.find(name) for name in _listed(roles.cluster)]
        self.weights = None if roles.weights is None else table.find(roles.weights)
        if len(self.clusters) > 2 or not self.treatments:
            raise InputError("Name at least one treatment, and at most two cluster columns.")
        extras = {k: table.find(v) for k, v in roles.extras.items() if isinstance(v, str)}
        self.notes: list[str] = []

        self.values = {self.outcome: table.numbers(self.outcome, "outcome")}
        self.values |= {name: table.numbers(name, "treatment") for name in self.treatments}
        if len(self.values) <= len(self.treatments):
            raise InputError("The outcome and each treatment must be different columns.")
        if self.weights is not None:
            self.values[self.weights] = table.numbers(self.weights, "weight")
        for role, name in extras.items():
            self.values[name] = table.labels(name) if role == "fold" else table.numbers(name, role)
        self.labels = {name: table.labels(name) for name in self.clusters}
        self.extras = {
            role: self.values[extras[role]] if role in extras else _vector(role, given, n)
            for role, given in roles.extras.items()
            if given is not None
        }
        self.controls = self._read_controls(table, roles, forbidden=[*extras.values()])
        self._keep_rows(drop_missing=roles.drop_missing)

        # What it takes to read the same table again.
        path, encoding = table.frame.attrs.get("augmented_dml.file", (None, "utf-8"))
        self.source = "data" if path is None else repr(path)
        self.options = {
            "cluster": self.clusters,
            "weights": self.weights,
            "categorical": _listed(roles.categorical),
            "drop_missing": roles.drop_missing,
            "decimal": None if table.decimal == "." else table.decimal,
            "encoding": None if encoding == "utf-8" else encoding,
        }

    def _read_controls(self, table: Table, roles: Roles, forbidden: list[Any]) -> list[Control]:
        if roles.controls is None:
            taken = {*self.values, *self.clusters}
            names = [table.find(name) for name in table.names if name not in taken]
        else:
            names = list(dict.fromkeys(table.find(name) for name in _listed(roles.controls)))
        for name in names:
            if name in (self.outcome, *self.treatments, *forbidden):
                raise InputError(f"{name!r} cannot be a control too. Take it out of the controls.")
        _check_width(len(table.frame), len(names))
        self.control_names = names
        categorical = {table.find(name) for name in _listed(roles.categorical)}
        read = [table.control(name, categorical=name in categorical) for name in names]
        if empty := [c.name for c in read if np.isnan(c.values).all()]:
            self.notes.append(f"Empty columns were left out: {', '.join(empty)}.")
        controls = [control for control in read if control.name not in empty]
        for name, control in zip(names, read, strict=True):
            known = ~np.isnan(control.values)
            if control.levels and len(np.unique(table.labels(name)[known])) > len(control.levels):
                self.notes.append(f"Labels of {name} that differ only in case were merged.")
            if control.levels is None and (np.diff(control.values) == 1).all():
                self.notes.append(f"The control {name} only numbers the rows. Leave it out.")
        if not controls:
            raise InputError("There are no controls, so there are no models to audit. Name some.")
        _check_width(len(table.frame), sum(len(c.levels or "x") for c in controls))
        return controls

    def _keep_rows(self, *, drop_missing: bool) -> None:
        required = self.values | self.labels
        if drop_missing:
            required |= {control.name: control.values for control in self.controls}
        missing = {name: np.isnan(values) for name, values in required.items()}
        dropped = np.any(list(missing.values()), axis=0)
        if dropped.any() and not drop_missing:
            name, rows = next((name, rows) for name, rows in missing.items() if rows.any())
            raise InputError(
                f"Column {name!r} has {rows.sum():,} missing values, the first in data row "
                f"{np.argmax(rows) + 1}. Fill them in, or drop incomplete rows with "
                "--drop-missing (drop_missing=True)."
            )
        if dropped.any():
            check_rows(int((~dropped).sum()))
            self.notes.append(
                f"{dropped.sum():,} of {len(dropped):,} rows were incomplete and dropped."
            )
            for arrays in (self.values, self.labels, self.extras):
                arrays.update({name: values[~dropped] for name, values in arrays.items()})
            self.controls = [replace(c, values=c.values[~dropped]) for c in self.controls]
        if gaps := [c.name for c in self.controls if np.isnan(c.values).any()]:
            self.notes.append(
                f"Rows with missing controls were kept, marked by an indicator: {', '.join(gaps)}."
            )

    def controls_of(self, treatment: Any) -> list[Control]:
        """The controls, and then the other treatments."""
        others = [Control(str(t), self.values[t]) for t in self.treatments if t != treatment]
        return [*self.controls, *others]

    def arrays(self, treatment: Any) -> Arrays:
        """One treatment's data. The other treatments are among its controls."""
        y, clusters, weights = self.values[self.outcome], None, None
        if self.labels:
            clusters = cluster_codes(np.column_stack(list(self.labels.values())))
        if self.weights is not None:
            weights = normalise_weights(self.values[self.weights], len(y))
        x = np.column_stack(
            [c for control in self.controls_of(treatment) for c in _encoded(control)]
        )
        return Arrays(y.copy(), self.values[treatment].copy(), x, clusters, weights)


def _vector(role: str, given: Any, n: int) -> Array:
    values = np.asarray(given, dtype=float).squeeze()
    if values.shape != (n,) or not np.isfinite(values).all():
        raise InputError(
            f"{role} must name a column, or hold {n} finite numbers, one for each row."
        )
    return values


def _check_width(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise InputError(
            f"The controls take {columns:,} columns on {rows:,} rows, counting each category. The "
            f"limits are {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Name fewer controls."
        )


def _encoded(control: Control) -> list[Array]:
    """Indicators for categories; for numbers, the values with the mean in any gaps."""
    values, missing = control.values, np.isnan(control.values)
    if control.levels is None:
        columns = [np.where(missing, np.nanmean(values), values)]
    else:
        columns = [values == code for code in range(1, max(len(control.levels), 2))]
    return [column.astype(float) for column in columns + [missing] * bool(missing.any())]
