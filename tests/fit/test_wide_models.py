"""Wide models reuse their factors between steps, and take strides. The answers stay the same."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import predconf as pc
from predconf._fit import irls, solver


def sample(rows, sites):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"pred": rng.normal(size=rows), "set": np.arange(rows) // 4})
    data["site"] = rng.permutation(rows) % sites
    latent = data["pred"] / 2 + rng.normal(0, 0.5, sites)[data["site"]] + rng.gumbel(size=rows)
    highest = latent == latent.groupby(data["set"]).transform("max")
    return data.assign(grade=np.digitize(latent, [0, 1]), highest=highest)


def test_several_classes_agree_with_statsmodels():
    data = sample(2400, 48)
    ours = pc.mnlogit("grade ~ pred + C(site)", data).fit()
    full, confounds = (
        smf.mnlogit(x, data).fit(disp=0) for x in ("grade ~ pred + C(site)", "grade ~ C(site)")
    )
    assert ours.test().statistic == pytest.approx(2 * (full.llf - confounds.llf), rel=1e-9)


@pytest.mark.filterwarnings("ignore::predconf.PredconfWarning")
@pytest.mark.parametrize(
    ("family", "formula", "sites"),
    [
        ("multinomial", "grade ~ pred + C(site)", 60),
        ("clogit", "highest ~ pred + C(site) + strata(set)", 100),
    ],
)
def test_separated_sites_give_what_plain_steps_give(family, formula, sites, monkeypatch):
    def answers():
        results = pc.glm(formula, sample(8 * sites, sites), family=family).fit()
        assert results.diagnose()["flagged"].any() and results._analysis.first.full.separated
        return results.test("formula").statistic, results.test("wald").statistic, *results.partition

    quick = answers()
    monkeypatch.setattr(irls, "_WIDE", np.inf)
    monkeypatch.setattr(solver, "_FEWEST_GUIDED_STEPS", np.inf)
    np.testing.assert_allclose(quick, answers(), rtol=1e-6)
