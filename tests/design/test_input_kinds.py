"""Formulas and data frames that could be fitted as something other than what was meant."""

import datetime

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special
from sklearn.linear_model import Ridge

import predconf as pc
from predconf import regions
from predconf._analyses.checks import diagnosis

N = 200


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    age, signal, noise, motion = rng.normal(size=(4, N))
    return pd.DataFrame(
        {
            "y": age + signal + noise,
            "pred": age + signal,
            "age": 50 + 10 * age,
            "motion": motion,
            "site": np.arange(N) % 40,
            "dx": np.where(age + signal + noise > 0, "case", "control"),
        },
        [f"s{row}" for row in range(N)],
    )


def notes(results):
    return " ".join(results.summary().notes)


def assert_same(results, expected):
    assert (results.nobs, results.df_resid) == (expected.nobs, expected.df_resid)
    assert results.partial_corr == pytest.approx(expected.partial_corr, rel=1e-8)


# The corpus holds the rest of the formulas to R's designs.
@pytest.mark.parametrize(
    ("constructor", "left", "outcome"),
    [
        (pc.ols, "y - motion", lambda x: x.y - x.motion),
        (pc.ols, "y / age", lambda x: x.y / x.age),
        (pc.logit, 'dx == "case"', lambda x: 1 * (x.y > 0)),
        (pc.logit, 'relevel(dx, "control")', lambda x: 1 * (x.y > 0)),
        (pc.logit, "dx", lambda x: 1 * (x.y <= 0)),
    ],
)
def test_the_left_side_is_one_expression(data, constructor, left, outcome):
    expected = constructor("z ~ pred + age", data.assign(z=outcome)).fit()
    assert_same(constructor(f"{left} ~ pred + age", data).fit(), expected)


def test_successes_and_failures_are_a_share_with_its_trials(data):
    data = data.assign(n=9, k=(data.y + 4).clip(0, 9).round())
    expected = pc.glm("k / n ~ pred + age", data, family="binomial", weights="n").fit()
    assert_same(pc.logit("cbind(k, n - k) ~ pred + age", data).fit(), expected)


@pytest.mark.parametrize("others", [{}, {"peak": 1.0}])
def test_a_name_with_a_hyphen_is_not_read_as_a_removal(data, others):
    data = data.assign(**{"motion-peak": data.age}, **others)
    with pytest.raises(pc.PredconfError, match="`motion-peak`"):
        pc.ols("y ~ pred + motion-peak", data)


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("age.shift(1)", lambda x: x.age.shift(1)),
        ("age.fillna(0)", lambda x: x.age.fillna(0)),
        ("is.na(age)", lambda x: x.age.isna()),
    ],
)
def test_expressions_see_the_rows_that_are_dropped(data, term, column):
    data.iloc[::7, 2], data.iloc[::9, 0] = np.nan, np.nan
    expected = pc.ols("y ~ pred + z", data.assign(z=column)).fit()
    assert_same(pc.ols(f"y ~ pred + {term}", data).fit(), expected)


@pytest.mark.parametrize("term", ["ns(age, 4)", "scale(age):motion"])
def test_knots_and_centres_come_from_the_rows_that_are_left(data, term):
    data["y"] = data.y.mask(data.age > 58)
    formula = f"y ~ pred + {term}"
    assert_same(pc.ols(formula, data).fit(), pc.ols(formula, data.dropna()).fit())


@pytest.mark.parametrize(
    ("term", "match"),
    [
        ("s(age, k=4, k=5)", "k= is given twice"),
        ('C(dx, ["case", "control"])', r"write levels=\["),
        ("coss(age)", "Did you mean 'cos'"),
        ("cor(age)", "not a known function. Compute it"),
    ],
)
def test_a_mistyped_call_says_what_to_write(data, term, match):
    with pytest.raises(pc.PredconfError, match=match):
        pc.ols(f"y ~ pred + {term}", data)


def test_a_knot_on_the_boundary_moves_inside(data):
    """Since 4.3, R moves it an eighth of the way to the next knot."""
    data["x"] = x = (data.age - data.age.quantile(0.45)).clip(0)
    middle, upper = x.quantile([0.5, 0.75])
    expected = pc.ols(f"y ~ pred + ns(x, knots=c({middle / 8}, {middle}, {upper}))", data).fit()
    assert_same(pc.ols("y ~ pred + ns(x, df=4)", data).fit(), expected)
    assert expected.df_resid == N - 6


def test_the_outcome_is_never_advised_as_a_term(data):
    text = notes(pc.ols("age ~ I(pred - age)", data).fit())
    assert "Use pred by itself" in text
    assert "Add age" not in text


@pytest.mark.parametrize("dtype", [object, "string"])
def test_strings_of_whole_numbers_are_a_factor(data, dtype):
    results = pc.ols("y ~ pred + site", data.assign(site=data.site.map(str).astype(dtype))).fit()
    assert_same(results, pc.ols("y ~ pred + C(site)", data).fit())
    assert "factor with 40 levels" in notes(results)


@pytest.mark.parametrize("held", [lambda x: (x / 4).map(str), lambda x: x.astype(object)])
def test_decimals_in_strings_and_numbers_in_objects_stay_numbers(data, held):
    results = pc.ols("y ~ pred + site", data.assign(site=held(data.site))).fit()
    assert_same(results, pc.ols("y ~ pred + site", data).fit())


FORMULA, QUICK = "y ~ pred + age", {"n_resamples": 0}
# Each takes the data and a frame of features with other row labels.
LABELLED = {
    "weights": lambda d, X: pc.ols(FORMULA, d, weights=X.a.abs()),
    "offset": lambda d, X: pc.glm(FORMULA, d, offset=X.a),
    "context": lambda d, X: pc.ols(f"{FORMULA} + a", d, context={"a": X.a}),
    "dict": lambda d, X: pc.ols(FORMULA, {"y": d.y, "pred": X.a, "age": d.age}),
    "groups": lambda d, X: pc.ols(FORMULA, d).fit(groups=X.g),
    "folds": lambda d, X: pc.ols(FORMULA, d).fit(folds=X.g),
    "blocks": lambda d, X: pc.ols(FORMULA, d).fit().permutation_test(19, blocks=X.g, rng=0),
    "by": lambda d, X: pc.ols(FORMULA, d).fit().by(X.g % 2),
    "calibration": lambda d, X: pc.ols(FORMULA, d).fit().calibration(X.g % 2),
    "compare": lambda d, X: pc.compare(FORMULA, d, X[["a", "b"]], n_resamples=19, rng=0),
    "compare dict": lambda d, X: pc.compare(FORMULA, d, {"a": X.a, "b": X.b}, n_resamples=19),
    "screen": lambda d, X: pc.screen(FORMULA, d, X, **QUICK),
    "sensitivity": lambda d, X: pc.sensitivity("y ~ pred", d, {"a": "age"}, groups=X.g),
    "cross_validate": lambda d, X: pc.cross_validate(Ridge(), X, FORMULA, d),
    "searchlight": lambda d, X: regions.searchlight(X, [0, 1, 2], FORMULA, d, radius=1, **QUICK),
    **{
        name: lambda d, X, name=name: getattr(regions, name)(X, list("aab"), FORMULA, d, **QUICK)
        for name in ("roi", "summarize_weights", "select", "sparse", "mkl")
    },
}


@pytest.mark.parametrize("name", LABELLED)
def test_rows_with_other_labels_are_never_paired(data, name):
    X = pd.DataFrame({"a": data.pred, "b": data.motion, "g": data.site % 10})
    for pair, label in [
        ((data.drop("s0"), X.drop("s199")), "'s0'"),
        ((data.drop("s199"), X.drop("s0")), "'s199'"),
        ((data, X.rename({"s7": "S7"})), "'S7'"),
        ((data, X[::-1]), "another order"),
    ]:
        with pytest.raises(pc.PredconfError, match=label):
            LABELLED[name](*pair)


DAYS = pd.date_range("2020-01-01", periods=N // 2).repeat(2)


@pytest.mark.parametrize(
    "dates", [DAYS, DAYS.date, DAYS.to_period("D"), [datetime.timedelta(x) for x in range(N)]]
)
def test_dates_are_no_factor(data, dates):
    with pytest.raises(pc.PredconfError, match=r"'day'.*days since"):
        pc.ols("y ~ pred + day", data.assign(day=dates))


@pytest.mark.parametrize("pattern", ["%Y-%m-%d", "%d/%m/%Y", "%d%b%Y"])
def test_dates_as_text_get_a_note(data, pattern):
    results = pc.ols("y ~ pred + day", data.assign(day=DAYS.strftime(pattern))).fit()
    assert "day looks like dates" in notes(results)


def test_a_median_imputed_confound_is_checked():
    for seed in range(20):
        y, pred, age, motion = np.random.default_rng(seed).normal(size=(4, 86))
        imputed = np.where(np.arange(86) < 34, np.median(age), age)
        data = {"y": y + age**2, "pred": pred + age**2, "age": imputed, "motion": motion}
        results = pc.ols("y ~ pred + age + motion", data).fit()
        assert "Not checked" not in notes(results)
        assert 0 <= results.diagnose().loc["nonlinearity", "pvalue"] <= 1


def test_a_check_that_fails_is_a_note(data, monkeypatch):
    def fail(*_):
        raise np.linalg.LinAlgError

    monkeypatch.setattr(diagnosis, "missed_curves", fail)
    assert "nonlinearity: Not checked" in notes(pc.ols(FORMULA, data).fit())


@pytest.mark.parametrize(
    "change", [{"pred": -2629}, {"pred": 2629}, {"pred": 200, "y": 200}, {"pred": 30, "y": -30}]
)
def test_a_row_far_from_the_rest_is_named(data, change):
    data.loc["s17", list(change)] = list(change.values())
    flags = {x.check: x for x in pc.ols(FORMULA, data).fit().summary().flags}
    assert "data.index[[17]]" in flags["influence"].advice and data.index[17] == "s17"


def test_the_label_of_a_row_with_a_frequency_is_no_grouping(data):
    counted = data[["y", "pred", "age"]].assign(cell=np.arange(N), k=1 + np.arange(N) % 4)
    results = pc.ols(FORMULA, counted, weights="k", weight_type="frequency").fit()
    assert not results.diagnose()["flagged"]["dependence"]


def test_a_missing_code_within_reach_of_the_values_is_noted(data):
    data.iloc[:10, 0] = -9
    assert "y is -9 in 10 rows" in notes(pc.ols(FORMULA, data).fit())


def test_many_dropped_rows_are_put_down_to_their_cause(data):
    data.iloc[60:, 2] = np.nan
    assert "70% of the rows were dropped, most of them for age" in notes(
        pc.ols(FORMULA, data).fit()
    )
    data.iloc[42:, 2] = np.nan
    with pytest.raises(pc.PredconfError, match=r"Too few rows are left.*age \(158\)"):
        pc.ols(f"{FORMULA} + C(site)", data)


@pytest.mark.parametrize("term", ["one", "word", "I(2 * age)"])
def test_a_term_that_adjusts_for_nothing_is_noted(data, term):
    results = pc.ols(f"{FORMULA} + {term}", data.assign(one=1.0, word="a")).fit()
    assert f"{term} adjusts for nothing" in notes(results)


def test_labels_that_r_sorts_otherwise_get_a_warning(data):
    data["dx"] = data.dx.replace("case", "Patient")
    patient = pc.logit("y > 0 ~ pred + age", data).fit()
    with pytest.warns(pc.PredconfWarning, match="R would model 'Patient'"):
        control = pc.logit("dx ~ pred + age", data).fit()
    assert control.params["pred"] == pytest.approx(-patient.params["pred"])
    assert_same(pc.glm("dx ~ pred + age", data, family="binomial", event="Patient").fit(), patient)


def test_a_probability_gets_a_note_where_its_logit_fits_better():
    rng = np.random.default_rng(0)
    score, age = rng.normal(size=(2, 3000))
    data = pd.DataFrame({"y": rng.random(3000) < special.expit(score), "age": age})
    assert "logit(pred)" in notes(
        pc.logit(FORMULA, data.assign(pred=special.expit(2 * score - 4))).fit()
    )
    assert "brier" in pc.logit(FORMULA, data.assign(pred=special.expit(score))).fit().performance
    tiny = pc.logit(FORMULA, data.assign(pred=3e-4 + 1e-5 * score)).fit()
    assert "brier" not in tiny.performance
    assert "logit(pred)" not in notes(tiny)


def test_raw_measures_compare_like_with_like(data):
    logs = data.assign(y=data.y + 5, pred=data.pred + 5)
    raw = logs.assign(y=np.exp(logs.y), pred=np.exp(logs.pred))
    found = pc.ols("log(y) ~ log(pred) + age", raw).fit().performance
    expected = [pc.ols(FORMULA, x).fit().performance["r2"] for x in (logs, raw)]
    assert "r2" not in found or np.isclose(found["r2"], expected).any()
    assert "r2" not in pc.ols("log(y) ~ sqrt(pred) + age", raw).fit().performance


def test_a_prediction_that_the_confounds_determine_has_no_correlation(data):
    with pytest.warns(pc.PredconfWarning, match="function of the confounds"):
        assert np.isnan(pc.ols(FORMULA, data.assign(pred=2 * data.age)).fit().partial_corr)


@pytest.mark.parametrize("name", ["pred_", "pred__", "pred_1", "_pred"])
def test_compare_overwrites_no_confound(data, name):
    data = data.assign(a=data.pred, b=data.motion + data.age / 10)
    tables = [
        pc.compare(f"y ~ pred + {x}", data.rename(columns={"age": x}), ["a", "b"], rng=0)
        for x in (name, "age")
    ]
    pd.testing.assert_frame_equal(tables[0].to_frame(), tables[1].to_frame())
    pd.testing.assert_frame_equal(tables[0].differences, tables[1].differences)


def test_compare_blames_the_prediction_that_has_the_gaps(data):
    data = data.assign(first=data.pred, second=data.motion.mask(data.site == 0))
    assert "second 5" in str(pc.compare(FORMULA, data, ["first", "second"], rng=0).summary())
    with pytest.raises(pc.PredconfError, match="in 'second'"):
        pc.compare(FORMULA, data, ["first", "second"], missing="raise")


def test_screen_takes_a_sparse_matrix(data):
    X = data[["pred", "motion"]].clip(lower=0).to_numpy()
    found, expected = (pc.screen(FORMULA, data, x, **QUICK) for x in (sparse.csr_array(X), X))
    pd.testing.assert_frame_equal(found.to_frame(), expected.to_frame())


def test_groups_may_be_a_multiindex(data):
    model, groups = pc.ols(FORMULA, data), pd.MultiIndex.from_arrays(divmod(data.site, 5))
    assert model.fit(groups=groups).bse.tolist() == pytest.approx(model.fit(groups="site").bse)


def test_a_misspelt_keyword_is_named(data):
    with pytest.raises(pc.PredconfError, match=r"n_resample'.*n_resamples"):
        regions.roi(data[["pred", "motion"]], ["a", "b"], FORMULA, data, n_resample=9)
