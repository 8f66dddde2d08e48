"""Coverage with a wrong treatment model and a right outcome model, feature by feature."""

import numpy as np
import pandas as pd
import statsmodels.api as sm
from common import as_data, by, options, report, simulate
from doubleml import DoubleMLPLR
from econml.dml import LinearDML
from sklearn.linear_model import LassoCV, LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_predict

from augmented_dml import datasets
from augmented_dml.doubleml import AugmentedPLR
from augmented_dml.econml import AugmentedLinearDML

RUNS, LASSO_RUNS = 200, 100
G, M = datasets.polynomial(2), LinearRegression()


def rows(estimator, estimates, errors, theta):
    thetas = np.atleast_1d(theta)
    for j, (estimate, se) in enumerate(zip(np.ravel(estimates), np.ravel(errors), strict=True)):
        yield {"estimator": estimator, "effect": thetas[j], "error": estimate - thetas[j], "se": se}


def in_doubleml(sample, seed, *, g=G, m=M, host=True, basis=None):
    models = [AugmentedPLR(as_data(sample), g, m, weights=sample.weights, random_state=seed)]
    if host:
        np.random.seed(seed)
        models.append(DoubleMLPLR(as_data(sample), g, m))
    for model in models:
        fitted = model.fit() if basis is None else model.fit().cate(pd.DataFrame(basis))
        yield from rows(type(model).__name__, fitted.coef, fitted.se, sample.theta)


def in_econml(sample, seed, *, m=M, host=True, modifiers=0, **settings):
    for kind in (AugmentedLinearDML, LinearDML)[: 1 + host]:
        model = kind(model_y=G, model_t=m, random_state=seed, **settings).fit(
            sample.y,
            sample.t,
            X=sample.x[:, :modifiers] if modifiers else None,
            W=sample.x[:, modifiers:],
            groups=sample.groups,
            sample_weight=sample.weights,
        )
        final = model.model_final_
        yield from rows(kind.__name__, final.coef_, final.coef_stderr_, sample.theta)


def clusters(seed):
    sample = datasets.make_clustered(50, 40, random_state=seed)
    yield from in_doubleml(sample, seed, host=False)
    yield from in_econml(sample, seed)
    yield from plain_hc3(sample, seed, G, M)


def memorising(seed):
    sample = datasets.make_sparse(300, random_state=seed)
    yield from in_doubleml(sample, seed, g=M)
    yield from plain_hc3(sample, seed, M, M)


def plain_hc3(sample, seed, g, m):
    """The same regression as ours, for a g that is linear in its target, by statsmodels."""
    folds = AugmentedPLR(as_data(sample), g, m, random_state=seed).smpls[0]
    l_hat, g_of_t, m_hat = (
        cross_val_predict(learner, sample.x, target, cv=folds)
        for learner, target in ((g, sample.y), (g, sample.t), (m, sample.t))
    )
    design = np.column_stack([sample.t, np.ones(len(m_hat)), m_hat, g_of_t])
    fit = sm.OLS(sample.y - l_hat, design).fit()
    influence = fit.model.pinv_wexog[0] * fit.resid / (1 - fit.get_influence().hat_matrix_diag)
    sums = influence if sample.groups is None else np.bincount(sample.groups, influence)
    yield from rows("ADML, plain HC3", fit.params[0], np.linalg.norm(sums), sample.theta)


def varying(seed):
    sample = datasets.make_varying(random_state=seed)
    basis = np.column_stack([np.ones(len(sample.y)), sample.x[:, :2]])
    yield from in_doubleml(sample, seed, host=False, basis=basis)
    yield from in_econml(sample, seed, modifiers=2)


def two_treatments(seed):
    sample = datasets.make_two_treatments(random_state=seed)
    yield from in_doubleml(sample, seed, host=False)
    yield from in_econml(sample, seed)


def levels(seed):
    sample = datasets.make_levels(random_state=seed)
    yield from in_econml(sample, seed, m=LogisticRegression(), discrete_treatment=True)


def weights(seed):
    sample = datasets.make_weighted(random_state=seed)
    yield from in_doubleml(sample, seed, host=False)
    yield from in_econml(sample, seed, host=False)


def binary(seed):
    yield from in_doubleml(datasets.make_binary(random_state=seed), seed, m=LogisticRegression())


def lasso(seed):
    learner = LassoCV(cv=3, tol=1e-3)
    yield from in_doubleml(datasets.make_sparse(random_state=seed), seed, g=learner, m=learner)


DESIGNS = {
    "50 clusters of 40": clusters,
    "varying effect": varying,
    "two treatments": two_treatments,
    "three levels": levels,
    "unequal weights": weights,
    "binary treatment": binary,
    "memorising learners": memorising,
}


def run(name, design, seed):
    return [{"design": name, **row} for row in design(seed)]


if __name__ == "__main__":
    settings = options(__doc__)
    runs = pd.concat(
        [
            simulate(run, DESIGNS.items(), RUNS, settings),
            simulate(run, [("lasso: sparse g, dense m", lasso)], LASSO_RUNS, settings),
        ]
    )
    report("features", by(runs, ["design", "estimator", "effect"]), settings)
