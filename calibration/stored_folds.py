"""Stored out-of-fold predictions: the fold test, the partition and the intervals."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from scipy.special import expit
from sklearn import ensemble, linear_model, neighbors, neural_network, svm
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.pipeline import make_pipeline

import predconf as pc
from calibration import outcomes
from calibration.cell import ALPHA, AT_MOST, Cell, Outcomes

FORMULA = "y ~ pred + age + site"
LEARNERS: dict[str, Callable[[], Any]] = {
    "ridge": lambda: linear_model.Ridge(20),
    "lasso": lambda: linear_model.Lasso(0.02),
    "selection": lambda: make_pipeline(SelectKBest(f_regression, k=3), linear_model.Ridge()),
    "neighbours": lambda: neighbors.KNeighborsRegressor(10, algorithm="brute"),
    "SVM": svm.SVR,
    "forest": lambda: ensemble.RandomForestRegressor(
        8, max_features=0.3, min_samples_leaf=3, random_state=0
    ),
    "boosting": lambda: ensemble.GradientBoostingRegressor(
        n_estimators=10, learning_rate=0.3, max_features=0.3, random_state=0
    ),
    "network": lambda: neural_network.MLPRegressor(
        hidden_layer_sizes=8, solver="lbfgs", max_iter=20, random_state=0
    ),
}
SLOW = ("forest", "boosting", "network")
LARGER: dict[str, Callable[[], Any]] = {
    "forest of 30 full trees": lambda: ensemble.RandomForestRegressor(
        30, max_features=0.3, random_state=0
    ),
    "boosting of 60 trees": lambda: ensemble.GradientBoostingRegressor(
        n_estimators=60, max_features=0.3, random_state=0
    ),
    "network of 32 and 16 units": lambda: neural_network.MLPRegressor(
        hidden_layer_sizes=(32, 16), solver="lbfgs", alpha=1, max_iter=60, random_state=0
    ),
}
STOPPED_EARLY = partial(
    ensemble.GradientBoostingRegressor,
    n_estimators=30,
    learning_rate=0.3,
    max_features=0.3,
    n_iter_no_change=2,
    random_state=0,
)


def sample(
    rng: np.random.Generator,
    setting: str,
    effect: float = 0.0,
    n: int = 200,
    width: int = 20,
    sites: int = 4,
) -> tuple[np.ndarray, pd.DataFrame]:
    age, site = rng.normal(size=n), rng.permutation(n) % sites
    X, noise = rng.normal(size=(n, width)), rng.normal(size=n)
    if "unequal" in setting:
        spread = np.array([0.5, 1, 1, 3])[site]
        X, noise = X * spread[:, None], noise * spread
    if "heavy" in setting:
        X, noise = rng.standard_t(3, (n, width)), rng.standard_t(3, n)
    eta = 0.4 * age + np.linspace(-0.4, 0.4, sites)[site] + effect * X[:, :3].sum(axis=1)
    if "noise" not in setting:
        X = (
            X
            + np.outer(age, np.resize([0.8, -0.5, 0.3], width))
            + np.sin(np.outer(site, np.arange(width))) / 2
        )
    y = 1.0 * (rng.random(n) < expit(1.5 * eta)) if "binary" in setting else eta + noise
    return X, pd.DataFrame({"y": y, "age": age, "site": pd.Categorical(site)})


def stored(
    learner: Callable[[], Any], X: np.ndarray, data: pd.DataFrame, folds: np.ndarray, y: Any = None
) -> pd.DataFrame:
    y, pred = data["y"].to_numpy() if y is None else y, np.empty(len(X))
    with (
        warnings.catch_warnings(action="ignore"),
        sklearn.config_context(assume_finite=True, skip_parameter_validation=True),
    ):
        for fold in np.unique(folds):
            test = folds == fold
            pred[test] = learner().fit(X[~test], y[~test]).predict(X[test])
    return data.assign(pred=pred, fold=folds)


def rejections(
    data: pd.DataFrame, formula: str = FORMULA, family: str | None = None, **fit: Any
) -> Outcomes:
    family = family or ("binomial" if data["y"].nunique() == 2 else "gaussian")
    model = pc.glm(formula, data, family=family)
    return {
        "as if fixed": model.fit(**fit).test("formula").pvalue <= ALPHA,
        "fold test": model.fit(folds="fold", **fit).test("formula").pvalue <= ALPHA,
        "folds not kept": model.fit(folds=True, **fit).test("formula").pvalue <= ALPHA,
    }


def learner_null(learner: Callable[[], Any], setting: str, rng: np.random.Generator) -> Outcomes:
    X, data = sample(rng, setting)
    return rejections(stored(learner, X, data, np.arange(200) % 5))


def strained(setting: str, rng: np.random.Generator) -> Outcomes:
    """Attempts to break the test."""
    X, data = sample(
        rng,
        setting,
        width=1 if "one feature" in setting else 20,
        n=60 if "one out" in setting else 200,
    )
    folds = np.arange(len(X)) % (2 if "two folds" in setting else 5)
    if "one out" in setting:
        folds = np.arange(len(X))
    elif "site out" in setting:
        folds = data["site"].cat.codes.to_numpy()
    elif "stratified" in setting:
        folds[np.argsort(data["y"].to_numpy(), kind="stable")] = folds.copy()
    elif "sizes" in setting:
        folds = np.digitize(np.arange(200), [5, 15, 40, 90])
    learner = (
        LeastSquares if "one feature" in setting or "one out" in setting else LEARNERS["ridge"]
    )
    formula = "y ~ pred + s(age) + site" if "s(age)" in setting else FORMULA
    if "families" in setting:
        kin = np.arange(200) % 50
        X, data["y"] = X + rng.normal(size=(50, 20))[kin], data["y"] + rng.normal(size=50)[kin]
        return rejections(stored(learner, X, data, folds), groups=kin)
    return rejections(stored(learner, X, data, folds), formula)


class LeastSquares(RegressorMixin, BaseEstimator):
    """With a ridge, and none of scikit-learn's cost for each of many folds."""

    def __init__(self, ridge: float = 1.0) -> None:
        self.ridge = ridge

    def fit(self, X: np.ndarray, y: np.ndarray) -> "LeastSquares":
        self.centre, self.mean, X = X.mean(axis=0), y.mean(), X - X.mean(axis=0)
        self.coef = np.linalg.solve(X.T @ X + self.ridge * np.eye(X.shape[1]), X.T @ y)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        return (X - self.centre) @ self.coef + self.mean


def other_outcome(family: str, rng: np.random.Generator) -> Outcomes:
    data, formula = outcomes.sample(family, rng, n=200)
    X, y = np.c_[data["pred"], rng.normal(size=(200, 2))], data["y"].to_numpy(float)
    y = y - np.log(data["time"].to_numpy()) / 2 if family == "cox" else y
    return rejections(stored(LeastSquares, X, data, np.arange(200) // 4 % 5, y), formula, family)


def many_folds(family: str, count: int, rng: np.random.Generator) -> Outcomes:
    """Stratified folds of 15 or 20 rows, and a skewed prediction, as a hazard ratio is."""
    data, formula = outcomes.sample(family if family in outcomes.LEFT else "ordinal", rng, n=600)
    X = np.c_[data["pred"], data["age"] + rng.normal(size=600) / 2, rng.normal(size=(600, 3))]
    if family == "gaussian":
        data, formula = data.assign(y=data["age"] - rng.exponential(size=600)), "y ~ pred + age"
    y, folds = data["y"].to_numpy(float), np.empty(600, int)
    folds[np.argsort(y, kind="stable") if family == "cox" else slice(None)] = np.arange(600) % count
    if family == "cox":
        y = pc.coxph(formula, data)._confound_model.outcome.for_regressor
    # The confounds' part is taken out, so that a skewed function of the rest adds nothing.
    known = np.c_[np.ones(600), data[["age", "sex"]]]
    X = X - known @ np.linalg.lstsq(known, X)[0]
    pred = stored(LeastSquares, X, data, folds, y)["pred"]
    data["pred"] = np.exp((pred - pred.mean()) / pred.std())
    test = pc.glm(formula, data, family=family).fit(folds=folds).test("formula")
    return {"fold test": test.pvalue <= ALPHA, "mean z, in hundredths": test.statistic}


def larger_learner(learner: Callable[[], Any], rng: np.random.Generator) -> Outcomes:
    X, data = sample(rng, "confounds", width=10)
    return rejections(stored(learner, X, data, np.arange(200) % 5))


def on_abide(table: pd.DataFrame, rng: np.random.Generator) -> Outcomes:
    """Real features, and an outcome made from age and site alone."""
    site = pd.factorize(table["site"])[0]
    y = (
        table["age"] / table["age"].std()
        + rng.normal(size=site.max() + 1)[site]
        + rng.normal(size=len(table))
    )
    X = table.drop(columns=["age", "site"]).to_numpy()
    data = table[["age", "site"]].assign(y=y)
    return rejections(stored(LeastSquares, X, data, rng.permutation(len(X)) % 5))


def power(effect: float, setting: str, rng: np.random.Generator) -> Outcomes:
    X, data = sample(rng, setting, effect)
    family, binary = "binomial" if "binary" in setting else "gaussian", "binary" in setting
    model = (linear_model.RidgeClassifier if binary else linear_model.Ridge)(20)
    results = pc.cross_validate(model, X, FORMULA, data, family=family)
    retrained = results.permutation_test(99, rng=rng)
    return {
        "fold test": results.test("formula").pvalue <= ALPHA,
        "retraining": retrained.pvalue <= ALPHA,
    }


def partition(count: int, rng: np.random.Generator) -> Outcomes:
    """Beside what the same fold models give on a fresh test set, and on a very large one."""
    (X, data), fresh, large = (sample(rng, "", 0.16, n, sites=10) for n in (500, 500, 20_000))
    folds = np.arange(500) % count
    models = [
        LeastSquares().fit(X[folds != x], data["y"].to_numpy()[folds != x]) for x in range(count)
    ]

    def fit(X: np.ndarray, data: pd.DataFrame, **options: Any) -> pc.Results:
        pred = np.array([x.predict(X) for x in models])[
            np.arange(len(X)) % count, np.arange(len(X))
        ]
        return pc.ols(FORMULA, data.assign(pred=pred, fold=np.arange(len(X)) % count)).fit(
            **options
        )

    results, other, truth = (
        fit(X, data, folds="fold"),
        fit(*fresh),
        fit(*large).partition["prediction"],
    )
    _, low, high = results.bootstrap(99, rng=rng).loc["prediction"]
    return {
        "increment": results.partition["prediction"],
        "increment, fresh": other.partition["prediction"],
        "confounds": results.explained["confounds"],
        "confounds, fresh": other.explained["confounds"],
        "coverage": low <= truth <= high,
    }


def follow_ups(effect: float, rng: np.random.Generator) -> Outcomes:
    """Two sets of features are equally good, and the slope is the same at each site."""
    X, data = sample(rng, "noise", effect, width=6)
    copies = [X + rng.normal(size=X.shape) / 2 for _ in range(2)]
    data = stored(LeastSquares, copies[0], data, np.arange(200) % 5)
    data["other"] = stored(LeastSquares, copies[1], data, data["fold"].to_numpy())["pred"]
    results = pc.ols(FORMULA, data).fit(folds="fold")
    compared = pc.compare(FORMULA, data, ["pred", "other"], folds="fold", n_resamples=99, rng=rng)
    found = {
        "by": results.by("site").heterogeneity.pvalue <= ALPHA,
        "compare": compared.differences["pvalue"].iloc[0] <= ALPHA,
    }
    if effect == 0:
        found["unique"] = compared.to_frame()["pvalue_unique"].iloc[0] <= ALPHA
        found["bias_test"] = results.bias_test(99, rng=rng).pvalue <= ALPHA
    return found


def cells(abide: Path | None) -> list[Cell]:
    level = {"fold test": AT_MOST, "folds not kept": AT_MOST}
    settings = ("noise", "confounds", "unequal variances", "binary, noise", "binary, confounds")
    strains = [
        "one feature, noise",
        "one feature, two folds, noise",
        "leave one out",
        "leave one out, one feature, noise",
    ]
    strains += [
        "leave one site out",
        "binary, stratified",
        "stratified, noise",
        "heavy tails",
        "unequal sizes",
        "s(age)",
        "families",
    ]
    found = [
        Cell(
            "fold-learners",
            f"{name}: {x}",
            partial(learner_null, learner, x),
            500 if name in SLOW else 1000,
            level,
        )
        for name, learner in LEARNERS.items()
        for x in settings
    ]
    found += [
        Cell("fold-learners", f"{name}: confounds", partial(larger_learner, learner), 200, level)
        for name, learner in LARGER.items()
    ]
    found += [
        Cell(
            "many-folds", f"{x}, {y} folds", partial(many_folds, x, y), 400, {"fold test": AT_MOST}
        )
        for x, y in [("cox", 30), ("cox", 40), ("ordinal", 40), ("gaussian", 40)]
    ]
    found += [Cell("fold-strains", x, partial(strained, x), 1000, level) for x in strains]
    found += [
        Cell("fold-strains", x, partial(other_outcome, x), 1000, level) for x in outcomes.LEFT
    ]
    found.append(
        Cell("fold-strains", "early stopping", partial(learner_null, STOPPED_EARLY, ""), 500, level)
    )
    if abide:
        table = pd.read_csv(abide).rename(columns={"AGE_AT_SCAN": "age", "SITE_ID": "site"})
        X = table.iloc[:, 6:66].dropna(axis=1)
        X = X.loc[:, X.std() > 0]
        table = ((X - X.mean()) / X.std()).assign(age=table["age"], site=table["site"])
        found.append(Cell("fold-strains", "ABIDE features", partial(on_abide, table), 1000, level))
    powers = [(0.15, "noise"), (0.2, "noise"), (0.2, "confounds"), (0.3, "binary, confounds")]
    found += [Cell("fold-power", f"{x}, effect {y}", partial(power, y, x), 500) for y, x in powers]
    found += [
        Cell("fold-partition", f"{x} folds", partial(partition, x), 1000, {"coverage": (0.92, 1)})
        for x in (2, 5, 10, 20)
    ]
    for effect in (0, 0.25):
        names = ["by", "compare", *["unique", "bias_test"] * (effect == 0)]
        found.append(
            Cell(
                "fold-questions",
                f"effect {effect}",
                partial(follow_ups, effect),
                1000,
                dict.fromkeys(names, AT_MOST),
            )
        )
    return found
