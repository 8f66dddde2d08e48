"""Products of steps, kinks, powers and other shapes of single controls."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from operator import mul
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import expit

from augmented_dml._core.data import Array, Indices

# On a heavy-tailed control, a steeper exponential is a spike at the largest row.
_MAX_EXPONENT = 7.0
# Two steps with less than this share of the rows between them may be one.
_NEARBY = 0.05
# A threshold may be in doubt by this many rows on either side.
_DOUBT = 20


@dataclass(frozen=True)
class Factor:
    """A function of one control. A step climbs over ``width``, as far as its place is in doubt."""

    column: int
    shape: Literal["power", "exp", "log", "hinge", "sigmoid", "step"]
    at: float
    width: float = 0.0

    def __call__(self, x: Array) -> Array:
        v = x[:, self.column]
        if self.shape == "power":
            return v if self.at == 1 else v * v if self.at == 2 else v * v * v
        if self.shape == "exp":
            return np.exp((self.at * v).clip(max=2 * _MAX_EXPONENT))
        if self.shape == "log":
            return np.log((v - self.at).clip(min=0) + 0.02)
        if self.shape == "hinge":
            return (v - self.at).clip(min=0)
        if self.shape == "sigmoid":
            return expit(2.5 * (v - self.at))
        if self.width:
            return ((v - self.at) / self.width + 0.5).clip(0, 1)
        return (v > self.at).astype(float)


Term = tuple[Factor, ...]


@dataclass(frozen=True, eq=False)
class Terms:
    """A block of terms in some ``columns``."""

    terms: list[Term]
    columns: Indices

    @property
    def jumps(self) -> bool:
        """Whether any term has a step."""
        return bool(steps(self.terms))

    def __call__(self, x: Array) -> Array:
        return evaluate(self.terms, x[:, self.columns])


def evaluate(terms: list[Term], x: Array, dtype: DTypeLike = float) -> Array:
    """A column for each term."""
    columns = np.empty((len(x), len(terms)), dtype, order="F")
    for j, term in enumerate(terms):
        columns[:, j] = reduce(mul, (factor(x) for factor in term)) if term else 1
    return columns


def dictionary(x: Array) -> list[Term]:
    """Each control's shapes, and the products of two controls."""
    terms: list[Term] = []
    for j, values in enumerate(x.T):
        terms.append((Factor(j, "power", 1),))
        levels = np.unique(values)
        if len(levels) <= 2:
            continue
        cuts = np.unique(np.quantile(values, np.arange(1, 10) / 10, method="lower"))
        cuts = levels[:-1] if len(levels) <= 13 else cuts[cuts < levels[-1]]
        bends = np.unique(np.quantile(values, [0.1, 0.3, 0.5, 0.7, 0.9]))
        factors = [Factor(j, "power", 2), Factor(j, "power", 3)]
        rates = (rate for rate in (-2, -1, 1, 2) if (rate * values).max() < _MAX_EXPONENT)
        factors += [Factor(j, "exp", rate) for rate in rates]
        factors += [Factor(j, "log", levels[0])]
        factors += [Factor(j, shape, at) for shape in ("hinge", "sigmoid") for at in bends]
        factors += [Factor(j, "step", at) for at in cuts]
        terms += [(factor,) for factor in factors]
    pairs = combinations(range(x.shape[1]), 2)
    return terms + [(Factor(i, "power", 1), Factor(j, "power", 1)) for i, j in pairs]


def _moved(step: Factor, x: Array, height: Array, target: Array, noise: float) -> Factor:
    """The step with the mean and spread of its threshold, given that target ≈ height · step."""
    order = np.argsort(-x[:, step.column])
    values = x[order, step.column]
    gaps, middles = values[:-1] - values[1:], (values[:-1] + values[1:]) / 2
    gains = np.cumsum((height * (2 * target - height))[order])[:-1]
    gains[gaps == 0] = -np.inf
    best = np.argmax(gains)
    # A rival threshold far away is another step, not doubt about this one.
    near = slice(max(best - _DOUBT, 0), best + _DOUBT + 1)
    chances = gaps[near] * np.exp((gains[near] - gains[best]) / (2 * noise))
    if not chances.any():
        return step
    at = np.average(middles[near], weights=chances)
    squares = np.average(12 * (middles[near] - at) ** 2 + gaps[near] ** 2, weights=chances)
    return replace(step, at=float(at), width=float(np.sqrt(squares)))


def sharpened(terms: list[Term], x: Array, root: Array, target: Array, coef: Array) -> list[Term]:
    """The terms with each step moved, in all of them at once, to where they fit best."""
    residual = target - root * (evaluate(terms, x) @ coef)
    noise = float(np.mean(residual**2)) + 1e-12
    for step in steps(terms):
        holders = [step in term for term in terms]
        others = [tuple(f for f in term if f != step) for term in terms if step in term]
        height = root * (evaluate(others, x) @ coef[holders])
        residual += height * step(x)
        moved = _moved(step, x, height, residual, noise)
        residual -= height * moved(x)
        terms = [tuple(moved if f == step else f for f in term) for term in terms]
    return terms


def steps(terms: list[Term]) -> list[Factor]:
    """The distinct steps among the terms' factors."""
    return list(dict.fromkeys(f for term in terms for f in term if f.shape == "step"))


def merged(terms: list[Term], x: Array) -> list[Term]:
    """The terms with one step in the place of several that nearly coincide."""
    first: dict[Factor, Factor] = {}
    for step in steps(terms):
        alike = (f for f in first.values() if f.column == step.column)
        first[step] = next((f for f in alike if np.mean(abs(f(x) - step(x))) < _NEARBY), step)
    return [tuple(first.get(f, f) for f in term) for term in terms]


def with_their_parts(terms: list[Term]) -> list[Term]:
    """Also each product's sub-products, which a forward search passes over for worse stand-ins."""
    parts = (part for term in terms for size in (1, 2) for part in combinations(term, size))
    return list(dict.fromkeys([*terms, *parts]))
