"""Every kind of outcome against every feature. The cells that make no sense are refused by name."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge

import predconf as pc
from predconf._cli import main

FILE = Path(__file__).parents[1] / "outcomes" / "clinical.csv"
DATA = pd.read_csv(FILE).assign(
    batch=lambda x: x["set"] % 4,  # a column named fold would be taken for the folds
    half=lambda x: x["set"] % 2,
    other=lambda x: x["pred"] + np.sin(x.index),
    status=lambda x: np.where(x["event"] == 1, 1, 2 * (x["k"] > 1)),
    cost=lambda x: np.exp(x["y"] / 2),
)
FEATURES = np.column_stack([DATA["pred"], np.random.default_rng(0).normal(size=(len(DATA), 3))])
LEFT = {
    "gaussian": "y",
    "gamma": "cost",
    "binomial": "case",
    "quasipoisson": "count",
    "negbin": "count",
    "multinomial": "grade",
    "ordinal": "grade",
    "cox": "Surv(time, event)",
    "cause-specific": "Surv(time, status)",
    "finegray": "Surv(time, status)",
    "clogit": "several",
}
TIMED = {"cox", "cause-specific", "finegray"}


def formula(family, terms="age + site"):
    return f"{LEFT[family]} ~ pred + {terms}" + " + strata(set)" * (family == "clogit")


def fit(family, terms="age + site", data=DATA, model=None, **options):
    return pc.glm(formula(family, terms), data, **shared(family), **model or {}).fit(**options)


def shared(family):
    if family in ("cause-specific", "finegray"):
        return {"family": "finegray" if family == "finegray" else "cox", "cause": 1}
    return {"family": family, "link": "log" if family == "gamma" else None}


def is_found(test):
    assert test.pvalue < 0.03


def smooth(family):
    results = fit(family, "s(age) + site")
    is_found(results.test())
    assert results.partition["prediction"] == pytest.approx(
        fit(family).partition["prediction"], abs=0.01
    )
    assert_allclose(results.predict(DATA), results.fittedvalues, rtol=1e-6)


def anova(family):
    results = fit(family)
    table = results.anova()
    assert table.loc["prediction", "pvalue"] == pytest.approx(
        results.test("formula").pvalue, rel=0.2
    )
    assert table.loc["prediction", "delta"] == pytest.approx(results.partition["prediction"])
    assert table["pvalue"].between(0, 1).all()


def robust(family):
    is_found(fit(family, cov_type="HC3").test())
    assert_allclose(fit(family, cov_type="HC0").bse, fit(family).bse, rtol=0.3)


def survey(family):
    data = DATA.assign(w=1 + DATA["set"] % 3)
    options = {
        "model": {"weights": "w", "weight_type": "sampling"},
        "groups": "set",
        "strata": "half",
    }
    results = fit(family, data=data, **options)
    is_found(results.permutation_test(99, rng=0))
    assert_allclose(
        results.bse, fit(family, data=data.assign(w=1000 * data["w"]), **options).bse, 1e-6
    )
    assert results.bootstrap(39, rng=0).loc["prediction", "low"] > 0


def frequencies(family):
    data = DATA.assign(k=1 + DATA["set"] % 2)
    counted = fit(family, data=data, model={"weights": "k", "weight_type": "frequency"})
    expanded = fit(family, data=data.loc[data.index.repeat(data["k"])])
    assert_allclose(counted.coefficients, expanded.coefficients)
    for ask in (
        lambda x: x.permutation_test(19, rng=0).null_distribution,
        lambda x: x.bootstrap(19, rng=0),
    ):
        assert_allclose(ask(counted), ask(expanded))


def permutation(family):
    test = fit(family).permutation_test(199, rng=0)
    is_found(test)
    if family != "multinomial":
        assert test.null_distribution.std() == pytest.approx(1, abs=0.2)


def bootstrap(family):
    row = fit(family).bootstrap(39, rng=0).loc["prediction"]
    assert 0 <= row["low"] < row["estimate"] < row["high"]


def metrics(family):
    table = fit(family).metrics(39, rng=0).dropna()
    expected = (table["gain"] - table["optimism"]).drop("new_information")
    assert expected.between(table["low"][expected.index], table["high"][expected.index]).all()
    assert 0 < table.loc["new_information", "gain"] < 1


def effect(family):
    results = fit(family)
    estimate = np.ravel(results.effect.loc[["per_unit"], "estimate"])
    assert_allclose(
        estimate if family == "gaussian" else np.log(estimate), results.params.loc["pred"]
    )


def checks(family):
    rng = np.random.default_rng(0)
    signs, noise = rng.choice([-1, 1], len(DATA)), rng.normal(0, 0.3, len(DATA))
    data = DATA.assign(bent=signs * np.sqrt(DATA["pred"] + 4), pred=DATA["pred"] + noise)
    assert not fit(family).diagnose()["detail"].str.contains("Not checked").any()
    assert fit(family, "age + bent", data).diagnose()["advice"]["nonlinearity"].endswith("s(bent)")


def folds(family):
    results = fit(family, folds="batch")
    if family == "multinomial":
        assert "no one direction" in results.test().reason
        return
    is_found(results.test())
    stacked = pd.concat([DATA.assign(seed=0), DATA.assign(seed=1)[::-1]], ignore_index=True)
    twice = fit(family, data=stacked, folds="batch", repeats="seed")
    assert_allclose(
        twice.to_frame().select_dtypes("number"), results.to_frame().select_dtypes("number"), 1e-6
    )
    assert_allclose(twice.fittedvalues.iloc[: len(DATA)], results.fittedvalues, rtol=1e-6)
    screened = pc.screen(formula(family), DATA, ["pred", "other"], folds="batch", **shared(family))
    assert screened.to_frame()["pvalue"]["pred"] == pytest.approx(results.test().pvalue)
    assert screened.to_frame()["delta"]["pred"] == pytest.approx(results.partition["prediction"])


def cross_validation(family):
    model = (
        LogisticRegression()
        if family in ("binomial", "multinomial", "ordinal", "clogit")
        else Ridge()
    )
    results = pc.cross_validate(model, FEATURES, formula(family), DATA, cv=3, **shared(family))
    is_found(results.test())
    assert results.permutation_test(19, rng=0).pvalue <= 0.15
    assert repr(pickle.loads(pickle.dumps(results))) == repr(results)


def regions(family):
    results = pc.regions.roi(
        FEATURES, list("abbb"), formula(family), DATA, n_resamples=19, rng=0, **shared(family)
    )
    assert results.to_frame()["pvalue_fwer"]["a"] == 0.05
    alone = results.cross_validation("a").partition["prediction"]
    assert results.to_frame()["delta"]["a"] == pytest.approx(alone, rel=1e-6)


def compare(family):
    table = pc.compare(
        formula(family), DATA, ["pred", "other"], n_resamples=19, **shared(family)
    ).to_frame()
    assert table["delta"]["pred"] == pytest.approx(fit(family).partition["prediction"])


def screen(family):
    table = pc.screen(
        formula(family), DATA, FEATURES, n_resamples=19, rng=0, **shared(family)
    ).to_frame()
    assert table["pvalue"][0] == pytest.approx(fit(family).test().pvalue, rel=1e-5)
    assert table["pvalue_fwer"][0] == 0.05


def sensitivity(family):
    table = pc.sensitivity(formula(family), DATA, **shared(family)).to_frame()
    assert table["pvalue"]["without site"] == pytest.approx(fit(family, "age").test().pvalue)


def by(family):
    table, alone = (
        fit(family, "age").by("half").to_frame(),
        fit(family, "age", DATA[DATA["half"] == 1]),
    )
    assert table["pvalue"][1] == pytest.approx(alone.test().pvalue)


def follow_ups(family):
    results = fit(family)
    assert results.attribute().to_frame()["shared"].sum() == pytest.approx(
        results.partition["shared"]
    )
    is_found(results.bias_test(99, rng=0))
    bounds = results.robustness()
    assert 0 < bounds.value_alpha < bounds.value < 1
    assert bounds.plot(ax=Figure().add_subplot()).has_data()


def pool(family):
    pooled, single = pc.pool([fit(family), fit(family)]), fit(family)
    assert_allclose(pooled.coefficients["std_error"], single.coefficients["std_error"])
    assert "Imputations:" in repr(pooled)


def prediction(family):
    results = fit(family, "bs(age, df=4) + site")
    for model in ("full", "confounds", "prediction"):
        new = results.predict(DATA.drop(columns=["y", "case", "grade", "time"]).iloc[::7], model)
        assert_allclose(new, results.predict(model=model).iloc[::7], rtol=1e-8)


def pickling(family):
    results = fit(family, "s(age) + site")
    results.permutation_test(9, rng=0)
    loaded = pickle.loads(pickle.dumps(results))
    assert repr(loaded) == repr(results)
    assert_allclose(loaded.predict(DATA), results.predict(DATA))


def measurement_error(family):
    assert fit(family).measurement_error({"age": 0.9}).pvalue < 0.01


def calibration(family):
    names = ["p1", "p2", "p3", "p4"]
    if family == "multinomial":
        data = DATA.join(fit(family).fittedvalues.set_axis(names, axis=1))
        results = pc.mnlogit(f"grade ~ {' + '.join(names)} + age", data, prediction=names).fit()
    else:
        own = fit(family, "age")
        score = own.params["pred"] * DATA["pred"] + own.params["age"] * DATA["age"]
        results = fit(
            family,
            data=DATA.assign(pred=score if "Intercept" not in own.params else own.fittedvalues),
        )
    assert_allclose(results.calibration().slope, 1, atol=0.1 if family == "multinomial" else 1e-5)


def statsmodels(family):
    results = fit(family)
    assert_allclose(
        np.ravel(results.to_statsmodels().params)[:3], np.ravel(results.params)[:3], 1e-4
    )


def pygam(family):
    assert fit(family, "s(age)").to_pygam().statistics_["edof"] > 2


def plotter(kind):
    def plot(family):
        horizon = 8 if family in TIMED and kind in ("roc", "risk", "decision") else None
        assert fit(family).plot(kind, ax=Figure().add_subplot(), horizon=horizon).has_data()

    plot.__name__ = f"plot {kind}"
    return plot


PLOTS = (
    "partition",
    "added_variable",
    "confound",
    "residuals",
    "scale",
    "qq",
    "observed",
    "quantiles",
    "roc",
    "risk",
    "decision",
)
ALL = [
    smooth,
    anova,
    robust,
    survey,
    frequencies,
    permutation,
    bootstrap,
    metrics,
    effect,
    checks,
    folds,
]
ALL += [
    cross_validation,
    regions,
    compare,
    screen,
    sensitivity,
    by,
    follow_ups,
    pool,
    prediction,
    pickling,
]
ALL += [measurement_error, calibration, statsmodels, pygam, *map(plotter, PLOTS)]
WITHOUT_RISKS = set(LEFT) - {"binomial", *TIMED}
# The manual lists these.
REFUSED = {
    "measurement_error": set(LEFT) - {"gaussian", "binomial"},
    "statsmodels": {"finegray"},
    "pygam": set(LEFT) - {"gaussian", "gamma", "binomial"},
    "plot scale": {"ordinal", "clogit", *TIMED},
    "plot qq": {"clogit", *TIMED},
    "plot observed": {"multinomial", "ordinal", "clogit", *TIMED},
    "plot quantiles": {"multinomial"},
    **{f"plot {kind}": WITHOUT_RISKS for kind in ("roc", "risk", "decision")},
}


@pytest.mark.parametrize("family", LEFT)
@pytest.mark.parametrize("feature", ALL, ids=lambda feature: feature.__name__)
def test_every_feature(feature, family):
    if family in REFUSED.get(feature.__name__, ()):
        with pytest.raises(pc.PredconfError, match=feature.__name__.split()[-1]):
            feature(family)
    else:
        feature(family)


@pytest.mark.parametrize("family", ["negbin", "ordinal", "cox", "clogit"])
def test_the_command_line_and_its_report(family, tmp_path, capsys):
    flags = ["--family", family, "--json", "--metrics", "19", "--bootstrap", "19"]
    flags += ["--report", str(tmp_path / "report.html"), *["--horizon", "8"] * (family == "cox")]
    assert main(["fit", str(FILE), formula(family), *flags]) == 0
    record, results = json.loads(capsys.readouterr().out), fit(family)
    assert record["test"]["pvalue"] == pytest.approx(results.test().pvalue)
    assert record["effect"]["per_sd"] == pytest.approx(results.effect.loc["per_sd"].to_dict())
    assert f"{results.effect['estimate']['per_sd']:#.3g}" in (tmp_path / "report.html").read_text()
