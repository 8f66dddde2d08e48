"""What a difference in differences describes, and what was done to the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._core.averages import NAMES
from augmented_dml._did.models import Models
from augmented_dml._did.reading import Study, as_label
from augmented_dml._estimands.differences import Cell, Cells
from augmented_dml.report.column import details, models_note
from augmented_dml.report.text import counted, joined, time_text


@dataclass(frozen=True)
class Account:
    """All that a result keeps beside its effects.

    Attributes
    ----------
    cells : DataFrame
        Each cell's ``cohort``, ``time`` and ``event`` time, and its ``steps`` from the base period.
    codes : list of Cell
        The same cells, by their periods' positions.
    described : (outcome, treatment), optional
        The models, if any cell had them.
    """

    outcome: str
    treatment: str
    cells: pd.DataFrame
    codes: list[Cell]
    anticipation: int
    rows: int
    estimand: str
    details: dict[str, str | int]
    described: tuple[str, str] | None
    notes: list[str]
    origin: dict[str, Any]

    @property
    def models(self) -> list[str]:
        """A note on any models."""
        return [models_note(*self.described)] if self.described else []

    @classmethod
    def of(cls, study: Study, cells: Cells, models: Models, origin: dict[str, Any]) -> "Account":
        """After the fit."""
        a, labels, clock = study.adoption, study.labels, study.clock
        frame = pd.DataFrame(
            (labels[g], labels[t], as_label(round(clock[t] - clock[g], 9)), t - base)
            for g, t, base in cells.cells
        ).set_axis(["cohort", "time", "event", "steps"], axis=1)
        whom = "never treated" if cells.never_only else "not yet treated"
        lower = details(
            "did",
            "AIPW",
            rows=len(a.y),
            estimand=NAMES["att"],
            clusters=study.cluster_counts,
            weighted=study.named.weights is not None,
        )
        given = joined([str(control.name) for control in a.controls])
        rows = counted(cells.described, "treated row")
        cohorts = counted(frame.cohort[frame.event >= 0].nunique(), "cohort")
        return cls(
            str(study.named.outcome),
            str(study.named.treatments[0]),
            frame,
            cells.cells,
            cells.anticipation,
            len(a.y),
            f"Estimand: the mean effect on the treated, in {rows} of {cohorts}. It assumes that "
            f"without treatment they would have moved in parallel with the {whom}"
            + (f" who are like them in {given}." if given else "."),
            lower | {"Comparison": whom},
            models.described,
            [*study.notes, *_coverage(study, cells), *_simplifications(study, cells, models)],
            origin,
        )


def _cohorts(study: Study, codes: Any) -> str:
    return joined([time_text(study.labels[int(code)]) for code in sorted(codes)])


def _coverage(study: Study, cells: Cells) -> list[str]:
    """Which treated rows the estimate leaves out."""
    a, notes = study.adoption, []
    treated = int((a.period >= a.first[a.unit]).sum())
    if cells.described < treated:
        values = ", a control, a weight" if cells.incomplete else ""
        notes.append(
            f"{treated - cells.described:,} of {treated:,} treated rows are not described, since "
            f"they lack a base period{values} or comparisons."
        )
    fitted = {cell.cohort for cell in cells.cells if cell.period >= cell.cohort}
    if (a.first == 0).any():
        notes.append(f"Some were treated by {study.labels[0]}, the first period, and are left out.")
    if absent := {*a.first[a.first < a.periods]} - fitted - {0}:
        notes.append(
            f"No effect is estimated for those first treated in {_cohorts(study, absent)}."
        )
    if cells.incomplete:
        notes.append(
            f"{counted(len(cells.incomplete), 'unit' if a.is_panel else 'row')} lacked a control "
            "or a weight where it was needed, and stayed out of those comparisons."
        )
    if not study.cluster_names:
        notes.append(
            "Rows are taken as independent: a shock to a group in a period counts as an effect."
        )
    return notes


def _simplifications(study: Study, cells: Cells, models: Models) -> list[str]:
    said = {
        "were too few for the models named, so the default search stood in": models.searched,
        "were too few for any controls": models.unadjusted,
        "barely overlap, so the largest weights were limited": models.trimmed,
        "do not overlap, so the outcome model answers for some alone": models.extrapolated,
        "have confounding that both models may miss, which moved a cell or its error by much": (
            models.corrected
        ),
        "have a side with few clusters, whose variance is partly borrowed": cells.small,
    }
    return [
        f"Those first treated in {_cohorts(study, codes)} and their comparisons {what}."
        for what, codes in said.items()
        if codes
    ]


def no_cells(cells: Cells) -> str:
    """Why nothing could be estimated."""
    first = cells.adoption.first
    if first.min() >= cells.adoption.periods:
        return "Nobody is treated. Check the column of the treatment, or of its start."
    if first[np.isfinite(first)].max() <= cells.anticipation:
        return "Nobody is seen before treatment and any anticipation. Add earlier periods."
    if not np.isinf(first).any() and (cells.never_only or np.ptp(first) == 0):
        remedy = "Say comparison='not yet'." if np.ptp(first) else "Add some that are not."
        return f"Everyone is treated in the end, so there is no comparison. {remedy}"
    if cells.incomplete:
        return "Too many lack a control to compare anyone. Leave out the emptiest controls."
    return (
        "No cohort is seen beside comparisons both before and after its treatment, in three "
        "clusters or more. For repeated cross-sections say group=; with two clusters, cluster=[]."
    )
