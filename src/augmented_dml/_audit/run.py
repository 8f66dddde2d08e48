"""Runs every check on an analysis."""

import textwrap
from collections.abc import Sequence
from importlib import metadata
from numbers import Real
from typing import Any

import numpy as np

from augmented_dml._audit import findings, stress
from augmented_dml._audit.challenge import Challenge, challenger_fit
from augmented_dml._audit.request import Request
from augmented_dml._audit.result import Audit
from augmented_dml._audit.shape import shape_findings
from augmented_dml._audit.verdict import duels, verdict
from augmented_dml._core.allowance import scarcity
from augmented_dml._core.identification import check_rows, is_binary
from augmented_dml._engine.analysis import Analysis
from augmented_dml._engine.repeat import repeat
from augmented_dml._estimate.result import Estimate
from augmented_dml._estimate.subject import Subject
from augmented_dml._nuisance.learners import Learner, Source
from augmented_dml._progress import progress
from augmented_dml._version import __version__
from augmented_dml.errors import InputError
from augmented_dml.report.records import (
    ERROR_FINDINGS,
    LOST_EFFECTS,
    ColumnReading,
    EffectAudit,
    Finding,
    Member,
    Setup,
    Verdict,
)

MIN_ROWS = 30
_AS_COMMENT: dict[str, Any] = {"initial_indent": "# ", "subsequent_indent": "#   "}


def run_audit(request: Request, tolerance: float) -> Audit:
    """Challenge each analysis with the same pool."""
    if not isinstance(tolerance, Real) or not 0 <= tolerance < np.inf:
        raise InputError(
            f"tolerance must be a number of standard errors, 0 or more, not {tolerance!r}."
        )
    pool, seed = request.pool(), request.seed
    with progress("Auditing"):
        effects = tuple(
            _audit_effect(analysis, pool, float(tolerance), seed, request.code(position))
            for position, analysis in enumerate(request.analyses())
        )
    origin = effects[0].setup.origin
    packages = ["numpy", "scikit-learn", *([origin.lower()] if origin.endswith("ML") else [])]
    versions = {"augmented-dml": __version__} | {name: metadata.version(name) for name in packages}
    return Audit(effects, seed, versions)


def challenger_estimate(request: Request, effect: int) -> Estimate:
    """One effect's challenger, as a result."""
    with progress("Estimating"):
        analyses = request.analyses()
        if effect not in range(len(analyses)):
            raise InputError(f"effect must be from 0 to {len(analyses) - 1}, not {effect!r}.")
        analysis = analyses[effect]
        fit = challenger_fit(analysis, request.pool(), request.seed)
        repeated = repeat([fit], analysis.contrast[None], stop_early=False)
    subject = Subject(
        analysis.outcome,
        [analysis.treatment],
        [is_binary(fit.data.t[:, analysis.position])],
        [control.name for control in analysis.controls],
        np.arange(len(fit.data.y)),
        request.seed,
        analysis.notes,
        readings=analysis.readings,
        first_treatment=analysis.position,
    )
    return Estimate(repeated, subject)


def _audit_effect(
    analysis: Analysis, learners: list[Learner], tolerance: float, seed: int, refit: str
) -> EffectAudit:
    data = analysis.data
    check_rows(len(data.y), MIN_ROWS)
    if np.ptp(data.y) == 0:
        raise InputError("The outcome is constant, so there is no effect to audit. Check it.")
    challenge = Challenge(analysis, learners, seed)
    if challenge.challenger.solution.residual.std() <= 1e-8 * data.y.std():
        raise InputError(
            "The treatment and the controls determine the outcome exactly. "
            "Leave out the controls that are computed from the outcome."
        )
    stability = stress.stability(challenge, seed)
    _check_reproduced(challenge, spread=stability[1].value or 0.0)
    checks = _checks(challenge)
    too_small = [c.value or 1.0 for c in checks if c.fired and c.name in ERROR_FINDINGS]
    move = challenge.move(tolerance, challenge.reported.se * max(too_small, default=1.0))
    both, cells = duels(challenge), challenge.cells()
    is_lost = any(check.fired and check.name == LOST_EFFECTS for check in checks)
    ruling, notes = verdict(move, both)
    ruling = "sensitive" if is_lost else ruling
    return EffectAudit(
        outcome=analysis.outcome,
        treatment=analysis.treatment,
        verdict=ruling,
        reported=challenge.reported,
        reproduced=challenge.reproduced,
        challenger=challenge.effect(challenge.challenger.solution),
        move=move,
        next_step=_next_step(refit, ruling, checks),
        setup=_setup(challenge, [] if is_lost else notes),
        cells=cells,
        models=tuple(duel.check for duel in both),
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
        bias_terms=stress.bias_terms(cells),
        stability=stability,
        checks=checks,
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


def _checks(challenge: Challenge) -> tuple[Finding, ...]:
    clusters = findings.ignored_clusters(challenge)
    return (
        clusters,
        findings.little_variation(challenge),
        findings.poor_overlap(challenge),
        findings.influential_rows(challenge),
        findings.unseeded_learners(challenge),
        *shape_findings(challenge),
        findings.lost_effects(challenge),
        findings.understated_error(challenge, clusters),
        findings.negative_weights(challenge),
    )


def _next_step(refit: str, ruling: Verdict, checks: tuple[Finding, ...]) -> str:
    """The challenger's code, then what each finding asks for."""
    lines = [refit, "print(refit.summary())"]
    fired = [check for check in checks if check.fired]
    for check in fired:
        lines += textwrap.wrap(f"{check.name}: {check.next_step}", 88, **_AS_COMMENT)
    if ruling == "no sensitivity found" and not fired:
        # Where nothing else is in doubt, unmeasured confounding still is.
        lines.append("print(refit.sensitivity())")
    return "\n".join(lines)


def _setup(challenge: Challenge, of_verdict: list[str]) -> Setup:
    def name(sources: Sequence[Source]) -> str:
        names = [s.kind for s in sources if isinstance(s, Learner)]
        return ", ".join(names) or "given predictions"

    analysis, data = challenge.analysis, challenge.data
    plan, own = analysis.fit.specification, analysis.learners
    notes = [*of_verdict, *analysis.notes, *analysis.fit.notes]
    size, se = challenge.allowance, challenge.effect(challenge.challenger.solution).se
    notes += [f"The challenger's error includes an allowance of {size:.2g} for bias."] * bool(size)
    notes += scarcity("the challenger's estimate", size, se)
    if challenge.challenger.specification.folds is not plan.folds:
        notes.append("The fit's folds split the clusters, so the challenger has its own.")
    if data.absorbed is not None and analysis.fit.data.absorbed is None:
        notes += [f"In the challenger: {note}" for note in data.absorbed.notes]
    return Setup(
        origin=analysis.origin,
        estimator=analysis.estimator,
        score=plan.score.name + (", with a pool" if analysis.fit.stage.members else ""),
        treatment_learner=name(own.m),
        outcome_learner=name(own.g if plan.score.fits_g else own.l),
        rows=len(data.y),
        folds=len(plan.folds),
        clusters=tuple(data.cluster_counts),
        weighted=data.weights is not None,
        controls=tuple(control.name for control in analysis.controls),
        notes=tuple(dict.fromkeys(notes)),
        fixed_effects=tuple(data.fixed_effects),
        columns=tuple(ColumnReading(*reading) for reading in analysis.readings),
    )
