"""A generator of designs. A seed fixes the rows, the controls, both surfaces and the noise."""

import numpy as np
from scipy.special import expit, ndtr, ndtri
from scipy.stats import rankdata

from augmented_dml.datasets import Sample

THETA = 0.5
MARGINS = {
    "normal": (0.35, lambda v: v),
    "uniform": (0.30, ndtr),
    "skewed": (0.12, np.exp),
    "long-tailed": (0.08, lambda v: np.sinh(1.2 * v)),
    "binary": (0.10, lambda v: 1.0 * (v > 0.3)),
    "count": (0.05, lambda v: np.round(2 * v).clip(-4, 4)),
}


def standard(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


def some(rng, u, least, most):
    """Some random columns."""
    count = min(rng.integers(least, most + 1), u.shape[1])
    return u[:, rng.choice(u.shape[1], count, replace=False)]


def along(rng, u):
    """The controls along a random direction."""
    return standard(u @ rng.normal(size=u.shape[1]))


def smooth(rng, u):
    a, b = some(rng, u, 2, 2).T
    shapes = a**2, a * b, np.tanh(2 * a) * b, np.exp(a / 2), np.sin(a + b**2 / 2), np.hypot(a, b)
    return shapes[rng.integers(len(shapes))]


def jumping(rng, u):
    chosen = some(rng, u, 1, 3)
    sides = rng.choice([-1, 1], chosen.shape[1]) * chosen > rng.uniform(-0.7, 0.3, chosen.shape[1])
    return 1.0 * (sides.all(axis=1) if rng.random() < 0.7 else sides[:, :2].sum(axis=1) % 2)


def oblique(rng, u):
    v = along(rng, some(rng, u, 2, 6)) + rng.uniform(-0.5, 0.5)
    shapes = np.abs(v), np.tanh(3 * v), np.sin(2 * v), v.clip(min=0), np.exp(-(v**2))
    return shapes[rng.integers(len(shapes))]


def local(rng, u):
    chosen = some(rng, u, 2, 3)
    centres = chosen[rng.choice(len(u), rng.integers(1, 9))]
    distances = ((chosen[:, None] - centres) ** 2).sum(axis=2) / rng.uniform(0.5, 1.0) ** 2
    return np.exp(-distances / 2) @ rng.normal(size=len(centres))


def periodic(rng, u):
    a, b = some(rng, u, 2, 2).T
    phase = rng.uniform(0, 2 * np.pi)
    if rng.random() < 0.6:
        return np.sin(rng.uniform(2, 6) * a + phase)
    return np.sin(rng.uniform(1, 2.5) * a + phase) * np.cos(rng.uniform(1, 2.5) * b)


def heavy_tailed(rng, u):
    a, b = some(rng, u, 2, 2).T
    shapes = np.exp(a), np.sinh(1.2 * a), np.exp(0.7 * a) * (b > 0), np.abs(a) ** 3
    return shapes[rng.integers(len(shapes))]


KINDS = smooth, jumping, oblique, local, periodic, heavy_tailed


def random_design(seed: int, rows: int | None = None) -> Sample:
    """300 to 5,000 rows and 3 to 20 controls. m and g weight a line and one to four other parts.

    Most parts are in both surfaces, with the same sign, so that errors in them add up to a bias.
    """
    rng = np.random.default_rng([seed, 2027])
    n = round(np.exp(rng.uniform(np.log(300), np.log(5000))))
    n = rows or n
    p, shared = rng.choice([3, 4, 5, 6, 8, 10, 15, 20]), rng.uniform(0, 0.4)
    latent = shared**0.5 * rng.normal(size=(n, 1)) + (1 - shared) ** 0.5 * rng.normal(size=(n, p))
    margins = rng.choice([*MARGINS], p, p=[chance for chance, _ in MARGINS.values()])
    margins[:2] = rng.choice(["normal", "uniform"], 2)
    x = np.column_stack([MARGINS[name][1](v) for name, v in zip(margins, latent.T, strict=True)])
    # As with log income, a surface follows a tailed control on its normal scale.
    u = standard(np.where(np.isin(margins, ["skewed", "long-tailed"]), latent, x))

    parts = [along(rng, some(rng, u, 1, p))]
    parts += [KINDS[k](rng, u) for k in rng.integers(len(KINDS), size=rng.integers(1, 5))]
    parts = standard(np.column_stack([part for part in parts if np.ptp(part) > 0]))
    count = parts.shape[1]
    of_m, of_g = rng.uniform(0.3, [[1.0], [1.5]], (2, count)) * (rng.random((2, count)) < 0.9)
    m, g = parts @ of_m, parts @ (of_g * np.where(rng.random(count) < 0.8, 1, -1))

    if rng.random() < 0.4:
        m = expit(rng.uniform(-1, 0.5) + m.clip(-4, 4) * rng.uniform(0.6, 1.0))
        t = rng.binomial(1, m).astype(float)
    else:
        t = m + rng.normal(size=n)
    uneven = rng.normal(size=n) * (0.5 + ndtr(u[:, 0]))
    noises = rng.normal(size=n), rng.standard_t(5, size=n) * 0.6**0.5, uneven
    y = THETA * t + g + noises[rng.choice(3, p=[0.6, 0.2, 0.2])]
    return Sample(y, t, x[:, rng.permutation(p)], THETA, m, g)


def random_programme(seed: int, rows: int | None = None) -> Sample:
    """The same controls, g and noise, with a yes-or-no treatment whose effect may vary.

    The effect's deviation is 0, 0.3 or 1, against a noise of 1. It follows g, the chance of
    treatment and a part of its own.
    """
    design, rng = random_design(seed, rows), np.random.default_rng([seed, 1])
    x, e = design.x, design.m
    if len(np.unique(design.t)) > 2:
        e = expit(rng.uniform(-1, 0.5) + design.m.clip(-4, 4) * rng.uniform(0.6, 1.0))
    u = standard(ndtri(rankdata(x, axis=0) / (len(x) + 1)))
    parts = [
        part for part in (design.g, e, KINDS[rng.integers(len(KINDS))](rng, u)) if np.ptp(part)
    ]
    shape = standard(standard(np.column_stack(parts)) @ rng.normal(size=len(parts)))
    effect, t = THETA + rng.choice([0, 0.3, 1]) * shape, rng.binomial(1, e).astype(float)
    return Sample(design.y - THETA * design.t + effect * t, t, x, effect, e, design.g)
