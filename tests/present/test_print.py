"""A print is short, leads with the conclusion, and loses nothing that needs the user."""

import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import Ridge

import predconf as pc
from predconf._present.text.phrases import percent

CLEAN = "progression ~ pred + age + sex + bmi"


def flat(shown):
    return " ".join(str(shown).split())


@pytest.fixture(scope="module")
def data():
    return pc.datasets.load_diabetes()


@pytest.fixture(scope="module")
def explained():
    data = pc.simulate.situation("interaction", 400, rng=0)
    return pc.ols("y ~ pred + age + sex", data).fit()


def test_a_clean_print_is_short_and_has_one_p_value(data):
    rng = np.random.default_rng(0)
    copies = [data.assign(bmi=data.bmi + rng.normal(0, 0.1, 221)) for _ in range(2)]
    noise = pd.DataFrame(rng.normal(size=(300, 42))).add_prefix("measure_")
    wide = f"measure_0 ~ pred + {' + '.join(noise.columns[2:])}"
    for results in (
        pc.ols(CLEAN, data).fit(),
        pc.pool(pc.ols(CLEAN, copy).fit() for copy in copies),
        pc.cross_validate(Ridge(), data[["pred"]].to_numpy(), CLEAN, data.drop(columns="pred")),
        pc.ols(wide, noise.assign(pred=noise.measure_1)).fit(correct=False),
    ):
        text = flat(results)
        assert len(repr(results).splitlines()) <= 22
        assert results.conclusion.sentence in text and text.count(" p = ") == 1
        assert "This assumes" in text and "Terms" not in text + results._repr_html_()
        assert "Terms" in str(results.summary())


def test_every_view_gives_the_conclusions_numbers(explained):
    conclusion, text = explained.conclusion, flat(explained)
    assert conclusion.status == "explained" and text.count("p = ") == 1
    typed = explained.partition["prediction"]
    assert f"at most {percent(conclusion.high)}" in text
    assert f"Uncorrected, the increment would be {percent(typed)}" in text
    effect = explained.corrected.effect.loc["per_sd", "estimate"]
    assert f"adjusted: {effect:#.3g} " in text
    record, row = json.loads(json.dumps(explained.to_dict())), explained.to_frame().iloc[0]
    bar = explained.plot(ax=Figure().add_subplot()).patches[0].get_width()
    for increment in (record["increment"], record["partition"]["prediction"], row.delta, bar):
        assert increment == pytest.approx(conclusion.increment)
    assert record["effect"]["per_sd"]["estimate"] == row.effect == effect
    assert record["partial_corr"] == row.partial_corr != explained.partial_corr
    assert record["formula_partition"]["prediction"] == typed
    assert "Test of the prediction, as typed" in str(explained.summary())


@pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
@pytest.mark.parametrize(
    ("column", "groups", "words"),
    [
        ("age", None, "constant or a function of the confounds"),
        ("progression", None, "Did it leak?"),
        ("-pred", None, "The direction is negative"),
        ("pred", "thirds", "too few to trust"),
    ],
)
def test_a_print_keeps_the_warnings_that_have_no_flag(data, column, groups, words):
    data = data.assign(pred=data.eval(column), thirds=np.arange(221) % 3)
    assert words in flat(pc.ols(CLEAN, data).fit(groups=groups))


def test_a_print_computes_nothing_that_only_the_summary_shows(data, monkeypatch):
    def refuse(*_):
        raise AssertionError

    for name in ("remarks_on_prediction", "robustness_values", "_tests_table"):
        monkeypatch.setattr(f"predconf._results.summary.{name}", refuse)
    for name in ("performance", "adjusted_partition", "terms"):
        monkeypatch.setattr(pc.Results, name, property(refuse))
    assert "16.5%" in repr(pc.ols(CLEAN, data).fit())


def test_many_columns_that_may_be_codes_share_one_note(data):
    rng = np.random.default_rng(0)
    items = pd.DataFrame(rng.integers(1, 6, (221, 8))).add_prefix("item")
    results = pc.ols(f"{CLEAN} + {' + '.join(items)}", data.join(items)).fit(correct=False)
    assert flat(results).count("straight line") == 1 and "C(item0)" in flat(results)


def test_a_subset_is_named(data):
    results = pc.ols(CLEAN, data, subset=data.age > 30).fit()
    assert "subset" in flat(results) and "subset" in flat(results.summary())


def test_a_fit_warns_only_of_what_its_conclusion_cannot_cure():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(120, 3)), columns=["pred", "a", "b"])
    model = pc.logit("y ~ pred + a + b", data.assign(y=rng.permutation(120) < 9))
    with warnings.catch_warnings(action="error"):
        assert model.fit().test().method == "permutation test"
    with pytest.warns(pc.PredconfWarning, match="informative events"):
        model.fit(correct=False)
    series = model.fit(time=True)  # which cannot be permuted
    with pytest.warns(pc.PredconfWarning, match="informative events"):
        assert re.search("! events", repr(series))


def test_a_small_share_is_not_printed_as_zero():
    assert list(map(percent, [0.1234, 0.00123, 3e-5, 1e-17])) == [
        "12.3%",
        "0.12%",
        "0.003%",
        "0.00%",
    ]
