"""One fitted model, as a column of a journal's table."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from math import isnan
from typing import NamedTuple

from augmented_dml._core.averages import NAMES
from augmented_dml.report.text import Section, number

# What a fit does not record.
UNKNOWN = "unknown"
ESTIMAND = (
    "Estimand: where the effect differs between rows in ways that the model leaves out, a "
    "weighted average, which gives most weight to the rows whose treatment is least predictable. "
    "For a yes-or-no treatment that is neither the average on the treated nor that on everyone."
)


class Term(NamedTuple):
    """A coefficient, with the p-value and the 95% interval that its own model reports."""

    name: str
    coef: float
    se: float
    p_value: float
    lower: float
    upper: float


@dataclass(frozen=True)
class Column:
    """``details`` fills the table's lower part, and ``notes`` say what was done to the data.

    The terms named in ``weak`` rest on weak instruments, and get no stars. ``null`` stands for no
    effect, and an axis has the ``quantity`` before the outcome's name.
    """

    outcome: str
    terms: Sequence[Term]
    details: Mapping[str, str | float]
    notes: Sequence[str] = ()
    weak: Collection[str] = ()
    null: float | None = 0.0
    quantity: str = "effect on"


def p_value_text(p: float) -> str:
    """To three places."""
    return "not tested" if isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"


def estimates_section(terms: Sequence[Term]) -> Section:
    """The terms as the first table of a summary."""
    rows: list[tuple[str, ...]] = [
        (
            t.name,
            number(t.coef, t.se),
            number(t.se, t.se),
            f"{number(t.lower, t.se)} to {number(t.upper, t.se)}",
            p_value_text(t.p_value),
        )
        if not isnan(t.coef)
        else (t.name, "withheld", "", "", "")
        for t in terms
    ]
    return Section("", "", ("", "Estimate", "Std. error", "95% interval", "p-value"), rows)


def models_note(outcome: str, treatment: str, role: str = "treatment") -> str:
    """The learners, whose names are too long for a column."""
    if outcome == treatment:
        return f"Both models: {outcome}."
    return f"Outcome model: {outcome}; {role} model: {treatment}."


def details(
    estimator: str,
    score: str,
    *,
    rows: int | None,
    estimand: str = NAMES["weighted"],
    clusters: Sequence[int] = (),
    fixed_effects: Sequence[str] = (),
    weighted: bool | None = False,
    splits: int = 1,
) -> dict[str, str | int]:
    """The lower part of a column, with the same labels for every kind of fit."""
    return {
        "Estimator": estimator,
        "Score": score,
        "Estimand": estimand,
        "Fixed effects": ", ".join(fixed_effects),
        "Blocks": "",
        "Baseline": "",
        "Instruments": "",
        "Weighted": UNKNOWN if weighted is None else "yes" if weighted else "",
        "Splits": splits,
        "Clusters": clusters[0] if len(clusters) == 1 else " by ".join(f"{c:,}" for c in clusters),
        "Observations": UNKNOWN if rows is None else rows,
    }
