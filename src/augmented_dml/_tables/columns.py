"""Finding columns by name, and reading each as numbers or as categories."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from augmented_dml._core.controls import Control
from augmented_dml._core.data import Array
from augmented_dml._tables.options import Reading
from augmented_dml.errors import InputError

_MISSING = {"", ".", "na", "n/a", "#n/a", "nan", "null", "<na>"}
_FLAGS = {"true": 1.0, "yes": 1.0, "treated": 1.0, "false": 0.0, "no": 0.0, "control": 0.0}
# Digits with separators, a sign, a currency or a percent sign: a number in somebody's notation.
_NUMBER_LIKE = r"[-+(<>'\s$€£¥]*(?:[a-z]{3} )?[.,]?\d[\d.,'’_\s]*(?:e[-+]?\d+)?[-)\s%$€£¥]*"
_YEAR_LAST = r"(\d{1,2})([./-])(\d{1,2})[./-](?:\d{4}|\d\d)"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = (
    rf"(?:\d{{4}}[./-]\d\d?[./-]\d\d?|{_YEAR_LAST}|\d\d?[ -]?{_MONTH}[ -]?\d{{2,4}}"
    rf"|{_MONTH} \d\d?,? \d{{4}})(?:[ t]\d\d?:.*)?"
)


def plain_name(name: object) -> str:
    """A name without its case, its spacing, or the difference between spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def listed(names: Any) -> list[Any]:
    """No name, one or several, as a list."""
    return [] if names is None else list(names) if pd.api.types.is_list_like(names) else [names]


def unknown_column(name: object, names: Iterable[object]) -> InputError:
    """The error for a misspelt column, with a suggestion."""
    known = {plain_name(each): each for each in names}
    close = difflib.get_close_matches(plain_name(name), known, n=1)
    shown = ", ".join(repr(each) for each in list(known.values())[:20])
    hint = f"Did you mean {known[close[0]]!r}?" if close else f"The columns include {shown}."
    return InputError(f"There is no column {name!r}. {hint}")


class Table:
    """A pandas or polars frame, read one column at a time and never changed."""

    def __init__(self, data: Any, reading: Reading) -> None:
        self.reading, self.decimal = reading, reading.decimal
        if not isinstance(data, pd.DataFrame):
            try:
                frame = nw.from_native(data, eager_only=True)
            except TypeError as error:
                raise InputError(
                    f"Expected a pandas or polars DataFrame or a path, not {type(data).__name__}."
                ) from error
            data = pd.DataFrame({name: _to_pandas(frame[name]) for name in frame.columns})
        self.frame: pd.DataFrame = data
        self.names = list(data.columns)

    def find(self, name: object) -> Any:
        """The column's own name. Case and spacing count only where they tell two apart."""
        matches = [each for each in self.names if each == name] or [
            each for each in self.names if plain_name(each) == plain_name(name)
        ]
        if not matches:
            raise unknown_column(name, self.names)
        if len(matches) > 1:
            raise InputError(f"Several columns are called {name!r}. Give each its own name.")
        return matches[0]

    def find_all(self, names: Any) -> list[Any]:
        """The own names of no column, one or several. Commas may separate them."""
        known = set(map(plain_name, self.names))
        parts = (
            [name] if plain_name(name) in known else filter(str.strip, str(name).split(","))
            for name in listed(names)
        )
        return [self.find(part) for each in parts for part in each]

    def numbers(self, name: Any, role: str) -> Array:
        """A column that must be numeric; true and false, or yes and no, count as 1 and 0."""
        values = self._as_numbers(name)
        if values is None:
            examples = ", ".join(map(repr, self._text(name).dropna().unique()[:3]))
            raise InputError(
                f"The {role} {name!r} holds text ({examples}). Code it as numbers, "
                "such as 1 and 0 for two groups."
            )
        return values

    def labels(self, name: Any) -> Control:
        """Identifiers. Case counts, and empty ones are missing."""
        return _categories(name, self.frame[name], lambda text: text.mask(text == ""))

    def control(self, name: Any, *, categorical: bool) -> Control:
        """A control: numbers if it holds numbers, otherwise categories."""
        if not (categorical or isinstance(self.frame[name].dtype, pd.CategoricalDtype)):
            values = self._as_numbers(name)
            if values is not None:
                return Control(name, values)
        return _categories(name, self.frame[name], _plain_text)

    def _text(self, name: Any) -> pd.Series:
        return _plain_text(self.frame[name].reset_index(drop=True).astype("string").str.strip())

    def _as_numbers(self, name: Any) -> Array | None:
        """The column's numbers, or None if it is text. A mixture is refused."""
        column = self.frame[name]
        if pd.api.types.is_datetime64_any_dtype(column):
            return _days(column)
        if pd.api.types.is_numeric_dtype(column):
            values = column.to_numpy(dtype=float, na_value=np.nan)
        else:
            text = self._text(name).str.replace("−", "-")
            present = text.notna().to_numpy()
            if text[present].isin(_FLAGS).all():
                return text.map(_FLAGS).to_numpy(dtype=float, na_value=np.nan)
            # Swapping the marks makes a point unreadable where the comma is the decimal mark.
            swapped = text.str.translate(str.maketrans(",.", ".,")) if self.decimal == "," else text
            parsed = pd.to_numeric(swapped.astype(object), errors="coerce")
            values = parsed.to_numpy(dtype=float, na_value=np.nan)
            unread = present & np.isnan(values)
            if text[unread].str.fullmatch(_DATE).any():
                return _days(_dates(name, text))
            if unread.any():
                self._refuse_mixture(name, text, unread)
                return None
        if np.isinf(values).any():
            row = np.argmax(np.isinf(values)) + 1
            raise InputError(f"Column {name!r} is infinite in data row {row}. Correct that value.")
        return values

    def _refuse_mixture(self, name: Any, text: pd.Series, unread: Any) -> None:
        odd = text[unread]
        like = odd.str.fullmatch(_NUMBER_LIKE).sum()
        numeric = text.count() - len(odd) + like
        distinct = text.nunique() - odd.nunique()
        if 2 * numeric < text.count() and distinct < 10:
            return
        value = odd.iloc[0]
        remedy = "Correct it, leave it empty if it is missing, or name the column in --categorical."
        if "," in value and self.decimal == ".":
            remedy = "Remove commas that separate thousands. For decimal commas, use --decimal ','."
        elif "." in value and self.decimal == ",":
            remedy = "Remove any thousands separators, or leave out --decimal ','."
        raise InputError(
            f"Column {name!r} holds numbers, but {value!r} in data row {np.argmax(unread) + 1} "
            f"cannot be read as one. {remedy}"
        )


def _dates(name: Any, text: pd.Series) -> pd.Series:
    """Dates in any common spelling, refused unless the column settles the order of its parts."""
    parts = text.dropna().str.extract(f"^{_YEAR_LAST}").dropna()
    day_first = bool((parts[0].astype(int) > 12).any() or (parts[1] == ".").any())
    if len(parts) and day_first == bool((parts[2].astype(int) > 12).any()):
        raise InputError(
            f"Column {name!r} holds dates such as {text[parts.index[0]]!r}, in which the day "
            "cannot be told from the month. Write them as YYYY-MM-DD."
        )
    spelt = text.where(text.str.fullmatch(_DATE).fillna(False)).str.upper().astype(object)
    dates = pd.to_datetime(spelt, format="mixed", dayfirst=day_first, errors="coerce", utc=True)
    if (odd := text.notna() & dates.isna()).any():
        raise InputError(
            f"Column {name!r} holds dates, but {text[odd].iloc[0]!r} in data row "
            f"{odd.argmax() + 1} is not one. Correct it, or name the column in --categorical."
        )
    return dates


def _days(dates: pd.Series) -> Array:
    return ((dates - dates.min()) / pd.Timedelta(days=1)).to_numpy(dtype=float, na_value=np.nan)


def _plain_text(text: pd.Series) -> pd.Series:
    lower = text.str.lower()
    return lower.mask(lower.isin(_MISSING))


def _categories(name: Any, column: pd.Series, key: Callable[[pd.Series], pd.Series]) -> Control:
    """The column's levels in sorted order, where those of one ``key`` are one."""
    codes, labels = pd.factorize(column, sort=True)
    labels = np.asarray(labels, dtype=object)
    if not pd.api.types.is_numeric_dtype(column):
        merged = pd.factorize(key(pd.Series(labels).astype("string").str.strip()))[0]
        codes = np.append(merged, -1)[codes]
        labels = labels[np.unique(merged, return_index=True)[1][int(-1 in merged) :]]
    return Control(name, np.where(codes < 0, np.nan, codes), tuple(labels.tolist()))


def _to_pandas(series: Any) -> pd.Series:
    if series.dtype == nw.Categorical or series.dtype == nw.Enum:
        return pd.Series(series.to_list(), dtype="category")
    if series.dtype.is_numeric() or series.dtype == nw.Boolean:
        return pd.Series(series.cast(nw.Float64).to_numpy())
    return pd.Series(series.to_numpy())
