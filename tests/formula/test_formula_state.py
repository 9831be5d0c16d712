"""Terms keep what they were fitted to: on new rows, in subsets, and in a saved recipe."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import predconf as pc
from predconf import PredconfError
from predconf._design import variants
from predconf._design.design import Design
from predconf._design.table import Table

N = 150


def make_data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"y": rng.normal(size=N), "pred": rng.normal(size=N)})
    data = data.assign(age=rng.uniform(20, 80, N), visits=rng.integers(1, 9, N), id=np.arange(N))
    data = data.assign(site=rng.choice(list("abcd"), N), smoker=rng.random(N) < 0.4)
    data["grade"] = pd.Categorical(rng.choice(["low", "high"], N), ["low", "mid", "high"], True)
    data["band"], data["code"] = pd.qcut(data["age"], 3), (data["id"] % 12).astype(str)
    data["bmi"] = np.where(rng.random(N) < 0.1, np.nan, rng.normal(25, 3, N))
    data.loc[[5, 70], "y"] = np.nan
    return data.set_axis([f"patient{x}" for x in range(N)])


def double(x):
    return 2 * x


def zscore(x):
    return (x - x.mean()) / x.std()


DATA = make_data()
CONTEXT = {
    "double": double,
    "zscore": zscore,
    "triple": lambda x: 3 * x,
    "cuts": np.array([40, 60]),
    "doses": {"a": 1, "b": 2, "c": 2, "d": 5},
    "outside": np.cos(np.arange(N)),
    "components": np.sin(np.arange(2 * N).reshape(N, 2) ** 2),
    "frame": pd.DataFrame({"first": np.sin(np.arange(N))}),
    "unused": "secret",
}
CARRIED = [
    *("age", "site", "smoker", "grade", "band", "code", "bmi", "C(visits)", "site * age"),
    *(
        "bs(age, df=5)",
        "ns(age, 4)",
        "cr(age, df=4)",
        "cc(age, df=4)",
        "poly(age, 3)",
        "rcs(age, 4)",
    ),
    *("cr(age, df=4, constraints='center')", "ns(age, knots=cuts)", "ns(scale(age), 3)"),
    *("s(age)", "s(age, by=site)", "s(age, by=smoker)", "s(age, by=visits)", "te(age, bmi)"),
    *("te(cr(age, df=3), cr(bmi, df=3))", "s(visits, bs='re')", "(1 | site/smoker)"),
    *("scale(age)", "I(center(age)^2)", "standardize(bmi)", "I(age > median(age))"),
    *(
        "I(age - np.mean(age))",
        "I(age / age.std())",
        "I(age - mean(age[smoker]))",
        "I(age - mean(y))",
    ),
    *(
        "cut(age, 4)",
        "cut(age, quantile(age), include.lowest=T)",
        "ns(age, knots=quantile(age, 1:2/3))",
    ),
    *("bmi.fillna(bmi.median()) + is.na(bmi)", "ifelse(age > 50, 'old', site)", "np.log(age)"),
    *("relevel(site, 'c')", "C(site, Sum)", "C(site, Treatment('b'))", "as.integer(grade)"),
    *("as.numeric(factor(site))", "factor(site, labels=c('w', 'x', 'y', 'z'))", "I(grade > 'low')"),
    *("interaction(site, smoker)", "site.map(doses)", "I(site.cat.codes)", "age.clip(30, 70)"),
    *("double(age)", "np.where(bmi > 25, age, 0)", "site.str.upper()", "addNA(cut(bmi, 2))"),
    "offset(log(age)) + strata(site) + strata(visits > 4)",
]
NOT_CARRIED = {
    "rank(age)": "rank",
    "age.rank()": "age.rank",
    "age.shift(1)": "age.shift",
    "age.cumsum()": "age.cumsum",
    "zscore(age)": "zscore",
    "age.groupby(site).transform('mean')": "transform",
    "outside": "outside",
    "components": "components",
    "components[:, 1]": "components",
    "I(frame['first'])": "frame",
    "np.arange(150)": "np.arange",
}


def build(terms, data=DATA, **options):
    return Design(f"y ~ pred + {terms}", data, context=CONTEXT, **options)


def assert_same_rows(part, whole, rows=slice(None)):
    terms = [*whole.prediction_terms, *whole.confound_terms]
    for absorb in (True, False):
        found, expected = part.matrix(terms, absorb=absorb), whole.matrix(terms, absorb=absorb)
        assert found.names == expected.names
        assert_allclose(found.columns, expected.columns[:, rows], atol=1e-12)
        assert_allclose(found.penalties, expected.penalties)
        if expected.absorbed:
            assert_array_equal(found.absorbed.factor.codes, expected.absorbed.factor.codes[rows])
            assert found.absorbed.factor.coding(True)[1] == expected.absorbed.factor.coding(True)[1]
    if whole.offset is not None:
        assert_allclose(part.offset, whole.offset[rows])
    if whole.strata:
        assert_array_equal(part.strata.codes, whole.strata.codes[rows])


@pytest.mark.parametrize("terms", CARRIED)
def test_new_rows_get_the_fitted_columns(terms):
    design = build(terms)
    saved = Design.from_recipe(design.recipe())
    assert_same_rows(saved, design)
    for fitted, rows in [(design, [7]), (design, [90, 3]), (saved, [1, 40, 41, 9, 100, 60])]:
        new = fitted.on_new_rows(DATA[design.used].iloc[rows].drop(columns="y"))
        assert new.index.equals(design.index[rows])
        assert_same_rows(new, design, rows)


@pytest.mark.parametrize("terms", NOT_CARRIED)
def test_what_cannot_be_carried_is_refused_by_name(terms):
    design = build(terms)
    saved = Design.from_recipe(design.recipe())
    assert_same_rows(saved, design)
    for fitted in (design, saved):
        for new in (DATA[:20], DATA.assign(age=DATA["age"] / 2)):
            with pytest.raises(PredconfError, match=f"{NOT_CARRIED[terms]}.*(new|fitted) rows"):
                fitted.on_new_rows(new)


@pytest.mark.parametrize(
    "terms", ["site", "C(site, Sum)", "(1 | site)", "s(age, by=site)", "strata(site)", "age:site"]
)
def test_an_unseen_level_is_named(terms):
    with pytest.raises(PredconfError, match="no level 'z'"):
        build(terms).on_new_rows(DATA[:4].assign(site=["a", "z", "b", "a"]))


def test_a_level_of_dropped_rows_alone_is_unseen():
    data = DATA.assign(site=DATA["site"].where(DATA["y"].notna(), "z"))
    with pytest.raises(PredconfError, match="no level 'z'"):
        build("site", data).on_new_rows(data)


def test_new_rows_in_other_containers_and_types():
    design, rows = build("code + smoker + C(visits) + grade + age"), [0, 1, 2]
    new = DATA[["pred", "code", "smoker", "visits", "grade", "age"]][:3]
    retyped = new.astype({"code": int, "smoker": int, "visits": str, "grade": str, "age": str})
    for table in (retyped, pl.from_pandas(retyped), new.to_dict("list")):
        assert_same_rows(design.on_new_rows(table), design, rows)
    with pytest.raises(PredconfError, match="no column 'age'"):
        design.on_new_rows(new.drop(columns="age"))
    with pytest.raises(PredconfError, match="must be numeric"):
        design.on_new_rows(new.assign(age="old"))


@pytest.mark.parametrize("terms", ["s(bmi, by=site)", "poly(bmi, 2) * site", "cr(bmi, df=3)"])
def test_new_rows_with_gaps(terms):
    design = build(terms)
    assert_array_equal(design.on_new_rows(DATA).used, DATA["bmi"].notna())
    none = design.on_new_rows(DATA[:2].assign(bmi=np.nan))
    assert none.matrix(design.confound_terms).columns.shape[1] == none.nobs == 0


@pytest.mark.parametrize("term", ["s(age)", "ns(age, 3)", "rcs(age, 4)"])
def test_natural_splines_go_on_as_lines(term):
    design = build(term)
    new = design.on_new_rows({"age": [90, 110, 130]}, design.confound_terms)
    assert_allclose(np.diff(new.matrix(design.confound_terms).columns, 2), 0, atol=1e-8)


def test_offset_arguments_on_new_rows():
    design = Design.from_recipe(build("offset(visits)", offset="age", weights="visits").recipe())
    new = design.on_new_rows({"pred": [0.0], "age": [3.0], "visits": [4.0]})
    assert new.offset == [7] and new.weights is None
    with pytest.raises(PredconfError, match="offset= was an array"):
        build("age", offset=np.ones(N)).on_new_rows(DATA)


def leaves(value):
    if type(value) in (list, dict):
        items = [*value, *value.values()] if type(value) is dict else value
        return [leaf for item in items for leaf in leaves(item)]
    return [value]


def test_a_recipe_is_plain_and_names_nobody():
    terms = "band + site.map(doses) + triple(age) + double(bmi) + outside + ns(age, knots=cuts)"
    record = build(terms, weights="visits").recipe()
    for leaf in leaves(record):
        plain_array = type(leaf) is np.ndarray and leaf.dtype.kind in "fiubU"
        assert plain_array or leaf is None or type(leaf) in (str, int, float, bool)
    assert set(record["columns"]) == {"y", "pred", "band", "site", "age", "bmi", "outside"}
    stored = pickle.dumps(record)
    assert not any(word in stored for word in (b"patient", b"secret", b"pandas", b"predconf"))
    assert build("age", DATA.set_index("id")).recipe()["index"] is None
    numbered = build("age", DATA.set_axis(np.arange(N)[::-1]))
    assert Design.from_recipe(numbered.recipe()).index.equals(numbered.index)


def test_a_recipe_expands_the_dot():
    design = Design("y ~ . - id", DATA[["y", "pred", "id", "age", "site"]])
    saved = Design.from_recipe(design.recipe())
    assert (saved.text, saved.dropped) == ("y ~ . - id", {"y": 2})
    assert saved.table.names == ["y", "pred", "age", "site"]
    assert_same_rows(saved, design)


@pytest.mark.parametrize("terms", ["triple(age)", "s(triple(age)) + scale(triple(bmi))"])
def test_a_function_that_cannot_be_imported(terms):
    design = build(terms)
    saved = Design.from_recipe(Design.from_recipe(design.recipe()).recipe())
    assert_same_rows(saved, design)
    with pytest.raises(PredconfError, match=r"triple\(age\).*not saved"):
        saved.on_new_rows(DATA)


def test_a_function_that_has_changed_does_not_change_the_design(monkeypatch):
    design = build("double(age)")
    record = design.recipe()
    monkeypatch.setitem(globals(), "double", np.sqrt)
    assert_same_rows(Design.from_recipe(record), design)


def test_a_later_recipe_is_refused():
    with pytest.raises(PredconfError, match="later version"):
        Design.from_recipe(build("age").recipe() | {"version": 99})


def test_another_prediction():
    formula, values = "y ~ ns(pred, 3) + I(rank(pred) - age.shift(1)) + bmi", np.cos(np.arange(N))
    design = Design(formula, DATA)
    swapped = design.with_prediction({"pred": values[design.used]})
    given = DATA.assign(pred=np.where(design.used, values, np.nan))
    assert_same_rows(swapped, Design(formula, given, keep=design.used))
    assert_same_rows(Design.from_recipe(swapped.recipe()), swapped)
    assert_array_equal(swapped.variables["pred"], values[design.used])


def test_subsets_are_fitted_again():
    terms = "ns(age, 3) + I(age > median(age)) + scale(visits) + offset(log(age))"
    design = build(terms, offset="visits")
    rows = design.variables["visits"].to_numpy() > 3
    alone = build(terms, DATA[design.used][rows], offset="visits")
    assert_same_rows(variants.on_rows(design, rows), alone)
    lagged = build("age.shift(1)")
    rows = np.arange(lagged.nobs) % 2 == 1
    assert_same_rows(variants.on_rows(lagged, rows), lagged, rows)


def test_repeated_rows():
    counts = DATA["visits"].to_numpy() - 1
    places = np.repeat(np.arange(N), counts)
    formula, outside = "y ~ pred + ns(age, 3) + site + outside", CONTEXT["outside"]
    table = Table(DATA).repeated(counts)
    design = Design(formula, table, context=CONTEXT, offset=DATA["visits"])
    expanded = Design(
        formula, DATA.iloc[places], context={"outside": outside[places]}, offset="visits"
    )
    assert_same_rows(design, expanded)
    assert design.index.equals(expanded.index)
    assert_array_equal(
        design.labels(DATA["code"], "groups").codes, expanded.labels("code", "groups").codes
    )
    for wrong in (counts + 0.5, -counts, counts[1:], counts * 0, counts * 1e9, counts * np.nan):
        with pytest.raises(pc.PredconfError, match="Frequency weights"):
            Table(DATA).repeated(wrong)


def test_a_smooth_too_large_to_keep_gives_the_same_fit(monkeypatch):
    data = pc.datasets.load_diabetes()
    data.loc[3, "age"] = np.nan
    kept = pc.ols("progression ~ pred + s(age) + sex", data).fit()
    monkeypatch.setattr("predconf._formula.terms.smooths._KEPT_CELLS", 0)
    remade = pc.ols("progression ~ pred + s(age) + sex", data).fit()
    assert callable(remade.model._confound_model.design.values["s(age)"].basis)
    assert repr(remade) == repr(kept)
    new = data[:9].assign(age=lambda x: 2 * x["age"])
    np.testing.assert_allclose(remade.predict(new), kept.predict(new))
