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
from augmented_dml._estimate.fits import Fits
from augmented_dml._estimate.labels import Labels
from augmented_dml._estimate.question import Question
from augmented_dml._estimate.result import Estimate
from augmented_dml._estimate.subject import Subject
from augmented_dml._fits import Audited
from augmented_dml._learning.foreign.learners import Learner
from augmented_dml._progress import progress
from augmented_dml._tables.arms import ArmLabels
from augmented_dml._version import __version__
from augmented_dml.errors import InputError

MIN_ROWS = 30


def run_audit(request: Request, tolerance: float) -> Audit:
    """Challenge each analysis with the same pool."""
    if not isinstance(tolerance, Real) or not 0 <= tolerance < np.inf:
        raise InputError(
            f"tolerance must be a number of standard errors, 0 or more, not {tolerance!r}."
        )
    pool, seed, shared = request.pool(), request.seed, dict[int, AverageChallenge]()
    with progress("Auditing"):
        effects = tuple(
            audit_effect(
                _challenge(request, analysis, pool, shared),
                float(tolerance),
                request.code(position),
            )
            for position, analysis in enumerate(request.analyses())
        )
    origin = effects[0].setup.origin
    packages = ["numpy", "scikit-learn", *([origin.lower()] if origin.endswith("ML") else [])]
    versions = {"augmented-dml": __version__} | {name: metadata.version(name) for name in packages}
    return Audit(effects, seed, versions)


def _challenge(
    request: Request, analysis: Audited, pool: list[Learner], shared: dict[int, AverageChallenge]
) -> Challenge | Paired:
    """The arms of one fit have one challenger, which is ``shared`` under their models' id."""
    if isinstance(analysis, StaggeredAnalysis):
        return StaggeredChallenge(analysis, pool, request.seed, request.n_jobs).paired()
    check_rows(len(analysis.data.y), MIN_ROWS)
    if np.ptp(analysis.data.y) == 0:
        raise InputError("The outcome is constant, so there is no effect to audit. Check it.")
    if isinstance(analysis, AverageAnalysis):
        if (key := id(analysis.models)) not in shared:
            shared.clear()
            shared[key] = AverageChallenge(analysis, pool, request.seed, request.n_jobs)
        return shared[key].paired(analysis)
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
                AverageChallenge(analysis, request.pool(), request.seed, request.n_jobs), analysis
            )
        fit = challenger_fit(analysis, request.pool(), request.seed)
        repeated = repeat([fit], analysis.contrast[None], stop_early=False)
    is_flag = is_binary(fit.data.t[:, analysis.position])
    has_arms = is_flag and len(analysis.contrast) == 1
    subject = Subject(
        Labels([analysis.outcome], "treatment", [analysis.treatment], None, []),
        [is_flag],
        [control.name for control in analysis.controls],
        np.arange(len(fit.data.y)),
        request.seed,
        analysis.notes,
        ArmLabels(analysis.treatment, (0, 1)) if has_arms else None,
        readings=analysis.readings,
        first_treatment=analysis.position,
        instruments=analysis.instruments,
    )
    return Estimate(Fits([repeated], subject))


def _average_estimate(challenge: AverageChallenge, analysis: AverageAnalysis) -> Estimate:
    """With all the arms of the fit."""
    fit, is_local = challenge.average, analysis.take_up is not None
    if not analysis.extrapolate and (reason := fit.unidentified):
        raise InputError(f"{reason} Those are options of estimate.")
    arms = ArmLabels(analysis.treatment, (0, 1))
    labels = Labels([analysis.outcome], "treatment", [analysis.treatment], None, [])
    if analysis.arm_labels:
        arms = ArmLabels("arm", tuple(analysis.arm_labels))
        labels = labels.of(arms.in_order[1:], arms.name)
    subject = Subject(
        labels,
        [True],
        [control.name for control in varying_controls(fit.data)],
        np.arange(len(fit.data.y)),
        challenge.seed,
        analysis.notes,
        arms,
        blocks=["blocks"] if fit.data.blocks else [],
        instruments=analysis.instruments,
        question=Question(fit.estimand, fit.scope, None, analysis.extrapolate, is_local),
    )
    repeated = repeat([challenge.challenger], np.eye(len(labels.terms)), stop_early=False)
    return Estimate(Fits([repeated], subject))
