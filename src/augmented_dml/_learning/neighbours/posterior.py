"""How much of a noisy measurement of the bias to believe.

On a smooth surface the correction only adds noise, and on a rough one it is needed in full. By
Cauchy and Schwarz the bias is at most √(r_t·r_y), where r is the share of a residual's variance
that neighbours have too, and both residuals have unit length. So the bias is given the prior
N(0, r_t·r_y), and both r get vague priors of their own. All is then summed over a grid.
"""

from dataclasses import dataclass

import numpy as np

from augmented_dml._core.data import Array

SHARES = np.geomspace(1e-6, 1, 41)
# The priors' medians: r_y itself, and r_t over the share of the treatment that its model explains.
# A treatment of which nothing could be predicted, as in an experiment, is seldom rough,
# so its prior also has the thinner tails.
USUAL_OF_OUTCOME = 0.02
USUAL_OF_TREATMENT, SHAPE_OF_TREATMENT = 0.05, 2
# A real surface is not rough in just the way that the cells are. So r is measured with this
# relative error, on top of its noise.
SLACK = 0.25
# Nor is a cluster's noise just a shared mean. Its part in u′Au is in doubt by this share.
CLUSTER_SLACK = 0.1


@dataclass(frozen=True)
class Roughness:
    """u′Au / u′u for a residual u, and for copies of it in which neighbours share nothing.

    A part that neighbours share adds nothing to u′Au. So the first is about 1 − r times the second.
    ``independent`` is what it would be if no rows shared any noise either.
    """

    seen: float
    shuffled: Array
    independent: float

    def posterior(self, median: float, shape: float = 1) -> Array:
        """The chance of each r in ``SHARES``, under a log-logistic prior."""
        usual = self.shuffled.mean()
        variance = self.shuffled.var(ddof=1) + (SLACK * SHARES * usual) ** 2 + 1e-24
        variance += (CLUSTER_SLACK * (self.independent - usual)) ** 2
        odds = (SHARES / median) ** shape
        log_prior = np.log(odds) - 2 * np.log1p(odds)
        return _normalised(log_prior + _log_normal(self.seen - (1 - SHARES) * usual, variance))


@dataclass(frozen=True)
class Reading:
    """For each of q treatments, ``values`` ~ N(``response`` · its bias, ``variance``)."""

    values: Array
    response: float
    variance: float

    def believed(self, of_treatment: Array, of_outcome: Array) -> tuple[float, float]:
        """The multiple of the values that is the bias's posterior mean, and the variance left.

        That variance is the posterior's, less the noise which the multiple itself brings, since
        the standard error shows that already. The arguments are both r's posteriors.
        """
        bounds = np.outer(SHARES, SHARES).ravel()
        total = self.response**2 * bounds + self.variance + 1e-30
        prior = np.outer(of_treatment, of_outcome).ravel()
        log_likelihood = _log_normal(self.values[:, None], total).sum(axis=0)
        chances = _normalised(np.log(prior + 1e-300) + log_likelihood)
        multiples = self.response * bounds / total
        multiple = chances @ multiples
        within = chances @ (bounds * self.variance / total)
        between = chances @ (multiples - multiple) ** 2 * np.mean(self.values**2)
        return float(multiple), max(float(within + between - multiple**2 * self.variance), 0)


def _log_normal(values: Array, variance: Array) -> Array:
    return -(values**2 / variance + np.log(variance)) / 2


def _normalised(log_chances: Array) -> Array:
    chances = np.exp(log_chances - log_chances.max())
    return chances / chances.sum()
