import numpy as np
import pytest

import predconf as pc
from predconf._core.parallel import stream
from predconf._inference.resampling.bootstrap import refit_on_resamples

FORMULA = "y ~ pred + age + sex + site"


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize("grouped", [False, True])
def test_draws_equal_fits_of_the_resampled_rows(family, grouped):
    data = pc.simulate.situation("families", family=family, effect=0.3, rng=0)
    fits = (
        pc.glm(FORMULA, data, family=family)
        .fit(groups="family" if grouped else None)
        ._analysis.first
    )
    models = [
        fits.confound_model.null,
        fits.baseline.fit,
        fits.alone.full,
        fits.full,
    ]
    [refits] = refit_on_resamples([models], fits.resampler, 4, 7, None)
    size = 4 if grouped else 1
    for draw, units in enumerate(stream(7, 0).integers(200 // size, size=(4, 200 // size))):
        rows = (size * units[:, None] + np.arange(size)).ravel()
        expected = pc.glm(FORMULA, data.iloc[rows], family=family).fit()._analysis.first.deviances
        assert refits.deviance[:, draw] == pytest.approx(expected, rel=1e-6)


def test_table_holds_the_estimates_inside_their_intervals():
    results = pc.ols("y ~ pred + s(age)", pc.simulate.situation("smooth", effect=0.5, rng=0)).fit()
    table = results.bootstrap(299, rng=0)
    assert list(table.index) == [*results.partition.index, "partial_corr", "partial_r2"]
    assert list(table["estimate"]) == [*results.partition, results.partial_corr, results.partial_r2]
    assert (table["low"] <= table["estimate"]).all() and (table["estimate"] < table["high"]).all()
    narrow = results.bootstrap(299, confidence_level=0.5, rng=0)
    assert (narrow["high"] - narrow["low"] < table["high"] - table["low"]).all()
    assert table.equals(results.bootstrap(299, rng=0, n_jobs=2))


def test_an_increment_near_zero_has_an_interval_from_zero():
    results = pc.ols(FORMULA, pc.simulate.situation("plain", rng=0)).fit()
    table = results.bootstrap(999, confidence_level=0.999, rng=0)
    assert table.loc["prediction", "low"] == 0 < table.loc["prediction", "high"]
    assert table.loc["partial_corr", "low"] < 0 < table.loc["partial_corr", "high"]


def test_repeated_rows_do_not_narrow_a_grouped_interval():
    data = pc.simulate.situation("plain", effect=0.5, rng=0)
    # So few draws make one batch for both sizes, and so are the same draws.
    once = pc.ols(FORMULA, data).fit().bootstrap(49, rng=0)
    thrice = (
        pc.ols(FORMULA, data.loc[data.index.repeat(3)]).fit(groups="family").bootstrap(49, rng=0)
    )
    assert thrice.to_numpy() == pytest.approx(once.to_numpy(), abs=1e-6)


def test_draws_may_lack_a_site():
    data = pc.simulate.situation("plain", 60, effect=0.5, rng=0)
    data["site"] = np.where(data.index < 2, "rare", data["site"])
    assert np.isfinite(pc.ols(FORMULA, data).fit().bootstrap(199, rng=0)).all(axis=None)


def test_bad_level_and_few_groups_are_named():
    results = pc.ols(FORMULA, pc.simulate.situation("plain", rng=0)).fit()
    with pytest.raises(pc.PredconfError, match="confidence_level"):
        results.bootstrap(confidence_level=95)
    with pytest.warns(pc.PredconfWarning, match="4 groups"):
        results.bootstrap(49, groups="site", rng=0)
