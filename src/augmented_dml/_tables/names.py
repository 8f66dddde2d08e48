"""Column names, which count neither case nor spacing."""

import difflib
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml.errors import InputError

_NOT_A_NAME = "Expected a column's name, not its values. Put them in the table, and name them."


def plain_name(name: object) -> str:
    """A name without its case, its spacing, or the difference between spaces and underscores."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", str(name)).casefold())


def names_a_time(name: object) -> bool:
    """Whether a column is called as periods are."""
    words = "year|yr|time|period|date|month|quarter|week|day|wave|round"
    return bool(re.search(rf"^t$|(?<![a-z])({words})", str(name).lower()))


def listed(names: Any) -> list[Any]:
    """No name, one or several, as a list."""
    if isinstance(names, set | frozenset):
        return sorted(names, key=str)
    return [] if names is None else list(names) if pd.api.types.is_list_like(names) else [names]


def unknown_column(name: object, names: Iterable[object]) -> InputError:
    """The error for a misspelt column, with a suggestion."""
    known = {plain_name(each): each for each in names}
    close = difflib.get_close_matches(plain_name(name), known, n=1)
    shown = ", ".join(repr(each) for each in list(known.values())[:20])
    hint = f"Did you mean {known[close[0]]!r}?" if close else f"The columns include {shown}."
    return InputError(f"There is no column {name!r}. {hint}")


class Header:
    """Finds columns by name."""

    def __init__(self, names: Iterable[Any]) -> None:
        self.names = list(names)
        self._alike: dict[str, list[Any]] = {}
        for name in self.names:
            self._alike.setdefault(plain_name(name), []).append(name)

    def find(self, name: Any) -> Any:
        """The column's own name. Case and spacing count only where they tell two apart."""
        if np.ndim(name) and not isinstance(name, tuple):
            raise InputError(_NOT_A_NAME)
        alike = self._alike.get(plain_name(name), [])
        matches = [each for each in alike if str(each) == str(name)] or alike
        if not matches:
            raise unknown_column(name, self.names)
        if len(matches) > 1:
            raise InputError(f"Several columns are called {name!r}. Give each its own name.")
        return matches[0]

    def find_all(self, names: Any) -> list[Any]:
        """The own names of no column, one or several. Commas may separate them."""
        if (
            isinstance(names, pd.Series)
            and names.name is not None
            and str(names.name) in map(str, self.names)
        ):
            raise InputError(_NOT_A_NAME)
        parts = (
            [name] if plain_name(name) in self._alike else filter(str.strip, str(name).split(","))
            for name in listed(names)
        )
        return [self.find(part) for each in parts for part in each]
