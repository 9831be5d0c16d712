import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from scipy import special, stats

import predconf as pc
from predconf._present.report.images import render
from predconf._results.figures import diagnostic_figures


def simulate(n):
    rng = np.random.default_rng(11)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["z", "w", "pred"])
    data["age"] = rng.uniform(-3, 3, n)
    data["site"], data["sex"] = rng.choice(list("abcd"), n), rng.choice(["f", "m"], n)
    eta = 0.4 * data.pred + 0.2 * data.age + 0.5 * (data.site == "b")
    return data.assign(
        y=eta + rng.normal(size=n) * (1 + (data.site == "a")),
        wave=np.sin(data.age) * np.where(data.sex == "f", 1, -1) + rng.normal(0, 0.1, n),
        case=rng.binomial(1, special.expit(eta)),
        share=rng.binomial(5, special.expit(eta)) / 5,
        count=rng.poisson(np.exp(eta)),
        cost=rng.gamma(3, np.exp(eta) / 3),
        kind=(np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(n, 3))).argmax(axis=1),
        trials=5,
    )


@pytest.fixture(scope="module")
def data():
    return simulate(500)


def plot(results, kind, term=None):
    ax = Figure().add_subplot()
    assert results.plot(kind, term, ax=ax) is ax
    return ax


def curve(ax, place=0):
    """x, the estimate, and the band's half-width."""
    x, y = ax.lines[place + 1].get_data()
    corners = pd.DataFrame(ax.collections[place].get_paths()[0].vertices)
    return np.asarray(x), np.asarray(y), corners.groupby(0)[1].max().to_numpy() - np.asarray(y)


def test_the_partition_is_the_default_plot(data):
    results = pc.ols("y ~ pred + age", data).fit()
    bars = results.plot(ax=Figure().add_subplot()).patches
    np.testing.assert_allclose([bar.get_width() for bar in bars], results.partition)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC3"])
def test_a_polynomial_and_its_band_match_statsmodels(data, cov_type):
    results = pc.ols("y ~ pred + age + site + I(age**2)", data).fit(cov_type)
    x, y, margin = curve(plot(results, "confound", "I(age ** 2)"))
    oracle = smf.ols("y ~ site + age + I(age**2)", data).fit(cov_type=cov_type, use_t=True)
    contrasts = np.zeros((len(x), 6))
    contrasts[:, 4:] = np.c_[x - data.age.mean(), x**2 - (data.age**2).mean()]
    expected = oracle.t_test(contrasts)
    np.testing.assert_allclose(y, expected.effect, atol=1e-9)
    np.testing.assert_allclose(y + margin, expected.conf_int()[:, 1], atol=1e-9)
    assert (x.min(), x.max()) == (data.age.min(), data.age.max())


@pytest.mark.parametrize("term", ["site", "C(site, Sum)"])
def test_levels_and_their_intervals_match_statsmodels(data, term):
    ax = plot(pc.logit(f"case ~ pred + age + {term}", data).fit(), "confound", "site")
    oracle = smf.glm("case ~ 0 + site + age", data, family=sm.families.Binomial()).fit(tol=1e-13)
    weights = (oracle.mu * (1 - oracle.mu) * pd.get_dummies(data.site).T).sum(axis=1).to_numpy()
    expected = oracle.t_test(np.c_[np.eye(4) - weights / weights.sum(), np.zeros(4)])
    limits = np.array(ax.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(limits, expected.conf_int(), atol=1e-6)
    assert [x.get_text() for x in ax.get_yticklabels()] == [f"site = {x}" for x in "abcd"]


def test_each_class_has_its_curve_against_the_first(data):
    ax = plot(pc.mnlogit("kind ~ pred + age + site", data).fit(), "confound")
    oracle = smf.mnlogit("kind ~ age + site", data).fit(disp=False)
    for place in range(2):
        x, y, margin = curve(ax, place)
        slope, error = oracle.params.loc["age", place], oracle.bse.loc["age", place]
        assert np.polyfit(x, y, 1)[0] == pytest.approx(slope, rel=1e-5)
        np.testing.assert_allclose(margin, 1.959964 * error * abs(y / slope), rtol=1e-4)


def test_smooths_by_a_factor_recover_each_curve(data):
    ax = plot(pc.ols("wave ~ pred + s(age, by=sex) + sex", data).fit(), "confound", "age")
    assert [x.get_text() for x in ax.get_legend().get_texts()] == ["sex = f", "sex = m"]
    for place, sign in enumerate([1, -1]):
        x, y, margin = curve(ax, place)
        error = y + data.wave.mean() - sign * np.sin(x)
        assert abs(error).max() < 0.1
        assert np.mean(abs(error) < margin) > 0.8


def test_a_tensor_product_colours_the_rows(data):
    results = pc.ols("I(z * w + 0.1 * y) ~ pred + te(z, w)", data).fit()
    heights = plot(results, "confound").collections[0].get_array()
    assert np.corrcoef(heights, data.z * data.w)[0, 1] > 0.99


def test_many_random_levels_are_thinned_between_their_extremes(data):
    data = data.assign(family=np.arange(500) // 5, y=data.y + np.arange(500) // 5)
    ax = plot(pc.ols("y ~ pred + s(family, bs='re')", data).fit(), "confound")
    estimates = ax.lines[1].get_xdata()
    assert "30 of 100 levels" in ax.get_xlabel()
    np.testing.assert_allclose(estimates[[0, -1]], [-49.5, 49.5], atol=2)


def test_a_separated_level_spoils_no_other(data):
    with pytest.warns(pc.PredconfWarning, match="separated"):
        results = pc.logit("I(case * (site != 'c')) ~ pred + site", data).fit()
    ax = plot(results, "confound")
    assert np.isnan(ax.lines[1].get_xdata()).tolist() == [False, False, True, False]
    assert np.abs(np.array(ax.collections[0].get_segments())[..., 0]).max() < 2


@pytest.mark.parametrize(
    ("terms", "term", "message"),
    [
        ("1", None, "no confounds"),
        ("age", "aeg", "Did you mean 'age'"),
        ("age + trials", "trials", "constant"),
        ("age * z * w", "age", "too many for one plot"),
        ("age + months", "age", "aliased"),
        ("age + months", "months", "aliased"),
        ("site + altitude", "site", "aliased"),
    ],
)
def test_what_cannot_be_drawn_says_why(data, terms, term, message):
    data = data.assign(months=12 * data.age, altitude=data.site.map(ord) ** 2)
    with pytest.raises(pc.PredconfError, match=message):
        plot(pc.ols(f"y ~ pred + {terms}", data).fit(), "confound", term)


def test_a_report_names_the_confounds_that_it_leaves_out(data):
    figures = diagnostic_figures(
        pc.ols("y ~ pred + te(age, z, w, k=3) + site", data).fit()._analysis
    )
    assert "te(age, z, w, k=3) cannot be drawn" in " ".join(x.caption for x in figures)


def test_a_basis_that_holds_the_intercept_is_not_called_aliased(data):
    x, y, _ = curve(plot(pc.ols("I(age**2 + y) ~ pred + cr(age, df=6)", data).fit(), "confound"))
    assert np.corrcoef(y, x**2)[0, 1] > 0.99


def test_added_variable_points_are_the_two_residuals(data):
    results = pc.ols("y ~ pred + age + site", data).fit()
    ax = plot(results, "added_variable")
    expected = [smf.ols(f"{name} ~ age + site", data).fit().resid for name in ("pred", "y")]
    np.testing.assert_allclose(ax.lines[0].get_data(), expected, atol=1e-9)
    assert np.polyfit(*ax.lines[-1].get_data(), 1)[0] == pytest.approx(results.params["pred"])


def test_standardised_residuals_match_statsmodels(data):
    results = pc.ols("y ~ pred + age + site", data).fit()
    oracle = smf.ols("y ~ pred + age + site", data).fit()
    expected = oracle.get_influence().resid_studentized_internal
    points = plot(results, "residuals").lines[0].get_data()
    np.testing.assert_allclose(points, [oracle.fittedvalues, expected], atol=1e-9)
    np.testing.assert_allclose(plot(results, "scale").lines[0].get_ydata() ** 2, abs(expected))
    np.testing.assert_allclose(plot(results, "qq").lines[0].get_ydata(), np.sort(expected))


def test_residuals_keep_their_sign_under_the_inverse_link(data):
    results = pc.glm("cost ~ pred + age", data, family="gamma").fit()
    signs = np.sign(plot(results, "residuals").lines[0].get_ydata())
    np.testing.assert_array_equal(signs, np.sign(results.resid))


@pytest.mark.parametrize(
    ("outcome", "options"),
    [
        ("case", {"family": "binomial"}),
        ("share", {"family": "binomial", "weights": "trials"}),
        ("count", {"family": "poisson"}),
        ("cost", {"family": "gamma", "link": "log"}),
        ("kind", {"family": "multinomial"}),
    ],
)
def test_every_family_draws_and_a_true_model_has_normal_residuals(data, outcome, options):
    results = pc.glm(f"{outcome} ~ pred + age + site", data, **options).fit()
    values = plot(results, "qq").lines[0].get_ydata()
    assert len(values) == 500
    assert stats.kstest(values, "norm").pvalue > 0.05
    assert all(
        x.draw(Figure().add_subplot()).has_data() for x in diagnostic_figures(results._analysis)
    )
    line = plot(results, "added_variable").lines[-1].get_ydata()
    assert line[0] < 0 < line[-1]


def test_overdispersion_shows_in_the_quantile_plot(data):
    results = pc.glm("I(4 * count) ~ pred + age", data, family="poisson").fit()
    assert plot(results, "qq").lines[0].get_ydata().std() > 1.5


def test_large_data_give_small_figures():
    figures = diagnostic_figures(pc.ols("y ~ pred + age", simulate(20_000)).fit()._analysis)
    assert max(len(render(figure, "svg")) for figure in figures) < 500_000
