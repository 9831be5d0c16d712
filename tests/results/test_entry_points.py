"""Options that every entry point takes, and stacks of imputations as other programs save them."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from test_every_outcome import DATA, FEATURES

import predconf as pc
from predconf._cli import main

FORMULA = "y ~ pred + age"
GAPS = DATA.index % 4 == 0
ORIGINAL = DATA[["y", "pred", "age"]].assign(age=DATA["age"].mask(GAPS))
IMPUTED = [ORIGINAL.fillna({"age": DATA[f"age{x}"]}) for x in (1, 2, 3)]


def stack(name, labels, parts):
    return pd.concat([x.assign(**{name: label}) for label, x in zip(labels, parts, strict=True)])


STACKS = {
    ".imp": stack(".imp", range(4), [ORIGINAL, *IMPUTED]),
    "_Imputation_": stack("_Imputation_", range(1, 4), IMPUTED),
    "from zero": stack("from zero", range(3), IMPUTED),
    # In Stata's style mlong, an imputation holds only the rows that had gaps.
    "_mi_m": stack("_mi_m", range(4), [ORIGINAL, *(x[GAPS] for x in IMPUTED)]).reset_index(
        names="_mi_id"
    ),
}


@pytest.mark.parametrize("name", STACKS)
def test_a_stack_gives_what_pool_gives(name, tmp_path, capsys):
    pooled = pc.pool([pc.ols(FORMULA, x).fit() for x in IMPUTED])
    assert len({fit.params["age"] for fit in pooled.fits}) == 3
    assert_allclose(
        pc.ols(FORMULA, STACKS[name]).fit(imputations=name).coefficients, pooled.coefficients
    )
    STACKS[name].to_csv(path := tmp_path / "stack.csv", index=False)
    assert main(["fit", str(path), FORMULA, "--imputations", name, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["test"]["df"] == pytest.approx(pooled.test().df)


@pytest.mark.parametrize("function, left", [(pc.ols, "y"), (pc.logit, "case")])
def test_the_offset_is_that_of_the_formula(function, left):
    given = function(f"{left} ~ pred", DATA, offset="risk").fit()
    assert_allclose(given.params, function(f"{left} ~ pred + offset(risk)", DATA).fit().params)
    assert not np.allclose(given.params, function(f"{left} ~ pred", DATA).fit().params)


def test_a_cross_validation_is_weighted_as_its_stored_predictions_are():
    results = pc.cross_validate(Ridge(), FEATURES, FORMULA, DATA, cv="batch", weights="w")
    stored = DATA.assign(pred=results.predictions)
    weighted, plain = (pc.ols(FORMULA, stored, weights=x).fit(folds="batch") for x in ("w", None))
    assert_allclose(results.partition, weighted.partition)
    assert not np.allclose(weighted.partition, plain.partition)
    assert results.headline().columns.equals(plain.headline().columns)


def test_expect_turns_the_fold_test_round():
    backwards = DATA.assign(pred=-DATA["pred"])
    screened = pc.screen(FORMULA, backwards, ["pred"], folds="batch", expect="negative").to_frame()
    expected = pc.ols(FORMULA, DATA).fit(folds="batch").test().pvalue
    assert screened["pvalue"]["pred"] == pytest.approx(expected)
    usual, turned = (
        pc.cross_validate(Ridge(), FEATURES, FORMULA, DATA, expect=x).test().pvalue
        for x in ("positive", "negative")
    )
    assert usual < 0.001 and turned == pytest.approx(1 - usual)


def test_pygam_cannot_take_robust_errors_along():
    with pytest.warns(pc.PredconfWarning, match="pygam"):
        pc.ols("y ~ pred + s(age)", DATA).fit(groups="set").to_pygam()


def test_statsmodels_gets_the_aic_of_successes_and_failures():
    results = pc.glm("cbind(count, k) ~ pred", DATA, family="binomial").fit()
    theirs = sm.GLM(
        DATA[["count", "k"]], sm.add_constant(DATA["pred"]), sm.families.Binomial()
    ).fit()
    assert [results.aic, results.to_statsmodels().aic] == pytest.approx([theirs.aic] * 2)
