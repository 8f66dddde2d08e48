"""A bootstrap that resamples clusters, and keeps the copies of a row in one fold."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from econml.inference import BootstrapInference
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed

from augmented_dml._core.problem import Indices, cluster_codes
from augmented_dml._nuisance.progress import track
from augmented_dml.econml import _host


@dataclass
class _UnitFolds:
    """Folds of whole units, balanced over strata. A copy in the training fold would leak."""

    n_splits: int
    strata: Indices
    rng: np.random.Generator

    def split(self, X: Any, y: Any, groups: Indices) -> Iterator[tuple[Indices, Indices]]:
        units = self.rng.permutation(np.unique(groups))
        units = units[np.argsort(self.strata[units], kind="stable")]
        fold_of = np.zeros(len(self.strata), int)
        fold_of[units] = np.arange(len(units)) % self.n_splits
        for fold in range(self.n_splits):
            yield np.flatnonzero(fold_of[groups] != fold), np.flatnonzero(fold_of[groups] == fold)


class UnitBootstrap(BootstrapInference):
    """``BootstrapInference`` over clusters, or rows if there are none, with a seed."""

    def __init__(self, settings: BootstrapInference) -> None:
        vars(self).update(vars(settings))

    def fit(self, estimator: Any, Y: Any, T: Any, **options: Any) -> None:
        """Refit the estimator on each resample."""
        data = {"Y": Y, "T": T} | {
            name: options[name]
            for name in ("X", "W", "sample_weight", "freq_weight", "sample_var")
            if options.get(name) is not None
        }
        data = {name: np.asarray(values) for name, values in data.items()}
        if options.get("groups") is None:
            units = np.arange(len(data["Y"]))
            labels = estimator._strata(data["Y"], data["T"])
            strata = np.zeros_like(units) if labels is None else np.ravel(labels)
        else:
            units = cluster_codes(options["groups"])[:, 0]
            strata = np.zeros(units.max() + 1, int)

        template = estimator._unfitted_copy()
        seeds = np.random.SeedSequence(estimator._seed).spawn(self._n_bootstrap_samples)
        self._est = _host.BootstrapEstimator(
            estimator, 0, self._n_jobs, self._verbose, False, self._bootstrap_type
        )
        self._est._instances = Parallel(self._n_jobs, prefer="threads", verbose=self._verbose)(
            delayed(_replicate)(template, data, units, strata, seed) for seed in track(seeds)
        )
        self._d_t, self._d_y = estimator._d_t, estimator._d_y
        self.d_t = self._d_t[0] if self._d_t else 1
        self.d_y = self._d_y[0] if self._d_y else 1


def _replicate(
    template: Any,
    data: dict[str, Any],
    units: Indices,
    strata: Indices,
    seed: np.random.SeedSequence,
) -> Any:
    rng = np.random.default_rng(seed)
    times = np.zeros(len(strata), int)
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        times += np.bincount(rng.choice(members, len(members)), minlength=len(strata))
    rows = np.repeat(np.arange(len(units)), times[units])

    replica = copy.deepcopy(template)
    replica.random_state = int(rng.integers(2**31 - 1))
    if not (isinstance(replica.cv, int) and replica.cv == 1):
        n_splits = check_cv(replica.cv).get_n_splits(data["Y"], data["Y"], units)
        replica.cv = _UnitFolds(max(n_splits, 2), strata, rng)
    resample = {name: values[rows] for name, values in data.items()}
    return replica.fit(**resample, groups=units[rows], inference=None)
