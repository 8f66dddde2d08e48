"""The library's learner for steps, kinks, heavy tails, their products and their sums."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, Literal

import numpy as np
from scipy import linalg
from scipy.special import expit

from augmented_dml._core.data import Array
from augmented_dml._nuisance.library.base import LibraryRegressor
from augmented_dml._nuisance.sampling import sample_rows

# Terms are chosen on at most this many rows; coefficients and thresholds use all.
_SEARCH_ROWS = 6000
_MAX_TERMS = 50
_MAX_PARENTS = 16
_MAX_FACTORS = 3
# Past the training range, by more than this share of it, a control is held constant.
_EXTRAPOLATION = 0.25
# On a heavy-tailed control, a steeper exponential is a spike at the largest row.
_MAX_EXPONENT = 7.0
# A term that lives on fewer effective rows than this fits outliers.
_MIN_SUPPORT = 3.0


@dataclass(frozen=True)
class _Factor:
    """A function of one control."""

    column: int
    shape: Literal["power", "exp", "log", "hinge", "sigmoid", "step"]
    at: float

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
        return (v > self.at).astype(float)


_Term = tuple[_Factor, ...]


def _evaluate(terms: list[_Term], x: Array) -> Array:
    columns = np.ones((len(x), len(terms)), order="F")
    for j, term in enumerate(terms):
        for factor in term:
            columns[:, j] *= factor(x)
    return columns


def _dictionary(x: Array) -> list[_Term]:
    """Each control's shapes, and the products of two controls."""
    terms: list[_Term] = []
    for j, values in enumerate(x.T):
        terms.append((_Factor(j, "power", 1),))
        levels = np.unique(values)
        if len(levels) <= 2:
            continue
        cuts = np.unique(np.quantile(values, np.arange(1, 10) / 10, method="lower"))
        cuts = levels[:-1] if len(levels) <= 13 else cuts[cuts < levels[-1]]
        bends = np.unique(np.quantile(values, [0.1, 0.3, 0.5, 0.7, 0.9]))
        factors = [_Factor(j, "power", 2), _Factor(j, "power", 3)]
        rates = (rate for rate in (-2, -1, 1, 2) if (rate * values).max() < _MAX_EXPONENT)
        factors += [_Factor(j, "exp", rate) for rate in rates]
        factors += [_Factor(j, "log", levels[0])]
        factors += [_Factor(j, shape, at) for shape in ("hinge", "sigmoid") for at in bends]
        factors += [_Factor(j, "step", at) for at in cuts]
        terms += [(factor,) for factor in factors]
    pairs = combinations(range(x.shape[1]), 2)
    return terms + [(_Factor(i, "power", 1), _Factor(j, "power", 1)) for i, j in pairs]


def _sharpened(term: _Term, x: Array, root: Array, target: Array, coef: float) -> _Term:
    """The term with each step moved to where coef·√w·term best fits ``target``."""
    for position, factor in enumerate(term):
        if factor.shape != "step":
            continue
        others = term[:position] + term[position + 1 :]
        height = coef * root * _evaluate([others], x)[:, 0]
        order = np.argsort(-x[:, factor.column])
        values = x[order, factor.column]
        gains = np.cumsum((height * (2 * target - height))[order])[:-1]
        gains[values[:-1] == values[1:]] = -np.inf
        best = np.argmax(gains)
        moved = replace(factor, at=(values[best] + values[best + 1]) / 2)
        term = (*term[:position], moved, *term[position + 1 :])
    return term


class _Search:
    """Exact forward selection among products of a parent and a dictionary term.

    For every candidate it tracks the product with the residual and the squared length outside
    the chosen terms' span, whose ratio gives the candidate's gain.
    """

    def __init__(self, x: Array, y: Array, root: Array) -> None:
        self.x, self.root = x, root
        self.entries = _dictionary(x)
        self.table = _evaluate(self.entries, x)
        self.squares = self.table**2
        self.terms: list[_Term] = [()]
        self.span = (root / np.linalg.norm(root))[:, None]
        self.residual = y * root - self.span @ (self.span.T @ (y * root))
        self.parents: list[_Term] = []
        self.parent_columns = np.empty((len(y), 0))
        self.along, self.outside, self.floor = np.empty((3, 0, len(self.entries)))
        self._add_parent(())

    def _add_parent(self, parent: _Term) -> None:
        if parent in self.parents or len(self.parents) == _MAX_PARENTS:
            return
        column = self.root * _evaluate([parent], self.x)[:, 0]
        products = (np.column_stack([self.residual, self.span]) * column[:, None]).T @ self.table
        length = column**2 @ self.squares
        too_long = [len(parent) + len(entry) > _MAX_FACTORS for entry in self.entries]
        self.parents.append(parent)
        self.parent_columns = np.column_stack([self.parent_columns, column])
        self.along = np.vstack([self.along, products[0]])
        self.outside = np.vstack([self.outside, length - (products[1:] ** 2).sum(axis=0)])
        self.floor = np.vstack([self.floor, np.where(too_long, np.inf, 1e-9 * length + 1e-12)])

    def price(self, interaction: bool) -> float:
        """What a term must gain, in noise variances: about the best gain of pure noise."""
        return 2 * np.log(len(self.entries) * (_MAX_PARENTS if interaction else 1)) - 2

    def step(self) -> bool:
        """Add the best candidate, or say that none is worth its price."""
        freedom = len(self.residual) - len(self.terms)
        noise = self.residual @ self.residual / max(freedom, 1)
        if freedom < 0.75 * len(self.residual) or noise < 1e-16:
            return False
        for _ in range(_MAX_TERMS):
            usable = self.outside > self.floor
            gains = np.where(usable, self.along**2 / np.where(usable, self.outside, 1), 0) / noise
            # Half price lets the search pass through a weak term; pruning charges in full.
            gains[0] -= 0.7 * self.price(False)
            gains[1:] -= 0.85 * self.price(True)
            parent, entry = np.unravel_index(np.argmax(gains), gains.shape)
            if gains[parent, entry] <= 0:
                return False
            coef = self.along[parent, entry] / self.outside[parent, entry]
            if self._accept(self.parents[parent] + self.entries[entry], coef):
                return True
            self.floor[parent, entry] = np.inf
        return False

    def _accept(self, term: _Term, coef: float) -> bool:
        column = self.root * _evaluate([term], self.x)[:, 0]
        target = self.residual + coef * (self.span @ (self.span.T @ column))
        term = _sharpened(term, self.x, self.root, target, coef)
        column = self.root * _evaluate([term], self.x)[:, 0]
        new = column - self.span @ (self.span.T @ column)
        new -= self.span @ (self.span.T @ new)
        if new @ new <= 1e-10 * (column @ column):
            return False
        new /= np.linalg.norm(new)
        gain = new @ self.residual
        noise = self.residual @ self.residual / len(new)
        if 1 / np.sum(new**4) < _MIN_SUPPORT and gain**2 < 10 * self.price(True) * noise:
            return False
        overlap = (self.parent_columns * new[:, None]).T @ self.table
        self.along -= gain * overlap
        self.outside -= overlap**2
        self.residual = self.residual - gain * new
        self.span = np.column_stack([self.span, new])
        self.terms.append(term)
        for parent in (term, *((factor,) for factor in term)):
            if len(parent) < _MAX_FACTORS:
                self._add_parent(parent)
        return True


class Stepwise(LibraryRegressor):
    """Least squares on a few terms, chosen forwards and pruned backwards.

    A term is a product of up to three shapes of single controls: a power, an exponential, a
    logarithm, a hinge, a sigmoid or a step. Nothing is shrunk, and a step sits at its
    least-squares threshold, so a surface made of such terms is fitted almost without bias.
    """

    max_controls = 20

    def _fit(self, x: Array, y: Array, w: Array, rng: np.random.RandomState, groups: Any) -> None:
        margin = _EXTRAPOLATION * np.ptp(x, axis=0)
        self.bounds_ = x.min(axis=0) - margin, x.max(axis=0) + margin
        x, root = np.asfortranarray(x), np.sqrt(w)
        rows = sample_rows(len(y), _SEARCH_ROWS, rng, groups)
        xs = np.asfortranarray(x[rows])
        search = _Search(xs, y[rows], root[rows])
        while len(search.terms) < _MAX_TERMS and search.step():
            pass
        self.terms_ = search.terms
        self._polish(xs, y[rows], root[rows], search.price(False))
        self._polish(x, y, root, search.price(False))

    def _predict(self, x: Array) -> Array:
        return _evaluate(self.terms_, x.clip(*self.bounds_)) @ self.coef_

    def _polish(self, x: Array, y: Array, root: Array, price: float) -> None:
        """Move each step given all other terms, then drop the terms that no longer pay."""
        columns, target = _evaluate(self.terms_, x) * root[:, None], y * root
        coef = _prune(columns, target, price=0.0)
        residual = target - columns @ coef
        for j, term in enumerate(self.terms_):
            if coef[j] and any(factor.shape == "step" for factor in term):
                residual += coef[j] * columns[:, j]
                self.terms_[j] = _sharpened(term, x, root, residual, coef[j])
                columns[:, j] = root * _evaluate([self.terms_[j]], x)[:, 0]
                residual -= coef[j] * columns[:, j]
        coef = _prune(columns, target, price)
        kept = np.union1d([0], np.flatnonzero(coef))
        self.terms_, self.coef_ = [self.terms_[j] for j in kept], coef[kept]


def _prune(columns: Array, target: Array, price: float) -> Array:
    """Least squares after backward elimination; a dropped column's coefficient is 0."""
    gram = columns.T @ columns
    scale = np.sqrt(np.diag(gram)).clip(min=1e-150)
    gram = gram / np.outer(scale, scale) + 1e-12 * np.eye(len(scale))
    with_target = columns.T @ target / scale
    kept = np.arange(len(scale))
    while True:
        inverse = linalg.pinvh(gram[np.ix_(kept, kept)], atol=0, rtol=1e-15, check_finite=False)
        coef = inverse @ with_target[kept]
        noise = max(target @ target - coef @ with_target[kept], 0) / max(len(target) - len(kept), 1)
        worth = coef[1:] ** 2 / np.diag(inverse)[1:]
        if not len(worth) or worth.min() >= price * noise:
            break
        kept = np.delete(kept, 1 + np.argmin(worth))
    full = np.zeros(len(scale))
    full[kept] = coef / scale[kept]
    return full
