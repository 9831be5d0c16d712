"""Panels come with times as text, with an index of units and times, and in other dialects."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import predconf as pc
from predconf._design.times import as_times

pytestmark = pytest.mark.filterwarnings("error", "ignore::predconf.PredconfWarning")

RNG = np.random.default_rng(8)
FIRM, YEAR = np.divmod(np.arange(240), 24)
PANEL = pd.DataFrame(RNG.normal(size=(240, 3)), columns=["y", "pred", "x"]).assign(
    firm=FIRM, year=YEAR, half=FIRM % 2, count=1 + YEAR % 3, status=RNG.integers(0, 3, 240)
)
INDEXED = PANEL.set_index(["firm", "year", "half", "count"])


@pytest.mark.parametrize(
    ("frequency", "form"),
    [
        *(("Q", form) for form in ("%YQ%q", "%Y q%q", "%Y-Q%q", "Q%q %Y", "%qQ%Y")),
        *(("M", form) for form in ("%Ym%m", "%YM%m", "%b %Y", "%B %Y", "%m/%Y", "%m.%Y")),
        *(("W", form) for form in ("%d %b %Y", "%d%b%Y", "%B %d, %Y", "%Y/%m/%d")),
        ("W", "%Y-W%U"),
        ("W", "%Y-%m-%d/%Y-%m-%d"),
        *(("W", form) for form in ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M")),
    ],
)
def test_times_as_text_keep_their_order(frequency, form):
    order = np.random.default_rng(0).permutation(40)
    text = pd.Series(pd.period_range("1998-10-01", periods=40, freq=frequency).strftime(form))
    for labels in (text, text.str.replace(r"\b0|(?<=m)0", "", regex=True)):
        if "%H" not in form or labels is text:
            assert (as_times(labels[order]).rank() - 1).tolist() == order.tolist()


@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        (["01/02/2020", "02/01/2020", "03/04/2020"], "day or the month"),
        (["13/02/2020", "02/13/2020", "03/04/2020"], "day or the month"),
        (["Jan", "Feb", "Mar"], "no order"),
        (["Jan-99", "Jan-00", "Jan-01"], "whole year"),
        (["2020Q1", "2020m2", "2020Q3"], "no order"),
        (["2020Q1", "2020Q5", "2021Q1"], "no order"),
    ],
)
def test_times_of_uncertain_order_are_refused(labels, reason):
    with pytest.raises(pc.PredconfError, match=reason):
        pc.ols("y ~ pred", PANEL).fit(time=labels * 80)


def test_a_panel_takes_quarters_but_not_the_order_of_its_rows():
    model = pc.ols("y ~ pred", PANEL)
    quarters = [f"Q{1 + t % 4} {1990 + t // 4}" for t in YEAR]
    expected = model.fit(groups="firm", time="year").test().pvalue
    assert model.fit(groups="firm", time=quarters).test().pvalue == expected
    with pytest.raises(pc.PredconfError, match="In a panel"):
        model.fit(groups="firm", time=True)


def test_advice_for_a_panel_taken_as_one_series_runs():
    rng = np.random.default_rng(0)
    year, firm = np.divmod(np.arange(1200), 30)
    y, pred = rng.normal(size=(2, 30))[:, firm] + rng.normal(size=(2, 1200))
    data = pd.DataFrame({"y": y, "pred": pred, "firm": firm, "year": year})
    advice = pc.ols("y ~ pred", data).fit(time=True).diagnose()["advice"]["dependence"]
    assert 'time="year"' in advice
    assert "panel" in eval(advice, {"model": pc.ols("y ~ pred", data)}).test().method


def _stacked(data):
    return pd.concat([data, data.assign(x=data.x[::-1].to_numpy())], keys=[1, 2], names=["imp"])


USES = {
    "groups and time": lambda d: pc.ols("y ~ pred", d).fit(groups="firm", time="year").test(),
    "crossed": lambda d: pc.ols("y ~ pred", d).fit(groups=["firm", "year"]).test(),
    "formula": lambda d: pc.ols("y ~ pred + C(firm) + year", d).fit().predict(d[:3]).tolist(),
    "folds": lambda d: pc.ols("y ~ pred", d).fit(folds="firm").test(),
    "offset": lambda d: pc.ols("y ~ pred", d, offset="count").fit().test(),
    "frequencies": lambda d: (
        pc.ols("y ~ pred", d, weights="count", weight_type="frequency").fit(groups="firm").test()
    ),
    "survey": lambda d: (
        pc.ols("y ~ pred", d, weights="count", weight_type="sampling")
        .fit(groups="firm", strata="half")
        .test()
    ),
    "by": lambda d: pc.ols("y ~ pred", d).fit().by("half").to_frame(),
    "meta": lambda d: pc.ols("y ~ pred", d).fit().meta("count").to_frame(),
    "blocks": lambda d: (
        pc.ols("y ~ pred", d).fit().permutation_test(99, blocks="firm", rng=0).pvalue
    ),
    "cross_validate": lambda d: pc.cross_validate(
        LinearRegression(), d[["pred"]], "y ~ pred + x", d, groups="firm"
    ).test(),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_a_level_of_the_index_serves_as_a_column(use):
    assert str(use(INDEXED)) == str(use(PANEL))


def test_imputations_may_be_a_level_of_the_index():
    stack = _stacked(PANEL)
    found = pc.ols("y ~ pred + x", stack).fit(imputations="imp").test()
    expected = pc.ols("y ~ pred + x", stack.reset_index("imp")).fit(imputations="imp").test()
    assert found.pvalue == expected.pvalue


def test_columns_and_context_come_before_levels_and_a_dot_leaves_them_out():
    expected = pc.ols("y ~ pred + x", PANEL).fit().test().pvalue
    models = [
        pc.ols("y ~ pred + year", INDEXED.assign(year=INDEXED.x)),
        pc.ols("y ~ pred + year", INDEXED, context={"year": PANEL.x.to_numpy()}),
        pc.ols("y ~ . - status", INDEXED),
    ]
    assert [model.fit().test().pvalue for model in models] == pytest.approx([expected] * 3)
    with pytest.raises(pc.PredconfError, match="Did you mean 'year'"):
        models[2].fit(time="yaer")


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ pred | firm", "pred + C(firm)."),
        ("y ~ pred + x | firm + year", "pred + x + C(firm) + C(year)."),
        ("y ~ pred | half^year", "pred + interaction(half, year)."),
        ("y ~ pred | firm[x]", "pred + C(firm) + C(firm):x."),
        ("y ~ pred | firm | 0 | year", "pred + C(firm)."),
        ("y ~ pred + i(firm)", "C(firm)"),
        ("y ~ pred + fe(firm)", "C(firm)"),
        ("y ~ pred + i.firm", "C(firm)"),
        ("y ~ pred + ib2.firm", "C(firm)"),
        ("y ~ pred + c.x", "write x."),
        ("y ~ pred + i.firm##c.x", "C(a) * x"),
        ("y ~ pred + L.x", "within each unit"),
        ("y ~ pred + l(x, 1)", "within each unit"),
        ("y ~ pred + EntityEffects", "C(firm)"),
        ("Hist(year, status) ~ pred", "Surv(time, status)"),
    ],
)
def test_other_dialects_are_pointed_to_the_same_model(formula, advice):
    with pytest.raises(pc.PredconfError, match=re.escape(advice)):
        pc.ols(formula, PANEL)


@pytest.mark.parametrize("codes", [[0, 1, 2], [0, 1, 5]])
def test_mstate_is_the_same_competing_risks_model(codes):
    data = PANEL.assign(code=np.take(codes, PANEL.status))
    found = pc.finegray('Surv(year + 1, code, type="mstate") ~ pred', data, cause=1)
    expected = pc.finegray("Surv(year + 1, status) ~ pred", data, cause=1)
    assert found.fit().test().pvalue == pytest.approx(expected.fit().test().pvalue)


def test_a_factor_of_text_appends_to_no_narrow_integers(monkeypatch):
    """From 2.6, NumPy warns where a Python number is appended to a narrower array."""
    append, appended = np.append, []

    def watched(array, values, **options):
        if type(values) is int:
            appended.append(np.asarray(array).itemsize)
        return append(array, values, **options)

    monkeypatch.setattr(np, "append", watched)
    pc.ols("y ~ pred + site", PANEL.assign(site=list("abc") * 80))
    assert set(appended) == {8}
