"""R's answers on synthetic data. make_reference.R writes both."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import predconf as pc

HERE = Path(__file__).parent
DATA = pd.read_csv(HERE / "data.csv")


def cases(name, having="formula"):
    stored = json.loads((HERE / f"{name}.json").read_text())
    chosen = {key: case for key, case in stored.items() if having in case}
    return pytest.mark.parametrize("case", chosen.values(), ids=chosen)


def model(case, **options):
    options |= {key: case[key] for key in ("family", "link", "weights", "offset") if key in case}
    prediction = [name for name in ("pred", "other") if name in case["formula"]]
    return pc.glm(case["formula"], DATA, prediction=prediction, **options)


def close(actual, expected, rtol=1e-6):
    assert_allclose(actual, expected, rtol=rtol, atol=0)


def partition(deviances):
    null, confounds, alone, full = deviances
    parts = [confounds - full, null - confounds - alone + full, alone - full, full]
    return np.array(parts) / null


@cases("parametric")
def test_partition(case):
    res = model(case).fit()
    deviances = np.array(case["deviances"])
    assert_allclose(res.partition, partition(deviances), rtol=1e-6, atol=1e-10)
    adjusted = partition(deviances / case["residual_dfs"])
    assert_allclose(res.adjusted_partition, adjusted, rtol=1e-6, atol=1e-10)
    assert res.df_resid == case["residual_dfs"][-1]


@cases("parametric")
def test_coefficients(case):
    res = model(case).fit()
    close(res.params.dropna(), case["params"])
    close(res.bse.dropna(), case["bse"])
    close(res.pvalues.dropna(), case["pvalues"])
    close(res.fittedvalues[:5], case["fitted"])


@cases("parametric")
def test_tests(case):
    res = model(case).fit()
    known = case["family"] in ("binomial", "poisson")
    close(res.test("lr" if known else "F").pvalue, case["pvalue"])
    close(res.test("wald").statistic, case["wald"])
    if "score" in case:
        close(res.test("score").statistic, case["score"])


@cases("parametric")
def test_anova(case):
    table = model(case).fit().anova()
    close(table.loc["prediction", "pvalue"], case["pvalue"])
    if case["confounds_pvalue"] is not None:
        close(table.loc["confounds", "pvalue"], case["confounds_pvalue"])
    table.index = table.index.str.replace(r"[ '\"]", "", regex=True)
    for term, row in case["drop1"].items():
        if "pred" not in term and term != "other":
            label = term.replace(" ", "").replace('"', "").replace("^", "**")
            ours = table.loc[label.replace("Boundary.knots", "boundary_knots")]
            close(ours[list(row)].to_numpy(float), list(row.values()))


@cases("parametric", having="robust")
def test_sandwich(case):
    for cov_type, expected in case["robust"].items():
        res = model(case).fit(cov_type)
        close(res.bse, expected["bse"])
        close(res.pvalues, expected["pvalues"])
        close(res.test("wald").statistic, expected["wald"])


@cases("parametric", having="cluster")
def test_club_sandwich(case):
    res, expected = model(case).fit("cluster", "family"), case["cluster"]
    close(res.bse, expected["bse"])
    close(res.pvalues, expected["pvalues"])
    close(res.test("formula").pvalue, expected["pvalue"])
    close([res.test("F").statistic, res.test("F").df[1]], [expected["F"], expected["df_denom"]])


@cases("clustered")
def test_clusters_that_are_also_a_term(case):
    test = model(case).fit("cluster", "family").test("F")
    close([test.statistic, test.df[1], test.pvalue], [case["F"], case["df_denom"], case["pvalue"]])


@cases("multinomial")
def test_multinom(case):
    res = model(case, family="multinomial").fit()
    close(res.partition, partition(case["deviances"]), 1e-5)
    close(res.params, case["params"], 1e-5)
    close(res.bse, case["bse"], 1e-5)
    close(res.fittedvalues[:5], case["fitted"], 1e-5)
    close(res.test("formula").statistic, case["deviances"][1] - case["deviances"][3], 1e-5)
    assert res.test("formula").df == 4
    close(res.anova().loc["site", ["df", "deviance"]].to_numpy(float), [8, case["site_drop"]], 1e-5)


@cases("additive")
def test_mgcv(case):
    res = model(case).fit()
    assert res.explained["confounds"] == pytest.approx(case["explained"], abs=0.002)
    edf = 1 + res.terms.query("role == 'confound'")["df"].sum()
    assert edf == pytest.approx(case["edf"], abs=0.1)
