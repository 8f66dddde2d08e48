"""``AugmentedLinearDML``: EconML's LinearDML with the ADML score."""

import copy
import inspect
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from econml.dml import LinearDML
from econml.dowhy import DoWhyWrapper
from econml.inference import BootstrapInference

from augmented_dml._core.absorption import Factors, absorb, lost_effects
from augmented_dml._core.allowance import scarcity
from augmented_dml._core.data import (
    Array,
    Data,
    Indices,
    cluster_codes,
    normalise_weights,
)
from augmented_dml._core.identification import check_data, check_treatment_model
from augmented_dml._core.scores import PARTIALLING_OUT, OutcomeMode, Score, ScoreName, resolve_score
from augmented_dml._core.solver import LOST_DIRECTIONS, alignment
from augmented_dml._engine.fit import Specification, fit_model
from augmented_dml._nuisance.estimators import RandomState, draw_seed
from augmented_dml._nuisance.folds import Folds, unpack_folds
from augmented_dml._nuisance.learners import Pool, pool_learners
from augmented_dml._progress import progress
from augmented_dml._state import all_or_nothing
from augmented_dml._tables.beside import check_order, read_factors
from augmented_dml.econml import _host, _options
from augmented_dml.econml._bootstrap import UnitBootstrap
from augmented_dml.econml._final_stage import FinalStage
from augmented_dml.econml._first_stage import FoldStage
from augmented_dml.econml._inputs import Controls, fingerprint, read_counts
from augmented_dml.econml._record import Record, Rows
from augmented_dml.errors import AugmentedDMLWarning, DeclinedError, InputError
from augmented_dml.report.column import ESTIMAND
from augmented_dml.report.pool import pool_table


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

    _models_nuisance: list[list[Any]]
    _cached_values: Any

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
        fixed_effects: Any = None,
    ) -> "AugmentedLinearDML":
        """Estimate the model, as ``LinearDML.fit`` does. A failure keeps the previous fit.

        Parameters
        ----------
        groups : (n,), optional
            Keeps clusters within folds and, under our scores, clusters the inference.
        fixed_effects : array, frame or list of arrays, optional
            Labels, such as the unit's and the period's. The first is the default of ``groups``.
        """
        arrays = {"X": X, "W": W, "sample_weight": sample_weight, "freq_weight": freq_weight}
        arrays |= {"sample_var": sample_var, "groups": groups}
        if self._check_options() != PARTIALLING_OUT:
            for name in ("sample_weight", "freq_weight", "sample_var", "groups"):
                check_order(name, arrays[name], [Y, T, X, W])
            check_order("fixed_effects", fixed_effects, [Y, T, X, W])
            if groups is not None and np.size(groups) != len(Y):
                raise InputError(
                    "groups must hold one label for each row. For two-way clusters, use estimate "
                    "or AugmentedPLR."
                )
        rows = Rows(read_factors(fixed_effects, len(Y)), read_counts(freq_weight, len(Y)))
        return self._fit(Y, T, arrays, Controls.of(X, W), rows, cache_values, inference)

    def _fit(
        self,
        Y: Any,
        T: Any,
        arrays: dict[str, Any],
        controls: Controls,
        rows: Rows,
        cache_values: bool,
        inference: Any,
    ) -> "AugmentedLinearDML":
        with all_or_nothing(self), progress("Fitting"):
            self._method = self._check_options()
            self._record, self._rows = Record(controls), rows
            if self._delegates:
                _check_hosts_score(rows.factors, arrays["groups"])
            else:
                self._seed = draw_seed(copy.deepcopy(self.random_state))
                if rows.factors and arrays["groups"] is None:
                    arrays["groups"] = next(iter(rows.factors.values()))
                if (weights := arrays["sample_weight"]) is not None:
                    arrays["sample_weight"] = normalise_weights(weights, len(Y), rows.counts)
            self._record.weighted = arrays["sample_weight"] is not None
            super().fit(Y, T, **arrays, cache_values=cache_values, inference=inference)
            self._had_pool = self.pool is not None
            if not cache_values:
                self._rows = Rows({}, None)
        return self

    def _fit_resample(self, original: "AugmentedLinearDML", rows: Indices, **arrays: Any) -> Any:
        """Fit to some of the rows of a fit in progress, with its categories and fixed effects."""
        factors = {name: codes[rows] for name, codes in original._rows.factors.items()}
        own = Rows(factors, read_counts(arrays.get("freq_weight"), len(rows)), is_resample=True)
        Y, T, controls = arrays.pop("Y"), arrays.pop("T"), original._record.controls
        return self._fit(Y, T, {"sample_weight": None} | arrays, controls, own, False, None)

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
            if not isinstance(self._rows.tested, slice):
                raise DeclinedError(
                    "New features need a new estimate of g, and the folds left rows out of the "
                    "cache. Call fit again."
                )
            names = ("X", "W", "sample_weight", "freq_weight", "sample_var", "groups")
            arrays = {name: getattr(cached, name) for name in names}
            splits = [*map(unpack_folds, self._record.packed_splits)]
            rows = Rows(self._rows.factors, self._rows.counts, replayed=splits)
            return self._fit(
                cached.Y, cached.T, arrays, self._record.controls, rows, True, inference
            )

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
        pool = pool_learners(self.pool, self._seed)
        return Specification(self._method, learners, folds, pool, self._seed)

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
        record, rows = self._record, self._rows
        y, t = _host.encode(self, Y, T)
        n = len(y)
        columns = t.reshape(n, t.size // n)
        self._t_kept, self._t_expand = _host.treatment_columns(
            self, columns, warn=not self._delegates
        )
        plain = Data(
            y,
            columns[:, self._t_kept],
            record.controls.matrix(X, W, n),
            weights=None if sample_weight is None else np.ravel(sample_weight).astype(float),
            counts=rows.counts,
            layout=record.controls.layout,
        )
        clusters = None if groups is None else cluster_codes(groups)
        data = absorb(replace(plain, clusters=clusters), rows.factors, groups)
        record.rows = n if rows.counts is None else int(rows.counts.sum())
        if self._delegates:
            if data.absorbed is not None:
                warnings.warn(lost_effects(data), AugmentedDMLWarning, stacklevel=2)
            check_data(plain)
            return super()._fit_nuisances(Y, T, X, W, Z, sample_weight=sample_weight, groups=groups)

        split, rng = len(rows.predictions), self._random_state
        replayed = rows.replayed[split:]
        folds = replayed[0] if replayed else _options.draw_folds(self, rng, Y, T, X, W, groups)
        data = replace(data, basis=self._ortho_learner_model_final.basis(X, n))
        fit = fit_model(data, self._specification(folds), n_jobs=self.n_jobs, keep_models=True)
        fits = [fit.refit(outcome) for outcome in y.reshape(n, -1).T]
        stages = [each.stage for each in fits]
        record.fingerprint = record.fingerprint or fingerprint(plain)
        for note in record.add_split(fits, self.cate_output_names()):
            if not rows.is_resample:
                warnings.warn(note, AugmentedDMLWarning, stacklevel=2)
        rows.add_split(fits)

        controls = Controls(data.layout)
        models = [FoldStage(stages, k, self._t_kept, controls) for k in range(len(folds))]
        scores = [
            model.test_scores(
                data.x[i], y[i], t[i], None if data.weights is None else data.weights[i]
            )
            for model, (_, i) in zip(models, folds, strict=True)
        ]
        # The host would average predictions over splits, so it gets none; see ``_fit_final``.
        return (y,), models, np.arange(n)[rows.tested], tuple(map(list, zip(*scores, strict=True)))

    def _fit_final(self, Y: Any, T: Any, **arrays: Any) -> None:
        if self._delegates:
            t = np.asarray(T, dtype=float)
            m_hat = t - arrays["nuisances"][1]
            t, m_hat = (values.reshape(len(t), -1)[:, self._t_kept] for values in (t, m_hat))
            weights = np.ones(len(t))
            for name in ("sample_weight", "freq_weight"):
                weights = weights * (1 if arrays[name] is None else np.ravel(arrays[name]))
            data = Data(Y, t, weights=weights)
            check_treatment_model(data, m_hat)
        else:
            data, arrays["nuisances"] = self._solve(Y, T, arrays["X"], arrays["sample_var"])
            m_hat = np.mean([split[0].m_hat for split in self._rows.predictions], axis=0)
        tau = alignment(data, data.with_effects(data.t, m_hat))
        self.alignment_ = float(tau[0]) if len(tau) == 1 else tau
        super()._fit_final(Y, T, **arrays)

    def _solve(self, Y: Any, T: Any, X: Any, sample_var: Any) -> tuple[Data, tuple[Array, ...]]:
        """Solve each split on its own. Returns the data, and the splits' mean residuals."""
        final, rows = self._ortho_learner_model_final, self._rows
        assert rows.data is not None
        data = replace(rows.data, y=_host.encode_outcome(self, Y), within_variance=sample_var)
        median = self.mc_agg == "median"
        final.solve(data, X, rows.predictions, self._t_expand, np.shape(T)[1:], median=median)
        if final.has_lost_directions:
            if rows.is_resample:
                raise InputError(LOST_DIRECTIONS)
            warnings.warn(LOST_DIRECTIONS, AugmentedDMLWarning, stacklevel=2)
        for note in () if rows.is_resample else self._scarcity:
            warnings.warn(note, AugmentedDMLWarning, stacklevel=2)
        by_split = (final.residuals(data, X, own, r) for r, own in enumerate(rows.predictions))
        residuals = tuple(np.mean(each, axis=0) for each in zip(*by_split, strict=True))
        self._models_nuisance = [
            [stage.followed_by(final, split) for stage in stages]
            for split, stages in enumerate(self._models_nuisance)
        ]
        if self._cached_values is not None:
            self._cached_values = self._cached_values._replace(nuisances=residuals)
        return data, residuals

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
    def notes_(self) -> list[str]:
        """What the fit absorbed, dropped or replaced. ``summary`` shows them too."""
        return [*self._record.notes, *self._scarcity]

    @property
    def allowance_(self) -> Array:
        """The allowance for bias in each average effect's error, by outcome and treatment."""
        shape = len(self.cate_output_names()), len(self.cate_treatment_names())
        return np.zeros(shape) if self._delegates else np.array([a for a, _ in self._allowances])

    @property
    def _allowances(self) -> list[tuple[Array, Array]]:
        return [] if self._delegates else self._ortho_learner_model_final.allowances

    @property
    def _scarcity(self) -> list[str]:
        pairs = (pair for own in self._allowances for pair in zip(*own, strict=True))
        return [note for pair in pairs for note in scarcity("an average effect", *pair)]

    def summary(self, *args: Any, **kwargs: Any) -> Any:
        """The host's summary, with the estimand, any fixed effects and notes under it."""
        summary = super().summary(*args, **kwargs)
        absorbed = ", ".join(self._record.fixed_effects)
        lines = [ESTIMAND] + [f"Fixed effects: {absorbed}"] * bool(absorbed)
        if self.pool_summary_ is not None:
            sizes = ", ".join(f"{size:.3g}" for size in self.allowance_.ravel())
            lines.append(f"Allowance for bias, included in the average effect's error: {sizes}")
        lines += self.notes_
        if summary is not None:
            # The host prints this text into HTML as it is.
            lines = [line.replace("<", "‹").replace(">", "›") for line in lines]
            summary.extra_txt = "\n".join([summary.extra_txt or "", *lines])
        return summary

    @property
    def pool_summary_(self) -> pd.DataFrame | None:
        """Each pool member's out-of-fold losses and role; None without a pool."""
        return pool_table(self._record.pools, ["outcome", "repetition"])

    @property
    def dowhy(self) -> Any:
        """The host's DoWhy wrapper, pointed at the bridge in :mod:`augmented_dml.dowhy`."""
        stand_in = copy.copy(self)
        # The wrapper names the estimator to DoWhy by module, and DoWhy loads only its own kind.
        stand_in.__module__ = "augmented_dml.dowhy"
        return DoWhyWrapper(stand_in)


def _check_hosts_score(factors: Factors, groups: Any) -> None:
    if factors:
        raise DeclinedError(
            "'partialling out' is LinearDML itself, which has no fixed effects. Leave score_type "
            "at 'ADML'."
        )
    if groups is not None:
        warnings.warn(
            "Under 'partialling out', as in LinearDML, groups only shapes the folds and the "
            "standard errors ignore it. The other scores cluster them.",
            AugmentedDMLWarning,
            stacklevel=2,
        )
