"""Seeded designs with known effects, and the learners that are right for them.

Every design follows Y = θT + g(X) + U and T = m(X) + V unless it says otherwise.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr, softmax
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, PolynomialFeatures

from augmented_dml._core.data import Array, Indices

__all__ = [
    "Sample",
    "curved_response",
    "exponential",
    "make_binary",
    "make_clustered",
    "make_curved",
    "make_instrumented",
    "make_levels",
    "make_linear",
    "make_panel",
    "make_paper",
    "make_programme",
    "make_smooth",
    "make_sparse",
    "make_steps",
    "make_two_treatments",
    "make_varying",
    "make_weighted",
    "polynomial",
]

Seed = int | np.random.Generator | None


@dataclass(frozen=True)
class Sample:
    """One draw from a design.

    Attributes
    ----------
    y : (n,)
    t : (n,) or (n, treatments)
    x : (n, controls)
    theta : float or array
        The true effect, or its coefficients.
    m, g : array
        The true E[T|X] and direct effect, at each row.
    groups, weights, periods : (n,), optional
    z : (n, instruments), optional
    """

    y: Array
    t: Array
    x: Array
    theta: float | Array
    m: Array
    g: Array
    groups: Indices | None = None
    weights: Array | None = None
    periods: Indices | None = None
    z: Array | None = None


def polynomial(degree: int) -> Pipeline:
    """Least squares on all monomials up to ``degree``; degree 3 is right for most g here.

    Parameters
    ----------
    degree : int
        The highest total power.
    """
    return make_pipeline(PolynomialFeatures(degree, include_bias=False), LinearRegression())


def exponential() -> Pipeline:
    """Least squares on exp(X), the right treatment model for :func:`make_paper`."""
    return make_pipeline(FunctionTransformer(np.exp), LinearRegression())


def _continuous(
    rng: np.random.Generator, x: Array, m: Array, g: Array, theta: float, noise: float | Array = 1.0
) -> Sample:
    t = m + rng.normal(size=len(x))
    return Sample(theta * t + g + noise * rng.normal(size=len(x)), t, x, theta, m, g)


def _bent_m(x: Array) -> Array:
    """A treatment mean that no polynomial fits exactly."""
    return np.abs(x[:, 0]) + np.sin(2 * x[:, 1]) + 0.5 * x[:, 2]


def _quadratic_g(x: Array) -> Array:
    return x[:, 0] ** 2 + x[:, 1] + 0.5 * x[:, 0] * x[:, 2]


def make_paper(n: int = 10_000, *, theta: float = 0.5, random_state: Seed = None) -> Sample:
    """Appendix H of Valentin et al.: a bimodal X, m = −exp(X) and g = −X + X² + X³.

    Parameters
    ----------
    n : int
        How many rows.
    theta : float
        The true effect.
    random_state : int or Generator, optional
        The seed.
    """
    rng = np.random.default_rng(random_state)
    x = rng.normal(np.where(np.arange(n) < n // 2, -2.0, 2.0))
    return _continuous(rng, x[:, None], -np.exp(x), -x + x**2 + x**3, theta)


def make_linear(n: int = 1000, *, theta: float = 0.5, random_state: Seed = None) -> Sample:
    """Ten controls, linear m and g, and an outcome with noise of standard deviation 3.

    Parameters
    ----------
    n : int
        How many rows.
    theta : float
        The true effect.
    random_state : int or Generator, optional
        The seed.
    """
    rng = np.random.default_rng(random_state)
    x = rng.normal(size=(n, 10))
    slopes = 1 / np.arange(1, 11)
    return _continuous(rng, x, x @ slopes, x @ (slopes + slopes[::-1]), theta, noise=3.0)


def make_smooth(n: int = 2000, *, theta: float = 0.5, random_state: Seed = None) -> Sample:
    """Five controls, a bent m, a quadratic g, and noise that grows with the first control.

    Parameters
    ----------
    n : int
        How many rows.
    theta : float
        The true effect.
    random_state : int or Generator, optional
        The seed.
    """
    rng = np.random.default_rng(random_state)
    x = rng.normal(size=(n, 5))
    return _continuous(rng, x, _bent_m(x), _quadratic_g(x), theta, 0.5 + 0.5 * np.abs(x[:, 0]))


def make_steps(n: int = 2000, *, theta: float = 0.5, random_state: Seed = None) -> Sample:
    """Five controls; m and g are step functions with the same thresholds.

    Parameters
    ----------
    n : int
        How many rows.
    theta : float
        The true effect.
    random_state : int or Generator, optional
        The seed.
    """
    rng = np.random.default_rng(random_state)
    x = rng.uniform(-2, 2, size=(n, 5))
    steps = np.column_stack([x[:, 0] > 0.3, x[:, 1] > -0.8, (x[:, 2] > 0) & (x[:, 3] < 0.9)])
    return _continuous(rng, x, steps @ [2.0, -1.5, 2.0], steps @ [3.0, -2.0, 2.5], theta)


def make_sparse(
    n: int = 500, *, controls: int = 100, theta: float = 0.5, random_state: Seed = None
) -> Sample:
    """A g that is linear in five controls, and an m that is linear in all of them.

    Parameters
    ----------
    n : int
        How many rows.
    controls : int
        How many controls.
    theta : float
        The true effect.
    random_state : int or Generator, optional
        The seed.
    """
    rng = np.random.default_rng(random_state)
    x = rng.normal(size=(n, controls))
    m = 2 * x.sum(axis=1) / np.sqrt(controls)
    return _continuous(rng, x, m, x[:, :5].sum(axis=1), theta)


def make_binary(n: int = 2000, *, theta: float = 0.5, random_state: Seed = None) -> Sample:
    """A binary treatment whose log odds are bent, and a quadratic g.

    Parameters
    ----------
    n : int
        How many rows.
    theta : float
        The true effect.
    random_state : int or Generator, optional
        The seed.
    """
    rng = np.random.default_rng(random_state)
    x = rng.normal(size=(n, 3))
    m, g = expit(_bent_m(x) - 0.8), _quadratic_g(x)
    t = rng.binomial(1, m).astype(float)
    return Sample(theta * t + g + rng.normal(size=n), t, x, theta, m, g)


def make_clustered(
    clusters: int = 50, size: int = 40, *, theta: float = 0.5, random_state: Seed = None
) -> Sample:
    """A bent m and a quadratic g. Half the variance of X, U and V is shared within a cluster.

    Parameters
    ----------
    clusters : int
        How many clusters.
    size : int
        The rows in each.
    theta : float
        The true effect.
    random_state : int or Generator, optional
        The seed.
    """
    rng = np.random.default_rng(random_state)
    groups = np.repeat(np.arange(clusters), size)
    draws = (rng.normal(size=(clusters, 5))[groups] + rng.normal(size=(len(groups), 5))) / 2**0.5
    x = draws[:, :3]
    m, g = _bent_m(x), _quadratic_g(x)
    t = m + draws[:, 3]
    return Sample(theta * t + g + draws[:, 4], t, x, theta, m, g, groups=groups)


def make_weighted(n: int = 2000, *, theta: float = 0.5, random_state: Seed = None) -> Sample:
    """A bent m and a quadratic g, with log-normal weights that depend on a control.

    Parameters
    ----------
    n : int
        How many rows.
    theta : float
        The true effect.
    random_state : int or Generator, optional
        The seed.
    """
    rng = np.random.default_rng(random_state)
    x = rng.normal(size=(n, 3))
    s = _continuous(rng, x, _bent_m(x), _quadratic_g(x), theta)
    weights = np.exp(0.5 * x[:, 1] + 0.7 * rng.normal(size=n))
    return Sample(s.y, s.t, x, theta, s.m, s.g, weights=weights)


def make_varying(n: int = 2000, *, random_state: Seed = None) -> Sample:
    """A bent m and a quadratic g, with the effect 0.5 + 0.4·X₀ − 0.3·X₁.

    Parameters
    ----------
    n : int
        How many rows.
    random_state : int or Generator, optional
        The seed.
    """
    rng = np.random.default_rng(random_state)
    x = rng.normal(size=(n, 3))
    s = _continuous(rng, x, _bent_m(x), _quadratic_g(x), 0.0)
    theta = np.array([0.5, 0.4, -0.3])
    return Sample(s.y + (theta[0] + x[:, :2] @ theta[1:]) * s.t, s.t, x, theta, s.m, s.g)


def make_instrumented(
    n: int = 2000,
    *,
    strength: float = 1.0,
    instruments: int = 1,
    clusters: int | None = None,
    random_state: Seed = None,
) -> Sample:
    """An effect of 0.5 of a confounded treatment, which the instruments ``z`` move by ``strength``.

    g and ``m``, which is E[Z|X], are quadratic in three controls. With ``clusters``, their rows
    share part of every noise.

    Parameters
    ----------
    n : int
        How many rows.
    strength : float
        The treatment's slope on the instruments' mean.
    instruments : int
        How many.
    clusters : int, optional
        How many clusters.
    random_state : int or Generator, optional
        The seed.
    """
    rng = np.random.default_rng(random_state)
    groups = None if clusters is None else np.arange(n) % clusters
    x, noise = rng.normal(size=(n, 3)), rng.normal(size=(n, instruments + 2))
    if clusters is not None:
        noise = 0.8 * noise + 0.6 * rng.normal(size=(clusters, instruments + 2))[groups]
    m = x[:, :1] + x[:, np.arange(1, instruments + 1) % 3] ** 2
    z, g = m + noise[:, 2:], x[:, 0] + 1.5 * x[:, 1] ** 2 + x[:, 0] * x[:, 2]
    t = (
        strength * z.mean(axis=1)
        + np.sin(2 * x[:, 1])
        + x[:, 2]
        + 0.8 * noise[:, 0]
        + 0.6 * noise[:, 1]
    )
    return Sample(0.5 * t + g + noise[:, 0], t, x, 0.5, m, g, groups=groups, z=z)


def make_programme(
    n: int = 2000, *, clusters: int | None = None, random_state: Seed = None
) -> Sample:
    """A yes-or-no treatment whose log odds and outcomes are quadratic in three controls.

    ``theta`` holds each row's effect, 2 + X₀ + X₁², and ``g`` its mean outcome untreated. With
    ``clusters``, their rows share part of X₀, of the outcome's noise and of the draw for treatment.

    Parameters
    ----------
    n : int
        How many rows.
    clusters : int, optional
        How many clusters.
    random_state : int or Generator, optional
        The seed.
    """
    rng = np.random.default_rng(random_state)
    groups = None if clusters is None else np.arange(n) % clusters
    draws = rng.normal(size=(n, 5))
    if clusters is not None:
        draws[:, :3] = 0.8 * draws[:, :3] + 0.6 * rng.normal(size=(clusters, 3))[groups]
    chance, noise, x = ndtr(draws[:, 0]), draws[:, 1], 3**0.5 * (2 * ndtr(draws[:, 2:]) - 1)
    m = expit(0.7 * x[:, 0] + 0.6 * x[:, 1] ** 2 - 1)
    t, effect = 1.0 * (chance < m), 2 + x[:, 0] + x[:, 1] ** 2
    g = x[:, 0] + 1.5 * x[:, 1] ** 2 + x[:, 0] * x[:, 2]
    return Sample(g + effect * t + noise, t, x, effect, m, g, groups=groups)


def curved_response(t: Array | float, x: Array) -> Array:
    """The mean outcome of :func:`make_curved` at dose t: a parabola whose shape depends on X₂.

    Parameters
    ----------
    t : (n,) or float
        The dose.
    x : (n, controls)
        The controls.
    """
    level = x[:, 2] - 5
    return np.sin(x[:, 0]) + 0.5 * x[:, 1] + (0.3 + 0.1 * level) * t - (0.2 + 0.04 * level) * t**2


def make_curved(n: int = 5000, *, random_state: Seed = None) -> Sample:
    """A quadratic response whose shape depends on a control with the levels 1 to 9.

    No single number describes the effect, so ``theta`` is the mean slope at the observed doses.

    Parameters
    ----------
    n : int
        How many rows.
    random_state : int or Generator, optional
        The seed.
    """
    rng = np.random.default_rng(random_state)
    x = np.column_stack([rng.normal(size=(n, 2)), rng.integers(1, 10, size=n)])
    m = np.tanh(x[:, 0]) + 0.5 * x[:, 1]
    t = m + 1.5 * rng.normal(size=n)
    y = curved_response(t, x) + rng.normal(size=n)
    return Sample(y, t, x, 0.3, m, curved_response(0.0, x))


def make_two_treatments(n: int = 2000, *, random_state: Seed = None) -> Sample:
    """A binary treatment, and a continuous one that depends on it, with effects 1 and 0.5.

    Parameters
    ----------
    n : int
        How many rows.
    random_state : int or Generator, optional
        The seed.
    """
    rng = np.random.default_rng(random_state)
    x = rng.normal(size=(n, 3))
    propensity, g = expit(np.abs(x[:, 0]) - 0.8 + x[:, 2]), _quadratic_g(x)
    binary = rng.binomial(1, propensity)
    t = np.column_stack([binary, _bent_m(x) + binary + rng.normal(size=n)])
    theta = np.array([1.0, 0.5])
    m = np.column_stack([propensity, _bent_m(x) + propensity])
    return Sample(t @ theta + g + rng.normal(size=n), t, x, theta, m, g)


def make_levels(n: int = 2000, *, random_state: Seed = None) -> Sample:
    """A treatment with the levels 0, 1 and 2, whose effects against level 0 are 0.5 and 1.5.

    Parameters
    ----------
    n : int
        How many rows.
    random_state : int or Generator, optional
        The seed.
    """
    rng = np.random.default_rng(random_state)
    x = rng.normal(size=(n, 3))
    odds = np.column_stack([np.zeros(n), _bent_m(x) - 0.8, np.abs(x[:, 0]) - 0.8 - x[:, 1]])
    t = np.argmax(odds + rng.gumbel(size=(n, 3)), axis=1)
    theta, g = np.array([0.5, 1.5]), _quadratic_g(x)
    y = np.concatenate([[0.0], theta])[t] + g + rng.normal(size=n)
    return Sample(y, t.astype(float), x, theta, softmax(odds, axis=1)[:, 1:], g)


def make_panel(
    units: int = 200,
    periods: int = 6,
    *,
    between: float = 0.5,
    persistence: float = 0.0,
    missing: float = 0.0,
    random_state: Seed = None,
) -> Sample:
    """A panel with an effect of 1, a quadratic m and g, and unit effects that depend on X.

    ``groups`` holds the unit and ``periods`` the period. ``m`` and ``g`` leave their effects out.

    Parameters
    ----------
    units, periods : int
        How many of each.
    random_state : int or Generator, optional
        The seed.
    between : float
        The share of each control's variance that lies between units.
    persistence : float
        The correlation of either equation's noise from one period to the next.
    missing : float
        The share of rows that are left out, beyond each unit's first two.
    """
    rng = np.random.default_rng(random_state)
    usual = rng.normal(size=(units, 1, 3))
    x = np.sqrt(between) * usual + np.sqrt(1 - between) * rng.normal(size=(units, periods, 3))
    noise = rng.normal(size=(2, units, periods))
    for k in range(1, periods):
        noise[..., k] = (
            persistence * noise[..., k - 1] + np.sqrt(1 - persistence**2) * noise[..., k]
        )
    own = (usual[..., 0] + usual[..., 1] ** 2) + rng.normal(size=(units, 1))
    shared = rng.normal(size=(2, 1, periods))
    m = 0.7 * x[..., 0] ** 2 + 0.5 * x[..., 1] * x[..., 2] + 0.5 * x[..., 0]
    g = x[..., 0] ** 2 + 0.5 * x[..., 1] * x[..., 2] + x[..., 1]
    t = m + own + shared[0] + noise[0]
    y = t + g + 2 * own + rng.normal(size=(units, 1)) + shared[1] + noise[1]
    kept = (rng.random((units, periods)) >= missing) | (np.arange(periods) < 2)
    unit, period = np.nonzero(kept)
    return Sample(y[kept], t[kept], x[kept], 1.0, m[kept], g[kept], unit, periods=period)
