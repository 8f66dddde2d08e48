"""Runs every check on an analysis."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from numbers import Real
from typing import Any

import numpy as np

from augmented_dml._audit import findings, stress
from augmented_dml._audit.averages import AverageChallenge, three_averages
from augmented_dml._audit.challenge import Challenge, challenger_fit
from augmented_dml._audit.request import Request
from augmented_dml._audit.result import Audit
from augmented_dml._audit.shape import VARIES, shape_findings
from augmented_dml._audit.verdict import duels, verdict
from augmented_dml._core.allowance import scarcity
from augmented_dml._core.averages import NAMES
from augmented_dml._core.identification import check_rows, is_binary
from augmented_dml._engine.analysis import Analysis, AverageAnalysis, varying_controls
from augmented_dml._engine.fit import fit_model
from augmented_dml._engine.repeat import repeat
from augmented_dml._estimate.question import Question
from augmented_dml._estimate.result import Estimate
from augmented_dml._estimate.subject import Subject
from augmented_dml._nuisance.learners import Learner, Source
from augmented_dml._nuisance.members import PoolMember
from augmented_dml._progress import progress
from augmented_dml._version import __version__
from augmented_dml.errors import InputError
from augmented_dml.report.records import (
    ERROR_FINDINGS,
    LOST_EFFECTS,
    ColumnReading,
    EffectAudit,
    Finding,
    Measure,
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
            if isinstance(analysis, Analysis)
            else _audit_average(
                AverageChallenge(analysis, pool, seed, request.n_jobs),
                float(tolerance),
                request.code(position),
            )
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
        if isinstance(analysis, AverageAnalysis):
            return _average_estimate(
                AverageChallenge(analysis, request.pool(), request.seed, request.n_jobs)
            )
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


def _average_estimate(challenge: AverageChallenge) -> Estimate:
    analysis, fit = challenge.analysis, challenge.challenger
    if reason := fit.unidentified:
        raise InputError(f"{reason} Both are options of estimate.")
    subject = Subject(
        analysis.outcome,
        [analysis.treatment],
        [True],
        [control.name for control in varying_controls(fit.data)],
        np.arange(len(fit.data.y)),
        fit.specification.seed,
        analysis.notes,
        question=Question(fit.specification.estimand, fit.specification.scope),
    )
    return Estimate(repeat([fit], np.eye(1), stop_early=False), subject)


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
        pool=_members(challenge.challenger.members),
        scores=stress.scores(challenge),
        bias_terms=stress.bias_terms(cells),
        stability=stability,
        checks=checks,
        response=challenge.response(),
        averages=_averages(challenge, learners, checks),
    )


def _averages(
    challenge: Challenge, pool: list[Learner], checks: tuple[Finding, ...]
) -> tuple[Measure, ...]:
    """The three averages of one yes-or-no treatment's effect, if it was found to vary."""
    data, varies = challenge.data, any(c.fired and c.name == VARIES for c in checks)
    if not varies or data.is_panel or data.t.shape[1] > 1 or not is_binary(data.t):
        return ()
    rival, own = (
        challenge.challenger,
        [g for g in challenge.analysis.learners.g if isinstance(g, Learner)],
    )
    pool = pool if any(not member.classifies for member in pool) else [*pool, *own]
    # With features, the fit's own average is an unweighted one.
    if data.basis is not None:
        rival = fit_model(
            replace(data, basis=None), rival.specification, n_jobs=rival.fitter.n_jobs
        )
    return three_averages(rival, pool)


def _audit_average(challenge: AverageChallenge, tolerance: float, refit: str) -> EffectAudit:
    analysis, data, fit = challenge.analysis, challenge.data, challenge.challenger
    check_rows(len(data.y), MIN_ROWS)
    move, both, cells = challenge.move(tolerance), challenge.duels(), challenge.cells()
    ruling, notes = verdict(move, both)
    notes += [*analysis.notes, *_on_allowance(challenge.allowance, challenge.estimate.se)]
    spread = np.std(analysis.repetitions, ddof=1) if len(analysis.repetitions) > 1 else None
    return EffectAudit(
        outcome=analysis.outcome,
        treatment=analysis.treatment,
        verdict=ruling,
        reported=challenge.reported,
        reproduced=challenge.reproduced,
        challenger=challenge.estimate,
        move=move,
        next_step=_next_step(refit, ruling, challenge.checks),
        setup=Setup(
            origin=analysis.origin,
            estimator=analysis.estimator,
            score="AIPW",
            treatment_learner=analysis.learners[1],
            outcome_learner=analysis.learners[0],
            rows=len(data.y),
            folds=len(fit.specification.folds),
            clusters=tuple(data.cluster_counts),
            weighted=data.weights is not None,
            controls=tuple(control.name for control in both[0].controls),
            notes=tuple(notes),
            fixed_effects=(),
            columns=(),
            estimand=NAMES[fit.specification.estimand],
        ),
        cells=cells,
        models=tuple(duel.check for duel in both),
        pool=_members(fit.members),
        scores=(),
        bias_terms=stress.bias_terms(cells),
        stability=() if spread is None else (Measure(stress.SPREAD, float(spread)),),
        checks=challenge.checks,
        response=(),
        averages=challenge.averages(),
    )


def _members(members: Sequence[PoolMember]) -> tuple[Member, ...]:
    def known(error: float) -> float | None:
        return None if np.isnan(error) else error

    return tuple(Member(name, known(of_t), known(of_y), role) for name, of_t, of_y, role in members)


def _on_allowance(size: float, se: float) -> list[str]:
    note = f"The challenger's error includes an allowance of {size:.2g} for bias."
    return [note] * bool(size) + scarcity("the challenger's estimate", size, se)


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
        findings.influential_rows(challenge.user.solution.influence @ challenge.analysis.contrast),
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
    notes += _on_allowance(challenge.allowance, challenge.effect(challenge.challenger.solution).se)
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
        estimand=NAMES["weighted"],
    )
