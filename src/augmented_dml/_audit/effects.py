"""Gathers one effect's checks into its record."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from augmented_dml._audit import findings, missed, stress
from augmented_dml._audit.averages import three_averages
from augmented_dml._audit.challenge import Challenge
from augmented_dml._audit.differences import by_differences
from augmented_dml._audit.instruments import InstrumentChallenge
from augmented_dml._audit.paired import Paired
from augmented_dml._audit.shape import VARIES, shape_findings
from augmented_dml._audit.verdict import duels, verdict
from augmented_dml._core.allowance import scarcity
from augmented_dml._core.averages import LOCAL, NAMES
from augmented_dml._core.identification import is_binary
from augmented_dml._core.members import PoolMember
from augmented_dml._learning.foreign.learners import Learner, Source
from augmented_dml.errors import InputError
from augmented_dml.report.records import (
    ERROR_FINDINGS,
    LOST_EFFECTS,
    ColumnReading,
    EffectAudit,
    Estimate,
    Finding,
    Measure,
    Member,
    Setup,
    Verdict,
)

_AS_COMMENT: dict[str, Any] = {"initial_indent": "# ", "subsequent_indent": "#   "}


def audit_effect(challenge: Challenge | Paired, tolerance: float, refit: str) -> EffectAudit:
    """Run every check that applies. ``refit`` is the code that gives the challenger."""
    if isinstance(challenge, Paired):
        return _audit_paired(challenge, tolerance, refit)
    analysis = challenge.analysis
    if challenge.challenger.solution.residual.std() <= 1e-6 * analysis.data.y.std():
        raise InputError(
            "The treatment and the controls determine the outcome exactly. "
            "Leave out the controls that are computed from the outcome."
        )
    is_plain = not isinstance(challenge, InstrumentChallenge)
    stability = stress.stability(challenge, challenge.seed) if is_plain else ()
    spread = stability[1].value if stability else np.std(analysis.repetitions or 0.0)
    _check_reproduced(challenge, spread=float(spread or 0.0))
    if isinstance(challenge, InstrumentChallenge):
        checks, both = challenge.checks, challenge.duels()
    else:
        checks, both = _checks(challenge), duels(challenge)
    too_small = [c.value or 1.0 for c in checks if c.fired and c.name in ERROR_FINDINGS]
    move = challenge.move(tolerance, challenge.reported.se * max(too_small, default=1.0))
    is_lost = any(check.fired and check.name == LOST_EFFECTS for check in checks)
    ruling, notes = verdict(move, both)
    ruling, cells = "sensitive" if is_lost else ruling, challenge.cells()
    return EffectAudit(
        outcome=analysis.outcome,
        treatment=analysis.treatment,
        verdict=ruling,
        reported=challenge.reported,
        reproduced=challenge.reproduced,
        challenger=challenge.estimate,
        move=move,
        next_step=_next_step(refit, ruling, checks, has_bounds=is_plain),
        setup=_setup(challenge, [] if is_lost else notes),
        cells=cells,
        models=tuple(duel.check for duel in both),
        pool=_members(challenge.challenger.members),
        scores=stress.scores(challenge) if is_plain else (),
        bias_terms=stress.bias_terms(cells, both[0].model),
        stability=stability,
        checks=checks,
        response=challenge.response() if is_plain else (),
        averages=_averages(challenge, challenge.pool, checks),
    )


def _averages(
    challenge: Challenge, pool: list[Learner], checks: tuple[Finding, ...]
) -> tuple[Measure, ...]:
    """A yes-or-no treatment's three averages, if its effect varies; under adoption, just one."""
    is_adopted = any(c.name == findings.NEGATIVE_WEIGHTS and c.value is not None for c in checks)
    n_jobs = challenge.user.fitter.n_jobs
    if is_adopted and (found := by_differences(challenge.analysis, challenge.seed, n_jobs)):
        return (found,)
    data, varies = challenge.data, any(c.fired and c.name == VARIES for c in checks)
    if not varies or data.is_panel or data.t.shape[1] > 1 or not is_binary(data.t):
        return ()
    rival = challenge.challenger
    own = [g for g in challenge.analysis.learners.g if isinstance(g, Learner)]
    pool = pool if any(not member.classifies for member in pool) else [*pool, *own]
    # With features, the fit's own average is an unweighted one.
    known = rival if data.basis is None else None
    return three_averages(replace(data, basis=None), rival.specification, pool, n_jobs, known)


def _audit_paired(pair: Paired, tolerance: float, refit: str) -> EffectAudit:
    move, challenger = pair.move(tolerance), Estimate(*pair.other.single(np.ones(1)))
    ruling, notes = verdict(move, pair.duels)
    notes += [*pair.notes, *_on_allowance(float(pair.other.allowed[0]), challenger.se)]
    spread = np.std(pair.repetitions, ddof=1) if len(pair.repetitions) > 1 else None
    return EffectAudit(
        outcome=pair.outcome,
        treatment=pair.treatment,
        verdict=ruling,
        reported=pair.reported,
        reproduced=Estimate(float(pair.own.theta[0]), pair.reported.se),
        challenger=challenger,
        move=move,
        next_step=_next_step(refit, ruling, pair.checks, has_bounds=pair.has_bounds),
        setup=Setup(
            origin=pair.origin,
            estimator=pair.estimator,
            score="AIPW",
            treatment_learner=pair.learners[1],
            outcome_learner=pair.learners[0],
            rows=pair.rows,
            folds=pair.folds,
            clusters=tuple(pair.clusters),
            weighted=bool(np.ptp(pair.duels[0].data.w)),
            controls=tuple(control.name for control in pair.duels[0].controls),
            notes=tuple(notes),
            fixed_effects=(),
            columns=(),
            estimand=pair.estimand,
        ),
        cells=pair.cells,
        models=tuple(duel.check for duel in pair.duels),
        pool=_members(pair.members),
        scores=(),
        bias_terms=stress.bias_terms(pair.cells),
        stability=() if spread is None else (Measure(stress.SPREAD, float(spread)),),
        checks=pair.checks,
        response=(),
        averages=pair.averages,
    )


def _members(members: Sequence[PoolMember]) -> tuple[Member, ...]:
    def known(error: float) -> float | None:
        return None if np.isnan(error) else error

    return tuple(Member(name, known(of_t), known(of_y), role) for name, of_t, of_y, role in members)


def _on_allowance(size: float, se: float) -> list[str]:
    note = f"The challenger's error includes an allowance of {size:.2g} for bias."
    return [note, *scarcity("the challenger's estimate", size, se)] if size else []


def _check_reproduced(challenge: Challenge, spread: float) -> None:
    """Refuse to rule on an estimate that another split of these data would not explain."""
    reported, again = challenge.reported, challenge.effect(challenge.user.solution).estimate
    if abs(again - reported.estimate) > 2 * reported.se + 6 * spread:
        remedy = "audit(fit, Y=Y, T=T, X=X, W=W, groups=groups, sample_weight=sample_weight)"
        remedy = remedy.replace("X=X", "Z=Z, X=X") if challenge.analysis.instruments else remedy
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
        missed.of_coefficient(challenge),
    )


def _next_step(
    refit: str, ruling: Verdict, checks: tuple[Finding, ...], *, has_bounds: bool = True
) -> str:
    """The challenger's code, then what each finding asks for."""
    lines = [refit, "print(refit.summary())"]
    fired = [check for check in checks if check.fired]
    for check in fired:
        lines += textwrap.wrap(f"{check.name}: {check.next_step}", 88, **_AS_COMMENT)
    if ruling == "no sensitivity found" and has_bounds and not fired:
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
    notes += _on_allowance(challenge.allowance, challenge.estimate.se)
    if (folds := challenge.challenger.folds) and folds is not plan.folds:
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
        estimand=NAMES["weighted"] if data.z is None else LOCAL,
    )
