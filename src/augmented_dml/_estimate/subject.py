"""The names behind an estimate's numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from augmented_dml._core.data import Indices
from augmented_dml._core.identification import is_binary
from augmented_dml._estimate.question import Question
from augmented_dml._tables.selection import Columns


@dataclass(frozen=True)
class Subject:
    """Which columns and rows of the user's data an estimate is about."""

    outcome: Any
    treatments: Sequence[Any]
    binary: Sequence[bool]
    controls: Sequence[Any]
    rows: Indices
    seed: int
    notes: Sequence[str] = ()
    clusters: Sequence[Any] = ()
    weights: Any = None
    by: Any = None
    segments: Sequence[Any] = ()
    readings: Sequence[tuple[str, str, str]] = ()
    first_treatment: int = 0
    instruments: Sequence[Any] = ()
    question: Question = field(default_factory=Question)
    panel: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: Columns, seed: int, question: Question) -> "Subject":
        """From the columns of a table."""
        return cls(
            columns.named.outcome,
            columns.named.treatments,
            [is_binary(columns.values[name]) for name in columns.named.treatments],
            [control.name for control in columns.controls],
            columns.rows,
            seed,
            columns.notes,
            columns.named.clusters,
            columns.named.weights,
            columns.named.by,
            () if columns.segments is None else columns.segments.levels or (),
            columns.readings,
            instruments=columns.named.instruments,
            question=question,
            panel=columns.panel,
        )

    @property
    def index(self) -> pd.Index:
        """A label for each coefficient."""
        if self.by is None:
            return pd.Index(self.treatments, name="treatment")
        if len(self.treatments) == 1:
            return pd.Index(self.segments, name=self.by)
        levels = [self.treatments, self.segments]
        return pd.MultiIndex.from_product(levels, names=["treatment", self.by])

    @property
    def terms(self) -> list[str]:
        """The same labels, as a table's rows."""
        if self.by is None:
            return [*map(str, self.treatments)]
        return [f"{t}, {self.by} = {s}" for t in self.treatments for s in self.segments]
