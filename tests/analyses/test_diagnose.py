import numpy as np
import pytest

import predconf as pc


def flags(results):
    table = results.diagnose()
    return table.loc[table["flagged"], "advice"].to_dict()


@pytest.mark.parametrize(
    ("name", "check"), [("curve", "nonlinearity"), ("interaction", "interaction")]
)
@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_missed_structure_is_flagged_and_the_advice_removes_it(name, check, family):
    data = pc.simulate.situation(name, 1000, family=family, rng=0).rename(
        columns={"age": "age (y)"}
    )
    results = pc.glm("y ~ pred + `age (y)` + sex", data, family=family).fit()
    advice = flags(results)[check]
    assert results.test("formula").pvalue < 1e-4
    assert advice in repr(results.model.fit(correct=False))
    repaired = pc.glm(advice, data, family=family).fit()
    assert repaired.test().pvalue > 0.01
    assert check not in flags(repaired)


@pytest.mark.parametrize("side", ["y", "pred"])
def test_a_curve_in_one_side_only_is_no_threat(side):
    data = pc.simulate.situation("plain", 1000, rng=0)
    data[side] += ((data["age"] - 45) / 15) ** 2
    assert "nonlinearity" not in flags(pc.ols(data.attrs["formula"], data).fit())


@pytest.mark.parametrize("term", ["s(age, k=4)", "bs(age, df=3)"])
def test_a_small_basis_is_flagged(term):
    data = pc.simulate.situation("smooth", 1000, rng=0)
    advice = flags(pc.ols(f"y ~ pred + {term}", data).fit())["basis"]
    assert advice == "y ~ pred + s(age)"


def test_site_numbers_used_as_a_line_are_flagged():
    rng = np.random.default_rng(0)
    site = rng.integers(20, size=600)
    y, pred = rng.normal(size=20)[site] + rng.normal(size=(2, 600))
    results = pc.ols("y ~ pred + site", {"y": y, "pred": pred, "site": site}).fit()
    assert flags(results)["nonlinearity"] == "y ~ pred + C(site)"


def test_unequal_variance_is_flagged_until_the_test_is_robust():
    data = pc.simulate.situation("unequal_variance", 400, rng=0)
    model = pc.ols(data.attrs["formula"], data)
    assert "HC3" in flags(model.fit())["variance"]
    assert "variance" not in flags(model.fit("HC3"))


def test_overdispersion_is_flagged_until_the_family_allows_it():
    rng = np.random.default_rng(0)
    data = {"y": rng.negative_binomial(2, 0.3, 300), "pred": rng.normal(size=300)}
    assert (
        "quasipoisson" in flags(pc.glm("y ~ pred", data, family="poisson").fit())["overdispersion"]
    )
    assert not flags(pc.glm("y ~ pred", data, family="quasipoisson").fit())


def test_few_events_and_separation_are_flagged():
    data = pc.simulate.situation("many_sites", rng=0)
    data.loc[data["site"] == "site1", "y"] = 0
    with pytest.warns(pc.PredconfWarning):
        results = pc.logit(data.attrs["formula"], data).fit()
    assert {"events", "separation"} <= set(flags(results))
    assert "'site'" in results.diagnose().loc["separation", "detail"]


def test_a_row_that_makes_the_effect_is_named():
    data = pc.simulate.situation("plain", rng=0)
    data.index += 1000
    data.loc[1017, ["y", "pred"]] = 15
    advice = flags(pc.ols(data.attrs["formula"], data).fit())["influence"]
    assert "1017" not in advice and list(data.index.difference(eval(advice).index)) == [1017]


def test_families_are_flagged_but_sorted_rows_are_not():
    data = pc.simulate.situation("families", 600, rng=0)
    model = pc.ols(data.attrs["formula"], data)
    assert "dependence" in flags(model.fit())
    assert "dependence" not in flags(model.fit(groups="family"))
    data = pc.simulate.situation("plain", 600, effect=0.7, rng=0)
    for column in ("y", "pred", "site"):
        assert "dependence" not in flags(
            pc.ols(data.attrs["formula"], data.sort_values(column)).fit()
        )


def test_what_is_too_large_to_check_is_said():
    data = pc.simulate.situation("families", 400, rng=0)
    data["pair"] = np.arange(400) // 2
    assert "Not checked" in repr(pc.ols("y ~ pred + age + C(pair)", data).fit())


def test_fitting_does_not_run_the_checks(monkeypatch):
    monkeypatch.setattr("predconf._inference.checks.Checks.__init__", None)
    results = pc.ols("y ~ pred + age", pc.simulate.situation("plain", rng=0)).fit()
    assert 0 < results.test("formula").pvalue < 1
    with pytest.raises(TypeError):
        results.summary()
