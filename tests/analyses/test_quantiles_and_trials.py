"""Parts that cannot be compared, rounded class probabilities, and rows that hold several trials."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import special

import predconf as pc
from predconf._cli import main
from predconf._design.variants import prediction_columns


def words_of(results):
    summary = results._follow_ups["quantiles"]._section().summary
    return " ".join([summary.finding, *summary.notes])


def test_the_quantiles_of_a_difference_are_those_of_statsmodels():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"age": rng.uniform(40, 80, 400), "gap": rng.normal(0, 4, 400)})
    data = data.assign(pred=data.age + data.gap, y=data.gap + rng.normal(size=400))
    oracle = smf.ols("y ~ C(q) + age", data.assign(q=pd.qcut(data.gap, 4, labels=False))).fit()
    table = pc.ols("y ~ I(pred - age) + age", data).fit().quantiles(4)
    assert_allclose(table["estimate"][1:], oracle.params.filter(like="C(q)"))


@pytest.mark.parametrize("reference, known", [(1, [1, 2]), (3, [3, 4]), ([2, 3], [1, 2, 3, 4])])
def test_a_part_is_compared_only_with_a_reference_on_its_side_of_a_confound(reference, known):
    rng = np.random.default_rng(2)
    score = np.repeat(np.arange(4), 50)
    data = pd.DataFrame({"pred": score, "old": score > 1, "y": score + rng.normal(size=200)})
    results = pc.ols("y ~ pred + old", data).fit()
    if len(known) == 4:
        assert results.quantiles(4, reference=reference)["estimate"].notna().all()
        return
    with pytest.warns(pc.PredconfWarning, match="confounds determine"):
        table = results.quantiles(4, reference=reference)
    assert table["estimate"].dropna().index.tolist() == known
    means = data.groupby("pred")["y"].mean().to_numpy()
    assert table.loc[known[1], "estimate"] == pytest.approx(means[reference] - means[reference - 1])
    assert "confounds determine" in words_of(pickle.loads(pickle.dumps(results)))


def rare_events():
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"pred": rng.normal(size=400), "age": rng.normal(size=400)})
    return data.assign(y=1 * (data.pred + rng.logistic(size=400) > 1) * (data.pred > -0.5))


def test_the_sentence_is_true_of_ties_and_of_a_reference_without_events():
    data = rare_events()
    results = pc.logit("y ~ pred + age", data).fit()
    with pytest.warns(pc.PredconfWarning, match="no events.*reference=4"):
        results.quantiles(4)
    assert "4 parts of equal size, no part has an adjusted odds ratio" in words_of(results)
    results.quantiles(4, reference=4)
    assert "of part 3 against part 4 is 0." in words_of(results)
    tied = pc.logit("y ~ pred + age", data.assign(pred=data.pred.round().clip(0, 1))).fit()
    sizes = tied.quantiles(10)["nobs"]
    assert f"2 parts of {sizes[sizes > 0].min()} to {sizes.max()} observations" in words_of(tied)
    assert "ties leave no rows" in words_of(tied)


def class_fit(change):
    rng = np.random.default_rng(4)
    scores = rng.normal(size=(300, 3))
    labels = np.array(list("abc"))[(scores + rng.gumbel(size=scores.shape)).argmax(axis=1)]
    data = pd.DataFrame(change(special.softmax(scores, axis=1)), columns=list("abc"))
    data = data.assign(y=labels, age=rng.normal(size=300))
    return pc.mnlogit("y ~ a + b + c + age", data, prediction=list("abc")).fit()


@pytest.mark.parametrize(
    "change",
    [
        lambda p: p.astype("float32"),
        lambda p: p.round(6),
        lambda p: p.round(2),
        lambda p: (100 * p).round(),
        lambda p: (np.log(p) - np.log(p).mean(axis=1, keepdims=True)).astype("float32"),
    ],
)
def test_rounding_error_in_class_probabilities_is_no_predictor(change):
    results = class_fit(change)
    assert results.test().df == 4
    assert np.linalg.matrix_rank(np.cov(prediction_columns(results._analysis.first.design))) == 2
    assert np.nanmax(np.abs(results.params)) < 20


def test_a_rare_class_that_was_left_out_is_not_rounding_error():
    rest = np.random.default_rng(5).uniform(0, 0.01, (300, 1))
    assert class_fit(lambda p: p * (1 - rest)).test().df == 6


def test_grouped_binomial_rows_give_what_their_trials_give():
    rng = np.random.default_rng(6)
    eta = rng.normal(size=45)
    rows = pd.DataFrame({"pred": special.expit(eta), "age": rng.normal(size=45)})
    rows["site"], trials = np.arange(45) % 3, rng.integers(1, 40, 45)
    rows["yes"] = rng.binomial(trials, special.expit(0.8 * eta + 0.3 * eta**2))
    rows["no"] = trials - rows["yes"]
    people = pd.concat(
        [rows.loc[rows.index.repeat(rows[x])].assign(y=y) for x, y in (("yes", 1), ("no", 0))]
    )
    grouped = pc.logit("cbind(yes, no) ~ pred + age", rows).fit(correct=False)
    expanded = pc.logit("y ~ pred + age", people.reset_index(drop=True)).fit(correct=False)
    for ask in (
        lambda x: x.quantiles(7),
        lambda x: x.calibration("site").to_frame().drop(columns="nobs"),
        lambda x: x.meta("site").to_frame(),
    ):
        # Limits of odds ratios reach 1e9, so large numbers are compared as their logarithms.
        tables = (np.arcsinh(ask(x).select_dtypes("number")) for x in (grouped, expanded))
        assert_allclose(*tables, atol=1e-5)


def test_the_command_line_advises_a_reference_that_works(tmp_path, capsys):
    rare_events().to_csv(path := tmp_path / "data.csv", index=False)
    command = ["fit", str(path), "y ~ pred + age", "--family", "binomial"]
    assert main([*command, "--quantiles", "4"]) == 0
    assert "as in --reference 4." in capsys.readouterr().err
    assert main([*command, "--quantiles", "4", "--reference", "4", "--reference", "3"]) == 0
    assert "of part 2 against parts 3 and 4 is 0." in " ".join(capsys.readouterr().out.split())
    assert main([*command, "--reference", "4"]) == 2
    assert "Add --quantiles" in capsys.readouterr().err
