"""The user's own learners under other scores, another outcome and other splits."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from augmented_dml._audit.challenge import Challenge
from augmented_dml._audit.records import Measure
from augmented_dml._core.options import CELLS, Method
from augmented_dml._nuisance.crossfit import CrossFitter, draw_folds
from augmented_dml._nuisance.sources import Sources
from augmented_dml.errors import InputError

# New splits beside the user's; from LARGE rows on, each costs too much for more than one.
NEW_SPLITS = 4
LARGE = 20_000

_NO_LEARNERS = "needs learners that can be refitted, not only their predictions"


def _attempt(name: str, measure: Callable[[], tuple[float, float | None]]) -> Measure:
    try:
        return Measure(name, *measure())
    except InputError as error:
        return Measure(name, None, reason=str(error))


def scores(challenge: Challenge) -> tuple[Measure, ...]:
    """The estimate under each score and mode, without any pool."""
    analysis = challenge.analysis
    m, l = analysis.m or analysis.sources.m, analysis.l or analysis.sources.l

    def under(method: Method) -> tuple[float, float]:
        if method is analysis.sources.method and not analysis.sources.pool:
            solution = challenge.user.solution
        elif (method.fits_g and analysis.g is None) or l is None:
            raise InputError(_NO_LEARNERS)
        else:
            sources = Sources(method, m, l, analysis.g if method.fits_g else None)
            solution = sources.estimate(analysis.problem, analysis.fitter)[1]
        effect = challenge.effect(solution)
        return effect.estimate, effect.se

    methods = reversed(dict.fromkeys(CELLS.values()))
    return tuple(_attempt(method.value, partial(under, method)) for method in methods)


def bias_terms(challenge: Challenge) -> tuple[Measure, ...]:
    """Equation 6 for partialling out, with the challenger standing in for the truth."""
    names = ("from the treatment model", "from both models together")
    problem, user = challenge.problem, challenge.user.stage
    if problem.doses.shape[1] > 1 or user.l is None:
        reason = "needs one treatment, a constant effect and predictions of E[Y|X]"
        return tuple(Measure(name, None, reason=reason) for name in names)
    m_hat = user.m.values[:, 0]
    error = challenge.m_hat[:, 0] - m_hat
    scale = problem.mean(error**2) + problem.mean(challenge.treatment_residual**2)
    terms = (
        challenge.rival.solution.theta[0] * problem.mean(m_hat * error),
        problem.mean((challenge.g_hat(challenge.rival) - user.l.values[:, 0]) * error),
    )
    return tuple(Measure(name, float(t / scale)) for name, t in zip(names, terms, strict=True))


def stability(challenge: Challenge, seed: int) -> tuple[Measure, ...]:
    """The share recovered of an added effect, and the spread of the estimate across splits."""
    return (
        _attempt("share recovered of an added effect", lambda: (_recovery(challenge), None)),
        _attempt("standard deviation across splits", lambda: (_spread(challenge, seed), None)),
    )


def _refittable(challenge: Challenge, *, m_too: bool) -> Sources:
    analysis, own = challenge.analysis, challenge.analysis.sources
    g = analysis.g if own.method.fits_g and not own.pool else own.g
    lacks_g = own.method is Method.ADML_GIVEN or (own.method.fits_g and not own.pool and g is None)
    if analysis.l is None or lacks_g or (m_too and analysis.m is None):
        raise InputError(_NO_LEARNERS)
    return replace(own, m=analysis.m or own.m, l=analysis.l, g=g)


def _recovery(challenge: Challenge) -> float:
    """Add c·T to the outcome, with c one deviation of Y for each of T, and refit."""
    problem = challenge.problem
    sources = _refittable(challenge, m_too=False)
    t = problem.t[:, challenge.analysis.position]
    added = problem.y.std() / t.std()
    if challenge.analysis.l is not None and challenge.analysis.l.classifies:
        raise InputError(
            "needs a regressor for the outcome, which an added effect makes continuous"
        )
    shifted = replace(problem, y=problem.y + added * t)
    after = challenge.effect(sources.estimate(shifted, challenge.analysis.fitter)[1])
    return float((after.estimate - challenge.effect(challenge.user.solution).estimate) / added)


def _spread(challenge: Challenge, seed: int) -> float:
    analysis, problem = challenge.analysis, challenge.problem
    estimates = list(analysis.repetitions)
    if len(estimates) < 2:
        sources, old = _refittable(challenge, m_too=True), analysis.fitter
        estimates = [challenge.effect(challenge.user.solution).estimate]
        ways = 1 if problem.clusters is None else problem.clusters.shape[1]
        n, n_folds = len(problem.y), max(round(len(old.folds) ** (1 / ways)), 2)
        for split in range(1, 1 + (1 if n >= LARGE else NEW_SPLITS)):
            folds = draw_folds(n, n_folds, (seed + split) % 2**32, problem.clusters)
            fitter = CrossFitter(
                old.x, folds, weights=old.weights, clusters=old.clusters, n_jobs=old.n_jobs
            )
            estimates.append(challenge.effect(sources.estimate(problem, fitter)[1]).estimate)
    return float(np.std(estimates, ddof=1))
