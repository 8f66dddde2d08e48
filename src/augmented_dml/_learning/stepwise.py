"""Steps, kinks, heavy tails and their products, chosen forwards and pruned backwards.

A term is a product of up to three shapes of single controls, as in MARS (Friedman, 1991). A step
sits at its least-squares threshold, so a surface made of such terms is fitted almost without bias.
"""

import numpy as np
from scipy.linalg import lapack

from augmented_dml._core.data import Array
from augmented_dml._learning.noise import Noise
from augmented_dml._learning.screening import relevant
from augmented_dml._learning.terms import (
    Term,
    Terms,
    dictionary,
    evaluate,
    merged,
    sharpened,
    steps,
    with_their_parts,
)

_MAX_CONTROLS = 20
_MAX_TERMS = 50
_MAX_PARENTS = 24
# The best of thousands of terms takes up the noise of many rows, and then flatters the next.
_ROWS_PER_TERM = 25
_MAX_FACTORS = 3
# A term that lives on fewer effective rows than this fits outliers.
_MIN_SUPPORT = 3.0
# The share of a candidate's squared length that must lie outside the chosen terms' span.
_DISTINCT = 1e-5
# Terms whose worth differs by less than this share are equal, lest rounding choose between them.
_TIED = 1e-3


def choose_terms(x: Array, y: Array, w: Array) -> Terms:
    """The terms, beside a constant, that pay their price in explaining y."""
    columns = np.arange(x.shape[1])
    if len(columns) > _MAX_CONTROLS:
        columns = relevant(x, y, Noise(w), _MAX_CONTROLS)
    x, root = np.asfortranarray(x[:, columns]), np.sqrt(w)
    search = _Search(x, y, root)
    while len(search.terms) < _MAX_TERMS and search.step():
        pass
    # Two steps that nearly coincide hold each other in place, so one step is tried for both.
    starts = dict.fromkeys(map(tuple, (search.terms, merged(search.terms, x))))
    fits = [_polished(with_their_parts([*t]), x, y, root, search.price(False)) for t in starts]
    return Terms(min(fits, key=lambda fit: fit[0])[1][1:], columns)


class _Search:
    """Exact forward selection among products of a parent and a dictionary term.

    For every candidate it tracks the product with the residual and the squared length outside
    the chosen terms' span, whose ratio gives the candidate's gain.
    """

    def __init__(self, x: Array, y: Array, root: Array) -> None:
        self.x, self.root = x, root
        self.entries = dictionary(x)
        self.sizes = np.array([len(entry) for entry in self.entries])
        self.curved = np.zeros((len(self.entries), x.shape[1]), bool)
        for row, entry in zip(self.curved, self.entries, strict=True):
            row[[factor.column for factor in entry if factor.shape != "step"]] = True
        self.table = evaluate(self.entries, x, np.float32)
        self.squares = self.table**2
        self.terms: list[Term] = [()]
        # Each has room for all its rows, since a copy for every new one would cost the most.
        self._span = np.empty((_MAX_TERMS, len(y)))
        self._parents = np.empty((_MAX_PARENTS, len(y)), np.float32)
        self._span[0] = root / np.linalg.norm(root)
        self.residual = y * root - self._projected(y * root)
        self.parents: list[Term] = []
        self.along, self.outside, self.floor = np.empty((3, 0, len(self.entries)))
        self._add_parent(())

    def _projected(self, values: Array) -> Array:
        """Their least-squares fit on the chosen terms."""
        span = self._span[: len(self.terms)]
        return (span @ values) @ span

    def _add_parent(self, parent: Term) -> None:
        if parent in self.parents or len(self.parents) == _MAX_PARENTS:
            return
        column = self.root * evaluate([parent], self.x)[:, 0]
        rows = np.vstack([self.residual, self._span[: len(self.terms)]], dtype=np.float32)
        products, length = _times(rows, column, self.table), _times(column, column, self.squares)
        # Two curves of one control make a high power, which goes wild just outside the data.
        curved = [factor.column for factor in parent if factor.shape != "step"]
        is_barred = self.curved[:, curved].any(axis=1) | (len(parent) + self.sizes > _MAX_FACTORS)
        self._parents[len(self.parents)] = column
        self.parents.append(parent)
        self.along = np.vstack([self.along, products[0]])
        self.outside = np.vstack([self.outside, length - (products[1:] ** 2).sum(axis=0)])
        self.floor = np.vstack(
            [self.floor, np.where(is_barred, np.inf, _DISTINCT * length + 1e-12)]
        )

    def price(self, interaction: bool) -> float:
        """What a term must gain, in noise variances: about the best gain of pure noise."""
        return 2 * np.log(len(self.entries) * (_MAX_PARENTS if interaction else 1)) - 2

    def step(self) -> bool:
        """Add the best candidate, or say that none is worth its price."""
        freedom = len(self.residual) - len(self.terms)
        noise = self.residual @ self.residual / max(freedom, 1)
        if len(self.terms) * _ROWS_PER_TERM > len(self.residual) or noise < 1e-16:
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

    def _accept(self, term: Term, coef: float) -> bool:
        column = self.root * evaluate([term], self.x)[:, 0]
        target = self.residual + coef * self._projected(column)
        (term,) = sharpened([term], self.x, self.root, target, np.array([coef]))
        column = self.root * evaluate([term], self.x)[:, 0]
        new = column - self._projected(column)
        new -= self._projected(new)
        if new @ new <= 1e-10 * (column @ column):
            return False
        new /= np.linalg.norm(new)
        gain = new @ self.residual
        noise = self.residual @ self.residual / len(new)
        is_spike = 1 / np.sum(np.square(new**2)) < _MIN_SUPPORT
        if gain**2 < noise * (10 * self.price(True) if is_spike else 1):
            return False
        overlap = _times(self._parents[: len(self.parents)], new, self.table)
        self.along -= gain * overlap
        self.outside -= overlap**2
        self.residual = self.residual - gain * new
        self._span[len(self.terms)] = new
        self.terms.append(term)
        for parent in (term, *((factor,) for factor in term)):
            if len(parent) < _MAX_FACTORS:
                self._add_parent(parent)
        return True


def _times(rows: Array, factor: Array, table: Array) -> Array:
    """It only ranks candidates, so single precision does, in half the time."""
    return (np.multiply(rows, factor, dtype=np.float32) @ table).astype(float)


def _polished(
    terms: list[Term], x: Array, y: Array, root: Array, price: float
) -> tuple[float, list[Term]]:
    """Move the steps and drop the terms that do not pay. First comes an information criterion."""
    target = y * root
    for charge, moves in ((price / 2, True), (price, True), (price, False)):
        columns = evaluate(terms, x) * root[:, None]
        coef = _prune(columns, target, charge)
        kept = np.union1d([0], np.flatnonzero(coef))
        terms = [terms[j] for j in kept]
        if not (moves and steps(terms)) and charge == price:
            break
        terms = sharpened(terms, x, root, target, coef[kept])
    rss = np.sum((target - columns @ coef) ** 2) + 1e-300
    return len(y) * np.log(rss) + price * (len(terms) + len(steps(terms))), terms


def _prune(columns: Array, target: Array, price: float) -> Array:
    """Least squares after backward elimination; a dropped column's coefficient is 0."""
    gram = columns.T @ columns
    scale = np.sqrt(np.diag(gram)).clip(min=1e-150)
    gram, with_target = gram / np.outer(scale, scale), columns.T @ target / scale
    ridged, total, kept = gram + 1e-9 * np.eye(len(scale)), target @ target, np.arange(len(scale))
    while len(kept) > 1:
        # Terms are often collinear, so an inverse that was only updated would lose its digits.
        half = lapack.dtrtri(lapack.dpotrf(ridged[kept][:, kept])[0])[0]
        explained = with_target[kept] @ half
        noise = max(total - explained @ explained, 0) / max(len(target) - len(kept), 1)
        worth = ((half @ explained) ** 2 / np.einsum("ij,ij->i", half, half))[1:]
        if worth.min() >= price * noise:
            break
        # Of terms that are equally idle, the last found goes.
        kept = np.delete(kept, 1 + np.flatnonzero(worth <= worth.min() * (1 + _TIED))[-1])
    full = np.zeros(len(scale))
    coef = np.linalg.lstsq(gram[np.ix_(kept, kept)], with_target[kept], rcond=1e-13)[0]
    full[kept] = coef / scale[kept]
    return full
