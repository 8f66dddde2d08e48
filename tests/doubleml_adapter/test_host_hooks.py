"""Pins the private parts of DoubleML that the adapter relies on."""

import inspect

import numpy as np
import pandas as pd
import pytest
from doubleml import DoubleMLPLIV, DoubleMLPLR
from helpers import OLS, as_data

from augmented_dml import datasets
from augmented_dml.doubleml import AugmentedPLIV, AugmentedPLR, _host
from augmented_dml.doubleml._base import Augmented
from augmented_dml.doubleml._framework import ClusteredFramework

SIGNATURES = {
    DoubleMLPLR._nuisance_est: "self smpls n_jobs_cv external_predictions return_models",
    DoubleMLPLR._est_causal_pars: "self psi_elements",
    DoubleMLPLR._se_causal_pars: "self",
    DoubleMLPLR._sensitivity_element_est: "self preds",
    DoubleMLPLR._format_score_info_str: "self",
    DoubleMLPLR._nuisance_tuning: "self smpls param_grids scoring_methods n_folds_tune n_jobs_cv "
    "search_mode n_iter_randomized_search",
    DoubleMLPLR._nuisance_tuning_optuna: "self optuna_params scoring_methods cv optuna_settings",
    DoubleMLPLR._initialize_arrays: "self",
    DoubleMLPLR._initialize_ml_nuisance_params: "self",
    DoubleMLPLIV._nuisance_est: "self smpls n_jobs_cv external_predictions return_models",
    DoubleMLPLIV._initialize_ml_nuisance_params: "self",
    DoubleMLPLR._check_learner: "learner learner_name regressor classifier",
    DoubleMLPLR.fit: "self n_jobs_cv store_predictions external_predictions store_models",
    _host.DoubleMLFramework._calc_sensitivity_analysis: "self cf_y cf_d rho level",
    _host.DoubleMLBLP._predict_and_aggregate: "self basis",
    _host.check_bootstrap: "method n_rep_boot",
    _host.draw_multipliers: "method n_rep_boot n_obs",
    _host.aggregate_repetitions: "all_coefs all_ses",
    _host.resolve_optuna_scoring: "scoring_method learner params_name",
    _host.tune_on_grid: "y x train_inds learner param_grid scoring_method n_folds_tune n_jobs_cv "
    "search_mode n_iter_randomized_search fold_specific_target",
    _host.tune_with_optuna: "y x learner param_grid_func scoring_method cv optuna_settings "
    "learner_name params_name",
}


@pytest.mark.parametrize("hook", SIGNATURES, ids=lambda hook: hook.__name__)
def test_signature(hook):
    assert list(inspect.signature(hook).parameters) == SIGNATURES[hook].split()


@pytest.mark.parametrize(
    ("kinds", "host"),
    [
        ((Augmented, AugmentedPLR), DoubleMLPLR),
        ((Augmented, AugmentedPLIV), DoubleMLPLIV),
        ((ClusteredFramework,), _host.DoubleMLFramework),
    ],
)
def test_every_private_override_is_pinned(kinds, host):
    overrides = {
        name for kind in kinds for name in vars(kind) if callable(getattr(host, name, None))
    }
    private = {name for name in overrides if name[0] == "_" and name[1] != "_"}
    assert private
    assert private <= {hook.__name__ for hook in SIGNATURES}


def test_private_attributes():
    data = as_data(datasets.make_clustered(10, 5, random_state=0))
    model = DoubleMLPLR(data, OLS, OLS).fit(store_models=True)
    expected = {
        model: "_dml_data _learner _params _predict_method _score _framework _predictions "
        "_nuisance_targets _nuisance_loss _models _sensitivity_elements _i_rep _i_treat "
        "_is_cluster_data _n_folds_per_cluster",
        model.framework: "_boot_t_stat _n_rep_boot _boot_method",
        model.cate(
            pd.DataFrame(np.ones(50))
        ): "_blp_model _blp_omega _all_coef _all_se _coef _se _is_gate",
    }
    for owner, names in expected.items():
        assert set(names.split()) <= vars(owner).keys()
    assert (data._d.name, list(data._X.columns)) == ("d", ["X1", "X2", "X3"])
