"""Separate findings about the data and the fit. None of them changes the verdict."""

from dataclasses import replace

import numpy as np

from augmented_dml._audit.challenge import Challenge
from augmented_dml._core.identification import is_binary
from augmented_dml._nuisance.crossfit import CrossFitter
from augmented_dml._nuisance.estimators import seeded
from augmented_dml._nuisance.learners import Learner
from augmented_dml.report.records import Finding

LITTLE_VARIATION = 0.02
# Overlap is poor where the odds of treatment are this many times above or below the sample's.
EXTREME_ODDS = 10
EXTREME_SHARE = 0.25
FEW_ROWS = 10
# Enough rows to set off what boosters do only on large data, such as stopping early.
SEED_TRIAL_ROWS = 12_000


def not_run(name: str, reason: str) -> Finding:
    """A check that does not apply, or that lacks something."""
    return Finding(name, False, None, None, reason)


def ignored_clusters(challenge: Challenge) -> Finding:
    """The clustered standard error over the reported one."""
    name, clusters = "ignored clusters", challenge.data.clusters
    if clusters is None:
        return not_run(name, "No clusters were given. If rows come in groups, name the groups.")
    if not challenge.analysis.ignores_clusters:
        return not_run(name, "The reported standard error is already clustered.")
    clustered, reported = challenge.effect(challenge.user.solution).se, challenge.reported.se
    # A standard error from G clusters is itself uncertain, by a share of about 1 / √(2G).
    threshold = max(1.1, 1 + 2 / np.sqrt(2 * (clusters.max(axis=0).min() + 1)))
    return Finding(
        name,
        bool(clustered / reported > threshold),
        clustered / reported,
        float(threshold),
        f"The reported standard error, {reported:.3g}, ignores clusters. "
        f"With them it is {clustered:.3g}.",
        "Report the clustered error, which AugmentedLinearDML.fit(..., groups=groups) gives.",
    )


def little_variation(challenge: Challenge) -> Finding:
    """The share of the treatment's variance that the controls leave."""
    data = challenge.data
    t = data.t[:, challenge.analysis.position]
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
    if not is_binary(data.t[:, j]):
        return not_run(name, "It applies to a binary treatment.")
    rate = data.mean(data.t[:, j])
    low, high = (rate * f / (rate * f + 1 - rate) for f in (1 / EXTREME_ODDS, EXTREME_ODDS))
    propensity = challenge.challenger.stage.m.values[:, j]
    share = float(data.mean((propensity < low) | (propensity > high)))
    return Finding(
        name,
        share > EXTREME_SHARE,
        share,
        EXTREME_SHARE,
        f"{share:.0%} of rows have a chance of treatment under {low:.1%} or over {high:.1%}. "
        "The estimate says little about such rows.",
        "Keep the rows that could have had either treatment, and say whom the estimate describes.",
    )


def influential_rows(challenge: Challenge) -> Finding:
    """The effective number of rows behind the variance, (Σψ²)² / Σψ⁴."""
    squares = (challenge.user.solution.influence @ challenge.analysis.contrast) ** 2
    squares /= squares.sum()
    effective = float(1 / (squares**2).sum())
    # Normal errors give about n / 9, so a small sample needs a lower bar.
    threshold = min(FEW_ROWS, len(squares) / 50)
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
    """How many learners have no seed and really predict differently under two seeds."""
    analysis, data, old = challenge.analysis, challenge.data, challenge.user.fitter
    train, test = (rows[:: len(rows) // SEED_TRIAL_ROWS + 1] for rows in old.folds[0])
    trial = CrossFitter(replace(data, weights=None), [(train, test)], n_jobs=old.n_jobs)
    random = []
    for learner in analysis.unseeded:
        target = data.t if learner.name in ("ml_m", "model_t") else data.y
        twins = (Learner.of(learner.name, seeded(learner.estimators[0], seed)) for seed in (0, 1))
        first, second = (fit.values[test] for fit in trial.predict(*((t, target) for t in twins)))
        if np.abs(first - second).max() > 1e-6 * target.std():
            random.append(learner.label)
    return Finding(
        "unseeded learners",
        bool(random),
        float(len(random)),
        0.0,
        f"Without a seed, each run gives another estimate: {', '.join(random)}."
        if random
        else "No learner is both random and unseeded.",
        "Set random_state on each learner.",
    )
