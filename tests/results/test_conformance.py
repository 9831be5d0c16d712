"""Every member of a result, for every outcome and design.

Each design gives two routes to the same result. A member must give the same numbers by both, or be
refused by both in words that name it. The routes share their code, so the grid also says by itself
which numbers must be finite, and that intervals under folds are wider. `test_every_outcome` ties
the plain numbers to the truth.
"""

import inspect
import json
import os
import pickle
import re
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
    # The conclusion would rightly take rows that were copied by hand for groups.
    return [fit(family, model=weights, correct=False), fit(family, expanded, correct=False)]


def repeated(family):
    stack = pd.concat(
        [BASE.assign(seed=0), BASE.assign(seed=1, pred=BASE["other"])], ignore_index=True
    )
    return [fit(family, x, folds="batch", repeats="seed") for x in (stack, disguised(stack))]


def trained(family):
    # A mean of neighbours is positive, as a predicted count or cost must be.
    classes = family in ("binomial", "ordinal", "clogit")
    learner = LogisticRegression() if classes else KNeighborsRegressor(20)
    arguments = (learner, FEATURES[:ROWS], formula(family, TERMS), BASE)
    results = pc.cross_validate(*arguments, cv="batch", **shared(family))
    return [results, fit(family, BASE.assign(pred=results.predictions), folds="batch")]


DESIGNS = {
    "plain": reordered(),
    "robust": reordered(cov_type="HC3"),
    "clustered": reordered(groups="kin"),
    "crossed": reordered(groups=["kin", "rater"]),
    "serial": reordered(time="set"),
    "panel": reordered(groups="rater", time="set"),
    "survey": reordered({"weights": "w", "weight_type": "sampling"}, groups="set", strata="batch"),
    "frequencies": counted,
    "repeats": repeated,
    "imputed": imputed(),
    "imputed, out of fold": imputed(folds="batch"),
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


def of_side(results):
    """A hypothesis on the first coefficient of side."""
    names = results.coefficients.index.get_level_values(-1)
    return np.eye(len(names))[names.str.startswith("side").argmax()]


def in_one_order(values):
    return np.sort(np.asarray(values), axis=0)


def estimates(table, drawn):
    return table if drawn else table.drop(columns=table.filter(regex="low|high|optimism").columns)


def numbers_of(test):
    return [test.statistic, *np.ravel(test.df), test.pvalue]


def agreeing_numbers(results):
    """Return the conclusion's numbers, once it is clear that its interval agrees with its test."""
    conclusion = results.conclusion
    assert conclusion.low <= conclusion.increment <= conclusion.high
    assert (conclusion.low > 0) == (conclusion.pvalue <= 0.05)
    assert (results.increment, results.pvalue) == (conclusion.increment, results.test().pvalue)
    return [conclusion.low, conclusion.increment, conclusion.high, conclusion.pvalue]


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
            "bic",
            "increment",
            "pvalue",
        ]
    },
    **{
        name: lambda x, drawn, name=name: unitless(getattr(x, name))
        for name in ["params", "bse", "tvalues", "pvalues", "coefficients"]
    },
    "cov_params": lambda x, drawn: unitless(unitless(x.cov_params()).T),
    "t_test": lambda x, drawn: x.t_test(of_side(x)).pvalue.ravel(),
    "wald_test": lambda x, drawn: x.wald_test(of_side(x)).pvalue,
    "get_margeff": lambda x, drawn: unitless(x.get_margeff().summary().drop(columns="pvalue")),
    "update": lambda x, drawn: x.anova(x.update(". ~ . - side")),
    "conf_int": lambda x, drawn: unitless(x.conf_int(0.1)),
    "fittedvalues": lambda x, drawn: in_one_order(x.fittedvalues),
    "resid": lambda x, drawn: in_one_order(x.resid),
    "predict": lambda x, drawn: in_one_order(x.predict(model="confounds")),
    "test": lambda x, drawn: numbers_of(x.test()),
    "conclusion": lambda x, drawn: agreeing_numbers(x),
    "corrected": lambda x, drawn: [*x.corrected.partition, x.corrected.test("formula").pvalue],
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
    "to_maketables",
    "to_dict",
}
# Few outcomes or designs have these, and `test_familiar_members` covers them.
NOT_NUMBERS |= {"rsquared", "rsquared_adj", "prsquared", "get_prediction"}
NOT_NUMBERS |= {"compare_f_test", "compare_lr_test"}
OUT_OF_FOLD = {"repeats", "imputed, out of fold", "cross-validated"}
POOLED = {"imputed", "imputed, out of fold"}
NO_SHUFFLES = {"crossed", "serial", "panel"}
REFUSED = {
    **dict.fromkeys(["deviance", "llf", "aic", "bic"], POOLED),
    "get_margeff": set(LEFT) - {"gaussian", "gamma", "binomial", "quasipoisson", "negbin"},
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
# All cells take minutes, and .ci/run runs them. By default each outcome meets three designs.
if "EVERY_CELL" not in os.environ:
    CELLS = [(x, y) for x, y in CELLS if ([*DESIGNS].index(x) + [*LEFT].index(y)) % 4 == 0]


EVERYWHERE = set(DESIGNS)
NO_MEAN = {"cox", "cause-specific", "finegray", "clogit", "ordinal"}
# Every number must be finite except these, which must be NaN. Each entry has a member, the designs
# or outcomes that it is about, and a pattern for "row: column".
UNDEFINED = [
    # The fold test is the only test of an out-of-fold prediction.
    ("pvalues", OUT_OF_FOLD, "pred:.*"),
    ("coefficients", OUT_OF_FOLD, "pred: pvalue"),
    # Neither sampling weights nor a quasi-likelihood give a likelihood.
    *[(member, {"survey", "quasipoisson"}, ".*") for member in ("llf", "aic", "bic")],
    # Several classes have no one slope or direction.
    ("partial_corr", {"multinomial"}, ".*"),
    ("bootstrap", {"multinomial"}, "partial_corr:.*"),
    ("by", {"multinomial"}, ".*: partial_corr"),
    ("headline", {"multinomial"}, ".*: (partial_corr|effect.*)"),
    ("robustness", {"multinomial"}, ".*: (estimate|std_error|low|high)"),
    # A score that is no predicted mean has only a calibration slope.
    ("calibration", NO_MEAN, ".*: (intercept.*|observed_expected.*|in_the_large.*|ici|e90)"),
    ("calibration", {"gaussian"}, ".*: observed_expected.*"),
    ("metrics", EVERYWHERE, "raw_.*: (confounds|full|gain|low|high|optimism)"),
    ("quantiles", EVERYWHERE, "1: (low|high|pvalue)"),  # the reference
    # Of the pooled measures, only the effect is tested and corrected.
    ("meta", EVERYWHERE, "(?!effect).*: (pvalue|estimate_formula|pvalue_formula)"),
    # Only an F test has a denominator.
    ("headline", set(LEFT) - {"multinomial"}, ".*: df_denom"),
]
# One centre has too few sampling units for these models, and two centres give no range.
UNDEFINED_IN_CELL = {
    ("survey", family, "meta"): "effect: new_(low|high)" for family in ("ordinal", "multinomial")
} | {
    (design, "multinomial", "headline"): ".*: df_denom"
    for design in ("plain", "robust", "frequencies")
}


def as_table(value):
    numeric = value.select_dtypes(["number", "bool"]) if isinstance(value, pd.DataFrame) else value
    return pd.DataFrame(numeric if np.ndim(numeric) else [numeric]).astype(float)


def answer(member, results, drawn):
    try:
        return as_table(MEMBERS[member](results, drawn))
    except pc.PredconfError as error:
        return str(error)


def check_finite(table, design, family, member):
    patterns = [x for name, where, x in UNDEFINED if name == member and {design, family} & where]
    patterns.append(UNDEFINED_IN_CELL.get((design, family, member), ""))
    undefined = re.compile("|".join(patterns))
    # One column is no set of class probabilities, so it has no performance by itself.
    assert table.size or (family, member) == ("multinomial", "performance"), member
    for (row, column), value in np.ndenumerate(table):
        label = f"{table.index[row]}: {table.columns[column]}"
        # Infinite degrees of freedom stand for the normal distribution.
        is_df = label.endswith(": df") or (member == "test" and 0 < row < len(table) - 1)
        if undefined.fullmatch(label):
            assert np.isnan(value), f"{member}, {label}"
        else:
            assert np.isfinite(value) or (is_df and value > 0), f"{member}, {label}"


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
            check_finite(ours, design, family, member)


DEPENDENCE = {
    "plain": {},
    "clustered": {"groups": "kin"},
    "crossed": {"groups": ["kin", "rater"]},
    "serial": {"time": "set"},
    "survey": {"model": {"weights": "w", "weight_type": "sampling"}, "groups": "set"},
}
FOLD_CELLS = [(x, y) for x in DEPENDENCE for y in LEFT if y != "multinomial"]
if "EVERY_CELL" not in os.environ:
    FOLD_CELLS = [
        *zip(DEPENDENCE, ["binomial", "cox", "gaussian", "gamma", "binomial"], strict=True)
    ]
WALD_INTERVALS = ["effect", "by", "meta", "quantiles", "calibration", "robustness"]
WALD_INTERVALS += ["measurement_error"]


def widths(table):
    """Of every interval in a table, whichever columns hold it."""
    lows = table.filter(regex="low$")
    highs = table[[name.removesuffix("low") + "high" for name in lows]]
    # An increment's limit stops at all that the confounds leave, and then it cannot widen.
    highs = highs.mask((highs > 0.9) & (highs.columns == "delta_high"))
    return highs.to_numpy() - lows.to_numpy()


@pytest.mark.parametrize("design, family", FOLD_CELLS)
def test_intervals_under_folds_are_wider(design, family):
    # With folds=True there are no folds to align, so only the errors differ between the two.
    fixed, folded = (fit(family, folds=x, **DEPENDENCE[design]) for x in (False, True))
    ratios = folded.bse / fixed.bse
    assert ratios["pred"] == pytest.approx(np.sqrt(2))
    assert_allclose(ratios.drop("pred"), 1)
    assert_allclose(as_table(folded.anova())[1:], as_table(fixed.anova())[1:])
    for member in [*WALD_INTERVALS, "bootstrap", "metrics"]:
        if {design, family} & REFUSED.get(member, set()):
            continue
        narrow, wide = (widths(answer(member, x, True)) for x in (fixed, folded))
        known = np.isfinite(narrow)
        ratios = wide[known] / narrow[known]
        # The ratio is √2 on each interval's own scale. Resampled ones stop at their bounds.
        least = ratios.min() if member in WALD_INTERVALS else np.median(ratios)
        assert least > 1.1, member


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
    # A subset would leave it unclear whether the other rows train, and what listed splits count.
    own = {"folds", "repeats", "imputations", "subset"} if function is pc.cross_validate else set()
    if function in (pc.screen, pc.cross_validate):  # neither has one model's training rows
        own.add("training")
    ignored = {"self", "prediction", "n_jobs"}
    missing = options - ignored - own - set(inspect.signature(function).parameters)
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
    # A screen makes one correction for all of its columns, which need not be that of a single fit.
    options = {**options, "correct": False}
    text, expected = formula("gaussian", TERMS), fit("gaussian", data, **options).test().pvalue
    with warnings.catch_warnings(action="ignore"):
        tables = [
            pc.screen(text, data, ["pred", "other"], **options),
            pc.compare(text, data, ["pred", "other"], n_resamples=19, rng=0, **options),
            pc.sensitivity(text, data, **options),
        ]
    for table in tables:
        assert np.isclose(table.to_frame()["pvalue"], expected, rtol=1e-6, atol=0).any()
