"""Searches for several targets at once, on all rows and on each half of them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.parallel import Parallel, delayed

from augmented_dml._core.data import Array, Data, Indices
from augmented_dml._learning.features import Features
from augmented_dml._learning.noise import Noise
from augmented_dml._learning.sampling import fold_labels, in_batches, search_rows
from augmented_dml._learning.search import find_features
from augmented_dml._learning.standard import Standard
from augmented_dml._state import one_blas_thread
from augmented_dml._tally import track

# What summaries call a model of the features found.
SEARCH = "additive parts"
# In standard deviations.
_OUTLYING = 6.0


@dataclass(frozen=True)
class Task:
    """A ``target`` to search for, beside any ``given`` columns, and ``among`` some rows.

    The ``sample`` is 0 for the whole, and 1 or 2 for a half.
    """

    target: Array
    sample: int = 0
    given: Array | None = None
    among: NDArray[np.bool_] | None = None

    @property
    def digest(self) -> bytes:
        """What tells it from any other."""
        among = None if self.among is None or self.among.all() else self.among
        parts = (b"" if v is None else v.tobytes() for v in (self.target, self.given, among))
        return hashlib.sha256(b"|".join([b"%d" % self.sample, *parts])).digest()


class View(NamedTuple):
    """What a search sees. Its priors times ``scale`` suit the data's own weights."""

    rows: Indices
    y: Array
    noise: Noise
    scale: float = 1.0


@dataclass(frozen=True)
class Searcher:
    """Finds features among the data's controls. It knows nothing of their outcome."""

    data: Data
    seed: int
    n_jobs: int | None
    _found: dict[bytes, Features] = field(default_factory=dict, init=False)

    @cached_property
    def standard(self) -> Standard:
        """What standardises the controls as plain numbers."""
        return Standard.of(self.data.matrix, self.data.y)

    @cached_property
    def x(self) -> Array:
        """The data's own, standardised."""
        return self.standard(self.data.matrix)

    @cached_property
    def _noise(self) -> Noise:
        data = self.data
        return Noise(data.w, data.clusters, data.absorbed or data.blocks)

    @cached_property
    def _samples(self) -> list[Indices]:
        """The rows on which features are sought, and then their halves, which keep clusters whole.

        All three hold each control's outliers. A feature found without such a row could be so large
        on it that the row alone would set its coefficient.
        """
        data, x, rng = self.data, self.x, np.random.RandomState(self.seed)
        used, groups, absorbed = data.w > 0, data.groups, self._noise.absorbed
        if absorbed is not None:
            used &= ~absorbed.singletons
        rows = np.flatnonzero(used)
        ends = rows[np.array([x[rows].argmin(axis=0), x[rows].argmax(axis=0)])]
        outliers = ends[np.abs(np.take_along_axis(x, ends, axis=0)) > _OUTLYING]
        if absorbed is not None:
            # A row says nothing without another of its unit.
            units = absorbed.groups
            others = [np.flatnonzero(used & (units == unit))[:2] for unit in units[outliers]]
            outliers = np.concatenate([outliers, *others])
        if self._are_copies:
            groups = _cells([np.zeros(len(x)), *x.T])
        rows = rows[search_rows(len(rows), rng, None if groups is None else groups[rows])]
        side = fold_labels(len(rows), 2, rng, None if groups is None else groups[rows])
        halves = (rows, rows) if self._are_copies else (rows[side == 0], rows[side == 1])
        return [np.union1d(own, outliers) for own in (rows, *halves)]

    @property
    def _are_copies(self) -> bool:
        """Whether rows stand for independent observations, which the halves share out."""
        return self.data.counts is not None and self.data.clusters is None

    def view(self, task: Task) -> View:
        """The rows of a task. Those that stand for several become the means of random batches."""
        data, rows = self.data, self._samples[task.sample]
        rows = rows if task.among is None else rows[task.among[rows]]
        noise = replace(self._noise, given=task.given)
        if data.counts is None or not (len(rows) and self.x.size):
            return View(rows, task.target[rows], noise[rows])
        rng, counts = np.random.default_rng(self.seed), data.counts.astype(int)
        if task.sample and self._are_copies:
            half = rng.binomial(counts, 0.5)
            counts = half if task.sample == 1 else counts - half
        each = data.w / data.counts
        keys = [each.astype(np.float32), *self.x.T]
        keys += [key for part in (task.given, data.clusters) if part is not None for key in part.T]
        if noise.absorbed is not None:
            others = noise.absorbed.others
            keys += [noise.absorbed.groups, others @ rng.normal(size=others.shape[1])]
        parts, sizes, batch = in_batches(_cells([key[rows] for key in keys]), counts[rows], rng)
        totals, rows = np.bincount(batch, sizes), rows[parts]
        y = np.bincount(batch, sizes * task.target[rows]) / totals
        rows = rows[np.unique(batch, return_index=True)[1]]
        size = float(totals.sum() / len(totals)) if len(totals) else 1.0
        return View(rows, y, noise[rows].weighted(each[rows] * totals / size), size**-0.5)

    def find(self, tasks: Sequence[Task]) -> list[Features]:
        """Each task's features. None is sought twice."""
        keys = [task.digest for task in tasks]
        new = {
            key: self.view(t) for key, t in zip(keys, tasks, strict=True) if key not in self._found
        }
        jobs = [delayed(_search)(self.x[view.rows], view, self.seed) for view in new.values()]
        self._found.update(zip(new, Parallel(n_jobs=self.n_jobs)(track(jobs)), strict=True))
        return [self._found[key] for key in keys]


def _cells(keys: list[Array]) -> Indices:
    """A code for each combination of values."""
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(keys))), False))[0]


def _search(x: Array, view: View, seed: int) -> Features:
    with one_blas_thread():
        return find_features(x, view.y, view.noise, np.random.RandomState(seed)).times(view.scale)
