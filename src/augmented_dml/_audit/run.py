"""From a request to its audit, or to its challenger as a result."""

from importlib import metadata
from numbers import Real

import numpy as np

from augmented_dml._audit.averages import AverageChallenge
from augmented_dml._audit.challenge import Challenge, challenger_fit
from augmented_dml._audit.differences import StaggeredChallenge
from augmented_dml._audit.effects import audit_effect
from augmented_dml._audit.instruments import InstrumentChallenge
from augmented_dml._audit.paired import Paired
from augmented_dml._audit.request import Request
from augmented_dml._audit.result import Audit
from augmented_dml._core.identification import check_rows, is_binary
from augmented_dml._did.analysis import StaggeredAnalysis
from augmented_dml._did.result import DiD
from augmented_dml._estimands.analysis import AverageAnalysis, varying_controls
from augmented_dml._estimands.repeat import repeat
from augmented_dml._estimate.question import Question
from augmented_dml._estimate.result import Estimate
from augmented_dml._estimate.subject import Subject
from augmented_dml._fits import Audited
from augmented_dml._learning.foreign.learners import Learner
from augmented_dml._progress import progress
from augmented_dml._version import __version__
from augmented_dml.errors import InputError

MIN_ROWS = 30


def run_audit(request: Request, tolerance: float) -> Audit:
    """Challenge each analysis with the same pool."""
    if not isinstance(tolerance, Real) or not 0 <= tolerance < np.inf:
        raise InputError(
            f"tolerance must be a number of standard errors, 0 or more, not {tolerance!r}."
        )
    pool, seed = request.pool(), request.seed
    with progress("Auditing"):
        effects = tuple(
            audit_effect(
                _challenge(request, analysis, pool), float(tolerance), request.code(position)
            )
            for position, analysis in enumerate(request.analyses())
        )
    origin = effects[0].setup.origin
    packages = ["numpy", "scikit-learn", *([origin.lower()] if origin.endswith("ML") else [])]
    versions = {"augmented-dml": __version__} | {name: metadata.version(name) for name in packages}
    return Audit(effects, seed, versions)


def _challenge(request: Request, analysis: Audited, pool: list[Learner]) -> Challenge | Paired:
    if isinstance(analysis, StaggeredAnalysis):
        return StaggeredChallenge(analysis, pool, request.seed, request.n_jobs).paired()
    check_rows(len(analysis.data.y), MIN_ROWS)
    if np.ptp(analysis.data.y) == 0:
        raise InputError("The outcome is constant, so there is no effect to audit. Check it.")
    if isinstance(analysis, AverageAnalysis):
        return AverageChallenge(analysis, pool, request.seed, request.n_jobs).paired()
    kind = Challenge if analysis.data.z is None else InstrumentChallenge
    return kind(analysis, pool, request.seed)


def challenger_estimate(request: Request, effect: int) -> Estimate | DiD:
    """One effect's challenger, as a result."""
    with progress("Estimating"):
        analyses = request.analyses()
        if effect not in range(len(analyses)):
            raise InputError(f"effect must be from 0 to {len(analyses) - 1}, not {effect!r}.")
        analysis = analyses[effect]
        if isinstance(analysis, StaggeredAnalysis):
            return StaggeredChallenge(analysis, request.pool(), request.seed, request.n_jobs).result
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
        instruments=analysis.instruments,
    )
    return Estimate(repeated, subject)


def _average_estimate(challenge: AverageChallenge) -> Estimate:
    analysis, fit = challenge.analysis, challenge.challenger
    if not analysis.extrapolate and (reason := fit.unidentified):
        raise InputError(f"{reason} Those are options of estimate.")
    subject = Subject(
        analysis.outcome,
        [analysis.treatment],
        [True],
        [control.name for control in varying_controls(fit.data)],
        np.arange(len(fit.data.y)),
        challenge.seed,
        analysis.notes,
        question=Question(fit.estimand, fit.scope, extrapolate=analysis.extrapolate),
    )
    return Estimate(repeat([fit], np.eye(1), stop_early=False), subject)
