"""The result of ``cate`` and ``gate`` under our scores."""

from typing import Any

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.stats import norm

from augmented_dml._core.data import Array, Data
from augmented_dml._core.solver import Solution
from augmented_dml.doubleml import _host
from augmented_dml.errors import InputError


class AugmentedBLP(_host.DoubleMLBLP):
    """DoubleMLBLP on a regression whose coefficients and covariance are our final stage's.

    ``expand`` maps the solutions' coefficients to those of ``columns``.
    """

    def __init__(
        self,
        data: Data,
        solutions: list[Solution],
        expand: Array,
        columns: pd.Index,
        *,
        is_gate: bool,
        seed: int | None,
    ) -> None:
        root = np.sqrt(data.w)
        signals, designs = [], []
        for solution in solutions:
            span = np.linalg.qr(solution.instrument * root[:, None])[0]
            fitted = span @ (span.T @ (solution.regressors * root[:, None]))
            # Coefficients that are not reported are partialled out.
            hidden = np.linalg.qr(fitted[:, ~expand.any(axis=0)])[0]
            design = (fitted - hidden @ (hidden.T @ fitted)) @ np.linalg.pinv(expand)
            # A pool's correction leaves a little of z in the residual, which would undo it here.
            noise = solution.residual * root - span @ (span.T @ (solution.residual * root))
            signals.append(design @ (expand @ solution.theta) + noise)
            designs.append(pd.DataFrame(design, columns=columns))
        super().__init__(np.column_stack(signals), designs, is_gate=is_gate)
        self._covariances = [expand @ solution.cov @ expand.T for solution in solutions]
        self._is_clustered = data.clusters is not None
        self._seed = seed

    def fit(self, cov_type: str | None = None, **kwargs: Any) -> "AugmentedBLP":
        """Fit with our covariance, or with the one of statsmodels that ``cov_type`` names."""
        if cov_type is not None:
            if self._is_clustered and cov_type != "cluster":
                raise InputError(
                    f"cov_type={cov_type!r} would ignore the data's clusters. "
                    "Leave cov_type out to get cluster-robust errors."
                )
            return super().fit(cov_type=cov_type, **kwargs)
        super().fit(**kwargs)
        for rep, cov in enumerate(self._covariances):
            # Results cache their errors on first use, so ours go into fresh ones.
            result = sm.OLS(self.orth_signal[:, rep], self.basis_list[rep]).fit("pinv", "HC3")
            result._results.cov_params_default = cov
            self._blp_model[rep] = result
        self._blp_omega = np.stack(self._covariances, axis=2)
        self._all_se = np.sqrt(np.einsum("jjr->jr", self._blp_omega))
        self._coef, self._se = _host.aggregate_repetitions(self._all_coef, self._all_se)
        return self

    def confint(
        self,
        basis: pd.DataFrame | None = None,
        joint: bool = False,
        level: float = 0.95,
        n_rep_boot: int = 500,
    ) -> pd.DataFrame:
        """The host's intervals. Joint ones follow the model's ``random_state``."""
        if joint is not True or (basis is None and not self._is_gate):
            return super().confint(basis, joint, level, n_rep_boot)
        table = super().confint(basis, False, level, n_rep_boot)
        if basis is None:
            basis = pd.DataFrame(np.eye(len(table)))
        _, _, effects, errors = self._predict_and_aggregate(basis)
        rng: Any = np.random if self._seed is None else np.random.RandomState(self._seed)
        for rep in range(self.n_rep):
            values, vectors = np.linalg.eigh(self._blp_omega[:, :, rep])
            loadings = basis.to_numpy(float) @ (vectors * np.sqrt(values.clip(min=0)))
            loadings = loadings[errors[:, rep] > 0] / errors[errors[:, rep] > 0, rep, None]
            largest = np.abs(loadings @ rng.normal(size=(len(values), n_rep_boot))).max(axis=0)
            errors[:, rep] *= max(np.quantile(largest, level), norm.ppf((1 + level) / 2))
        table.iloc[:, 0] = np.median(effects - errors, axis=1)
        table.iloc[:, 2] = np.median(effects + errors, axis=1)
        return table
