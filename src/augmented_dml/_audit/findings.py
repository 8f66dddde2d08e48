"""Findings about the data and the fit, apart from the move."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from augmented_dml._audit.challenge import Challenge
from augmented_dml._core.data import Array, Data
from augmented_dml._core.identification import is_binary
from augmented_dml._core.overlap import SHARE, Gap
from augmented_dml._core.weights import in_words, negative_sum, treated_weights
from augmented_dml._learning.foreign.crossfit import CrossFitter
from augmented_dml._learning.foreign.estimators import seeded
from augmented_dml._learning.foreign.folds import keeps_whole
from augmented_dml._learning.foreign.learners import Learner
from augmented_dml._learning.foreign.one_fold import some_of
from augmented_dml.report.records import IGNORED_CLUSTERS, LOST_EFFECTS, UNDERSTATED, Finding

LITTLE_VARIATION = 0.02
# Overlap is poor where the chance of treatment is this near 0 or 1, and its odds are also this
# many times above or below the sample's.
EXTREME_CHANCE = 0.1
EXTREME_ODDS = 10
EXTREME_SHARE = 0.25
FEW_ROWS = 10
UNDERSTATED_RATIO = 1.25
NEGATIVE_WEIGHTS, NEGATIVE_WEIGHT = "negative weights", 0.02
SEED_NOISE = 0.05
# Enough rows to set off what boosters do only on large data, such as stopping early.
SEED_TRIAL_ROWS = 12_000


def not_run(name: str, reason: str) -> Finding:
    """A check that does not apply, or that lacks something."""
    return Finding(name, False, None, None, reason)


def lost_effects(challenge: Challenge) -> Finding:
    """The share of rows that have a fixed effect which the fit does not allow for."""
    data, user, analysis = challenge.data, challenge.user, challenge.analysis
    if data.absorbed is None:
        return not_run(LOST_EFFECTS, "It applies to a panel.")
    is_unlearnable = analysis.knows_folds and keeps_whole(user.specification.folds, data.clusters)
    is_absorbed = user.data.absorbed is not None or analysis.is_transformed
    if is_absorbed or not (is_unlearnable or _holds_effects(data, user.solution.residual)):
        return Finding(LOST_EFFECTS, False, 0.0, 0.5, "No fixed effect was found to be lost.")
    cause = "Its residuals still hold them"
    if is_unlearnable:
        cause = "Folds keep clusters whole, so its learners never saw the units that they predict"
    return Finding(
        LOST_EFFECTS,
        bool(data.is_panel),
        float(data.mean(data.absorbed.has_own_effect)),
        0.5,
        f"The fit lost its fixed effects ({', '.join(data.fixed_effects)}). {cause}, and the "
        "estimate is that of a model without them.",
        "Absorb them, as the challenger does, and as estimate and both adapters do unasked.",
    )


def _holds_effects(data: Data, residual: Array) -> bool:
    """Whether the fixed effects explain over twice as much of a residual as chance would."""
    assert data.absorbed is not None
    count = data.absorbed.groups.max() + 1 + data.absorbed.others.shape[1]
    left = data.mean(data.within(residual) ** 2)
    explained = data.mean((residual - data.mean(residual)) ** 2) - left
    return bool(explained * (len(residual) - count) > 2 * left * count)


def ignored_clusters(challenge: Challenge) -> Finding:
    """The clustered standard error over the reported one."""
    name, counts = IGNORED_CLUSTERS, challenge.data.cluster_counts
    if not counts:
        return not_run(name, "No clusters were given. If rows come in groups, name the groups.")
    if not challenge.analysis.ignores_clusters:
        return not_run(name, "The reported standard error is already clustered.")
    clustered, reported = challenge.effect(challenge.user.solution).se, challenge.reported.se
    # A standard error from G clusters is itself uncertain, by a share of about 1 / √(2G).
    threshold = max(1.1, 1 + 2 / np.sqrt(2 * min(counts)))
    return Finding(
        name,
        bool(clustered / reported > threshold),
        clustered / reported,
        float(threshold),
        f"The reported standard error, {reported:.3g}, ignores clusters. "
        f"With them it is {clustered:.3g}.",
        "Report the clustered error, which AugmentedLinearDML.fit(..., groups=groups) gives.",
    )


def understated_error(challenge: Challenge, clusters: Finding) -> Finding:
    """How much the error grows when it allows for the noise that the learners carry."""
    if challenge.tied is challenge.user.solution:
        return not_run(UNDERSTATED, "The fit allows for it already, or has no learner to refit.")
    full, reported = challenge.effect(challenge.tied).se, challenge.reported.se
    threshold = UNDERSTATED_RATIO * ((clusters.value or 1.0) if clusters.fired else 1.0)
    return Finding(
        UNDERSTATED,
        full / reported > threshold,
        full / reported,
        threshold,
        f"Your learners carry each fold's noise into the others, which the reported standard "
        f"error, {reported:.3g}, leaves out. With it, the error is {full:.3g}.",
        "Use learners with a stronger penalty, or report the challenger, whose error allows for "
        "it.",
    )


def little_variation(challenge: Challenge) -> Finding:
    """The share of the treatment's variance that the controls leave, beyond any fixed effects."""
    data = challenge.data
    t = data.within(data.t[:, challenge.analysis.position])
    left = data.mean(challenge.treatment_residual**2) / data.mean((t - data.mean(t)) ** 2)
    return Finding(
        "little treatment variation",
        bool(left < LITTLE_VARIATION),
        float(left),
        LITTLE_VARIATION,
        f"The controls leave {left:.1%} of the treatment's variance, which carries the estimate.",
        "Small model errors matter here. Check that no control is a proxy for the treatment.",
    )


def poor_overlap(challenge: Challenge) -> Finding:
    """The share of rows that are almost never, or almost always, treated."""
    name, data, j = "poor overlap", challenge.data, challenge.analysis.position
    if not is_binary(data.t[:, j]) or data.is_panel:
        return not_run(name, "It applies to a binary treatment, outside panels.")
    rate = data.mean(data.t[:, j])
    low, high = (rate * f / (rate * f + 1 - rate) for f in (1 / EXTREME_ODDS, EXTREME_ODDS))
    low, high = min(low, EXTREME_CHANCE), max(high, 1 - EXTREME_CHANCE)
    propensity = challenge.challenger.m_hat[:, j]
    tails = {f"under {low:.1%}": propensity < low, f"over {high:.1%}": propensity > high}
    share = float(data.mean(np.any([*tails.values()], axis=0)))
    counts = " and ".join(
        f"{words} for {rows.sum():,} rows ({data.t[rows, j].sum():,.0f} of them treated)"
        for words, rows in tails.items()
        if rows.any()
    )
    return Finding(
        name,
        share > EXTREME_SHARE,
        share,
        EXTREME_SHARE,
        f"The chance of treatment is {counts}. The estimate says little about that {share:.0%} of "
        "the rows."
        if counts
        else "No row has an extreme chance of treatment.",
        "Keep the rows that could have had either treatment, and say whom the estimate describes.",
    )


def gaps(found: Sequence[Gap], where: str, remedy: str) -> Finding:
    """The share of the rows described that lack counterparts."""
    lacking = ", and ".join(map(str, found)) or "few rows lack counterparts"
    is_poor = any(gap.is_fatal or gap.share > SHARE for gap in found)
    share = max((float(gap.share) for gap in found), default=0.0)
    return Finding("poor overlap", is_poor, share, SHARE, f"{where}, {lacking}.", remedy)


def negative_weights(challenge: Challenge) -> Finding:
    """The negative part of the treated rows' weights."""
    name, weights = NEGATIVE_WEIGHTS, treated_weights(challenge.data, challenge.analysis.position)
    if weights is None:
        return not_run(name, "It applies to a binary treatment in a panel.")
    size = negative_sum(weights)
    return Finding(
        name,
        size > NEGATIVE_WEIGHT,
        size,
        NEGATIVE_WEIGHT,
        in_words(size) if size else "No treated row has a negative weight.",
        "Use augmented_dml.did, which is made for staggered adoption.",
    )


def influential_rows(influence: Array) -> Finding:
    """The effective number of rows behind the variance, (Σψ²)² / Σψ⁴."""
    squares = influence**2
    squares /= squares.sum()
    effective = float(1 / (squares**2).sum())
    # Normal errors give about n / 9, so a small sample needs a lower bar.
    threshold = min(FEW_ROWS, len(squares) / 25)
    return Finding(
        "a few rows carry the variance",
        effective < threshold,
        effective,
        float(threshold),
        f"The variance rests on the equivalent of {effective:.0f} rows; "
        f"the largest carries {squares.max():.0%} of it.",
        "Look at the rows with the largest residuals, and report the estimate without them too.",
    )


def unseeded_learners(challenge: Challenge) -> Finding:
    """How far a new seed moves a learner's predictions, over its errors.

    That is also about how many standard errors it moves the estimate.
    """
    data, old = challenge.user.data, challenge.user.fitter
    train, test = (some_of(rows, data, SEED_TRIAL_ROWS) for rows in old.folds[0])
    trial = CrossFitter(
        replace(data, weights=None, absorbed=None), [(train, test)], n_jobs=old.n_jobs
    )
    moves = {}
    for learner in challenge.analysis.unseeded:
        target = data.t if learner.name in ("ml_m", "model_t") else data.y[:, None]
        twins = (Learner.of(learner.name, seeded(learner.estimators[0], seed)) for seed in (0, 1))
        first, second = (fit.values[test] for fit in trial.predict(*((t, target) for t in twins)))
        moves[learner.label] = float(np.std(first - second) / np.std(target[test] - first) / 2**0.5)
    random = [label for label, move in moves.items() if move > SEED_NOISE]
    return Finding(
        "unseeded learners",
        bool(random),
        max(moves.values(), default=0.0),
        SEED_NOISE,
        f"Without a seed, each run gives another estimate: {', '.join(random)}."
        if random
        else "No learner is both random and unseeded.",
        "Set random_state on each learner.",
    )
