"""``AugmentedLinearDML``: EconML's LinearDML with the ADML score."""

import copy
import inspect
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from econml.dml import LinearDML
from econml.dowhy import DoWhyWrapper
from econml.inference import BootstrapInference

from augmented_dml._core.data import Array, Data, cluster_codes, normalise_weights
from augmented_dml._core.identification import check_data, check_treatment_model
from augmented_dml._core.scores import PARTIALLING_OUT, OutcomeMode, Score, ScoreName, resolve_score
from augmented_dml._core.solver import alignment
from augmented_dml._engine.fit import Specification, fit_model
from augmented_dml._nuisance.estimators import RandomState, draw_seed
from augmented_dml._nuisance.first_stage import PoolMember
from augmented_dml._nuisance.folds import Folds, pack_folds
from augmented_dml._nuisance.learners import Pool, pool_learners
from augmented_dml._progress import progress
from augmented_dml._state import all_or_nothing
from augmented_dml.econml import _host, _options
from augmented_dml.econml._bootstrap import UnitBootstrap
from augmented_dml.econml._final_stage import FinalStage
from augmented_dml.econml._first_stage import FoldStage, Nuisances
from augmented_dml.errors import AugmentedDMLWarning, DeclinedError, InputError
from augmented_dml.report.pool import pool_table


class _Sample(NamedTuple):
    """What a table says about the data, which the fit does not keep."""

    rows: int
    clusters: list[int]
    weighted: bool


class AugmentedLinearDML(LinearDML):
    """``LinearDML`` that is consistent when either the treatment or the outcome model is right.

    The model is Y = θ(X)·T + g(X, W) + U, with θ(X) linear in the features of X. The default
    score is equation 8 of Valentin et al., with g learnt from Y − θ̂(X)·T and
    leverage-corrected standard errors, which are clustered if ``fit`` gets ``groups``.

    Parameters
    ----------
    model_y, model_t
        As in ``LinearDML``, except that under the default score ``"auto"`` is the pool.
    score_type : {"ADML", "IV-type", "partialling out"}
        ``"partialling out"`` is ``LinearDML`` itself.
    outcome_mode : {"auto", "g", "l"}
        Whether the score uses the direct effect g or ℓ = E[Y|X, W]. ``"auto"`` is ``"g"``
        under ADML, and DoubleML's one-step estimate of g under IV-type.
    model_g : regressor, str or list, optional
        The learner of g. By default it is ``model_y``, or a regressor of the same family.
    pool : "auto" or list of estimators, optional
        More learners, of which any one that is right for m or for g is enough.
    n_jobs : int, optional
        How many fits joblib runs at once.

    All other parameters are those of ``LinearDML``.

    Attributes
    ----------
    alignment_ : float or array of shape (treatments,)
        τ of equation 8. It is near 1 even for a wrong model, so it is no diagnostic.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from augmented_dml.datasets import make_paper, polynomial
    >>> sample = make_paper(10_000, random_state=0)
    >>> model = AugmentedLinearDML(model_y=polynomial(3), model_t=LinearRegression())
    >>> print(model.fit(sample.y, sample.t, W=sample.x).ate().round(1))
    0.5
    """

    def __init__(
        self,
        *,
        model_y: Any = "auto",
        model_t: Any = "auto",
        featurizer: Any = None,
        treatment_featurizer: Any = None,
        fit_cate_intercept: bool = True,
        linear_first_stages: Any = "deprecated",
        discrete_outcome: bool = False,
        discrete_treatment: bool = False,
        categories: Any = "auto",
        cv: Any = 2,
        mc_iters: int | None = None,
        mc_agg: str = "mean",
        random_state: RandomState = None,
        allow_missing: bool = False,
        enable_federation: bool = False,
        use_ray: bool = False,
        ray_remote_func_options: dict[str, Any] | None = None,
        score_type: ScoreName = "ADML",
        outcome_mode: OutcomeMode = "auto",
        model_g: Any = None,
        pool: Pool = None,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            model_y=model_y,
            model_t=model_t,
            featurizer=featurizer,
            treatment_featurizer=treatment_featurizer,
            fit_cate_intercept=fit_cate_intercept,
            linear_first_stages=linear_first_stages,
            discrete_outcome=discrete_outcome,
            discrete_treatment=discrete_treatment,
            categories=categories,
            cv=cv,
            mc_iters=mc_iters,
            mc_agg=mc_agg,
            random_state=random_state,
            allow_missing=allow_missing,
            enable_federation=enable_federation,
            use_ray=use_ray,
            ray_remote_func_options=ray_remote_func_options,
        )
        self.score_type, self.outcome_mode = score_type, outcome_mode
        self.model_g, self.pool, self.n_jobs = model_g, pool, n_jobs
        self._method = self._check_options()

    def _check_options(self) -> Score:
        method = resolve_score(self.score_type, self.outcome_mode, pool=self.pool)
        pool_learners(self.pool, seed=0)
        if self.use_ray:
            raise DeclinedError(
                "use_ray is not supported, because every fit goes through joblib. Set n_jobs, and "
                "for a cluster fit inside joblib.parallel_config(backend='dask')."
            )
        if self.enable_federation and method != PARTIALLING_OUT:
            raise DeclinedError(
                "Federation pools the moments of partialling out, so it would return that "
                "estimator's answer. Fit the pooled data, or use score_type='partialling out'."
            )
        if self.model_g is not None and not method.fits_g:
            raise InputError(f"model_g is meaningless under {method.name!r}, which fits no g.")
        return method

    @property
    def _delegates(self) -> bool:
        return self._method == PARTIALLING_OUT

    def fit(
        self,
        Y: Any,
        T: Any,
        *,
        X: Any = None,
        W: Any = None,
        sample_weight: Any = None,
        freq_weight: Any = None,
        sample_var: Any = None,
        groups: Any = None,
        cache_values: bool = False,
        inference: Any = "auto",
    ) -> "AugmentedLinearDML":
        """Estimate the model, as ``LinearDML.fit`` does. A failure keeps the previous fit.

        ``groups`` keeps clusters within folds and, under our scores, clusters the inference.
        """
        with all_or_nothing(self), progress("Fitting"):
            self._method = self._check_options()
            if not self._delegates:
                self._seed = draw_seed(copy.deepcopy(self.random_state))
                if freq_weight is not None:
                    _check_counts(freq_weight, len(Y))
                if sample_weight is not None:
                    sample_weight = normalise_weights(sample_weight, len(Y), freq_weight)
            elif groups is not None:
                warnings.warn(
                    "Under 'partialling out', as in LinearDML, groups only shapes the folds and "
                    "the standard errors ignore it. The other scores cluster them.",
                    AugmentedDMLWarning,
                    stacklevel=2,
                )
            clustered = groups is not None and not self._delegates
            self._sample = _Sample(
                len(Y) if freq_weight is None else int(np.sum(freq_weight)),
                (cluster_codes(groups).max(axis=0) + 1).tolist() if clustered else [],
                sample_weight is not None,
            )
            self._splits: list[Folds] = []
            self._pools: dict[tuple[object, ...], Sequence[PoolMember]] = {}
            super().fit(
                Y,
                T,
                X=X,
                W=W,
                sample_weight=sample_weight,
                freq_weight=freq_weight,
                sample_var=sample_var,
                groups=groups,
                cache_values=cache_values,
                inference=inference,
            )
            self._had_pool = self.pool is not None
            # As bits, the folds cost a byte or two for each row.
            self._packed_splits = [pack_folds(folds, len(Y)) for folds in self._splits]
            if not cache_values:
                self._splits = []
        return self

    def refit_final(self, *, inference: Any = "auto") -> "AugmentedLinearDML":
        """Refit the final stage on cached values.

        The estimate of g depends on the effect's features. If they have changed, the first
        stage is fitted again too, on the same folds.
        """
        if self._check_options() != self._method or (self.pool is None) == self._had_pool:
            raise InputError(
                "score_type, outcome_mode or pool has changed since fit, and the cached "
                "predictions belong to the old setting. Call fit again."
            )
        cached = self._cached_values
        is_bootstrap = isinstance(self._get_inference(inference), BootstrapInference)
        with all_or_nothing(self):
            if not self._method.fits_g or cached is None or is_bootstrap or self._same_features():
                return super().refit_final(inference=inference)
            if not isinstance(self._tested_rows, slice):
                raise DeclinedError(
                    "New features need a new estimate of g, and the folds left rows out of the "
                    "cache. Call fit again."
                )
            names = ("X", "W", "sample_weight", "freq_weight", "sample_var", "groups")
            data = {name: getattr(cached, name) for name in names}
            self._replay = iter(self._splits)
            self.fit(cached.Y, cached.T, **data, cache_values=True, inference=inference)
            del self._replay
        return self

    def _same_features(self) -> bool:
        X, n = self._cached_values.X, len(self._cached_values.Y)
        old = _host.features(self.rlearner_model_final_, X, n, fitting=False)
        return np.array_equal(
            old, _host.features(self._gen_rlearner_model_final(), X, n, fitting=True)
        )

    def _gen_ortho_learner_model_final(self) -> Any:
        if self._delegates:
            return super()._gen_ortho_learner_model_final()
        return FinalStage(self._gen_rlearner_model_final(), self._method)

    def _get_inference(self, inference: Any) -> Any:
        chosen = super()._get_inference(inference)
        if isinstance(chosen, BootstrapInference) and not self._delegates:
            return UnitBootstrap(chosen)
        return chosen

    def _specification(self, folds: Folds) -> Specification:
        learners = _options.learners(self, self._method, self._seed)
        return Specification(self._method, learners, folds, pool_learners(self.pool, self._seed))

    def _fit_nuisances(
        self,
        Y: Any,
        T: Any,
        X: Any = None,
        W: Any = None,
        Z: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> tuple[Any, ...]:
        y, t = _host.encode(self, Y, T)
        n = len(y)
        x = _host.controls(X, W, n)
        weights = None if sample_weight is None else np.ravel(sample_weight).astype(float)
        columns = t.reshape(n, t.size // n)
        self._t_kept, self._t_expand = _host.treatment_columns(
            self, columns, warn=not self._delegates
        )
        data = Data(y, columns[:, self._t_kept], x, weights=weights)
        if self._delegates:
            check_data(data)
            return super()._fit_nuisances(Y, T, X, W, Z, sample_weight=sample_weight, groups=groups)

        replay = getattr(self, "_replay", None)
        rng = self._random_state
        folds = next(replay) if replay else _options.draw_folds(self, rng, Y, T, X, W, groups)
        self._splits.append(folds)
        clusters = None if groups is None else cluster_codes(groups)
        data = replace(data, basis=self._ortho_learner_model_final.basis(X, n), clusters=clusters)
        fit = fit_model(data, self._specification(folds), n_jobs=self.n_jobs, keep_models=True)
        stages = [fit.refit(outcome).stage for outcome in y.reshape(n, -1).T]
        for outcome, stage in zip(self.cate_output_names(), stages, strict=True):
            self._pools[outcome, len(self._splits) - 1] = stage.members
        self._tested_rows = fit.fitter.rows

        models = [FoldStage(stages, fold, self._t_kept) for fold in range(len(folds))]
        scores = [
            model.score(y[i], t[i], W=x[i], sample_weight=None if weights is None else weights[i])
            for model, (_, i) in zip(models, folds, strict=True)
        ]
        nuisances = Nuisances.of(y, data.t, [stage.predictions for stage in stages])
        by_role = tuple(map(list, zip(*scores, strict=True)))
        return nuisances, models, np.arange(n)[self._tested_rows], by_role

    def _fit_final(self, Y: Any, T: Any, **arrays: Any) -> None:
        if self._delegates:
            t = np.asarray(T, dtype=float)
            m_hat = t - arrays["nuisances"][1]
            t, m_hat = (values.reshape(len(t), -1)[:, self._t_kept] for values in (t, m_hat))
        else:
            nuisances = Nuisances(*arrays["nuisances"])
            t, m_hat = nuisances.t, nuisances.m_hat
            self._ortho_learner_model_final.restore(self._t_expand, np.shape(T)[1:])
            # The host drops untested rows from everything but the groups.
            if arrays["groups"] is not None:
                arrays["groups"] = arrays["groups"][self._tested_rows]
        weights = np.ones(len(t))
        for name in ("sample_weight", "freq_weight"):
            weights = weights * (1 if arrays[name] is None else np.ravel(arrays[name]))
        data = Data(Y, t, weights=weights)
        check_treatment_model(t, m_hat)
        tau = alignment(data, m_hat)
        self.alignment_ = float(tau[0]) if len(tau) == 1 else tau
        super()._fit_final(Y, T, **arrays)

    def _unfitted_copy(self) -> "AugmentedLinearDML":
        """The same options, and the same treatment levels, without the fit."""
        names = inspect.signature(AugmentedLinearDML).parameters.keys() - {"linear_first_stages"}
        fresh = AugmentedLinearDML(**{name: getattr(self, name) for name in names})
        if self.discrete_treatment:
            fresh.categories = list(self.transformer.categories_[0])
        return fresh

    def score_nuisances(
        self,
        Y: Any,
        T: Any,
        X: Any = None,
        W: Any = None,
        Z: Any = None,
        sample_weight: Any = None,
        y_scoring: Any = None,
        t_scoring: Any = None,
        t_score_by_dim: bool = False,
    ) -> dict[str, list[Any]]:
        """Score each fold's models of Y and T on new rows, with the levels coded as in ``fit``."""
        options = (X, W, Z, sample_weight)
        if self._delegates:
            return super().score_nuisances(Y, T, *options, y_scoring, t_scoring, t_score_by_dim)
        y, t = _host.encode(self, np.asarray(Y), np.asarray(T))
        scores = [
            stage.score(y, t, *options, None, y_scoring, t_scoring, t_score_by_dim)
            for stage in self.models_nuisance_[0]
        ]
        return {
            f"Y_{self.scoring_name(y_scoring)}": [of_y for of_y, _ in scores],
            f"T_{self.scoring_name(t_scoring)}": [of_t for _, of_t in scores],
        }

    @property
    def residuals_(self) -> tuple[Array, Array, Any, Any]:
        """(Y − ĝ − θ̂(X)·m̂, T − m̂, X, W), from cached values.

        Under ADML, the regression of the first on the second returns the fitted effect.
        """
        cached = getattr(self, "_cached_values", None)
        if self._delegates or cached is None:
            return super().residuals_
        residuals = self._ortho_learner_model_final.residuals(cached.nuisances, cached.X)
        return (*residuals, cached.X, cached.W)

    @property
    def pool_summary_(self) -> pd.DataFrame | None:
        """Each pool member's out-of-fold losses and role; None without a pool."""
        return pool_table(self._pools, ["outcome", "repetition"])

    @property
    def dowhy(self) -> Any:
        """The host's DoWhy wrapper, pointed at the bridge in :mod:`augmented_dml.dowhy`."""
        stand_in = copy.copy(self)
        # The wrapper names the estimator to DoWhy by module, and DoWhy loads only its own kind.
        stand_in.__module__ = "augmented_dml.dowhy"
        return DoWhyWrapper(stand_in)


def _check_counts(freq_weight: Any, n: int) -> None:
    normalise_weights(freq_weight, n)
    if np.any(np.mod(np.asarray(freq_weight, dtype=float), 1)):
        raise InputError("freq_weight must hold whole counts. Put other weights in sample_weight.")
