"""Learners as people bring them, each with the kind of outcome that it is made for.

``compat/learners.py`` adds the slow ones, and those of other packages.
"""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn import compose, ensemble, feature_selection, linear_model, model_selection, svm, tree
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, SplineTransformer, StandardScaler

EFFECTS = {"real": 0.5, "binary": 0.1, "count": 0.5}
OLS = linear_model.LinearRegression()


def draw(outcome, n=1500, seed=0):
    """(x, y, t), with a linear m and g. Ignoring x0 would more than double the estimate."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, size=(n, 3))
    t = 1.5 * x[:, 0] + rng.uniform(-1, 1, size=n)
    if outcome == "binary":
        return x, rng.binomial(1, 0.5 + 0.1 * t + 0.24 * x[:, 0]) * 1.0, t
    if outcome == "count":
        return x, rng.poisson(3 + 0.5 * t + 1.5 * x[:, 0]) * 1.0, t
    return x, 0.5 * t + 1.5 * x[:, 0] + rng.normal(size=n), t


class Chance(RegressorMixin, BaseEstimator):
    """A regressor that raises on anything but zeros and ones."""

    def fit(self, X, y):
        self.inner_ = linear_model.LogisticRegression().fit(X, y)
        return self

    def predict(self, X):
        return self.inner_.predict_proba(X)[:, 1]


class Squashed(RegressorMixin, BaseEstimator):
    """A regressor that takes any target, and quietly predicts between 0 and 1."""

    def fit(self, X, y):
        self.inner_ = clone(OLS).fit(X, y)
        return self

    def predict(self, X):
        return expit(4 * self.inner_.predict(X) - 2)


class AutoML(RegressorMixin, BaseEstimator):
    """Chooses a model on a split that it draws from NumPy's global generator."""

    def fit(self, X, y):
        models = [clone(OLS), tree.DecisionTreeRegressor(max_depth=3)]
        a, b, ya, yb = model_selection.train_test_split(X, y)
        self.best_ = max(models, key=lambda model: model.fit(a, ya).score(b, yb))
        return self

    def predict(self, X):
        return self.best_.predict(X)


def pretrained(outcome, learner):
    return FrozenEstimator(clone(learner).fit(*draw(outcome, 5000, seed=1)[:2]))


def search(learner, scoring=None, **grid):
    return model_selection.GridSearchCV(learner, grid, scoring=scoring, cv=2)


LOGIT, RIDGE = linear_model.LogisticRegression(), linear_model.Ridge()
POISSON = linear_model.PoissonRegressor(alpha=1e-3)
SMALL_TREE = {"min_samples_leaf": 30}
BOOSTED = {"max_iter": 25, "max_depth": 2, "learning_rate": 0.3}
LOGGED = {"func": np.log1p, "inverse_func": np.expm1}
QUICK = {
    "real": [
        OLS,
        linear_model.RidgeCV(),
        linear_model.LassoCV(cv=model_selection.KFold(2, shuffle=True)),
        linear_model.ElasticNet(0.01),
        linear_model.BayesianRidge(),
        linear_model.HuberRegressor(),
        linear_model.SGDRegressor(),
        PLSRegression(2),
        KernelRidge(),
        svm.LinearSVR(),
        KNeighborsRegressor(25),
        tree.DecisionTreeRegressor(**SMALL_TREE),
        ensemble.RandomForestRegressor(10, **SMALL_TREE),
        ensemble.HistGradientBoostingRegressor(**BOOSTED),
        ensemble.VotingRegressor([("a", RIDGE), ("b", tree.ExtraTreeRegressor(**SMALL_TREE))]),
        ensemble.StackingRegressor([("a", RIDGE), ("b", KNeighborsRegressor(20))], RIDGE, cv=2),
        make_pipeline(StandardScaler(), PCA(), RIDGE),
        make_pipeline(SplineTransformer(), RIDGE),
        make_pipeline(feature_selection.SelectKBest(feature_selection.f_regression, k=2), OLS),
        search(RIDGE, alpha=[0.1, 10]),
        compose.TransformedTargetRegressor(RIDGE, transformer=StandardScaler()),
        compose.TransformedTargetRegressor(RIDGE, transformer=QuantileTransformer(n_quantiles=50)),
        pretrained("real", OLS),
        AutoML(),
    ],
    "binary": [
        LOGIT,
        linear_model.LogisticRegressionCV(cv=2),
        LinearDiscriminantAnalysis(),
        QuadraticDiscriminantAnalysis(),
        GaussianNB(),
        KNeighborsClassifier(40),
        CalibratedClassifierCV(svm.LinearSVC(), cv=2),
        ensemble.RandomForestClassifier(10, **SMALL_TREE),
        ensemble.HistGradientBoostingClassifier(**BOOSTED),
        make_pipeline(StandardScaler(), feature_selection.SelectKBest(k=2), LOGIT),
        search(LOGIT, "roc_auc", fit_intercept=[True, False]),
        search(RIDGE, "roc_auc", alpha=[0.1, 10]),
        pretrained("binary", LOGIT),
        Chance(),
        Squashed(),
    ],
    "count": [
        POISSON,
        linear_model.TweedieRegressor(power=1.5, alpha=1e-3),
        ensemble.HistGradientBoostingRegressor(loss="poisson", **BOOSTED),
        tree.DecisionTreeRegressor(criterion="poisson", **SMALL_TREE),
        ensemble.BaggingRegressor(POISSON, 3),
        compose.TransformedTargetRegressor(RIDGE, **LOGGED),
        search(RIDGE, "neg_mean_poisson_deviance", alpha=[0.1, 10]),
        search(POISSON, "neg_mean_poisson_deviance", alpha=[1e-3, 1]),
    ],
}


@dataclass
class Row:
    """A learner as the outcome model, beside a right treatment model or a useless one."""

    outcome: str
    learner: object

    def __str__(self):
        return f"{self.outcome}: {' '.join(repr(self.learner).split())[:60]}"

    def fit(self, host, *, ours, model_t=OLS, n=1500):
        """The estimate's error and its standard error."""
        (x, y, t), learner = draw(self.outcome, n), self.learner
        np.random.seed(0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if host == "doubleml":
                from doubleml import DoubleMLData, DoubleMLPLR

                from augmented_dml.doubleml import AugmentedPLR

                kind, data = (
                    AugmentedPLR if ours else DoubleMLPLR,
                    DoubleMLData.from_arrays(x, y, t),
                )
                model = kind(data, learner, model_t, n_folds=2).fit()
                return model.coef[0] - EFFECTS[self.outcome], model.se[0]
            from econml.dml import LinearDML

            from augmented_dml.econml import AugmentedLinearDML

            classes = self.outcome == "binary" and hasattr(learner, "predict_proba")
            options = {"model_y": learner, "model_t": model_t, "discrete_outcome": classes}
            model = (AugmentedLinearDML if ours else LinearDML)(**options).fit(y, t, W=x)
            effect = model.intercept__inference()
            return np.ravel(effect.point_estimate)[0] - EFFECTS[self.outcome], np.ravel(
                effect.stderr
            )[0]


def rows(learners):
    return [Row(outcome, learner) for outcome, some in learners.items() for learner in some]
