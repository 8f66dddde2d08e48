"""A result of ``estimate``, as the audit takes it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from augmented_dml._core.averages import Arms, arm_weights
from augmented_dml._core.overlap import bounded
from augmented_dml._core.scores import ADML_GIVEN
from augmented_dml._estimands.analysis import Analysis, AverageAnalysis
from augmented_dml._estimands.coefficient import fit_model
from augmented_dml._estimands.compliers import ComplierFit
from augmented_dml._estimands.means import AverageFit, refittable
from augmented_dml._estimands.protocol import Coefficient
from augmented_dml._estimands.repeat import Repeated
from augmented_dml._estimate.fits import Fits
from augmented_dml._estimate.splits import folds_of
from augmented_dml._estimate.subject import Subject
from augmented_dml._learning.foreign.arms import CrossFittedArms
from augmented_dml._learning.foreign.folds import Folds
from augmented_dml._learning.foreign.learners import Learners, OutOfFold
from augmented_dml.errors import DeclinedError


def analyses(fits: Fits, n_jobs: int | None) -> list[Analysis | AverageAnalysis]:
    """Each outcome's effects on the first split."""
    if fits.outcomes[0].first.data.counts is not None:
        raise DeclinedError(
            "The audit judges models row by row, so it cannot take frequency. Repeat the rows, "
            "and estimate again."
        )
    if fits.subject.question.is_slope:
        raise DeclinedError(
            "The audit does not read a mean slope. To see whether it rests on your learners, set "
            "it beside the default's in a table."
        )
    pairs = zip(fits.outcomes, fits.subject.labels.outcomes, strict=True)
    return [
        each for own, name in pairs for each in _of_outcome(own, str(name), fits.subject, n_jobs)
    ]


def _of_outcome(
    repeated: Repeated, outcome: str, subject: Subject, n_jobs: int | None
) -> Sequence[Analysis | AverageAnalysis]:
    first, average, notes = repeated.first, repeated.average, [*subject.notes]
    labels = subject.labels
    if labels.by is not None:
        notes.append(f"The effect varies by {labels.by}; its average is audited.")
    if len(average.thetas) > 1:
        notes.append(f"The first of {len(average.thetas)} splits is audited.")
    if isinstance(first, AverageFit | ComplierFit):
        return _averages(repeated, outcome, subject, notes)
    own = cast("Coefficient", first)
    plan = replace(own.specification, folds=folds_of(first, first.data, subject.seed))
    if not first.folds and first.members:
        given = (OutOfFold(own.m_hat), None, OutOfFold(own.g_hat[:, None]))
        plan = replace(plan, score=ADML_GIVEN, learners=Learners.of(*given))
        notes.append("The audited estimate had no folds; its left-out predictions stand for it.")
    elif not first.folds:
        notes.append("The audited estimate had no folds; its models were cross-fitted instead.")
    fit = fit_model(first.data, plan, n_jobs=n_jobs)
    if plan.score is ADML_GIVEN:
        fit = replace(fit, given_missed=own.missed)
    # A row for each treatment, which averages its segments.
    basis = None if labels.by is None else fit.data.basis
    shares = np.ones(1) if basis is None else fit.data.mean(basis)
    return [
        Analysis(
            origin="estimate",
            estimator="partially linear model",
            outcome=outcome,
            treatment=str(labels.terms[j]),
            position=subject.first_treatment + j,
            fit=fit,
            learners=plan.own,
            reported=average.single(a),
            repetitions=(average.thetas @ a).tolist(),
            notes=notes,
            instruments=[*map(str, subject.instruments)],
            panel=subject.panel,
        )
        for j, a in enumerate(np.kron(np.eye(len(labels.terms)), shares))
    ]


def _models(fit: AverageFit, folds: Folds) -> tuple[CrossFittedArms, Arms]:
    """The learners, or else the predictions in their place, and those predictions."""
    data, stage, arms = replace(fit.data, basis=None), fit.stage, fit.stage.arms.held_out
    if isinstance(stage, CrossFittedArms):
        return replace(stage, data=data), arms
    if data.chances is None:
        arms = replace(arms, e=bounded(fit.estimand, data, stage.chances.score))
    m, *h = ([OutOfFold(values[:, None])] for values in (arms.e[1], *arms.h))
    return CrossFittedArms.of(data, fit.estimand, m if len(h) == 2 else [], h, folds), arms


def _averages(
    repeated: Repeated, outcome: str, subject: Subject, notes: list[str]
) -> list[AverageAnalysis]:
    """Each arm's effect, with any segments pooled by their shares of those described."""
    first = cast("AverageFit | ComplierFit", repeated.first)
    folds = folds_of(first, first.data, subject.seed)
    fit = first.of_outcome if isinstance(first, ComplierFit) else first
    (models, arms), take_up = _models(fit, folds), None
    mass = fit.data.interact(arm_weights(fit.estimand, fit.data, arms.e)[0][:, None]).sum(axis=0)
    if isinstance(first, ComplierFit):
        mass, take_up = mass * first.of_take_up.solution.theta, _models(first.of_take_up, folds)
    names = replace(subject.labels, by=None).rows
    return [
        AverageAnalysis(
            origin="estimate",
            estimator="average effect",
            outcome=outcome,
            treatment=name,
            models=models,
            scope=fit.scope,
            arms=arms,
            theta=float(a @ first.solution.theta),
            influence=first.solution.influence @ a,
            reported=repeated.average.single(a),
            learners=fit.models,
            repetitions=(repeated.average.thetas @ a).tolist(),
            notes=notes,
            extrapolate=subject.question.extrapolate,
            refittable=refittable(fit.stage),
            arm=arm,
            take_up=take_up,
            instruments=[*map(str, subject.instruments)],
            arm_labels=subject.arms.in_order if subject.arms and subject.labels.are_arms else (),
        )
        for arm, (name, a) in enumerate(
            zip(names, np.kron(np.eye(len(names)), mass / mass.sum()), strict=True), 1
        )
    ]
