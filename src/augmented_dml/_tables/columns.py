"""Reads each column of a table as numbers or as categories, and remembers how."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.controls import Control, Original
from augmented_dml._core.data import Array, Indices
from augmented_dml._tables import answers, dates, numbers
from augmented_dml._tables.cells import MISSING, Cells
from augmented_dml._tables.names import Header, listed, plain_name
from augmented_dml._tables.options import Reading, option, plain_code
from augmented_dml._tables.source import Loaded, Source
from augmented_dml.errors import InputError

_GLIMPSE = 20_000
_SPELLINGS_OF_FLAGS = 30


@dataclass
class Memory:
    """What a reading settled for each column, under its plain name, and another must keep to.

    Dates count in days from their ``origins``, and ``flags`` has the 0 or 1 of each word.
    """

    origins: dict[str, float] = field(default_factory=dict)
    flags: dict[str, dict[str, float]] = field(default_factory=dict)
    units: set[str] = field(default_factory=set)


class Table(Header):
    """A frame or a file. ``how`` says in words how each column was read."""

    def __init__(self, source: Source, reading: Reading, before: Memory | None = None) -> None:
        super().__init__(source.names)
        self.source, self.reading = source, reading
        self.how: dict[Any, str] = {}
        self._loaded: Loaded = {}
        self._yes = {answers.plain_answer(plain_code(word)): False for word in listed(reading.yes)}
        self._reversed: list[Any] = []
        self._before, self.memory = before or Memory(), Memory()
        self.memory.units = self._before.units | {*map(plain_name, self.find_all(reading.units))}
        self.find_all([name for name, _ in reading.missing_entries if name is not None])

    def load(self, names: Sequence[Any], labels: Collection[Any]) -> int:
        """Load these columns, of which ``labels`` are no amounts; returns the number of rows."""
        self._loaded = self.source.load(list(dict.fromkeys(names)), labels)
        return len(self._loaded[names[0]])

    def had_dates(self, name: Any) -> bool:
        """Whether the column held dates in the reading before."""
        return plain_name(name) in self._before.origins

    def raw(self, name: Any) -> pd.Series:
        """A column as it was loaded."""
        return self._loaded[name]

    def numbers(self, name: Any, role: str) -> Array:
        """A column that must be numeric; true and false, or yes and no, count as 1 and 0."""
        values, meanings = self._as_numbers(name), self._meanings(name)
        if values is not None and self._yes and role in ("outcome", "treatment"):
            values = self._recoded(name, values)
        column, is_treatment = self._loaded[name], role == "treatment"
        is_category = isinstance(column.dtype, pd.CategoricalDtype) or meanings is not None
        is_category |= values is None or name in self.find_all(self.reading.categorical)
        if values is not None and meanings is not None and self.how[name].startswith("numbers"):
            self._check_codes(name, role, values, meanings)
        words = self._cells(name).text if values is None or is_category else pd.Series()
        count = len(words if values is None else np.unique(values[~np.isnan(values)]))
        if is_treatment and is_category and count > 2:
            raise InputError(
                f"The treatment {name!r} has {count:,} categories ({_some(words)}), which are arms "
                "and no dose. Only estimate compares arms, as its one treatment. If they are "
                "amounts, store them as plain numbers."
            )
        if values is None:
            remedy = _which_is_one(words) if len(words) == 2 else "Code it as numbers."
            raise InputError(f"The {role} {name!r} holds text ({_some(words)}). {remedy}")
        return values

    def has_arms(self, name: Any) -> bool:
        """Whether a column holds categories, other than two that mean or are named yes and no."""
        column, values = self._loaded[name], self._as_numbers(name)
        if values is None:
            return True
        is_category = (
            isinstance(column.dtype, pd.CategoricalDtype) or self._meanings(name) is not None
        )
        is_category |= name in self.find_all(self.reading.categorical)
        return (
            is_category and pd.Series(values).nunique() > 2 and not self._are_answers(name, values)
        )

    def _are_answers(self, name: Any, values: Array) -> bool:
        """Whether labelled codes are a yes, a no and some kinds of no answer."""
        meanings = self._meanings(name)
        if meanings is None:
            return False
        words = meanings.groupby(values).first().map(answers.plain_answer)
        return bool(words.str.match(r"yes\b").any() and words.str.match(r"no\b").any())

    def arms(self, name: Any) -> Control:
        """A treatment's categories. Numbers that a file holds as text are numbers again."""
        control = self.control(name, categorical=True)
        levels = pd.Series(control.levels, dtype=object)
        numbers = pd.to_numeric(levels.map(plain_code), errors="coerce")
        self.how[name] = f"{len(levels)} arms"
        if numbers.isna().any():
            return control
        return replace(
            control, levels=tuple(int(v) if v == int(v) else v for v in numbers.tolist())
        )

    def codes(self, name: Any, arms: Control) -> tuple[Any, ...]:
        """What a file holds for each level, if it labels its codes."""
        if self._meanings(name) is None:
            return ()
        return tuple(self._loaded[name].groupby(arms.values).first())

    def words(self, name: Any, flags: Array) -> tuple[Any, ...]:
        """What a yes-or-no column calls its 0 and its 1."""
        meanings = self._meanings(name)
        column = self._loaded[name] if meanings is None else meanings
        if pd.api.types.is_numeric_dtype(column) or self.how[name].startswith("numbers"):
            return 0, 1
        words = tuple(column.astype(object).groupby(flags).first())
        return words if len(words) == 2 and all(isinstance(w, str) for w in words) else (0, 1)

    def _recoded(self, name: Any, values: Array) -> Array | None:
        """Two codes, of which ``yes`` names one, as 1 and 0."""
        is_bool = pd.api.types.is_bool_dtype(self._loaded[name])
        if pd.Series(values).nunique() != 2 or not (is_bool or self.how[name][:7] == "numbers"):
            return values
        words = pd.Series(values).map({0: "false", 1: "true"} if is_bool else plain_code)
        flags = self._from_words(name, Cells.of(name, words, []), values)
        if flags is not None and np.array_equal(flags, 1 - values, equal_nan=True):
            self._reversed.append(name)
        if len(self._reversed) > 1:
            first, second = self._reversed
            raise InputError(f"yes would reverse both {first!r} and {second!r}. Recode the one.")
        return flags

    def check_used(self) -> None:
        """Refuse a word for yes that no column had."""
        for word in (word for word, is_used in self._yes.items() if not is_used):
            raise InputError(
                f"yes names {word!r}, which is not one of two values in any column used."
            )

    def _check_codes(self, name: Any, role: str, values: Array, meanings: pd.Series) -> None:
        """Refuse labelled codes that are no scale, and otherwise say what they mean."""
        labels = meanings.groupby(values).first()
        flags = answers.as_flags(labels, [])
        if len(labels) == 2 and list(labels.index) != [0, 1]:
            remedy = _which_is_one(labels)
        elif flags.nunique() == 2:
            odd = f"{name}={flags.isna().idxmax():g}"
            remedy = f"If the others are no answer, say so, as in {option('missing', odd)}."
        else:
            self.how[name] += f", from {labels.index[0]:g} ({labels.iloc[0]}) to "
            self.how[name] += f"{labels.index[-1]:g} ({labels.iloc[-1]})"
            return
        raise InputError(f"The {role} {name!r} holds codes for {_some(labels)}. {remedy}")

    def labels(self, name: Any) -> Control:
        """Identifiers. Case counts, and a missing one is no label."""
        column, absent = self._loaded[name], self._absent(name)
        if column.dtype.kind in "iu" and not absent:
            # Whole numbers have one spelling each, and a panel has very many.
            codes, distinct = pd.factorize(column, sort=True)
            self.how.setdefault(name, f"{len(distinct):,} labels")
            return Control(name, np.where(codes < 0, np.nan, codes), tuple(distinct.tolist()))
        control = _categories(name, column, lambda t: t.mask(self._is_missing(name, t)))
        self.how.setdefault(name, f"{len(control.levels or ()):,} labels")
        return control

    def control(self, name: Any, *, categorical: bool) -> Control:
        """A control: numbers if it holds amounts, otherwise categories."""
        column, meanings = self._loaded[name], self._meanings(name)
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        if meanings is not None and (categorical or self._flags(name) is None):
            column, categorical = meanings, True
        if not (categorical or is_category) and (values := self._as_numbers(name)) is not None:
            original = self._original(name, values)
            if compact := dates.compact_dates(values):
                values, original = self._dated(name, *compact), None
            return Control(name, values, original=original)
        control = _categories(
            name, column, lambda t: t.map(plain_label).mask(self._is_missing(name, t))
        )
        self.how[name] = f"{len(control.levels or ()):,} categories"
        is_own = self.source.is_frame and (is_category or not categorical)
        return replace(control, original=Original(column.dtype) if is_own else None)

    def _dated(self, name: Any, days: Array, how: str) -> Array:
        """Dates in days since the first, and durations as they are."""
        self.how[name], key = how, plain_name(name)
        if not how.startswith("dates") or np.isnan(days).all():
            return days
        self.memory.origins[key] = self._before.origins.get(key, float(np.nanmin(days)))
        return days - self.memory.origins[key]

    def _original(self, name: Any, values: Array) -> Original | None:
        """How to give a learner back the dtype that it was written for."""
        column = self._loaded[name]
        if not self.source.is_frame or column.dtype == float:
            return None
        if pd.api.types.is_numeric_dtype(column):
            return Original(column.dtype)
        is_parsed = self.how[name].startswith("numbers")
        return None if is_parsed else Original(column.dtype, column.groupby(values).first())

    def identifiers(self, name: Any) -> Indices | None:
        """Rough codes of a column that starts as text with a great many values; otherwise None.

        Reading such a column properly is slow, and it is usually about to be refused.
        """
        column = self._loaded[name]
        if column.dtype.kind != "O" or column[:_GLIMPSE].nunique() < _GLIMPSE / 10:
            return None
        start = Table(self.source, self.reading)
        start._loaded = {name: column[:_GLIMPSE]}
        with suppress(InputError):
            if start._as_numbers(name) is None:
                return pd.factorize(column, use_na_sentinel=False)[0]
        return None

    def _cells(self, name: Any) -> Cells:
        return Cells.of(name, self._loaded[name], self.reading.missing_codes(name))

    def _absent(self, name: Any) -> list[str]:
        """The codes for a missing value: those that the user states, and the file's own."""
        stated = self.reading.missing_codes(name)
        own = answers.unanswered_codes(self.source.value_labels.get(name, {}))
        return stated if "none" in stated else [*stated, *map(plain_code, own)]

    def _is_missing(self, name: Any, labels: pd.Series) -> pd.Series:
        """Among other codes, NA may be Namibia's or North America's. R writes it for a gap."""
        words, absent = labels.str.lower(), self._absent(name)
        is_missing = words.isin([*MISSING, *absent])
        if "none" in absent:
            return words.isin(["", *absent]) & (words != "none")
        is_code = labels.str.fullmatch("[a-zA-Z]{2}|[A-Z]+")
        if "na" in absent or "na" not in words.to_numpy() or not (is_missing | is_code).all():
            return is_missing
        if self.source.separator is not None and not is_missing.all():
            raise InputError(
                f"Column {name!r} holds 'NA' among other codes. If it is missing, say "
                f"{option('missing', f'{name}=NA')}; if it is real, "
                f"{option('missing', f'{name}=none')}."
            )
        return is_missing & ((words != "na") | is_missing.all())

    def _meanings(self, name: Any) -> pd.Series | None:
        """The labels of a column's codes, if the file labels every one in words."""
        column, labels = self._loaded[name], self.source.value_labels.get(name)
        if not labels:
            return None
        absent = self._absent(name)
        gone = [
            c for c, label in labels.items() if plain_code(c) in absent or label.lower() in absent
        ]
        answered = column.mask(column.isin([*gone, *pd.to_numeric(absent, errors="coerce")]))
        # Codes that share a label stay apart.
        counts = Counter(map(plain_label, labels.values()))
        own = {
            c: w if counts[plain_label(w)] == 1 else f"{w} ({plain_code(c)})"
            for c, w in labels.items()
        }
        meanings = answered.map(own).astype(object)
        has_words = pd.to_numeric(meanings.dropna(), errors="coerce").isna().any()
        return meanings if has_words and meanings.count() == answered.count() else None

    def _flags(self, name: Any) -> Array | None:
        """A column of yes and no as 1 and 0."""
        meanings = self._meanings(name)
        words = self._loaded[name] if meanings is None else meanings
        if pd.api.types.is_numeric_dtype(words) or words[:1000].nunique() > _SPELLINGS_OF_FLAGS:
            return None
        cells = Cells.of(name, words, self._absent(name))
        # Several answers may begin with yes, and differ.
        if cells.text.str.contains("(?:yes|no)[,:; ]").sum() > 2:
            return None
        return self._from_words(name, cells, None)

    def _from_words(self, name: Any, cells: Cells, otherwise: Array | None) -> Array | None:
        """1 and 0, if every word means yes or no."""
        flags = answers.as_flags(cells.text, [*self._yes])
        if known := self._before.flags.get(plain_name(name)):
            flags = cells.text.map(known).fillna(flags)
        if flags.isna().any():
            return otherwise
        pairs = sorted(zip(cells.text, flags, strict=True))
        self.memory.flags[plain_name(name)] = dict(pairs)
        self._yes |= {
            w: True for word, f in pairs if f and (w := answers.plain_answer(word)) in self._yes
        }
        self.how[name] = ", ".join(f"{word} as {flag:.0f}" for word, flag in pairs)
        return cells.on_rows(flags)

    def _as_numbers(self, name: Any) -> Array | None:
        """The column's numbers, or None if it is text. A mixture is refused."""
        column = self._loaded[name]
        if isinstance(column.dtype, pd.CategoricalDtype | pd.PeriodDtype):
            is_period = isinstance(column.dtype, pd.PeriodDtype)
            column = column.dt.to_timestamp() if is_period else pd.Series(np.asarray(column))
        column = column.infer_objects()
        if column.dtype.kind == "M":
            codes = pd.to_datetime(self._absent(name), errors="coerce", format="ISO8601")
            column = column.mask(column.isin(codes))
        if column.dtype.kind in "mM":
            return self._dated(name, *dates.days(column))
        if (flags := self._flags(name)) is not None:
            return flags
        if pd.api.types.is_numeric_dtype(column):
            values, how = column.to_numpy(dtype=float, na_value=np.nan), "numbers"
        elif spelt := dates.parse_dates(cells := self._cells(name), self.reading):
            return self._dated(name, *spelt)
        elif parsed := numbers.parse_numbers(
            cells,
            self.reading,
            has_unit=plain_name(name) in self.memory.units,
            separator=self.source.separator,
        ):
            values, how = parsed
        else:
            return None
        if np.isinf(values).any():
            row = np.argmax(np.isinf(values)) + 1
            raise InputError(f"Column {name!r} is infinite in data row {row}. Correct that value.")
        values, dropped = numbers.without_codes(name, values, self._absent(name))
        self.how[name] = how + dropped
        return values


def _which_is_one(words: pd.Series) -> str:
    """Both are offered, since the wrong one would flip the effect's sign."""
    return f"Say which counts as 1: {' or '.join(option('yes', word) for word in words)}."


def _some(words: pd.Series) -> str:
    return ", ".join(map(repr, words.iloc[:4]))


def plain_label(label: str) -> str:
    """A category without what typing varies: case, spacing, a full stop, forms of one letter."""
    words = unicodedata.normalize("NFKC", label).casefold().replace("\0", "").split()
    return " ".join(words).rstrip(".")


def _categories(name: Any, column: pd.Series, key: Callable[[pd.Series], pd.Series]) -> Control:
    """The column's levels in sorted order. Those of one ``key`` are one, and missing without."""
    codes, distinct = pd.factorize(column, sort=True)
    labels = np.asarray(distinct, dtype=object)
    keys = key(pd.Series([*map(plain_code, labels)], dtype=object))
    # Words go by their plain form, unless a frame's categories have an order of their own.
    is_alphabetical = (
        pd.api.types.infer_dtype(labels) == "string" and (labels[1:] > labels[:-1]).all()
    )
    merged = pd.factorize(keys, sort=bool(is_alphabetical))[0]
    codes = np.append(merged, -1)[codes]
    labels = labels[np.unique(merged, return_index=True)[1][int(-1 in merged) :]]
    return Control(name, np.where(codes < 0, np.nan, codes), tuple(labels.tolist()))
