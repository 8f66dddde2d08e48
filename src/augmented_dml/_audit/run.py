"""Runs every check on an analysis."""

from collections.abc import Sequence
from importlib import metadata
from numbers import Real

import numpy as np

from augmented_dml import __version__
from augmented_dml._audit import findings, stress
from augmented_dml._audit.challenge import Challenge, verdict
from augmented_dml._audit.records import EffectAudit, Member, Setup, Verdict
from augmented_dml._audit.result import Audit
from augmented_dml._audit.shape import shape_findings
from augmented_dml._core.identification import check_data, check_rows
from augmented_dml._nuisance.analysis import Analysis
from augmented_dml._nuisance.estimators import describe
from augmented_dml._nuisance.fitted import Learner
from augmented_dml._nuisance.pool import Pool, pool_learners
from augmented_dml._nuisance.progress import progress
from augmented_dml.errors import InputError

MIN_ROWS = 30

_BOUNDS = {
    "DoubleML": "print(fit.sensitivity_analysis().sensitivity_summary)",
    "EconML": "print(fit.sensitivity_summary())",
}


def run_audit(analyses: Sequence[Analysis], challenger: Pool, tolerance: float, seed: int) -> Audit:
    """Challenge each analysis with the same pool."""
    if not isinstance(tolerance, Real) or not 0 <= tolerance < np.inf:
        raise InputError(
            f"tolerance must be a number of standard errors, 0 or more, not {tolerance!r}."
        )
    learners = pool_learners(challenger, seed)
    if not learners:
        raise InputError("The audit needs a challenger. Use 'auto' or a list of learners.")
    with progress("Auditing"):
        effects = tuple(_audit_effect(each, learners, float(tolerance), seed) for each in analyses)
    origin = analyses[0].origin
    packages = ["numpy", "scikit-learn", *([origin.lower()] if origin in _BOUNDS else [])]
    versions = {"augmented-dml": __version__} | {name: metadata.version(name) for name in packages}
    return Audit(effects, seed, versions)


def _audit_effect(
    analysis: Analysis, learners: list[Learner], tolerance: float, seed: int
) -> EffectAudit:
    problem = analysis.problem
    check_rows(len(problem.y), MIN_ROWS)
    check_data(problem, analysis.fitter.x)
    if np.ptp(problem.y) == 0:
        raise InputError("The outcome is constant, so there is no effect to audit. Check it.")
    challenge = Challenge(analysis, learners)
    if challenge.rival.solution.residual.std() <= 1e-8 * problem.y.std():
        raise InputError(
            "The treatment and the controls determine the outcome exactly. "
            "Leave out the controls that are computed from the outcome."
        )
    stability = stress.stability(challenge, seed)
    _check_reproduced(challenge, spread=stability[1].value or 0.0)
    move, models = challenge.move(tolerance), challenge.models()
    ruling = verdict(move, models)
    return EffectAudit(
        outcome=analysis.outcome,
        treatment=analysis.treatment,
        verdict=ruling,
        reported=challenge.reported,
        reproduced=challenge.effect(challenge.user.solution),
        challenger=challenge.effect(challenge.rival.solution),
        move=move,
        next_step=_next_step(analysis, ruling),
        setup=_setup(analysis),
        cells=challenge.cells(),
        models=models,
        pool=tuple(
            Member(
                member.learner,
                member.treatment_rmse,
                None if np.isnan(member.outcome_rmse) else member.outcome_rmse,
                member.role,
            )
            for member in challenge.rival.stage.members
        ),
        scores=stress.scores(challenge),
        bias_terms=stress.bias_terms(challenge),
        stability=stability,
        checks=(
            findings.ignored_clusters(challenge),
            findings.little_variation(challenge),
            findings.poor_overlap(challenge),
            findings.influential_rows(challenge),
            findings.unseeded_learners(challenge),
            *shape_findings(challenge),
        ),
        response=challenge.response(),
    )


def _check_reproduced(challenge: Challenge, spread: float) -> None:
    """Refuse to rule on an estimate that another split of these data would not explain."""
    reported, again = challenge.reported, challenge.effect(challenge.user.solution).estimate
    if abs(again - reported.estimate) > 2 * reported.se + 6 * spread:
        remedy = "audit(fit, Y=Y, T=T, X=X, W=W, groups=groups, sample_weight=sample_weight)"
        raise InputError(
            f"These data do not reproduce the fit: it reported {reported.estimate:.4g}, and they "
            f"give {again:.4g}. Use what it was fitted on, or fit it again: "
            f"{remedy if challenge.analysis.origin == 'EconML' else 'fit.fit()'}"
        )


def _next_step(analysis: Analysis, ruling: Verdict) -> str:
    if ruling != "no sensitivity found":
        return analysis.refit
    if analysis.origin == "EconML" and analysis.problem.t.shape[1] > 1:
        return analysis.refit
    # What remains is unmeasured confounding, which the hosts can bound.
    of_refit = f"{analysis.refit}\n{_BOUNDS['DoubleML'].replace('fit.', 'refit.')}"
    return _BOUNDS.get(analysis.origin, of_refit)


def _setup(analysis: Analysis) -> Setup:
    def name(learner: Learner | None) -> str:
        return "given predictions" if learner is None else describe(learner.estimators[0])

    problem, sources = analysis.problem, analysis.sources
    clusters = () if problem.clusters is None else (problem.clusters.max(axis=0) + 1).tolist()
    return Setup(
        origin=analysis.origin,
        estimator=analysis.estimator,
        score=sources.method.value + (", with a pool" if sources.pool else ""),
        treatment_learner=name(analysis.m),
        outcome_learner=name(analysis.g if sources.method.fits_g else analysis.l),
        rows=len(problem.y),
        folds=len(analysis.fitter.folds),
        clusters=tuple(clusters),
        weighted=problem.weights is not None,
        controls=tuple(control.name for control in analysis.controls),
        notes=tuple(analysis.notes),
    )
