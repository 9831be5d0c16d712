"""An expression of the prediction gives what a ready-made column of its values gives."""

import pickle
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import special
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import predconf as pc

LEFT = {
    "gaussian": "y",
    "gamma": "cost",
    "binomial": "case",
    "quasipoisson": "count",
    "negbin": "count",
    "ordinal": "grade",
    "cox": "Surv(time, event)",
    "cause-specific": "Surv(time, status)",
    "finegray": "Surv(time, status)",
    "clogit": "case",
}
# Each expression of x equals the column "ready" once x is made from it by the function.
CONVERSIONS = {
    "1 - x": lambda d: 1 - d.ready,
    "x / 100": lambda d: 100 * d.ready,
    "plogis(x)": lambda d: special.logit(d.ready),
    "x - age": lambda d: d.ready + d.age,
    "-x": lambda d: -d.ready,
    "np.exp(-x)": lambda d: -np.log(d.ready),
}
FORMS = ["I({})", "qlogis({})", "bs({}, df=4)", "log({})", "I({0}) + I(({0})^2)", "I({}) * sex"]


def simulated(seed, size=160):
    rng = np.random.default_rng(seed)
    age, signal = rng.normal(size=(2, size))
    eta = 0.4 * age + signal
    event = rng.random(size) < 0.8
    return pd.DataFrame(
        {
            "age": age,
            "sex": rng.choice(["f", "m"], size),
            "ready": special.expit(0.9 * eta),
            "other": special.expit(eta + rng.normal(size=size)),
            "y": 0.5 + 0.2 * (eta + rng.normal(size=size)),
            "cost": rng.gamma(4, np.exp(eta / 3) / 8),
            "case": 1 * (eta + rng.logistic(size=size) > 0),
            "count": rng.poisson(np.exp(eta / 2) * rng.gamma(2, 0.5, size)),
            "grade": np.digitize(eta + rng.logistic(size=size), [-1, 1]),
            "time": rng.exponential(np.exp(-eta)),
            "event": 1 * event,
            "status": event * rng.choice([1, 1, 2], size),
            "set": np.arange(size) // 8,
            "fold": np.arange(size) // 8 % 4,
            "centre": np.arange(size) // 8 % 2,
        }
    )


def options_of(family):
    if family in ("cause-specific", "finegray"):
        return {"family": "finegray" if family == "finegray" else "cox", "cause": 1}
    return {"family": family, "link": "log" if family == "gamma" else None}


def formula_of(family, terms):
    return f"{LEFT[family]} ~ {terms} + age + sex" + " + strata(set)" * (family == "clogit")


def drawn(results, kind, **settings):
    ax = results.plot(kind, ax=Figure().subplots(), **settings)
    return np.concatenate([np.ravel(line.get_xydata()) for line in ax.lines] + [ax.get_xlim()])


def answers(model, family, plot):
    results, folded = model.fit(), model.fit(folds="fold")
    timed = {"horizon": 0.7} if "Surv" in LEFT[family] else {}
    threshold = {"threshold": 0.4} if timed or family == "binomial" else {}
    questions = {
        "direction": lambda: [results.partial_corr, results._analysis.direction],
        "performance": lambda: results.performance,
        "status": lambda: results.to_dict()["status"],
        "flags": lambda: [flag.check for flag in results.summary().flags],
        "notes": lambda: str(len(results.summary().notes)),
        "metrics": lambda: results.metrics(0, **timed, **threshold),
        "calibration": lambda: results.calibration(**timed).to_frame(),
        "slope of a score": lambda: results.calibration().to_frame(),
        "fold test": lambda: [folded.test().statistic, folded.partition["prediction"]],
        "quantiles": lambda: results.quantiles(3),
        "bias": lambda: results.bias_test(19, rng=0).to_frame(),
        "meta": lambda: results.meta("centre", **timed).to_frame(),
        "plot": lambda: drawn(results, plot, **timed if plot != "quantiles" else {}),
    }
    found = {}
    for name, ask in questions.items():
        try:
            found[name] = ask()
        except pc.PredconfError:
            found[name] = "refused"
    return found


def assert_same(found, expected, name=""):
    if isinstance(expected, pd.DataFrame):
        assert found.shape == expected.shape, name
        found, expected = (x.select_dtypes("number") for x in (found, expected))
    if np.asarray(expected).dtype.kind in "fi":
        assert_allclose(found, expected, rtol=1e-5, atol=1e-7, err_msg=name)
    else:
        assert found == expected, name


@pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
@pytest.mark.parametrize("seed, family", list(enumerate(LEFT)))
def test_every_answer_of_a_fit(seed, family):
    data = simulated(seed)
    expression = list(CONVERSIONS)[(seed + 4) % len(CONVERSIONS)]
    form = FORMS[seed * 5 // 3 % len(FORMS)]
    check_fit(data, family, expression, form, ["distribution", "quantiles", "decision"][seed % 3])


def check_fit(data, family, expression, form, plot):
    data = data.assign(x=CONVERSIONS[expression])
    found, expected = (
        answers(
            pc.glm(
                formula_of(family, form.format(text).replace("I(ready)", "ready")),
                data.drop(columns=unused),
                prediction=name,
                **options_of(family),
            ),
            family,
            plot,
        )
        for text, name, unused in ((expression, "x", "ready"), ("ready", "ready", "x"))
    )
    assert expected["direction"][1] == 1
    assert expected["fold test"][0] > 0
    for name in expected:
        assert_same(found[name], expected[name], name)


def class_data(seed=0, size=300):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(size, 3))
    data = pd.DataFrame(special.softmax(scores, axis=1), columns=list("abc"))
    labels = np.array(list("abc"))[(scores + rng.gumbel(size=scores.shape)).argmax(axis=1)]
    return data.assign(y=labels, age=rng.normal(size=size), fold=np.arange(size) % 4)


@pytest.mark.parametrize("form", ["I({} / 100)", "log({} / 100)"])
def test_class_probabilities_as_percentages(form):
    data, names = class_data(), list("cab")
    percentages = data.assign(**{name: 100 * data[name] for name in names})
    found, expected = (
        pc.mnlogit(f"y ~ {' + '.join(map(x.format, names))} + age", table, prediction=names)
        for x, table in ((form, percentages), (form.replace(" / 100", ""), data))
    )
    assert_same(found.fit().calibration().to_frame(), expected.fit().calibration().to_frame())
    assert_same(found.fit().performance, expected.fit().performance)
    assert_same(*(x.fit(folds="fold").test().statistic for x in (found, expected)))


@pytest.mark.parametrize(
    "terms",
    [
        "{1 - s}",
        "log((1 - s) / s)",
        "log(-log(s))",
        "log(p / (1 - p))",
        "I(log(p) - log(1 - p))",
        "log(-log(1 - p))",
        "np.log(1 - s)",
        "ns(qlogis(1 - s), df=2)",
        "poly(x=1 - s, degree=2)",
        "scale(1 - s)",
        "rank(1 - s)",
        "(1 - s).rank()",
        "p.rank()",
        "cut(1 - s, 3)",
        "I((1 - s)^2) + I(1 - s)",
        "I(1 - s) + I(s^2)",
        "I(p^2) + p",
        "p + I(p * age)",
        "pmin(p, 0.5) + pmax(p, 0.5)",
        "link(flip(s))",
    ],
)
def test_the_raw_prediction_is_inside_any_link_or_basis(terms):
    data = simulated(0).assign(p=lambda d: d.ready, s=lambda d: 1 - d.ready)
    name = "p" if "p" in terms.replace("np.", "").replace("poly", "").replace("flip", "") else "s"
    context = {"logit": special.logit, "flip": lambda x: 1 - x}
    formula = f"case ~ {terms.replace('link', 'logit')} + age"
    results = pc.logit(formula, data, prediction=name, context=context).fit()
    brier = np.mean((data.case - data.ready) ** 2)
    assert results.performance["brier"] == pytest.approx(brier)
    if "flip" in terms:
        assert pickle.loads(pickle.dumps(results)).performance["brier"] == pytest.approx(brier)


def test_two_columns_in_one_expression_are_one_prediction():
    data = simulated(1).assign(a=lambda d: 2 * d.ready - d.other)
    found = pc.logit("case ~ I((a + other) / 2) + age", data, prediction=["a", "other"]).fit()
    assert_same(
        found.performance, pc.logit("case ~ ready", data, prediction="ready").fit().performance
    )


def test_a_transformed_outcome_is_compared_with_the_same_transform():
    data = simulated(2).assign(pred=lambda d: 100 * d.ready)
    results = pc.ols("log(cost) ~ log(pred / 100) + age", data).fit(folds="fold")
    error = np.mean(np.log(data.cost / data.ready) ** 2)
    assert results.performance["r2"] == pytest.approx(1 - error / np.log(data.cost).var(ddof=0))


@pytest.mark.parametrize(
    "family, form", [("gaussian", "I({})"), ("binomial", "bs({}, df=4)"), ("cox", "I({})")]
)
def test_screen_and_compare(family, form):
    data = simulated(3)
    ready = data[["ready", "other"]]
    for function in (pc.screen, partial(pc.compare, n_resamples=99, rng=0)):
        with warnings.catch_warnings(action="ignore", category=pc.PredconfWarning):
            found, expected = (
                function(
                    formula_of(family, form.format(text)),
                    data,
                    columns,
                    family=family,
                    folds="fold",
                ).to_frame()
                for text, columns in (("1 - pred", 1 - ready), ("pred", ready))
            )
        assert expected["pvalue"]["ready"] < 0.05
        assert_same(found, expected)


class Negated(RegressorMixin, BaseEstimator):
    def __init__(self, sign=-1):
        self.sign = sign

    def fit(self, X, y):
        self.ridge_ = Ridge().fit(X, y)
        return self

    def predict(self, X):
        return self.sign * self.ridge_.predict(X)


@pytest.mark.parametrize(
    "family, form", [("gaussian", "I({})"), ("binomial", "ns({}, df=2)"), ("cox", "I({})")]
)
def test_cross_validate_and_the_scorer(family, form):
    data, answered = simulated(4), []
    X = data[["ready", "other"]]
    for text, sign in (("-pred", -1), ("pred", 1)):
        formula = formula_of(family, form.format(text).replace("I(pred)", "pred"))
        results = pc.cross_validate(Negated(sign), X, formula, data, family=family, cv=KFold(4))
        fitted = Negated(sign).fit(X, data["y"])
        score = pc.scorer(formula, data, family=family)(fitted, X[80:])
        assert score > 0
        permuted = results.permutation_test(9, rng=0)
        answered.append([score, results.test().statistic, permuted.statistic, *results.performance])
    assert_same(*answered)
