"""A column of text as its distinct values, so that each is parsed only once."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.data import Array, Indices

MISSING = ("", ".", "na", "n/a", "#n/a", "nan", "null", "<na>")


@dataclass(frozen=True)
class Cells:
    """``text`` is stripped and in lower case. ``codes`` is each row's place in it, or -1."""

    name: Any
    text: pd.Series
    codes: Indices

    @classmethod
    def of(cls, name: Any, column: pd.Series, missing: list[str]) -> "Cells":
        """From a column, in which ``missing`` lists further words for a missing value."""
        codes, distinct = pd.factorize(column)
        text = pd.Series([str(value).strip().lower() for value in distinct], dtype=object)
        merged, distinct = pd.factorize(text.mask(text.isin([*MISSING, *missing])))
        return cls(name, pd.Series(distinct, dtype=object), np.append(merged, -1)[codes])

    def on_rows(self, values: Any) -> Array:
        """Each row's number, from one for each distinct value."""
        return np.append(np.asarray(values, dtype=float), np.nan)[self.codes]

    def share(self, chosen: Any) -> float:
        """The share of the filled rows that hold one of the chosen values."""
        return float(np.nanmean(self.on_rows(chosen)))

    def first(self, chosen: Any) -> str:
        """The first chosen value and its row, for a message."""
        row = int(np.argmax(self.on_rows(chosen) == 1))
        return f"{self.text[self.codes[row]][:60]!r} in data row {row + 1}"
