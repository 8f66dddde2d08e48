"""The audit of a difference in differences, and of the fixed effects that stand in for one."""

from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._audit import findings
from augmented_dml._audit.averages import joined
from augmented_dml._audit.challenge import is_default
from augmented_dml._audit.paired import Bout, Paired, duels
from augmented_dml._core.averages import NAMES
from augmented_dml._core.overlap import Gap
from augmented_dml._did.analysis import StaggeredAnalysis
from augmented_dml._did.entry import did
from augmented_dml._did.result import DiD
from augmented_dml._estimands.analysis import Analysis
from augmented_dml._estimands.differences import Comparison
from augmented_dml._estimands.means import ArmModels, held_out_arms
from augmented_dml._learning.arms import SmoothedArms
from augmented_dml._learning.foreign.learners import Learner, has_library
from augmented_dml.errors import DeclinedError, InputError
from augmented_dml.report.records import Estimate, Measure

BY_DID = f"{NAMES['att']}, by differences in differences"


class StaggeredChallenge:
    """The same mean from the default, or from a pool. The user's models join it in each cell."""

    def __init__(
        self, analysis: StaggeredAnalysis, pool: list[Learner], seed: int, n_jobs: int | None
    ) -> None:
        self.analysis, self.bouts, self.gaps = analysis, list[Bout](), list[Gap]()
        own, model_y, model_t = analysis.plan, list[Any](), list[Any]()
        for member in pool:
            given = "auto" if has_library(pool) and member.in_library else member.estimators[0]
            model_t += [] if given in model_t else [given]
            model_y += [] if given in model_y or member.classifies else [given]
        plan = replace(own, model_y="auto", model_t="auto", extrapolate=True, seed=seed)
        if not is_default(pool):
            plan = replace(plan, model_y=[own.model_y, *model_y], model_t=[own.model_t, *model_t])
        self.result = analysis.mean_of(DiD._of(plan, n_jobs, self._watch))

    def _watch(self, stage: ArmModels, comparison: Comparison) -> ArmModels:
        if (own := self.analysis.arms(comparison)) is None:
            return stage
        stage = joined(stage, own) if isinstance(stage, SmoothedArms) else stage
        clusters = self.analysis.plan.study.adoption.clusters[comparison.blocks]
        self.bouts.append(Bout(comparison.data, own, held_out_arms(stage), clusters))
        self.gaps += stage.chances.gaps.worst
        return stage

    def paired(self) -> Paired:
        """All that the record needs. The models are compared over all the cells used."""
        analysis, account = self.analysis, self.result._account
        if not self.bouts:
            raise DeclinedError("These cells are too small for models, so there is none to audit.")
        study = analysis.plan.study
        worst = sorted(self.gaps)[-1:]
        return Paired(
            origin=analysis.origin,
            estimator=analysis.estimator,
            outcome=account.outcome,
            treatment=account.treatment,
            estimand=NAMES["att"],
            learners=analysis.learners,
            rows=account.rows,
            folds=analysis.folds,
            clusters=study.cluster_counts,
            notes=[*analysis.notes, "The audit takes parallel trends for granted."],
            reported=Estimate(*analysis.reported),
            own=analysis.own,
            other=self.result._effects,
            has_bounds=bool(account.cells.steps.min() < 0),
            duels=duels(self.bouts, "att"),
            checks=(
                findings.gaps(worst, "In the worst cell", "Drop those units, or a control."),
                findings.influential_rows(analysis.own.influence[:, 0]),
            ),
        )


def by_differences(analysis: Analysis, seed: int, n_jobs: int | None) -> Measure | None:
    """What ``did`` makes of a panel's data, with whichever fixed effect can serve as its time."""
    data, reason = analysis.data, ""
    if data.t.shape[1] > 1 or len(analysis.panel) < 2:
        return None
    varying = (c for c in analysis.controls if c.name not in analysis.panel and np.ptp(c.values))
    controls = {f"control {control.name}": control for control in varying}
    table = pd.DataFrame({name: c.values for name, c in controls.items()}, range(len(data.y)))
    table = table.assign(outcome=data.y, treatment=data.t[:, 0], weights=data.w)
    ways = {
        f"cluster {j}": way
        for j, way in enumerate(() if data.clusters is None else data.clusters.T)
    }
    options: dict[str, Any] = {name: name for name in ("outcome", "treatment", "weights")}
    options |= {
        "categorical": [name for name, c in controls.items() if c.levels],
        "missing": "none",
    }
    options |= {"controls": [*controls], "cluster": [*ways], "fill_missing": True}
    sizes = {name: pd.Series(labels).nunique() for name, labels in analysis.panel.items()}
    for pair in permutations(sorted(sizes, key=lambda name: -sizes[name]), 2):
        own = table.assign(**ways, unit=analysis.panel[pair[0]], time=analysis.panel[pair[1]])
        role: dict[str, Any] = {
            "group" if own.duplicated(["unit", "time"]).any() else "unit": "unit"
        }
        try:
            result = did(own, **options | role, time="time", random_state=seed, n_jobs=n_jobs)
        except InputError as error:
            reason = reason or str(error)
        else:
            return Measure(BY_DID, float(result.coef.iloc[0]), float(result.se.iloc[0]))
    return Measure(BY_DID, None, reason=reason)
