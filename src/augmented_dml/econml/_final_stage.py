"""Our final stage, behind the interface of EconML's."""

from dataclasses import replace
from typing import Any

import numpy as np

from augmented_dml._core.data import Array, Data, Indices, cluster_codes
from augmented_dml._core.linalg import independent_columns
from augmented_dml._core.scores import Score
from augmented_dml._core.sensitivity import sensitivity_elements
from augmented_dml._core.solver import Coefficients, Solution, solve
from augmented_dml._core.variance import covariance
from augmented_dml.econml import _host
from augmented_dml.econml._first_stage import Nuisances
from augmented_dml.errors import DeclinedError


class FinalStage(_host.ModelFinal):
    """Solves the score and writes the answer into the host's final regression."""

    def __init__(self, final_wrapper: Any, score: Score) -> None:
        super().__init__(final_wrapper)
        self._score = score
        self.coefficients: list[Coefficients] = []
        self._kept: Indices | None = None

    def basis(self, X: Any, n: int) -> Array | None:
        """The independent columns of φ(X), or None without X. The first call fits φ."""
        features = _host.features(self._model_final, X, n, fitting=self._kept is None)
        if self._kept is None:
            self._kept, self._expand = independent_columns(features)
        return None if X is None else features[:, self._kept]

    def restore(self, t_expand: Array, t_shape: tuple[int, ...]) -> None:
        """Say how the fitted treatment columns map to the host's, and what shape those have."""
        self._t_expand, self._t_shape = t_expand, t_shape

    def fit(
        self,
        Y: Any,
        T: Any,
        X: Any = None,
        W: Any = None,
        nuisances: Any = None,
        sample_weight: Any = None,
        freq_weight: Any = None,
        sample_var: Any = None,
        groups: Any = None,
    ) -> "FinalStage":
        """Estimate each outcome's coefficients and their covariance."""
        if self._model_final._model.cov_type == "nonrobust":
            raise DeclinedError(
                "cov_type='nonrobust' assumes that both models are right, since a wrong one makes "
                "the errors uneven. Leave inference at 'auto'."
            )
        arrays = Nuisances(*nuisances)
        n = len(arrays.y)
        basis = self.basis(X, n)
        counts = None if freq_weight is None else np.ravel(freq_weight).astype(float)
        weights = sample_weight
        if counts is not None:
            weights = counts if weights is None else weights * counts
        clusters = None if groups is None else cluster_codes(groups)
        variances = None if sample_var is None else np.reshape(sample_var, (n, -1))

        solutions = []
        for outcome in range(arrays.offsets.shape[1]):
            data, predictions = arrays.unpack(outcome, basis)
            within = None if variances is None else variances[:, outcome]
            data = replace(
                data, weights=weights, clusters=clusters, counts=counts, within_variance=within
            )
            solutions.append(solve(self._score, data, predictions))
        if len(solutions) == 1 and data.t.shape[1] == 1:
            self._model_final.sensitivity_params = _sensitivity(data, solutions[0])

        self.coefficients = [Coefficients(s.score, s.theta, s.gamma) for s in solutions]
        expand = np.kron(self._t_expand, self._expand)
        _host.store_coefficients(
            self._model_final,
            np.array([expand @ s.theta for s in solutions]),
            np.array([expand @ s.cov @ expand.T for s in solutions]),
            arrays.y.shape[1:],
            self._t_shape,
        )
        return self

    def residuals(self, nuisances: Any, X: Any) -> tuple[Array, Array]:
        """Y − ĝ − θ̂(X)·m̂ and T − m̂. Less θ̂(X) times the second, the first is Y − ĝ − θ̂(X)·T."""
        arrays = Nuisances(*nuisances)
        basis = self.basis(X, len(arrays.y))
        columns = []
        for outcome, fitted in enumerate(self.coefficients):
            data, predictions = arrays.unpack(outcome, basis)
            indirect = data.interact(predictions.m_hat) @ fitted.theta
            columns.append(data.y - fitted.g_hat(data, predictions) - indirect)
        y_residual = np.column_stack(columns).reshape(arrays.y.shape)
        t_residual = (arrays.t - arrays.m_hat) @ np.linalg.pinv(self._t_expand)
        return y_residual, t_residual.reshape(-1, *self._t_shape)

    def score(self, Y: Any, T: Any, X: Any = None, nuisances: Any = None, **options: Any) -> Any:
        """The host's score of our residuals: by default the mean of (Y − ĝ − θ̂(X)·T)²."""
        return super().score(Y, T, X=X, nuisances=self.residuals(nuisances, X), **options)


def _sensitivity(data: Data, solution: Solution) -> Any:
    """The parameters of the host's sensitivity methods, for the reported average effect."""
    contrast = data.average_effect()
    elements = sensitivity_elements(data, solution)
    n = len(data.y)
    influence = np.column_stack(
        [solution.influence @ contrast, elements.psi_sigma2 / n, elements.psi_nu2 / n]
    )
    if data.counts is not None and data.clusters is None:
        influence /= np.sqrt(data.counts.clip(min=1))[:, None]
    cov = covariance(influence, data.clusters)
    cov[0, 0] = contrast @ solution.cov @ contrast
    return _host.SensitivityParams(contrast @ solution.theta, elements.sigma2, elements.nu2, cov)
