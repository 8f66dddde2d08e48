"""The finding that both of the user's models miss the same thing. It needs only their residuals."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from augmented_dml._audit.challenge import Challenge
from augmented_dml._audit.findings import not_run
from augmented_dml._core.averages import AIPW, Arms, Estimand
from augmented_dml._core.data import Array, Data
from augmented_dml._core.variance import clearly_beats
from augmented_dml._estimands.coefficient import implied_l
from augmented_dml._learning.neighbours.comparison import Comparison, Residual
from augmented_dml._learning.neighbours.residuals import of_arms, of_predictions
from augmented_dml.report.records import Finding

MISSED = "both models miss the same thing"
LEVEL = 0.01
_ONE_IS_RIGHT = (
    "Neighbouring rows' residuals are related, but one of your models may still be right."
)
_CORRECTED = not_run(MISSED, "The fit has taken out what neighbouring rows' residuals share.")


class _Bias(NamedTuple):
    """An estimate's, as neighbouring rows measure it."""

    size: float
    se: float
    p_value: float


def of_coefficient(challenge: Challenge) -> Finding:
    """From the user's residuals of the treatment, or of the instruments, and of the outcome."""
    user = challenge.user
    if user.missed is not None:
        return _CORRECTED
    data, solution = user.data, user.solution
    if not challenge.analysis.is_transformed:
        data = replace(data, clusters=challenge.data.clusters)
    slopes = (solution.regressors.T * data.w) @ solution.instrument
    weights = solution.instrument @ np.linalg.pinv(slopes) @ challenge.analysis.contrast
    m_hat = user.stage.m.values
    comparison = of_predictions(data, m_hat, solution.residual, challenge.seed)
    bias = _bias(comparison, weights - data.mean(weights))
    is_comparable = not challenge.analysis.is_transformed
    if bias and bias.p_value < LEVEL and challenge.uses_l and is_comparable:
        # Partialling out puts θ times m̂'s error, and θ times the treatment's noise that ℓ̂ has
        # learnt, into the final residual. Either alone is no shared error, so both must be wrong.
        of_m = user.data.within(data.source - m_hat), challenge.data.source - challenge.m_hat
        of_l = user.data.within(data.y - user.stage.predictions.offset), _left_of_y(challenge)
        if not (_can_be_bettered(data, *of_m) and _can_be_bettered(data, *of_l)):
            return not_run(MISSED, _ONE_IS_RIGHT)
    return _finding([bias], "the estimate")


def of_averages(
    parts: Sequence[tuple[Data, Arms]], estimand: Estimand, arm: int, seed: int, what: str
) -> Finding:
    """For one arm's effect in each part. Of several, the clearest is reported, after Bonferroni."""
    if any(arms.missed for _, arms in parts):
        return _CORRECTED
    if any(data.chances is not None for data, _ in parts):
        return not_run(MISSED, "The design is known, so the treatment model misses nothing.")
    biases = []
    for data, arms in parts:
        aipw = AIPW(estimand, data, arms)
        weights = -aipw.slopes @ aipw.contrasts[arm - 1] / data.w.clip(min=1e-300)
        biases.append(_bias(of_arms(estimand, data, arms, arms.e, seed), weights))
    return _finding(biases, what)


def _left_of_y(challenge: Challenge) -> Array:
    """Y − ℓ̂, by the challenger. With instruments, that is its residual plus θ̂ times T's."""
    solution = challenge.challenger.solution
    if challenge.data.z is None:
        return challenge.data.y - implied_l(challenge.challenger, challenge.m_hat)
    return challenge.residual + solution.regressors @ solution.theta


def _can_be_bettered(data: Data, own: Array, other: Array) -> bool:
    """Whether averaging a model with the challenger's lowers its error. A right one's cannot."""
    own, other = own.reshape(len(own), -1), other.reshape(len(own), -1)
    return any(clearly_beats(data, (a + b) / 2, a) for a, b in zip(own.T, other.T, strict=True))


def _both_ways(comparison: Comparison) -> list[Comparison]:
    """One way sees faint roughness, and the other measures a plain part more sharply."""
    return [comparison, replace(comparison, only_sought=True)]


def _bias(comparison: Comparison, weights: Array) -> _Bias | None:
    """That of the sum of the residuals, times these weights and the rows' own."""
    comparison = replace(comparison, treatment=Residual(weights[:, None]))
    if not comparison.is_possible:
        return None
    data, found = comparison.data, []
    freedom = min([len(data.y), *data.cluster_counts]) - 1
    for way in _both_ways(comparison):
        reading = way.reading
        if any(sweep.partitions for sweep in way.sweeps) and reading.variance and reading.response:
            size = float((data.w * weights) @ way.raw_correction)
            t = abs(reading.values[0]) / np.sqrt(reading.variance)
            found.append(_Bias(size, abs(size) / t, float(2 * stats.t.sf(t, freedom))))
    return _clearest(found)


def _clearest(biases: Sequence[_Bias]) -> _Bias | None:
    """With Bonferroni's p-value."""
    if not biases:
        return None
    bias = min(biases, key=lambda each: each.p_value)
    return bias._replace(p_value=min(bias.p_value * len(biases), 1.0))


def _finding(biases: Sequence[_Bias | None], what: str) -> Finding:
    if (bias := _clearest([each for each in biases if each])) is None:
        return not_run(MISSED, "It needs controls by which rows have neighbours.")
    p = bias.p_value
    message = "Neighbouring rows showed nothing that both of your models miss."
    if p < LEVEL:
        message = (
            "Rows with like controls have like residuals under both of your models. What they "
            f"both miss makes {what} too {'high' if bias.size > 0 else 'low'} by about "
            f"{abs(bias.size):.2g} (standard error {bias.se:.2g})."
        )
    remedy = "No score mends two wrong models. Report the default of estimate, which takes it out."
    return Finding(MISSED, p < LEVEL, p, LEVEL, message, remedy)
