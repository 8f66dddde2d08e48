"""The g mode with instruments, and the Anderson-Rubin set."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from augmented_dml.errors import InputError
from augmented_dml.reference._algebra import (
    Array,
    groupings,
    orthonormal,
    regress,
    sandwich,
    shared_leverage,
    vectors,
)
from augmented_dml.reference._crossfit import Fit, Folds, cross_fit, cross_fit_within, within

# The 95% points of χ² on 1 to 5 degrees of freedom.
_CRITICAL = (
    3.841458820694124,
    5.991464547107979,
    7.814727903251179,
    9.487729036781154,
    11.070497693516351,
)


@dataclass(frozen=True)
class InstrumentalFit:
    """An effect, its standard error, and its 95% Anderson-Rubin set as (lower, upper) pieces."""

    theta: float
    se: float
    confset: list[tuple[float, float]]


def instrumental(
    y: ArrayLike,
    t: ArrayLike,
    z: ArrayLike,
    x: ArrayLike,
    fit_m: Fit,
    fit_g: Fit,
    folds: Folds,
    *,
    weights: Array | None = None,
    clusters: ArrayLike | None = None,
    fixed_effects: ArrayLike | None = None,
) -> InstrumentalFit:
    """Two-stage least squares of y − G(y − θ̃t) on t, with the controls 1, ẑ, G(t) and G(z).

    θ̃ is θ̂ moved towards least squares as far as the instruments are weak.

    Parameters
    ----------
    y, t : (n,)
        The outcome and the treatment.
    x : (n, controls)
        The controls.
    folds : list of (train, test)
        Row positions.
    z : (n,) or (n, instruments)
        At most five.
    fit_m, fit_g
        The learners of z and of g.
    weights, clusters, fixed_effects
        As in :func:`dml`.
    """
    y, t = vectors(y=y, t=t)
    n, x = len(y), np.asarray(x)
    z, w = np.reshape(z, (n, -1)), np.ones(n) if weights is None else weights / np.mean(weights)
    root, extra, dummies, kept = np.sqrt(w)[:, None], None if weights is None else w, None, 1.0
    if fixed_effects is not None:
        labels = np.reshape(fixed_effects, (n, -1))
        clusters = labels[:, 0] if clusters is None else clusters
        dummies = np.hstack([way[:, None] == np.unique(way) for way in labels.T]).astype(float)
        kept = 1 - shared_leverage(labels, np.reshape(clusters, (n, -1)))

    def W(values: Array) -> Array:
        return values if dummies is None else within(values, dummies, w)

    def predict(fit: Fit, target: Array) -> Array:
        if dummies is None:
            return cross_fit(fit, x, target, folds, extra)
        return cross_fit_within(fit, x, target, folds, dummies, extra)

    fitted = np.column_stack([predict(fit_m, z), predict(fit_g, t), predict(fit_g, z)])
    controls = np.column_stack([np.ones(n), W(fitted)])
    span = orthonormal(controls * root)

    def left(values: Array) -> Array:
        """√w times what the controls leave."""
        values = W(values).reshape(n, -1) * root
        return values - span @ (span.T @ values)

    z_left, t_left = left(z), left(t)
    mix = np.linalg.lstsq(z_left, t_left, rcond=None)[0]

    def final(offset: Array, **errors: Any) -> Any:
        return regress(W(y - offset), W(t)[:, None], W(z) @ mix, controls, w, **errors)

    offset, previous = predict(fit_g, y), None
    for _ in range(4):
        explained, share = z_left @ mix, 10 / n
        blend = (1 - share) * explained + share * t_left
        anchor = (blend.T @ left(y - offset)).item() / (blend.T @ t_left).item()
        if previous is not None and (anchor - previous) ** 2 <= final(offset).cov.item():
            break
        offset, previous = predict(fit_g, y - anchor * t), anchor
    g_of_z = W(predict(fit_g, z_left / root))
    result = final(offset, clusters=clusters, g_of_z=g_of_z @ mix)

    both = np.hstack([left(y - offset), t_left])
    held_out = np.zeros_like(both)
    for sign, groups in groupings(np.arange(n) if clusters is None else clusters):
        for rows in groups:
            block = np.eye(len(rows)) - span[rows] @ span[rows].T
            held_out[rows] += sign * np.linalg.solve(block, both[rows])
    influence = np.hstack([(z_left - g_of_z * root) * column[:, None] for column in held_out.T])
    confset = anderson_rubin((both.T @ z_left).ravel(), sandwich(influence, clusters) / kept)
    return InstrumentalFit(result.theta.item(), np.sqrt(result.cov.item() / kept), confset)


def anderson_rubin(sums: Array, cov: Array) -> list[tuple[float, float]]:
    """Every θ with s′V⁻¹s under its 95% point, for s = a − θb, as (lower, upper) pieces.

    Parameters
    ----------
    sums : (2r,)
        a = Σzy, and then b = Σzt, over r instruments.
    cov : (2r, 2r)
        Their covariance.

    Examples
    --------
    >>> np.round(anderson_rubin(np.array([4.0, 2.0]), np.diag([1.0, 0.0])), 2).tolist()
    [[1.02, 2.98]]
    """
    r = len(sums) // 2
    if r > len(_CRITICAL):
        raise InputError(f"The reference takes up to {len(_CRITICAL)} instruments, not {r}.")

    def holds(angle: float) -> bool:
        """At θ = tan(angle), which brings the whole line within reach."""
        at = np.kron([np.cos(angle), -np.sin(angle)], np.eye(r))
        return bool(at @ sums @ np.linalg.solve(at @ cov @ at.T, at @ sums) <= _CRITICAL[r - 1])

    angles = np.linspace(-np.pi / 2, np.pi / 2, 4001)
    inside, ends = [*map(holds, angles)], []
    for j in np.flatnonzero(np.diff(inside)):
        low, high = angles[j], angles[j + 1]
        for _ in range(50):
            middle = (low + high) / 2
            low, high = (middle, high) if holds(middle) == inside[j] else (low, middle)
        ends.append(float(np.tan(low)))
    return [*pairwise([-np.inf, *ends, np.inf])][0 if inside[0] else 1 :: 2]
