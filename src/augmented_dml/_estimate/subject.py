"""The names behind an estimate's numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from augmented_dml._core.data import Indices
from augmented_dml._core.identification import is_binary
from augmented_dml._estimate.labels import Labels
from augmented_dml._estimate.question import Question
from augmented_dml._tables.again import NewRows
from augmented_dml._tables.arms import ArmLabels
from augmented_dml._tables.experiment import ExperimentColumns


@dataclass(frozen=True)
class Subject:
    """Which columns and rows of the user's data an estimate is about.

    Attributes
    ----------
    binary : sequence of bool
        Whether each treatment is a yes or no.
    arms : ArmLabels, optional
        Those of a treatment that has any, if only 0 and 1.
    allocation : (statistic, df, p-value), optional
        The test of the arms' sizes against stated chances.
    """

    labels: Labels
    binary: Sequence[bool]
    controls: Sequence[Any]
    rows: Indices
    seed: int
    notes: Sequence[str] = ()
    arms: ArmLabels | None = None
    clusters: Sequence[Any] = ()
    blocks: Sequence[Any] = ()
    weights: Any = None
    readings: Sequence[tuple[str, str, str]] = ()
    first_treatment: int = 0
    instruments: Sequence[Any] = ()
    question: Question = field(default_factory=Question)
    panel: dict[str, Any] = field(default_factory=dict)
    allocation: tuple[float, int, float] | None = None
    new_rows: NewRows = field(default_factory=NewRows)
    origin: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, columns: ExperimentColumns, seed: int, question: Question) -> "Subject":
        """From the columns of a table."""
        named, arms = columns.named, columns.arms
        binary = [is_binary(columns.values[name]) for name in named.treatments]
        segments = [] if columns.segments is None else list(columns.segments.levels or ())
        labels = Labels(named.outcomes, "treatment", named.treatments, named.by, segments)
        if arms is not None:
            labels = labels.of(arms.in_order[1:], arms.name)
        elif binary == [True]:
            arms = columns.yes_or_no(named.treatments[0])
        return cls(
            labels,
            binary,
            [control.name for control in columns.controls],
            columns.rows,
            seed,
            columns.notes,
            arms,
            named.clusters,
            named.blocks,
            named.weights,
            columns.readings,
            instruments=named.instruments,
            question=question,
            panel=columns.panel,
            new_rows=columns.new_rows,
        )
