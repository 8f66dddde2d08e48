import numpy as np
import pytest
from sklearn import ensemble, linear_model, svm, tree
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from augmented_dml._nuisance.estimators import describe
from augmented_dml._nuisance.twins import as_regressor
from augmented_dml.errors import AugmentedDMLWarning


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    ("classifier", "name", "kept"),
    [
        (
            ensemble.RandomForestClassifier(7, max_depth=3),
            "RandomForestRegressor",
            {"max_depth": 3},
        ),
        (
            ensemble.HistGradientBoostingClassifier(max_iter=5),
            "HistGradientBoostingRegressor",
            {"max_iter": 5},
        ),
        (ensemble.GradientBoostingClassifier(n_estimators=5), "GradientBoostingRegressor", {}),
        (ensemble.BaggingClassifier(tree.DecisionTreeClassifier()), "BaggingRegressor", {}),
        (svm.SVC(C=2.0, probability=True), "SVR", {"C": 2.0}),
        (linear_model.LogisticRegression(C=2.0), "Ridge", {"alpha": 2.0}),
        (linear_model.LogisticRegression(C=np.inf), "LinearRegression", {}),
        (linear_model.LogisticRegression(penalty="l1", solver="liblinear"), "LassoCV", {}),
        (
            make_pipeline(StandardScaler(), linear_model.LogisticRegressionCV()),
            "StandardScaler + RidgeCV",
            {},
        ),
        (
            GridSearchCV(
                tree.DecisionTreeClassifier(), {"max_depth": [1, 2], "criterion": ["gini"]}
            ),
            "GridSearchCV",
            {"param_grid": [{"max_depth": [1, 2]}]},
        ),
    ],
)
def test_a_classifier_gives_a_regressor_of_its_family(classifier, name, kept):
    twin = as_regressor(classifier)
    assert describe(twin) == name
    assert {key: twin.get_params()[key] for key in kept} == kept
    x = np.random.default_rng(0).normal(size=(60, 2))
    assert twin.fit(x, x[:, 0]).score(x, x[:, 0]) > 0.3


def test_a_classifier_without_a_family_says_what_replaces_it():
    with pytest.warns(AugmentedDMLWarning, match="GaussianNB has no regressor"):
        assert describe(as_regressor(GaussianNB())) == "HistGradientBoostingRegressor"
