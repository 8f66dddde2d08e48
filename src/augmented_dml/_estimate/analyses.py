"""A result of ``estimate``, as the audit takes it."""

from dataclasses import replace
from typing import cast

import numpy as np

from augmented_dml._core.averages import arm_weights
from augmented_dml._core.overlap import bounded
from augmented_dml._core.scores import ADML_GIVEN
from augmented_dml._estimands.analysis import Analysis, AverageAnalysis
from augmented_dml._estimands.coefficient import fit_model
from augmented_dml._estimands.means import AverageFit
from augmented_dml._estimands.protocol import Coefficient
from augmented_dml._estimands.repeat import Repeated
from augmented_dml._estimate.subject import Subject
from augmented_dml._learning.foreign.arms import CrossFittedArms
from augmented_dml._learning.foreign.folds import N_FOLDS, Folds, draw_stratified
from augmented_dml._learning.foreign.learners import Learners, OutOfFold


def analyses(
    repeated: Repeated, subject: Subject, n_jobs: int | None
) -> list[Analysis] | list[AverageAnalysis]:
    """Each treatment's effect on the first split."""
    first, average, notes = repeated.first, repeated.average, [*subject.notes]
    if subject.by is not None:
        notes.append(f"The effect varies by {subject.by}; its average is audited.")
    if len(average.thetas) > 1:
        notes.append(f"The first of {len(average.thetas)} splits is audited.")
    if isinstance(first, AverageFit):
        return [_average(first, repeated, subject, notes)]
    own = cast("Coefficient", first)
    plan = replace(own.specification, folds=_folds(repeated, subject))
    if not first.folds and first.members:
        given = (OutOfFold(own.m_hat), None, OutOfFold(own.g_hat[:, None]))
        plan = replace(plan, score=ADML_GIVEN, learners=Learners.of(*given))
        notes.append("The audited estimate had no folds; its left-out predictions stand for it.")
    elif not first.folds:
        notes.append("The audited estimate had no folds; its models were cross-fitted instead.")
    fit = fit_model(first.data, plan, n_jobs=n_jobs)
    # A row for each treatment, which averages its segments.
    basis = None if subject.by is None else fit.data.basis
    shares = np.ones(1) if basis is None else fit.data.mean(basis)
    return [
        Analysis(
            origin="estimate",
            estimator="partially linear model",
            outcome=str(subject.outcome),
            treatment=str(subject.treatments[j]),
            position=subject.first_treatment + j,
            fit=fit,
            learners=plan.own,
            reported=average.single(a),
            repetitions=(average.thetas @ a).tolist(),
            notes=notes,
            instruments=[*map(str, subject.instruments)],
            panel=subject.panel,
        )
        for j, a in enumerate(np.kron(np.eye(len(subject.treatments)), shares))
    ]


def _folds(repeated: Repeated, subject: Subject) -> Folds:
    data = repeated.first.data
    count = min([N_FOLDS, *data.cluster_counts])
    return repeated.first.folds or draw_stratified(data.t, count, subject.seed, data.clusters)


def _average(
    first: AverageFit, repeated: Repeated, subject: Subject, notes: list[str]
) -> AverageAnalysis:
    data, stage, arms = first.data, first.stage, first.stage.arms.held_out
    described = data.interact(arm_weights(first.estimand, data, arms.e)[0][:, None])
    a, data = described.sum(axis=0) / described.sum(), replace(data, basis=None)
    if isinstance(stage, CrossFittedArms):
        stage = replace(stage, data=data)
    else:
        arms = replace(arms, e=bounded(first.estimand, data, stage.chances.score))
        m, *h = ([OutOfFold(values[:, None])] for values in (arms.e[1], *arms.h))
        stage = CrossFittedArms.of(data, first.estimand, m, h, _folds(repeated, subject))
    return AverageAnalysis(
        origin="estimate",
        estimator="average effect",
        outcome=str(subject.outcome),
        treatment=str(subject.treatments[0]),
        models=stage,
        scope=first.scope,
        arms=arms,
        theta=float(a @ first.solution.theta),
        influence=first.solution.influence @ a,
        reported=repeated.average.single(a),
        learners=first.models,
        repetitions=(repeated.average.thetas @ a).tolist(),
        notes=notes,
        extrapolate=subject.question.extrapolate,
    )
