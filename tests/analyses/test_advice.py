"""Every piece of advice that holds code is run on data that raise it, and must cure them."""

import ast
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold

import predconf as pc
from calibration import dependence as study
from calibration import remaining

ROWS = 600


def base():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=["a", "b", "noise", "own"])
    data = data.assign(
        y=data["a"] + data["noise"], pred=data["a"] + data["own"], u=rng.random(ROWS)
    )
    return data.assign(case=data["u"] < expit(data["a"]), w=np.exp(2 * data["b"]))


def sharing(shape):
    return base().assign(y=lambda x: shape(x) + x["noise"], pred=lambda x: shape(x) + x["own"])


def changed(column, value, effect=0.0):
    data = base().assign(y=lambda x: x["y"] + effect * x["own"])
    data.loc[17, column] = value
    return data


def simulated(sample, family="gaussian", drop=()):
    rng = np.random.default_rng(0)
    data, eta = sample(rng)
    return study.with_outcome(data, eta, family, rng).drop(columns=list(drop))


def slopes_by_item():
    """The items' slopes are far apart, and their mean is just above zero."""
    data = base().assign(item=np.arange(ROWS) % 24)
    return data.assign(y=data["y"] + data["own"] * (0.25 + np.linspace(-2, 2, 24)[data["item"]]))


def stacked(name, column):
    rng, data = np.random.default_rng(1), base()[:150]
    gaps = (data.index % 5 == 0) | (column == "pred")
    each = (
        data.assign(**{name: x, column: data[column] + gaps * rng.normal(size=150)})
        for x in (1, 2, 3)
    )
    return (
        pd.concat(each)
        .assign(id=lambda x: x.index, fold=lambda x: x.index % 3)
        .reset_index(drop=True)
    )


def matched():
    data = base().assign(set=np.arange(ROWS) // 3)
    return data.assign(case=data["y"] == data.groupby("set")["y"].transform("max"))


def competing(censored_by=0.0):
    rng, data = np.random.default_rng(1), base()
    rates = np.array([np.ones(ROWS), np.exp(data["a"] / 2), np.exp(-1.5 * data["own"] + 1)])
    rates[0] = np.exp(censored_by * data["own"] + 1)
    times = rng.exponential(1 / rates)
    return data.assign(time=times.min(axis=0), status=times.argmin(axis=0))


def graded(column):
    """This column's effect is on the top grade alone."""
    data = base().assign(pred=lambda x: x["pred"] + x["a"] ** 2 / 2)
    top = data["u"] < expit(3 * data[column] - 1)
    return data.assign(grade=np.where(top, 2, data["noise"] > 0))


def series(rng):
    return study.series(240, 0.9, 0, rng)


def by_item(rng):
    return study.people_by_items(False, rng)


OLS, TIMED = 'pc.ols("y ~ pred + a + b", data)', 'pc.ols("y ~ pred + x", data)'
SURVEY = 'pc.ols("y ~ pred + x", data, weights="w", weight_type="sampling")'
# The code of a finding, a call that raises it, and the data for that call.
CASES = [
    ("missed_curve", f"{OLS}.fit()", lambda: sharing(lambda x: x["a"] ** 2)),
    ("missed_interaction", f"{OLS}.fit()", lambda: sharing(lambda x: x["a"] * x["b"])),
    (
        "unequal_variance",
        f"{OLS}.fit()",
        lambda: base().assign(
            y=lambda x: x["noise"] * np.exp(x["b"]), pred=lambda x: x["own"] * np.exp(x["b"])
        ),
    ),
    ("imprecise_weights", 'pc.ols("y ~ pred + a", data, weights="w").fit()', base),
    ("survey_weights", 'pc.logit("case ~ pred + a", data, weights="w").fit()', base),
    ("overdispersion", 'pc.glm("round(w) ~ pred + a", data, family="poisson").fit()', base),
    ("decisive_rows", f"{OLS}.fit()", lambda: changed(["y", "pred"], 15)),
    ("outlying_rows", f"{OLS}.fit()", lambda: changed("pred", 300, 0.5)),
    ("outlying_term", f"{OLS}.fit()", lambda: changed("pred", 60)),
    ("matched_sets", 'pc.logit("case ~ pred + a + C(set)", data).fit()', matched),
    ("grouped_by", f"{TIMED}.fit()", lambda: simulated(by_item)),
    ("grouped_by", f'{TIMED}.fit(groups="id")', lambda: simulated(by_item)),
    (
        "grouped_by",
        f'{TIMED}.fit(groups=(groups := data["id"].to_numpy()))',
        lambda: simulated(by_item),
    ),
    ("grouped_by", f'{TIMED}.fit(groups="firm")', lambda: simulated(study.panel)),
    ("grouped_by", f'{TIMED}.fit(time="month")', lambda: simulated(study.panel)),
    ("grouped_by", f"{TIMED}.fit()", lambda: simulated(series)),
    ("slopes_differ", 'pc.ols("y ~ pred + a + C(item)", data).fit()', slopes_by_item),
    ("serial_dependence", f'{TIMED}.fit(groups="year")', lambda: simulated(series)),
    (
        "serial_dependence",
        f"{TIMED}.fit()",
        lambda: simulated(series, drop=["year"]).sample(frac=1, random_state=0),
    ),
    ("serial_dependence", f'{TIMED}.fit("HC3")', lambda: simulated(series, drop=["year", "month"])),
    ("stacked_imputations", f"{OLS}.fit()", lambda: stacked("copy", "a")),
    ("stacked_imputations", f'{OLS}.fit(groups="id")', lambda: stacked("Imputation_", "a")),
    ("unnamed_folds", f"{OLS}.fit()", lambda: base().assign(fold=np.arange(ROWS) % 5)),
    ("stacked_repeats", f'{OLS}.fit(folds="fold")', lambda: stacked("draw", "pred")),
    ("stacked_repeats", f"{OLS}.fit()", lambda: stacked("seed", "pred")),
    (
        "few_clusters",
        f'{TIMED}.fit("CR0", "cluster")',
        lambda: simulated(lambda x: study.unequal_clusters(30, x)),
    ),
    (
        "few_survey_units",
        f'{SURVEY}.fit(groups="unit", strata="stratum")',
        lambda: simulated(study.small_survey),
    ),
    (
        "prediction_not_proportional",
        'pc.ordinal("grade ~ pred + a", data, link="probit").fit()',
        lambda: graded("own"),
    ),
    (
        "confounds_not_proportional",
        'pc.ordinal("grade ~ pred + a", data).fit()',
        lambda: graded("a"),
    ),
    (
        "censoring_follows_prediction",
        'pc.finegray("Surv(time, status) ~ pred + a", data, cause=1).fit()',
        lambda: competing(1.5),
    ),
]
# These lead to another test of the same fit. The others have tests beside their features.
OTHER_TESTS = {"few_events", "separation", "prediction_shape"}
ELSEWHERE = {"separation_in_folds", "censored_competitors"}


def findings_of(results):
    checks = [x.finding for x in results._verdicts.values() if x.flagged]
    return {x.code: x for x in (*checks, *results._analysis.fit_warnings)}


@pytest.mark.parametrize("code, call, make", CASES, ids=[x[0] for x in CASES])
def test_the_advice_runs_and_removes_what_it_was_given_for(code, call, make):
    names = {"pc": pc, "pd": pd, "data": make()}
    with warnings.catch_warnings(action="ignore", category=pc.PredconfWarning):
        before = eval(call, names)
        facts, remedy = before._facts, findings_of(before)[code].values["remedy"]
        after = eval(facts.call.advice(facts.formula, remedy), names)
    assert code not in findings_of(after)
    assert not after.diagnose()["flagged"]["dependence"] and 0 <= after.test().pvalue <= 1


@pytest.mark.parametrize("left", ["y > 3.2", "pred > 0"])
def test_few_events_and_separation_lead_to_a_permutation_test(left):
    with pytest.warns(pc.PredconfWarning):
        checks = pc.logit(f"{left} ~ pred + a + b", base()).fit(correct=False).diagnose()
    (code,) = set(checks.loc[["events", "separation"]].query("flagged")["code"])
    with pytest.warns(pc.PredconfWarning):
        assert (
            eval(code.replace("_test()", "_test(19)"), {"pc": pc, "data": base()}).n_resamples == 19
        )


@pytest.mark.parametrize("sample", [series, lambda rng: study.unequal_clusters(60, rng)])
def test_advice_on_dependence_under_shuffled_folds_ends_in_a_test(sample):
    data = simulated(sample).drop(columns="year", errors="ignore")
    names = {"pc": pc, "data": data, "estimator": Ridge(), "X": data[["pred"]]}
    names["cv"] = KFold(5, shuffle=True, random_state=0)
    before = eval('pc.cross_validate(estimator, X, "y ~ pred + x", data, cv=cv)', names)
    check = before.diagnose().loc["dependence"]
    assert check.flagged and "model.fit" not in check.advice
    after = eval(check.code, names)
    assert 0 < after.test().pvalue < 1 and not after.diagnose()["flagged"]["dependence"]
    stored = pc.ols("y ~ pred + x", data).fit(folds=data.index % 5).diagnose()
    assert stored["code"]["dependence"].startswith("Cross-validate again")


def test_a_shape_that_no_term_describes_leads_to_the_conclusion():
    formula, data = remaining.sample("sign(a·b·c)", np.random.default_rng(0))
    results = pc.ols(formula, data).fit(correct=False)
    checked = eval(results.diagnose()["code"]["leftover"], {"pc": pc, "data": data})
    assert results.test("formula").pvalue < 0.05 < checked.pvalue


def test_every_finding_with_a_remedy_has_a_case():
    """It looks for the findings in the source, so that a new one cannot be forgotten."""
    codes = set()
    for path in Path(pc.__file__).parent.rglob("*.py"):
        for node in (
            ast.walk(ast.parse(path.read_text("utf-8")))
            if "remedy=" in path.read_text("utf-8")
            else ()
        ):
            is_finding = isinstance(node, ast.Call) and getattr(node.func, "id", "") == "found"
            if is_finding and any(x.arg == "remedy" for x in node.keywords):
                codes |= {x.value for x in node.args if isinstance(x, ast.Constant)}
    assert len(codes) > 12 and codes <= {x[0] for x in CASES} | OTHER_TESTS | ELSEWHERE
