"""A difference in differences, as the audit takes it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from augmented_dml._core.averages import Arms
from augmented_dml._core.effects import Effects
from augmented_dml._did.plan import Plan
from augmented_dml._did.result import DiD
from augmented_dml._estimands.analysis import Origin
from augmented_dml._estimands.differences import Comparison
from augmented_dml._estimands.means import ArmModels, held_out_arms, refittable
from augmented_dml._estimate.models import shared_name
from augmented_dml._learning.foreign.folds import N_FOLDS
from augmented_dml.errors import DeclinedError

# Held-out predictions, and their models if those can be fitted again.
Predicted = tuple[Arms, ArmModels | None]


@dataclass(frozen=True)
class StaggeredAnalysis:
    """One mean of some cells.

    Attributes
    ----------
    own : Effects
        The mean on the audited split, with each block's influence.
    arms : callable
        Takes each comparison in turn. It gives the user's predictions for those that the mean
        uses, and None for the others.
    mean_of : callable
        Takes the same mean of another result's cells.
    learners : (outcome, treatment)
        In a few words.
    """

    origin: Origin
    estimator: str
    plan: Plan
    reported: tuple[float, float]
    own: Effects
    arms: Callable[[Comparison], Predicted | None]
    mean_of: Callable[[DiD], DiD]
    learners: tuple[str, str]
    folds: int
    notes: list[str]


def read_did(result: DiD, n_jobs: int | None) -> StaggeredAnalysis:
    """Its overall mean. The models are fitted again, since a result keeps no predictions."""
    mean, plan, account = result.overall, result._rows("The audit"), result._account
    if account.described is None:
        raise DeclinedError("No cell has a model of the controls, so there is none to audit.")
    used = {cell for cell, is_used in zip(account.codes, mean._members, strict=True) if is_used}
    found: list[Predicted | None] = []

    def keep(stage: ArmModels, comparison: Comparison) -> ArmModels:
        is_used = comparison.cell in used
        found.append((held_out_arms(stage), refittable(stage)) if is_used else None)
        return stage

    def same_mean(other: DiD) -> DiD:
        return replace(mean, _cells=other._cells, _account=other._account, _plan=other._plan)

    def arms(_: Any) -> Predicted | None:
        return found.pop(0)

    plan.run(n_jobs, keep)
    several = [] if mean is result else [f"The {mean._index[0]} is audited."]
    return StaggeredAnalysis(
        "did",
        "differences in differences",
        plan,
        mean._effects.single(np.ones(1)),
        mean._effects,
        arms,
        same_mean,
        account.described,
        0 if shared_name(plan.model_y, plan.model_t) in ("auto", "linear") else N_FOLDS,
        [*several, *account.notes],
    )
