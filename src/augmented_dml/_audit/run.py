"""Runs every check on an analysis."""

from collections.abc import Sequence
from importlib import metadata
from numbers import Real

import numpy as np

from augmented_dml._audit import findings, stress
from augmented_dml._audit.challenge import Challenge, verdict
from augmented_dml._audit.result import Audit
from augmented_dml._audit.shape import shape_findings
from augmented_dml._core.identification import check_rows
from augmented_dml._engine.analysis import Analysis
from augmented_dml._nuisance.estimators import describe
from augmented_dml._nuisance.learners import Learner, Pool, Source, pool_learners
from augmented_dml._progress import progress
from augmented_dml._version import __version__
from augmented_dml.errors import InputError
from augmented_dml.report.records import EffectAudit, Member, Setup, Verdict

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
    data = analysis.fit.data
    check_rows(len(data.y), MIN_ROWS)
    if np.ptp(data.y) == 0:
        raise InputError("The outcome is constant, so there is no effect to audit. Check it.")
    challenge = Challenge(analysis, learners)
    if challenge.challenger.solution.residual.std() <= 1e-8 * data.y.std():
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
        challenger=challenge.effect(challenge.challenger.solution),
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
            for member in challenge.challenger.stage.members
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
    if analysis.origin == "EconML" and analysis.fit.data.t.shape[1] > 1:
        return analysis.refit
    # What remains is unmeasured confounding, which the hosts can bound.
    of_refit = f"{analysis.refit}\n{_BOUNDS['DoubleML'].replace('fit.', 'refit.')}"
    return _BOUNDS.get(analysis.origin, of_refit)


def _setup(analysis: Analysis) -> Setup:
    def name(sources: Sequence[Source]) -> str:
        names = [describe(s.estimators[0]) for s in sources if isinstance(s, Learner)]
        return ", ".join(names) or "given predictions"

    data, plan, own = analysis.fit.data, analysis.fit.specification, analysis.learners
    clusters = () if data.clusters is None else (data.clusters.max(axis=0) + 1).tolist()
    return Setup(
        origin=analysis.origin,
        estimator=analysis.estimator,
        score=plan.score.name + (", with a pool" if analysis.fit.stage.members else ""),
        treatment_learner=name(own.m),
        outcome_learner=name(own.g if plan.score.fits_g else own.l),
        rows=len(data.y),
        folds=len(plan.folds),
        clusters=tuple(clusters),
        weighted=data.weights is not None,
        controls=tuple(control.name for control in analysis.controls),
        notes=tuple(analysis.notes),
    )
