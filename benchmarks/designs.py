"""The named designs of the accuracy benchmark. Each maps a seed to a sample."""

import numpy as np
from doubleml.plm.datasets import make_plr_CCDDHNR2018, make_plr_turrell2018
from scipy.special import expit

from augmented_dml import datasets
from augmented_dml.datasets import Sample

THETA = 0.5


def sample(rng, x, m, g, *, binary=False, noise=1.0) -> Sample:
    t = rng.binomial(1, m).astype(float) if binary else m + rng.normal(size=len(x))
    return Sample(THETA * t + g + noise * rng.normal(size=len(x)), t, x, THETA, m, g)


def from_doubleml(generator, seed: int, **settings) -> Sample:
    np.random.seed(seed)
    x, y, t = generator(return_type="array", **settings)
    return Sample(y, t, x, THETA, m=None, g=None)


def steps_on_smooth(seed: int) -> Sample:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(1500, 5))
    jumps = 2.0 * (x[:, 0] > 0.5) - 1.5 * (x[:, 1] > -0.3) * (x[:, 2] > 0)
    smooth = 2 * np.sin(x[:, 0]) + x[:, 3] ** 2 + 2 * x[:, 4]
    return sample(rng, x, jumps + smooth, 1.5 * jumps + smooth + x[:, 1] * x[:, 3])


def checkerboard(seed: int) -> Sample:
    """Hostile to splines: no main effects, only jumps in three-way cells."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, size=(2000, 6))
    cells = np.sign(x[:, 0] - 0.2) * np.sign(x[:, 1] + 0.1)
    corner = (x[:, 2] > 0) * (x[:, 3] > -0.4) * (x[:, 4] < 0.5)
    return sample(rng, x, cells + 2 * corner, 1.5 * cells + 2 * corner)


def oblique(seed: int) -> Sample:
    """Hostile to trees: waves along directions that mix all the controls."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(1500, 8))
    first, second = x.sum(axis=1) / 8**0.5, x @ np.resize([1, -1], 8) / 8**0.5
    m = 2 * np.sin(1.5 * first) + second
    return sample(rng, x, m, 2 * np.sin(1.5 * first) + second**2)


def friedman(seed: int) -> Sample:
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(1000, 10))
    wave, bowl = np.sin(np.pi * x[:, 0] * x[:, 1]), (x[:, 2] - 0.5) ** 2
    g = 10 * wave + 20 * bowl + 10 * x[:, 3] + 5 * x[:, 4]
    return sample(rng, x, 3 * wave + 6 * bowl + x[:, 3], g / 2)


def heavy_tails(seed: int) -> Sample:
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.lognormal(size=(1500, 2)), rng.standard_t(3, size=(1500, 3))])
    m = np.log(x[:, 0]) + 0.5 * x[:, 1] + np.tanh(x[:, 2])
    g = 2 * np.sqrt(x[:, 0]) + x[:, 1] + np.abs(x[:, 2]) + x[:, 3]
    return sample(rng, x, m, g, noise=np.sqrt(3 / rng.chisquare(5, size=1500)))


def wide(seed: int) -> Sample:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(200, 250))
    for j in range(1, 250):
        x[:, j] = 0.5 * x[:, j - 1] + 0.75**0.5 * x[:, j]
    slopes = 1 / np.arange(1, 251) ** 2
    return sample(rng, x, x @ slopes, 2 * x @ slopes)


def dummies(seed: int) -> Sample:
    """A binary treatment, and mostly binary controls that interact."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.binomial(1, 0.4, size=(2000, 8)), rng.normal(size=(2000, 2))])
    index = 2 * x[:, 0] * x[:, 1] - 1.5 * x[:, 2] * (1 - x[:, 3]) + x[:, 4] * x[:, 8]
    return sample(rng, x, expit(index), 1.5 * index + x[:, 9] + x[:, 5], binary=True)


def earnings(seed: int) -> Sample:
    """A binary programme whose take-up and pay follow age, schooling and past pay."""
    rng = np.random.default_rng(seed)
    age, school = rng.integers(18, 65, 1500), rng.integers(8, 19, 1500)
    past = rng.binomial(1, 0.7, 1500) * rng.lognormal(0.1 * school - 1, 0.6)
    x = np.column_stack([age, school, past, rng.binomial(1, 0.5, (1500, 3))]).astype(float)
    m = expit(1.5 * (past == 0) - 0.04 * (age - 30) - 0.8 * (school > 12) + 0.5 * x[:, 3])
    g = 2 * np.log1p(past) - ((age - 48) / 18) ** 2 + 0.8 * (school >= 16) + 0.05 * school * x[:, 4]
    return sample(rng, x, m, g, binary=True)


def network(seed: int) -> Sample:
    """m and g share the hidden layer of a small random network."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    x = rng.normal(size=(1500, 10))
    hidden = np.maximum(x @ fixed.normal(size=(10, 6)) / 10**0.5 + fixed.normal(size=6) / 2, 0)
    return sample(rng, x, hidden @ np.linspace(0.5, 1.5, 6), hidden @ np.linspace(1.5, -0.2, 6))


def seasons(seed: int) -> Sample:
    """A cycle that repeats four times along one control, on a trend."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.uniform(0, 4, 1500), rng.normal(size=(1500, 4))])
    cycle = np.sin(2 * np.pi * x[:, 0])
    return sample(rng, x, cycle + 0.3 * x[:, 0] + x[:, 1], 1.5 * cycle + x[:, 1] + x[:, 2])


def rings(seed: int) -> Sample:
    """Distance from a centre, and the larger of two controls."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(1500, 6))
    radius, larger = np.hypot(x[:, 0], x[:, 1]), np.maximum(x[:, 2], x[:, 3])
    return sample(rng, x, np.cos(2 * radius) + larger, 1.0 * (radius < 1) + 1.5 * larger)


def bumps(seed: int) -> Sample:
    """Twelve Gaussian bumps in three of six controls, shared by m and g."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed + 1)
    x = rng.uniform(-2, 2, size=(1500, 6))
    distances = ((x[:, None, :3] - fixed.uniform(-1.5, 1.5, size=(12, 3))) ** 2).sum(axis=2)
    surface = np.exp(-distances / (2 * 0.6**2)) @ np.resize([2.4, -2.4], 12)
    return sample(rng, x, surface, 1.5 * surface)


DESIGNS = {
    "CCDDHNR2018": lambda seed: from_doubleml(make_plr_CCDDHNR2018, seed, n_obs=500, dim_x=20),
    "Turrell2018": lambda seed: from_doubleml(make_plr_turrell2018, seed, n_obs=1000, dim_x=20),
    "paper": lambda seed: datasets.make_paper(2000, random_state=seed),
    "linear, noisy": lambda seed: datasets.make_linear(1000, random_state=seed),
    "smooth": lambda seed: datasets.make_smooth(1500, random_state=seed),
    "steps": lambda seed: datasets.make_steps(2000, random_state=seed),
    "steps on smooth": steps_on_smooth,
    "checkerboard": checkerboard,
    "oblique waves": oblique,
    "Friedman": friedman,
    "heavy tails": heavy_tails,
    "250 controls, 200 rows": wide,
    "binary, dummies": dummies,
    "earnings": earnings,
    "random network": network,
    "seasons": seasons,
    "rings": rings,
    "bumps": bumps,
}
