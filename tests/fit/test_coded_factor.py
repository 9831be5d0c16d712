"""A large factor held as codes gives what its dummy columns give."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import predconf as pc
from predconf._fit import solver
from predconf._fit.coded import CodedBasis
from predconf._model import coded_factor

pytestmark = pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
COX = "Surv(time, event) ~ pred + "


@cache
def cohort(rows=720, sites=36):
    rng = np.random.default_rng(0)
    pred, age, noise = rng.normal(size=(3, rows))
    site = rng.integers(sites, size=rows)
    y = 0.4 * (pred + np.sin(2 * age) + rng.normal(size=sites)[site]) + noise
    data = pd.DataFrame({"pred": pred, "age": age, "site": [f"s{x:02d}" for x in site]})
    event = rng.random(rows) < 0.7
    return data.assign(
        time=rng.exponential(np.exp(-y / 2)).round(2) + 0.01,
        event=1 * event,
        spared=1 * (event & (site % 12 > 0)),
        grade=np.digitize(y, [-0.6, 0.6]),
        kind=np.digitize(y + np.sin(1000 * noise) * 3, [-1, 1]),
        sex=rng.choice(["f", "m"], rows),
        region=[f"r{x % 3}" for x in site],
        beds=np.sqrt(site),
        nearly=np.sqrt(site) + 1e-4 * rng.normal(size=rows),
        w=rng.uniform(0.5, 2, rows),
    )


def both(monkeypatch, family, formula, ask, coded=True, **options):
    """What `ask` gives with codes, and with dummy columns."""
    for fewest in (coded_factor._FEWEST_LEVELS, 10**6):
        monkeypatch.setattr(coded_factor, "_FEWEST_LEVELS", fewest)
        results = pc.glm(formula, cohort(), family=family, **options).fit()
        space = results._analysis.first.full.space
        assert isinstance(getattr(space, "observations", space), CodedBasis) == coded
        coded = False
        yield ask(results)


def essentials(results):
    table = results.coefficients
    return [
        table.iloc[:, :2].set_axis(list(map(str, table.index))),
        results.partition,
        results.terms["df"],
        results.predict(cohort()[:20]),
    ]


def assert_same(ours, theirs, tolerance=1e-6):
    for first, second in zip(ours, theirs, strict=True):
        assert list(getattr(first, "index", ())) == list(getattr(second, "index", ()))
        assert_allclose(first, second, rtol=tolerance, atol=tolerance / 10)


@pytest.mark.parametrize(
    ("family", "formula"),
    [
        ("cox", COX + "site"),
        ("cox", COX + "age + relevel(factor(site), 's07') + sex + strata(region, sex)"),
        ("cox", COX + "region + beds + site + age"),
        ("cox", COX + "age + site + region + beds"),
        ("cox", COX + "beds + site + I(beds + age) + age"),
        ("cox", COX + "s(age) + site"),
        ("ordinal", "grade ~ pred + age + site + sex"),
        ("ordinal", "grade ~ bs(pred, df=4) + site + s(age)"),
        ("multinomial", "kind ~ pred + site"),
        ("multinomial", "kind ~ pred + age + relevel(factor(site), 's07') + sex"),
        ("multinomial", "kind ~ pred + region + beds + site + age"),
        ("multinomial", "kind ~ bs(pred, df=4) + site + s(age)"),
    ],
)
def test_the_model_is_the_same(monkeypatch, family, formula):
    assert_same(*both(monkeypatch, family, formula, essentials))


@pytest.mark.parametrize(("family", "start"), [("cox", COX), ("multinomial", "kind ~ pred + ")])
def test_a_random_intercept_is_the_same(monkeypatch, family, start):
    monkeypatch.setattr("predconf._design.matrix._DENSE_RANDOM_LEVELS", 30)
    formula = start + "sex + (1|region) + (1|site) + s(age)"
    assert_same(*both(monkeypatch, family, formula, essentials), 1e-4)


def test_a_column_that_the_factor_all_but_spans_gets_dummy_columns(monkeypatch):
    assert_same(*both(monkeypatch, "cox", COX + "nearly + site", essentials, coded=False))


def test_sites_without_events_diverge_alike(monkeypatch):
    def ask(results):
        assert results._analysis.first.full.separated
        return [results.partition, results.bse.isna(), results.coefficients.loc["pred"]]

    assert_same(*both(monkeypatch, "cox", "Surv(time, spared) ~ pred + age + site", ask))


@pytest.mark.parametrize("reference", ["s00", "s01"])
def test_sites_without_a_class_diverge_alike(monkeypatch, reference):
    def ask(results):
        assert results._analysis.first.full.separated
        rows = results.coefficients.xs("pred", level=1)
        return [results.partition, results.bse.isna(), rows, results.bootstrap(19, rng=0)]

    formula = f"I(spared * (1 + (w > 1.2))) ~ pred + age + relevel(factor(site), '{reference}')"
    assert_same(*both(monkeypatch, "multinomial", formula, ask, weights="w"), 1e-5)


def test_a_solution_that_is_not_reached_by_iteration_is_factorised(monkeypatch):
    monkeypatch.setattr(solver, "_MOST_STEPS", 2)
    assert_same(*both(monkeypatch, "cox", COX + "age + site", essentials))


@pytest.mark.parametrize(
    ("family", "formula"),
    [("cox", COX), ("ordinal", "grade ~ pred + "), ("multinomial", "kind ~ pred + ")],
)
def test_the_follow_ups_are_the_same(monkeypatch, family, formula):
    def ask(results):
        screen = pc.screen(formula + "age + site", cohort(), ["pred", "w"], family=family)
        return [
            results.model.fit(cov_type="HC3").bse,
            results.model.fit(groups="site").test().pvalue,
            results.anova()["pvalue"],
            results.diagnose()["pvalue"],
            results.permutation_test(19, rng=0).null_distribution,
            results.bootstrap(19, rng=0),
            results.by("region").to_frame().select_dtypes("number"),
            screen.to_frame()["pvalue"],
        ]

    assert_same(*both(monkeypatch, family, formula + "age + site", ask), 1e-5)


def test_some_rows_have_the_space_of_their_own_levels():
    space = pc.coxph(COX + "age + site", cohort()).fit()._analysis.first.baseline.space
    # The reference level is among those that go.
    rows = np.flatnonzero(cohort()["region"] != "r0")
    taken = space.take(rows)
    assert isinstance(taken, CodedBasis) and taken.size == 1 + 24
    spans = (taken.columns, np.vstack([taken.columns, space.columns[:, rows]]))
    assert [np.linalg.matrix_rank(np.vstack([x, rows * 0 + 1])) for x in spans] == [25, 25]


@pytest.mark.parametrize("seed", range(4))
def test_small_sites_with_extreme_hazards_converge(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    site, pred = rng.choice(45, 400, p=rng.dirichlet(np.full(45, 0.7))), rng.normal(size=400)
    time = rng.exponential(np.exp(rng.normal(0, 4, 45)[site] - 0.3 * pred))
    data = pd.DataFrame({"pred": pred, "site": site.astype(str), "time": time, "event": 1})
    coded = pc.coxph(COX + "site", data).fit().test().statistic
    monkeypatch.setattr(coded_factor, "_FEWEST_LEVELS", 10**6)
    assert coded == pytest.approx(pc.coxph(COX + "site", data).fit().test().statistic, abs=1e-6)
