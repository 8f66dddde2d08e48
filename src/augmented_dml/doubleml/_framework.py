"""DoubleML's results object, with our cluster variance in every operation."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.stats import norm

from augmented_dml._core.data import Array, Indices, cluster_codes
from augmented_dml._core.variance import cluster_sums, covariance
from augmented_dml.doubleml import _host
from augmented_dml.errors import DeclinedError, InputError


class ClusteredFramework(_host.DoubleMLFramework):
    """Keeps clusters in sums, differences, the bootstrap and the sensitivity bounds."""

    @cached_property
    def _clusters(self) -> Indices:
        return cluster_codes(self.cluster_dict["cluster_vars"])

    def _standard_errors(self, scaled_psi: Array) -> Array:
        """The (thetas, repetitions) errors of scores of shape (n, thetas, repetitions)."""
        columns = scaled_psi.reshape(self.n_obs, -1).T / self.n_obs
        variances = [covariance(column[:, None], self._clusters) for column in columns]
        return np.sqrt(variances).reshape(scaled_psi.shape[1:])

    def _reclustered(self, result: Any) -> "ClusteredFramework":
        errors = self._standard_errors(result.scaled_psi)
        return ClusteredFramework(replace(result.dml_core, all_ses=errors))

    def _comparable(self, other: Any) -> Any:
        """The other framework in our terms. The host scales its variances by clusters, not rows."""
        if not isinstance(other, _host.DoubleMLFramework) or not other.is_cluster_data:
            return other
        if other.n_obs == self.n_obs:
            theirs = cluster_codes(other.cluster_dict["cluster_vars"])
            if not np.array_equal(theirs, self._clusters):
                raise InputError("The two fits have different clusters. Fit both on the same data.")
        core = replace(other.dml_core, var_scaling_factors=self.var_scaling_factors)
        return _host.DoubleMLFramework(core)

    def __add__(self, other: Any) -> "ClusteredFramework":
        return self._reclustered(super().__add__(self._comparable(other)))

    def __sub__(self, other: Any) -> "ClusteredFramework":
        return self._reclustered(super().__sub__(self._comparable(other)))

    def __radd__(self, other: Any) -> "ClusteredFramework":
        return self + other

    def __rsub__(self, other: Any) -> "ClusteredFramework":
        return (self - other) * -1

    def __mul__(self, other: Any) -> "ClusteredFramework":
        return self._reclustered(super().__mul__(other))

    def bootstrap(self, method: str = "normal", n_rep_boot: int = 500) -> "ClusteredFramework":
        """The multiplier bootstrap, with one multiplier for each cluster."""
        _host.check_bootstrap(method, n_rep_boot)
        two_way = self._clusters.shape[1] == 2
        if two_way and method != "normal":
            raise DeclinedError(
                "Two-way clusters have no independent units to reweight, so the bootstrap draws "
                "from the two-way covariance. Use method='normal'."
            )
        draws = []
        for rep in range(self.n_rep):
            influence = self.scaled_psi[:, :, rep] / self.n_obs
            if two_way:
                values, vectors = np.linalg.eigh(covariance(influence, self._clusters))
                sums = (vectors * np.sqrt(values.clip(min=0))).T
            else:
                sums = cluster_sums(influence, self._clusters[:, 0])
            multipliers = _host.draw_multipliers(method, n_rep_boot, len(sums))
            draws.append(multipliers @ sums / np.linalg.norm(sums, axis=0))
        self._boot_t_stat = np.stack(draws, axis=2)
        self._n_rep_boot, self._boot_method = n_rep_boot, method
        return self

    @cached_property
    def _unclustered(self) -> Any:
        core = replace(self.dml_core, is_cluster_data=False, cluster_dict=None)
        return _host.DoubleMLFramework(core)

    def _calc_sensitivity_analysis(
        self, cf_y: float, cf_d: float, rho: float, level: float
    ) -> dict[str, dict[str, Array]]:
        # The host checks the arguments and finds the bounds; only their errors need clusters.
        result = self._unclustered._calc_sensitivity_analysis(cf_y, cf_d, rho, level)
        strength = abs(rho) * np.sqrt(cf_y * cf_d / (1 - cf_d))
        elements = self.sensitivity_elements
        for side, sign in (("lower", -1), ("upper", 1)):
            bounds = self.all_thetas + sign * strength * elements["max_bias"][0]
            errors = self._standard_errors(
                self.scaled_psi + sign * strength * elements["psi_max_bias"]
            )
            result["se"][side] = _host.aggregate_repetitions(bounds, errors)[1]
            result["ci"][side] = np.median(bounds + sign * norm.ppf(level) * errors, axis=1)
        return result
