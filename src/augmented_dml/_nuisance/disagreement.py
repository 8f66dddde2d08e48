"""What a stack's members, by disagreeing, say about its errors, and two repairs that follow.

Both change only predictions, and neither does anything where the members agree.
"""

from dataclasses import dataclass

import numpy as np

from augmented_dml._core.averages import ThreeMeans, arm_weights
from augmented_dml._core.data import Array
from augmented_dml._core.variance import usual_size
from augmented_dml._nuisance.stacking import Stack

# The choice among members may move the estimate through one row by so many standard errors.
_SWAY = 0.5
# A member's distance from the stack is balanced up to so many of the stack's usual errors.
_REACH = 2.0
# The prior deviation of the coefficient on such a distance.
_PRIOR = 0.5


@dataclass(frozen=True)
class Repaired:
    """An arm's outcome for every row, (n,), and each row's influence through the repair, (n, k)."""

    values: Array
    influence: Array

    @classmethod
    def of(cls, stack: Stack, arm: int, means: ThreeMeans) -> "Repaired":
        """The stack, reined in and then balanced.

        Where its members differ it is likely to be wrong, so an imbalance that the weights leave
        in their distances from it turns into bias. Regressing those out, under the arm's weights,
        is the same as making the weights balance them.
        """
        data, values = means.data, _reined_in(stack, arm, means)
        w = _weights(means, arm)
        left = data.y - values - w @ (data.y - values)
        usual = usual_size(left, w) or np.inf
        distances = ((stack.predictions - stack.values[:, None]) / usual).clip(-_REACH, _REACH)
        distances -= w @ distances
        gram = (distances.T * w) @ distances + (w @ w) / _PRIOR**2 * np.eye(distances.shape[1])
        per_row = np.linalg.solve(gram, distances.T * w)
        fitted, leverage = distances @ (per_row @ left), np.einsum("ij,ji->i", distances, per_row)
        pull = per_row.T @ (distances.T @ means.slopes[1 + arm])
        # A row's residual is the jackknife's, in its own mean too.
        own = (means.shares[1] - means.shares[2]) * leverage[:, None]
        return cls(values + fitted, (pull + own) * ((left - fitted) / (1 - leverage))[:, None])


def _reined_in(stack: Stack, arm: int, means: ThreeMeans) -> Array:
    """The stack's predictions, each held near the member's that suits the row's outcome best.

    A term fitted to one extreme row can put another, ordinary one hundreds of errors off. "Near"
    grows with the root of the rows, so only such predictions move.
    """
    y, t, own, members = means.data.y, means.data.t[:, 0], stack.values, stack.predictions
    w = _weights(means, 0), _weights(means, 1)
    se_per_error = np.linalg.norm(means.shares[1] - means.shares[2], axis=0).clip(min=1e-12)
    sway = (np.abs(means.slopes[1 + arm]) / se_per_error).max(axis=1).clip(min=1e-12)
    values = own
    # The wild predictions inflate the first measure of the usual error, hence the second.
    for _ in range(2):
        outcome = y - (t != arm) * (w[1 - arm] @ (y - values))
        usual = np.where(t == 0, *(usual_size(outcome - values, each) for each in w))
        best, reach = outcome.clip(members.min(axis=1), members.max(axis=1)), _SWAY * usual / sway
        values = own.clip(best - reach, best + reach)
    return values


def _weights(means: ThreeMeans, arm: int) -> Array:
    """Those that make the arm resemble the rows described. They sum to one."""
    w = means.data.w * arm_weights(means.estimand, means.data.t[:, 0], means.arms.e)[2 - arm]
    return w / (w.sum() or 1)
