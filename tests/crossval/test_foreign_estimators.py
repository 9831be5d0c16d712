"""Estimators of other libraries. Each stand-in has the interface of the one that it names."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import StackingRegressor, VotingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import predconf as pc
from predconf import regions

N, SURVIVAL = 60, "Surv(time, event) ~ pred + age"
RNG = np.random.default_rng(0)
X = RNG.normal(size=(N, 3))
DATA = pd.DataFrame({"age": RNG.normal(size=N), "kin": np.arange(N) // 3, "start": 0})
DATA["time"], DATA["event"] = RNG.exponential(np.exp(-2 * X[:, 0])), RNG.random(N) < 0.8
DATA["y"] = X[:, 0] + RNG.normal(size=N)
COX = {"family": "cox", "cv": KFold(2)}
# Every stand-in learns minus the log time of the events, so all should give these.
SLOPES = [
    Ridge().fit(X[rows], -np.log(DATA["time"][rows]))
    for rows in (train[DATA["event"][train]] for train, _ in KFold(2).split(X))
]
RISKS = np.concatenate([SLOPES[0].predict(X[:30]), SLOPES[1].predict(X[30:])])


class XGBRegressor(RegressorMixin, BaseEstimator):
    def __init__(self, objective="survival:cox"):
        self.objective = objective

    def fit(self, X, y):
        self.ridge_ = Ridge().fit(X[y > 0], -np.log(y[y > 0]))
        self.coef_ = self.ridge_.coef_
        return self

    def predict(self, X):
        return np.exp(self.ridge_.predict(X))


class SurvivalAnalysisMixin:
    pass


class SurvivalModel(SurvivalAnalysisMixin, RegressorMixin, BaseEstimator):
    """IPCRidge, FastSurvivalSVM, Coxnet or componentwise boosting, by what it keeps in coef_."""

    def __init__(self, keeps="slopes of time"):
        self.keeps, self.coef_ = keeps, None

    @property
    def _predict_risk_score(self):
        return self.keeps != "slopes of time"

    def fit(self, X, y):
        self.ridge_ = Ridge().fit(X[y["event"]], -np.log(y["time"][y["event"]]))
        slopes = self.ridge_.coef_
        forms = {"path": np.outer(slopes, [0, 0.5, 1]), "intercept": np.append(9, slopes)}
        self.coef_ = forms.get(self.keeps, -slopes)
        return self

    def predict(self, X):
        risks = self.ridge_.predict(X)
        return risks if self._predict_risk_score else np.exp(-risks)


class XGBClassifier(LogisticRegression):
    def fit(self, X, y):
        if set(y) != set(range(len(set(y)))):
            raise ValueError("Invalid classes inferred from unique values of `y`.")
        return super().fit(X, y)


@pytest.mark.parametrize(
    "estimator",
    [
        XGBRegressor(),
        make_pipeline(StandardScaler(with_std=False), SurvivalModel()),
        GridSearchCV(SurvivalModel("path"), {"keeps": ["slopes of time"]}, scoring=lambda *_: 0),
        *map(SurvivalModel, ["path", "intercept", "the other sign"]),
    ],
    ids=lambda x: type(x).__name__,
)
def test_a_survival_learner_gets_its_target_and_gives_a_risk_and_its_weights(estimator):
    options = {"estimator": estimator, "train": "raw", **COX}
    results = regions.summarize_weights(X, list("abc"), SURVIVAL, DATA, **options)
    assert_allclose(results.model.predictions, RISKS)
    assert_allclose(results.features["weight"], np.mean([x.coef_ for x in SLOPES], axis=0))


@pytest.mark.parametrize(
    ("estimator", "formula", "message"),
    [
        (XGBRegressor("survival:aft"), SURVIVAL, "needs a target that predconf cannot give"),
        (VotingRegressor([("a", XGBRegressor())]), SURVIVAL, "the same objective"),
        (GridSearchCV(XGBRegressor("x"), {"objective": ["survival:cox"]}), SURVIVAL, "the same"),
        (XGBRegressor(), "Surv(start, time, event) ~ pred", "start times"),
        (XGBRegressor(), "time ~ pred", "set up for censored times"),
    ],
)
def test_a_target_that_cannot_be_given_is_refused(estimator, formula, message):
    with pytest.raises(pc.PredconfError, match=message):
        pc.cross_validate(
            estimator, X, formula, DATA, family="cox" if "Surv" in formula else "gaussian"
        )


def test_selectors_refuse_censored_times():
    with pytest.raises(pc.PredconfError, match="censored times"):
        regions.select(X, list("abc"), SURVIVAL, DATA, estimator=XGBRegressor(), **COX)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        (["no", "yes"], {"family": "binomial", "event": "no"}),
        ([1, 2], {"family": "binomial"}),
        ([2, 0], {"family": "binomial", "event": 0}),
        (["c", "a", "b"], {"family": "multinomial"}),
    ],
)
def test_a_classifier_that_takes_only_codes_gets_them(labels, options):
    data = DATA.assign(y=np.array(labels)[pd.qcut(DATA["y"], len(labels), labels=False)])
    found, expected = (
        regions.summarize_weights(X, list("abc"), "y ~ age", data, estimator=x, cv=2, **options)
        for x in (XGBClassifier(), LogisticRegression())
    )
    assert_allclose(found.model.predictions, expected.model.predictions, atol=1e-6)
    assert_allclose(found.features["weight"], expected.features["weight"], atol=1e-6)


def test_splitters_at_two_depths_keep_groups_whole():
    seen = []

    class Recording(GroupKFold):
        def split(self, X, y, groups):
            seen.append(DATA.set_index("y")["kin"][y].tolist() == list(groups))
            return super().split(X, y, groups)

    options = {"groups": "kin", "cv": 2}
    inner = RidgeCV([1], cv=Recording(2))
    search = GridSearchCV(inner, {"fit_intercept": [True]}, cv=Recording(2))
    pc.cross_validate(search, X, "y ~ age", DATA, **options)
    assert seen == [True] * 8
    stack = StackingRegressor([("ridge", Ridge())], cv=GroupKFold(2))
    with pytest.raises(pc.PredconfError, match="Give that one a number of folds"):
        pc.cross_validate(
            GridSearchCV(stack, {"passthrough": [True]}), X, "y ~ age", DATA, **options
        )
