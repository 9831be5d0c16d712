"""Awkward and mistaken input gives the clean input's answer, or an error that names the cause."""

import copy
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import predconf as pc

N = 240
USUAL = "y ~ pred + age + site"


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    age, site = rng.uniform(20, 80, N), rng.integers(4, size=N)
    pred = age / 30 + rng.normal(size=N)
    y = age / 40 + site / 3 + pred / 2 + rng.normal(size=N)
    return pd.DataFrame(
        {
            "y": y,
            "case": (y + rng.normal(size=N) > 2.5).astype(int),
            "pred": pred,
            "age": age,
            "site": np.array(list("abcd"))[site],
            "visits": rng.integers(20, 120, N),
            "w": rng.uniform(0.5, 2, N),
        }
    )


def answer(res):
    test = res.test()
    return [*res.partition, res.partial_corr, test.pvalue, res.df_resid, res.nobs]


def assert_same(left, right, rtol=1e-8):
    assert_allclose(answer(left.fit()), answer(right.fit()), rtol=rtol, atol=1e-12)


def refused(match, formula, data, model=pc.ols, **options):
    with pytest.raises(pc.PredconfError, match=match):
        model(formula, data, **options).fit()


def notes(res):
    return " ".join(res.summary().as_text().split())


@pytest.mark.parametrize("outcome, model", [("y", pc.ols), ("case", pc.logit)])
@pytest.mark.parametrize(
    "confounds", ["age + site", "s(age) + site", "age + s(site, bs='re')", "bs(age, df=5) + site"]
)
@pytest.mark.parametrize("source", ["site means", "age", "constant"])
def test_prediction_that_is_a_function_of_the_confounds(data, outcome, model, confounds, source):
    means = data.groupby("site")["y"].transform("mean")
    data["pred"] = {"site means": means, "age": data["age"] / 100, "constant": 0.1}[source]
    with pytest.warns(pc.PredconfWarning, match="function of the confounds"):
        res = model(f"{outcome} ~ pred + {confounds}", data).fit()
    assert res.partition["prediction"] == 0
    assert np.isnan([res.test().pvalue, res.params["pred"], res.pvalues["pred"]]).all()
    assert np.isnan(res.anova().loc["prediction", "pvalue"])
    assert "function of the confounds" in notes(res)


def test_outcome_with_nothing_to_explain(data):
    refused("determined by 'twin'", USUAL + " + twin", data.assign(twin=2 * data["y"] + 1))
    refused("determined by 's.twin.'", USUAL + " + s(twin)", data.assign(twin=data["y"]))
    refused("determined by 'twin'", "case ~ pred + twin", data.assign(twin=data["case"]), pc.logit)
    refused("y is constant", USUAL, data.assign(y=0.1))
    refused("case is constant", "case ~ pred", data.assign(case=1), pc.logit)
    refused("no residual degrees", "y ~ pred + age + visits", data[:4])
    refused("both outcome and prediction", "pred ~ pred + age", data)


@pytest.mark.parametrize(
    "extra",
    ["one", "twin", "C(one)", "place", "I(age + 1e6)", "s(one)", "bs(one, df=4)", "poly(one, 2)"],
)
def test_redundant_confound_changes_nothing(data, extra):
    data = data.assign(one=0.1, twin=data["age"] * 3, place=data["site"].str.upper())
    assert_same(pc.ols(f"{USUAL} + {extra}", data), pc.ols(USUAL, data))
    terms = pc.ols(f"{USUAL} + {extra}", data).fit().terms
    assert terms["df"].tolist() == [1, 1, 3, 0]


def test_unused_levels(data):
    padded = data.assign(site=pd.Categorical(data["site"], ["none", *"abcd", "more"]))
    assert_same(pc.ols(USUAL, padded), pc.ols(USUAL, data))


def test_basis_that_holds_the_intercept(data):
    plain = pc.ols("y ~ pred + cr(age, df=5)", data)
    assert_same(plain, pc.ols("y ~ pred + cr(age, df=4, constraints='center')", data))
    assert plain.fit().terms["df"].tolist() == [1, 4]


@pytest.mark.parametrize("basis", ["bs(x, df=9)", "ns(x, df=8)", "cr(x, df=8)", "poly(x, 6)"])
def test_more_knots_than_values(data, basis):
    data["x"] = np.resize([1, 2, 2, 2, 2, 3], N)
    assert_same(pc.ols(f"y ~ pred + {basis}", data), pc.ols("y ~ pred + C(x)", data))


@pytest.mark.parametrize("term", ["bs(age, df=5)", "s(age)", "center(age)", "I(age > 40)"])
@pytest.mark.parametrize("column", ["y", "pred", "age", "site", "w"])
def test_missing_rows_are_dropped_once(data, term, column):
    gaps = data.copy()
    rows = data["age"].nlargest(30).index  # so that the knots would move
    gaps.loc[rows, column] = None
    formula = f"y ~ pred + {term} + site"
    # Without a type these weights may be taken for a survey's, whose dropped rows count as units.
    weights = {"weights": "w", "weight_type": "precision"}
    assert_same(pc.ols(formula, gaps, **weights), pc.ols(formula, data.drop(rows), **weights))


def test_missing_rows_are_reported(data):
    data.loc[:4, "age"], data.loc[3:9, "site"] = np.nan, None
    res = pc.ols(USUAL, data).fit()
    assert "230 used, 10 dropped (missing: age 5, site 7)" in notes(res)
    assert res.resid.index.equals(data.index[10:])
    refused(r"age \(5\), site \(7\)", USUAL, data, missing="raise")
    refused("Only 0 usable rows.*age", USUAL, data.assign(age=np.nan))


def test_every_spelling_of_missing(data):
    expected = pc.ols(USUAL, data[2:])
    data.loc[0, "age"], data.loc[1, "site"] = np.nan, None
    text = data.astype(object).where(data.notna(), " ")
    masked = {**data, "age": np.ma.masked_equal(data["age"].fillna(-1).to_numpy(), -1)}
    frames = [pl.from_pandas(data, nan_to_null=null) for null in (True, False)]
    for table in (data.convert_dtypes(), data.astype(object), text, masked, *frames):
        assert_same(pc.ols(USUAL, table), expected)


def test_arrays_follow_dropped_rows(data):
    groups, offset = np.arange(N) % 20, np.linspace(0, 1, N)
    data.loc[:9, "age"] = np.nan
    arrays = pc.glm(USUAL, data, weights=data["w"].to_numpy(), offset=offset).fit(groups=groups)
    named = pc.glm(USUAL, data.assign(g=groups, o=offset)[10:], weights="w", offset="o")
    assert_allclose(answer(arrays), answer(named.fit(groups="g")))


def test_bad_arguments(data):
    refused("must not be negative", USUAL, data, weights=-data["w"])
    refused("each of the 240 rows", USUAL, data, weights=np.ones(5))
    refused("another order", USUAL, data, weights=data["w"][::-1])
    refused("family must be one of", USUAL, data, pc.glm, family="tweedie")
    refused("link of the poisson", "visits ~ pred", data, pc.glm, family="poisson", link="logit")
    refused("'score' is not to the right", USUAL, data, prediction="score")
    refused("data must be", USUAL, data.to_numpy())
    for options, match in [
        ({"cov_type": "cluster"}, "needs groups"),
        ({"cov_type": "HC3", "groups": "site"}, "would ignore groups"),
        ({"cov_type": "HC9"}, "cov_type must be"),
        ({"groups": np.ones(N)}, "single value"),
        ({"groups": np.where(data["age"] > 70, np.nan, 1)}, "groups is missing"),
    ]:
        with pytest.raises(pc.PredconfError, match=match):
            pc.ols(USUAL, data).fit(**options)


def test_zero_weight_drops_the_row(data):
    data.loc[:9, "w"] = 0
    assert_same(pc.ols(USUAL, data, weights="w"), pc.ols(USUAL, data[10:], weights="w"))


def test_infinite_values(data):
    for column in ("y", "pred", "age"):
        spoilt = data.assign(**{column: data[column].mask(data.index == 7, np.inf)})
        refused(f"'{column}' is infinite in 1 row .first at index 7", USUAL, spoilt)
    data["p"] = np.linspace(0, 1, N)
    refused(r"log\(p\) is infinite", "y ~ pred + log(p)", data)
    refused(r"logit\(p\) is infinite", "y ~ logit(p)", data, prediction="p")
    refused("infinite or undefined", "y ~ pred + s(log(p))", data)
    refused("infinite or undefined", "y ~ pred + offset(log(p))", data)
    refused("'weights' is infinite", USUAL, data, weights=1 / data["p"])


@pytest.mark.parametrize("codes", [(False, True), (1, 2), (-1, 1), ("control", "patient")])
def test_binary_codings(data, codes):
    formula, coded = "case ~ pred + age", data.assign(case=np.array(codes)[data["case"]])
    assert_same(pc.logit(formula, coded), pc.logit(formula, data))
    assert_same(pc.glm(formula, coded, family="binomial"), pc.logit(formula, data))
    assert f"Event: case = {codes[1]}" in notes(pc.logit(formula, coded).fit())
    flipped = data.assign(case=1 - data["case"])
    assert_same(pc.logit(formula, coded, event=codes[0]), pc.logit(formula, flipped))
    refused("event='other' is not a value", formula, coded, pc.logit, event="other")


def test_outcome_outside_the_family(data):
    ties = data.assign(case=data["case"].mask(data.index < 3, 0.5))
    refused("two values.*0.5", "case ~ pred", ties, pc.logit)
    refused("fractions such as 0.5", "case ~ pred", ties, pc.glm, family="binomial")
    refused("holds labels", "site ~ pred", data)
    refused("no count", "age ~ pred", data, pc.glm, family="poisson")
    refused("cannot be negative", "I(-visits) ~ pred", data, pc.glm, family="poisson")
    refused("must be positive", "case ~ pred", data, pc.glm, family="gamma")


def test_numbers_held_as_text(data):
    for dtype in (object, str, "string"):
        held = data.astype(dict.fromkeys(["y", "pred", "age"], dtype))
        assert_same(pc.ols(USUAL, held), pc.ols(USUAL, data))
    text = data["age"].astype(str)
    refused("'age' is mostly numbers.*'n/a'", USUAL, data.assign(age=text.mask(text < "21", "n/a")))
    refused("'age'.*with a comma", USUAL, data.assign(age=text.str.replace(".", ",")))


def test_dtypes_and_containers(data):
    formula = "y ~ pred + I(visits * visits) + site"
    tables = [
        data.convert_dtypes(),
        data.convert_dtypes(dtype_backend="pyarrow"),
        data.astype({"visits": "int8", "site": "string"}),
        data.astype({"visits": "UInt8", "site": "category"}),
        data.astype({"visits": "float16", "site": object}),
        data.set_axis([0, 1] * (N // 2)),
        data.set_index(["case", "w"]),
        pl.from_pandas(data),
        pl.from_pandas(data).cast({"visits": pl.Int8, "site": pl.Categorical}),
        pl.from_pandas(data).cast({"visits": pl.Decimal(5, 1), "site": pl.Enum(list("dcba"))}),
        data.to_dict("list"),
        {name: values.to_numpy() for name, values in data.items()},
    ]
    for table in tables:
        assert_same(pc.ols(formula, table), pc.ols(formula, data))


def test_data_are_never_changed(data):
    def double(x):
        x *= 2
        return x

    data.loc[3, "age"] = np.nan
    arrays = {name: values.to_numpy(copy=True) for name, values in data.dropna().items()}
    for table in (data, arrays):
        before = copy.deepcopy(table)
        formula = "y ~ pred + double(visits) + s(age) + site"
        res = pc.ols(formula, table, weights="w", context={"double": double}).fit("HC3")
        res.anova(), res.summary()
        assert_frame_equal(pd.DataFrame(table), pd.DataFrame(before))


def test_later_changes_to_the_data_do_not_reach_the_model(data):
    arrays = {name: values.to_numpy(copy=True) for name, values in data.items()}
    model = pc.ols(USUAL, arrays, weights="w")
    for name in ("y", "pred", "age", "w"):
        arrays[name][:50] = 1
    assert_same(model, pc.ols(USUAL, data, weights="w"))


def test_notes_on_likely_mistakes(data):
    data["site"] = np.arange(N) % 20 + 1
    res = pc.ols(USUAL, data).fit()
    assert "write C(site)" in notes(res)
    assert res.terms.loc["site"].tolist() == ["confound", "linear", 1]
    clean = pc.ols("y ~ pred + age + C(site)", data).fit()
    assert clean.terms.loc["C(site)"].tolist() == ["confound", "factor", 19]
    assert "straight line" not in notes(clean) and "code for missing" not in notes(clean)
    data.loc[:2, "age"] = -9999
    assert "age is -9999 in 3 rows" in notes(pc.ols(USUAL, data).fit())


def test_variable_that_is_tested_but_not_adjusted_for(data):
    assert "no confound uses site" in notes(pc.ols("y ~ pred:site + age", data).fit())
    assert "no confound uses age" in notes(pc.ols("y ~ I(pred - age)", data).fit())
    assert "no confound uses" not in notes(pc.ols("y ~ pred * site", data).fit())


def test_powers(data):
    for term in ("age^2", "age**2", "(age)^2"):
        refused(r"write I\(\w+\*\*2\)", f"y ~ pred + {term}", data)
    squared = pc.ols("y ~ pred + square", data.assign(square=data["age"] ** 2))
    assert_same(pc.ols("y ~ pred + I(age^2)", data), squared)
    assert_same(pc.ols("y ~ pred + (age + site)^2", data), pc.ols("y ~ pred + age * site", data))


@pytest.mark.parametrize(
    "name, spelling",
    [
        *[(name, name) for name in ("âge", "age.years", "scale", "s", "C", "I", "np", "c")],
        *[(name, f"`{name}`") for name in ("age (y)", "a~b + c", "2nd", "class", "it's", "x^2")],
        ("age at scan", "Q('age at scan')"),
        ("a`b", 'Q("a`b")'),
    ],
)
def test_column_names(data, name, spelling):
    renamed = data.rename(columns={"age": name})
    for term in ("{}", "s({}, k=5)", "I(scale({}) ** 2)"):
        formula = f"y ~ pred + {term} + C(site)"
        assert_same(pc.ols(formula.format(spelling), renamed), pc.ols(formula.format("age"), data))


def test_names_come_only_from_data_and_context(data):
    agee = data["age"].to_numpy()
    refused("no column 'agee'. Did you mean 'age'", "y ~ pred + agee", data)
    refused("'agee', which is not a column.*Did you mean 'age'", "y ~ pred + s(agee)", data)
    refused("not a known function. Did you mean 'poly'", "y ~ pred + polly(age, 2)", data)
    given = pc.ols("y ~ pred + bs(agee, knots=k)", data, context={"agee": agee, "k": [40, 60]})
    assert_same(given, pc.ols("y ~ pred + bs(age, knots=[40, 60])", data))


def test_the_data_are_never_code(data):
    hostile = {"a": "1 / 0", "b": "{y}", "c": "`age`", "d": "_quoted0_"}
    assert_same(pc.ols(USUAL, data.replace({"site": hostile})), pc.ols(USUAL, data))
    renamed = data.rename(columns={"age": "1 / 0"})
    assert_same(pc.ols("y ~ pred + `1 / 0` + site", renamed), pc.ols(USUAL, data))


@pytest.mark.parametrize(
    "formula, match",
    [
        ("", "one ~"),
        ("y pred", "one ~"),
        ("~ pred", "one ~"),
        ("y ~ pred ~ age", "one ~"),
        ("y ~ pred +", "Cannot read"),
        ("y ~ pred + s(age", "Cannot read"),
        ("y ~ pred + `age", "Cannot read"),
        ("y ~ pred + (age | site)", "random intercept"),
        ("y ~ pred + 2", "number|Cannot read"),
        ("y ~ s(pred)", "cannot be penalised"),
        ("y ~ pred + s(age):site", "by=factor"),
        ("y ~ pred + s(site)", "it is a factor"),
        ("y ~ pred + s(age, visits)", r"te\(x, z\)"),
        ("y ~ pred + bs(site, df=4)", "numeric variable"),
        ("y ~ pred + bs(age, df=2)", "df must be"),
        ("y ~ pred + C(site, Treatment('z'))", "no level 'z'"),
        ("y ~ pred + mean(age)", "one value for each row"),
    ],
)
def test_bad_formulas(data, formula, match):
    refused(match, formula, data)


@pytest.mark.parametrize("formula", ["y ~ 0 + site + age + pred", "y ~ site + age + pred - 1"])
def test_removed_intercept(data, formula):
    assert_same(pc.ols(formula, data), pc.ols(USUAL, data))
    assert "site[a]" in pc.ols(formula, data).fit().params


@pytest.mark.parametrize("outcome, model", [("y", pc.ols), ("case", pc.logit)])
def test_raw_scales(data, outcome, model):
    raw = data.assign(age=1.5e6 + 3e3 * (data["age"] - 50), pred=data["pred"] * 1e-8)
    cubic = model(f"{outcome} ~ pred + age + I(age**2) + I(age**3)", raw)
    assert_same(cubic, model(f"{outcome} ~ pred + poly(age, 3)", data))


def test_site_with_only_controls(data):
    data.loc[data["site"] == "b", "case"] = 0
    with pytest.warns(pc.PredconfWarning, match="separated by 'site'"):
        res = pc.logit("case ~ pred + age + site", data).fit()
    without = pc.logit("case ~ pred + age + site", data[data["site"] != "b"]).fit()
    assert res.test("formula").pvalue == pytest.approx(without.test("formula").pvalue, rel=1e-6)
    assert res.bse["pred"] == pytest.approx(without.bse["pred"], rel=1e-6)
    assert res.pvalues.index[res.pvalues.isna()].tolist() == ["site[T.b]"]


@pytest.mark.parametrize("confounds", ["age + site", "s(age)"])
def test_prediction_that_separates(data, confounds):
    data["pred"] = data["case"] + data["w"] / 10
    with pytest.warns(pc.PredconfWarning, match="separated by 'pred'"):
        res = pc.logit(f"case ~ pred + {confounds}", data).fit()
    assert res.test("formula").pvalue < 1e-40 and res.pvalue < 0.001
    assert res.partition["unexplained"] == pytest.approx(0, abs=1e-6)
    assert np.isnan(res.pvalues["pred"]) and "separates" in res.test("wald").reason


def test_steep_fit_is_not_separation():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        age, pred = rng.lognormal(3, 0.6, 1000), rng.normal(size=1000)
        data = {"adult": age + 0.3 * rng.logistic(size=1000) > 18, "age": age, "pred": pred}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There are only")
            assert pc.logit("adult ~ pred + age", data).fit().bse.notna().all()


def test_wide_block_under_a_sandwich(data):
    data["site"] = (np.arange(N) % 20).astype(str)
    with pytest.warns(pc.PredconfWarning, match="HC3 test of 20 columns rejects too often"):
        pc.ols("y ~ pred * C(site)", data).fit("HC3", correct=False)
    row = pc.ols("y ~ pred + C(site)", data).fit("HC3").anova().loc["C(site)"]
    assert (row["method"], row["df"]) == ("robust score test", 19)


def test_prediction_that_is_the_outcome(data):
    with pytest.warns(pc.PredconfWarning, match="Did it leak"):
        res = pc.ols(USUAL, data.assign(pred=data["y"])).fit()
    assert res.partial_corr == pytest.approx(1) and res.test().pvalue == 0


def test_negated_prediction(data):
    plain, negated = (pc.ols(USUAL, data.assign(pred=x * data["pred"])).fit() for x in (1, -1))
    assert_allclose(negated.partition, plain.partition)
    assert negated.partial_corr == pytest.approx(-plain.partial_corr)
    assert "NEGATIVE" in notes(negated) and "NEGATIVE" not in notes(plain)
    tail = plain.test().pvalue / 2
    assert plain.test(alternative="greater").pvalue == pytest.approx(tail)
    assert negated.test(alternative="greater").pvalue == pytest.approx(1 - tail)


@pytest.fixture(scope="module")
def large():
    rows = np.arange(12_000)
    x = np.random.default_rng(0).random(len(rows))
    data = {"y": x**2, "pred": np.sin(rows), "x": x, "a": rows % 4000, "b": rows // 3}
    data["id"] = np.char.add("s", rows.astype(str))
    pc.ols("y ~ pred + s(x)", data)  # so that imports are not counted
    return data


@pytest.mark.parametrize(
    "terms, match",
    [
        ("id", "identifier"),
        ("s(id, bs='re')", "identifier"),
        ("bs(x, df=1e9)", "df must be"),
        ("ns(x, df=1e9)", "df must be"),
        ("cr(x, df=1e9)", "df must be"),
        ("cr(x, knots=np.linspace(0.1, 0.9, 5000))", "knots must be"),
        ("poly(x, 1000)", "degree must be"),
        ("s(x, k=1e9)", "k must be"),
        ("te(x, x, x, k=200)", "limit is 3,000"),
        ("s(x, by=C(a))", "limit is 3,000"),
        ("C(a):C(b)", "limit is 3,000"),
        ("C(a, Sum)", "limit is 3,000"),
        ("C(a) + C(b)", "limit is 3,000"),
        ("*".join(f"I(x + {i})" for i in range(30)), "1,000 terms"),
        ("*".join(f"I(x + {i})" for i in range(10)), "limit is 1,000"),
        (f"({'+'.join(f'I(x + {i})' for i in range(40))})^9", "1,000 terms"),
    ],
)
def test_oversized_designs_are_refused_before_they_are_built(large, terms, match):
    tracemalloc.start()
    try:
        refused(match, f"y ~ pred + {terms}", large)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_too_many_classes(data):
    refused("classes; the limit is 50", "age ~ pred", data, pc.mnlogit)


def test_import_loads_no_heavy_library():
    code = "import sys, predconf; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "predconf" in loaded.split()
    assert not {"sklearn", "matplotlib", "statsmodels", "nilearn"} & set(loaded.split())


def test_a_random_intercept_that_fixes_the_outcome_is_refused():
    subject = np.arange(120) // 4
    data = {"y": subject % 2, "pred": np.sin(np.arange(120)), "id": subject}
    with pytest.raises(pc.PredconfError, match="groups="):
        pc.logit("y ~ pred + s(id, bs='re')", data).fit()
