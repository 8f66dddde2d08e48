"""Reads the controls of new rows as those of a fit were read."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.controls import Control
from augmented_dml._core.data import Array, Indices
from augmented_dml._tables.columns import Memory, Table, plain_label
from augmented_dml._tables.files import is_text, opened
from augmented_dml._tables.limits import check_size
from augmented_dml._tables.names import plain_name
from augmented_dml._tables.options import Reading, plain_code
from augmented_dml.errors import InputError
from augmented_dml.report.text import time_text


@dataclass(frozen=True)
class NewRows:
    """The options and the memory of one reading. By default, those of plain numbers."""

    reading: Reading = field(default_factory=Reading)
    memory: Memory | None = None
    # The labels of a frame's rows.
    index: pd.Index | None = None

    def labels(self, rows: Indices) -> pd.Index:
        """Those of the first table's rows at these positions."""
        return pd.Index(rows) if self.index is None else self.index[rows]

    def in_words(self, name: Any, value: float) -> str:
        """A control's value as the table had it."""
        origin = self.memory.origins.get(plain_name(name)) if self.memory else None
        if origin is None:
            return f"{value:,.10g}"
        return time_text(pd.Timestamp(origin + value, unit="D").round("s"))

    def read(self, data: Any, controls: list[Control]) -> tuple[Array, pd.Index]:
        """A column for each of the fit's controls, with NaN for gaps; and the rows' labels."""
        names, given = [control.name for control in controls], self.reading
        reading = replace(given, categorical=(), units=(), missing=(), yes=(), sheet=None)
        reading = reading if is_text(data) else replace(reading, encoding=Reading.encoding)
        with opened(data, names, reading) as source:
            table = Table(source, reading)
            own = dict(zip(names, map(table.find, names), strict=True))
            missing = {own[name]: given.missing_codes(name) for name in names}
            table = Table(source, replace(reading, missing=missing), self.memory)
            n = table.load([*own.values()], [own[c.name] for c in controls if c.levels])
        if not n:
            raise InputError("The table has no rows. Give some to predict for.")
        check_size(n, len(names))
        columns = [_as_before(table, own[control.name], control) for control in controls]
        index = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(n)
        return np.column_stack(columns), index


def _as_before(table: Table, name: Any, before: Control) -> Array:
    if table.raw(name).isna().all():
        return np.full(len(table.raw(name)), np.nan)
    if before.levels is None:
        now = table.control(name, categorical=False)
        if now.levels is None:
            if table.how[name].startswith("dates") != table.had_dates(name):
                raise InputError(f"{name!r} must hold dates in both tables, or in neither.")
            return now.values
        return table.numbers(name, "control")
    now, known = table.control(name, categorical=True), [*map(_key, before.levels)]
    for level in now.levels or ():
        if _key(level) not in known:
            raise InputError(
                f"{name!r} holds {level!r}, which the fit never saw. Leave out those rows, or "
                f"recode them as one of {', '.join(map(repr, before.levels[:10]))}."
            )
    places = [known.index(_key(level)) for level in now.levels or ()]
    return np.array([*places, np.nan])[np.nan_to_num(now.values, nan=-1).astype(int)]


def _key(level: Any) -> str:
    return plain_label(plain_code(level))
