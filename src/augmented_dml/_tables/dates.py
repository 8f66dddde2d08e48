"""Dates in any common spelling, as days. A spelling that could mean two dates is refused."""

from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.data import Array
from augmented_dml._tables.cells import Cells
from augmented_dml._tables.options import Reading, option
from augmented_dml.errors import InputError

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"({'|'.join(_MONTHS)})[a-z]*\.?"
_TIME = r"(?:,?[ t](\d\d?:.*))?$"
# Each spelling has three parts and a time, with the order of the parts if the spelling shows it.
_SPELLINGS = (
    (rf"^(\d{{4}})[./-](\d\d?)[./-](\d\d?){_TIME}", "ymd"),
    (rf"^(\d\d?)\.?[ -]?{_MONTH}[ -]?(\d{{4}}|\d\d){_TIME}", "dmy"),
    (rf"^{_MONTH} (\d\d?),? (\d{{4}}){_TIME}", "mdy"),
    (rf"^(\d\d?)[./-](\d\d?)[./-](\d{{4}}|\d\d){_TIME}", None),
)
# Two-digit years show where the century turns only if they leave this many years unused.
_CLEAR_GAP = 50
_CODES = ("1899-12-30", "1899-12-31", "1900-01-01", "2999-12-31", "9999-01-01", "9999-12-31")


def days(dates: pd.Series) -> tuple[Array, str]:
    """Days since 1970, and words for that."""
    spans = dates if dates.dtype.kind == "m" else dates - pd.Timestamp(0, unit="s", tz=dates.dt.tz)
    values = (spans / pd.Timedelta(days=1)).to_numpy(dtype=float, na_value=np.nan)
    if dates.dtype.kind == "m":
        return values, "durations, in days"
    return values, f"dates from {dates.min().year} to {dates.max().year}, in days"


def compact_dates(values: Array) -> tuple[Array, str] | None:
    """Numbers such as 20210925 as dates, if every one of them is a date."""
    known = values[~np.isnan(values)]
    if not len(known) or known.min() < 1900_01_01 or known.max() > 2100_12_31 or (known % 1).any():
        return None
    parts = {"year": values // 10_000, "month": values // 100 % 100, "day": values % 100}
    dates = pd.to_datetime(pd.DataFrame(parts), errors="coerce")
    return days(dates) if dates.count() == len(known) else None


def parse_dates(cells: Cells, reading: Reading) -> tuple[Array, str] | None:
    """The column's dates and how they were read, or None if it has none."""
    sample = cells.text.iloc[:: len(cells.text) // 200 + 1]
    if not any(sample.str.match(pattern).any() for pattern, _ in _SPELLINGS):
        return None
    found = []
    for pattern, order in _SPELLINGS:
        parts = cells.text.str.extract(pattern).dropna(subset=[0])
        numbers = parts[[0, 1, 2]].map(lambda p: _MONTHS.index(p) + 1 if p in _MONTHS else int(p))
        if len(parts):
            order = order or reading.date_order or _order(cells, numbers)
            found.append(numbers.set_axis(list(order), axis=1).assign(time=parts[3]))
    table = pd.concat(found).reindex(cells.text.index)
    short = table["y"] < 100
    if short.any():
        latest = reading.latest_year or _latest_year(cells, table["y"])
        table["y"] = table["y"].mask(short, latest - (latest - table["y"]) % 100)
    spelt = table.dropna(subset=["y"]).astype(dict.fromkeys("ymd", int)).fillna({"time": ""})
    iso = [f"{r.y}-{r.m:02}-{r.d:02} {r.time.upper()}" for r in spelt.itertuples()]
    is_date = (spelt["m"] <= 12).to_numpy()
    dates = pd.to_datetime(
        pd.Series(iso, spelt.index)[is_date], format="mixed", errors="coerce", utc=True
    )
    dates = dates.reindex(cells.text.index)
    if dates.isna().any():
        raise InputError(
            f"Column {cells.name!r} holds dates, but {cells.first(dates.isna())} is not one. "
            f"Correct it, or if the column holds categories, say "
            f"{option('categorical', cells.name)}."
        )
    is_code = dates.astype(str).str[:10].isin(_CODES)
    if "none" not in reading.missing_codes(cells.name) and is_code.any() and not is_code.all():
        real = dates[~is_code].dt.year
        if (dates[is_code].dt.year - real.mean()).abs().min() > real.max() - real.min() + 20:
            code = f"{cells.name}={cells.text[is_code.idxmax()]}"
            raise InputError(
                f"Column {cells.name!r} holds {cells.first(is_code)}, which looks like a code for "
                f"a missing date. If it is one, say {option('missing', code)}; if it is real, say "
                f"{option('missing', f'{cells.name}=none')}."
            )
    values, how = days(dates)
    return cells.on_rows(values), how


def _order(cells: Cells, numbers: pd.DataFrame) -> str:
    """The one order under which all these dates are valid."""
    limits = {"d": 31, "m": 12}

    def fits(order: str) -> Any:
        valid = [numbers[j].between(1, limits[p]) for j, p in enumerate(order) if p in limits]
        return np.all(valid, axis=0)

    # A point between the parts is not used where the month comes first.
    is_pointed = cells.text[numbers.index].str.match(r"\d+\.").all()
    possible = [o for o in ("dmy", "mdy", "ymd") if fits(o).all()]
    if is_pointed and "dmy" in possible:
        possible = [order for order in possible if order != "mdy"]
    if len(possible) == 1:
        return possible[0]
    example = cells.text[numbers.index[0]]
    if possible:
        what = "the day cannot be told from the " + ("month" if "mdy" in possible else "year")
        choices = " or ".join(option("date_order", order) for order in possible)
        raise InputError(
            f"Column {cells.name!r} holds dates such as {example!r}, in which {what}. Say "
            f"{choices}."
        )
    first, second = (cells.text[numbers.index[np.argmin(fits(o))]] for o in ("dmy", "mdy"))
    raise InputError(
        f"Column {cells.name!r} holds dates that no one --date-order fits: {first!r} cannot be "
        f"day first, and {second!r} cannot be month first. Write them as YYYY-MM-DD."
    )


def _latest_year(cells: Cells, years: pd.Series) -> int:
    """The last year, if the two-digit years leave no doubt about where they begin and end."""
    used = np.unique(years.dropna() % 100)
    gaps = np.diff(used, append=used[0] + 100)
    if gaps.max() < _CLEAR_GAP:
        raise InputError(
            f"Column {cells.name!r} holds two-digit years, as in {cells.first(years < 100)}, whose "
            f"century is unclear. Give the last year that they can mean, as in "
            f"{option('latest_year', 2005)}."
        )
    # Only differences between dates matter, so the century is for show.
    last = int(used[gaps.argmax()])
    return last + (2000 if last < 50 else 1900)
