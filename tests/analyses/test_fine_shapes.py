"""Shapes that a search from a broad kernel, or a check of unpenalised residuals, would miss."""

import numpy as np
import pandas as pd
from confounded import steps

import predconf as pc
from predconf._analyses.checks.shape_sample import prediction_residuals


def test_a_ripple_among_three_confounds_is_not_a_finding():
    passed = 0
    for seed in range(20):
        a, b, c, own, noise = np.random.default_rng(seed).normal(size=(5, 500))
        shared = np.sin(2 * (a + b + c))
        data = pd.DataFrame({"a": a, "b": b, "c": c, "y": shared + noise, "pred": shared + own})
        results = pc.ols("y ~ pred + a + b + c", data).fit()
        assert results.test("formula").pvalue < 0.05
        passed += results.pvalue <= 0.05
    assert passed <= 3  # at a rate of 5%, more has a chance of 1.6%


def test_shapes_are_sought_in_what_a_shrunken_multinomial_smooth_leaves():
    """The outcome is linear in age, so its smooth shrinks and leaves the prediction's wiggle."""
    rng = np.random.default_rng(0)
    age, own = rng.normal(size=(2, 400))
    data = pd.DataFrame({"age": age, "pred": np.sin(3 * age) + own / 2})
    data["y"] = (np.outer(age, [-1, 0, 1]) + rng.gumbel(size=(400, 3))).argmax(axis=1)
    results = pc.glm("y ~ pred + s(age)", data, family="multinomial").fit(correct=False)
    residuals = prediction_residuals(results._analysis.first)[0][0]
    beyond_a_line = data["pred"] - np.polyval(np.polyfit(age, data["pred"], 1), age)
    assert np.corrcoef(residuals, beyond_a_line)[0, 1] > 0.95


def test_a_screen_finds_no_column_that_follows_only_a_ripple():
    erred = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(500, 3)), columns=["a", "b", "c"])
        shared = np.sin(2 * data.sum(axis=1)).to_numpy()
        columns = shared[:, None] + rng.normal(size=(500, 2))
        data["y"] = shared + rng.normal(size=500)
        table = pc.screen("y ~ pred + a + b + c", data, columns).to_frame()
        assert (table["pvalue_formula"] < 0.05).all()
        erred += (table["pvalue_fdr"] <= 0.05).any()
    assert erred <= 2  # at a rate of 5%, more has a chance of 2%


def test_a_learned_shape_gets_robust_errors_where_classical_ones_are_too_wide():
    rng = np.random.default_rng(0)
    a, b, c, own, noise = rng.normal(size=(5, 500))
    shared, spread = 1.5 * np.tanh(3 * a * b * c), np.where(a > 0, 1.5, 1 / 3)
    data = pd.DataFrame({"a": a, "b": b, "c": c, "pred": shared + own * spread})
    data["y"] = shared + noise / spread
    results = pc.ols("y ~ pred + a + b + c", data).fit()
    assert steps(results)[-2:] == ["learned_shape", "robust_errors"]
