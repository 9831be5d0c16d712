from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn import linear_model, preprocessing
from sklearn.compose import TransformedTargetRegressor
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import BaggingRegressor
from sklearn.feature_selection import RFE, SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeRegressor

import predconf as pc
from predconf import regions
from predconf.regions._stability import Stability, first_to_enter

LABELS = np.repeat(["noise", "signal", "confound", "more noise"], [6, 2, 2, 10])
FORMULA = "y ~ pred + age"


def sample(n=150):
    rng = np.random.default_rng(0)
    age, signal, noise = rng.normal(size=(3, n))
    X = rng.normal(size=(n, len(LABELS)))
    X += 2 * np.outer(signal, LABELS == "signal") + 2 * np.outer(age, LABELS == "confound")
    y = age + signal + noise / 2
    data = {"y": y, "age": age, "ill": np.where(y > 0, "case", "control")}
    data |= {"kind": np.digitize(y, [-0.7, 0.7]), "kin": np.arange(n) // 3}
    return X * rng.uniform(1, 2, len(LABELS)) + 3, pd.DataFrame(data)


X, DATA = sample()
Y = DATA["y"].to_numpy()


@pytest.mark.parametrize(
    "model",
    [
        Ridge(),
        KernelRidge(),
        SVR(kernel="linear", C=0.01),
        PLSRegression(),
        RFE(Ridge(), step=5),
        BaggingRegressor(Ridge(), max_features=0.5, random_state=0),
        TransformedTargetRegressor(Ridge(), transformer=StandardScaler()),
        GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1, 9]}, cv=2),
        make_pipeline(SimpleImputer(), preprocessing.RobustScaler(), "passthrough", Lasso(0.1)),
        make_pipeline(preprocessing.MinMaxScaler(), SelectKBest(f_regression), KernelRidge()),
        make_pipeline(preprocessing.MaxAbsScaler(), PCA(4, whiten=True), Ridge()),
        make_pipeline(StandardScaler(copy=False), TruncatedSVD(3, random_state=0), Ridge()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_the_weight_map_reproduces_the_predictions(model):
    frame = pd.DataFrame(X, copy=True).add_prefix("f")
    model.fit(frame[:100].copy(), Y[:100])
    weights = regions.weight_map(model, frame[:100])
    assert np.ptp(model.predict(frame.copy()) - X @ weights) < 1e-8
    np.testing.assert_array_equal(frame, X)


def test_dual_coefficients_of_a_precomputed_kernel_give_the_primal_weights():
    dual = SVC(kernel="precomputed", C=0.1).fit(X @ X.T, Y > 0)
    primal = SVC(kernel="linear", C=0.1).fit(X, Y > 0)
    np.testing.assert_allclose(regions.weight_map(dual, X), primal.coef_[0], atol=1e-6)
    dual = KernelRidge(kernel="precomputed").fit(X @ X.T, Y)
    np.testing.assert_allclose(
        regions.weight_map(dual, X), Ridge(fit_intercept=False).fit(X, Y).coef_
    )
    with pytest.raises(pc.PredconfError, match="must be those rows"):
        regions.weight_map(dual, X[1:])


@pytest.mark.parametrize(
    "model",
    [
        SVR(),
        DecisionTreeRegressor(),
        make_pipeline(preprocessing.Normalizer(), Ridge()),
        make_pipeline(preprocessing.PolynomialFeatures(), Ridge()),
    ],
    ids=str,
)
def test_a_model_that_is_not_linear_has_no_weight_map(model):
    with pytest.raises(pc.PredconfError, match="needs a fitted model"):
        regions.weight_map(model, X)
    with pytest.raises(pc.PredconfError, match="not linear"):
        regions.weight_map(model.fit(X, Y), X)


def test_reordered_columns_are_refused():
    frame = pd.DataFrame(X).add_prefix("f")
    with pytest.raises(pc.PredconfError, match="not those that the model was fitted on"):
        regions.weight_map(Ridge().fit(frame, Y), frame.iloc[:, ::-1])


def test_the_summary_of_the_weights_follows_its_definitions():
    results = regions.summarize_weights(X, LABELS, FORMULA, DATA, estimator=Ridge(), train="raw")
    trains = [train for train, _ in KFold().split(X)]
    weights = pd.DataFrame([Ridge().fit(X[x], Y[x]).coef_ for x in trains]).T
    patterns = [
        np.cov(X[x].T) @ w / np.var(X[x] @ w, ddof=1)
        for x, w in zip(trains, weights.to_numpy().T, strict=True)
    ]
    np.testing.assert_allclose(results.features["weight"], weights.mean(axis=1))
    np.testing.assert_allclose(results.features["pattern"], np.mean(patterns, axis=0))
    frame, by_fold = results.to_frame(), weights.abs().groupby(LABELS, sort=False).mean()
    normalized = weights.mean(axis=1).abs().groupby(LABELS, sort=False).mean()
    ranks = by_fold.rank(ascending=False)
    np.testing.assert_allclose(frame["weight"], normalized)
    np.testing.assert_allclose(frame["share"], normalized / normalized.sum())
    np.testing.assert_allclose(frame["mean_rank"], ranks.mean(axis=1))
    np.testing.assert_allclose(frame["rank_sd"], ranks.std(axis=1))
    assert list(results.ranked().index) == list(normalized.sort_values(ascending=False).index)
    pairs = [spearmanr(by_fold[a], by_fold[b]).statistic for a, b in combinations(range(5), 2)]
    assert results.rank_stability == pytest.approx(np.mean(pairs))


def test_a_suppressor_has_weight_but_no_pattern():
    signal, distractor = np.random.default_rng(0).normal(size=(2, 5000))
    features, data = np.column_stack([signal + distractor, distractor]), {"y": signal}
    frame = regions.summarize_weights(features, ["a", "b"], "y ~ pred", data, estimator=Ridge())
    assert frame.to_frame().loc["b", "share"] == pytest.approx(0.5, abs=0.01)
    assert frame.to_frame().loc["b", "pattern_share"] < 0.05


def test_default_weights_ignore_units_and_raw_ones_say_so():
    rescaled = X * np.where(LABELS == "noise", 1e-3, 1)
    first, second = (regions.summarize_weights(x, LABELS, FORMULA, DATA) for x in (X, rescaled))
    pd.testing.assert_frame_equal(first.to_frame(), second.to_frame())
    raw = regions.summarize_weights(rescaled, LABELS, FORMULA, DATA, per_sd=False)
    assert raw.ranked().index[0] == "noise"
    assert any("per_sd=True" in note for note in raw.summary().notes)


def test_default_weights_are_the_standardised_coefficients_despite_an_outlier():
    features = X.copy()
    features[0, 0] = 1e6
    results = regions.summarize_weights(features, LABELS, FORMULA, DATA)
    expected = np.mean([fitted[-1].coef_ for fitted in results.model.estimators], axis=0)
    np.testing.assert_allclose(results.features["weight"], expected)


@pytest.mark.parametrize(("event", "sign"), [("case", 1), ("control", -1)])
def test_weights_point_towards_the_event(event, sign):
    options = {"family": "binomial", "event": event, "estimator": LogisticRegression(C=0.1)}
    features = regions.summarize_weights(X, LABELS, "ill ~ age", DATA, **options).features
    assert (sign * features.loc[LABELS == "signal", ["weight", "pattern"]] > 0).all().all()


@pytest.mark.parametrize("method", ["univariate", "rfe"])
def test_selection_sees_the_training_rows_alone(method):
    results = regions.select(X, LABELS, FORMULA, DATA, method=method, k=7, train="raw")
    selector = SelectKBest(f_regression, k=7)
    if method == "rfe":
        selector = RFE(Ridge(7), n_features_to_select=7, step=2)
    model = make_pipeline(StandardScaler(), selector, Ridge(7))
    np.testing.assert_allclose(results.model.predictions, cross_val_predict(model, X, Y))
    kept = [model.fit(X[x], Y[x])[1].get_support() for x, _ in KFold().split(X)]
    np.testing.assert_allclose(results.features["selected"], np.mean(kept, axis=0))
    assert results.to_frame().loc["noise", "selected"] == pytest.approx(np.mean(kept, 0)[:6].mean())


def test_a_list_of_sizes_is_searched_in_each_fold():
    features = np.column_stack([np.ones(len(X)), X])
    results = regions.select(features, [None, *LABELS], FORMULA, DATA, k=[1, 4], cv=2, train="raw")
    assert list(results.to_frame()["selected"]) == [0, 1, 1, 0]


@pytest.mark.parametrize("count", [1, 4, 7])
def test_the_first_features_to_enter_are_those_of_least_angle_regression(count):
    entered = linear_model.lars_path(
        StandardScaler().fit_transform(X), Y - Y.mean(), method="lasso"
    )
    assert set(np.flatnonzero(first_to_enter(X, Y, 1.0, count))) == set(entered[1][:count])


def test_stability_frequencies_count_halves_that_keep_groups_whole():
    options = {"estimator": Lasso(0.2), "n_subsamples": 12, "groups": "kin", "rng": 3}
    results = regions.sparse(X, LABELS, FORMULA, DATA, train="raw", **options)
    halves = [Stability(results.model._learner, 1.0, None, 3).half(x) for x in range(12)]
    assert len({half.tobytes() for half in halves}) == 12
    for half in halves:
        assert list(DATA["kin"][half].value_counts()) == [3] * 25
    expected = np.mean([Lasso(0.2).fit(X[x], Y[x]).coef_ != 0 for x in halves], axis=0)
    np.testing.assert_array_equal(results.features["frequency"], expected)
    stable = pd.Series(expected >= 0.75).groupby(LABELS, sort=False).sum()
    assert list(results.to_frame()["n_stable"]) == list(stable)


def test_a_model_with_no_weights_says_so():
    results = regions.sparse(X, LABELS, FORMULA, DATA, estimator=Lasso(99), n_subsamples=2)
    assert "uses no feature" in repr(results)
    assert results.to_frame()["share"].isna().all()


STRATEGIES = {
    "select": {"k": 4},
    "sparse": {"n_subsamples": 4, "n_selected": 4},
    "mkl": {},
    "summarize_weights": {},
}
FAMILIES = {"y": "gaussian", "ill": "binomial", "kind": "multinomial"}


@pytest.mark.parametrize(
    ("name", "outcome", "options"),
    [
        *((name, outcome, {}) for name in STRATEGIES for outcome in FAMILIES),
        ("select", "kind", {"method": "rfe"}),
        ("sparse", "y", {"l1_ratio": 0.5}),
    ],
)
def test_raw_weights_go_to_the_confound_too(name, outcome, options):
    formula, shared = f"{outcome} ~ pred + age", {"family": FAMILIES[outcome], "cv": 2}
    options = shared | STRATEGIES[name] | options
    results = getattr(regions, name)(X, LABELS, formula, DATA, rng=0, train="raw", **options)
    assert set(results.ranked().index[:2]) == {"signal", "confound"}
    if outcome == "y":
        alone = pc.cross_validate(results.model.estimators[0], X, formula, DATA, **shared)
        pd.testing.assert_series_equal(results.partition, alone.partition)


def test_raw_weights_say_that_they_are_not_adjusted():
    results = regions.summarize_weights(X, LABELS, FORMULA, DATA, cv=2, train="raw")
    assert "not adjusted for the confounds" in results.summary().notes[0]
    assert "not adjusted" in results.plot().get_xlabel()
    plt.close("all")


def test_kernel_weights_belong_to_their_regions_in_any_order_and_units():
    labels = pd.Categorical(LABELS, sorted(set(LABELS)))
    results = regions.mkl(X, labels, FORMULA, DATA.assign(y=100 * Y), cv=2, train="raw")
    fits = [
        regions.SimpleMKLRegressor(LABELS).fit(X[x], preprocessing.scale(Y[x]))
        for x, _ in KFold(2).split(X)
    ]
    expected = pd.Series(np.mean([x.kernel_weights_ for x in fits], axis=0), fits[0].regions_)
    np.testing.assert_allclose(
        results.to_frame()["kernel_weight"], expected.sort_index(), atol=1e-4
    )


def test_the_whole_models_test_is_that_of_cross_validate():
    results = regions.summarize_weights(
        X, LABELS, FORMULA, DATA, train="raw", estimator=Ridge(), n_resamples=39, rng=4
    )
    expected = pc.cross_validate(Ridge(), X, FORMULA, DATA).permutation_test(39, rng=4)
    np.testing.assert_allclose(results.permutation.null_distribution, expected.null_distribution)
    assert "trained again in 39 permutations: one-sided p = 0.025" in repr(results)
