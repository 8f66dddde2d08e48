"""Reads each column of a table as numbers or as categories, and remembers how."""

import re
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.controls import Control
from augmented_dml._core.data import Array
from augmented_dml._tables import dates, numbers
from augmented_dml._tables.cells import MISSING, Cells
from augmented_dml._tables.names import Header
from augmented_dml._tables.options import Reading
from augmented_dml._tables.source import Loaded, Source
from augmented_dml.errors import InputError

# What surveys call the codes of an answer that was not given.
_NO_ANSWER = re.compile(
    r"refus|do(n.?t| not|es ?n.?t) know|missing|not? (applicable|answer|respon|ascertained|stated"
    r"|asked|reported|in universe)|inapplicable|unknown|skip|declined|^(dk|na|n/a|niu)$"
)


class Table(Header):
    """A frame or a file. ``how`` says in words how each column was read."""

    def __init__(self, source: Source, reading: Reading) -> None:
        super().__init__(source.names)
        self.source, self.reading = source, reading
        self.how: dict[Any, str] = {}
        self._loaded: Loaded = {}
        self._with_units = self.find_all(reading.units)
        self.find_all([name for name, _ in reading.missing_entries if name is not None])

    def load(self, names: Sequence[Any], labels: Collection[Any]) -> int:
        """Load these columns, of which ``labels`` are no amounts; returns the number of rows."""
        self._loaded = self.source.load(list(dict.fromkeys(names)), labels)
        return len(self._loaded[names[0]])

    def numbers(self, name: Any, role: str) -> Array:
        """A column that must be numeric; true and false, or yes and no, count as 1 and 0."""
        values = self._as_numbers(name)
        if values is None:
            examples = ", ".join(map(repr, self._cells(name).text[:3]))
            raise InputError(
                f"The {role} {name!r} holds text ({examples}). Code it as numbers, "
                "such as 1 and 0 for two groups."
            )
        return values

    def labels(self, name: Any) -> Control:
        """Identifiers. Case counts, and empty ones are missing."""
        absent = ["", *self.reading.missing_codes(name)]
        control = _categories(
            name, self._loaded[name], lambda t: t.mask(t.str.lower().isin(absent))
        )
        self.how.setdefault(name, f"{len(control.levels or ()):,} labels")
        return control

    def control(self, name: Any, *, categorical: bool) -> Control:
        """A control: numbers if it holds amounts, otherwise categories."""
        column, meanings = self._loaded[name], self._meanings(name)
        if meanings is not None and not set(meanings.dropna().str.lower()) <= numbers.FLAGS.keys():
            column, categorical = meanings, True
        if not (categorical or isinstance(column.dtype, pd.CategoricalDtype)):
            values = self._as_numbers(name)
            if values is not None:
                values, self.how[name] = dates.compact_dates(values) or (values, self.how[name])
                return Control(name, values)
        absent = [*MISSING, *self.reading.missing_codes(name)]
        control = _categories(
            name, column, lambda t: t.str.lower().mask(t.str.lower().isin(absent))
        )
        self.how[name] = f"{len(control.levels or ()):,} categories"
        return control

    def _cells(self, name: Any) -> Cells:
        return Cells.of(name, self._loaded[name], self.reading.missing_codes(name))

    def _no_answer(self, name: Any) -> list[Any]:
        """The codes that the file itself labels as missing."""
        labels = self.source.value_labels.get(name, {})
        return [code for code, label in labels.items() if _NO_ANSWER.search(label.lower().strip())]

    def _meanings(self, name: Any) -> pd.Series | None:
        """The labels of a column's codes, if the file labels every one."""
        column, labels = self._loaded[name], self.source.value_labels.get(name)
        if not labels:
            return None
        answered = column.mask(column.isin(self._no_answer(name)))
        meanings = answered.map(labels).astype(object)
        is_complete = 0 < meanings.count() == answered.count()
        return (
            meanings
            if is_complete and pd.to_numeric(meanings, errors="coerce").isna().any()
            else None
        )

    def _as_numbers(self, name: Any) -> Array | None:
        """The column's numbers, or None if it is text. A mixture is refused."""
        column = self._loaded[name]
        if isinstance(column.dtype, pd.CategoricalDtype | pd.PeriodDtype):
            is_period = isinstance(column.dtype, pd.PeriodDtype)
            column = column.dt.to_timestamp() if is_period else pd.Series(np.asarray(column))
        column = column.infer_objects()
        if column.dtype.kind in "mM":
            values, self.how[name] = dates.days(column)
            return values
        meanings = self._meanings(name)
        if meanings is not None or not pd.api.types.is_numeric_dtype(column):
            cells = self._cells(name) if meanings is None else Cells.of(name, meanings, [])
            if cells.text.isin(numbers.FLAGS).all():
                pairs = (f"{word} as {numbers.FLAGS[word]:.0f}" for word in sorted(cells.text))
                self.how[name] = ", ".join(pairs)
                return cells.on_rows(cells.text.map(numbers.FLAGS))
        if pd.api.types.is_numeric_dtype(column):
            values, how = column.to_numpy(dtype=float, na_value=np.nan), "numbers"
        elif spelt := dates.parse_dates(cells, self.reading):
            values, self.how[name] = spelt
            return values
        elif parsed := numbers.parse_numbers(
            cells,
            self.reading,
            has_unit=name in self._with_units,
            point_is_decimal=self._point_is_decimal,
        ):
            values, how = parsed
        else:
            return None
        if np.isinf(values).any():
            row = np.argmax(np.isinf(values)) + 1
            raise InputError(f"Column {name!r} is infinite in data row {row}. Correct that value.")
        codes = [*self.reading.missing_codes(name), *map(str, self._no_answer(name))]
        values, dropped = numbers.without_codes(name, values, codes)
        self.how[name] = how + dropped
        return values

    def _point_is_decimal(self, some_have_none: bool) -> bool:
        """Whether the rest of the table shows that a point, as in 1.346, is a decimal point."""
        return self._has_decimals or (not some_have_none and self.source.separator in (",", None))

    @cached_property
    def _has_decimals(self) -> bool:
        # A text file gives a column as numbers only if its points can mean nothing else.
        parsed = (c for c in self._loaded.values() if c.dtype.kind == "f")
        return self.source.separator is not None and any((c % 1 > 0).any() for c in parsed)


def _categories(name: Any, column: pd.Series, key: Callable[[pd.Series], pd.Series]) -> Control:
    """The column's levels in sorted order. Those of one ``key`` are one, and missing without."""
    codes, distinct = pd.factorize(column, sort=True)
    labels = np.asarray(distinct, dtype=object)
    merged = pd.factorize(key(pd.Series([str(label).strip() for label in labels], dtype=object)))[0]
    codes = np.append(merged, -1)[codes]
    labels = labels[np.unique(merged, return_index=True)[1][int(-1 in merged) :]]
    return Control(name, np.where(codes < 0, np.nan, codes), tuple(labels.tolist()))
