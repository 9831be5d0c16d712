"""The learned test, the test that stands after the checks, and how results state them."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import predconf as pc
from calibration import placebos, real_tables, remaining
from predconf._analyses import learned_shapes, learned_standing
from predconf._cli import main

FORMULA = "y ~ pred + a + b"


def product(effect, n=300, strength=0.7, seed=0):
    a, b, own, noise = np.random.default_rng(seed).normal(size=(4, n))
    shared = a + strength * a * b
    return pd.DataFrame({"a": a, "b": b, "pred": shared + own, "y": shared + effect * own + noise})


@pytest.fixture(scope="module")
def placebo():
    return pc.ols(FORMULA, product(0)).fit()


@pytest.fixture(scope="module")
def real():
    return pc.ols(FORMULA, product(0.8)).fit()


@pytest.fixture
def no_learning(monkeypatch):
    monkeypatch.setattr(learned_standing, "learn", lambda _: pytest.fail("A learner was trained."))


@pytest.mark.parametrize("design", ["multinomial", "cox", "clogit", "survey", "folds"])
def test_a_missed_product_is_explained_and_a_real_effect_survives(design):
    null, effect = (
        placebos.of_design(design, 1.0, x, np.random.default_rng(0), 600) for x in (0, 1.5)
    )
    assert null.test().pvalue < 0.05 < null.test("learned").pvalue
    assert effect.test("learned").pvalue < 0.01


def test_what_remains_is_the_increment_of_the_right_formula(real):
    data = product(0.8)
    full, confounds = (smf.ols(x, data).fit().rsquared for x in ("y ~ pred + a*b", "y ~ a*b"))
    assert real.test("learned").increment == pytest.approx(full - confounds, rel=0.2)
    assert real.partition["prediction"] > 1.5 * (full - confounds)


def test_without_confounds_it_is_the_robust_score_test():
    data = product(0.2)
    terms = (data["y"] - data["y"].mean()) * (data["pred"] - data["pred"].mean())
    expected = terms.sum() / np.sqrt((terms**2).sum() * 300 / 299)
    assert pc.ols("y ~ pred", data).fit().test("learned").statistic == pytest.approx(expected)


def disguised(data):
    """In another order, with other labels and in other units."""
    shuffled = data.sample(frac=1, random_state=0).set_axis([f"s{x}" for x in data.index])
    return shuffled.assign(a=shuffled["a"] / 12 + 1900, b=shuffled["b"] * 2.54)


def test_order_labels_and_units_do_not_matter():
    data = product(0.8).round({"a": 1, "b": 0}).assign(kin=np.arange(300) // 3)
    data["y"] = data["y"] > 0
    first, second = (pc.logit(FORMULA, x).fit(groups="kin") for x in (data, disguised(data)))
    assert first.test("learned").statistic > 0
    assert first.test("learned").statistic == pytest.approx(second.test("learned").statistic, 1e-4)


@pytest.mark.parametrize("n", [400, 12_000])
def test_nor_do_they_matter_to_the_checks_of_shape(n):
    data = product(0.1, n, strength=0.02)
    data = data.assign(a=np.round(data["a"] * 8), b=np.round(data["b"] * (1 if n < 1000 else 200)))
    first, second = (
        pc.ols(FORMULA, x).fit().diagnose()["pvalue"][["nonlinearity", "interaction", "leftover"]]
        for x in (data, disguised(data))
    )
    np.testing.assert_allclose(first, second, rtol=1e-5)


def test_checked_is_the_more_cautious_test(placebo, real):
    for results in (placebo, real):
        assert results.test("checked") == results.test("learned")
    two_sided = real.test("learned").pvalue
    assert real.test("checked", "greater").pvalue == pytest.approx(two_sided / 2)
    assert real.test("checked", "less").pvalue > 0.99


def test_an_effect_that_turns_round_does_not_survive():
    data = product(-0.5, strength=0)
    data[["y", "pred"]] += data[["a"]].to_numpy() ** 2
    results = pc.ols(FORMULA, data).fit()
    assert results.test().statistic > 2 and results.test("learned").statistic < -2
    assert results.test("checked").pvalue == 1 and "OPPOSITE" in results.summary().finding


def test_with_no_flag_nothing_is_learned(no_learning):
    results = pc.ols("y ~ pred + a * b", product(0.8)).fit()
    assert results.test("checked") == results.test() and "shape" not in results.summary().finding


def test_a_harmless_shape_is_a_note_that_keeps_its_advice(no_learning):
    results = pc.ols(FORMULA, product(0.3, 20_000, strength=0.23)).fit()
    summary, row = results.summary(), results.diagnose().loc["interaction"]
    assert not summary.flags and row["advice"].endswith("a:b")
    assert any("neither the conclusion" in x and "a:b" in x for x in summary.notes)


def test_the_first_sentence_and_the_report_say_which_holds(placebo, real, tmp_path):
    assert "can be explained by a shape" in placebo.summary().finding
    assert "the finding survives" in real.summary().finding
    assert "unmeasured confound" not in str(placebo.summary())
    section = placebo._section()
    assert "Learned test" in section.lead.frame.index and "learned from" in section.methods


def test_a_large_fit_names_the_call_until_it_is_made(monkeypatch):
    monkeypatch.setattr(learned_standing, "MOST_CELLS", 100)
    results = pc.ols(FORMULA, product(0)).fit()
    assert results.summary().finding.endswith('use test("checked").')
    results.test("checked")
    assert "can be explained" in results.summary().finding


def test_a_shape_that_no_term_describes_leads_to_the_checked_test():
    formula, data = remaining.sample("sign(a·b·c)", np.random.default_rng(0))
    code = pc.ols(formula, data).fit().diagnose()["code"]["leftover"]
    assert eval(code, {"pc": pc, "data": data}).pvalue > 0.05


def test_imputations_are_pooled_by_rubins_rules():
    fits = [pc.ols(FORMULA, product(0.8, seed=x)).fit() for x in range(2)]
    pooled, each = pc.pool(fits).test("learned"), [x.test("learned") for x in fits]
    zs = np.array([x.statistic for x in each])
    assert pooled.statistic == pytest.approx(zs.mean() / np.sqrt(1 + 1.5 * zs.var(ddof=1)))
    assert pooled.increment == pytest.approx(np.mean([x.increment for x in each]))


def test_the_tables_of_several_fits_say_which_holds(placebo):
    data = product(0).assign(good=lambda x: x["pred"] + x["y"])
    compared = pickle.loads(pickle.dumps(pc.compare(FORMULA, data, ["pred", "good"], rng=0)))
    assert compared.to_frame()["finding"].to_dict() == {"pred": "explained", "good": "survives"}
    varied = pc.sensitivity(FORMULA, data)
    assert varied.to_frame()["pvalue_checked"]["as specified"] == placebo.test("checked").pvalue
    assert "explained" in varied.summary().tables[1]["finding"].to_list()


def test_the_command_line(tmp_path, capsys):
    product(0).to_csv(path := tmp_path / "data.csv")
    main(["fit", str(path), FORMULA, "--json"])
    record = json.loads(capsys.readouterr().out)
    assert record["status"] == "explained"
    assert record["test"]["pvalue"] < 0.05 < record["checked"]["pvalue"]
    main(["fit", str(path), "y ~ pred + a * b", "--learned"])
    assert "learned test: t(295)" in capsys.readouterr().out


def test_an_aliased_prediction_has_no_learned_test():
    with pytest.warns(pc.PredconfWarning, match="function of the confounds"):
        results = pc.ols(FORMULA, product(0).assign(pred=lambda x: x["a"])).fit()
    assert "function of the confounds" in results.test("learned").reason


def test_a_product_is_found_among_twelve_confounds():
    data = placebos.shaped("product of three", 12, np.random.default_rng(0))
    results = pc.ols(real_tables.formula(data, False), data).fit()
    assert results.test().pvalue < 0.001 and results.test("checked").pvalue > 0.05


def test_the_steps_of_a_boosted_placebo_are_learned_whichever_way_it_points(monkeypatch):
    a, b, own, noise = np.random.default_rng(0).normal(size=(4, 400))
    steps = (np.floor(2 * a) % 2) * (b > 0)
    data = pd.DataFrame({"a": a, "b": b, "pred": steps + own / 10, "y": steps + noise / 2})
    rising, falling = (pc.ols(FORMULA, data.assign(pred=x * data["pred"])).fit() for x in (1, -1))
    assert rising.test().pvalue < 1e-10 and rising.test("learned").pvalue > 0.05
    left = rising.test("learned").increment
    assert falling.test("learned").increment == pytest.approx(left, rel=1e-3)
    monkeypatch.setattr(learned_shapes.Sample, "_boosted", lambda _, columns: 0 * columns)
    assert left < pc.ols(FORMULA, data).fit().test("learned").increment


def test_many_small_products_are_flagged_together_and_the_advice_cures_them():
    rng = np.random.default_rng(0)
    confounds, slopes = rng.normal(size=(600, 10)), np.triu(rng.choice([-1, 1], (10, 10)), 1)
    shared = 0.07 * np.vecdot(confounds @ slopes, confounds)
    y, pred = shared + rng.normal(size=(2, 600))
    data = pd.DataFrame(confounds).add_prefix("x").assign(y=y, pred=pred)
    results = pc.ols(real_tables.formula(data, False), data).fit()
    code = results.diagnose()["code"]["interaction"]
    assert results.test().pvalue < 0.05 and ")^2" in code
    cured = eval(code, {"pc": pc, "data": data})
    assert cured.test().pvalue > 0.05 and not cured.diagnose()["flagged"].any()
