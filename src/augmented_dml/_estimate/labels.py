"""The labels of estimates that run by outcome, then by term, then by segment."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Labels:
    """The ``terms`` are treatments or arms, and ``name`` says which. ``by`` names any segments."""

    outcomes: list[Any]
    name: Any
    terms: list[Any]
    by: Any
    segments: list[Any]
    are_arms: bool = False

    def of(self, terms: list[Any], name: Any = None) -> "Labels":
        """With other terms. Given a ``name``, they are arms."""
        own = replace(self, terms=terms)
        return own if name is None else replace(own, name=name, are_arms=True)

    @property
    def index(self) -> pd.Index:
        """A single outcome or term is left out, unless nothing else is left."""
        levels = [("outcome", self.outcomes), (self.name, self.terms), (self.by, self.segments)]
        names, values = zip(*[own for own in levels if len(own[1]) > 1] or levels[1:2], strict=True)
        if len(names) == 1:
            return pd.Index(values[0], name=names[0])
        return pd.MultiIndex.from_tuples([*product(*values)], names=names)

    @property
    def rows(self) -> list[str]:
        """Those of one outcome in a table. A number alone would not say that it is an arm."""
        terms = [
            f"{self.name} = {term}" if self.are_arms and not isinstance(term, str) else str(term)
            for term in self.terms
        ]
        if self.by is None:
            return terms
        return [f"{term}, {self.by} = {segment}" for term in terms for segment in self.segments]

    @property
    def places(self) -> dict[str, Any]:
        """Each estimate's row and column in a table."""
        outcomes = [str(outcome) for outcome in self.outcomes for _ in self.rows]
        return {"terms": self.rows * len(self.outcomes), "outcomes": outcomes}
