"""by, meta, robustness, compare and sensitivity follow the conclusion."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import predconf as pc
from predconf._analyses.by_group import cautious_limits
from predconf._core.parallel import stream

FORMULA = "y ~ pred + age + sex"
ROW = ["delta", "low", "high", "pvalue", "status", "delta_formula", "pvalue_formula"]


@pytest.fixture(scope="module")
def data():
    """The predictions `pred` and `bump` only follow shapes of the confounds, and `real` adds."""
    rng, n = np.random.default_rng(0), 400
    age, size, own, *noise = rng.normal(size=(7, n))
    sex = rng.choice([-1, 1], n)
    return pd.DataFrame(
        {
            "y": age * sex + 0.4 * own + 0.7 * noise[0],
            "pred": age * sex + 0.5 * noise[1],
            "real": own + 0.5 * noise[2],
            "both": age * sex + own + noise[3],
            "age": age,
            "size": size,
            "sex": sex,
            "site": np.arange(n) % 4,
        }
    )


def test_by_and_meta_fit_the_corrected_model_before_and_after_storing(data):
    results = pc.ols(FORMULA + " + C(site)", data).fit()
    right = pc.ols(FORMULA + " + C(site) + age:sex", data).fit(correct=False)
    typed = results.model.fit(correct=False)
    expected, as_typed = right.by("site").to_frame(), typed.by("site").to_frame()
    for own in (results, pickle.loads(pickle.dumps(results))):
        by, meta = own.by("site"), own.meta("site")
        table = by.to_frame()
        # An effect that a correction turns round counts as none.
        sizes = expected["delta"] * (expected["estimate"] * as_typed["estimate"] > 0)
        assert table["delta"].tolist() == pytest.approx(sizes.tolist())
        same = ["delta_low", "pvalue", "estimate", "low", "high"]
        pd.testing.assert_frame_equal(table[same], expected[same])
        assert table["pvalue_formula"].tolist() == pytest.approx(as_typed["pvalue"].tolist())
        assert "explained" in set(table["status"]) and meta.status == "explained"
        pd.testing.assert_frame_equal(meta.centres, right.meta("site").centres)
        for summary in (by.summary(), meta.summary()):
            assert "interaction of age by sex" in summary.body[-1] and not summary.flags
    assert typed.by("site").summary().flags and typed.meta("site").status == "significant"


def test_a_report_by_centre_pools_the_corrected_model(data, tmp_path):
    pc.ols(FORMULA, data).fit().report(tmp_path / "report.csv", by="site", n_resamples=0)
    effect = pc.ols(FORMULA + " + age:sex", data).fit().meta("site").to_frame().loc["effect"]
    assert str(effect["estimate"])[:8] in (tmp_path / "report.csv").read_text(encoding="utf-8")


def test_no_group_turns_significant_through_a_correction(data):
    # The missed interaction hides a real effect in the last group.
    last = data["site"] == 3
    hidden = data.assign(y=data["y"] + 5 * data["age"] * data["sex"])
    hidden["pred"] = data["pred"].mask(last, data["real"])
    results = pc.ols(FORMULA, hidden).fit()
    row = results.by("site").to_frame().loc[3]
    assert results.corrected.by("site").to_frame().loc[3, "pvalue"] < 0.01
    assert row["pvalue"] >= row["pvalue_formula"] > 0.05
    assert row["delta_low"] == 0 and row["low"] < 0 < row["high"]
    assert cautious_limits(np.array([-2, -3, -1]), np.array([2, 1, 3])).tolist() == [-2, -3, 3]


def test_a_guessed_grouping_costs_no_group_its_test():
    rng = np.random.default_rng(0)
    site = np.arange(720) % 12
    pred, y = rng.normal(size=(2, 12))[:, site] + rng.normal(size=(2, 720))
    data = pd.DataFrame({"y": y, "pred": pred, "age": rng.normal(size=720), "site": site})
    data["arm"] = rng.integers(3, size=720)
    model = pc.ols("y ~ pred + age", data)
    results, typed = model.fit(), model.fit(correct=False)
    assert "clustering by site" in " ".join(results.conclusion.corrections)
    own, plain = results.by("site"), typed.by("site")
    pd.testing.assert_frame_equal(own.to_frame(), plain.to_frame())
    assert own.heterogeneity == plain.heterogeneity and not own.summary().flags
    # The sites span the arms, whose errors and covariance must then allow for them.
    across, named = results.by("arm"), model.fit(groups="site").by("arm").to_frame()
    assert across.to_frame()["high"].tolist() == pytest.approx(named["high"].tolist())
    assert across.heterogeneity.df == (2, 10)
    low, high = results.corrected.conf_int().loc["pred"]
    effect = results.meta("arm").to_frame().loc["effect"]
    assert effect["high"] - effect["low"] >= high - low - 1e-9


@pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
def test_by_permutes_where_a_group_has_few_events(data):
    data = data.assign(y=1 * (data["y"] > 1.7), pred=data["real"])
    table = pc.logit(FORMULA, data).fit().by("site").to_frame()
    alone = pc.logit(FORMULA, data[data["site"] == 1]).fit()
    assert alone.test().method == "permutation test" and "permutation" in table.loc[1, "note"]
    assert table.loc[1, ["pvalue", "delta_high"]].tolist() == pytest.approx(
        [alone.pvalue, alone.conclusion.high]
    )


def test_by_fits_a_group_that_lacks_a_class(data):
    data = data.assign(y=pd.qcut(data["real"] + data["size"], 3, ["a", "b", "c"]).astype(str))
    data = data[(data["site"] != 0) | (data["y"] != "a")]
    formula = "y ~ real + age"
    by = pc.mnlogit(formula, data, prediction="real").fit(correct=False).by("site")
    rows = data[data["site"] == 0]
    alone = pc.logit(formula, rows, prediction="real").fit(correct=False)
    row = by.to_frame().loc[0]
    assert [row["delta"], row["pvalue"]] == pytest.approx([alone.increment, alone.pvalue])
    assert row["low"] > 0 and by.heterogeneity.df == 3


def test_robustness_is_of_the_corrected_model(data):
    results = pc.ols(FORMULA, data.assign(pred=data["both"])).fit()
    right = pc.ols(FORMULA + " + age:sex", data.assign(pred=data["both"])).fit(correct=False)
    own, expected = results.robustness("age"), right.robustness("age")
    assert (own.value, own.value_alpha) == pytest.approx((expected.value, expected.value_alpha))
    pd.testing.assert_frame_equal(own.to_frame(), expected.to_frame())
    assert "interaction of age by sex" in own.summary().body[-1]
    assert pc.ols(FORMULA, data).fit().robustness().value_alpha == 0


@pytest.mark.parametrize("more", ["nothing", "subset", "training"])
def test_each_row_of_compare_is_the_conclusion_of_its_own_fit(data, more):
    options = {"subset": {"subset": data["size"] > -1}, "training": {"training": data[300:]}}
    options, data = options.get(more, {}), data[:300] if more == "training" else data
    names = ["pred", "real"]
    table = pc.compare(FORMULA, data, data[names], n_resamples=19, **options).to_frame()
    for name in names:
        alone = pc.ols(FORMULA, data.assign(pred=data[name]), **options).fit().to_frame().iloc[0]
        assert table.loc[name, [*ROW, "shared"]].tolist() == pytest.approx(
            alone[[*ROW, "shared"]].tolist()
        )
    assert table.loc["pred", "status"] == "explained"
    assert table.loc["real", "pvalue_holm"] == pytest.approx(2 * table.loc["real", "pvalue"])


def test_differences_refit_each_confound_model_on_the_same_resamples(data):
    results = pc.compare(FORMULA, data, ["real", "pred"], n_resamples=39, rng=2)

    def difference(rows):
        real = pc.ols(FORMULA, rows.assign(pred=rows["real"])).fit()
        control = pc.ols(FORMULA + " + age:sex", rows).fit()
        return real.partition["prediction"] - control.partition["prediction"]

    draws = np.array([difference(data.iloc[x]) for x in stream(2, 0).integers(400, size=(39, 400))])
    largest = np.sort(np.abs(stats.zscore(draws)))[37]
    margin = stats.t.isf(stats.norm.sf(largest), 399) * np.sqrt(400 / 399) * draws.std()
    expected = [difference(data), difference(data) + margin]
    assert results.differences[["estimate", "high"]].iloc[0].tolist() == pytest.approx(expected)
    assert results.summary().finding.startswith("real adds most") and not results.summary().flags


def test_with_no_correction_the_tables_are_as_typed(data):
    compared = pc.compare(FORMULA, data, ["pred", "real"], n_resamples=19, correct=False)
    varied = pc.sensitivity(FORMULA, data, correct=False)
    typed = pc.ols(FORMULA, data).fit(correct=False)
    for results, name in ((compared, "pred"), (varied, "as specified")):
        row = results.to_frame().loc[name]
        assert [row["delta"], row["pvalue"]] == pytest.approx([typed.increment, typed.pvalue])
        assert row["pvalue_checked"] == pytest.approx(typed.test("checked").pvalue)
        assert row["finding"] == "explained" and results.summary().flags
    with pytest.raises(pc.PredconfError, match="cannot use correct="):
        pc.compare([typed, typed], correct=True)


def test_each_row_of_sensitivity_is_the_conclusion_of_its_own_fit(data):
    results = pc.sensitivity(FORMULA, data, subset=data["size"] > -1)
    for _, row in results.to_frame().iterrows():
        alone = pc.ols(row["formula"], data[data["size"] > -1]).fit().to_frame().iloc[0]
        assert row[ROW].tolist() == pytest.approx(alone[ROW].tolist())
    assert "interaction of age by sex" in results.summary().body[1] and not results.summary().flags
