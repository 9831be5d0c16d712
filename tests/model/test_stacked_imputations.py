"""The original data in a stack of imputations are found, however they are marked."""

import numpy as np
import pandas as pd
import pytest

import predconf as pc


@pytest.mark.parametrize(("label", "gaps"), [("Original data", "age"), ("0", "feature")])
def test_the_original_data_are_left_out(label, gaps):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(60, 4)), columns=["y", "pred", "age", "feature"])
    each = [data.assign(pred=data["pred"] + rng.normal(size=60) / 5, m=m) for m in "123"]
    original = data.assign(m=label, **{gaps: data[gaps].mask(data.index < 9)})
    stack = pd.concat([original, *each], ignore_index=True)
    pooled = pc.pool(pc.ols("y ~ pred + age", x).fit() for x in each)
    results = pc.ols("y ~ pred + age", stack).fit(imputations="m")
    assert results.test().pvalue == pytest.approx(pooled.test().pvalue)
    assert "taken to be the original data" in str(results)


def imputed(labels=(1, 2, 3)):
    """Return data in which a fifth of the ages are missing, and a stack of their imputations."""
    rng = np.random.default_rng(1)
    age, own, noise = rng.normal(size=(3, 150))
    data = pd.DataFrame({"age": age, "pred": age + own, "y": age + 0.3 * own + noise})
    data = data.assign(case=1 * (data["y"] > 0), age=data["age"].mask(data.index % 5 == 0))
    each = [data.fillna({"age": pd.Series(age + rng.normal(size=150))}).assign(m=m) for m in labels]
    return data, pd.concat(each, ignore_index=True)


def by_rubins_rules(formula, stack):
    fits = [pc.ols(formula, rows).fit() for _, rows in stack.groupby("m")]
    slopes, errors = np.transpose([(fit.params["pred"], fit.bse["pred"]) for fit in fits])
    return slopes.mean() / np.sqrt(np.mean(errors**2) + (1 + 1 / len(fits)) * slopes.var(ddof=1))


@pytest.mark.parametrize("labels", [(0, 1, 2), ("01", "02", "03")])
def test_missing_values_in_an_unused_column_cost_no_imputation(labels):
    stack = imputed(labels)[1]
    stack = stack.assign(change=stack["age"].diff(), smooth=stack["y"].rolling(5).mean())
    results = pc.ols("y ~ pred + age", stack).fit(imputations="m")
    assert len(results.fits) == 3 and "original data" not in str(results)


def test_quartiles_of_an_imputed_confound_are_pooled():
    formula = "y ~ pred + cut(age, quantile(age, 0:4/4), include.lowest=TRUE)"
    stack = imputed()[1]
    results = pc.ols(formula, stack).fit(imputations="m")
    assert results.test("formula").statistic == pytest.approx(by_rubins_rules(formula, stack))
    each = [fit.params.to_numpy() for fit in results.fits]
    assert results.params.to_numpy() == pytest.approx(np.mean(each, axis=0))


@pytest.mark.parametrize("labels", [(0, 1, 2), (1, 2, 3)])
def test_a_subgroup_that_rests_on_imputed_values_is_pooled(labels):
    data, stack = imputed(labels)
    whole = pd.concat([data.assign(m=0), stack]) if labels[0] else stack
    results = pc.ols("y ~ pred + age", whole[whole["age"] > -0.5]).fit(imputations="m")
    expected = by_rubins_rules("y ~ pred + age", stack[stack["age"] > -0.5])
    assert results.test().statistic == pytest.approx(expected)
    assert "The imputations have from" in str(results)
    with pytest.raises(pc.PredconfError, match=r"predict\(data\)"):
        results.predict()


def test_the_original_data_are_no_imputation():
    data, stack = imputed()
    with pytest.raises(pc.PredconfError, match="original data"):
        pc.pool([pc.ols("y ~ pred + age", rows).fit() for rows in (data, stack[:150])])


@pytest.mark.parametrize("outcome", ["y", "case"])
def test_folds_are_no_imputations(outcome):
    data = imputed()[1][:150].sort_values(outcome).assign(fold=np.arange(150) % 5)
    formula = f"{outcome} ~ pred + age"
    with pytest.raises(pc.PredconfError, match="different people"):
        pc.ols(formula, data).fit(imputations="fold")
    with pytest.raises(pc.PredconfError, match="different people"):
        pc.pool([pc.ols(formula, rows).fit() for _, rows in data.groupby("fold")])
    shuffled = imputed()[1].sample(frac=1, random_state=0)
    assert len(pc.ols(formula, shuffled).fit(imputations="m").fits) == 3


def test_a_small_study_with_an_imputed_outcome_is_pooled_in_any_order():
    data, rng = imputed()[1][:24], np.random.default_rng(0)
    observed = data["y"][10:].to_numpy()
    each = [data.assign(y=[*rng.choice(observed, 10), *observed], m=m) for m in range(1, 6)]
    stack = pd.concat(each).sample(frac=1, random_state=0)
    assert len(pc.ols("y ~ pred + age", stack).fit(imputations="m").fits) == 5
