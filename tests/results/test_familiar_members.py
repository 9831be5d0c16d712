"""What users of statsmodels and R type gives their numbers, or is refused by name."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from statsmodels.iolib.summary2 import summary_col
from test_every_outcome import DATA, FEATURES, LEFT, fit

import predconf as pc
from predconf._model.expected_values import DERIVATIVES
from predconf._outcomes.links import LINKS

pytestmark = pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
R = json.loads(Path(__file__).with_name("familiar.json").read_text())
SITES = sorted(set(DATA["site"]))
NEW = pd.DataFrame({"pred": [-1, 2], "age": [40, 70], "site": SITES[:2]}, index=[7, 3])
COPIES = [
    DATA.assign(age=DATA["age"] + 5 * np.sin(m * np.arange(1, len(DATA) + 1))) for m in (1, 2, 3)
]
LINE = "y ~ pred + age + site"
EQUATIONS = f"age = pred / 100, site[T.{SITES[1]}] + Intercept = 1"
GENERALIZED = {"gaussian", "gamma", "binomial", "quasipoisson", "negbin"}


def pooled(text=LINE):
    return pc.pool(pc.ols(text, copy).fit() for copy in COPIES)


def trained(text=LINE, **options):
    return pc.cross_validate(Ridge(), FEATURES, text, DATA, cv="batch", **options)


def reloaded(results):
    return pickle.loads(pickle.dumps(results))


def row_of(table):
    return table[["df", "statistic", "pvalue"]].to_numpy()[0]


def pair(kind):
    if kind == "logit":
        text = "case ~ pred + age + site"
        return pc.logit(text, DATA).fit(), smf.logit(text, DATA).fit(disp=0, tol=1e-12)
    if kind == "weighted":
        weights = 1 + DATA["half"]
        return pc.ols(LINE, DATA, weights=weights).fit(), smf.wls(LINE, DATA, weights=weights).fit()
    return pc.ols(LINE, DATA).fit(kind), smf.ols(LINE, DATA).fit(cov_type=kind, use_t=True)


@pytest.mark.parametrize("kind", ["nonrobust", "HC3", "weighted", "logit"])
def test_covariance_and_linear_hypotheses_are_those_of_statsmodels(kind):
    ours, theirs = pair(kind)
    names = ours.params.index
    assert_allclose(ours.cov_params(), theirs.cov_params().loc[names, names], rtol=1e-6)
    tables = [results.t_test(EQUATIONS).summary_frame() for results in (ours, theirs)]
    pd.testing.assert_frame_equal(*tables, rtol=1e-6)
    joint, expected = ours.wald_test(EQUATIONS), theirs.wald_test(EQUATIONS, scalar=True)
    assert_allclose([joint.statistic, joint.pvalue], [expected.statistic, expected.pvalue], 1e-6)
    for name in ["prsquared"] if kind == "logit" else ["rsquared", "rsquared_adj"]:
        assert getattr(ours, name) == pytest.approx(getattr(theirs, name), rel=1e-6)


@pytest.mark.parametrize("family", R["bic"])
def test_bic_is_that_of_r(family):
    assert fit(family).bic == pytest.approx(R["bic"][family], rel=1e-7)


def test_covariances_are_those_of_r():
    ours = {"cox": fit("cox"), "HC3": fit("binomial", cov_type="HC3"), "pooled": pooled()}
    for name, results in ours.items():
        assert_allclose(results.cov_params(), R["covariance"][name], rtol=1e-4)


@pytest.mark.parametrize("family", LEFT)
def test_every_outcome_agrees_with_its_own_coefficients(family):
    results = fit(family, groups="set")
    table, covariance = results.coefficients, results.cov_params()
    assert_allclose(np.diag(covariance), table["std_error"][: len(covariance)] ** 2)
    weights = np.eye(len(table))[1:3]
    assert_allclose(results.t_test(weights).pvalue, table["pvalue"][1:3])
    difference = results.t_test(weights[0] - weights[1])
    assert_allclose(difference.sd**2, [1, -1] @ covariance.to_numpy()[1:3, 1:3] @ [1, -1])
    assert_allclose(results.wald_test(weights[0]).pvalue, table["pvalue"].iloc[1])
    nested = results.anova(results.update(". ~ . - site"))
    assert_allclose(row_of(nested), row_of(results.anova().loc[["site"]]))
    for member in ("get_prediction", "get_margeff"):
        if family in GENERALIZED:
            assert np.isfinite(getattr(results, member)().summary_frame()).all(axis=None)
        else:
            with pytest.raises(pc.PredconfError, match=member):
                getattr(results, member)()


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("agee = 0", "The coefficients are"),
        ([1, 0], "columns"),
        ("age = 0, 2 * age = 0", "follows from the others"),
        ("I(2 * age) = 0", "aliased"),
    ],
)
def test_a_hypothesis_that_cannot_be_tested_is_refused(hypothesis, message):
    with pytest.raises(pc.PredconfError, match=message):
        fit("gaussian", "age + I(2 * age)").wald_test(hypothesis)


def test_classes_are_named_and_thresholds_are_refused():
    results = fit("multinomial")
    last = results.params.columns[-1]
    assert_allclose(results.t_test(f"age:{last} = 0").pvalue, results.pvalues.loc["age", last])
    results = fit("ordinal")
    with pytest.raises(pc.PredconfError, match="threshold"):
        results.t_test(np.eye(len(results.params))[-1])


def test_out_of_fold_predictions_get_no_wald_test_and_wider_errors():
    results, fixed = fit("gaussian", folds="batch"), fit("gaussian")
    for call in (results.t_test, results.wald_test):
        with pytest.raises(pc.PredconfError, match="out-of-fold"):
            call("pred = age")
    with pytest.raises(pc.PredconfError, match="out-of-fold"):
        results.anova(results.update(". ~ . + pred:age"))
    assert_allclose(results.t_test("age = 0").pvalue, results.pvalues["age"])
    assert_allclose(np.diag(results.cov_params()), results.bse**2)
    assert np.all(results.get_prediction(NEW).se_mean > 1.3 * fixed.get_prediction(NEW).se_mean)
    effects = results.get_margeff()
    assert_allclose(effects.margeff_se, results.bse.drop("Intercept"))
    assert_allclose(effects.pvalues, results.pvalues.drop("Intercept"))


def test_pooled_tests_are_those_of_mice():
    results = pooled()
    assert_allclose(row_of(results.anova(pooled("y ~ pred"))), R["anova"]["pooled"], rtol=1e-4)
    joint = results.wald_test(np.eye(len(results.params))[2:])
    assert_allclose([joint.statistic, joint.pvalue], R["anova"]["pooled"][1:], rtol=1e-4)
    assert_allclose(results.t_test("age = 0").pvalue, results.pvalues["age"])
    row = [1, -1, 40, *np.zeros(len(SITES) - 1)]
    assert_allclose(results.get_prediction(NEW).conf_int()[:1], results.t_test(row).conf_int())
    with pytest.raises(pc.PredconfError, match="bic has no pooled form"):
        _ = results.bic


def test_nested_models_are_compared_as_in_r_and_statsmodels():
    results, theirs = pair("nonrobust")
    spline = results.update(". ~ . - age + ns(age, 4)")
    assert_allclose(row_of(results.anova(spline)), R["anova"]["spline"], rtol=1e-6)
    for family in ("quasipoisson", "cox"):
        larger = fit(family)
        table = larger.anova(larger.update(". ~ pred"))
        assert_allclose(row_of(table), R["anova"][family], rtol=1e-4)
    ours, restricted = results.update(". ~ pred"), smf.ols("y ~ pred", DATA).fit()
    assert_allclose(results.compare_f_test(ours), theirs.compare_f_test(restricted))
    assert_allclose(results.compare_lr_test(ours), theirs.compare_lr_test(restricted))
    with pytest.raises(pc.PredconfError, match="on the larger"):
        ours.compare_f_test(results)
    with pytest.raises(pc.PredconfError, match="robust errors"):
        results.update(cov_type="HC3").compare_lr_test(ours.update(cov_type="HC3"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"formula": ". ~ pred + half"}, "not nested"),
        ({"formula": ". ~ ."}, "not nested"),
        ({"data": DATA.assign(pred=DATA["other"])}, "not nested"),
        ({"data": DATA[::-1]}, "different orders"),
        ({"subset": DATA["half"] == 1}, "different rows"),
        ({"weights": 1 + DATA["half"]}, "different weights"),
        ({"offset": "half"}, "different offsets"),
        ({"groups": "set"}, "different groups"),
        ({"folds": "batch"}, "different folds"),
    ],
)
def test_models_that_are_not_nested_are_refused(change, message):
    results = pc.ols(LINE, DATA).fit()
    with pytest.raises(pc.PredconfError, match=message):
        results.anova(results.update(**{"formula": ". ~ pred", **change}))


def test_predictions_have_the_intervals_of_statsmodels_and_r():
    ours, theirs = pair("nonrobust")
    assert_allclose(ours.get_prediction(NEW).conf_int(obs=True), R["observation"])
    for data in (NEW, None):
        tables = [
            results.get_prediction(data).summary_frame(alpha=0.1) for results in (ours, theirs)
        ]
        assert_allclose(*tables)
    text = "count ~ pred + age + site"
    ours = pc.glm(text + " + offset(age / 50)", DATA, family="poisson").fit()
    theirs = smf.glm(text, DATA, family=sm.families.Poisson(), offset=DATA["age"] / 50).fit()
    expected = theirs.get_prediction(NEW, offset=NEW["age"].to_numpy() / 50).summary_frame()
    gappy = pd.concat([NEW.assign(age=np.nan)[:1], NEW])
    table = ours.get_prediction(gappy).summary_frame()
    assert_allclose(table[1:], expected, rtol=1e-5)
    assert table.iloc[0].isna().all() and table.index.equals(gappy.index)
    with pytest.raises(pc.PredconfError, match="obs=True"):
        ours.get_prediction(NEW).conf_int(obs=True)


@pytest.mark.parametrize("terms", ["s(age) + site", "age + (1 | site)"])
def test_penalised_intervals_are_centred_on_the_predictions(terms):
    results = fit("gaussian", terms)
    assert_allclose(results.get_prediction(NEW).conf_int().mean(axis=1), results.predict(NEW))
    assert_allclose(results.get_prediction(DATA).se_mean, results.get_prediction().se_mean, 1e-6)


def test_marginal_effects_are_those_of_statsmodels():
    ours, theirs = pair("logit")
    table, expected = ours.get_margeff().summary(), theirs.get_margeff().summary_frame()
    assert_allclose(table, expected.drop(columns="z").loc[table.index], rtol=1e-5)
    curved = fit("binomial", "age + I(age**2) + site * half").get_margeff().margeff
    assert list(curved.dropna().index) == ["pred"]


@pytest.mark.parametrize("link", LINKS)
def test_each_link_has_the_right_derivatives(link):
    inverse, eta, step = LINKS[link].inverse, np.array([0.3, 1.2]), 1e-4
    below, mean, above = (inverse(eta + shift) for shift in (-step, 0, step))
    expected = (above - below) / (2 * step), (above - 2 * mean + below) / step**2
    assert_allclose(DERIVATIVES[link](eta, mean), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("family", LEFT)
def test_a_subset_is_the_fit_to_those_rows(family):
    chosen = DATA["half"] == 1
    ours = fit(family, model={"subset": chosen}, groups=DATA["set"].to_numpy())
    assert_allclose(ours.coefficients, fit(family, data=DATA[chosen], groups="set").coefficients)


def test_a_subset_meets_weights_and_missing_values():
    chosen = (DATA["age"] > 50).astype("boolean").mask(DATA.index < 9)
    kept = chosen.fillna(False).to_numpy(bool)
    counted = {"weights": "w", "weight_type": "frequency"}
    data = DATA.assign(w=1 + DATA["half"], chosen=chosen)
    ours = pc.ols(LINE, data, subset="chosen", **counted).fit()
    assert_allclose(ours.bse, pc.ols(LINE, data[kept], **counted).fit().bse)
    assert_allclose(reloaded(ours).bse, ours.bse)
    sampled = {"weights": "w", "weight_type": "sampling"}
    domain = pc.ols(LINE, data, subset=chosen, **sampled).fit(groups="set")
    unknown = pc.ols(LINE, data.assign(y=data["y"].where(kept)), **sampled).fit(groups="set")
    assert_allclose(domain.bse, unknown.bse)
    for wrong in ([0, 1, 2], DATA["half"], "age > 50", DATA["age"] < 0):
        with pytest.raises(pc.PredconfError, match="subset"):
            pc.ols(LINE, DATA, subset=wrong)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("~ . + I(age > 1.5) - site", "y ~ pred + age + I(age > 1.5)"),
        ("I(. * 2) ~ .", "I(y * 2) ~ pred + age + site"),
        (". ~ (. - site) * half", "y ~ pred + age + half + pred:half + age:half"),
        (". ~ pred + I(site == '.') + (1 | set)", "y ~ pred + I(site == '.') + (1 | set)"),
    ],
)
def test_formulas_are_updated_as_in_r(change, expected):
    data = DATA.assign(site=DATA["site"].replace(SITES[0], "."))
    assert pc.ols(LINE, data).fit().update(change).model.formula == expected


def test_update_keeps_the_arguments_as_they_were():
    data, weights = DATA.copy(), 1.0 + DATA["half"].to_numpy()
    results = pc.ols("y ~ pred", data, weights=weights).fit(groups="set")
    expected = pc.ols(LINE, data, weights=weights).fit(groups="set")
    data["age"], weights[:] = 0, 1
    assert_allclose(results.update(". ~ . + age").update(". ~ . + site").bse, expected.bse)
    assert results.update(groups=None).cov_type == "nonrobust"
    for wrong, message in [({"formula": ". ~ . - agee"}, "no term"), ({"grups": 1}, "'groups'")]:
        with pytest.raises(pc.PredconfError, match=message):
            results.update(**wrong)


def test_reloaded_results_need_data_for_other_columns():
    results = pc.ols("y ~ pred + age", DATA).fit(groups="set")
    stored = reloaded(results)
    assert_allclose(stored.update(". ~ . - age").bse, results.update(". ~ . - age").bse)
    for change in ({"formula": ". ~ . + site"}, {"expect": "negative"}, {"weights": "k"}):
        with pytest.raises(pc.PredconfError, match="data="):
            stored.update(**change)
    assert_allclose(stored.update(". ~ . + site", DATA).bse, results.update(". ~ . + site").bse)
    with pytest.raises(pc.PredconfError, match="groups="):
        reloaded(results.update(groups=DATA["set"])).update(data=DATA)


def test_pooled_results_are_updated():
    stack = pd.concat([copy.assign(m=m) for m, copy in enumerate(COPIES, 1)], ignore_index=True)
    stacked = pc.ols("y ~ pred + age", stack).fit(imputations="m")
    separate, expected = pooled("y ~ pred + age"), pooled().bse
    for results, data in [(stacked, None), (reloaded(stacked), stack), (separate, None)]:
        assert_allclose(results.update(". ~ . + site", data).bse, expected)
    assert_allclose(reloaded(stacked).update(". ~ pred").bse, pooled("y ~ pred").bse)
    with pytest.raises(pc.PredconfError, match="pool"):
        separate.update(data=DATA)


@pytest.mark.parametrize("train", ["raw", "adjusted"])
def test_a_cross_validation_is_updated(train):
    smaller, larger = trained("y ~ pred + age", train=train), trained(train=train)
    assert_allclose(smaller.update(". ~ . + site").coefficients, larger.coefficients)
    assert_allclose(reloaded(larger).update(". ~ . - site").coefficients, smaller.coefficients)
    for change in ({"formula": "cost ~ ."}, {"groups": "set"}, {"data": DATA}):
        with pytest.raises(pc.PredconfError, match="cross_validate"):
            smaller.update(**change)
    if train == "raw":
        assert_allclose(row_of(smaller.anova(larger)), row_of(larger.anova().loc[["site"]]))


def test_familiar_names_are_answered_with_their_spelling():
    results = pc.logit("case ~ pred", DATA).fit()
    for name, spelling in [("confint", "conf_int"), ("rsquared", "explained")]:
        assert not hasattr(results, name)
        with pytest.raises(pc.PredconfError, match=spelling):
            getattr(results, name)
    with pytest.raises(AttributeError, match="no attribute 'nonsense'"):
        _ = results.nonsense
    with pytest.raises(pc.PredconfError, match="groups="):
        results.model.fit(cov_type="cluster", cov_kwds={})
    with pytest.raises(TypeError, match="offset"):
        pc.glm("count ~ pred", DATA, family="poisson", exposure="k")


def test_summary_col_makes_the_table_of_statsmodels():
    for kind in ("nonrobust", "logit"):
        ours, theirs = (
            summary_col(results, stars=True, regressor_order=["Intercept", "pred", "age"]).tables[0]
            for results in pair(kind)
        )
        assert ours[:6].equals(theirs[:6]) and ours.shape == theirs.shape
    others = [fit(family) for family in LEFT if family != "multinomial"] + [pooled(), trained()]
    table = summary_col(others, regressor_order=["pred"], drop_omitted=True).tables[0]
    assert list(table.loc["pred"]) == [f"{results.params['pred']:.4f}" for results in others]
