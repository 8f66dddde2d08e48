"""A bootstrap that resamples clusters, and keeps the copies of a row in one fold."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from econml.inference import BootstrapInference
from scipy import sparse
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed

from augmented_dml._core.data import Array, Indices, cluster_codes
from augmented_dml._tally import track
from augmented_dml.econml import _host
from augmented_dml.errors import AugmentedDMLWarning, InputError

_ATTEMPTS = 20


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


@dataclass(frozen=True)
class _Resampler:
    """Refits an estimator on resamples of its units, drawn within strata."""

    original: Any
    data: dict[str, Any]
    basis: Array | None
    units: Indices
    strata: Indices

    def refit(self, seed: np.random.SeedSequence) -> tuple[Any, int]:
        """The fit to a resample that identifies the effect, and how many before it did not."""
        rng = np.random.default_rng(seed)
        for failures in range(_ATTEMPTS):
            rows = self._draw(rng)
            if self.basis is None or np.linalg.matrix_rank(self.basis[rows]) == self.basis.shape[1]:
                with suppress(InputError):
                    return self._fit(rows, rng), failures
        raise InputError(
            "Hardly any resample identifies the effect, because it rests on so few rows or "
            "clusters. Use inference='auto'."
        )

    def _draw(self, rng: np.random.Generator) -> Indices:
        times = np.zeros(len(self.strata), int)
        for stratum in np.unique(self.strata):
            members = np.flatnonzero(self.strata == stratum)
            times += np.bincount(rng.choice(members, len(members)), minlength=len(times))
        return np.repeat(np.arange(len(self.units)), times[self.units])

    def _fit(self, rows: Indices, rng: np.random.Generator) -> Any:
        replica, y = copy.deepcopy(self.original._unfitted_copy()), self.data["Y"]
        replica.random_state = int(rng.integers(2**31 - 1))
        if not (isinstance(replica.cv, int) and replica.cv == 1):
            n_splits = check_cv(replica.cv).get_n_splits(y, y, self.units)
            replica.cv = _UnitFolds(max(n_splits, 2), self.strata, rng)
        resample = {name: values[rows] for name, values in self.data.items()}
        return replica._fit_resample(self.original, rows, **resample, groups=self.units[rows])


class UnitBootstrap(BootstrapInference):
    """``BootstrapInference`` over clusters, or rows if there are none, with a seed."""

    def __init__(self, settings: BootstrapInference) -> None:
        super().__init__(
            settings._n_bootstrap_samples,
            settings._n_jobs,
            settings._bootstrap_type,
            settings._verbose,
        )

    def fit(self, estimator: Any, Y: Any, T: Any, **options: Any) -> None:
        """Refit the estimator on each resample."""
        data = {"Y": Y, "T": T} | {
            name: options[name]
            for name in ("X", "W", "Z", "sample_weight", "freq_weight", "sample_var")
            if options.get(name) is not None
        }
        data = {k: v.tocsr() if sparse.issparse(v) else np.asarray(v) for k, v in data.items()}
        if options.get("groups") is None:
            units = np.arange(len(data["Y"]))
            labels = _host.strata(estimator, data["Y"], data["T"], data.get("Z"))
            strata = np.zeros_like(units) if labels is None else np.ravel(labels)
        else:
            units = cluster_codes(options["groups"])[:, 0]
            strata = np.zeros(units.max() + 1, int)

        basis = estimator.ortho_learner_model_final_.basis(data.get("X"), len(units))
        if basis is not None:
            basis = basis / np.linalg.norm(basis, axis=0)
        resampler = _Resampler(estimator, data, basis, units, strata)
        seeds = np.random.SeedSequence(estimator._seed).spawn(self._n_bootstrap_samples)
        self._est = _host.BootstrapEstimator(
            estimator, 0, self._n_jobs, self._verbose, False, self._bootstrap_type
        )
        results = Parallel(self._n_jobs, prefer="threads", verbose=self._verbose)(
            delayed(resampler.refit)(seed) for seed in track(seeds)
        )
        self._est._instances = [replica for replica, _ in results]
        if redrawn := sum(failures for _, failures in results):
            warnings.warn(
                f"{redrawn} resamples could not identify an effect and were drawn again. Some "
                "effect rests on few rows or clusters, so prefer inference='auto'.",
                AugmentedDMLWarning,
                stacklevel=2,
            )
        self._d_t, self._d_y = estimator._d_t, estimator._d_y
        self.d_t = self._d_t[0] if self._d_t else 1
        self.d_y = self._d_y[0] if self._d_y else 1
