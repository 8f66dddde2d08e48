"""The audit of a difference in differences, and of the fixed effects that stand in for one."""

from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from augmented_dml._audit import findings, missed
from augmented_dml._audit.averages import joined
from augmented_dml._audit.challenge import is_default
from augmented_dml._audit.paired import Bout, Paired, duels
from augmented_dml._audit.stress import attempt
from augmented_dml._core.overlap import Gap
from augmented_dml._did.analysis import StaggeredAnalysis
from augmented_dml._did.plan import Plan
from augmented_dml._did.reading import Study, read_study
from augmented_dml._did.result import DiD
from augmented_dml._estimands.analysis import Analysis
from augmented_dml._estimands.differences import Comparison
from augmented_dml._estimands.means import ArmModels, held_out_arms
from augmented_dml._learning.arms import SmoothedArms
from augmented_dml._learning.foreign.learners import Learner, has_library
from augmented_dml._tables.names import names_a_time
from augmented_dml._tables.options import Reading
from augmented_dml._tables.roles import Roles
from augmented_dml.errors import DeclinedError, InputError
from augmented_dml.report.records import BY_DID, Estimate, Measure


class StaggeredChallenge:
    """The same mean from the default, or from a pool. The user's models join it in each cell."""

    def __init__(
        self, analysis: StaggeredAnalysis, pool: list[Learner], seed: int, n_jobs: int | None
    ) -> None:
        self.analysis, self.bouts, self.gaps = analysis, list[Bout](), list[Gap]()
        self.seed = seed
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
        if (predicted := self.analysis.arms(comparison)) is None:
            return stage
        own, models = predicted
        stage = joined(stage, own) if isinstance(stage, SmoothedArms) else stage
        clusters = self.analysis.plan.study.adoption.clusters[comparison.blocks]
        self.bouts.append(Bout(comparison.data, own, held_out_arms(stage), clusters, models))
        self.gaps += stage.chances.gaps.worst
        return stage

    def paired(self) -> Paired:
        """All that the record needs. The models are compared over all the cells used."""
        analysis, account = self.analysis, self.result._account
        if not self.bouts:
            raise DeclinedError("These cells are too small for models, so there is none to audit.")
        study = analysis.plan.study
        worst = sorted(self.gaps)[-1:]
        residuals = [(bout.data, bout.own) for bout in self.bouts]
        return Paired(
            origin=analysis.origin,
            estimator=analysis.estimator,
            outcome=account.outcome,
            treatment=account.treatment,
            estimand=BY_DID,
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
                missed.of_averages(residuals, "att", 1, self.seed, "one cell's effect"),
            ),
        )


def by_differences(analysis: Analysis, seed: int, n_jobs: int | None) -> Measure | None:
    """What ``did`` makes of a panel; None unless the treatment is plainly adopted in time."""
    studies = {}
    for unit, time in permutations(analysis.panel, 2) if analysis.data.t.shape[1] == 1 else ():
        with suppress(InputError):
            studies[unit, time] = _study(analysis, unit, time)
    # Units that are numbered in the order of their adoption could pass for periods.
    pairs = [pair for pair in studies if len(studies) == 1 or names_a_time(pair[1])]
    if len(pairs) != 1 or names_a_time(pairs[0][0]):
        return None
    study = studies[pairs[0]]

    def effect() -> tuple[float, float]:
        return DiD._of(Plan(study, False, 0, seed=seed), n_jobs)._effects.single(np.ones(1))

    unit, time = pairs[0]
    return attempt(f"{BY_DID}, following each {unit} over {time}", effect)


def _study(analysis: Analysis, unit: str, time: str) -> Study:
    """With those of the fit's clusters that units never leave, or else with the units."""
    data, panel = analysis.data, analysis.panel
    controls = [c for c in analysis.controls if c.name not in panel and np.ptp(c.values)]
    columns: dict[str, Any] = {control.name: control.values for control in controls}
    columns |= {analysis.outcome: data.y, analysis.treatment: data.t[:, 0], "(weight)": data.w}
    table = pd.DataFrame(columns | {unit: panel[unit], time: panel[time]})
    ways = {
        f"(cluster {j})": way
        for j, way in enumerate(() if data.clusters is None else data.clusters.T)
        if pd.Series(way).groupby(table[unit]).nunique().max() == 1
    }
    names = analysis.outcome, analysis.treatment, [control.name for control in controls]
    roles = Roles(*names, [*ways] or None, "(weight)", unit, extras={"time": time})
    reading = Reading([c.name for c in controls if c.levels], fill_missing=True, missing="none")
    is_panel = not table.duplicated([unit, time]).any()
    return read_study(
        table.assign(**ways), roles, reading, is_start=False, is_panel=is_panel, anticipation=0
    )
