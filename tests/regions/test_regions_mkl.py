import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

import predconf as pc
from predconf.regions import SimpleMKLClassifier, SimpleMKLRegressor
from predconf.regions._simple_mkl import Kernels, Problem

LABELS = np.repeat(list("cabd"), [2, 3, 40, 1])  # one kernel is kept, the others are made anew


def sample(n=24):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, len(LABELS)))
    y = X[:, 0] + X[:, 3] / 2 + rng.normal(size=n) / 2
    return X * rng.uniform(0.5, 3, len(LABELS)) + 5, y


def normalized(X):
    blocks = [X[:, name == LABELS] - X[:, name == LABELS].mean(axis=0) for name in "cabd"]
    return [block / np.sqrt(np.sum(block**2) / len(X)) for block in blocks]


def dual_optimum(X, targets, C, epsilon=None):
    """MKL's dual: maximise the linear part less t, where t ≥ β'K_mβ / 2 for every kernel."""
    blocks, n = normalized(X), len(X)
    if epsilon is None:
        to_beta, linear = np.diag(targets.ravel()), np.ones(targets.size)
    else:
        to_beta, linear = (
            np.hstack([np.eye(n), -np.eye(n)]),
            np.r_[targets[0], -targets[0]] - epsilon,
        )
    forms = [to_beta.T @ np.kron(np.eye(len(targets)), x @ x.T) @ to_beta for x in blocks]
    sums = np.pad(np.kron(np.eye(len(targets)), np.ones(n)) @ to_beta, ((0, 0), (0, 1)))
    below = {
        "type": "ineq",
        "fun": lambda v: np.array([v[-1] - v[:-1] @ x @ v[:-1] / 2 for x in forms]),
        "jac": lambda v: np.array([np.r_[-x @ v[:-1], 1] for x in forms]),
    }
    found = minimize(
        lambda v: v[-1] - linear @ v[:-1],
        np.zeros(len(linear) + 1),
        jac=lambda v: np.r_[-linear, 1],
        method="SLSQP",
        bounds=[(0, C)] * len(linear) + [(None, None)],
        constraints=[below, {"type": "eq", "fun": lambda v: sums @ v, "jac": lambda v: sums}],
        options={"ftol": 1e-9, "maxiter": 1000},
    )
    assert found.success
    return -found.fun


@pytest.mark.parametrize("kind", ["two classes", "three classes", "regression"])
def test_the_objective_matches_a_general_optimiser(kind):
    X, y = sample()
    options = {"C": 2.0, "tol": 1e-4}
    if kind == "regression":
        model = SimpleMKLRegressor(LABELS, epsilon=0.2, **options).fit(X, y)
        expected = dual_optimum(X, y[None], 2.0, 0.2)
    else:
        classes = np.digitize(y, [0] if kind == "two classes" else [-0.5, 0.5])
        model = SimpleMKLClassifier(LABELS, **options).fit(X, classes)
        positives = np.array([[1]] if kind == "two classes" else [[0], [1], [2]])
        expected = dual_optimum(X, np.where(classes == positives, 1.0, -1.0), 2.0)
    assert model.objective_ == pytest.approx(expected, abs=1e-4)
    assert model.duality_gap_ <= 1e-4
    assert model.kernel_weights_.min() >= 0
    assert model.kernel_weights_.sum() == pytest.approx(1)


def test_the_weight_map_reproduces_the_kernel_machine_on_new_rows():
    X, y = sample(60)
    train, new = X[:40], X[40:]
    model = SimpleMKLClassifier(LABELS, tol=1e-3).fit(train, y[:40] > 0)
    inner, outer = 0, 0
    for name, weight in zip(model.regions_, model.kernel_weights_, strict=True):
        seen, unseen = ((x - train.mean(axis=0))[:, name == LABELS] for x in (train, new))
        scale = np.trace(seen @ seen.T) / 40
        inner, outer = (
            inner + weight * seen @ seen.T / scale,
            outer + weight * unseen @ seen.T / scale,
        )
        by_formula = weight * model.dual_coef_ @ seen / scale
        np.testing.assert_allclose(model.coef_[:, name == LABELS], by_formula, atol=1e-12)
    expected = SVC(kernel="precomputed", tol=1e-8).fit(inner, y[:40] > 0).decision_function(outer)
    np.testing.assert_allclose(new @ model.coef_[0] + model.intercept_, expected, atol=1e-4)
    np.testing.assert_allclose(model.decision_function(new), expected, atol=1e-4)


def test_one_kernel_is_the_plain_svm():
    X, y = sample(60)
    X = X[:, :5] - 5
    ours = SimpleMKLClassifier(normalize=False, tol=1e-6).fit(X, y > 0)
    plain = SVC(kernel="linear", tol=1e-8).fit(X, y > 0)
    np.testing.assert_allclose(ours.decision_function(X), plain.decision_function(X), atol=1e-4)
    ours = SimpleMKLRegressor(tol=1e-6).fit(X, y)
    scaled = X / np.sqrt(X.var(axis=0).sum())
    plain = SVR(kernel="linear", tol=1e-8).fit(scaled, y)
    np.testing.assert_allclose(ours.predict(X), plain.predict(scaled), atol=1e-4)


def test_a_kernel_of_weight_zero_returns():
    X, y = sample()
    members = [np.flatnonzero(name == LABELS) for name in "cabd"]
    kernels = Kernels(np.hstack(normalized(X)), members)
    targets = np.sign(y)[None]
    problem = Problem(kernels, targets, SVC(kernel="precomputed", tol=1e-6))
    solution, _ = problem.solve(np.array([0.0, 0, 0, 1]), 1e-4, 500)
    assert solution.weights[0] > 0.1
    assert solution.objective == pytest.approx(dual_optimum(X, targets, 1.0), abs=1e-4)


def test_neither_units_nor_copies_of_its_features_help_a_region():
    X, y = sample(40)
    model = SimpleMKLRegressor(LABELS, tol=1e-4).fit(X, y)
    grown = np.hstack([X * np.where(LABELS == "a", 1000, 1), X[:, LABELS == "b"], X[:, :1] * 0])
    other = SimpleMKLRegressor([*LABELS, *"b" * 40, "flat"], tol=1e-4).fit(grown, y)
    np.testing.assert_allclose(other.kernel_weights_, [*model.kernel_weights_, 0], atol=1e-4)
    unscaled = SimpleMKLRegressor(LABELS, normalize=False).fit(X, y)
    assert unscaled.kernel_weights_[2] > model.kernel_weights_[2]  # the large region of noise


def test_an_unlabelled_feature_is_not_used():
    X, y = sample()
    model = SimpleMKLRegressor([None, *LABELS[1:]]).fit(X, y)
    without = SimpleMKLRegressor(LABELS[1:]).fit(X[:, 1:], y)
    np.testing.assert_allclose(model.coef_, [0, *without.coef_], atol=1e-9)


def test_a_limit_on_the_regions_gives_the_optimum_among_those_that_enter():
    X, y = sample(60)
    limited = SimpleMKLRegressor(LABELS, max_regions=2, tol=1e-4).fit(X, y)
    assert list(limited.regions_[limited.kernel_weights_ > 0]) == ["c", "a"]
    alone = SimpleMKLRegressor(LABELS[:5], tol=1e-4).fit(X[:, :5], y)
    assert limited.objective_ == pytest.approx(alone.objective_, rel=1e-3)
    every, free = (SimpleMKLRegressor(LABELS, max_regions=x, tol=1e-4).fit(X, y) for x in (9, None))
    assert every.objective_ == pytest.approx(free.objective_, rel=1e-3)


def test_an_early_stop_gets_a_warning():
    with pytest.warns(pc.PredconfWarning, match="duality gap"):
        SimpleMKLRegressor(LABELS, max_iter=1).fit(*sample())


@parametrize_with_checks([SimpleMKLClassifier(), SimpleMKLRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
