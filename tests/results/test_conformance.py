"""Every member of a result, for every outcome and design.

Each design gives two routes to the same result. A member must give the same numbers by both, or be
refused by both in words that name it. `test_every_outcome` ties the plain numbers to the truth.
"""

import inspect
import json
import os
import pickle
import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from test_every_outcome import DATA, FEATURES, LEFT, formula, shared

import predconf as pc

ROWS = 320
TERMS = "age + side"
BASE = DATA[:ROWS].assign(
    pred=lambda x: special.expit(x["pred"] / 2),
    other=lambda x: special.expit(x["other"] / 2),
    side=lambda x: np.where(np.sin(7 * x.index) > 0, "left", "right"),
    kin=lambda x: x["set"] // 2,
    centre=lambda x: (x["kin"] - 1).clip(0) // 11,
    rater=lambda x: x["set"] % 11,
    w=lambda x: 1 + x["set"] % 3,
)
pytestmark = pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")


def fit(family, data=BASE, model=None, **options):
    return pc.glm(formula(family, TERMS), data, **shared(family), **model or {}).fit(**options)


def disguised(data):
    """In another order, under other labels, and with a confound in other units."""
    other = data.sample(frac=1, random_state=0).assign(age=lambda x: 365.25 * x["age"] - 7)
    return other.set_axis([f"row {x}" for x in other.index])


def imputations():
    """Three that really differ, in a confound and in the prediction."""
    rng, gaps = np.random.default_rng(1), BASE.index % 4 == 0
    each = [BASE.copy() for _ in range(3)]
    for data in each:
        for name in ("age", "pred"):
            data.loc[gaps, name] = rng.choice(BASE[name], gaps.sum())
    return BASE.assign(age=BASE["age"].mask(gaps)), each


def reordered(model=None, **options):
    return lambda family: [fit(family, x, model, **options) for x in (BASE, disguised(BASE))]


def imputed(**options):
    def routes(family):
        original, each = imputations()
        stack = pd.concat(
            [x.assign(m=m) for m, x in enumerate([original, *each])], ignore_index=True
        )
        pooled = pc.pool(fit(family, x, **options) for x in each)
        return [fit(family, stack, imputations="m", **options), pooled]

    return routes


def counted(family):
    expanded = BASE.loc[BASE.index.repeat(1 + BASE["half"])]
    weights = {"weights": 1 + BASE["half"], "weight_type": "frequency"}
    return [fit(family, model=weights), fit(family, expanded)]


def repeated(family):
    stack = pd.concat(
        [BASE.assign(seed=0), BASE.assign(seed=1, pred=BASE["other"])], ignore_index=True
    )
    return [fit(family, x, folds="fold", repeats="seed") for x in (stack, disguised(stack))]


def trained(family):
    # A mean of neighbours is positive, as a predicted count or cost must be.
    classes = family in ("binomial", "ordinal", "clogit")
    learner = LogisticRegression() if classes else KNeighborsRegressor(20)
    arguments = (learner, FEATURES[:ROWS], formula(family, TERMS), BASE)
    results = pc.cross_validate(*arguments, cv="fold", **shared(family))
    return [results, fit(family, BASE.assign(pred=results.predictions), folds="fold")]


DESIGNS = {
    "plain": reordered(),
    "robust": reordered(cov_type="HC3"),
    "clustered": reordered(groups="kin"),
    "crossed": reordered(groups=["kin", "rater"]),
    "serial": reordered(time="set"),
    "panel": reordered(groups="rater", time="set"),
    "survey": reordered({"weights": "w", "weight_type": "sampling"}, groups="set", strata="fold"),
    "frequencies": counted,
    "repeats": repeated,
    "imputed": imputed(),
    "imputed, out of fold": imputed(folds="fold"),
    "cross-validated": trained,
}
# These draw single rows, so another order gives other draws. Only their estimates are compared.
DRAWS_ROWS = {"plain", "robust", "repeats"}


@cache
def routes(design, family):
    return DESIGNS[design](family)


def unitless(table):
    """Without the rows and columns that carry the unit of age."""
    names = table.index.get_level_values(-1).astype(str)
    return table[(names == "pred") | names.str.startswith("side")]


def in_one_order(values):
    return np.sort(np.asarray(values), axis=0)


def estimates(table, drawn):
    return table if drawn else table.drop(columns=table.filter(regex="low|high|optimism").columns)


def numbers_of(test):
    return [test.statistic, *np.ravel(test.df), test.pvalue]


# Each takes a result, and whether its two routes share their random draws.
MEMBERS = {
    **{
        name: lambda x, drawn, name=name: getattr(x, name)
        for name in [
            "partition",
            "adjusted_partition",
            "explained",
            "partial_corr",
            "partial_r2",
            "effect",
            "performance",
            "terms",
            "nobs",
            "df_resid",
            "nuisance",
            "deviance",
            "llf",
            "aic",
        ]
    },
    **{
        name: lambda x, drawn, name=name: unitless(getattr(x, name))
        for name in ["params", "bse", "tvalues", "pvalues", "coefficients"]
    },
    "conf_int": lambda x, drawn: unitless(x.conf_int(0.1)),
    "fittedvalues": lambda x, drawn: in_one_order(x.fittedvalues),
    "resid": lambda x, drawn: in_one_order(x.resid),
    "predict": lambda x, drawn: in_one_order(x.predict(model="confounds")),
    "test": lambda x, drawn: numbers_of(x.test()),
    "anova": lambda x, drawn: x.anova(),
    "headline": lambda x, drawn: x.headline(),
    "diagnose": lambda x, drawn: x.diagnose()["flagged"],
    "summary": lambda x, drawn: len(x.summary().flags),
    "bootstrap": lambda x, drawn: estimates(x.bootstrap(19, rng=0), drawn),
    "metrics": lambda x, drawn: estimates(x.metrics(19 * drawn, rng=0), drawn),
    "calibration": lambda x, drawn: x.calibration("half").to_frame(),
    "by": lambda x, drawn: x.by("half").to_frame(),
    "meta": lambda x, drawn: x.meta("centre").to_frame(),
    "quantiles": lambda x, drawn: x.quantiles(3),
    "attribute": lambda x, drawn: x.attribute().to_frame(),
    "robustness": lambda x, drawn: x.robustness().to_frame(),
    "measurement_error": lambda x, drawn: x.measurement_error({"age": 0.9}).to_frame(),
    "bias_test": lambda x, drawn: x.bias_test(19, rng=0).to_frame().iloc[:, 0],
    "permutation_test": lambda x, drawn: abs(x.permutation_test(19, rng=0).statistic),
}
# Tests of their own cover these, which give no table.
NOT_NUMBERS = {
    "model",
    "cov_type",
    "plot",
    "report",
    "to_frame",
    "to_statsmodels",
    "to_pygam",
    "to_dict",
}
OUT_OF_FOLD = {"repeats", "imputed, out of fold", "cross-validated"}
POOLED = {"imputed", "imputed, out of fold"}
NO_SHUFFLES = {"crossed", "serial", "panel"}
REFUSED = {
    **dict.fromkeys(["deviance", "llf", "aic"], POOLED),
    "permutation_test": OUT_OF_FOLD | POOLED | NO_SHUFFLES,
    **dict.fromkeys(["bias_test", "meta"], NO_SHUFFLES),
    "measurement_error": set(LEFT) - {"gaussian", "binomial"},
    # One column is no set of class probabilities.
    **dict.fromkeys(["calibration", "quantiles"], frozenset({"multinomial"})),
}
# A cross-validation can train again, which its stored predictions cannot.
ONE_ROUTE = {("cross-validated", "permutation_test")}
# Rows that were copied by hand are rightly flagged as dependent.
ONE_ROUTE |= {("frequencies", "diagnose"), ("frequencies", "summary")}
# One column has no direction among several classes, and so no fold test.
CELLS = [(x, y) for x in DESIGNS for y in LEFT if x not in OUT_OF_FOLD or y != "multinomial"]
# All cells take minutes. By default each outcome meets three designs, in turn.
if "EVERY_CELL" not in os.environ:
    CELLS = [(x, y) for x, y in CELLS if ([*DESIGNS].index(x) + [*LEFT].index(y)) % 4 == 0]


def as_array(value):
    numeric = value.select_dtypes(["number", "bool"]) if isinstance(value, pd.DataFrame) else value
    return np.asarray(numeric, float)


def answer(member, results, drawn):
    try:
        return as_array(MEMBERS[member](results, drawn))
    except pc.PredconfError as error:
        return str(error)


@pytest.mark.parametrize("design, family", CELLS)
def test_both_routes_give_every_member_alike(design, family):
    first, second = DESIGNS[design](family)
    for member in (x for x in MEMBERS if (design, x) not in ONE_ROUTE):
        ours, theirs = (answer(member, x, design not in DRAWS_ROWS) for x in (first, second))
        if {design, family} & REFUSED.get(member, set()):
            assert isinstance(ours, str) and ours == theirs, member
            assert member.removesuffix("_test") in ours.lower(), ours
        else:
            assert not isinstance(ours, str), f"{member}: {ours}"
            assert_allclose(ours, theirs, rtol=2e-4, atol=1e-7, err_msg=member)


def test_no_public_member_is_left_out():
    assert {x for x in dir(pc.Results) if not x.startswith("_")} == set(MEMBERS) | NOT_NUMBERS


@pytest.mark.parametrize("design", DESIGNS)
def test_every_design_is_stored_and_reported_whole(design, tmp_path):
    results = routes(design, "binomial")[0]
    assert repr(pickle.loads(pickle.dumps(results))) == repr(results)
    assert json.loads(json.dumps(results.to_dict()))["test"]["pvalue"] == results.test().pvalue
    results.metrics(19, rng=0), results.bootstrap(19, rng=0)
    results.report(tmp_path / "report.csv")
    text = (tmp_path / "report.csv").read_text()
    assert all(x in text for x in ("Main results", "AUC", results.test().method[1:]))


def rubin(values, variances, complete_df):
    """As in van Buuren's book: the estimate, its variance and Barnard and Rubin's df."""
    count, between = len(values), np.var(values, ddof=1)
    total = np.mean(variances) + (1 + 1 / count) * between
    share = (1 + 1 / count) * between / total
    old = (count - 1) / share**2
    observed = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - share)
    return np.mean(values), total, old * observed / (old + observed)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "ordinal", "cox"])
def test_pooled_follow_ups_are_rubins_rules_of_the_single_ones(family):
    pooled = routes("imputed", family)[1]
    halves = [fit(family, x[x["half"] == 1]) for x in imputations()[1]]
    slopes, events = [x.coefficients.loc["pred"] for x in halves], BASE["event"] @ BASE["half"]
    complete = events - 3 if family == "cox" else halves[0].df_resid
    assert np.ptp([x.estimate for x in slopes]) > 0.1 * slopes[0].std_error
    values, variances = [x.estimate for x in slopes], [x.std_error**2 for x in slopes]
    mean, total, df = rubin(values, variances, complete)
    limits = stats.t.interval(0.95, df, mean, np.sqrt(total))
    assert_allclose(
        pooled.by("half").to_frame().loc[1, ["low", "high"]].astype(float), limits, 1e-5
    )
    assert_allclose(pooled.fittedvalues, sum(x.fittedvalues for x in pooled.fits) / 3)
    each = np.arctanh([x.partial_corr for x in pooled.fits])
    assert pooled.partial_corr == pytest.approx(np.tanh(each.mean()), rel=1e-5)


def test_the_auc_is_pooled_on_the_logit_scale_and_its_interval_grows():
    pooled = routes("imputed", "binomial")[1]
    each = [x.metrics(99, rng=0).loc["auc"] for x in pooled.fits]
    row = pooled.metrics(99, rng=0).loc["auc"]
    logits = special.logit([x.prediction for x in each])
    assert row.prediction == pytest.approx(special.expit(logits.mean()), rel=1e-6)
    widths = [x.prediction_high - x.prediction_low for x in each]
    assert np.mean(widths) < row.prediction_high - row.prediction_low < 1.6 * np.mean(widths)


@pytest.mark.parametrize("function", [pc.screen, pc.compare, pc.sensitivity, pc.cross_validate])
def test_every_entry_point_takes_the_options_of_a_model_and_its_fit(function):
    options = {*inspect.signature(pc.glm).parameters, *inspect.signature(pc.Model.fit).parameters}
    # A cross-validation makes its own prediction, folds and repeats, and is pooled by `pool`.
    own = {"folds", "repeats", "imputations"} if function is pc.cross_validate else set()
    missing = options - {"self", "prediction"} - own - set(inspect.signature(function).parameters)
    assert not missing


@pytest.mark.parametrize(
    "options", [{"groups": ["kin", "rater"]}, {"time": "set"}, {"imputations": "m"}]
)
def test_screen_compare_and_sensitivity_give_the_single_fits_test(options):
    data = BASE
    if "imputations" in options:
        data = pd.concat(
            [x.assign(m=m) for m, x in enumerate(imputations()[1], 1)], ignore_index=True
        )
    text, expected = formula("gaussian", TERMS), fit("gaussian", data, **options).test().pvalue
    with warnings.catch_warnings(action="ignore"):
        tables = [
            pc.screen(text, data, ["pred", "other"], **options),
            pc.compare(text, data, ["pred", "other"], n_resamples=19, rng=0, **options),
            pc.sensitivity(text, data, **options),
        ]
    for table in tables:
        assert np.isclose(table.to_frame()["pvalue"], expected, rtol=1e-6, atol=0).any()
